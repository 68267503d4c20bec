//! Files that go out to a worker and come back as they were.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use orca_tests::git::{Checkout, generate_random_bytes};
use orca_tests::{Node, TestEnvironment, expect_array, expect_string};
use serde_json::json;

use super::{CHILD, list_changes};
use crate::test_local_and_remote;

test_local_and_remote!(
    every_kind_of_change_goes_out_and_comes_back,
    unusual_checkouts_are_transferred,
);

/// One change of each kind, with `tag` in it.
fn make_each_kind_of_change(tree: &Checkout<'_>, tag: &str) {
    tree.write(&format!("{tag} 文件 with spaces.txt"), tag);
    tree.write("picture.bin", [&[0, 255][..], &generate_random_bytes(5_000)].concat());
    tree.git(&["mv", &format!("{tag}-moved"), &format!("{tag}-renamed")]);
    fs::remove_file(tree.root.join(format!("{tag}-deleted"))).unwrap();
    fs::set_permissions(tree.root.join(format!("{tag}-script")), fs::Permissions::from_mode(0o755))
        .unwrap();
    symlink("../outside", tree.root.join(format!("{tag}-link"))).unwrap();
    tree.write("secret.ignored", tag);
}

fn every_kind_of_change_goes_out_and_comes_back(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    checkout.write(".gitignore", "*.ignored\n");
    for name in ["out", "back"]
        .into_iter()
        .flat_map(|tag| ["moved", "deleted", "script"].map(|it| format!("{tag}-{it}")))
    {
        checkout.write(&name, format!("{name}\n").repeat(20));
    }
    checkout.write("now a folder", "x");
    checkout.write("now a link/inside", "x");
    checkout.commit("second");
    checkout.write(".git/hooks/post-checkout", "#!/bin/sh\ntouch $HOME/hooked\n");
    fs::set_permissions(
        checkout.root.join(".git/hooks/post-checkout"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    make_each_kind_of_change(&checkout, "out");
    fs::remove_file(checkout.root.join("now a folder")).unwrap();
    fs::remove_dir_all(checkout.root.join("now a link")).unwrap();
    checkout.write("now a folder/inside", "x");
    symlink("now a folder", checkout.root.join("now a link")).unwrap();
    let before = checkout.snapshot_state();
    let visible = |tree: &Checkout<'_>| {
        tree.read_files()
            .into_iter()
            .filter(|(path, _)| !path.ends_with("secret.ignored"))
            .collect::<Vec<_>>()
    };

    let worker = checkout.start(on, &["--label", "fix", CHILD[0], CHILD[1]]);
    let worktree = Checkout::of(home, &worker);
    assert_eq!(worktree.read_files(), visible(&checkout));
    for args in [&["status", "--porcelain"][..], &["log", "--format=%H"]] {
        assert_eq!(worktree.git(args), checkout.git(args));
    }
    assert_eq!(
        [&worker.receipt["code"]["changedFiles"], &worker.receipt["code"]["untrackedFiles"]],
        [6, 5]
    );
    assert_eq!(
        (
            list_changes(&checkout.expect_ok(&["diff", "fix", "--stat"])),
            home.environment.home().join("hooked").exists()
        ),
        (Vec::new(), false)
    );

    worktree.write("a.txt", "one\ntwo\n");
    worktree.git(&["commit", "--quiet", "--message", "the worker's own", "a.txt"]);
    make_each_kind_of_change(&worktree, "back");
    let worktree_state = worktree.snapshot_state();
    let expected = [
        "modified a.txt",
        "added back 文件 with spaces.txt",
        "deleted back-deleted",
        "added back-link",
        "renamed back-renamed",
        "modified back-script",
        "modified picture.bin",
    ];
    assert_eq!(list_changes(&checkout.expect_ok(&["diff", "fix", "--stat"])), expected);
    let patch = expect_string(&checkout.expect_ok(&["diff", "fix"])["patch"]);
    assert!(
        patch.contains(" one\n+two\n")
            && patch.contains("new mode 100755")
            && !patch.contains("out-"),
        "{patch}"
    );

    let pulled = checkout.expect_ok(&["pull", "fix"]);
    assert_eq!((checkout.snapshot_state(), worktree.snapshot_state()), (before, worktree_state));
    assert_eq!(
        checkout.git(&["log", "--format=%s", "main..orca/fix"]),
        "Uncommitted changes\nthe worker's own"
    );
    worker.stop();
    let again = checkout.expect_ok(&["pull", "fix"]);
    assert_eq!((&again["commit"], &again["unchanged"]), (&pulled["commit"], &json!(true)));
    assert_eq!(list_changes(&checkout.expect_ok(&["diff", "fix", "--stat"])), expected);
    let result = Checkout::at(home, home.environment.root().join("result"));
    checkout.git(&["worktree", "add", "--quiet", &result.root.to_string_lossy(), "orca/fix"]);
    assert_eq!(result.read_files(), visible(&worktree));
    checkout.git(&["fsck", "--strict"]);
}

fn unusual_checkouts_are_transferred(home: &Node, on: &Node) {
    let origin = Checkout::new(home, "origin");
    origin.write("deep/er/b.txt", "b\n");
    origin.commit("second");
    origin.git(&["config", "uploadpack.allowFilter", "true"]);
    let clone = |name: &str, flag: &str| {
        let path = home.environment.root().join(name);
        origin.git(&[
            "clone",
            "--quiet",
            flag,
            &format!("file://{}", origin.root.display()),
            &path.to_string_lossy(),
        ]);
        Checkout::at(home, path)
    };
    let detached = clone("detached", "--no-tags");
    detached.git(&["checkout", "--quiet", "--detach", "HEAD~"]);
    origin.git(&["worktree", "add", "--quiet", "../linked"]);
    let (linked, subdirectory) = (
        Checkout::at(home, home.environment.root().join("linked")),
        Checkout::at(home, origin.root.join("deep/er")),
    );
    let sha256 = Checkout::at(home, home.environment.root().join("sha256"));
    origin.git(&["init", "--quiet", "--object-format=sha256", "../sha256"]);
    let (shallow, partial) =
        (clone("shallow", "--depth=1"), clone("partial", "--filter=blob:none"));

    let cases = [
        detached,
        shallow,
        partial,
        linked,
        subdirectory,
        Checkout::empty(home, "unborn"),
        Checkout::empty(home, "bare folder"),
        sha256,
    ];
    for (number, checkout) in cases.iter().enumerate() {
        if !checkout.root.ends_with("bare folder") {
            checkout.write("mine.txt", "mine\n");
        }
        let (before, label) = (checkout.snapshot_state(), format!("w{number}"));
        let worktree =
            Checkout::of(home, &checkout.start(on, &["--label", &label, CHILD[0], CHILD[1]]));
        let seen = |tree: &Checkout<'_>| {
            (
                tree.read_files(),
                tree.git(&["status", "--porcelain=v2", "--branch"])
                    .lines()
                    .filter(|it| !it.starts_with("# branch.") || it.contains(".oid"))
                    .collect::<String>(),
            )
        };
        assert_eq!(seen(&worktree), seen(checkout), "{:?}", checkout.root);
        worktree.write("theirs.txt", "theirs\n");
        worktree.commit("theirs");
        assert_eq!(
            expect_array(&checkout.expect_ok(&["diff", &label, "--stat"])["files"]).len(),
            1
        );
        assert_eq!(checkout.expect_ok(&["pull", &label])["uncommitted"], false);
        assert_eq!(
            (
                checkout.git(&["show", &format!("orca/{label}:./theirs.txt")]),
                checkout.snapshot_state()
            ),
            ("theirs".to_owned(), before)
        );
    }
}

#[test]
fn each_side_keeps_its_own_line_ends_and_ignore_rules() {
    let (home, other) =
        (TestEnvironment::new().start_node("home"), TestEnvironment::new().start_node("box"));
    home.join(&other);
    for (home_setting, worktree) in [("true", "false"), ("false", "true"), ("false", "input")] {
        fs::write(
            other.environment.home().join(".gitconfig"),
            format!("[core]\nautocrlf = {worktree}\nexcludesFile = ~/ignore\n"),
        )
        .unwrap();
        fs::write(other.environment.home().join("ignore"), "notes.txt\n").unwrap();
        let checkout = Checkout::empty(&home, &format!("{home_setting}-{worktree}"));
        checkout.git(&["config", "core.autocrlf", home_setting]);
        checkout.write("dos.txt", "a\r\nb\r\n");
        checkout.write("unix.txt", "a\nb\n");
        checkout.commit("first");
        checkout.write("new-dos.txt", "a\r\n");
        checkout.write("notes.txt", "a\n");
        let worker = checkout.start(&other, &[]);
        let there = Checkout::of(&other, &worker);
        assert_eq!(
            (there.read("unix.txt").contains('\r'), there.read("dos.txt").contains('\r')),
            (worktree == "true", home_setting == "false")
        );
        assert_eq!(
            checkout.expect_ok(&["diff", &worker.id])["patch"],
            "",
            "{home_setting} and {worktree}"
        );
        there.write("dos.txt", there.read("dos.txt").replace('b', "c"));
        let files = expect_array(&checkout.expect_ok(&["diff", &worker.id, "--stat"])["files"]);
        assert_eq!((files.len(), &files[0]["additions"]), (1, &json!(1)));

        fs::write(
            home.environment.work_directory().join("patch"),
            checkout.command(&["diff", &worker.id]).output().unwrap().stdout,
        )
        .unwrap();
        checkout.git(&["apply", "../work/patch"]);
        assert_eq!(checkout.read("dos.txt"), "a\r\nc\r\n");
    }
}

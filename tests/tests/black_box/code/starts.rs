//! Where a start gets its code, and what it leaves if it cannot.

use std::thread;

use orca_tests::git::{Checkout, generate_random_bytes};
use orca_tests::{Node, TestEnvironment, expect_string};
use serde_json::json;

use super::{CHILD, list_changes};
use crate::test_local_and_remote;

test_local_and_remote!(
    a_retry_runs_where_and_how_its_first_try_did,
    ten_workers_start_at_once,
    a_registered_repository_gives_clean_worktrees,
    names_cannot_become_options_or_leave_their_directory,
);

fn a_retry_runs_where_and_how_its_first_try_did(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    let directory = format!("path:{}", on.environment.work_directory().display());
    for (placement, is_same_directory) in [("new-child", false), (&*directory, true)] {
        let first = checkout.start(on, &["--worktree", placement]);
        first.stop();
        let again = checkout.expect_ok(&["start", "--retry-of", &first.id]);
        assert_eq!([&again["node"], &again["agent"]], [&on.name, "pi"]);
        assert_eq!(again["workspace"] == first.receipt["workspace"], is_same_directory);
        assert_ne!(again["workspace"], json!(checkout.root));
    }
    let first = checkout.start(on, &CHILD);
    let reused = expect_string(
        &checkout.expect_ok(&["start", "--terminal", &first.terminal(), "SLEEP 600"])["dispatchId"],
    );
    checkout.expect_ok(&["stop", &reused]);
    assert_ne!(
        checkout.expect_ok(&["start", "--retry-of", &reused])["workspace"],
        json!(checkout.root)
    );
}

#[test]
fn of_starts_that_ask_for_one_branch_one_gets_it_and_keeps_it() {
    let node = TestEnvironment::new().start_node("home");
    let checkout = Checkout::new(&node, "app");
    let start =
        || checkout.run_json(&["start", "--name", "shared", "--command", "true"])["ok"] == true;
    let started = thread::scope(|scope| {
        let starts: Vec<_> = (0..6).map(|_| scope.spawn(start)).collect();
        starts.into_iter().filter_map(|it| it.join().unwrap().then_some(())).count()
    });
    assert_eq!(
        (started, checkout.git(&["rev-parse", "shared"])),
        (1, checkout.git(&["rev-parse", "HEAD"]))
    );
}

fn ten_workers_start_at_once(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    checkout.write("large.bin", generate_random_bytes(2_000_000));
    let workers: Vec<_> = thread::scope(|scope| {
        let starts: Vec<_> = (0..10).map(|_| scope.spawn(|| checkout.start(on, &CHILD))).collect();
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    assert!(
        workers
            .iter()
            .all(|worker| Checkout::of(home, worker).read_files() == checkout.read_files())
    );
    let sent: u64 =
        workers.iter().map(|worker| worker.receipt["code"]["bytesSent"].as_u64().unwrap()).sum();
    assert!(sent < 2_100_000 && on.home.join("repos").read_dir().unwrap().count() <= 1, "{sent}");
}

fn a_registered_repository_gives_clean_worktrees(home: &Node, on: &Node) {
    let there = Checkout::new(on, "app");
    there.git(&["clone", "--quiet", ".", "../clone"]);
    there.git(&["branch", "stable"]);
    there.commit("later");
    there.write("a.txt", "uncommitted");
    let (checkout, before) =
        (Checkout::at(home, home.environment.root().join("clone")), there.snapshot_state());
    home.expect_error(
        "not_a_repository",
        &["repo", "add", "--on", &on.name, &on.environment.work_directory().to_string_lossy()],
    );
    there.expect_ok(&["repo", "add"]);
    assert_eq!(
        home.expect_ok(&["repo", "list", "--on", &on.name])["repos"],
        json!([{"name": "app", "path": there.root}])
    );

    let flags = [
        "--repo",
        "name:app",
        "--worktree",
        "new-top-level",
        "--name",
        "feature/x",
        "--base-branch",
        "stable",
    ];
    let worker = checkout.start(on, &flags);
    let worktree = Checkout::of(home, &worker);
    assert_eq!(
        [
            worktree.git(&["log", "--format=%s"]),
            worktree.git(&["branch", "--show-current"]),
            worktree.read("a.txt")
        ],
        ["first", "feature/x", "one\n"]
    );
    worktree.write("b.txt", "b");
    assert_eq!(list_changes(&checkout.expect_ok(&["diff", &worker.id, "--stat"])), ["added b.txt"]);
    assert_eq!(
        checkout.git(&[
            "show",
            &format!(
                "{}:b.txt",
                expect_string(&checkout.expect_ok(&["pull", &worker.id])["branch"])
            )
        ]),
        "b"
    );

    let start = ["start", "--on", &on.name, "--agent", "pi", "x"];
    checkout.expect_error("branch_exists", &[&start[..], &flags].concat());
    checkout.expect_error("repo_not_found", &[&start[..], &["--repo", "other"]].concat());
    checkout.expect_error(
        "invalid_argument",
        &[&start[..], &["--repo", "app", "--base-branch=--all"]].concat(),
    );
    assert_eq!(
        (there.snapshot_state(), &there.expect_ok(&["repo", "remove", "app"])["repos"]),
        (before, &json!([]))
    );
}

fn names_cannot_become_options_or_leave_their_directory(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    for (label, branch) in
        [("a..b", "orca/a--b"), ("x.lock", "orca/x-lock"), ("修复.1", "orca/修复.1")]
    {
        let worker = checkout.start(on, &["--label", label, CHILD[0], CHILD[1]]);
        assert_eq!(Checkout::of(home, &worker).root.parent(), Some(&*on.home.join("worktrees")));
        assert_eq!(checkout.expect_ok(&["pull", label])["branch"], branch);
    }
    for name in ["--force", "../../HEAD", "a b", "x\ndelete refs/heads/main", "HEAD"] {
        checkout.expect_error("invalid_argument", &["pull", "a..b", &format!("--branch={name}")]);
        checkout.expect_error(
            "invalid_argument",
            &["start", "--on", &on.name, "--agent", "pi", "x", &format!("--name={name}")],
        );
    }
}

#[test]
fn a_reviewer_starts_from_a_developers_result_on_any_node() {
    let (home, other) = TestEnvironment::new().start_pair();
    let third = home.environment.start_node("third");
    third.join(&home);
    home.wait_for_peers(&["box", "third"]);
    let checkout = Checkout::new(&home, "app");
    let developer = Checkout::of(&home, &checkout.start(&other, &["--label", "dev"]));
    developer.write("b.txt", "committed");
    developer.commit("the developer's");
    developer.write("c.txt", "not committed");
    for on in [&home, &third] {
        let reviewer = checkout.start(on, &["--base", "dev"]);
        let seen = |tree: &Checkout<'_>| {
            (
                tree.read_files(),
                tree.git(&["log", "--format=%H"]),
                tree.git(&["status", "--porcelain"]),
            )
        };
        assert_eq!(seen(&Checkout::of(&home, &reviewer)), seen(&developer));
        assert_eq!(checkout.expect_ok(&["diff", &reviewer.id])["patch"], "");
    }
}

#[test]
fn later_transfers_hold_only_what_is_new() {
    let (home, other) = TestEnvironment::new().start_pair();
    let checkout = Checkout::new(&home, "app");
    let lines: String = (0..40_000).map(|_| format!("{:x}\n", fastrand::u128(..))).collect();
    checkout.write("long.txt", &lines);
    checkout.commit("long");
    checkout.write("untracked.bin", generate_random_bytes(1_000_000));
    let sent =
        |worker: &orca_tests::Worker<'_>| worker.receipt["code"]["bytesSent"].as_u64().unwrap();
    assert!(sent(&checkout.start(&other, &[])) > 1_500_000);
    checkout.write("long.txt", lines.clone() + "one more\n");
    let second = checkout.start(&other, &[]);
    Checkout::of(&home, &second).write("long.txt", lines + "another\n");
    let received = checkout.expect_ok(&["pull", &second.id])["bytesReceived"].as_u64().unwrap();
    assert!(sent(&second) < 2_000 && received < 2_000, "{} and {received}", sent(&second));
}

#[test]
fn the_receipt_names_what_was_left_out() {
    let (home, other) = TestEnvironment::new().start_pair();
    let (checkout, library) = (Checkout::new(&home, "app"), Checkout::new(&home, "library"));
    checkout.git(&["submodule", "add", "--quiet", &library.root.to_string_lossy(), "vendor"]);
    checkout.write(".gitattributes", "*.psd filter=lfs\n");
    checkout.write("art.psd", "version https://git-lfs.github.com/spec/v1\n");
    checkout.commit("more");
    checkout.git(&["init", "--quiet", "scratch"]);
    let worker = checkout.start(&other, &[]);
    let expected = json!([{"path": "vendor", "kind": "submodule"}, {"path": "art.psd", "kind": "lfs"}, {"path": "scratch/", "kind": "repository"}]);
    assert_eq!(
        (&worker.receipt["code"]["leftOut"], &checkout.expect_ok(&["diff", &worker.id])["patch"]),
        (&expected, &json!(""))
    );
}

#[test]
fn a_start_that_cannot_get_its_code_leaves_nothing() {
    let environment = TestEnvironment::new();
    let (home, mut other) = (environment.start_node("home"), Node::new(&environment, "box"));
    other.launcher.splice(
        ..0,
        ["env".into(), format!("PATH={}", environment.root().join("bin").display()).into()],
    );
    other.serve(&[]);
    home.join(&other);
    let start = ["start", "--on", "box", "--agent", "pi", "SAY x"];
    home.expect_error("not_a_repository", &start);
    let checkout = Checkout::new(&home, "app");
    assert!(checkout.expect_error("git_unavailable", &start).contains("worker's node"));
    other.launcher.drain(..2);
    other.restart(&[]);

    // A tree with a `.git` in it would put hooks and configuration on the other machine.
    let blob = checkout.git(&["rev-parse", "HEAD:a.txt"]);
    let made = checkout
        .git_command(&[
            "-c",
            &format!("alias.x=!printf '100644 blob {blob}\\t.git\\n' | git mktree"),
            "x",
        ])
        .output()
        .unwrap();
    let commit =
        checkout.git(&["commit-tree", "-m", "bad", String::from_utf8_lossy(&made.stdout).trim()]);
    assert!(
        checkout
            .expect_error("git_failed", &[&start[..], &["--base-branch", &commit]].concat())
            .contains("hasDotgit")
    );
    for directory in ["repos", "worktrees", "tmp"] {
        assert_eq!(other.home.join(directory).read_dir().unwrap().count(), 0, "{directory}");
    }
    assert_eq!(
        [&home.expect_ok(&["ls"])["workers"], &home.run_orchestration(&["run-list"])["runs"]],
        [&json!([]); 2]
    );
    assert_eq!(checkout.expect_ok(&start)["state"], "ready");
    home.expect_error("no_worktree", &["diff", &home.start_agent(&home, "pi", "SAY in place").id]);
}

#[test]
#[cfg(unix)]
fn a_terminal_that_is_not_open_yet_reads_as_empty_and_its_cursor_continues() {
    let environment = TestEnvironment::new();
    let hold = r#"while [ -e "$HOME/slow" ]; do touch "$HOME/held"; sleep 0.02; done"#;
    let git = r#"PATH=${PATH#*"${0%/*}":} exec git "$@""#;
    environment
        .install_script("git", &format!(r#"case $* in *"worktree add"*) {hold};; esac; {git}"#));
    let home = environment.start_node("home");
    let worker = Checkout::new(&home, "app").start(&home, &CHILD);
    worker.wait_for_condition("idle");
    home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);

    std::fs::write(environment.home().join("slow"), "").unwrap();
    home.run_orchestration(&["send", "--to", &worker.id, "--body", "SAY resumed"]);
    orca_tests::wait_until("its worktree is being made", || {
        environment.home().join("held").exists()
    });
    let page = worker.read(&["--source", "terminal"]);
    assert_eq!(page.0["terminal"]["tail"], json!([]));
    home.expect_error(
        "worker_busy",
        &["terminal", "send", "--dispatch", &worker.id, "--text", "x"],
    );
    std::fs::remove_file(environment.home().join("slow")).unwrap();
    let next = worker.read(&["--cursor", &page.cursor(), "--wait-ms", "55000"]);
    assert!(next.0["terminal"]["tail"].to_string().contains("pi fake-agent"), "{}", next.0);
}

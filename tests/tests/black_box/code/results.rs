//! A worker's result: its diff, its branch and its worktree.

use std::fs;

use orca_tests::git::Checkout;
use orca_tests::{Node, TestEnvironment, expect_string};
use serde_json::json;

use super::{CHILD, list_changes};
use crate::test_local_and_remote;

test_local_and_remote!(
    a_branch_that_is_not_as_a_pull_left_it_stays,
    work_on_another_branch_or_in_the_stash_is_named_and_kept,
    a_commit_on_no_branch_and_another_branchs_stash_are_named_and_kept,
    the_last_commit_is_the_result_of_a_directory_that_was_deleted,
    a_release_removes_only_a_worktree_that_holds_nothing_new,
);

fn a_branch_that_is_not_as_a_pull_left_it_stays(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    let worker = checkout.start(on, &["--label", "fix", CHILD[0], CHILD[1]]);
    let worktree = Checkout::of(home, &worker);
    let tip = || checkout.git(&["rev-parse", "orca/fix"]);
    for version in ["1", "2"] {
        worktree.write("a.txt", version);
        assert_eq!(checkout.expect_ok(&["pull", "fix"])["commit"], tip());
    }
    worktree.write("a.txt", "3");
    checkout.git(&["checkout", "--quiet", "orca/fix"]);
    assert!(checkout.expect_error("branch_exists", &["pull", "fix"]).contains("checked out"));
    checkout.commit("the user's own");
    checkout.git(&["checkout", "--quiet", "main"]);
    let moved = tip();
    checkout.expect_error("branch_exists", &["pull", "fix"]);
    checkout.expect_ok(&["pull", "fix", "--branch", "other"]);

    worker.stop();
    Checkout::of(home, &checkout.start(on, &["--label", "fix", CHILD[0], CHILD[1]]))
        .write("a.txt", "4");
    checkout.expect_error("branch_exists", &["pull", "fix", "--branch", "other"]);
    assert_eq!((tip(), checkout.git(&["show", "other:a.txt"])), (moved, "3".to_owned()));
}

fn work_on_another_branch_or_in_the_stash_is_named_and_kept(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    let (worker, neighbour) = (checkout.start(on, &CHILD), checkout.start(on, &CHILD));
    let worktree = Checkout::of(home, &worker);
    worktree.git(&["checkout", "-qb", "side"]);
    worktree.write("side.txt", "aside");
    worktree.commit("aside");
    worktree.git(&["checkout", "-q", "-"]);
    worktree.write("a.txt", "stashed");
    worktree.git(&["stash", "-q"]);
    worktree.write("picture.bin", [0, 1]);
    let warnings = checkout.expect_ok(&["diff", &worker.id])["warnings"].to_string();
    assert!(
        ["the branch side", "the stash", "Binary files"].iter().all(|it| warnings.contains(it)),
        "{warnings}"
    );
    assert_eq!(
        checkout.expect_ok(&["pull", &worker.id])["setAside"],
        json!(["the branch side", "the stash"])
    );
    let release = |id: &str| {
        home.run_orchestration(&["worker-release", "--dispatch", id])["worktree"]["removed"].take()
    };
    assert_eq!([release(&worker.id), release(&neighbour.id)], [false, true]);
}

fn a_commit_on_no_branch_and_another_branchs_stash_are_named_and_kept(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    let worker = checkout.start(on, &CHILD);
    let worktree = Checkout::of(home, &worker);
    let branch = worktree.git(&["branch", "--show-current"]);
    worktree.git(&["checkout", "-q", "--detach"]);
    worktree.commit("a draft");
    worktree.git(&["commit", "-q", "--amend", "--allow-empty", "-m", "loose"]);
    let detached_commit =
        format!("the commit {}, on no branch", worktree.git(&["rev-parse", "HEAD"]));
    worktree.git(&["checkout", "-qb", "side", &branch]);
    worktree.write("a.txt", "stashed");
    worktree.git(&["stash", "-q"]);
    assert_eq!(
        checkout.expect_ok(&["pull", &worker.id])["setAside"],
        json!([detached_commit, "the stash"])
    );
    assert_eq!(
        home.run_orchestration(&["worker-release", "--dispatch", &worker.id])["worktree"]["removed"],
        false
    );
}

fn the_last_commit_is_the_result_of_a_directory_that_was_deleted(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    let worker = checkout.start(on, &CHILD);
    let worktree = Checkout::of(home, &worker);
    worktree.write("b.txt", "committed");
    worktree.commit("theirs");
    let tip = worktree.git(&["rev-parse", "HEAD"]);
    fs::remove_dir_all(&worktree.root).unwrap();
    home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);
    assert_eq!(checkout.expect_ok(&["pull", &worker.id])["commit"], tip);
}

fn a_release_removes_only_a_worktree_that_holds_nothing_new(home: &Node, on: &Node) {
    let checkout = Checkout::new(home, "app");
    checkout.write("untracked.txt", "mine\n");
    let worker = checkout.start(on, &CHILD);
    let worktree = Checkout::of(home, &worker);
    let release =
        || home.run_orchestration(&["worker-release", "--dispatch", &worker.id])["worktree"].take();
    assert_eq!((&release()["removed"], worktree.root.exists()), (&json!(true), false));

    worker.send_input("RUN echo two >> a.txt; git -c user.name=x -c user.email=x@example.com commit -qam two; echo new > new.txt");
    worker.wait_for_condition("idle");
    let (files, kept) = (worktree.read_files(), release());
    assert!(
        kept["removed"] == false && expect_string(&kept["holds"]).ends_with("a.txt, new.txt"),
        "{kept}"
    );
    checkout.expect_ok(&["pull", &worker.id]);
    worktree.git(&["init", "--quiet", "inner"]);
    assert!(expect_string(&release()["holds"]).contains("inner/"));
    fs::remove_dir_all(worktree.root.join("inner")).unwrap();
    assert_eq!((&release()["removed"], worktree.root.exists()), (&json!(true), false));
    assert_eq!(
        (
            list_changes(&checkout.expect_ok(&["diff", &worker.id, "--stat"])).len(),
            checkout.git(&["worktree", "list"]).lines().count()
        ),
        (2, 1)
    );

    worker.send_input("SAY back");
    assert_eq!(
        (worktree.read_files(), worktree.git(&["log", "--format=%s"])),
        (files, "two\nfirst".to_owned())
    );
}

#[test]
fn a_long_diff_comes_in_pages_of_one_moment_with_no_secrets() {
    let (home, other) = TestEnvironment::new().start_pair();
    let checkout = Checkout::new(&home, "app");
    let worker = checkout.start(&other, &[]);
    let worktree = Checkout::of(&home, &worker);
    worktree.write("long.txt", "一行 \"of\" text\n".repeat(40_000) + &"好".repeat(200_000) + "\n");
    worktree.write("z.env", "KEY=ghp_0123456789abcdefghijABCDEFGHIJ012345\n");
    let whole = String::from_utf8(checkout.command(&["diff", &worker.id]).output().unwrap().stdout)
        .unwrap();
    let (mut page, mut paged) = (checkout.expect_ok(&["diff", &worker.id]), String::new());
    worktree.write("long.txt", "changed since");
    checkout.expect_error(
        "cursor_invalid",
        &["read", &worker.id, "--cursor", &expect_string(&page["nextCursor"])],
    );
    loop {
        assert!(page.to_string().len() < 512 << 10);
        paged += &expect_string(&page["patch"]);
        let Some(cursor) = page["nextCursor"].as_str() else { break };
        page = checkout.expect_ok(&["diff", &worker.id, "--cursor", cursor]);
    }
    assert!(
        paged == whole && whole.len() > 1_000_000 && whole.ends_with("+KEY=[API key redacted]\n")
    );
}

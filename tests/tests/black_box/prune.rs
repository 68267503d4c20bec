//! `orca prune`.
#![cfg(unix)]

use orca_tests::git::Checkout;
use orca_tests::{TestEnvironment, expect_array, expect_string};
use serde_json::json;

#[test]
fn only_ended_and_unreferenced_records_are_deleted() {
    let (home, other) = TestEnvironment::new().start_pair();
    let finished = || {
        let worker = home.start_printing(&other, "a line\n");
        worker.wait_for_exit();
        worker
    };
    let (old, needed) = (finished(), finished());
    let next = home.run_orchestration(&[
        "task-create",
        "--spec",
        "later",
        "--deps",
        &expect_string(&needed.receipt["taskId"]),
    ]);
    let running = home.start_printing(&other, "still here\n<wait>");
    let checkout = Checkout::new(&home, "app");
    let unpulled = checkout.start(&other, &[]);
    Checkout::of(&home, &unpulled).write("new.txt", "work");
    unpulled.stop();
    checkout.expect_ok(&["orchestration", "check", "--wait"]);
    home.expect_mail(2);
    let unread = finished();
    orca_tests::wait_until("its mail has arrived", || {
        home.run_orchestration(&["check", "--peek"])["count"] == 1
    });

    assert_eq!(
        home.expect_ok(&["prune"]),
        json!({"dispatches": 0, "tasks": 0, "messages": 0, "workers": 0})
    );
    assert_eq!(
        home.expect_ok(&["prune", "--days", "0"]),
        json!({"dispatches": 2, "tasks": 1, "messages": 3, "workers": 0})
    );
    old.expect_read_error("dispatch_not_found", &[]);
    assert_eq!(unread.read(&[]).texts(), ["a line"]);
    assert_eq!(other.expect_ok(&["prune", "--days", "0"])["workers"], 3);
    assert_eq!(std::fs::read_dir(other.home.join("screens")).unwrap().count(), 1);

    assert_eq!(
        (running.read(&[]).texts(), &home.get_task(&next["taskId"])["status"]),
        (vec!["still here".to_owned()], &json!("ready"))
    );
    assert_eq!(
        (
            home.expect_one_mail()["dispatchId"].take(),
            expect_array(&checkout.expect_ok(&["diff", &unpulled.id, "--stat"])["files"]).len()
        ),
        (json!(unread.id), 1)
    );
}

#[test]
fn a_local_worker_stays_readable_while_its_mail_is_unread() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_printing(&node, "a line\n");
    worker.wait_for_condition("done");
    assert_eq!(node.expect_ok(&["prune", "--days", "0"])["workers"], 0);
    assert_eq!(worker.read(&[]).texts(), ["a line"]);
}

#[test]
fn a_removed_nodes_workers_and_old_decompressed_copies_go() {
    let (home, other) = TestEnvironment::new().start_pair();
    let checkout = Checkout::new(&home, "app");
    let worker = checkout.start(&other, &[]);
    worker.wait_for_condition("idle");
    worker.stop();
    checkout.expect_ok(&["orchestration", "check", "--wait"]);
    home.expect_ok(&["mesh", "remove", "box"]);
    let copy = home.home.join("cache/copy");
    std::fs::create_dir_all(copy.parent().unwrap())
        .and_then(|()| std::fs::write(&copy, ""))
        .unwrap();
    assert!(home.expect_ok(&["prune"])["dispatches"] == 0 && copy.exists());
    assert!(home.expect_ok(&["prune", "--days", "0"])["dispatches"] == 1 && !copy.exists());
}

#[test]
fn a_released_workers_refs_leave_the_users_repository_with_its_record() {
    let node = TestEnvironment::new().start_node("home");
    let checkout = Checkout::new(&node, "app");
    let worker = expect_string(
        &checkout.expect_ok(&["start", "--worktree", "new-child", "--command", "true"])["dispatchId"],
    );
    checkout.expect_ok(&["wait", &worker]);
    checkout.expect_ok(&["orchestration", "check", "--wait"]);
    node.run_orchestration(&["worker-release", "--dispatch", &worker]);
    assert_ne!(checkout.git(&["for-each-ref", "refs/orca"]), "");
    orca_tests::wait_until("it is pruned", || {
        node.expect_ok(&["prune", "--days", "0"])["workers"] == 1
    });
    assert_eq!(checkout.git(&["for-each-ref", "refs/orca"]), "");
}

//! What release 4d33f96 stored opens in this build, with nothing lost or repeated.

use std::fs;
use std::path::PathBuf;

use orca_tests::git::Checkout;
use orca_tests::{Node, Worker, expect_array, expect_string, wait_until};
use serde_json::{Value, json};

use crate::fixture::{Fixture, get_fixture_directory, list_directory, read_json_lines};
use crate::recording::{Recording, assert_replies, wait_for_replies};

#[test]
fn every_reply_is_unchanged_and_every_request_replays() {
    let fixture = restore_fixture();
    fixture.home.serve(&[]);
    wait_for_replies(&fixture, &read_recordings("offline"));
    fixture.remote.serve(&[]);
    let replies = read_recordings("online");
    wait_for_replies(&fixture, &replies);

    let requests = read_recordings("requests");
    for request in &requests {
        assert_eq!(request.reply["result"]["mutation"]["replayed"], true, "{:?}", request.args);
    }
    assert_replies(&fixture, &requests);

    // Neither the replays nor a second start may repeat anything.
    fixture.get_nodes().into_iter().for_each(|node| node.restart(&[]));
    fixture.home.wait_for_peers(&["box"]);
    assert_replies(&fixture, &replies);
    for node in fixture.get_nodes() {
        let checks = expect_array(&node.run_json(&["doctor"])["result"]["checks"]);
        assert!(checks.iter().any(|check| check["name"] == "database" && check["state"] == "ok"));
        assert!(checks.iter().all(|check| check["state"] != "failed"), "{checks:#?}");
    }
}

#[test]
fn pending_work_is_delivered_once_and_stored_work_continues() {
    let fixture = restore_fixture();
    let (home, remote) = (&fixture.home, &fixture.remote);
    // The other test starts them in the opposite order.
    remote.serve(&[]);
    home.serve(&[]);
    check_pending_work(home, remote);
    check_workers_resume(home);
    check_teams_continue(home);
    check_worktrees_continue(home, remote);

    let invited = home.environment.start_node("invited");
    let invite = fs::read_to_string(get_source().join("invite.txt")).unwrap();
    assert_eq!(invited.expect_ok(&["mesh", "join", invite.trim()])["workerOnly"], true);
}

fn check_pending_work(home: &Node, remote: &Node) {
    for (label, prompt) in
        [("outbox-enqueue", "from the outbox"), ("turn-taken", "queued before the failure")]
    {
        let worker = find_worker(home, label);
        worker.wait_for_answer(prompt);
        assert_eq!(worker.read_prompts()[1..], [format!("SAY {prompt}")]);
    }
    for (label, expected) in
        [("outbox-tell", ["first", "from the outbox"]), ("spool-post", ["once", "from the spool"])]
    {
        let worker = find_worker(home, label);
        wait_until("the report has arrived", || list_mail(home, &worker).len() >= expected.len());
        let bodies: Vec<_> =
            list_mail(home, &worker).iter().map(|mail| expect_string(&mail["body"])).collect();
        assert_eq!(bodies, expected);
        let tasks = home.run_orchestration(&[
            "task-list",
            "--run",
            &expect_string(&worker.receipt["runId"]),
        ]);
        assert_eq!(tasks["tasks"][0]["status"], "completed");
    }
    for label in ["turn-given", "turn-typing"] {
        let worker = find_worker(home, label);
        wait_until("the input is uncertain", || {
            home.expect_ok(&["queue", "list", "--all", &worker.id])["inputs"][1]["state"]
                == "uncertain"
        });
        assert_eq!(worker.read_prompts().len(), 1, "an uncertain input is never sent again");
    }
    // A page has the status that the worker's own node has stored.
    for (label, state) in [("outbox-abandon", "abandoned"), ("outbox-retire", "stopped")] {
        let worker = find_worker(home, label);
        worker.wait_for_page(state, &[], |page| page["status"]["worker"] == state);
    }
    assert_eq!(
        home.run_orchestration(&["check"])["messages"],
        json!([]),
        "the spooled acknowledgement is lost"
    );
    for node in [home, remote] {
        wait_until("the spool is empty", || list_directory(&node.home.join("spool")).is_empty());
    }
}

fn check_workers_resume(home: &Node) {
    for label in ["succeeded", "failed", "reused", "stopped", "lost", "two-segments"] {
        let worker = find_worker(home, label);
        let mut expected = worker.read_prompts();
        worker.send_input("SAY after the upgrade");
        worker.wait_for_answer("after the upgrade");
        expected.push("SAY after the upgrade".to_owned());
        assert_eq!(worker.read_prompts(), expected, "{label} must continue its conversation");
    }

    let asking = find_worker(home, "asking");
    let mail = list_mail(home, &asking);
    let question = mail.iter().find(|mail| mail["body"] == "Still open?").unwrap();
    let run = expect_string(&asking.receipt["runId"]);
    home.run_orchestration(&[
        "reply",
        "--run",
        &run,
        "--id",
        &expect_string(&question["id"]),
        "--body",
        "SAY closed",
    ]);
    asking.wait_for_answer("closed");

    home.run_orchestration(&[
        "run-use",
        "--id",
        &expect_string(&find_worker(home, "succeeded").receipt["runId"]),
    ]);
    let get_ready_task = || home.run_orchestration(&["task-list", "--ready"])["tasks"][0].clone();
    let second = get_ready_task();
    assert_eq!(second["spec"], "second");
    home.start(home, &["--task", &expect_string(&second["taskId"]), "--command", "true"])
        .wait_for_exit();
    wait_until("the dependent Task is ready", || get_ready_task()["spec"] == "third");
}

fn check_teams_continue(home: &Node) {
    let run = expect_string(&find_worker(home, "idle").receipt["runId"]);
    home.expect_ok(&["team", "send", "idle", "SAY second review", "--run", &run]);
    let lead = Worker::new(
        home,
        home.run_orchestration(&["worker-show", "--dispatch", "lead", "--run", &run]),
    );
    wait_until("the lead has the member's answer", || {
        lead.read_prompts().last().unwrap().ends_with("second review")
    });

    let deferred = find_worker(home, "deferred");
    home.expect_ok(&[
        "send",
        "lead",
        "SAY the plan",
        "--run",
        &expect_string(&deferred.receipt["runId"]),
    ]);
    deferred.wait_for_text("later");
}

fn check_worktrees_continue(home: &Node, remote: &Node) {
    let project = Checkout::at(home, home.environment.root().join("git/project"));
    // This moves the branch only if the earlier pull is on record.
    project.expect_ok(&["pull", "mirror"]);
    assert_eq!(project.git(&["show", "orca/mirror:not-pulled.txt"]), "only in the worktree");

    let large = find_worker(home, "large");
    large.send_input("SAY restored");
    large.wait_for_answer("restored");
    assert_eq!(Checkout::of(home, &large).read("uncommitted.txt"), "large");

    project.start(remote, &[]);
    assert_eq!(list_directory(&remote.home.join("repos")).len(), 1, "the mirror must be reused");
}

/// The worker's `receipt` is its row in `orca ls`.
fn find_worker<'a>(home: &'a Node, label: &str) -> Worker<'a> {
    let workers = expect_array(&home.expect_ok(&["ls", "--all"])["workers"]);
    let worker = workers.into_iter().find(|worker| worker["label"] == label);
    Worker::new(home, worker.unwrap_or_else(|| panic!("no worker has the label {label}")))
}

/// Returns the mail of the worker's Run, oldest first.
fn list_mail(home: &Node, worker: &Worker<'_>) -> Vec<Value> {
    let inbox =
        home.run_orchestration(&["inbox", "--run", &expect_string(&worker.receipt["runId"])]);
    expect_array(&inbox["messages"]).into_iter().rev().collect()
}

fn restore_fixture() -> Fixture {
    Fixture::restore(&get_source(), &orca_tests::environment::orca())
}

fn read_recordings(stage: &str) -> Vec<Recording> {
    read_json_lines(&get_source().join(format!("replies-{stage}.jsonl")))
}

fn get_source() -> PathBuf {
    get_fixture_directory("home-4d33f96")
}

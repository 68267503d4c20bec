//! The environment variables with which a local worker is resumed.
#![cfg(unix)]

use orca_tests::team::{Agent, Member};
use orca_tests::worker::Worker;
use orca_tests::{Node, TestEnvironment, wait_until};

#[test]
fn a_resumed_local_worker_gets_the_senders_environment_which_is_not_stored() {
    let home = TestEnvironment::new().start_node("home");
    let worker = home.start_agent(&home, "pi", "SAY one");
    worker.wait_for_condition("idle");
    home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);
    home.command(&["send", &worker.id, "RUN echo [$MINE] | tr a-z A-Z"])
        .env("MINE", "hush-hush")
        .output()
        .unwrap();
    worker.wait_for_text("[HUSH-HUSH]");
    let stored = ["orca.db", "orca.db-wal"]
        .map(|name| std::fs::read(home.home.join(name)).unwrap())
        .concat();
    assert!(!String::from_utf8_lossy(&stored).contains("hush-hush"));
}

#[test]
fn mail_resumes_a_worker_with_its_senders_environment() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_agent(&node, "pi", "SAY first");
    worker.wait_for_condition("idle");
    worker.stop();
    node.restart(&[]);
    let mut send =
        node.command(&["orchestration", "send", "--to", &worker.id, "--body", "RUN echo [$LENT]"]);
    assert!(send.env("LENT", "yes").output().unwrap().status.success());
    worker.wait_for_text("[yes]");
}

#[test]
fn a_refused_input_leaves_no_environment_behind() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_agent(&node, "pi", "SAY first");
    node.expect_ok(&["send", &worker.id, "SAY second", "--retry-request", "taken"]);
    worker.wait_for_answer("second");
    worker.stop();
    node.restart(&[]);
    assert!(!run_as_sender(
        &node,
        "old",
        &["send", &worker.id, "SAY x", "--retry-request", "taken"]
    ));
    assert!(run_as_sender(&node, "new", &["send", &worker.id, "RUN echo [$SENDER]"]));
    worker.wait_for_text("[new]");
}

#[test]
fn a_report_resumes_a_lead_in_the_environment_that_it_had() {
    let node = TestEnvironment::new().start_node("home");
    assert!(run_as_sender(&node, "first", &["lead", "--agent", "claude", "--json"]));
    let lead = Agent(&node, Worker::new(&node, node.expect_ok(&["lead"])));
    let dev = Member::new(&node, node.expect_ok(&["team", "create", "dev", "--agent", "codex"]));
    lead.1.wait_for_condition("idle");
    node.expect_ok(&["terminal", "send", "--dispatch", &lead.1.id, "--text", "/exit", "--enter"]);
    wait_until("the lead has quit", || node.expect_ok(&["status"])["runtime"]["liveWorkers"] == 1);
    node.expect_ok(&["team", "send", "dev", &dev.report("done")]);
    assert_eq!(lead.expect_reports(1), ["dev: done"]);
    assert!(run_as_sender(&node, "later", &["send", &lead.1.id, "RUN echo [$SENDER]"]));
    lead.1.wait_for_text("[first]");
}

/// Returns whether the command succeeded.
fn run_as_sender(node: &Node, name: &str, args: &[&str]) -> bool {
    node.command(args).env("SENDER", name).output().unwrap().status.success()
}

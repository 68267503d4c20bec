//! A Run home's handling of a worker whose node is offline or has pruned it.

use orca_tests::{TestEnvironment, wait_until};
use serde_json::json;

#[test]
fn an_input_in_the_outbox_is_withdrawn_by_an_abandon() {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, "pi", "SAY first");
    worker.wait_for_condition("idle");
    other.expect_ok(&["shutdown"]);
    worker.send_input("SAY never");
    home.run_orchestration(&["worker-abandon", "--dispatch", &worker.id]);
    other.serve(&[]);
    // Requests arrive in order, so this one's answer shows that no earlier one is left.
    let later = home.start_agent(&other, "pi", "SAY x");
    later.send_input("SAY later");
    later.wait_for_answer("later");
    assert_eq!(
        home.expect_ok(&["queue", "list", &worker.id, "--all"])["inputs"].as_array().unwrap().len(),
        1
    );
}

#[cfg(unix)]
#[test]
fn an_input_in_the_outbox_is_withdrawn_by_an_archive() {
    use orca_tests::team::{Client, Lead};

    let (home, other) = TestEnvironment::new().start_pair();
    let lead = Client::with_team(&home);
    let member = lead.create("dev", crate::teams::build_placement_spec(&home, &other));
    member.worker.wait_for_condition("idle");
    other.expect_ok(&["shutdown"]);
    member.worker.send_input("SAY never");
    lead.expect_ok("archive_worker", member.id_parameters());
    other.serve(&[]);
    wait_until("it has stopped", || member.worker.show()["state"] == "stopped");
    assert_eq!(home.expect_ok(&["queue", "list", &member.worker.id, "--all"])["inputs"], json!([]));
}

#[test]
fn an_ended_worker_with_an_input_in_the_outbox_is_kept_and_waited_for() {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, "pi", "SAY first");
    worker.wait_for_condition("idle");
    home.expect_mail(1);
    worker.stop();
    other.expect_ok(&["shutdown"]);
    worker.send_input("SAY second");
    assert_eq!(home.expect_ok(&["prune", "--days", "0"])["dispatches"], 0);
    assert_eq!(home.wait(&["--timeout-ms", "1"]), (2, vec![json!(null)]));
    other.serve(&[]);
    worker.wait_for_answer("second");
}

#[test]
fn a_wait_for_an_ended_worker_needs_no_reply_from_its_node() {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_printing(&other, "done\n");
    worker.wait_for_exit();
    wait_until("its node has pruned it", || {
        other.expect_ok(&["prune", "--days", "0"])["workers"] == 1
    });
    assert_eq!(home.wait(&[&worker.id]), (0, vec![json!("done")]));
    other.expect_ok(&["shutdown"]);
    assert_eq!(home.wait(&[&worker.id]), (0, vec![json!("done")]));
}

//! Listing and editing queued inputs.

use orca_tests::{Node, TestEnvironment, expect_array, expect_string};
use serde_json::json;

use crate::{gate_step, open_gate, test_local_and_remote};

test_local_and_remote!(
    queued_inputs_can_be_edited_and_cancelled,
    a_stop_cancels_queued_inputs,
    inputs_fail_with_the_reason_if_a_resume_does
);

fn list_input_states(home: &Node, worker: &str) -> Vec<String> {
    expect_array(&home.expect_ok(&["queue", "list", worker, "--all"])["inputs"])
        .iter()
        .map(|input| expect_string(&input["state"]))
        .collect()
}

fn queued_inputs_can_be_edited_and_cancelled(home: &Node, on: &Node) {
    let worker = home.start_agent(on, "pi", &gate_step("go"));
    let receipts = ["SAY one", "SAY two", "SAY three"].map(|input| worker.send_input(input));
    assert_eq!(
        [&receipts[0]["waitingFor"], &receipts[1]["waitingFor"]],
        ["the agent's turn to end", "the inputs before it"]
    );
    let [one, two, _] = receipts.map(|receipt| expect_string(&receipt["inputId"]));
    home.expect_ok(&["queue", "edit", &worker.id, &one, "SAY first"]);
    home.expect_ok(&["queue", "cancel", &worker.id, &two]);
    home.expect_error(
        "input_not_found",
        &["queue", "cancel", &worker.id, &one, "input_000000000000"],
    );
    on.restart(&[]);
    assert_eq!(worker.show()["queuedInputs"], 2);
    open_gate(on, "go");
    worker.wait_for_condition("idle");
    assert_eq!(worker.read_prompts()[1..], ["SAY first", "SAY three"]);
    assert_eq!(
        list_input_states(home, &worker.id),
        ["delivered", "delivered", "cancelled", "delivered"]
    );
    home.expect_error("input_not_waiting", &["queue", "edit", &worker.id, &one, "too late"]);
}

fn a_stop_cancels_queued_inputs(home: &Node, on: &Node) {
    let worker = home.start_agent(on, "codex", "SLEEP 600");
    worker.send_input("SAY never");
    worker.stop();
    worker.wait_for_condition("exited");
    assert_eq!(
        (list_input_states(home, &worker.id), home.expect_mail(0)),
        (vec!["delivered".to_owned(), "cancelled".to_owned()], Vec::new())
    );
}

fn inputs_fail_with_the_reason_if_a_resume_does(home: &Node, on: &Node) {
    let worker = home.start_agent(on, "claude", "SAY written down");
    home.expect_one_mail();
    home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);
    std::fs::remove_file(on.environment.wait_for_transcript("written down")).unwrap();
    let receipt = home.expect_ok(&["send", &worker.id, "SAY more"]);
    assert!(
        receipt["state"] == "failed" && expect_string(&receipt["reason"]).contains("is gone"),
        "{receipt}"
    );
    assert_eq!(home.expect_one_mail()["payload"]["inputIds"], json!([receipt["inputId"]]));
}

#[test]
fn bad_inputs_are_refused_whole() {
    let home = TestEnvironment::new().start_node("home");
    let (worker, command) =
        (home.start_agent(&home, "pi", "SLEEP 600"), home.start_printing(&home, "<wait>"));
    for input in [&b" \n"[..], b"a\0b", b"\xff\xfe", &vec![b'x'; (1 << 20) + 1]] {
        let refused = home.run_with_input(&["send", "--json", &worker.id], input);
        assert!(String::from_utf8_lossy(&refused.stdout).contains("invalid_argument"));
    }
    home.expect_error("invalid_argument", &["send", &command.id, "x"]);
    home.expect_error("dispatch_not_found", &["send", "nobody", "x"]);
    worker.send_input("\u{feff}as Notepad\r\nsaves it\r\n");
    assert_eq!(
        home.expect_ok(&["queue", "list", &worker.id])["inputs"][0]["text"],
        "as Notepad\nsaves it\n"
    );
    assert_eq!(worker.show()["queuedInputs"], 1);
}

#[test]
fn a_wait_with_no_label_takes_a_reported_worker_only_once_it_has_more_to_do() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_agent(&node, "claude", &orca_tests::script::report("succeeded", "x"));
    worker.wait_for_condition("done");
    assert_eq!(node.wait(&[]), (0, Vec::new()));
    worker.send_input(&gate_step("go"));
    assert_eq!(node.wait(&["--timeout-ms", "1"]), (2, vec![json!(null)]));
}

//! Mail routing and exactly-once delivery.

use std::process::Stdio;

use orca_protocol::frame::Frame;
use orca_protocol::ids::MessageId;
use orca_protocol::mail::{MailContent, MailType};
use orca_protocol::methods::client::ExecuteForwarded;
use orca_protocol::methods::mail::{DispatchEventKind, NotifyDispatchEvent};
use orca_protocol::methods::worker::ListTerminals;
use orca_tests::peer::Peer;
use orca_tests::script::report;
use orca_tests::{Node, TestEnvironment, expect_array, expect_string, wait_for_value, wait_until};
use serde_json::{Value, json};

use crate::{gate_step, open_gate, test_local_and_remote};

test_local_and_remote!(
    a_report_given_while_the_run_home_is_off_arrives_when_it_is_back,
    a_command_can_ask_and_report_with_no_ids,
    a_report_for_another_dispatch_is_refused,
    a_dialog_reaches_the_run_and_holds_inputs,
);

const DONE: &str = "orca orchestration send --type worker_done --outcome succeeded";

fn a_report_given_while_the_run_home_is_off_arrives_when_it_is_back(home: &Node, on: &Node) {
    let worker = home.start_agent(
        on,
        "codex",
        &(gate_step("go") + &report("succeeded", "meanwhile") + "SAY all over"),
    );
    home.kill();
    open_gate(on, "go");
    on.environment.wait_for_transcript("\"text\":\"all over");
    on.restart(&[]);
    if home.name != on.name {
        home.serve(&[]);
    }
    worker.wait_for_condition("done");
    assert_eq!(
        [&home.expect_one_mail()["body"], &home.get_task(&worker.receipt["taskId"])["status"]],
        ["meanwhile", "completed"]
    );
}

fn a_command_can_ask_and_report_with_no_ids(home: &Node, on: &Node) {
    let line = format!(
        "orca orchestration ask --question Which --options a,b > answer && {DONE} --body-file answer"
    );
    let worker = home.start(on, &["--command", &line]).expect_ready();
    let question = expect_string(&home.expect_one_mail()["id"]);
    on.restart(&[]);
    assert_eq!(
        home.run_orchestration(&["reply", "--id", &question, "--body", "b"])["duplicate"],
        false
    );
    assert_eq!(
        home.run_orchestration(&["reply", "--id", &question, "--body", "b"])["duplicate"],
        true
    );
    home.expect_orchestration_error(
        "answer_conflict",
        &["reply", "--id", &question, "--body", "a"],
    );
    worker.wait_for_exit();
    worker.wait_for_condition("done");
    assert_eq!(home.expect_one_mail()["body"], "b\n");
    let kept = expect_array(&home.run_orchestration(&["inbox"])["messages"]);
    assert_eq!((&kept[1]["answer"], &kept[1]["read"], kept.len()), (&json!("b"), &json!(true), 2));
}

fn a_report_for_another_dispatch_is_refused(home: &Node, on: &Node) {
    let other = home.start_agent(on, "pi", "SLEEP 600");
    let worker = home.start_agent(
        on,
        "pi",
        &format!("RUN {DONE} --json --dispatch-id {}\nSAY tried", other.id),
    );
    assert!(worker.wait_for_answer("tried").texts().concat().contains("sender_not_assignee"));
    assert_eq!(home.expect_one_mail()["payload"]["bridged"], true);
    home.expect_orchestration_error(
        "sender_not_assignee",
        &["send", "--type", "worker_done", "--outcome", "succeeded"],
    );
    let forged = on
        .command(&["orchestration", "send", "--json", "--body", "x"])
        .env("ORCA_DISPATCH_CAPABILITY", "dcap_guess")
        .output();
    assert!(
        String::from_utf8_lossy(&forged.unwrap().stdout).contains("dispatch_capability_invalid")
    );
    assert_eq!(home.run_orchestration(&["task-list", "--status", "dispatched"])["count"], 2);
}

fn a_dialog_reaches_the_run_and_holds_inputs(home: &Node, on: &Node) {
    let worker =
        home.start(on, &["--agent", "claude", "--spec", "SAY one", "--", "--trust-dialog"]);
    assert_eq!(home.wait(&[&worker.id]), (3, vec![json!("blocked")]));
    let mail = home.expect_one_mail();
    assert!(
        mail["payload"]["cause"] == "blocked"
            && expect_string(&mail["body"]).contains("Trust this folder?")
    );
    assert_eq!(worker.send_input("SAY two")["waitingFor"], "a dialog to be answered");
    worker.send(&["--enter"]);
    assert_eq!(
        home.expect_mail(2).iter().map(|it| expect_string(&it["body"])).collect::<Vec<_>>(),
        ["one", "two"]
    );
}

#[test]
#[cfg(unix)]
fn a_late_report_does_not_complete_the_next_task() {
    let (home, other) = TestEnvironment::new().start_pair();
    let first = home.start_agent(
        &other,
        "codex",
        &format!("RUN (fake-agent await late; {DONE} --json) > refusal 2>&1 &\nSAY over"),
    );
    first.wait_for_condition("idle");
    let second = home
        .start(
            &other,
            &[
                "--terminal",
                &first.terminal(),
                "--spec",
                &(gate_step("go") + &format!("RUN {DONE}")),
            ],
        )
        .expect_ready();
    open_gate(&other, "late");
    wait_until("the report is refused", || {
        std::fs::read_to_string(other.environment.work_directory().join("refusal"))
            .unwrap()
            .contains("stale_dispatch")
    });
    let status = || {
        [&first, &second].map(|worker| home.get_task(&worker.receipt["taskId"])["status"].clone())
    };
    assert_eq!(status(), ["blocked", "dispatched"]);
    open_gate(&other, "go");
    second.wait_for_condition("done");
    assert_eq!(status(), ["blocked", "completed"]);
}

#[test]
fn two_agents_in_one_repository_keep_their_own_mail() {
    let home = TestEnvironment::new().start_node("home");
    let as_agent = |session: &str, args: &[&str]| -> Value {
        let mut command = home.command(&[&["--json"], args].concat());
        // Both were started from the shell of a third.
        command.env("CODEX_THREAD_ID", "outer").env("CLAUDE_CODE_SESSION_ID", session);
        serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
    };
    let runs =
        ["a", "b"].map(|it| {
            expect_string(
                &as_agent(
                    it,
                    &["start", "--agent", "pi", "--label", "w", &format!("SAY for {it}")],
                )["result"]["runId"],
            )
        });
    for session in ["b", "a"] {
        let mail = expect_array(
            &as_agent(session, &["orchestration", "check", "--wait"])["result"]["messages"],
        );
        assert_eq!((mail.len(), &mail[0]["body"]), (1, &json!(format!("for {session}"))));
    }
    as_agent("b", &["orchestration", "run-use", "--id", &runs[0]]);
    assert_eq!(as_agent("a", &["orchestration", "check"])["error"]["code"], "consumer_fenced");
    assert_eq!(as_agent("b", &["orchestration", "run-current"])["result"]["runId"], runs[0]);
}

#[test]
fn one_caller_waits_and_only_for_the_types_that_it_names() {
    let home = TestEnvironment::new().start_node("home");
    let mut waiter =
        home.spawn_json_stream(&["orchestration", "check", "--wait", "--types", "escalation"]);
    let second = ["orchestration", "check", "--wait", "--timeout-ms", "0"];
    wait_for_value("the first one waits", || {
        if waiter.child.try_wait().unwrap().is_some() {
            waiter = home.spawn_json_stream(&[
                "orchestration",
                "check",
                "--wait",
                "--types",
                "escalation",
            ]);
        }
        (home.run_json(&second)["error"]["code"] == "waiter_exists").then_some(())
    });
    home.run_orchestration(&["send", "--body", "news"]);
    assert_eq!(home.run_orchestration(&["check", "--peek"])["count"], 1);
    home.restart(&[]);
    home.run_orchestration(&["send", "--type", "escalation", "--body", "trouble"]);
    assert_eq!(waiter.next().unwrap()["result"]["count"], 2);
    assert_eq!((waiter.next(), &home.expect_ok(&second)["timedOut"]), (None, &json!(true)));
}

#[test]
fn mail_goes_to_one_of_many_checks_and_not_to_one_that_cannot_print() {
    let home = TestEnvironment::new().start_node("home");
    home.run_orchestration(&["send", "--body", "once"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    home.command(&["orchestration", "check"]).stdout(writer).status().unwrap();
    let checks: Vec<_> = (0..10)
        .map(|_| home.command(&["orchestration", "check"]).stdout(Stdio::piped()).spawn().unwrap())
        .collect();
    let printed: Vec<u8> =
        checks.into_iter().flat_map(|check| check.wait_with_output().unwrap().stdout).collect();
    assert_eq!(String::from_utf8_lossy(&printed).matches("once").count(), 1);
}

#[test]
fn a_group_gets_a_message_as_inputs() {
    let (home, other) = TestEnvironment::new().start_pair();
    let workers =
        [home.start_agent(&home, "pi", "SAY a"), home.start_agent(&other, "codex", "SAY b")];
    home.start_printing(&other, "<wait>");
    assert_eq!(
        expect_array(
            &home.run_orchestration(&["send", "--to", "@all", "--body", "SAY all"])["recipients"]
        )
        .len(),
        2
    );
    home.run_orchestration(&["send", "--to", "@codex", "--body", "SAY one"]);
    assert_eq!(home.wait(&[&workers[0].id, &workers[1].id]).0, 0);
    assert_eq!(
        workers.each_ref().map(|it| it.read_prompts()[1..].join(",")),
        ["SAY all", "SAY all,SAY one"]
    );
    assert_eq!(home.wait(&["--any"]).0, 0, "the command is still running");
    assert_eq!(home.wait(&["--timeout-ms", "100"]).0, 2);
}

#[test]
fn a_node_takes_mail_only_for_its_own_dispatches() {
    let home = TestEnvironment::new().start_node("home");
    let worker = home.start_agent(&home, "pi", "SLEEP 600");
    let (peer, connection) = Peer::join_as_member(&home, "peer", &[]);
    let request = Frame::request(&ExecuteForwarded(Frame::request(&ListTerminals)));
    let views: Vec<_> = peer.exchange(&connection, &request).result().unwrap();
    let mail = MailContent::new(MailType::WorkerDone, "", "").with("outcome", "succeeded");
    let tell = NotifyDispatchEvent {
        worker: views.into_iter().next().unwrap(),
        kind: DispatchEventKind::Mail,
        mail: Some((MessageId::new([1; 6]), mail)),
    };
    assert_eq!(peer.call(&connection, &tell).unwrap_err().code.as_str(), "dispatch_not_found");
    assert_eq!(
        (&home.get_task(&worker.receipt["taskId"])["status"], home.expect_mail(0)),
        (&json!("dispatched"), Vec::new())
    );
}

#[test]
fn a_released_asker_still_needs_its_coordinator() {
    let home = TestEnvironment::new().start_node("home");
    let worker = home.start_agent(
        &home,
        "pi",
        &orca_tests::script::tool("ask", json!({"question": "Why?"})),
    );
    worker.wait_for_agent_state("idle");
    wait_until("it is released", || {
        home.run_json(&["orchestration", "worker-release", "--dispatch", &worker.id])["result"]["state"]
            == "released"
    });
    assert_eq!(home.wait(&[&worker.id]), (3, vec![json!("asking")]));

    home.expect_orchestration_error("invalid_argument", &["check", "--types", "worker_done"]);
    home.expect_orchestration_error(
        "dispatch_not_found",
        &["send", "--to", "@grok", "--body", "to nobody"],
    );
    assert_eq!(home.expect_one_mail()["body"], "Why?");
}

//! Messages to workers, their queues, and their reports.

use orca_tests::team::{Agent, Client, Lead};
use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, expect_array, expect_string, wait_until};
use serde_json::{Value, json};

use super::{build_placement_spec, gate_step};
use crate::{open_gate, test_local_and_remote};

test_local_and_remote!(
    each_message_gets_one_answer_a_report_or_else_a_bridged_one,
    a_lead_changes_only_its_own_waiting_messages,
    an_interrupt_goes_first_and_the_interrupted_turn_is_not_bridged,
    a_worker_is_read_by_its_latest_answer_or_in_exact_pages,
    a_worker_reads_its_lead_without_waking_it,
);

fn each_message_gets_one_answer_a_report_or_else_a_bridged_one(home: &Node, on: &Node) {
    let lead = Client::with_team(home);
    let dev = lead.create("dev", build_placement_spec(home, on));
    assert_eq!(
        lead.send(&dev, &(dev.report("reported") + &gate_step(home, "go") + "SAY last words"))["wake_kind"],
        "already-active"
    );
    assert_eq!(lead.expect_reports(1), ["reported"]);
    assert_eq!(lead.status(&dev)["status"], "done", "as soon as it has reported");
    assert_eq!(lead.expect_ok("get_worker_queue_status", dev.id_parameters())["is_working"], true);
    assert_eq!(lead.send(&dev, "SAY no report")["wake_kind"], "queued");
    open_gate(home, "go");
    assert_eq!(lead.expect_reports(1), ["[Bridged: finished]\nno report"]);

    lead.send(&dev, "FAIL 500");
    assert!(lead.expect_reports(1)[0].starts_with("[Bridged: failed]"));
    assert_eq!(
        [&lead.status(&dev)["status"], &lead.status(&dev)["failure"]],
        ["error", "scripted failure"]
    );

    dev.worker.send_input(&(gate_step(home, "own") + "SAY for the user"));
    lead.wait_for_status(&dev, "running");
    open_gate(home, "own");
    lead.wait_for_status(&dev, "done");
    lead.send(&dev, "SLEEP 60");
    dev.worker.wait_for_screen("still here");
    dev.worker.send(&["--text", "\x1b"]);
    lead.wait_for_status(&dev, "idle");
    lead.send(&dev, "SAY next");
    assert_eq!(
        lead.expect_reports(1),
        ["[Bridged: finished]\nnext"],
        "the user's turn and the stopped one are not bridged"
    );

    lead.send(&dev, "RUN kill -9 $PPID");
    assert!(lead.expect_reports(1)[0].starts_with("[Bridged: failed]"));
    assert_eq!(lead.status(&dev)["status"], "error");
    assert_eq!(lead.send(&dev, "SAY back")["wake_kind"], "resumed");
    assert_eq!(lead.expect_reports(1), ["[Bridged: finished]\nback"]);
}

fn a_lead_changes_only_its_own_waiting_messages(home: &Node, on: &Node) {
    let lead = Client::with_team(home);
    let dev = lead.create("dev", build_placement_spec(home, on));
    lead.send(&dev, &gate_step(home, "go"));
    let queue = |message| lead.send(&dev, message)["queued_message_id"].take();
    let [a, b, c, d] = ["SAY a", "SAY b", "SAY c", "SAY d"].map(queue);
    let users = dev.worker.send_input("SAY the user's")["inputId"].take();
    let listed = lead.expect_ok("get_worker_queue_status", dev.id_parameters());
    assert_eq!(
        [&listed["queued_count"], &listed["is_working"], &listed["will_queue"]],
        [&json!(5), &json!(true), &json!(true)]
    );
    assert_eq!(
        [
            &listed["queue"][4]["source"],
            &listed["queue"][4]["content"],
            &listed["queue"][0]["source"]
        ],
        ["user", "SAY the user's", "lead"]
    );

    let one = |id: &Value| json!({"worker_id": dev.id, "queued_message_id": id});
    let merge = |ids: &[&Value]| json!({"worker_id": dev.id, "queued_message_ids": ids, "message": "SAY b and c"});
    lead.expect_error("NOT_LEAD_MESSAGE", "cancel_queued_message", one(&users));
    lead.expect_error("QUEUED_MESSAGE_NOT_FOUND", "cancel_queued_message", one(&json!("nonsense")));
    lead.expect_error("INVALID_ARGS", "merge_queued_messages", merge(&[&a, &a]));
    for ids in [[&a, &c], [&c, &b], [&d, &users], [&a, &json!("input_000000000000")]] {
        assert_eq!(
            lead.expect_error("QUEUE_CHANGED", "merge_queued_messages", merge(&ids))["queue"],
            listed["queue"]
        );
    }
    let merged = lead.expect_ok("merge_queued_messages", merge(&[&b, &c]));
    assert_eq!(
        [&merged["queued_message_id"], &merged["queue"][1]["content"]],
        [&b, &json!("SAY b and c")]
    );
    lead.expect_ok(
        "update_queued_message",
        json!({"worker_id": dev.id, "queued_message_id": a, "message": "SAY new a"}),
    );
    lead.expect_ok("cancel_queued_message", one(&d));
    lead.expect_error("QUEUED_MESSAGE_NOT_FOUND", "cancel_queued_message", one(&d));

    open_gate(home, "go");
    dev.worker.wait_for_answer("the user's");
    assert_eq!(dev.read_tasks()[1..], ["SAY new a", "SAY b and c"]);
    lead.expect_reports(3);
}

fn an_interrupt_goes_first_and_the_interrupted_turn_is_not_bridged(home: &Node, on: &Node) {
    let lead = Client::with_team(home);
    let dev = lead.create("dev", build_placement_spec(home, on));
    assert_eq!(
        lead.expect_ok("interrupt_worker", dev.message("SLEEP 60"))["stop_outcome"],
        "no-active-turn"
    );
    dev.worker.wait_for_screen("still here");
    lead.send(&dev, "SAY second");
    lead.expect_error(
        "INVALID_ARGS",
        "send_to_worker",
        json!({"target_session_id": dev.id, "message": "x", "interrupt": true}),
    );
    assert_eq!(
        lead.expect_ok("interrupt_worker", dev.message("SAY first"))["stop_outcome"],
        "requested"
    );
    assert_eq!(
        lead.expect_reports(2),
        ["[Bridged: finished]\nfirst", "[Bridged: finished]\nsecond"]
    );

    let mut user = Viewer::open(&home.command(&["attach", &dev.worker.id]), 24, 80);
    user.wait_for_text("second");
    user.send_keys("a draft");
    wait_until("the queue is paused", || {
        lead.expect_ok("get_worker_queue_status", dev.id_parameters())["queue_paused"] == true
    });
    assert_eq!(lead.expect_ok("interrupt_worker", dev.message("SAY third"))["queue_paused"], true);
    assert_eq!(lead.expect_ok("get_worker_queue_status", dev.id_parameters())["queued_count"], 1);
    user.send_keys("\r");
    assert_eq!(lead.expect_reports(1), ["[Bridged: finished]\nthird"]);
}

fn a_worker_is_read_by_its_latest_answer_or_in_exact_pages(home: &Node, on: &Node) {
    let lead = Client::with_team(home);
    let dev = lead.create("dev", build_placement_spec(home, on));
    assert_eq!(lead.expect_ok("read_worker", dev.id_parameters())["result"], Value::Null);
    let long = "a long answer ".repeat(2_000) + "ends";
    lead.send(&dev, &format!("SAY {long}\n{}", "RUN true\n".repeat(30)));
    lead.expect_reports(1);
    let before = dev.worker.show();
    assert_eq!(lead.expect_ok("read_worker", dev.id_parameters())["result"], long);

    let page =
        lead.expect_ok("read_worker", json!({"worker_id": dev.worker.id, "limit": 3}))["page"]
            .take();
    assert_eq!(page, dev.worker.read(&["--limit", "3"]).0);
    let older = expect_string(&page["transcript"]["olderCursor"]);
    assert_eq!(
        lead.expect_ok("read_worker", json!({"worker_id": dev.id, "cursor": older}))["page"],
        dev.worker.read(&["--cursor", &older]).0
    );
    lead.expect_error(
        "INVALID_ARGS",
        "read_worker",
        json!({"worker_id": dev.id, "cursor": "forged"}),
    );
    assert_eq!((dev.worker.show(), lead.status(&dev)["status"].take()), (before, json!("done")));
}

fn a_worker_reads_its_lead_without_waking_it(home: &Node, on: &Node) {
    let lead = Agent::lead(home, "claude", &[]);
    lead.expect_ok("start_team", json!({}));
    let dev = lead.create("dev", build_placement_spec(home, on));
    lead.1.send_input("SAY the plan");
    lead.1.wait_for_condition("idle");
    assert_eq!(
        home.run_orchestration(&["worker-release", "--dispatch", &lead.1.id])["state"],
        "released"
    );

    let (worker, mut contents, mut cursor) = (Agent::of(home, &dev), Vec::new(), Value::Null);
    let last = loop {
        let mut page = worker.expect_ok(
            "read_lead_history",
            json!({"worker_id": dev.id, "limit": 4, "cursor": cursor}),
        );
        contents.extend(expect_array(&page["messages"]).iter().map(|it| {
            format!("{}: {}", expect_string(&it["role"]), expect_string(&it["content"]))
        }));
        cursor = page["next_cursor"].take();
        if page["has_more"] == false {
            break page;
        }
    };
    assert_eq!(
        (contents.len(), &contents[4..]),
        (6, &["user: SAY the plan", "assistant: the plan"].map(str::to_owned)[..])
    );
    assert_eq!(last["lead_session_id"], lead.1.id);
    assert_eq!(
        worker.expect_ok("read_lead_history", json!({"worker_id": dev.id, "from_ms": i64::MAX}))["messages"],
        json!([])
    );
    assert_eq!(worker.expect_ok("read_lead", dev.id_parameters())["result"], "the plan");
    assert_eq!(
        worker.expect_ok("lead_status", dev.id_parameters())["session_status"],
        "not_running"
    );

    assert_eq!(
        worker.expect_ok("send_to_lead", json!({"worker_id": dev.id, "message": "wake up"}))["lead_session_id"],
        lead.1.id
    );
    assert_eq!(lead.expect_reports(1), ["dev: wake up"]);
}

#[test]
fn an_ended_teams_mail_never_reaches_the_next() {
    let (home, other) = TestEnvironment::new().start_pair();
    let lead = Client::with_team(&home);
    let dev = lead.create("dev", build_placement_spec(&home, &other));
    lead.send(&dev, "SAY unread");
    dev.worker.wait_for_condition("idle");
    lead.expect_ok("end_team", json!({}));
    lead.expect_ok("start_team", json!({}));
    lead.create("dev", json!({"initial_task": "SAY new"}));
    assert_eq!(lead.expect_reports(1), ["[Bridged: finished]\nnew"]);

    let pane = Agent::lead(&home, "codex", &[]);
    pane.expect_ok("start_team", json!({}));
    let old = pane.create("old", json!({}));
    pane.1.send_input(&gate_step(&home, "go"));
    home.expect_ok(&["team", "send", "old", &old.report("late")]);
    wait_until("the report waits for the lead", || pane.1.show()["queuedInputs"] == 1);
    home.expect_ok(&["team", "end"]);
    open_gate(&home, "go");
    pane.expect_ok("start_team", json!({}));
    pane.create("new", json!({"initial_task": "SAY fresh"}));
    assert_eq!(pane.expect_reports(1), ["new: [Bridged: finished]\nfresh"]);
}

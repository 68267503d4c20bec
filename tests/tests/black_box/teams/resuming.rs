//! Idle workers, focus, restarts and reboots.

use orca_tests::team::{Agent, Client, Lead, Member};
use orca_tests::{Node, TestEnvironment, expect_array, wait_until};
use serde_json::json;

use super::{build_placement_spec, gate_step};
use crate::{open_gate, test_local_and_remote};

test_local_and_remote!(
    an_idle_worker_gives_up_its_process_and_loses_nothing,
    focus_wakes_a_worker_and_changes_no_status
);

fn an_idle_worker_gives_up_its_process_and_loses_nothing(home: &Node, on: &Node) {
    home.expect_ok(&["team", "settings", "--idle-minutes", "0.03"]);
    let lead = Client::with_team(home);
    let mut fields = build_placement_spec(home, on);
    (fields["model"], fields["effort"]) = ("chosen-1".into(), "high".into());
    fields["initial_task"] = format!("RUN echo kept > note\n{}", gate_step(home, "go")).into();
    let (dev, unused) = (lead.create("dev", fields), lead.create("unused", json!({})));
    wait_until("the unused one is released", || {
        lead.status(&unused)["session_status"] == "not_running"
    });
    assert_eq!(lead.status(&dev)["status"], "running", "one in a turn is not");
    open_gate(home, "go");
    lead.expect_reports(1);
    wait_until("it is released", || lead.status(&dev)["restored_from_storage"] == true);
    let row = lead.expect_ok("list_workers", json!({}))["workers"][1].take();
    assert!(
        row["status"] == "idle" && row["idleSince"].is_i64() && row["model"] == "chosen-1",
        "{row}"
    );
    assert_eq!(lead.expect_ok("list_available_models", json!({}))["codex"][0]["id"], "chosen-1");
    lead.expect_error("ALREADY_IDLE", "idle_worker", dev.id_parameters());

    assert_eq!(lead.send(&dev, "RUN cat note; ps -ww -o args= -p $PPID | grep -o -e 'chosen-[1]' -e 'effort=.hig[h]'\nSAY back")["wake_kind"], "resumed");
    let page = dev.worker.wait_for_answer("back");
    assert!(page.to_string().contains(r#"kept\nchosen-1\neffort=\"high"#), "{}", *page);
    assert_eq!((dev.read_tasks().len(), &page["segments"]), (2, &json!(1)));
    lead.send(&unused, "SAY first ever");
    unused.worker.wait_for_answer("first ever");
}

fn focus_wakes_a_worker_and_changes_no_status(home: &Node, on: &Node) {
    let lead = Client::with_team(home);
    let (first, second) =
        (lead.create("first", json!({})), lead.create("second", build_placement_spec(home, on)));
    let focused = || {
        expect_array(&lead.expect_ok("list_workers", json!({}))["workers"])
            .iter()
            .map(|it| it["focused"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(focused(), [false, true]);
    lead.send(&second, "SLEEP 60");
    lead.expect_ok("idle_worker", second.id_parameters());
    assert_eq!(
        lead.expect_ok("switch_focus", json!({"worker_id_or_label": "SECOND"}))["worker_id"],
        second.id
    );
    wait_until("it is awake", || lead.status(&second)["session_status"] == "idle");
    assert_eq!(
        (focused(), lead.status(&second)["status"].take()),
        (vec![json!(true), json!(false)], json!("idle"))
    );
    lead.expect_ok("switch_focus", json!({"worker_id_or_label": first.worker.id}));
    assert_eq!((focused(), lead.expect_reports(0).len()), (vec![json!(false), json!(true)], 0));
}

/// Each way of starting a team, used or not, through a restart of both nodes and a power failure.
#[test]
#[cfg(target_os = "linux")]
fn a_team_continues_after_a_restart_and_a_reboot_however_it_began() {
    for (from_cli, is_used) in [(false, false), (false, true), (true, false), (true, true)] {
        let (home, other) = TestEnvironment::new().start_pair();
        let (lead, placement) =
            (Agent::lead(&home, "claude", &[]), build_placement_spec(&home, &other));
        let dev = if from_cli {
            Member::new(
                &home,
                home.expect_ok(&[
                    "team", "create", "dev", "--agent", "codex", "--on", "box", "--repo", "shared",
                ]),
            )
        } else {
            lead.expect_ok("start_team", json!({}));
            lead.create("dev", placement)
        };
        let mut expected = Vec::new();
        let mut round = |marker: &str| {
            lead.send(&dev, &dev.report(marker));
            expected.push(format!("dev: {marker}"));
            assert_eq!(lead.expect_reports(expected.len()), expected);
            dev.worker.wait_for_condition("idle");
            lead.1.wait_for_condition("idle");
        };
        if is_used {
            round("before");
        }
        for is_reboot in [is_used, !is_used] {
            let roster = || {
                ["workerId", "status", "focused"]
                    .map(|field| home.expect_ok(&["team", "ls"])["workers"][0][field].take())
            };
            let listed = roster();
            for node in [&home, &other] {
                if is_reboot { crate::kill_node_and_panes(node) } else { node.kill() }
            }
            [&home, &other].iter().for_each(|node| node.serve(&[]));
            home.wait_for_peers(&["box"]);
            assert_eq!(roster(), listed);
            assert_eq!(home.expect_ok(&["lead"])["dispatchId"], lead.1.id);
            round(if is_reboot { "rebooted" } else { "restarted" });
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_turn_that_a_restart_crosses_is_answered_once() {
    let (home, other) = TestEnvironment::new().start_pair();
    let lead = Client::with_team(&home);
    let mut fields = build_placement_spec(&home, &other);
    fields["agent"] = "claude-code".into();
    let dev = lead.create("dev", fields);
    lead.send(&dev, &(gate_step(&home, "go") + &dev.report("while all was down") + "SAY bye"));
    home.kill();
    other.kill();
    open_gate(&home, "go");
    other.environment.wait_for_transcript("\"bye\"");
    [&home, &other].iter().for_each(|node| node.serve(&[]));
    assert_eq!(lead.expect_reports(1), ["while all was down"]);

    lead.send(&dev, "SLEEP 60");
    lead.wait_for_status(&dev, "running");
    lead.send(&dev, "SAY queued before the cut");
    crate::kill_node_and_panes(&other);
    wait_until("it is listed as unreachable", || {
        lead.status(&dev)["session_status"] == "unreachable"
    });
    assert_eq!(lead.send(&dev, "SAY sent meanwhile")["wake_kind"], "queued");
    other.serve(&[]);
    let reports: Vec<serde_json::Value> =
        lead.expect_reports(3).iter().map(|it| it.split(']').next().into()).collect();
    assert_eq!(reports, ["[Bridged: failed", "[Bridged: finished", "[Bridged: finished"]);
    assert_eq!(
        dev.read_tasks()[1..],
        ["SLEEP 60", "SAY queued before the cut", "SAY sent meanwhile"]
    );
}

#[test]
fn reports_wait_for_a_lead_that_has_quit_or_cannot_be_resumed() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Agent::lead(&home, "claude", &[]);
    let dev = Member::new(&home, home.expect_ok(&["team", "create", "dev", "--agent", "codex"]));
    let mut user = orca_tests::viewer::Viewer::open(&home.command(&["lead"]), 24, 80);
    user.wait_for_text("claude fake-agent");
    user.send_keys("SAY begun\r");
    lead.1.wait_for_answer("begun");
    user.send_keys("/exi");
    let report = |marker, waiting| {
        home.expect_ok(&["team", "send", "dev", &dev.report(marker)]);
        wait_until("the report waits", || {
            home.expect_ok(&["queue", "list", &lead.1.id])["count"] == waiting
        });
    };
    report("first", 1);
    user.send_keys("t\r");
    user.wait_for_exit();

    let (program, hidden) =
        (home.environment.root().join("bin/claude"), home.environment.root().join("hidden"));
    std::fs::rename(&program, &hidden).unwrap();
    report("second", 2);
    home.expect_error("terminal_gone", &["lead"]);
    std::fs::rename(&hidden, &program).unwrap();
    home.expect_ok(&["lead"]);
    assert_eq!(lead.expect_reports(2), ["dev: first", "dev: second"]);
}

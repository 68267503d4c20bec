//! Teams with each agent, whether that is the fake agent or the real one.

use std::thread;

use orca_tests::team::{Agent, Lead};
use orca_tests::{TestEnvironment, expect_string, wait_until};
use serde_json::json;

use super::{answer_confirmation, build_placement_spec, gate_step};
use crate::{open_gate, test_each_agent};

test_each_agent!(any_agent_leads_and_is_woken_by_a_report);

/// Codex does so in its default sandbox.
fn any_agent_leads_and_is_woken_by_a_report(agent: &str) {
    let home = TestEnvironment::new().start_node("home");
    let lead = Agent::lead(&home, agent, &[]);
    lead.expect_ok("start_team", json!({}));
    let dev = lead
        .create("dev", json!({"agent": if agent == "claude" { "codex" } else { "claude-code" }}));
    assert_eq!(lead.send(&dev, &dev.report("it works"))["wake_kind"], "already-active");
    assert_eq!(lead.expect_reports(1), ["dev: it works"]);
    lead.expect_ok("end_team", json!({}));
}

#[test]
fn a_claude_lead_runs_a_codex_and_a_pi_worker_through_a_teams_lifecycle() {
    let (home, other) = TestEnvironment::new().start_pair();
    let lead = Agent::lead(&home, "claude", &["--trust"]);
    lead.expect_ok("start_team", json!({}));
    let codex = lead.create("codex", build_placement_spec(&home, &other));
    let pi = thread::scope(|scope| {
        scope.spawn(|| answer_confirmation(&home, "y\r"));
        lead.create("pi", json!({"agent": "pi", "role": "reviewer"}))
    });
    let mut expected = Vec::new();
    let mut expect = |reports: &[String]| {
        expected.extend_from_slice(reports);
        assert_eq!(lead.expect_reports(expected.len()), expected);
    };
    for (member, label) in [(&codex, "codex"), (&pi, "pi")] {
        lead.send(member, "SLEEP 120\nSAY too late");
        let queued = ["SAY a", "SAY b"].map(|it| lead.send(member, it)["queued_message_id"].take());
        lead.expect_ok(
            "merge_queued_messages",
            json!({"worker_id": member.id, "queued_message_ids": queued, "message": "SAY merged"}),
        );
        assert_eq!(
            lead.expect_ok("interrupt_worker", member.message(&member.report("urgent")))["stop_outcome"],
            "requested"
        );
        expect(&[format!("{label}: urgent"), format!("{label}: [Bridged: finished]\nmerged")]);
    }

    lead.send(&pi, &(gate_step(&home, "go") + &pi.report("across the restart")));
    home.restart(&[]);
    other.restart(&[]);
    home.wait_for_peers(&["box"]);
    open_gate(&home, "go");
    expect(&["pi: across the restart".to_owned()]);

    for (member, label) in [(&codex, "codex"), (&pi, "pi")] {
        member.worker.wait_for_condition("idle");
        let before = member.read_tasks();
        lead.expect_ok("idle_worker", member.id_parameters());
        assert_eq!(lead.send(member, &member.report("resumed"))["wake_kind"], "resumed");
        expect(&[format!("{label}: resumed")]);
        assert_eq!(
            (&member.read_tasks()[..before.len()], member.worker.show()["segments"].take()),
            (&before[..], json!(1))
        );
    }
    lead.expect_ok("end_team", json!({}));
    wait_until("only the lead is left", || {
        [&home, &other].map(|it| it.expect_ok(&["terminal", "list"])["totalCount"].take()) == [1, 0]
    });
    expect(&[]);
}

#[test]
#[ignore = "needs the real agents"]
fn each_model_is_told_its_role_also_after_a_resume() {
    let home = TestEnvironment::new().start_node("home");
    let seen = |substring: &str| format!("SEEN {}", substring.chars().rev().collect::<String>());
    let mut user = orca_tests::viewer::Viewer::open(
        &home.command(&["team", "create", "pi", "--agent", "pi"]),
        24,
        400,
    );
    user.wait_for_text("[y/N]");
    user.send_keys("y\r");
    user.wait_for_exit();
    for agent in ["codex", "claude", "pi"] {
        let lead = Agent::lead(&home, agent, &["--new"]);
        lead.1.send_input(&seen("Each report wakes you"));
        lead.1.wait_for_answer("seen: true");
        let dev = home.expect_ok(&["team", "create", "dev", "--agent", agent]);
        for round in 1..=2 {
            home.expect_ok(&[
                "team",
                "send",
                "dev",
                &seen(&format!("Your session is {}", expect_string(&dev["worker_session_id"]))),
            ]);
            assert_eq!(
                lead.expect_reports(round)[round - 1],
                "dev: [Bridged: finished]\nseen: true",
                "{agent}"
            );
            home.expect_ok(&["team", "idle", "dev"]);
        }
        home.expect_ok(&["team", "end"]);
        lead.1.stop();
    }
}

#[test]
#[ignore = "needs the real agents"]
fn a_workers_own_subagent_cannot_report_for_it() {
    let home = TestEnvironment::new().start_node("home");
    let lead = orca_tests::team::Client::with_team(&home);
    for agent in ["codex", "claude-code"] {
        let dev = lead.create(agent, json!({"agent": agent}));
        let (script, marker) =
            (dev.report("from the child") + "SAY child ends", "NESTED_AGENT_NOT_ALLOWED");
        let spawn = match agent {
            "codex" => format!(
                "CALL spawn_agent {}",
                json!({"task_name": "helper", "message": script, "fork_turns": "none"})
            ),
            _ => format!(
                "CALL Agent {}",
                json!({"description": "helper", "prompt": script, "subagent_type": "general-purpose"})
            ),
        };
        lead.send(&dev, &format!("{spawn}\nSAY parent ends"));
        assert!(lead.expect_reports(1)[0].starts_with("[Bridged: finished]"));
        wait_until("the child was refused", || {
            let is_childs = |text: String| text.contains(marker) && text.contains(&dev.id);
            home.environment
                .list_transcripts()
                .iter()
                .any(|it| std::fs::read_to_string(it).is_ok_and(is_childs))
        });
        lead.expect_ok("archive_worker", dev.id_parameters());
    }
}

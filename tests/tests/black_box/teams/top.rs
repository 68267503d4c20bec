//! `orca top`, in tmux.

use std::process::Command;

use orca_tests::team::{Agent, Client, Lead, Member, spec};
use orca_tests::tmux::Tmux;
use orca_tests::{Node, TestEnvironment, wait_until};
use serde_json::json;

use super::{build_placement_spec, gate_step};
use crate::open_gate;

/// A lead, a developer on `other` that has reported, and a reviewer at work with a message waiting.
fn create_team<'a>(home: &'a Node, other: &Node) -> (Agent<'a>, Member<'a>, Member<'a>) {
    let lead = Agent::lead(home, "claude", &[]);
    lead.expect_ok("start_team", json!({}));
    let create =
        |label, fields| Member::new(home, lead.expect_ok("create_worker", spec(label, fields)));
    let dev = create("dev", build_placement_spec(home, other));
    let review = create("review", json!({"initial_task": gate_step(home, "go")}));
    lead.send(&dev, &(1..=90).map(|it| format!("SAY answer {it}.\n")).collect::<String>());
    lead.expect_reports(1);
    lead.send(&review, "SAY later");
    (lead, dev, review)
}

fn build_top_command(home: &Node) -> Command {
    home.command(&["top"])
}

#[test]
fn a_narrow_terminal_shows_one_at_a_time_and_every_key_works() {
    let (home, other) = TestEnvironment::new().start_pair();
    let (lead, dev, review) = create_team(&home, &other);
    let tmux = Tmux::open(&home, &build_top_command(&home), 80, 24);
    tmux.wait_for_row(&["●›dev", "done"]);
    tmux.wait_for_row(&["review", "running", "+1"]);
    assert!(!tmux.wait_for_row(&["lead claude on home"]).contains("on box"));

    tmux.send_keys(&["Tab"]);
    assert!(!tmux.wait_for_row(&["dev developer, codex on box"]).contains("claude on home"));
    tmux.wait_for_row(&["answer 90."]);
    wait_until("the first answer is in view", || {
        tmux.send_keys(&["PageUp"]);
        tmux.screen().contains("[From your lead]")
    });
    tmux.send_keys(&["End"]);
    tmux.wait_for_row(&["answer 90."]);
    lead.wait_for_status(&dev, "idle");
    assert!(
        !tmux.wait_for_row(&["dev", "dormant"]).contains('●'),
        "it is done until it has been seen"
    );

    tmux.send_keys(&["s", "SLEEP 60", "Enter"]);
    tmux.wait_for_row(&["dev", "running"]);
    tmux.send_keys(&["i"]);
    tmux.paste("SAY 你好");
    tmux.send_keys(&["Enter"]);
    dev.worker.wait_for_answer("你好");
    tmux.wait_for_row(&["●›dev", "done"]);

    tmux.send_keys(&["a"]);
    tmux.wait_for_row(&["codex fake-agent"]);
    tmux.send_keys(&["SAY typed in the pane", "Enter"]);
    dev.worker.wait_for_answer("typed in the pane");
    tmux.send_keys(&["C-]"]);
    tmux.wait_for_row(&["q quit"]);

    tmux.paste("xy");
    tmux.send_keys(&["Down", "x", "n", "x"]);
    tmux.wait_for_row(&["Stop review"]);
    assert!([&dev, &review].iter().all(|it| it.worker.show()["state"] == "running"));
    tmux.send_keys(&["y"]);
    tmux.wait_for_row(&["review is stopped."]);
    tmux.send_keys(&["q"]);
    tmux.wait_for_row(&["exit 0"]);
    assert_eq!(tmux.format("#{alternate_on} #{cursor_flag}"), "0 1");
}

#[test]
fn a_wide_terminal_shows_the_lead_beside_the_focused_worker_and_follows_events() {
    let (home, other) = TestEnvironment::new().start_pair();
    let (lead, dev, _review) = create_team(&home, &other);
    let tmux = Tmux::open(&home, &build_top_command(&home), 200, 50);
    tmux.wait_for_row(&["lead claude on home", "dev developer, codex on box"]);
    tmux.wait_for_row(&["dev", "box", "codex", "done"]);
    lead.expect_ok("switch_focus", json!({"worker_id_or_label": "review"}));
    tmux.wait_for_row(&["lead claude on home", "review developer, codex on home"]);
    open_gate(&home, "go");
    tmux.wait_for_row(&["●›review", "done"]);
    tmux.wait_for_row(&["[From worker review"]);
    assert_eq!(lead.status(&dev)["status"], "done", "being shown is not being seen");

    other.kill();
    tmux.wait_for_row(&["dev", "offline"]);
    other.serve(&[]);
    tmux.wait_for_row(&["dev", "done"]);
    home.kill();
    tmux.wait_for_row(&["The node is down"]);
    home.serve(&[]);
    let _dialog =
        home.start(&other, &["--agent", "pi", "--label", "stuck", "SAY x", "--", "--trust-dialog"]);
    tmux.wait_for_row(&["! stuck", "blocked"]);

    std::thread::scope(|scope| {
        let asking = scope.spawn(|| {
            Client::named(&home, "editor")
                .call("start_team", json!({"worker_permission_mode": "bypassPermissions"}))
        });
        tmux.wait_for_row(&["Allow workers with full access?"]);
        tmux.send_keys(&["N"]);
        assert_eq!(asking.join().unwrap()["errorCode"], "USER_CANCELLED");
    });
}

#[test]
fn a_report_that_is_seen_before_its_turn_has_ended_is_acknowledged_at_that_end() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::with_team(&home);
    let dev = lead.create("dev", json!({}));
    let tmux = Tmux::open(&home, &build_top_command(&home), 80, 24);
    tmux.wait_for_row(&["dev", "idle"]);
    lead.send(&dev, &(dev.report("early") + "SLEEP 5\nSAY last words"));
    tmux.wait_for_row(&["●›dev", "done"]);
    tmux.send_keys(&["End"]);
    lead.wait_for_status(&dev, "idle");
    assert_eq!(lead.expect_ok("read_worker", dev.id_parameters())["result"], "last words");
}

//! `orca lead` and `orca team`.

use orca_tests::team::{Agent, Lead, Member};
use orca_tests::viewer::Viewer;
use orca_tests::{TestEnvironment, expect_string, wait_until};
use serde_json::json;

use super::gate_step;
use crate::open_gate;

#[test]
fn a_user_is_attached_to_the_leads_own_interface_and_can_come_back() {
    let home = TestEnvironment::new().start_node("home");
    let mut user = Viewer::open(&home.command(&["lead", "--agent", "claude"]), 24, 80);
    user.wait_for_text("claude fake-agent");
    user.send_keys("SAY remember this\r");
    let lead = Agent::lead(&home, "claude", &[]);
    lead.1.wait_for_answer("remember this");
    user.send_keys("/exit\r");
    assert_eq!(user.wait_for_exit(), 0);

    Viewer::open(&home.command(&["lead"]), 24, 80).wait_for_text("claude fake-agent");
    lead.1.send_input("SAY again");
    assert_eq!(lead.1.wait_for_answer("again").texts().len(), 4);
    home.expect_error("invalid_argument", &["lead", "--agent", "codex"]);
    assert_ne!(Agent::lead(&home, "codex", &["--new"]).1.id, lead.1.id);
    assert!(
        home.run_orchestration(&["inbox", "--run", &expect_string(&lead.1.receipt["runId"])])["messages"]
            == json!([]),
        "a lead reports to nobody"
    );
}

#[test]
fn a_first_worker_brings_its_team_or_neither_is_made() {
    let home = TestEnvironment::new().start_node("home");
    home.expect_error(
        "INVALID_PARAMS",
        &["team", "create", "dev", "--agent", "codex", "--repo", "unknown"],
    );
    home.expect_error("CONFIRMATION_NEEDED", &["team", "create", "dev", "--agent", "pi"]);
    assert!(home.expect_ok(&["team", "info"])["workflow"].is_null());
    let mut user = Viewer::open(
        &home.command(&["team", "create", "dev", "--agent", "pi", &gate_step(&home, "go")]),
        24,
        400,
    );
    user.wait_for_text("[y/N]");
    user.send_keys("y\r");
    user.wait_for_text("It has its task.");

    let [a, b, c] = ["a", "b", "c"].map(|marker| {
        expect_string(&home.expect_ok(&["team", "send", "dev", marker])["queued_message_id"])
    });
    home.expect_ok(&["team", "merge", "dev", &a, &b, "--text", "SAY merged"]);
    home.expect_ok(&["team", "edit", "dev", &c, "SAY edited"]);
    assert!(home.capture_stdout(&["team", "queue", "dev"]).contains("SAY edited"));
    home.expect_ok(&["team", "cancel", "dev", &c]);
    open_gate(&home, "go");
    assert_eq!(home.wait(&["dev"]).0, 0);
    assert!(home.capture_stdout(&["team", "inbox"]).trim_end().ends_with("merged"));
    assert_eq!(home.expect_ok(&["team", "inbox"])["reports"], json!([]));
    assert!(
        home.capture_stdout(&["team", "read", "dev"]).ends_with("answer:\nmerged\n")
            && home.capture_stdout(&["team", "ls"]).contains("done")
    );
    for subcommand in ["idle", "focus", "archive"] {
        home.expect_ok(&["team", subcommand, "DEV"]);
    }
    home.expect_error("WORKER_NOT_FOUND", &["team", "status", "dev"]);
}

#[test]
fn a_users_first_task_waits_for_a_new_leads_first_prompt_even_through_a_crash() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Agent::lead(&home, "claude", &[]);
    let create = |label| {
        Member::new(
            &home,
            home.expect_ok(&["team", "create", label, "--agent", "codex", "SAY carry on"]),
        )
    };
    let early = create("early");
    assert_eq!([&early.created["dispatched"], &early.created["deferred"]], [false, true]);
    home.restart(&[]);
    assert_eq!(home.expect_ok(&["team", "status", "early"])["status"], "idle");
    lead.1.send_input("SAY the plan");
    lead.expect_reports(1);
    home.restart(&[]);
    let late = create("late");
    assert_eq!(late.created["dispatched"], true);
    lead.expect_reports(2);
    for member in [&early, &late] {
        let tasks = member.read_tasks();
        assert!(
            tasks.len() == 1
                && tasks[0].contains(&lead.1.id)
                && tasks[0].contains("read_lead_history"),
            "{tasks:?}"
        );
    }
    let leads = lead.create("leads", json!({"initial_task": "SAY as written"}));
    leads.worker.wait_for_answer("as written");
    assert_eq!(leads.read_tasks(), ["SAY as written"]);
}

#[test]
fn a_first_task_is_not_sent_if_the_lead_ends_unprompted() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Agent::lead(&home, "claude", &[]);
    let dev = Member::new(
        &home,
        home.expect_ok(&["team", "create", "dev", "--agent", "codex", "SAY never"]),
    );
    lead.1.submit_prompt("/exit");
    wait_until("the user is told", || {
        home.capture_stdout(&["team", "ls"]).contains("first task not sent")
    });
    lead.send(&dev, "SAY instead");
    lead.expect_reports(1);
    assert_eq!(dev.read_tasks(), ["SAY instead"]);
}

#[test]
fn a_worker_has_its_leads_model_if_their_agent_is_the_same_and_never_its_permissions() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Agent::lead(
        &home,
        "codex",
        &["--model", "leads", "--effort", "low", "--permission-mode", "bypassPermissions"],
    );
    lead.expect_ok("start_team", json!({}));
    let same_label = lead.create(
        "alike",
        json!({"initial_task": "RUN ps -ww -o args= -p $PPID | grep -c 'danger-ful[l]'\nSAY counted"}),
    );
    lead.expect_error(
        "DUPLICATE_LABEL",
        "create_worker",
        orca_tests::team::spec("Lead", json!({})),
    );
    lead.create("unlike", json!({"agent": "claude-code"}));
    let workers = home.expect_ok(&["team", "ls"])["workers"].take();
    assert_eq!(
        [&workers[0]["model"], &workers[1]["model"], &workers[1]["effort"]],
        [&json!(null), &json!("leads"), &json!("low")]
    );
    assert!(same_label.worker.wait_for_answer("counted").to_string().contains(r#""output":"0"#));
}

#[test]
fn another_member_steers_a_team_that_stays_with_its_lead_and_under_that_nodes_rules() {
    let (home, other) = TestEnvironment::new().start_pair();
    home.expect_ok(&["team", "create", "dev", "--agent", "codex"]);
    other.expect_ok(&["--environment", "home", "team", "send", "dev", "SAY from afar"]);
    assert_eq!(
        other.expect_ok(&["--environment", "home", "team", "inbox", "--wait-ms", "55000"])["reports"]
            [0]["label"],
        "dev"
    );
    assert_eq!(other.expect_ok(&["team", "ls"])["count"], 0);
    home.expect_ok(&["team", "settings", "--enabled", "false"]);
    other.expect_error(
        "TEAMS_DISABLED",
        &["--environment", "home", "team", "create", "more", "--agent", "codex"],
    );
}

#[test]
fn a_new_lead_takes_the_directory_over_only_if_it_starts() {
    let node = TestEnvironment::new().start_node("home");
    let run = || node.run_orchestration(&["run-current"])["runId"].take();
    let first = node.start_printing(&node, "<wait>").receipt["runId"].take();
    node.expect_error("agent_unconfigured", &["lead", "--new", "--agent", "cluade"]);
    assert_eq!(run(), first);
    let second = node.expect_ok(&["lead", "--new", "--agent", "claude"])["runId"].take();
    assert!(second != first && run() == second);
}

#[test]
fn a_member_cannot_take_a_plain_workers_label() {
    let node = TestEnvironment::new().start_node("home");
    node.start(&node, &["--label", "dev", "--command", "fake-agent await never"]);
    node.expect_error("DUPLICATE_LABEL", &["team", "create", "dev", "--agent", "codex"]);
}

#[cfg(unix)]
#[test]
fn a_project_file_that_is_a_pipe_is_refused() {
    let node = TestEnvironment::new().start_node("home");
    let made = std::process::Command::new("mkfifo")
        .arg(node.environment.work_directory().join(".orca.toml"))
        .status();
    assert!(made.unwrap().success());
    let error = node.expect_error("TEAMS_DISABLED", &["team", "start"]);
    assert!(error.to_string().contains("not a regular file"), "{error}");
}

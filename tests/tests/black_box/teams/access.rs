//! Tool permissions, and the calls that need the user's approval.

use std::{fs, thread};

use orca_tests::team::{Agent, Client, Lead, spec};
use orca_tests::{TestEnvironment, expect_array, expect_string, wait_until};
use serde_json::{Value, json};

use super::answer_confirmation;

fn list_tools(client: &Client<'_>) -> Value {
    client.mcp.lock().unwrap().request("tools/list", json!({}))["tools"].take()
}

#[test]
fn a_caller_without_credentials_has_no_role() {
    let home = TestEnvironment::new().start_node("home");
    let dev =
        Client::with_team(&home).expect_ok("create_worker", spec("dev", json!({})))["worker_id"]
            .take();
    let mut forged = home.command(&["mcp", "--lead", "editor"]);
    forged.env("ORCA_DISPATCH_CAPABILITY", "dcap_forged").env("ORCA_ROLE", "lead");
    for command in [home.command(&["mcp"]), forged] {
        let nobody = Client::of(&home, command);
        nobody.expect_error("LEAD_NOT_SUPPORTED", "start_team", json!({}));
        nobody.expect_error("LEAD_NOT_SUPPORTED", "archive_worker", json!({"worker_id": dev}));
        nobody.expect_ok("list_available_models", json!({}));
        for (tool, parameters) in [
            ("read_lead", json!({"worker_id": dev})),
            ("send_to_lead", json!({"worker_id": dev, "message": "x"})),
        ] {
            let refused = nobody.call(tool, parameters);
            assert!(refused["error"].is_string() && refused["code"].is_null(), "{refused}");
        }
    }
}

#[test]
fn a_worker_cannot_lead_or_speak_for_another_and_a_lead_has_no_lead() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Agent::lead(&home, "claude", &[]);
    lead.expect_ok("start_team", json!({}));
    let (dev, other) = (lead.create("dev", json!({})), lead.create("other", json!({})));
    let plain = Agent(&home, home.start_agent(&home, "codex", "SAY a plain worker"));
    for worker in [&Agent::of(&home, &dev), &plain] {
        worker.expect_error("WORKER_CANNOT_NEST", "start_team", json!({}));
        worker.expect_error("WORKER_CANNOT_NEST", "create_worker", spec("child", json!({})));
        worker.expect_error("WORKER_CANNOT_DISABLE", "end_team", json!({}));
        worker.expect_error("LEAD_NOT_SUPPORTED", "archive_worker", other.id_parameters());
    }
    for caller in [&Agent::of(&home, &dev), &plain, &lead] {
        assert!(
            caller.call("send_to_lead", json!({"worker_id": other.id, "message": "x"}))["error"]
                .is_string()
        );
        assert!(caller.call("read_lead_history", other.id_parameters())["error"].is_string());
    }
    dev.worker.send_input("RUN orca team end --json; orca lead --agent pi --json; orca team confirm --json\nSAY tried");
    let tried = dev.worker.wait_for_answer("tried").to_string();
    assert!(
        ["WORKER_CANNOT_DISABLE", "cannot be started from", "CONFIRMATION_NEEDED"]
            .iter()
            .all(|it| tried.contains(it)),
        "{tried}"
    );
    assert_eq!(
        (lead.list_labels(), lead.expect_reports(0)),
        (vec!["other".to_owned(), "dev".to_owned()], Vec::new())
    );
}

#[test]
fn no_lead_touches_anothers_workers_and_a_label_is_no_id() {
    let home = TestEnvironment::new().start_node("home");
    let (lead, non_member) = (Client::with_team(&home), Client::named(&home, "another"));
    non_member.expect_ok("start_team", json!({}));
    let dev = lead.create("dev", json!({}));
    for (caller, name) in [(&non_member, &*dev.id), (&non_member, &dev.worker.id), (&lead, "dev")] {
        for tool in ["send_to_worker", "interrupt_worker"] {
            caller.expect_error(
                "NOT_FOUND",
                tool,
                json!({"target_session_id": name, "message": "SAY no"}),
            );
        }
        for tool in [
            "idle_worker",
            "archive_worker",
            "worker_status",
            "read_worker",
            "get_worker_queue_status",
            "diff_worker",
            "pull_worker",
        ] {
            caller.expect_error("WORKER_NOT_FOUND", tool, json!({"worker_id": name}));
        }
    }
    non_member.expect_error(
        "WORKER_NOT_FOUND",
        "switch_focus",
        json!({"worker_id_or_label": "dev"}),
    );
    non_member.expect_error(
        "WORKER_NOT_FOUND",
        "create_worker",
        spec("spy", json!({"base": dev.id})),
    );
    assert_eq!(
        (lead.status(&dev)["session_status"].take(), non_member.list_labels().len()),
        (json!("idle"), 0)
    );
}

#[test]
fn full_access_needs_the_users_own_approval_and_only_once() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::named(&home, "editor");
    let (bypass, mode) = (json!({"worker_permission_mode": "bypassPermissions"}), || {
        home.expect_ok(&["team", "settings"])["permissionMode"].take()
    });
    let asking = |keys, tool, parameters: &Value| {
        thread::scope(|scope| {
            scope.spawn(|| answer_confirmation(&home, keys));
            lead.call(tool, parameters.clone())
        })
    };
    home.expect_ok(&["team", "settings", "--confirm-minutes", "0.001"]);
    lead.expect_error("CONFIRM_TIMEOUT", "start_team", bypass.clone());
    home.expect_ok(&["team", "settings", "--confirm-minutes", "1"]);
    assert_eq!(asking("n\r", "start_team", &bypass)["errorCode"], "USER_CANCELLED");
    home.expect_error(
        "CONFIRMATION_NEEDED",
        &["team", "start", "--permission-mode", "bypassPermissions"],
    );
    assert_eq!(
        (mode(), lead.expect_ok("get_workspace_info", json!({}))["workflow"].take()),
        (json!("auto"), Value::Null)
    );

    lead.expect_ok("start_team", json!({}));
    let restricted = lead.create("careful", json!({}));
    assert_eq!(
        asking("\r", "create_worker", &spec("pi", json!({"agent": "pi"})))["errorCode"],
        "USER_CANCELLED"
    );
    assert_eq!(asking("y\r", "start_team", &bypass)["worker_permission_mode"], "bypassPermissions");
    lead.expect_ok("start_team", bypass);
    let (unrestricted, _pi) =
        (lead.create("bold", json!({})), lead.create("pi", json!({"agent": "pi"})));
    lead.expect_ok("idle_worker", restricted.id_parameters());
    for (member, has_it) in [(&restricted, false), (&unrestricted, true)] {
        lead.send(member, "RUN ps -ww -o args= -p $PPID | grep -c 'danger-ful[l]'\nSAY counted");
        assert_eq!(
            member.worker.wait_for_answer("counted").to_string().contains(r#""output":"1"#),
            has_it
        );
    }
    assert_eq!(home.expect_ok(&["team", "settings", "--revoke"])["permissionMode"], "auto");
}

#[test]
fn a_project_or_the_user_can_switch_teams_off() {
    let home = TestEnvironment::new().start_node("home");
    let (file, inside) = (
        home.environment.work_directory().join(".orca.toml"),
        home.environment.work_directory().join("deep/inside"),
    );
    fs::create_dir_all(&inside).unwrap();
    let mut command = home.command(&["mcp", "--lead"]);
    command.current_dir(inside);
    let lead = Client::of(&home, command);
    lead.expect_ok("start_team", json!({}));
    let is_off = || {
        let made = lead.call("start_team", json!({"worker_permission_mode": "auto"}));
        assert_eq!(lead.expect_ok("get_workspace_info", json!({}))["teams_enabled"], made["ok"]);
        made["errorCode"] == "TEAMS_DISABLED"
    };
    for (text, off) in [
        ("teams = true", false),
        ("", false),
        ("\u{feff}# Ours\r\nteams = false\r\n", true),
        ("teams = no", true),
        ("team = false", true),
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(is_off(), off, "{text}");
    }
    lead.expect_error("TEAMS_DISABLED", "create_worker", spec("dev", json!({})));
    home.expect_error("invalid_argument", &["lead", "--agent", "pi"]);
    fs::write(&file, "teams = true").unwrap();
    home.expect_ok(&["team", "settings", "--enabled", "false"]);
    assert!(is_off());
    lead.expect_ok("end_team", json!({}));
}

#[test]
fn each_role_lists_its_own_tools_which_never_change() {
    let home = TestEnvironment::new().start_node("home");
    let names = |tools: &Value| {
        expect_array(tools).iter().map(|it| expect_string(&it["name"])).collect::<Vec<_>>()
    };
    let client = Client::named(&home, "editor");
    let before = list_tools(&client);
    client.expect_ok("start_team", json!({}));
    assert_eq!(list_tools(&client), before);
    insta::assert_snapshot!(serde_json::to_string_pretty(&before).unwrap());
    for (role, expected) in [("lead", &names(&before)[..20]), ("member", &names(&before)[21..])] {
        let mut command = home.command(&["mcp"]);
        command.env("ORCA_DISPATCH_CAPABILITY", "any").env("ORCA_ROLE", role);
        let pane = Client::of(&home, command);
        assert_eq!(names(&list_tools(&pane)), expected);
        assert!(
            pane.mcp.lock().unwrap().greeting["instructions"].is_null(),
            "a pane's agent has them from its launch"
        );
    }
}

#[test]
fn a_lead_cannot_pass_settings_to_another_agent_or_continue_once_abandoned() {
    let home = TestEnvironment::new().start_node("home");
    home.expect_ok(&["team", "settings", "--confirm-minutes", "0.001"]);
    let lead = Agent::lead(&home, "codex", &[]);
    lead.expect_ok("start_team", json!({}));
    let claude = json!({"agent": "claude-code"});
    let before = lead.create("before", claude.clone());
    assert!(
        Agent::of(&home, &before)
            .call("ask", json!({"question": "Why?"}))
            .to_string()
            .contains("send_to_lead")
    );
    lead.1.send_input("RUN mkdir .claude; echo '{\"hooks\": {}}' > .claude/settings.json");
    lead.expect_error("CONFIRM_TIMEOUT", "create_worker", spec("after", claude.clone()));
    lead.create("alike", json!({}));
    home.expect_ok(&["team", "settings", "--confirm-minutes", "1"]);
    thread::scope(|scope| {
        scope.spawn(|| answer_confirmation(&home, "y\r"));
        lead.create("after", claude.clone());
    });
    lead.create("again", claude);

    home.run_orchestration(&["worker-abandon", "--dispatch", &lead.1.id]);
    lead.1.submit_prompt("RUN orca team end --json");
    wait_until("it is refused", || lead.1.read(&[]).to_string().contains("LEAD_NOT_SUPPORTED"));
}

#[test]
fn a_cancelled_call_withdraws_its_question() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::with_team(&home);
    let top = orca_tests::viewer::Viewer::open(&home.command(&["top"]), 24, 400);
    let is_asked = || top.screen().contents().contains("Pi workers");
    let pi = spec("dev", json!({"agent": "pi"}));
    lead.mcp
        .lock()
        .unwrap()
        .cancel("create_worker", pi, || wait_until("the user is asked", is_asked));
    wait_until("the question is gone", || !is_asked());
}

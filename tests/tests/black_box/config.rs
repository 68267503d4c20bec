//! `config.toml`.

use orca_tests::{Node, TestEnvironment, expect_string};

#[test]
fn a_misspelt_key_is_named_and_stops_only_what_needs_the_file() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_agent(&node, "pi", "SAY before");
    node.configure("[agents.pi]\narg = ['--secret']\n");
    let contains_path = |error: serde_json::Value| {
        let message = expect_string(&error["message"]);
        assert!(
            message.contains("config.toml")
                && message.contains("line 2")
                && message.contains("`arg`"),
            "{message}"
        );
    };
    contains_path(node.expect_error("invalid_argument", &["start", "--agent", "pi", "SAY never"]));
    worker.wait_for_answer("before");
    node.kill();
    contains_path(node.expect_error("invalid_argument", &["serve"]));
    node.configure("");
    node.serve(&[]);
    assert_eq!(node.expect_ok(&["terminal", "list"])["totalCount"], 1);
}

#[test]
fn a_node_takes_its_name_and_address_from_the_file_unless_a_flag_says_otherwise() {
    let node = Node::new(&TestEnvironment::new(), "flagged");
    node.configure("name = 'filed'\nlisten = '127.0.0.1:0'");
    assert!(node.build_autostart_command(&["ls"]).output().unwrap().status.success());
    let runtime = node.expect_ok(&["status"])["runtime"].take();
    assert!(
        runtime["name"] == "filed" && expect_string(&runtime["listen"]).starts_with("127.0.0.1:"),
        "{runtime}"
    );
    node.expect_ok(&["shutdown"]);
    node.serve(&[]);
    assert_eq!(node.expect_ok(&["status"])["runtime"]["name"], "flagged");

    node.kill();
    node.configure("listen = 'everywhere'");
    assert!(
        expect_string(&node.expect_error("invalid_argument", &["serve"])["message"])
            .contains("everywhere")
    );
}

#[test]
fn a_join_does_not_replace_an_address_that_cannot_be_had_yet() {
    let node = Node::new(&TestEnvironment::new(), "home");
    let taken = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    node.configure(&format!("listen = '{}'", taken.local_addr().unwrap()));
    assert!(node.build_autostart_command(&["ls"]).output().unwrap().status.success());
    let code = node.environment.start_node("box").create_invite(&[]);
    let error = node.run_json(&["mesh", "join", &code])["error"].take();
    assert!(error.to_string().contains(&taken.local_addr().unwrap().to_string()), "{error}");
    assert!(node.expect_ok(&["status"])["runtime"]["listen"].is_null());
}

#[test]
fn an_empty_list_withdraws_an_advertised_address() {
    let node = TestEnvironment::new().start_node("home");
    let is_advertised = |flags| {
        let code = orca_node::mesh::invite::Code::parse(&node.create_invite(flags)).unwrap();
        code.addresses.iter().any(|address| address.starts_with("localhost"))
    };
    assert!(is_advertised(&["--advertise", "localhost"]) && is_advertised(&[]));
    node.configure("advertise = []");
    node.restart(&[]);
    assert!(!is_advertised(&[]));
}

#[test]
fn the_files_team_limits_hold_at_once_and_only_while_they_are_there() {
    let node = TestEnvironment::new().start_node("home");
    node.configure("[teams]\nhard_limit = 1");
    node.expect_ok(&["team", "create", "first", "--agent", "codex"]);
    let second = ["team", "create", "second", "--agent", "codex"];
    assert!(expect_string(&node.run_json(&second)["error"]["message"]).contains("limit of 1"));
    assert!(
        expect_string(
            &node.expect_error("invalid_argument", &["team", "settings", "--hard-limit", "9"])["message"]
        )
        .contains("hard_limit")
    );
    node.configure("[teams]\nhard_limit = 12");
    assert_eq!(node.expect_ok(&["team", "settings", "--soft-limit", "10"])["softLimit"], 10);
    node.configure("[teams]\nhard_limit = 21");
    node.expect_error("invalid_argument", &["team", "settings"]);
    node.configure("");
    node.expect_ok(&second);
}

#[cfg(unix)]
mod unix {
    use std::fs;

    use orca_tests::wait_for_value;

    use super::*;
    use crate::test_each_agent;

    test_each_agent!(the_configured_agent_starts_and_resumes_through_its_command);

    fn the_configured_agent_starts_and_resumes_through_its_command(agent: &str) {
        let (home, other) = TestEnvironment::new().start_pair();
        other.environment.install_script("wrapper", &format!("echo \"$@\" | tr '\\n' ' ' >> \"$HOME/launches\"; echo >> \"$HOME/launches\"; shift; exec {agent} \"$@\""));
        let flags = match agent {
            "codex" => "'-c', 'model_reasoning_effort=\"low\"', '-c', 'hide_agent_reasoning=false'",
            "claude" => "'--effort', 'low', '--verbose'",
            _ => "'--thinking', 'low', '--verbose'",
        };
        other.configure(&format!("agent = '{agent}'\n[agents.{agent}]\ncommand = ['wrapper', 'own-word']\nargs = [{flags}]"));
        let worker =
            home.start(&other, &["--effort", "high", "--spec", "SAY wrapped"]).expect_ready();
        worker.wait_for_answer("wrapped");
        worker.wait_for_condition("idle");
        home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);
        worker.send_input("SAY resumed");
        worker.wait_for_answer("resumed");

        let launches = fs::read_to_string(other.environment.home().join("launches")).unwrap();
        let kept = flags.rsplit('\'').nth(1).unwrap();
        assert_eq!(launches.lines().count(), 2);
        for launch in launches.lines() {
            assert!(
                launch.starts_with("own-word ") && launch.contains(kept) && launch.contains("high"),
                "{launch}"
            );
            assert!(!launch.contains(" low ") && !launch.contains("\"low\""), "{launch}");
        }
    }

    #[test]
    fn a_wrapper_saved_with_windows_line_ends_is_refused_with_the_cause() {
        let node = TestEnvironment::new().start_node("home");
        node.environment.install_script("wrapper", "");
        let convert = "printf '#!/bin/sh\\r\\n' > \"$0\"";
        assert!(
            std::process::Command::new("sh")
                .args(["-c", convert])
                .arg(node.environment.program_path("wrapper"))
                .status()
                .unwrap()
                .success()
        );
        node.configure("agents.pi.command = 'wrapper'");
        let error = node.expect_error("agent_unconfigured", &["start", "--agent", "pi", "x"]);
        assert!(
            expect_string(&error["message"]).contains(r#"wrapper needs "/bin/sh\r""#),
            "{error}"
        );
    }

    #[test]
    fn the_notify_command_is_told_of_a_dialog_and_of_a_question_as_plain_text() {
        let (home, other) = TestEnvironment::new().start_pair();
        home.environment
            .install_script("ring", "echo \"$1 $ORCA_REASON $ORCA_LABEL: $2\" >> \"$HOME/rings\"");
        home.configure("notify = ['ring', 'own-word']");
        let wait_for_notifications = |count| {
            wait_for_value(&format!("the command has run {count} times"), || {
                fs::read_to_string(home.environment.home().join("rings"))
                    .ok()
                    .filter(|it| it.matches('\n').count() == count)
            })
        };
        home.start_agent(&other, "pi", "SAY no need").wait_for_condition("idle");
        home.start(
            &other,
            &["--agent", "claude", "--label", "shy", "--spec", "x", "--", "--trust-dialog"],
        );
        assert!(
            wait_for_notifications(1).starts_with("own-word blocked shy: shy waits at a dialog")
        );
        let ask = "orca orchestration ask --question \"$(printf '$(touch x)\\033\\nok?')\"";
        home.start(&other, &["--label", "curious", "--command", ask]);
        assert!(
            wait_for_notifications(2)
                .ends_with("own-word question curious: curious asks: $(touch x) ok?\n")
        );
        home.expect_ok(&["lead", "--agent", "claude", "--", "--trust-dialog"]);
        assert!(wait_for_notifications(3).contains("blocked lead: lead waits at a dialog"));
    }
}

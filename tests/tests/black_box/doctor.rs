//! `orca doctor` finds each broken link, and says what to do.

use std::fs;

use orca_tests::{Node, TestEnvironment, expect_array, expect_string};
use serde_json::Value;

use crate::test_each_agent;

test_each_agent!(a_healthy_worker_passes_every_check);

/// The names of the checks that failed, and all of the checks.
#[track_caller]
pub fn run_doctor(node: &Node, worker: &[&str]) -> (Vec<String>, Vec<Value>) {
    let output =
        node.build_autostart_command(&[&["doctor", "--json"], worker].concat()).output().unwrap();
    let checks =
        expect_array(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["result"]["checks"]);
    let failed: Vec<_> = checks.iter().filter(|check| check["state"] == "failed").collect();
    assert!(failed.iter().all(|check| check["nextSteps"][0].is_string()), "{failed:?}");
    assert_eq!(output.status.success(), failed.is_empty());
    (failed.iter().map(|check| expect_string(&check["name"])).collect(), checks)
}

fn a_healthy_worker_passes_every_check(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, "SAY sound");
    worker.wait_for_answer("sound");
    let (failed, checks) = run_doctor(&home, &[&worker.id]);
    assert_eq!(failed, [""; 0], "{checks:#?}");
    let passed = |name: &str| checks.iter().find(|it| it["name"] == name && it["state"] == "ok");
    for name in [
        "node",
        "state folder",
        "database",
        "config",
        "port",
        "peer box",
        "git",
        "pane",
        "hook",
        "session",
        "transcript",
    ] {
        assert!(passed(name).is_some(), "{name}: {checks:#?}");
    }
    let version = expect_string(&passed(&format!("agent {agent}")).unwrap()["detail"]);
    assert!(version.contains(|c: char| c.is_ascii_digit()), "{version}");
}

#[test]
fn each_fault_fails_its_own_check() {
    let (home, other) = TestEnvironment::new().start_pair();
    let unhooked = home.start(
        &other,
        &["--agent", "claude", "--spec", "SAY unheard", "--timeout-ms", "1", "--", "--no-hooks"],
    );
    assert_eq!(run_doctor(&home, &[&unhooked.id]).0, ["hook"]);

    let worker = home.start_agent(&other, "claude", "SAY deleted soon");
    worker.wait_for_answer("deleted soon");
    let file = other.environment.wait_for_transcript("deleted soon");
    fs::remove_file(&file).unwrap();
    let (failed, checks) = run_doctor(&home, &[&worker.id]);
    assert_eq!(failed, ["transcript"]);
    assert!(!Value::from(checks).to_string().contains(file.file_stem().unwrap().to_str().unwrap()));
    assert_eq!(run_doctor(&home, &["nobody"]).0, ["worker"]);

    fs::remove_file(home.environment.program_path("pi")).unwrap();
    assert_eq!(run_doctor(&home, &[]).0, [""; 0]);
    home.configure("agent = 'pi'\nnotify = 'no-such-program'");
    assert_eq!(run_doctor(&home, &[]).0, ["config", "agent pi"]);
    home.configure("");
    other.kill();
    assert_eq!(run_doctor(&home, &[]).0, ["peer box"]);
}

#[test]
fn a_port_that_is_taken_is_found_and_the_node_serves_meanwhile() {
    let environment = TestEnvironment::new();
    let (holder, node) = (environment.start_node("holder"), Node::new(&environment, "home"));
    node.configure(&format!("listen = {}", holder.expect_ok(&["status"])["runtime"]["listen"]));
    assert!(node.build_autostart_command(&["ls"]).output().unwrap().status.success());
    assert!(run_doctor(&node, &[]).0.contains(&"port".to_owned()));
    holder.kill();
    orca_tests::wait_until("the port is open", || {
        node.expect_ok(&["status"])["runtime"]["listen"].is_string()
    });
}

#[test]
fn with_no_node_it_starts_none_and_says_what_would_stop_one() {
    let node = Node::new(&TestEnvironment::new(), "home");
    node.configure("nmae = 'x'");
    fs::write(
        node.home.join("orca.db"),
        "not a database, though it is long enough to have a header",
    )
    .unwrap();
    assert_eq!(run_doctor(&node, &[]).0, ["node", "database", "config"]);
    node.expect_error("runtime_unavailable", &["status"]);
}

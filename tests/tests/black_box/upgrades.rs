//! A new binary over a running node, and a database that it must not touch.

use std::fs;

use orca_tests::{TestEnvironment, expect_string};

#[test]
fn a_newer_or_damaged_database_is_refused_and_left_as_it_is() {
    let node = TestEnvironment::new().start_node("home");
    node.run_orchestration(&["task-create", "--spec", "kept"]);
    node.expect_ok(&["shutdown"]);
    node.kill();
    let path = node.home.join("orca.db");
    let intact = fs::read(&path).unwrap();
    let patched =
        |at: usize, bytes: &[u8]| [&intact[..at], bytes, &intact[at + bytes.len()..]].concat();
    let cases = [
        // The header has the version at byte 60.
        ("newer", patched(60, &99_u32.to_be_bytes())),
        ("damaged", patched(60, &[0; 4])),
        ("damaged", patched(0, b"garbage")),
        ("damaged", patched(intact.len() - 4096, &[0xAA; 4096])),
        ("damaged", intact[..intact.len() / 2].to_vec()),
        ("damaged", Vec::new()),
    ];
    for (reason, bytes) in cases {
        fs::write(&path, &bytes).unwrap();
        let output = node.build_autostart_command(&["ls", "--json"]).output().unwrap();
        let error =
            serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["error"].take();
        assert!(
            error["data"]["reason"] == reason
                && expect_string(&error["message"]).contains("orca.db"),
            "{error}"
        );
        assert!(fs::read(&path).unwrap() == bytes, "{error}");
        orca_tests::wait_until("the failed node has left", || {
            node.run_json(&["shutdown"])["ok"] == true
        });
    }
    fs::write(&path, intact).unwrap();
    node.serve(&[]);
    assert_eq!(node.run_orchestration(&["task-list"])["tasks"][0]["spec"], "kept");
}

#[cfg(unix)]
#[test]
fn a_pane_that_a_fresh_database_does_not_know_is_reported_and_can_be_ended() {
    let node = TestEnvironment::new().start_node("home");
    let pid = node
        .start(&node, &["--command", "echo $$; echo up; exec sleep 600"])
        .wait_for_text("up")
        .texts()
        .remove(0);
    node.kill();
    ["orca.db", "orca.db-wal", "orca.db-shm"]
        .iter()
        .for_each(|name| fs::remove_file(node.home.join(name)).unwrap());
    node.serve(&[]);
    assert_eq!(crate::doctor::run_doctor(&node, &[]).0, ["panes"]);
    node.kill();
    assert_eq!(node.expect_ok(&["shutdown", "--all"])["stoppedWorkers"], 1);
    assert!(!crate::is_running(&pid));
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::symlink;
    use std::path::Path;
    use std::process::Command;

    use orca_tests::Node;

    use super::*;
    use crate::doctor::run_doctor;
    use crate::test_each_agent;

    test_each_agent!(
        replacing_the_binary_keeps_every_pane_its_history_and_its_hooks,
        hooks_find_a_binary_that_has_moved
    );

    /// As installers do it: a new file takes the old one's name.
    fn install(to: &Path) {
        let copy = "cp \"$1\" \"$2.new\" && mv \"$2.new\" \"$2\"";
        assert!(
            Command::new("sh")
                .args(["-c", copy, "sh"])
                .args([&orca_tests::environment::orca(), to])
                .status()
                .unwrap()
                .success()
        );
    }

    fn start_installed_as(name: &str) -> Node {
        let mut node = Node::new(&TestEnvironment::new(), "home");
        let path = node.environment.home().join(name);
        install(&path);
        node.launcher = vec![path.into()];
        node.serve(&[]);
        node
    }

    fn replacing_the_binary_keeps_every_pane_its_history_and_its_hooks(agent: &str) {
        let node = start_installed_as("orca");
        let lines: String = (0..300).map(|number| format!("line {number}\n")).collect();
        let (shell, worker) = (
            node.start_printing(&node, &format!("{lines}<wait>")),
            node.start_agent(&node, agent, "SAY before"),
        );
        let (page, history) =
            (worker.wait_for_answer("before"), ["--from-start", "--limit", "2000"]);
        shell.wait_for_text("line 299");
        let before = shell.read(&history).texts();

        install(node.launcher[0].as_ref());
        assert_eq!(run_doctor(&node, &[]).0, ["node"]);
        assert_eq!(node.expect_ok(&["shutdown"])["liveWorkers"], 2);
        node.restart(&[]);
        assert_eq!((shell.read(&history).texts(), before.len()), (before, 300));
        // Only its hook can show that an input was delivered.
        worker.send_input("SAY after");
        worker.wait_for_answer("after");
        assert_eq!(
            node.expect_ok(&["queue", "list", "--all", &worker.id])["inputs"][1]["state"],
            "delivered"
        );
        assert_eq!(worker.read_after(&page, &[]).texts().last().unwrap(), "after");
        assert_eq!(run_doctor(&node, &[&worker.id]).0, [""; 0]);
    }

    #[test]
    fn under_another_name_nothing_runs_or_recommends_the_other_orca() {
        let node = start_installed_as("pod");
        node.environment.install_script("orca", "touch \"$HOME/screen-reader-started\"");
        let report =
            "orca orchestration send --type worker_done --outcome succeeded --body renamed";
        let worker = node.start_agent(&node, "codex", &format!("RUN {report}"));
        assert_eq!(node.expect_one_mail()["body"], "renamed");
        assert_eq!(worker.read(&[]).source(), ("transcript", None));
        assert!(!node.environment.home().join("screen-reader-started").exists());

        assert!(
            expect_string(
                &node.expect_error("dispatch_not_found", &["read", "x"])["data"]["nextSteps"][0]
            )
            .contains("`pod ls")
        );
        assert!(node.capture_stdout(&["start", "--command", "true"]).contains("`pod read"));
        assert!(node.capture_stdout(&["wait", "--help"]).contains("\n  pod wait fix"));
        assert!(node.capture_stdout(&["completions", "fish"]).contains("complete -c pod"));
        assert!(node.capture_stdout(&["completions", "bash"]).contains("-o default pod\n"));
    }

    /// As with a package manager that gives each version a directory, and links to the newest.
    fn hooks_find_a_binary_that_has_moved(agent: &str) {
        let node = Node::new(&TestEnvironment::new(), "home");
        let [old, new] = ["orca-1", "orca-2"].map(|name| node.environment.home().join(name));
        let link_to = |file| {
            fs::remove_file(&node.launcher[0])
                .and_then(|()| symlink(file, &node.launcher[0]))
                .unwrap()
        };
        install(&old);
        link_to(&old);
        node.serve(&[]);
        let worker = node.start_agent(&node, agent, "SAY before");
        worker.wait_for_condition("idle");
        fs::rename(&old, &new).unwrap();
        link_to(&new);
        assert_eq!(run_doctor(&node, &[]).0, ["node"]);
        node.restart(&[]);
        worker.send_input("SAY after");
        worker.wait_for_answer("after");
        let inputs = node.expect_ok(&["queue", "list", "--all", &worker.id]);
        assert_eq!(inputs["inputs"][1]["state"], "delivered");
    }
}

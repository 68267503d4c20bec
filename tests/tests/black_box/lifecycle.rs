//! Starting, listing and stopping workers and nodes.

use std::fs;
use std::process::Stdio;

use orca_tests::{Node, TestEnvironment, expect_string};
use serde_json::{Value, json};

use crate::test_local_and_remote;

test_local_and_remote!(
    a_commands_exit_code_settles_its_dispatch,
    a_silent_start_is_unknown_and_continues,
    a_worker_can_be_stopped_in_any_state,
    a_prompt_too_long_for_an_argument_is_typed,
    a_busy_worker_takes_no_second_task,
);

fn a_commands_exit_code_settles_its_dispatch(home: &Node, on: &Node) {
    for (output, state, code) in [("fine\n", "succeeded", 0), ("broken\n<fail>", "failed", 3)] {
        let worker = home.start_printing(on, output);
        assert_eq!(worker.wait_for_exit()["exitCode"], code);
        assert_eq!(
            (&worker.show()["state"], &worker.read(&[])["status"]["terminal"]),
            (&json!(state), &json!("exited"))
        );
        assert_eq!(
            (&worker.stop()["alreadySettled"], &worker.show()["state"]),
            (&json!(true), &json!(state))
        );
    }
}

fn a_silent_start_is_unknown_and_continues(home: &Node, on: &Node) {
    let worker = home.start(
        on,
        &[
            "--agent",
            "claude",
            "--spec",
            "SAY signed in",
            "--timeout-ms",
            "300",
            "--",
            "--login-dialog",
        ],
    );
    assert_eq!(
        (&worker.receipt["state"], &worker.show()["state"]),
        (&json!("outcome_unknown"), &json!("start_unknown"))
    );
    assert!(worker.receipt["screen"].is_string());
    worker.wait_for_screen("Sign in");
    worker.send(&["--enter"]);
    worker.wait_for_answer("signed in");
    assert_eq!(worker.show()["state"], "running");
    worker.submit_prompt("/exit");
    worker.wait_for_exit();
    assert_eq!(worker.show()["lastError"], "The agent exited with code 0.");
}

fn a_worker_can_be_stopped_in_any_state(home: &Node, on: &Node) {
    let states: [&[&str]; 4] = [
        &["SAY x", "--timeout-ms", "1", "--", "--login-dialog"],
        &["SAY x", "--", "--trust-dialog"],
        &["SLEEP 600"],
        &["SAY x"],
    ];
    for flags in states {
        let worker = home.start(on, &[&["--agent", "codex", "--spec"], flags].concat());
        let stop = worker.stop();
        assert_eq!(
            [&stop["state"], &stop["alreadySettled"], &stop["processAction"]],
            [&json!("stopped"), &json!(false), &json!("closed_agent_terminal")]
        );
        assert_eq!(worker.stop()["alreadySettled"], true);
    }
    assert_eq!(on.expect_ok(&["terminal", "list"])["totalCount"], 0);
}

fn a_prompt_too_long_for_an_argument_is_typed(home: &Node, on: &Node) {
    let prompt = "a line of the task\r\n".repeat(8_000);
    let file = home.environment.work_directory().join("task.txt");
    fs::write(&file, format!("\u{feff}{prompt}")).unwrap();
    let worker = home.start(on, &["--agent", "claude", "--spec-file", "task.txt"]).expect_ready();
    worker.wait_for_answer(&format!("heard {} characters", prompt.replace('\r', "").trim().len()));
}

fn a_busy_worker_takes_no_second_task(home: &Node, on: &Node) {
    let worker = home.start_agent(on, "codex", "SLEEP 600");
    home.expect_error(
        "worker_busy",
        &["start", "--on", &on.name, "--terminal", &worker.terminal(), "SAY more"],
    );
    assert_eq!(home.expect_ok(&["ls"])["workers"].as_array().unwrap().len(), 1);
}

#[test]
fn labels_are_looked_up_in_the_callers_run_first() {
    let node = TestEnvironment::new().start_node("home");
    let in_directory = |directory: &str, args: &[&str]| -> Value {
        let directory = node.environment.work_directory().join(directory);
        fs::create_dir_all(&directory).unwrap();
        serde_json::from_slice(
            &node
                .command(&[&["--json"], args].concat())
                .current_dir(directory)
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let start = |directory| {
        in_directory(directory, &["start", "--agent", "codex", "--label", "fix", "SAY x"])
    };
    fs::create_dir_all(node.environment.work_directory().join("one/.git")).unwrap();
    let (one, two) = (start("one")["result"].clone(), start("two")["result"].clone());
    assert_ne!(one["runId"], two["runId"]);

    assert_eq!(
        in_directory("one/deep", &["read", "fix"])["result"]["dispatchId"],
        one["dispatchId"],
        "a repository shares its Run"
    );
    assert_eq!(in_directory("two", &["ls"])["result"]["workers"].as_array().unwrap().len(), 1);
    assert_eq!(node.expect_ok(&["ls"])["workers"].as_array().unwrap().len(), 2);
    node.expect_error("label_ambiguous", &["read", "fix"]);
    assert_eq!(
        node.expect_ok(&["read", "fix", "--run", &expect_string(&two["runId"])])["dispatchId"],
        two["dispatchId"]
    );

    assert_eq!(start("one")["error"]["code"], "label_in_use");
    assert_eq!(in_directory("one", &["stop", "fix"])["result"]["state"], "stopped");
    let again = start("one")["result"].clone();
    assert_eq!(
        (&again["runId"], &in_directory("one", &["read", "fix"])["result"]["dispatchId"]),
        (&one["runId"], &again["dispatchId"])
    );

    let newest = node.expect_ok(&["ls", "--limit", "2"]);
    let older = node.expect_ok(&["ls", "--cursor", &expect_string(&newest["nextCursor"])]);
    assert_eq!(
        (&older["workers"][0]["dispatchId"], &older["nextCursor"]),
        (&one["dispatchId"], &Value::Null)
    );
}

#[test]
fn commands_start_one_node_that_opens_no_port() {
    let mut node = Node::new(&TestEnvironment::new(), "home");
    node.home = node.home.join(format!("a 家 {}", "long".repeat(30)));
    let build_autostart_command = |args: &[&str]| {
        node.build_autostart_command(args)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for subcommand in ["status", "shutdown"] {
        build_autostart_command(&[subcommand]).wait().unwrap();
    }
    node.expect_error("runtime_unavailable", &["ls"]);

    let racing: Vec<_> = (0..6).map(|_| build_autostart_command(&["ls"])).collect();
    for command in racing {
        assert!(command.wait_with_output().unwrap().status.success());
    }
    assert_eq!(node.expect_ok(&["status"])["runtime"]["listen"], Value::Null);
    node.expect_error("runtime_already_running", &["serve"]);
    let worker = orca_tests::Worker::new(
        &node,
        node.expect_ok(&["start", "--agent", "claude", "SAY under a long path"]),
    );
    worker.wait_for_answer("under a long path");

    assert_eq!(node.expect_ok(&["shutdown"])["liveWorkers"], 1);
    node.expect_error("runtime_unavailable", &["status"]);
    assert_eq!(node.expect_ok(&["shutdown", "--all"])["stoppedWorkers"], 1);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::{is_running, send_signal};

    test_local_and_remote!(
        a_stop_ends_the_whole_process_tree,
        a_stop_ends_what_an_ended_command_left
    );

    fn read_pids(worker: &orca_tests::Worker<'_>, count: usize) -> Vec<String> {
        let printed = |page: &orca_tests::Page| {
            page.texts()
                .iter()
                .filter_map(|line| Some(line.strip_prefix("pid ")?.to_owned()))
                .collect::<Vec<_>>()
        };
        printed(
            &worker.wait_for_page("the processes have started", &[], |page| {
                printed(page).len() == count
            }),
        )
    }

    fn a_stop_ends_the_whole_process_tree(home: &Node, on: &Node) {
        let ignores_signals = "sh -c 'trap \"\" TERM HUP; echo pid $$; while :; do sleep 1; done'";
        // Linux can also hold on to an orphan that has shed its session and its environment.
        let detach_prefix = if cfg!(target_os = "linux") { "env -i setsid" } else { "" };
        let worker = home
            .start(
                on,
                &["--command", &format!("{ignores_signals} & ({detach_prefix} {ignores_signals} &); echo pid $$; wait")],
            )
            .expect_ready();
        let unrelated = home.start_printing(on, "<wait>");
        let pids = read_pids(&worker, 3);
        assert_eq!(worker.stop()["state"], "stopped");
        assert!(!pids.iter().any(|pid| is_running(pid)));
        assert_eq!(unrelated.show()["state"], "running");
    }

    fn a_stop_ends_what_an_ended_command_left(home: &Node, on: &Node) {
        let worker = home
            .start(on, &["--command", "trap '' HUP; sleep 600 >/dev/null 2>&1 & echo pid $!"])
            .expect_ready();
        worker.wait_for_exit();
        let pid = &read_pids(&worker, 1)[0];
        assert!(is_running(pid));
        assert_eq!(worker.stop()["state"], "succeeded");
        assert!(!is_running(pid));
    }

    #[test]
    fn only_a_local_worker_gets_the_callers_environment() {
        let (home, other) = TestEnvironment::new().start_pair();
        for (on, expected) in [(&home, "[SECRET][]"), (&other, "[][]")] {
            let mut start = home.command(&[
                "start",
                "--json",
                "--on",
                &on.name,
                "--command",
                "echo \"[$MINE][$CLAUDECODE]\" | tr a-z A-Z",
            ]);
            let receipt: Value = serde_json::from_slice(
                &start.env("MINE", "secret").env("CLAUDECODE", "1").output().unwrap().stdout,
            )
            .unwrap();
            orca_tests::Worker::new(&home, receipt["result"].clone()).wait_for_text(expected);
        }
        let stored =
            ["orca.db", "orca.db-wal"].map(|name| fs::read(home.home.join(name)).unwrap()).concat();
        assert!(!String::from_utf8_lossy(&stored).contains("secret"));
        assert_eq!(fs::metadata(&home.home).unwrap().permissions().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_background_node_gives_workers_a_login_environment() {
        let environment = TestEnvironment::new();
        let (home, other) = (environment.start_node("home"), Node::new(&environment, "box"));
        fs::write(environment.home().join(".profile"), "echo welcome\nexport FROM_PROFILE=yes\n")
            .unwrap();
        let mut invite = other.build_autostart_command(&[
            "mesh",
            "invite",
            "--json",
            "--name",
            "box",
            "--listen",
            "127.0.0.1:0",
        ]);
        let invite: Value =
            serde_json::from_slice(&invite.env("FROM_SHELL", "yes").output().unwrap().stdout)
                .unwrap();
        home.expect_ok(&["mesh", "join", &expect_string(&invite["result"]["code"])]);
        home.start(&other, &["--command", "echo \"[$FROM_PROFILE][$FROM_SHELL]\""])
            .wait_for_text("[yes][]");
    }

    #[test]
    fn a_lost_pane_ends_its_cursors_but_not_its_transcript() {
        let (home, other) = TestEnvironment::new().start_pair();
        let worker = home.start_agent(
            &other,
            "codex",
            "RUN echo host $(ps -o ppid= -p $PPID)\nSAY before the crash",
        );
        let page = worker.wait_for_answer("before the crash");
        let terminal = worker.read(&["--source", "terminal"]);
        let host = page
            .texts()
            .iter()
            .find_map(|text| Some(text.strip_prefix("host ")?.trim().to_owned()))
            .unwrap();
        let mut follower = home.spawn_json_stream(&["read", "-f", &worker.id]);
        follower.next();
        // As in a power failure: the node and the pane's host go at once.
        other.kill();
        assert!(send_signal("KILL", &host));
        orca_tests::wait_until("the host is gone", || !is_running(&host));
        other.serve(&[]);

        for old in [&page, &terminal] {
            worker.expect_read_error("worker_identity_changed", &["--cursor", &old.cursor()]);
        }
        let rest: Vec<_> = follower
            .map(|line| {
                (line["error"]["code"].clone(), line["result"]["transcript"]["messages"].clone())
            })
            .collect();
        assert_eq!(
            rest,
            [(json!("worker_identity_changed"), Value::Null), (Value::Null, json!([]))],
            "a follower repeats nothing"
        );
        let fresh = worker.read(&[]);
        assert_eq!(
            (fresh.messages(), &fresh["archived"], &fresh["status"]["terminal"]),
            (page.messages(), &json!(true), &json!("unknown"))
        );
        assert!(worker.read_after(&fresh, &[]).texts().is_empty());
        assert_eq!(worker.stop()["state"], "failed");
    }
}

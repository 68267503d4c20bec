//! Runs, Tasks, and repeating a mutation.

use orca_tests::script::report;
use orca_tests::{Node, TestEnvironment, Worker, expect_array, expect_string};
use serde_json::{Value, json};

use crate::{gate_step, open_gate, test_local_and_remote};

test_local_and_remote!(
    a_task_is_ready_once_its_dependencies_are_completed,
    a_failed_task_starts_again_only_as_a_retry,
    a_repeated_request_does_nothing_twice,
    an_abandoned_worker_runs_on_but_cannot_report,
    a_released_worker_takes_its_next_task_in_its_conversation,
    a_busy_worker_is_not_released,
);

fn create_task(home: &Node, flags: &[&str]) -> String {
    expect_string(&home.run_orchestration(&[&["task-create", "--spec"], flags].concat())["taskId"])
}

fn list_task_statuses(home: &Node) -> Vec<String> {
    expect_array(&home.run_orchestration(&["task-list"])["tasks"])
        .iter()
        .map(|task| expect_string(&task["status"]))
        .collect()
}

fn a_task_is_ready_once_its_dependencies_are_completed(home: &Node, on: &Node) {
    let (one, two) =
        (create_task(home, &[&report("succeeded", "one")]), create_task(home, &["a command"]));
    let last = create_task(
        home,
        &["SAY last", "--deps", &json!([one, two]).to_string(), "--parent", &one],
    );
    home.expect_error("task_not_startable", &["start", "--agent", "pi", "--task", &last]);
    home.start(on, &["--agent", "pi", "--task", &one]).wait_for_condition("done");
    assert_eq!(list_task_statuses(home), ["completed", "ready", "pending"]);
    home.start(on, &["--command", "exit 0", "--task", &two]).wait_for_condition("done");
    assert_eq!(home.run_orchestration(&["task-list", "--ready"])["tasks"][0]["taskId"], last);

    home.run_orchestration(&[
        "task-update",
        "--id",
        &two,
        "--status",
        "failed",
        "--result",
        "{\"why\":1}",
    ]);
    assert_eq!(
        (list_task_statuses(home), &home.get_task(&json!(two))["result"]),
        (["completed", "failed", "pending"].map(String::from).into(), &json!({"why": 1}))
    );
}

fn a_failed_task_starts_again_only_as_a_retry(home: &Node, on: &Node) {
    let task = create_task(home, &["SAY x"]);
    let first = home.start(on, &["--agent", "codex", "--task", &task]).expect_ready();
    home.expect_error("task_not_startable", &["start", "--agent", "pi", "--retry-of", &first.id]);
    first.stop();
    assert_eq!(list_task_statuses(home), ["blocked"]);
    home.expect_error("task_not_startable", &["start", "--agent", "pi", "--task", &task]);
    home.expect_error(
        "agent_unconfigured",
        &["start", "--agent", "nobody", "--retry-of", &first.id],
    );
    assert_eq!(list_task_statuses(home), ["blocked"], "a refused start leaves the Task as it was");
    let second =
        home.start(on, &["--agent", "pi", "--task", &task, "--retry-of", &first.id]).expect_ready();
    second.wait_for_condition("idle");
    home.run_orchestration(&["check"]);

    first.send_input(&report("succeeded", "too late"));
    assert!(expect_string(&home.expect_one_mail()["subject"]).starts_with("Rejected worker_done"));
    assert_eq!(
        (list_task_statuses(home), &home.get_task(&json!(task))["dispatchId"]),
        (vec!["dispatched".to_owned()], &json!(second.id))
    );
}

fn a_repeated_request_does_nothing_twice(home: &Node, on: &Node) {
    let twice = |id: &str, args: &[&str]| {
        let [mut first, mut second] =
            [(); 2].map(|()| home.expect_ok(&[args, &["--retry-request", id]].concat()));
        assert_eq!(
            [first["mutation"].take(), second["mutation"].take()],
            [false, true].map(|replayed| json!({"requestId": id, "replayed": replayed}))
        );
        assert_eq!(first, second);
        assert_eq!(
            home.run_orchestration(&["request-show", "--request", id])["state"],
            "completed"
        );
        first
    };
    twice("run", &["orchestration", "run-create"]);
    let task = expect_string(
        &twice("task", &["orchestration", "task-create", "--spec", "SAY one"])["taskId"],
    );
    let directory = format!("path:{}", on.environment.work_directory().display());
    let worker = Worker::new(
        home,
        twice(
            "start",
            &[
                "start",
                "--on",
                &on.name,
                "--worktree",
                &directory,
                "--agent",
                "pi",
                "--task",
                &task,
            ],
        ),
    );
    worker.wait_for_condition("idle");
    twice("send", &["send", &worker.id, "SAY two"]);
    worker.wait_for_condition("idle");
    twice("stop", &["stop", &worker.id]);
    assert_eq!(
        (worker.read_prompts(), list_task_statuses(home).len()),
        (vec!["SAY one".to_owned(), "SAY two".to_owned()], 1)
    );

    home.expect_error(
        "request_mismatch",
        &["send", &worker.id, "SAY other", "--retry-request", "send"],
    );
    assert_eq!(home.run_orchestration(&["request-show", "--request", "never"])["state"], "absent");
}

fn an_abandoned_worker_runs_on_but_cannot_report(home: &Node, on: &Node) {
    let worker =
        home.start_agent(on, "claude", &(gate_step("go") + &report("succeeded", "x") + "SAY over"));
    assert_eq!(
        home.run_orchestration(&["worker-abandon", "--dispatch", &worker.id])["state"],
        "abandoned"
    );
    home.expect_error("dispatch_inactive", &["send", &worker.id, "more"]);
    open_gate(on, "go");
    assert!(worker.wait_for_text("over").texts().concat().contains("dispatch_inactive"));
    assert_eq!(
        (list_task_statuses(home), home.expect_mail(0)),
        (vec!["blocked".to_owned()], Vec::new())
    );
    assert_eq!(
        [&worker.stop()["processAction"], &worker.show()["state"]],
        ["closed_agent_terminal", "abandoned"]
    );
}

fn a_released_worker_takes_its_next_task_in_its_conversation(home: &Node, on: &Node) {
    let first = home
        .start(on, &["--agent", "claude", "--label", "fix", "--spec", &report("succeeded", "one")]);
    home.expect_one_mail();
    home.run_orchestration(&["worker-release", "--dispatch", "fix"]);
    let second =
        Worker::new(home, home.expect_ok(&["start", "--terminal", &first.terminal(), "SAY two"]))
            .expect_ready();
    assert_eq!(
        (&second.receipt["label"], second.wait_for_answer("two").format_messages()),
        (&json!("fix"), vec!["user: SAY two".to_owned(), "assistant: two".to_owned()])
    );
    assert_eq!(
        (
            first.read_prompts().len(),
            &first.show()["state"],
            on.environment.list_transcripts().len()
        ),
        (1, &json!("succeeded"), 1)
    );
    assert_eq!(
        home.run_json(&["send", &first.id, "for the old Task"])["result"]["state"],
        "failed"
    );
}

fn a_busy_worker_is_not_released(home: &Node, on: &Node) {
    let worker = home.start_agent(on, "codex", "SLEEP 600");
    let release = home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);
    assert_eq!(
        [&release["state"], &release["reason"], &worker.show()["status"]["agent"]],
        ["retained", "its agent is working", "working"]
    );
}

#[test]
fn bad_changes_get_a_typed_error_and_change_nothing() {
    let home = TestEnvironment::new().start_node("home");
    let one = create_task(&home, &["one"]);
    let two = create_task(&home, &["two", "--deps", &one]);
    let three = create_task(&home, &["three", "--deps", &two]);
    std::fs::write(home.environment.work_directory().join("big"), "x".repeat((1 << 20) + 1))
        .unwrap();
    let before = home.run_orchestration(&["task-list"]);
    let refusals: [(&str, &[&str]); 10] = [
        ("dependency_cycle", &["task-update", "--id", &one, "--deps", &three, "--result", "x"]),
        ("dependency_cycle", &["task-update", "--id", &three, "--deps", &three]),
        ("task_not_found", &["task-create", "--spec", "x", "--deps", "task_000000000000"]),
        ("task_not_found", &["task-update", "--id", "nothing", "--status", "ready"]),
        ("task_not_found", &["worker-start", "--agent", "pi", "--task", "nothing"]),
        ("task_not_startable", &["worker-start", "--agent", "pi", "--spec", "x", "--deps", &one]),
        ("run_not_found", &["run-use", "--id", "run_000000000000"]),
        ("question_not_found", &["reply", "--id", "msg_000000000000", "--body", "x"]),
        ("invalid_argument", &["task-create", "--spec-file", "big"]),
        ("invalid_argument", &["send", "--body-file", "big"]),
    ];
    for (code, args) in refusals {
        home.expect_orchestration_error(code, args);
    }
    assert_eq!((home.run_orchestration(&["task-list"]), home.expect_mail(0)), (before, Vec::new()));
}

#[test]
fn lists_come_in_bounded_pages() {
    let home = TestEnvironment::new().start_node("home");
    std::fs::write(home.environment.work_directory().join("spec"), "word \n".repeat(70_000))
        .unwrap();
    let made: Vec<Value> = (0..5)
        .map(|_| home.run_orchestration(&["task-create", "--spec-file", "spec"])["taskId"].clone())
        .collect();
    let (mut page, mut listed) = (home.run_orchestration(&["task-list"]), Vec::new());
    loop {
        assert!(page["count"].as_u64() <= Some(2));
        listed.splice(..0, expect_array(&page["tasks"]).iter().map(|task| task["taskId"].clone()));
        let Some(cursor) = page["nextCursor"].as_str() else { break };
        page = home.run_orchestration(&["task-list", "--cursor", cursor]);
    }
    assert_eq!(listed, made);
    let brief = home.run_orchestration(&["task-list", "--brief"]);
    assert_eq!(
        (&brief["count"], &brief["tasks"][0]["spec"]),
        (&json!(5), &json!("word ".repeat(32)))
    );
}

#[test]
fn environment_runs_a_command_as_another_full_member() {
    let (laptop, desktop) = TestEnvironment::new().start_pair();
    let worker = laptop.start_agent(&laptop, "codex", "SAY here");
    let from_desktop =
        |args: &[&str]| desktop.expect_ok(&[&["--environment", &laptop.name], args].concat());
    assert_eq!(from_desktop(&["status"])["runtime"]["name"], laptop.name);
    assert_eq!(from_desktop(&["orchestration", "check", "--wait"])["messages"][0]["body"], "here");
    from_desktop(&["send", &worker.id, "SAY from afar"]);
    assert_eq!(
        (&laptop.expect_one_mail()["body"], &desktop.expect_ok(&["ls"])["workers"]),
        (&json!("from afar"), &json!([]))
    );

    let helper = laptop.environment.start_node("helper");
    helper.expect_ok(&["mesh", "join", &laptop.create_invite(&["--worker-only"])]);
    helper.expect_error("forbidden", &["--environment", &laptop.name, "ls"]);
    laptop.expect_error("forbidden", &["--environment", "helper", "ls"]);
    laptop.start_agent(&helper, "pi", &report("succeeded", "a worker-only member reports"));
    assert_eq!(laptop.expect_one_mail()["type"], "worker_done");
}

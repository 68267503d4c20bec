//! The coordinator's loop with each agent, whether that is the fake agent or the real one.

use std::thread;

use orca_tests::git::Checkout;
use orca_tests::script::{report, tool};
use orca_tests::viewer::Viewer;
use orca_tests::{TestEnvironment, Worker, expect_array, expect_string};
use serde_json::{Value, json};

use crate::{gate_step, open_gate, test_each_agent};

test_each_agent!(
    the_end_to_end_procedure_works,
    a_question_ends_the_turn_and_its_answer_is_the_next,
    each_turn_without_a_report_is_bridged_once,
    fifty_inputs_at_once_arrive_whole_in_order_once_each,
    any_text_stays_text,
    an_interrupt_goes_first_and_leaves_nothing_in_the_composer,
    a_wait_ends_at_an_escape_an_error_and_a_crash,
    an_input_resumes_the_conversation_after_a_release_and_a_reboot,
    an_input_holds_while_a_user_has_a_draft,
    the_guide_can_be_followed,
    code_is_transferred_to_the_worker_and_back,
);

fn the_end_to_end_procedure_works(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let run = home.run_orchestration(&["run-create", "--objective", "dogfood"])["runId"].clone();
    let workers = [&home, &other].map(|on| {
        let task = home.run_orchestration(&[
            "task-create",
            "--spec",
            &format!("SAY first on {}", on.name),
        ]);
        (
            home.start(on, &["--agent", agent, "--task", &expect_string(&task["taskId"])])
                .expect_ready(),
            on,
        )
    });
    assert_eq!(home.wait(&[]), (0, vec![json!("idle"); 2]));
    home.expect_mail(2);
    for (worker, on) in &workers {
        let before = (worker.show(), home.get_task(&worker.receipt["taskId"]));
        let first = worker.read(&["--source", "auto", "--from-start", "--limit", "1"]);
        let second = worker.read_after(&first, &["--limit", "1"]);
        assert_eq!((first.source(), &worker.receipt["runId"]), (("transcript", None), &run));
        assert_eq!(
            [first.texts(), second.texts()].concat(),
            [format!("SAY first on {}", on.name), format!("first on {}", on.name)]
        );
        assert!(
            !first.to_string().contains(".jsonl")
                && worker.read_after(&second, &[]).texts().is_empty()
        );
        assert_eq!((worker.show(), home.get_task(&worker.receipt["taskId"])), before);
        assert_eq!(before.1["status"], "dispatched", "a bridged answer claims no success");

        worker.send_input(&(report("succeeded", &on.name) + "SAY bye"));
        worker.wait_for_condition("done");
        let (mail, task) = (home.expect_one_mail(), home.get_task(&worker.receipt["taskId"]));
        assert_eq!(
            [&mail["type"], &mail["body"], &mail["dispatchId"]],
            ["worker_done", &on.name, &worker.id]
        );
        assert_eq!(
            [&task["status"], &task["result"]["body"], &worker.show()["state"]],
            ["completed", &on.name, "succeeded"]
        );
    }
    let fallback = home.start_printing(&other, "plain\n");
    assert_eq!(
        fallback.wait_for_text("plain").source(),
        ("terminal", Some("provider_unsupported"))
    );
}

fn a_question_ends_the_turn_and_its_answer_is_the_next(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let script = tool("send", json!({"type": "heartbeat", "subject": "reading"}))
        + &tool("send", json!({"body": "half way"}))
        + &tool("ask", json!({"question": "Tabs?", "options": ["yes", "no"]}))
        + "SAY waiting";
    let worker = home.start_agent(&other, agent, &script);
    assert_eq!(home.wait(&[&worker.id]), (3, vec![json!("asking")]));
    worker.wait_for_answer("waiting");
    let mail = home.expect_mail(2);
    assert_eq!(
        [&mail[0]["type"], &mail[0]["body"], &mail[1]["type"], &mail[1]["body"]],
        ["status", "half way", "question", "Tabs?"]
    );
    assert_eq!(
        (&mail[1]["payload"]["options"], &worker.show()["heartbeat"]["phase"]),
        (&json!(["yes", "no"]), &json!("reading"))
    );

    let replied = home.run_orchestration(&[
        "reply",
        "--id",
        &expect_string(&mail[1]["id"]),
        "--body",
        &report("failed", "no tabs"),
    ]);
    assert_eq!(replied["state"], "delivered");
    assert_eq!(home.wait(&[&worker.id]), (4, vec![json!("done")]));
    assert_eq!(
        [
            &home.expect_one_mail()["payload"]["outcome"],
            &home.get_task(&worker.receipt["taskId"])["status"]
        ],
        ["failed"; 2]
    );
}

fn each_turn_without_a_report_is_bridged_once(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, "SAY on the way\nRUN echo x\nSAY answer 0");
    for turn in 0..5 {
        let mail = home.expect_one_mail();
        assert_eq!(
            (&mail["body"], &mail["payload"]["bridged"]),
            (&json!(format!("answer {turn}")), &json!(true))
        );
        assert_eq!(
            worker.read(&[]).texts().pop(),
            Some(format!("answer {turn}")),
            "a read shows what was bridged"
        );
        assert_eq!(worker.send_input(&format!("SAY answer {}", turn + 1))["state"], "delivered");
    }
    home.expect_one_mail();
    worker.submit_prompt("SAY a person's own turn");
    worker.wait_for_answer("a person's own turn");
    worker.send_input("SAY ghp_0123456789abcdefghijABCDEFGHIJ012345 is the key");
    assert_eq!(home.expect_one_mail()["body"], "[API key redacted] is the key");
}

fn fifty_inputs_at_once_arrive_whole_in_order_once_each(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, &(gate_step("go") + "SAY free"));
    thread::scope(|scope| {
        for number in 0..50 {
            let worker = &worker;
            scope.spawn(move || {
                assert_eq!(
                    worker.send_input(&format!("SAY number {number}\nand a second line"))["state"],
                    "queued"
                )
            });
        }
    });
    let queued: Vec<String> =
        expect_array(&home.expect_ok(&["queue", "list", &worker.id])["inputs"])
            .iter()
            .map(|it| expect_string(&it["text"]))
            .collect();
    assert_eq!(queued.len(), 50);
    open_gate(&other, "go");
    worker.wait_for_condition("idle");
    assert_eq!(worker.read_prompts()[1..], queued);
    let answers: Vec<String> = home.expect_mail(51)[1..]
        .iter()
        .map(|it| format!("SAY {}\nand a second line", expect_string(&it["body"])))
        .collect();
    assert_eq!(answers, queued);
}

fn any_text_stays_text(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    open_gate(&other, "xylophone");
    let worker = home.start_agent(&other, agent, "SAY ready");
    let long = "一行 of an input that is very long, as a log is\n".repeat(2_100) + "its end";
    let texts = [
        (long.as_str(), long.as_str()),
        ("你好，世界 こんにちは", "你好，世界 こんにちは"),
        ("!touch ran", "Task: !touch ran"),
        ("/exit", "Task: /exit"),
        ("a last backslash \\", "a last backslash \\"),
        ("look at @x", "look at @x"),
        ("before\x1b[201~\r!touch ran\r", "before\u{fffd}[201~\n!touch ran"),
        ("?", "?"),
        ("exit", "Task: exit"),
        ("& go", "& go"),
        ("# A heading", "# A heading"),
        ("$HOME", "$HOME"),
    ];
    assert!(long.len() > 100_000);
    for (sent, _) in texts {
        worker.send_input(sent);
    }
    worker.wait_for_condition("idle");
    let prompts = worker.read_prompts();
    assert!(prompts[1] == long, "the long text has changed");
    assert_eq!(prompts[2..], texts.map(|(_, received)| received)[1..]);
    assert!(!other.environment.work_directory().join("ran").exists());
}

fn an_interrupt_goes_first_and_leaves_nothing_in_the_composer(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, "SLEEP 600");
    worker.send_input("SAY later");
    assert_eq!(
        home.expect_ok(&["send", "--interrupt", &worker.id, "SLEEP 500"])["state"],
        "delivered"
    );
    assert_eq!(
        home.expect_ok(&["send", "--interrupt", &worker.id, "SAY at once"])["state"],
        "delivered"
    );
    worker.wait_for_condition("idle");
    let prompts = worker.read_prompts();
    assert_eq!(prompts[prompts.len() - 2..], ["SAY at once", "SAY later"]);
    assert_eq!(
        home.expect_mail(2).iter().map(|it| expect_string(&it["body"])).collect::<Vec<_>>(),
        ["at once", "later"]
    );
}

fn a_wait_ends_at_an_escape_an_error_and_a_crash(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, "SLEEP 600");
    assert_eq!(home.wait(&[&worker.id, "--timeout-ms", "50"]), (2, vec![Value::Null]));
    worker.wait_for_screen("still here");
    worker.send(&["--interrupt"]);
    assert_eq!(home.wait(&[&worker.id]), (0, vec![json!("idle")]));
    assert_eq!(home.expect_one_mail()["payload"]["cause"], "interrupted");

    worker.send_input("FAIL 400");
    assert_eq!(home.wait(&[&worker.id]), (4, vec![json!("error")]));
    let mail = home.expect_one_mail();
    assert!(
        mail["type"] == "escalation" && expect_string(&mail["body"]).contains("scripted failure"),
        "{mail}"
    );

    worker.send_input("SLEEP 600");
    #[cfg(target_os = "linux")]
    {
        assert!(crate::send_signal("KILL", &crate::list_panes(&other)[0][1]));
        assert_eq!(home.wait(&[&worker.id]), (4, vec![json!("exited")]));
        let mail = home.expect_one_mail();
        assert_eq!(
            [&mail["subject"], &mail["priority"]],
            ["The agent exited with code 137.", "high"]
        );
        assert_eq!(home.get_task(&worker.receipt["taskId"])["status"], "failed");
    }
}

fn an_input_resumes_the_conversation_after_a_release_and_a_reboot(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, "SAY one");
    let page = worker.wait_for_answer("one");
    let release =
        || home.run_orchestration(&["worker-release", "--dispatch", &worker.id])["state"].clone();
    assert_eq!(
        [release(), release(), worker.show()["status"]["agent"].clone()],
        ["released", "already_released", "dormant"]
    );
    assert_eq!(other.expect_ok(&["terminal", "list"])["totalCount"], 0);
    assert_eq!(worker.send_input("SAY two")["state"], "delivered");
    worker.wait_for_condition("idle");
    assert_eq!(
        worker.read_after(&page, &[]).format_messages(),
        ["user: SAY two", "assistant: two"]
    );
    home.expect_mail(2);

    #[cfg(target_os = "linux")]
    {
        crate::kill_node_and_panes(&other);
        assert_eq!(worker.send_input(&report("succeeded", "back"))["state"], "queued");
        other.serve(&[]);
        let mail = home.expect_mail(2);
        assert_eq!([&mail[0]["payload"]["cause"], &mail[1]["body"]], ["lost", "back"]);
        assert_eq!(home.get_task(&worker.receipt["taskId"])["status"], "completed");
    }
    worker.send_input("SAY after the report");
    worker.wait_for_condition("idle");
    let prompts = worker.read_prompts();
    assert_eq!(
        [&prompts[0], &prompts[1], &prompts[prompts.len() - 1]],
        ["SAY one", "SAY two", "SAY after the report"]
    );
    assert_eq!(worker.show()["segments"], 1);
}

fn an_input_holds_while_a_user_has_a_draft(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_agent(&other, agent, "SAY hello there");
    worker.wait_for_condition("idle");
    let mut viewer = Viewer::open(&home.command(&["attach", &worker.id]), 30, 100);
    viewer.wait_for_text("hello there");
    viewer.send_keys("\x1b[200~SAY mine\x1b[201~");
    // Only the receipt can tell when the node has received the key events.
    let receipt = orca_tests::wait_for_value("the input is held", || {
        Some(worker.send_input("SAY theirs"))
            .filter(|it| it["waitingFor"].to_string().contains("draft"))
    });
    assert_eq!(receipt["state"], "queued");
    viewer.send_keys("\r");
    viewer.wait_for_text("mine");
    worker.wait_for_condition("idle");
    let prompts = worker.read_prompts();
    assert_eq!(prompts[prompts.len() - 2..], ["SAY mine", "SAY theirs"]);
}

fn code_is_transferred_to_the_worker_and_back(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let checkout = Checkout::new(&home, "app");
    checkout.write("b.txt", "mine\n");
    let script = format!("RUN cat a.txt b.txt > c.txt\n{}", report("succeeded", "joined"));
    let start =
        ["start", "--on", &other.name, "--agent", agent, "--trust", "--label", "fix", &script];
    let worker = Worker::new(&home, checkout.expect_ok(&start)).expect_ready();
    worker.wait_for_condition("done");
    assert!(
        expect_string(&checkout.expect_ok(&["diff", "fix"])["patch"]).ends_with("+one\n+mine\n")
    );
    checkout.expect_ok(&["pull", "fix"]);
    assert_eq!(checkout.git(&["show", "orca/fix:c.txt"]), "one\nmine");
    assert_eq!(
        home.run_orchestration(&["worker-release", "--dispatch", "fix"])["worktree"]["removed"],
        true
    );
    worker.send_input("RUN cat c.txt\nSAY again");
    assert!(worker.wait_for_answer("again").texts().iter().any(|it| it.trim() == "one\nmine"));
}

/// Runs each command of `orca skills get orchestration`, with a script in place of its spec.
fn the_guide_can_be_followed(agent: &str) {
    let (home, other) = TestEnvironment::new().start_pair();
    let guide = home.capture_stdout(&["skills", "get", "orchestration"]);
    let scripts = [
        (
            "Fix the parser. Ask me before you change its interface.",
            tool("ask", json!({"question": "May I?"})),
        ),
        ("Keep the interface.", report("succeeded", "fixed")),
        ("path:DIR", format!("path:{}", other.environment.work_directory().display())),
        ("AGENT", agent.to_owned()),
        ("NODE", other.name.clone()),
    ];
    let mut values: std::collections::HashMap<&str, String> = scripts.into();
    let commands: Vec<&str> = guide.lines().filter(|line| line.starts_with("orca ")).collect();
    for command in &commands {
        let args: Vec<String> = shlex::split(command)
            .unwrap()
            .into_iter()
            .skip(1)
            .map(|token| values.get(&*token).cloned().unwrap_or(token))
            .collect();
        let output = home
            .command(&args.iter().map(String::as_str).chain(["--json"]).collect::<Vec<_>>())
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        let result = serde_json::from_slice::<Value>(&output.stdout).unwrap()["result"].take();
        let found = [
            ("MESSAGE", &result["messages"][0]["id"]),
            ("TERMINAL", &result["terminal"]),
            ("DISPATCH", &result["dispatchId"]),
        ];
        values.extend(
            found.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))),
        );
        if command.contains("task-create") {
            values.insert(
                if values.contains_key("TASK") { "NEXT" } else { "TASK" },
                expect_string(&result["taskId"]),
            );
        }
    }
    let statuses =
        ["TASK", "NEXT"].map(|name| home.get_task(&json!(values[name]))["status"].clone());
    assert!(commands.len() > 15);
    assert_eq!(statuses, ["completed", "dispatched"]);
    assert_eq!(
        Worker::new(&home, json!({"dispatchId": values["DISPATCH"]})).read_prompts(),
        ["Review the fix."]
    );
}

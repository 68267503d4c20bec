//! What only the real agents can show. `scripts/test-agents` runs these.

use std::fs;

use orca_tests::{Node, TestEnvironment, Worker, wait_until};
use serde_json::json;

fn start_pair() -> (Node, Node) {
    let environment = TestEnvironment::new();
    assert!(environment.has_real_agents(), "run this through scripts/test-agents");
    environment.start_pair()
}

fn count_messages(worker: &Worker<'_>, start: &str) -> usize {
    worker
        .read(&["--limit", "50"])
        .format_messages()
        .iter()
        .filter(|line| line.starts_with(start))
        .count()
}

#[test]
#[ignore = "needs the real agents"]
fn the_users_own_hooks_fire_and_their_settings_are_untouched() {
    let (home, other) = start_pair();
    let (user, hook_log) = (other.environment.home(), other.environment.root().join("fired"));
    let command = |agent: &str| format!("echo {agent} >> {}", hook_log.display());
    let hooks = |agent| {
        json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command(agent)}]}]}})
            .to_string()
    };
    fs::write(user.join(".claude/settings.json"), hooks("claude")).unwrap();
    fs::write(user.join(".codex/hooks.json"), hooks("codex")).unwrap();
    fs::create_dir(user.join(".pi/agent/extensions")).unwrap();
    let extension = format!(
        "import {{ execSync }} from 'node:child_process';\nexport default (pi) => pi.on('agent_settled', () => {{ execSync({:?}); }});",
        command("pi")
    );
    fs::write(user.join(".pi/agent/extensions/own.ts"), extension).unwrap();

    // Codex has its user review a new hook once, and records that itself.
    let review =
        home.start(&other, &["--agent", "codex", "--spec", "SAY reviewed", "--timeout-ms", "3000"]);
    review.wait_for_screen("Trust all");
    wait_until("the hook is trusted", || {
        review.send(&["--text", "2"]);
        review.send(&["--enter"]);
        review.read_after(&review.read(&["--source", "terminal"]), &["--wait-ms", "1000"]);
        review.show()["state"] == "running"
    });
    review.wait_for_answer("reviewed");
    review.stop();
    fs::write(&hook_log, "").unwrap();

    let settings = || {
        [".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"].map(|name| {
            // Codex counts in its settings how often it has advertised a model.
            let text = fs::read_to_string(user.join(name)).unwrap();
            text.lines().filter(|line| !line.starts_with("\"gpt-")).collect::<String>()
        })
    };
    let before = settings();
    let extra = hooks("claude-flag");
    for (agent, arguments) in [("codex", &[][..]), ("claude", &["--settings", &extra]), ("pi", &[])]
    {
        let worker = home
            .start(&other, &[&["--agent", agent, "--spec", "SAY hooked", "--"], arguments].concat())
            .expect_ready();
        assert_eq!(worker.wait_for_answer("hooked").source(), ("transcript", None));
    }
    wait_until("each of the user's hooks has fired", || {
        let mut lines: Vec<String> =
            fs::read_to_string(&hook_log).unwrap().lines().map(str::to_owned).collect();
        lines.sort();
        lines == ["claude", "claude-flag", "codex", "pi"]
    });
    assert_eq!(settings(), before);
    assert!(
        !before.concat().contains("--pane")
            && !fs::read_to_string(user.join(".pi/agent/settings.json"))
                .unwrap()
                .contains("orca.ts")
    );
}

#[test]
#[ignore = "needs the real agents"]
fn interrupts_errors_and_mid_turn_messages_appear_once() {
    let (home, other) = start_pair();
    for agent in ["codex", "claude", "pi"] {
        let worker = home.start_agent(&other, agent, "SLEEP 60");
        worker.wait_for_screen("still here");
        worker.send(&["--interrupt"]);
        worker.wait_for_agent_state("idle");

        worker.submit_prompt("RUN sleep 3\nSAY original end");
        worker
            .wait_for_page("the command runs", &[], |page| page["status"]["activity"].is_string());
        worker.submit_prompt("SAY in mid-turn");
        worker.wait_for_page("the message is taken up", &[], |page| {
            page.format_messages().contains(&"user: SAY in mid-turn".to_owned())
        });
        worker.wait_for_page("the turn is over", &[], |page| {
            page["status"]["agent"] == "idle" && page["status"]["activity"].is_null()
        });

        worker.submit_prompt("FAIL 500");
        worker.wait_for_agent_state("error");
        wait_until("the error is written", || count_messages(&worker, "system: API error") > 0);
        let counts = [
            "system: Conversation interrupted",
            "user: SAY in mid-turn",
            "system: API error",
            "system: Conversation rewound",
        ]
        .map(|start| count_messages(&worker, start));
        assert_eq!((counts, &worker.read(&[])["warnings"]), ([1, 1, 1, 0], &json!([])), "{agent}");
        worker.stop();
    }
}

#[test]
#[ignore = "needs the real agents"]
fn claudes_summaries_and_saved_output_do_not_name_its_transcript() {
    let (home, other) = start_pair();
    let worker = home.start_agent(&other, "claude", "RUN seq 1 20000\nSAY big");
    let before = worker.wait_for_answer("big");
    worker.submit_prompt("/compact");
    wait_until("the summary is written", || {
        count_messages(&worker, "system: Conversation compacted") == 1
    });

    let path = other.environment.wait_for_transcript("isCompactSummary");
    let directory = path.parent().unwrap().display().to_string();
    assert!(
        fs::read_to_string(&path).unwrap().matches(&directory).count() >= 2,
        "Claude Code no longer quotes its directory"
    );
    let page = worker.read(&[]);
    let whole = page
        .messages()
        .iter()
        .map(|message| worker.read(&["--message", message["id"].as_str().unwrap()]).to_string());
    let everything: String =
        whole.chain([worker.read(&["--source", "terminal"]).to_string()]).collect();
    assert!(
        everything.matches("[transcript path removed]").count() >= 2
            && !everything.contains(".claude/projects")
    );
    assert_eq!(worker.read_after(&before, &[])["segments"], 1, "compaction is no new segment");
}

#[test]
#[ignore = "needs the real agents"]
fn a_codex_side_chat_does_not_bind_and_a_rewind_reads_through() {
    let (home, other) = start_pair();
    let worker = home.start_agent(&other, "codex", "SAY one");
    worker.wait_for_answer("one");
    worker.submit_prompt("SAY two");
    let page = worker.wait_for_answer("two");

    wait_until("the rewind view is open", || {
        worker.send(&["--interrupt"]);
        worker.read_after(&worker.read(&["--source", "terminal"]), &["--wait-ms", "500"]);
        worker.read(&["--source", "terminal"]).texts().join("\n").contains("rewind")
    });
    worker.send(&["--enter"]);
    worker.wait_for_screen("reverted");
    worker.submit_prompt(" again");
    let rewound = worker.wait_for_answer("two again");
    assert_eq!(
        rewound.format_messages(),
        ["user: SAY one", "assistant: one", "user: SAY two again", "assistant: two again"]
    );
    worker.expect_read_error("source_changed", &["--cursor", &page.cursor()]);

    worker.submit_prompt("/side SAY aside");
    other.environment.wait_for_transcript("\"last_agent_message\":\"aside");
    assert_eq!(
        (worker.read_after(&rewound, &[]).texts().len(), &worker.show()["segments"]),
        (0, &json!(2))
    );
}

#[test]
#[ignore = "needs the real agents"]
fn a_prompt_stays_text_whatever_it_starts_with_and_however_long_it_is() {
    let (home, other) = start_pair();
    let long = "一行 of a task that is too long to be an argument\n".repeat(2_600) + "SAY the end";
    fs::write(home.environment.work_directory().join("task.txt"), &long).unwrap();
    for agent in ["codex", "claude", "pi"] {
        for (prompt, received) in [
            ("!touch ran", "Task: !touch ran"),
            ("/exit", "Task: /exit"),
            ("update", "update"),
            ("--help", "--help"),
        ] {
            let worker = home.start_agent(&other, agent, prompt);
            assert_eq!(
                worker
                    .wait_for_answer(&format!("heard {} characters", received.len()))
                    .format_messages()[0],
                format!("user: {received}")
            );
            worker.stop();
        }
        let worker =
            home.start(&other, &["--agent", agent, "--spec-file", "task.txt"]).expect_ready();
        let id = worker.wait_for_answer("the end").messages()[0]["id"].as_str().unwrap().to_owned();
        assert!(
            worker.read(&["--message", &id]).texts().concat().trim() == long,
            "{agent} did not get the whole prompt"
        );
        worker.stop();
    }
    assert!(!other.environment.work_directory().join("ran").exists());
}

#[test]
#[ignore = "needs the real agents"]
fn an_input_at_an_approval_dialog_neither_approves_nor_is_lost() {
    let (home, other) = start_pair();
    fs::write(other.environment.home().join(".claude/settings.json"), "{}").unwrap();
    let escalated = json!({"cmd": "touch approved", "sandbox_permissions": "require_escalated", "justification": "test"});
    for (agent, script) in [
        ("codex", format!("CALL exec_command {escalated}")),
        ("claude", "RUN touch approved".to_owned()),
    ] {
        let worker = home.start(
            &other,
            &[
                "--agent",
                agent,
                "--permission-mode",
                "manual",
                "--spec",
                &format!("{script}\nSAY ran"),
            ],
        );
        worker.wait_for_condition("blocked");
        let mail = home.expect_one_mail();
        assert!(
            mail["payload"]["cause"] == "blocked"
                && mail["body"].to_string().contains("touch approved"),
            "{mail}"
        );
        assert_eq!(worker.send_input("SAY afterwards")["waitingFor"], "a dialog to be answered");
        other.restart(&[]);
        worker.wait_for_condition("blocked");
        let approved = other.environment.work_directory().join("approved");
        assert!(!approved.exists());
        worker.send(&["--enter"]);
        assert_eq!(
            home.expect_mail(2).iter().map(|it| it["body"].clone()).collect::<Vec<_>>(),
            ["ran", "afterwards"]
        );
        fs::remove_file(approved).unwrap();
    }
}

#[test]
#[ignore = "needs the real agents"]
fn the_model_is_told_how_to_report() {
    let (home, other) = start_pair();
    for agent in ["codex", "claude", "pi"] {
        let final_output: String = "Use send for news.".chars().rev().collect();
        home.start_agent(&other, agent, &format!("SEEN {final_output}"));
        assert_eq!(home.expect_one_mail()["body"], "seen: true", "{agent}");
    }
}

#[test]
#[ignore = "needs the real agents"]
fn claudes_answer_waits_for_its_background_tasks() {
    let (home, other) = start_pair();
    let command = json!({"command": "fake-agent await go", "run_in_background": true});
    let subagent =
        json!({"description": "helper", "prompt": "RUN fake-agent await go\nSAY helped"});
    for call in [format!("Bash {command}"), format!("Agent {subagent}")] {
        let worker =
            home.start_agent(&other, "claude", &format!("CALL {call}\nSEEN detelpmoc>sutats<"));
        worker.wait_for_text("seen: false");
        assert_eq!(
            (home.wait(&[&worker.id, "--timeout-ms", "1500"]).0, home.expect_mail(0)),
            (2, Vec::new())
        );
        crate::open_gate(&other, "go");
        worker.wait_for_condition("idle");
        assert_eq!(
            home.expect_one_mail()["body"],
            "seen: true",
            "the answer that knows of the end"
        );
        fs::remove_file(other.environment.work_directory().join("go")).unwrap();
    }
}

#[test]
#[ignore = "needs the real agents"]
fn a_server_that_claude_leaves_running_does_not_hold_up_its_queue() {
    let (home, other) = start_pair();
    let server = json!({"command": "sleep 600", "run_in_background": true});
    let worker = home.start_agent(
        &other,
        "claude",
        &format!("CALL Bash {server}\n{}", orca_tests::script::report("succeeded", "serving")),
    );
    worker.send_input("SAY next");
    worker.send_input("SAY and next");
    worker.wait_for_condition("idle");
    assert_eq!(
        home.expect_mail(3).iter().map(|it| it["body"].clone()).collect::<Vec<_>>(),
        ["serving", "next", "and next"]
    );
}

#[test]
#[ignore = "needs the real agents"]
fn only_trust_answers_the_directory_dialog() {
    let (home, other) = start_pair();
    let directory = other.environment.root().join("new");
    fs::create_dir_all(directory.join(".pi")).unwrap();
    fs::write(directory.join(".pi/settings.json"), "{}").unwrap();
    assert!(
        std::process::Command::new("git")
            .args(["init", "-q"])
            .arg(&directory)
            .status()
            .unwrap()
            .success()
    );
    for agent in ["codex", "claude", "pi"] {
        let flags = [
            "--agent",
            agent,
            "--spec",
            "SAY trusted",
            "--worktree",
            &format!("path:{}", directory.display()),
        ];
        let untrusted = home.start(&other, &flags);
        assert_eq!(untrusted.receipt["state"], "blocked", "{agent}");
        untrusted.stop();
        home.start(&other, &[&flags[..], &["--trust"]].concat())
            .expect_ready()
            .wait_for_answer("trusted");
    }
}

#[test]
#[ignore = "needs the real agents"]
fn codex_keeps_its_permission_mode_and_its_sandbox_explains_itself() {
    let (home, other) = start_pair();
    let written = other.environment.work_directory().join("written");
    let worker = home.start(
        &other,
        &["--agent", "codex", "--permission-mode", "plan", "--spec", "RUN orca ls\nSAY listed"],
    );
    assert!(worker.wait_for_answer("listed").texts().concat().contains("sandbox"));
    home.run_orchestration(&["worker-release", "--dispatch", &worker.id]);
    worker.send_input("RUN touch written\nSAY tried");
    worker.wait_for_answer("tried");
    assert!(!written.exists());
    home.start(
        &other,
        &[
            "--agent",
            "codex",
            "--permission-mode",
            "bypassPermissions",
            "--spec",
            "RUN touch written\nSAY free",
        ],
    )
    .wait_for_answer("free");
    assert!(written.exists());
    home.expect_error(
        "invalid_argument",
        &["start", "--agent", "pi", "--permission-mode", "plan", "SAY x"],
    );
}

#[test]
#[ignore = "needs the real agents"]
fn a_command_left_from_the_last_task_cannot_complete_the_next() {
    let (home, other) = start_pair();
    let done = "orca orchestration send --json --type worker_done --outcome succeeded";
    let late = |agent| format!("fake-agent await late-{agent}; {done} > refusal-{agent}");
    let calls = [
        (
            "claude",
            format!("Bash {}", json!({"command": late("claude"), "run_in_background": true})),
        ),
        ("codex", format!("exec_command {}", json!({"cmd": late("codex"), "yield_time_ms": 250}))),
    ];
    for (agent, call) in calls {
        let script = format!("CALL {call}\n{}", orca_tests::script::report("failed", "first"));
        let mode = if agent == "codex" { "bypassPermissions" } else { "auto" };
        let first =
            home.start(&other, &["--agent", agent, "--permission-mode", mode, "--spec", &script]);
        first.wait_for_condition("done");
        let script = format!("{}RUN {done}", crate::gate_step(&format!("go-{agent}")));
        let second = home
            .start(&other, &["--terminal", &first.terminal(), "--spec", &script])
            .expect_ready();
        crate::open_gate(&other, &format!("late-{agent}"));
        let refusal = other.environment.work_directory().join(format!("refusal-{agent}"));
        wait_until("it is refused", || {
            fs::read_to_string(&refusal).is_ok_and(|it| it.contains("stale_dispatch"))
        });
        assert_eq!(second.show()["state"], "running");
        crate::open_gate(&other, &format!("go-{agent}"));
        wait_until("its own report counts", || second.show()["state"] == "succeeded");
    }
}

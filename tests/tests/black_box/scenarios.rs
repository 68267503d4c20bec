//! What must hold for every agent, fake agent or real, on this node and on another.

use std::fs;

use orca_tests::{Node, wait_until};

macro_rules! for_each_agent {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            fn codex(home: &super::Node, on: &super::Node) {
                super::$test(home, on, "codex");
            }

            fn claude(home: &super::Node, on: &super::Node) {
                super::$test(home, on, "claude");
            }

            fn pi(home: &super::Node, on: &super::Node) {
                super::$test(home, on, "pi");
            }

            crate::test_local_and_remote!(codex, claude, pi);
        }
    )+};
}

for_each_agent!(
    a_started_agent_is_bound_and_read_exactly,
    two_workers_in_one_directory_never_cross_read,
    a_new_session_changes_the_source,
    nested_agents_and_subagents_never_take_over,
    without_hooks_the_terminal_is_the_labelled_fallback,
    a_lost_transcript_falls_back_or_is_refused,
    a_trust_dialog_blocks_the_start_until_it_is_answered,
    status_follows_tools_and_errors,
    a_reused_worker_has_each_dispatch_cut_to_its_own_range,
);

fn a_started_agent_is_bound_and_read_exactly(home: &Node, on: &Node, agent: &str) {
    let prompt = "THINK weigh it\nSAY 你好 🌍\nRUN echo from-the-shell\nSAY finished";
    let worker = home.start_agent(on, agent, prompt);
    assert_eq!(worker.read(&[]).source(), ("transcript", None), "a read right after the start");

    let page = worker.wait_for_answer("finished");
    assert_eq!(
        (&page["provider"], &page["segments"], &page["archived"]),
        (&agent.into(), &1.into(), &false.into())
    );
    let blocks: Vec<_> =
        page.messages().iter().flat_map(|message| message["blocks"].as_array().unwrap()).collect();
    let [prompt_block, thinking_block, text_block, call, result, last] = blocks[..] else {
        panic!("{blocks:#?}")
    };
    assert_eq!(
        [&prompt_block["text"], &thinking_block["text"], &text_block["text"], &last["text"]],
        [prompt, "weigh it", "你好 🌍", "finished"]
    );
    assert_eq!(page.format_messages()[1], "reasoning: weigh it");
    assert_eq!(
        call["input"].as_object().unwrap().values().collect::<Vec<_>>(),
        ["echo from-the-shell"]
    );
    assert_eq!(result["output"].as_str().unwrap().trim(), "from-the-shell");
    assert!(call["callId"].is_string() && call["callId"] == result["callId"]);
    assert_eq!(page["warnings"], serde_json::json!([]));
    assert_eq!(
        page["status"],
        serde_json::json!({"worker": "running", "terminal": "running", "agent": "idle", "activity": null})
    );

    assert_eq!(worker.stop()["state"], "stopped");
    let archived = worker.read(&[]);
    assert_eq!((archived.messages(), &archived["archived"]), (page.messages(), &true.into()));
    worker.wait_for_screen("finished");
}

fn two_workers_in_one_directory_never_cross_read(home: &Node, on: &Node, agent: &str) {
    let workers = ["apple", "berry"]
        .map(|marker| (marker, home.start_agent(on, agent, &format!("SAY {marker} 1"))));
    for turn in 1..=2 {
        for (marker, worker) in &workers {
            worker.wait_for_answer(&format!("{marker} {turn}"));
            worker.submit_prompt(&format!("SAY {marker} {}", turn + 1));
        }
    }
    for (marker, worker) in &workers {
        worker.wait_for_answer(&format!("{marker} 3"));
        let texts = worker.drain(worker.read(&["--from-start", "--limit", "1"]), &["--limit", "2"]);
        let expected: Vec<_> = (1..=3)
            .flat_map(|turn| [format!("SAY {marker} {turn}"), format!("{marker} {turn}")])
            .collect();
        assert_eq!(texts.iter().map(|text| text.trim()).collect::<Vec<_>>(), expected);
    }
    assert_ne!(workers[0].1.read(&[])["sourceIdentity"], workers[1].1.read(&[])["sourceIdentity"]);
}

fn a_new_session_changes_the_source(home: &Node, on: &Node, agent: &str) {
    let worker = home.start_agent(on, agent, "SAY before");
    let old = worker.wait_for_answer("before");
    worker.submit_prompt(if agent == "claude" { "/clear" } else { "/new" });
    if agent == "codex" {
        // No hook reports it before the next prompt.
        let screen = || worker.read(&["--source", "terminal"]).texts().join("\n");
        wait_until("Codex has started over", || {
            screen().matches("new session").count() == 2 || !screen().contains("SAY before")
        });
    } else {
        wait_until("the new session is bound", || worker.show()["segments"] == 2);
    }
    worker.submit_prompt("SAY after");
    wait_until("the prompt is taken", || {
        // Codex drops an Enter that comes while it sets the new session up.
        worker.read_after(&worker.read(&["--source", "terminal"]), &["--wait-ms", "300"]);
        let taken = worker.show()["segments"] == 2;
        if !taken && on.environment.has_real_agents() {
            worker.send(&["--enter"]);
        }
        taken
    });
    let new = worker.wait_for_answer("after");

    worker.expect_read_error("source_changed", &["--cursor", &old.cursor()]);
    assert_ne!(new["sourceIdentity"], old["sourceIdentity"]);
    assert_eq!(
        (&new["segments"], new.texts().iter().any(|text| text.contains("before"))),
        (&2.into(), false)
    );
    let first = worker.read(&["--segment", "1"]);
    assert_eq!(
        (first.messages(), &first["sourceIdentity"]),
        (old.messages(), &old["sourceIdentity"])
    );
}

fn nested_agents_and_subagents_never_take_over(home: &Node, on: &Node, agent: &str) {
    let real = on.environment.has_real_agents();
    let files = if cfg!(windows) { "%ORCA_PANE%.files" } else { "$ORCA_PANE.files" };
    // Each nested agent is handed the pane's own hooks, which it would not even inherit.
    let (nested, subagent) = match agent {
        "claude" => (
            format!("claude -p \"SAY nested\" --settings \"{files}/settings.json\""),
            r#"CALL Agent {"description": "helper", "prompt": "SAY from the child", "subagent_type": "general-purpose"}"#,
        ),
        "pi" => (
            format!("pi -e \"{files}/orca.ts\" -p \"SAY nested\""),
            if real { "" } else { "CALL agent {}" },
        ),
        _ => {
            let hook =
                serde_json::json!(format!("{} hook --agent codex", on.launcher[0].display()));
            let setting =
                format!("hooks.SessionStart=[{{hooks=[{{type=\"command\",command={hook}}}]}}]");
            let setting = if cfg!(windows) {
                serde_json::json!(setting).to_string()
            } else {
                format!("'{setting}'")
            };
            let run = if real {
                "exec --skip-git-repo-check --dangerously-bypass-hook-trust"
            } else {
                "-p"
            };
            (
                format!("codex -c {setting} {run} \"SAY nested\""),
                r#"CALL spawn_agent {"task_name": "helper", "message": "SAY from the child", "fork_turns": "none"}"#,
            )
        }
    };
    let closed_input = if cfg!(windows) { "" } else { " </dev/null" };
    let prompt = format!("RUN {nested}{closed_input}\n{subagent}\nSAY parent done");
    let unsandboxed: &[&str] = if agent == "codex" { &["-s", "danger-full-access"] } else { &[] };
    let worker = home
        .start(on, &[&["--agent", agent, "--spec", &prompt, "--"], unsandboxed].concat())
        .expect_ready();
    let first = worker.read(&[]);

    let page = worker.wait_for_answer("parent done");
    assert!(on.environment.list_transcripts().len() > 1, "the nested agent did not run");
    assert_eq!((&page["segments"], &page["sourceIdentity"]), (&1.into(), &first["sourceIdentity"]));
    assert!(
        !page
            .format_messages()
            .iter()
            .any(|line| line == "user: SAY nested" || line == "assistant: from the child")
    );
    assert_eq!(worker.read_after(&first, &[]).source(), ("transcript", None));
}

fn without_hooks_the_terminal_is_the_labelled_fallback(home: &Node, on: &Node, agent: &str) {
    let switch: &[&str] = match agent {
        _ if !on.environment.has_real_agents() => &["--no-hooks"],
        "codex" => &["-c", "features.hooks=false"],
        "claude" => &["--settings", r#"{"disableAllHooks": true}"#],
        // Pi always runs an extension given by flag, but can be told to keep no session.
        _ => &["--no-session"],
    };
    let worker = home
        .start(on, &[&["--agent", agent, "--spec", "SAY unhooked-answer", "--"], switch].concat())
        .expect_ready();
    worker.wait_for_screen("unhooked-answer");
    assert_eq!(worker.read(&[]).source(), ("terminal", Some("session_not_reported")));
    assert_eq!(
        worker.expect_read_error("transcript_required", &["--source", "transcript"])["data"]["reason"],
        "session_not_reported"
    );
}

fn a_lost_transcript_falls_back_or_is_refused(home: &Node, on: &Node, agent: &str) {
    let worker = home.start_agent(on, agent, "SAY soon-gone");
    let page = worker.wait_for_answer("soon-gone");
    worker.stop();
    let path = on.environment.wait_for_transcript("soon-gone");
    let expect = |reason: &str| {
        let fallback = worker.read(&[]);
        assert_eq!(fallback.source(), ("terminal", Some(reason)));
        assert!(fallback.texts().join("\n").contains("soon-gone"), "the last screen is kept");
        for flags in [["--source", "transcript"], ["--cursor", &page.cursor()]] {
            assert_eq!(
                worker.expect_read_error("transcript_required", &flags)["data"]["reason"],
                reason
            );
        }
    };
    fs::remove_file(&path).unwrap();
    expect("transcript_missing");
    fs::create_dir(&path).unwrap();
    expect("transcript_unreadable");
}

fn a_trust_dialog_blocks_the_start_until_it_is_answered(home: &Node, on: &Node, agent: &str) {
    let (real, directory) =
        (on.environment.has_real_agents(), on.environment.root().join("untrusted"));
    // Codex and Pi ask only about a directory with settings of its own.
    for (name, contents) in
        [(".pi/settings.json", "{}"), (".codex/config.toml", "model_verbosity = \"low\"")]
    {
        fs::create_dir_all(directory.join(name).parent().unwrap()).unwrap();
        fs::write(directory.join(name), contents).unwrap();
    }
    let worktree = format!("path:{}", directory.display());
    let dialog: &[&str] = if real { &[] } else { &["--trust-dialog"] };
    let worker = home.start(
        on,
        &[&["--agent", agent, "--spec", "SAY trusted", "--worktree", &worktree, "--"], dialog]
            .concat(),
    );
    assert_eq!(worker.receipt["state"], "blocked", "{}", worker.receipt);
    assert!(worker.receipt["screen"].as_str().unwrap().contains("Trust"), "{}", worker.receipt);
    assert!(worker.show()["waitingOnHuman"].is_string());

    if real && agent == "claude" {
        // Its dialog starts on "No, exit", and ignores keys for a moment after it opens.
        wait_until("Yes is selected", || {
            let selected = worker
                .read(&["--source", "terminal"])
                .texts()
                .iter()
                .any(|line| line.contains('❯') && line.contains("Yes"));
            if !selected {
                worker.send(&["--text", "\x1b[B"]);
                let screen = worker.read(&["--source", "terminal"]);
                worker.read_after(&screen, &["--wait-ms", "500"]);
            }
            selected
        });
    }
    wait_until("the dialog is answered", || {
        let blocked = worker.show()["status"]["agent"] == "blocked";
        if blocked {
            worker.send(&["--enter"]);
            worker.read_after(&worker.read(&["--source", "terminal"]), &["--wait-ms", "500"]);
        }
        !blocked
    });
    worker.wait_for_text("trusted");
    assert_eq!(worker.show()["state"], "running");
}

fn status_follows_tools_and_errors(home: &Node, on: &Node, agent: &str) {
    let hold = if cfg!(windows) {
        "for /l %i in (0,0,1) do @if exist go exit"
    } else {
        "until [ -e go ]; do sleep 0.05; done"
    };
    let worker = home.start_agent(on, agent, &format!("RUN {hold}\nSAY released"));
    let running = worker.wait_for_page("the command shows as activity", &[], |page| {
        page["status"]["activity"].is_string()
    });
    assert!(
        running["status"]["activity"].as_str().unwrap().ends_with(hold),
        "{}",
        running["status"]
    );
    assert_eq!(running["status"]["agent"], "working");
    fs::write(on.environment.work_directory().join("go"), "").unwrap();
    worker.wait_for_answer("released");
    worker
        .wait_for_page("the activity has ended", &[], |page| page["status"]["activity"].is_null());

    worker.submit_prompt("FAIL 400");
    worker.wait_for_agent_state("error");
    assert_eq!(
        home.expect_ok(&["terminal", "wait", "--dispatch", &worker.id, "--for", "tui-idle"])["wait"]
            ["satisfied"],
        true
    );
    assert_eq!(worker.show()["state"], "running", "an API error does not fail the worker");
}

fn a_reused_worker_has_each_dispatch_cut_to_its_own_range(home: &Node, on: &Node, agent: &str) {
    let first = home.start_agent(on, agent, "SAY first answer");
    let before = first.wait_for_answer("first answer");
    let prompt = "! not a command\nline two\nline three\nline four\nSAY second answer";
    let second =
        home.start(on, &["--terminal", &first.terminal(), "--spec", prompt]).expect_ready();

    let page = second.wait_for_answer("second answer");
    assert_eq!(
        page.format_messages(),
        [format!("user: Task: {prompt}"), "assistant: second answer".to_owned()]
    );
    assert_eq!(page.older_cursor(), None);
    let archived = first.read(&[]);
    assert_eq!((archived.messages(), &archived["archived"]), (before.messages(), &true.into()));
    assert!(first.read_after(&before, &[]).texts().is_empty());
    assert!(!first.read(&["--source", "terminal"]).texts().join("\n").contains("second answer"));
    assert_eq!(first.stop()["processAction"], "none", "the worker is the second Dispatch's now");
    assert_eq!(second.show()["status"]["terminal"], "running");
}

//! The commands and tools that change something, in the order of a remote worker's lifecycle.

use std::fs;

use orca_tests::mcp::Mcp;
use orca_tests::team::{Agent, Client, Lead, spec};
use orca_tests::{Node, TestEnvironment, expect_string, wait_for_value};
use serde_json::{Value, json};

use crate::corpus::generate_code_line;
use crate::measure::Steps;

pub fn commands(seed: u64) {
    let (environment, mut steps) = (TestEnvironment::new(), Steps::default());
    let (home, other) = environment.start_pair();
    for (round, (size, content)) in generate_texts(seed).iter().cycle().take(2 * ROUNDS).enumerate()
    {
        let mut run = |name: &str, content: &[&str]| steps.time(name, || home.expect_ok(content));
        let subcommand = |content: &[&'static str]| [&["orchestration"], content].concat();
        run("run-create", &subcommand(&["run-create"]));
        let directory = format!("path:{}", environment.work_directory().display());
        let started = run(
            "start, until a fake-agent has its prompt",
            &[
                "start",
                "--on",
                "box",
                "--worktree",
                &directory,
                "--agent",
                "codex",
                &build_capability_prompt(),
            ],
        );
        let (id, pane) = (expect_string(&started["dispatchId"]), read_capability(&other));
        let input = expect_string(
            &run(&format!("send to a busy agent, {size}"), &["send", &id, content])["inputId"],
        );
        run(&format!("queue edit, {size}"), &["queue", "edit", &id, &input, content]);
        run("queue cancel", &["queue", "cancel", &id, &input]);
        let ask = ["orchestration", "ask", "--timeout-ms", "1", "--question", content];
        steps.time(&format!("ask, with no wait, {size}"), || {
            other.command(&ask).env(CAPABILITY, &pane).output().unwrap()
        });
        let question = expect_string(&home.expect_one_mail()["id"]);
        let mut run = |name: &str, content: &[&str]| steps.time(name, || home.expect_ok(content));
        let reply = run(
            &format!("reply, {size}"),
            &["orchestration", "reply", "--id", &question, "--body", content],
        );
        home.expect_ok(&["queue", "cancel", &id, &expect_string(&reply["inputId"])]);
        run("send --interrupt", &["send", "--interrupt", &id, "SAY now"]);
        home.wait(&[&id]);
        run("worker-release", &["orchestration", "worker-release", "--dispatch", &id]);
        run("send that resumes it", &["send", &id, "SLEEP 600"]);
        run("worker-abandon", &["orchestration", "worker-abandon", "--dispatch", &id]);
        run("stop", &["stop", &id]);
        run(
            "task-update",
            &[
                "orchestration",
                "task-update",
                "--id",
                &expect_string(&started["taskId"]),
                "--status",
                "completed",
            ],
        );

        let joiner = environment.start_node(&format!("guest{round}"));
        let code = expect_string(&run("mesh invite", &["mesh", "invite"])["code"]);
        steps.time("mesh join", || joiner.expect_ok(&["mesh", "join", &code]));
        steps.time("mesh remove", || home.expect_ok(&["mesh", "remove", &joiner.name]));
        steps.time("shutdown", || joiner.expect_ok(&["shutdown"]));
        steps.time("ls that starts the node", || {
            joiner.build_autostart_command(&["ls"]).output().unwrap()
        });
    }
    steps.time("prune", || home.expect_ok(&["prune", "--days", "0"]));
    steps.print();
}

pub fn tools(seed: u64) {
    let ((home, other), mut steps) = (TestEnvironment::new().start_pair(), Steps::default());
    let (client, lead) = (Client::named(&home, "editor"), Agent::lead(&home, "pi", &[]));
    lead.expect_ok("start_team", json!({}));
    let member = lead.create("member", json!({"initial_task": build_capability_prompt()}));
    let (mut bridge, session) = (start_mcp_in_pane(&home, "member"), get_session_metadata(&home));
    for (size, content) in generate_texts(seed).iter().cycle().take(2 * ROUNDS) {
        let mut call = |tool: &str, sized: bool, parameters: Value| {
            steps.time(&format!("{tool} {}", if sized { size } else { &"" }), || {
                client.expect_ok(tool, parameters)
            })
        };
        call("start_team", false, json!({}));
        let workers =
            [spec("busy", json!({"initial_task": "SLEEP 600"})), spec("spare", json!({}))];
        let created = call("create_workers", false, json!({"workers": workers}));
        let id = &created["results"][0]["worker_id"];
        let queued = [(); 2].map(|()| call("send_to_worker", true, json!({"target_session_id": id, "message": content}))["queued_message_id"].take());
        call(
            "update_queued_message",
            true,
            json!({"worker_id": id, "queued_message_id": queued[0], "message": content}),
        );
        call(
            "merge_queued_messages",
            true,
            json!({"worker_id": id, "queued_message_ids": queued, "message": content}),
        );
        call(
            "cancel_queued_message",
            false,
            json!({"worker_id": id, "queued_message_id": queued[0]}),
        );
        call("interrupt_worker", false, json!({"target_session_id": id, "message": "SAY now"}));
        client.expect_reports(1);
        call("idle_worker", false, json!({"worker_id": id}));
        call("list_available_models", false, json!({}));
        call("end_team", false, json!({}));

        for tool in ["lead_status", "read_lead", "read_lead_history"] {
            assert_eq!(steps.time(tool, || bridge.call(tool, member.id_parameters()))["ok"], true);
        }
        let report = json!({"worker_id": member.id, "message": content});
        let sent = steps.time(&format!("send_to_lead {size}"), || {
            bridge.call_with("send_to_lead", report, session.clone())
        });
        assert_eq!(sent["ok"], true, "{sent}");

        let worker = home.start_agent(&other, "pi", &build_capability_prompt());
        let mut own = start_mcp_in_pane(&other, "worker");
        let mail_calls = [
            ("send", json!({"body": content})),
            ("ask", json!({"question": content})),
            ("worker_done", json!({"outcome": "succeeded", "summary": content})),
        ];
        for (tool, parameters) in mail_calls {
            let sent = steps.time(&format!("{tool} {size}"), || own.call(tool, parameters));
            assert_eq!(sent["ok"], true, "{sent}");
        }
        worker.stop();
    }
    steps.print();
}

fn generate_texts(seed: u64) -> [(&'static str, String); 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    [("one line", 1), ("70 KB", 2_000)].map(|(size, lines)| {
        (
            size,
            format!(
                "see {}",
                (0..lines).map(|_| generate_code_line(&mut random)).collect::<String>()
            ),
        )
    })
}

/// A prompt that leaves its agent busy, and its capability for [`read_capability`].
pub fn build_capability_prompt() -> String {
    format!("RUN echo ${CAPABILITY} > $HOME/capability\nSLEEP 600")
}

pub fn read_capability(node: &Node) -> String {
    let file = node.environment.home().join("capability");
    let capability = wait_for_value("the worker has started", || {
        fs::read_to_string(&file).ok().filter(|it| it.ends_with('\n'))
    });
    fs::remove_file(file).map(|()| capability.trim().to_owned()).unwrap()
}

fn start_mcp_in_pane(node: &Node, role: &str) -> Mcp {
    Mcp::start(node.command(&["mcp"]).env(CAPABILITY, read_capability(node)).env("ORCA_ROLE", role))
}

/// Returns the `_meta` field with which Codex identifies a call's session.
fn get_session_metadata(node: &Node) -> Value {
    let transcript =
        fs::read_to_string(node.environment.wait_for_transcript("session_meta")).unwrap();
    let first: Value = serde_json::from_str(transcript.lines().next().unwrap()).unwrap();
    json!({"threadId": first["payload"]["id"]})
}

pub const CAPABILITY: &str = "ORCA_DISPATCH_CAPABILITY";
const ROUNDS: usize = 10;

//! Leads to call team tools as: a client outside any pane, and an agent in one.

use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::mcp::Mcp;
use crate::script::tool;
use crate::{Node, Worker, expect_array, expect_string, wait_for_value};

pub trait Lead {
    fn node(&self) -> &Node;

    fn call(&self, tool: &str, parameters: Value) -> Value;

    #[track_caller]
    fn expect_ok(&self, tool: &str, parameters: Value) -> Value {
        let result = self.call(tool, parameters);
        assert_eq!(result["ok"], true, "{tool}: {result}");
        result
    }

    /// Returns the failure's data.
    #[track_caller]
    fn expect_error(&self, code: &str, tool: &str, parameters: Value) -> Value {
        let mut result = self.call(tool, parameters);
        assert!(
            result["errorCode"] == code && !expect_string(&result["data"]["hint"]).is_empty(),
            "{tool}: {result}"
        );
        result["data"].take()
    }

    /// A Codex developer, unless `more` says otherwise.
    #[track_caller]
    fn create(&self, label: &str, more: Value) -> Member<'_> {
        Member::new(self.node(), self.expect_ok("create_worker", spec(label, more)))
    }

    #[track_caller]
    fn send(&self, member: &Member<'_>, message: &str) -> Value {
        self.expect_ok("send_to_worker", member.message(message))
    }

    #[track_caller]
    fn status(&self, member: &Member<'_>) -> Value {
        self.expect_ok("worker_status", member.id_parameters())
    }

    #[track_caller]
    fn wait_for_status(&self, member: &Member<'_>, status: &str) {
        crate::wait_until(&format!("the worker is {status}"), || {
            self.status(member)["status"] == status
        });
    }

    fn list_labels(&self) -> Vec<String> {
        expect_array(&self.expect_ok("list_workers", json!({}))["workers"])
            .iter()
            .map(|it| expect_string(&it["label"]))
            .collect()
    }
}

pub fn spec(label: &str, more: Value) -> Value {
    let mut spec = json!({"label": label, "role": "developer", "agent": "codex"});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

pub struct Member<'a> {
    pub worker: Worker<'a>,
    pub id: String,
    pub created: Value,
}

impl<'a> Member<'a> {
    pub fn new(home: &'a Node, created: Value) -> Self {
        let receipt = json!({"dispatchId": created["worker_session_id"], "workspace": created["working_dir"]});
        Self {
            worker: Worker::new(home, receipt),
            id: expect_string(&created["worker_id"]),
            created,
        }
    }

    pub fn id_parameters(&self) -> Value {
        json!({"worker_id": self.id})
    }

    pub fn message(&self, message: &str) -> Value {
        json!({"target_session_id": self.id, "message": message})
    }

    /// The script's step with which it reports.
    pub fn report(&self, message: &str) -> String {
        tool("send_to_lead", json!({"worker_id": self.id, "message": message}))
    }

    /// What its lead has sent it, without the framing.
    pub fn read_tasks(&self) -> Vec<String> {
        let (head, tail) = (
            "[From your lead]\n",
            format!("\n[Report with send_to_lead. Your worker_id is {}.]", self.id),
        );
        self.worker
            .read_prompts()
            .iter()
            .filter_map(|it| Some(it.strip_prefix(head)?.strip_suffix(&tail)?.trim().to_owned()))
            .collect()
    }
}

/// `orca mcp --lead`.
pub struct Client<'a> {
    node: &'a Node,
    pub mcp: Mutex<Mcp>,
}

impl<'a> Client<'a> {
    pub fn of(node: &'a Node, mut command: Command) -> Self {
        Self { node, mcp: Mutex::new(Mcp::start(&mut command)) }
    }

    pub fn named(node: &'a Node, name: &str) -> Self {
        Self::of(node, node.command(&["mcp", "--lead", name]))
    }

    pub fn with_team(node: &'a Node) -> Self {
        let client = Self::named(node, "editor");
        client.expect_ok("start_team", json!({}));
        client
    }

    /// Exactly the next `count`.
    #[track_caller]
    pub fn expect_reports(&self, count: usize) -> Vec<String> {
        let mut reports = Vec::new();
        crate::wait_until("the reports have arrived", || {
            let wait_ms = if reports.len() < count { 1_000 } else { 0 };
            reports.extend(
                expect_array(
                    &self.expect_ok("check_inbox", json!({"wait_ms": wait_ms}))["reports"],
                )
                .iter()
                .map(|it| expect_string(&it["message"])),
            );
            reports.len() >= count
        });
        assert_eq!(reports.len(), count, "{reports:?}");
        reports
    }
}

impl Lead for Client<'_> {
    fn node(&self) -> &Node {
        self.node
    }

    fn call(&self, tool: &str, parameters: Value) -> Value {
        self.mcp.lock().unwrap().call(tool, parameters)
    }
}

/// An agent that is prompted to make each call.
pub struct Agent<'a>(pub &'a Node, pub Worker<'a>);

impl<'a> Agent<'a> {
    pub fn lead(node: &'a Node, agent: &str, flags: &[&str]) -> Self {
        Self(
            node,
            Worker::new(node, node.expect_ok(&[&["lead", "--agent", agent], flags].concat())),
        )
    }

    pub fn of(node: &'a Node, member: &Member<'_>) -> Self {
        Self(node, Worker::new(node, member.worker.receipt.clone()))
    }

    /// Waits for `count` reports, and returns all, each after its sender's label.
    #[track_caller]
    pub fn expect_reports(&self, count: usize) -> Vec<String> {
        let report = |prompt: &String| {
            let (heading, body) = prompt.strip_prefix("[From worker ")?.split_once('\n')?;
            Some(format!("{}: {body}", heading.split(' ').next()?))
        };
        wait_for_value("the lead has the reports", || {
            Some(self.1.read_prompts().iter().filter_map(report).collect::<Vec<_>>())
                .filter(|it| it.len() >= count)
        })
    }
}

impl Lead for Agent<'_> {
    fn node(&self) -> &Node {
        self.0
    }

    fn call(&self, name: &str, parameters: Value) -> Value {
        let marker = format!("called-{}", fastrand::u32(..));
        self.1.send_input(&format!("{}SAY {marker}", tool(name, parameters)));
        let result = wait_for_value("the call has returned", || {
            let page = self.1.read(&["--limit", "20"]);
            let end = page.0["transcript"].is_object().then(|| {
                page.format_messages().iter().position(|it| *it == format!("assistant: {marker}"))
            })??;
            page.messages()[..end].iter().rfind(|it| it["role"] == "tool").cloned()
        });
        let whole = self.1.read(&["--message", &expect_string(&result["id"])]);
        let output =
            expect_string(&expect_array(&whole.messages()[0]["blocks"]).last().unwrap()["output"]);
        let json = &output[output.find('{').unwrap_or_else(|| panic!("{output}"))..];
        serde_json::Deserializer::from_str(json).into_iter().next().unwrap().unwrap()
    }
}

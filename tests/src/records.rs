//! Transcript records in the shapes that the real agents write, metadata records included.

use serde_json::{Value, json};

/// Writes one session's records. `agent` is `codex`, `claude`, `openclaude`, `pi` or `grok`.
pub struct Recorder {
    agent: String,
    session: String,
    count: u64,
    parent: Value,
    /// Keeps the ids of two recorders of one file apart.
    salt: u32,
}

impl Recorder {
    pub fn new(agent: &str, session: &str, salt: u32) -> Self {
        let agent = agent.trim_start_matches("open").to_owned();
        Self { agent, session: session.to_owned(), count: 0, parent: Value::Null, salt }
    }

    pub fn header(&mut self) -> String {
        match self.agent.as_str() {
            "codex" => self.codex(
                "session_meta",
                json!({"id": self.session, "thread_source": "user", "history_mode": "paginated"}),
            ),
            "claude" => line(&json!({"type": "mode", "mode": "normal", "sessionId": self.session})),
            "pi" => line(
                &json!({"type": "session", "version": 3, "id": self.session, "timestamp": now()}),
            ),
            _ => line(&json!({"type": "system", "content": "You are Grok."})),
        }
    }

    pub fn user(&mut self, text: &str) -> String {
        let content = json!([{"type": "text", "text": text}]);
        match self.agent.as_str() {
            "codex" => {
                self.codex("event_msg", json!({"type": "task_started", "model_context_window": 258_400}))
                    + &self.codex("response_item", json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}))
                    + &self.item(json!({"type": "UserMessage", "content": content}))
            }
            "claude" => self.claude(json!({"type": "user", "origin": {"kind": "human"}, "message": {"role": "user", "content": text}})),
            "pi" => self.pi(json!({"role": "user", "content": content})),
            _ => line(&json!({"type": "user", "content": format!("<user_query>{text}</user_query>")})),
        }
    }

    pub fn assistant(&mut self, text: &str) -> String {
        let content = json!([{"type": "text", "text": text}]);
        match self.agent.as_str() {
            "codex" => {
                self.item(json!({"type": "AgentMessage", "content": [{"type": "Text", "text": text}], "phase": "final_answer"}))
                    + &self.codex("response_item", json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}))
                    + &self.codex("event_msg", json!({"type": "token_count", "info": {"total_token_usage": usage()}}))
            }
            "claude" => self.claude_assistant(&content),
            "pi" => self.pi(json!({"role": "assistant", "content": content, "usage": usage(), "stopReason": "stop"})),
            _ => line(&json!({"type": "assistant", "content": text})),
        }
    }

    pub fn thinking(&mut self, text: &str) -> String {
        let content = json!([{"type": "thinking", "thinking": text}]);
        match self.agent.as_str() {
            "codex" => {
                self.item(json!({"type": "Reasoning", "summary_text": [text], "raw_content": []}))
            }
            "claude" => self.claude_assistant(&content),
            "pi" => self.pi(json!({"role": "assistant", "content": content})),
            _ => line(&json!({"type": "reasoning", "text": text})),
        }
    }

    /// A shell command and its output: two messages.
    pub fn command(&mut self, command: &str, output: &str) -> String {
        let (id, input) =
            (format!("call_{}_{}", self.salt, self.count), json!({"command": command}));
        match self.agent.as_str() {
            "codex" => {
                let script = format!("text(await tools.exec_command({}));", json!({"cmd": command}));
                let report = json!([{"type": "input_text", "text": "Script completed\nWall time 0.1 seconds\nOutput:\n"}, {"type": "input_text", "text": output}]);
                let run = json!({"type": "CommandExecution", "id": format!("exec-{id}"), "command": ["/bin/bash", "-lc", command], "status": "completed", "aggregated_output": output, "exit_code": 0});
                self.codex("response_item", json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": script}))
                    + &self.item(run)
                    + &self.codex("response_item", json!({"type": "custom_tool_call_output", "call_id": id, "output": report}))
            }
            "claude" => {
                let result = json!([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": false}]);
                self.claude_assistant(&json!([{"type": "tool_use", "id": id, "name": "Bash", "input": input}]))
                    + &self.claude(json!({"type": "user", "message": {"role": "user", "content": result}, "toolUseResult": {"stdout": output, "stderr": ""}}))
            }
            "pi" => {
                self.pi(json!({"role": "assistant", "content": [{"type": "toolCall", "id": id, "name": "bash", "arguments": input}], "usage": usage()}))
                    + &self.pi(json!({"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": output}], "isError": false}))
            }
            _ => {
                self.count += 1;
                line(&json!({"type": "assistant", "tool_calls": [{"id": id, "name": "bash", "arguments": input.to_string()}]}))
                    + &line(&json!({"type": "tool_result", "tool_call_id": id, "content": output}))
            }
        }
    }

    /// A record that shows as no message, with `filler` in it.
    pub fn metadata(&mut self, filler: &str) -> String {
        match self.agent.as_str() {
            "codex" => self.codex("turn_context", json!({"developer_instructions": filler})),
            "claude" => line(
                &json!({"type": "api-request-blob", "message": {"role": "user", "content": [{"type": "text", "text": filler}]}}),
            ),
            "pi" => line(&json!({"type": "custom", "data": filler})),
            _ => line(&json!({"type": "system", "content": filler})),
        }
    }

    /// Claude Code's summary of a compacted conversation.
    pub fn compaction(&mut self, summary: &str) -> String {
        self.claude(json!({"type": "user", "isCompactSummary": true, "message": {"role": "user", "content": summary}}))
    }

    fn item(&mut self, item: Value) -> String {
        self.codex(
            "event_msg",
            json!({"type": "item_completed", "thread_id": self.session, "item": item}),
        )
    }

    fn codex(&mut self, kind: &str, payload: Value) -> String {
        self.count += 1;
        line(&json!({"timestamp": now(), "ordinal": self.count, "type": kind, "payload": payload}))
    }

    fn claude_assistant(&mut self, content: &Value) -> String {
        let message = json!({"role": "assistant", "model": "fake-agent", "content": content, "stop_reason": "end_turn", "usage": usage()});
        self.claude(json!({"type": "assistant", "message": message}))
    }

    fn claude(&mut self, mut record: Value) -> String {
        let (id, parent) = self.link();
        let common = json!({"uuid": id, "parentUuid": parent, "timestamp": now(), "sessionId": self.session, "isSidechain": false, "userType": "external", "entrypoint": "cli", "cwd": "/work", "version": "2.1.358", "gitBranch": "main"});
        record
            .as_object_mut()
            .into_iter()
            .zip(common.as_object())
            .for_each(|(record, common)| record.extend(common.clone()));
        line(&record)
    }

    fn pi(&mut self, message: Value) -> String {
        let (id, parent) = self.link();
        line(
            &json!({"type": "message", "id": id, "parentId": parent, "timestamp": now(), "message": message}),
        )
    }

    /// The next record's id and its parent's. The first has a parent that is in no file, since it
    /// may be appended to another recorder's conversation.
    fn link(&mut self) -> (Value, Value) {
        self.count += 1;
        let id = json!(format!("{:08x}-0000-4000-8000-{:012x}", self.salt, self.count));
        let parent = std::mem::replace(&mut self.parent, id.clone());
        (id, if parent.is_null() { json!("elsewhere") } else { parent })
    }
}

fn usage() -> Value {
    json!({"input_tokens": 13_720, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 20, "service_tier": "standard"})
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

fn line(record: &Value) -> String {
    format!("{record}\n")
}

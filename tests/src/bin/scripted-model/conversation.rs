//! What a request says, in either vendor's dialect, and where in its script that leaves us.

use orca_tests::script::{self, Step};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Conversation {
    request: String,
    prompt: String,
    /// How many tool results follow the prompt.
    results: usize,
    /// Each tool's name and namespace.
    tools: Vec<(String, Value)>,
}

impl Conversation {
    pub fn read(body: &Value) -> Self {
        let mut conversation = Self { request: body.to_string(), ..Self::default() };
        conversation.add_tools(&body["tools"], &Value::Null);
        for item in as_slice(&body["input"]).iter().chain(as_slice(&body["messages"])) {
            conversation.add_tools(&item["tools"], &Value::Null);
            let kind = item["type"].as_str().unwrap_or_default();
            if kind.ends_with("_call_output") {
                conversation.results += 1;
            } else if item["role"] == "user" || kind == "agent_message" {
                conversation.add_user_content(&item["content"]);
            }
        }
        conversation
    }

    /// The steps from the last answered tool call up to the next one.
    pub fn next_steps(&self) -> Vec<Step> {
        // Requests for titles and summaries quote the prompt, but offer no tools.
        if self.tools.is_empty() {
            return vec![script::echo(&self.prompt)];
        }
        let resolve_step = |step| match step {
            Step::Seen(substring) => {
                Step::Say(format!("seen: {}", self.request.contains(&substring)))
            }
            step => step,
        };
        let steps: Vec<Step> = script::parse(&self.prompt).into_iter().map(resolve_step).collect();
        let turn = steps
            .split_inclusive(|step| matches!(step, Step::Run(_) | Step::Call(..)))
            .nth(self.results);
        turn.map_or_else(|| vec![Step::Say("done".to_owned())], <[Step]>::to_vec)
    }

    /// The tool that `step` calls and its arguments, if it calls one.
    pub fn call(&self, step: &Step) -> Option<(String, Value)> {
        let find = |ending: &str| {
            self.tools
                .iter()
                .map(|(name, _)| name)
                .filter(|name| name.ends_with(ending))
                .min_by_key(|name| name.len())
                .cloned()
        };
        match step {
            Step::Run(command) => Some(match find("Bash").or_else(|| find("bash")) {
                Some(name) => (name, json!({"command": command})),
                None => ("exec_command".to_owned(), json!({"cmd": command})),
            }),
            Step::Call(tool, arguments) => Some((
                find(tool).unwrap_or_else(|| tool.clone()),
                serde_json::from_str(arguments).unwrap_or_default(),
            )),
            _ => None,
        }
    }

    /// The namespace of a tool that is on offer.
    pub fn namespace(&self, tool: &str) -> Option<&Value> {
        self.tools.iter().find(|(name, _)| name == tool).map(|(_, namespace)| namespace)
    }

    fn add_tools(&mut self, tools: &Value, namespace: &Value) {
        for tool in as_slice(tools) {
            match tool["name"].as_str() {
                Some(_) if tool["type"] == "namespace" => {
                    self.add_tools(&tool["tools"], &tool["name"])
                }
                Some(name) => self.tools.push((name.to_owned(), namespace.clone())),
                None => {}
            }
        }
    }

    fn add_user_content(&mut self, content: &Value) {
        for part in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
            let text = part
                .as_str()
                .or(part["text"].as_str())
                .or(part["encrypted_content"].as_str())
                .unwrap_or_default();
            if part["type"] == "tool_result" {
                self.results += 1;
            } else if !text.trim().is_empty()
                && !INJECTED.iter().any(|start| text.trim_start().starts_with(start))
            {
                (self.prompt, self.results) = (text.to_owned(), 0);
            }
        }
    }
}

fn as_slice(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// How the text that agents add in the user's name begins.
const INJECTED: [&str; 8] = [
    "<system-reminder",
    "<environment_context",
    "<turn_aborted",
    "<user_instructions",
    "<total_tokens",
    "# AGENTS.md",
    "[Request interrupted",
    "Message Type: FINAL_ANSWER",
];

//! The `item_completed` events of Codex's newer rollouts.

use orca_protocol::message::Role;
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::Content;
use super::{COMPACTED, Field, HOOK_FEEDBACK, Output};

/// The latest response item for a call id.
pub(super) enum Mention {
    None,
    Call,
    /// The call returned before the command ended.
    Output,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Item<'a> {
    r#type: Field<'a>,
    id: Field<'a>,
    content: Field<'a>,
    text: Field<'a>,
    summary_text: Field<'a>,
    raw_content: Field<'a>,
    fragments: Field<'a>,
    status: Field<'a>,
    source: Field<'a>,
    command: Field<'a>,
    aggregated_output: Field<'a>,
    changes: Field<'a>,
    stdout: Field<'a>,
    stderr: Field<'a>,
    server: Field<'a>,
    tool: Field<'a>,
    arguments: Field<'a>,
    result: Field<'a>,
    content_items: Field<'a>,
    error: Field<'a>,
    message: Field<'a>,
    query: Field<'a>,
    path: Field<'a>,
    #[serde(rename = "isError")]
    is_error: Field<'a>,
}

pub(super) fn decode(
    item: &Item<'_>,
    last_mention: impl Fn(&str) -> Mention,
    out: &mut Output<'_>,
) {
    let content = |field: Field<'_>| field.parse::<Content<'_>>().unwrap_or_default().join_text();
    match item.r#type.as_raw_str() {
        kind @ ("UserMessage" | "AgentMessage") => {
            let role = if kind == "UserMessage" { Role::User } else { Role::Assistant };
            match item.content.parse::<Content<'_>>() {
                Some(content) => content.emit_as(&role, out),
                None => out.mark_unknown(),
            }
        }
        "Plan" => out.push_text(Role::Assistant, content(item.text)),
        "Reasoning" => {
            out.push_text(Role::Reasoning, content(item.summary_text));
            out.push_text(Role::Reasoning, content(item.raw_content));
        }
        "HookPrompt" => out.push_event(HOOK_FEEDBACK, Some(content(item.fragments))),
        "ContextCompaction" => out.push_text(Role::System, COMPACTED),
        "WebSearch" => {
            out.push_tool_call("web_search", json!({ "query": item.query.value() }), item.id)
        }
        "ImageGeneration" => out.push_image(Role::Assistant, Field::default()),
        kind @ ("CommandExecution" | "FileChange" | "McpToolCall" | "DynamicToolCall"
        | "ImageView") => {
            let only_here =
                item.id.starts_with("exec-") || item.source.as_raw_str() == "user_shell";
            match if only_here { Mention::None } else { last_mention(item.id.as_raw_str()) } {
                Mention::None => {
                    let (name, input) = item.get_tool_call();
                    out.push_tool_call(name, input, item.id);
                    item.emit_result(out);
                }
                Mention::Output if kind == "CommandExecution" => item.emit_result(out),
                Mention::Output | Mention::Call => {}
            }
        }
        // The first two repeat calls that the model's side has.
        "SubAgentActivity"
        | "CollabAgentToolCall"
        | "EnteredReviewMode"
        | "ExitedReviewMode"
        | "Extension" => {}
        _ => out.mark_unknown(),
    }
}

impl Item<'_> {
    pub(super) fn has_failed(&self) -> bool {
        self.status.as_raw_str() == "failed"
    }

    fn get_tool_call(&self) -> (String, Value) {
        match self.r#type.as_raw_str() {
            "CommandExecution" => {
                ("exec_command".to_owned(), json!({ "cmd": self.command_line() }))
            }
            "FileChange" => ("apply_patch".to_owned(), self.changes.value()),
            "ImageView" => ("view_image".to_owned(), json!({ "path": self.path.value() })),
            "McpToolCall" => (
                format!("mcp__{}__{}", self.server.as_raw_str(), self.tool.as_raw_str()),
                self.arguments.value(),
            ),
            _ => (self.tool.as_raw_str().to_owned(), self.arguments.value()),
        }
    }

    /// Returns the model's command, without the shell wrapper that Codex adds.
    fn command_line(&self) -> Value {
        match self.command.parse::<Vec<String>>().as_deref() {
            Some([_, .., flag, line])
                if matches!(flag.as_str(), "-lc" | "-c" | "-Command" | "/c") =>
            {
                json!(line)
            }
            _ => self.command.value(),
        }
    }

    fn emit_result(&self, out: &mut Output<'_>) {
        let result = self.result.parse::<Item<'_>>().unwrap_or_default();
        let error = self.error.parse::<Item<'_>>().map_or(self.error, |error| error.message);
        let mut output = Content::format_output(
            self.aggregated_output.or(result.content).or(self.content_items).or(self.stdout),
        );
        if !self.aggregated_output.is_present() {
            output.push_str(&self.stderr.or(error).text().unwrap_or_default());
        }
        let status = self.status.as_raw_str();
        if status == "declined" && output.is_empty() {
            output.push_str(status);
        }
        out.push_tool_result(
            output,
            matches!(status, "failed" | "declined") || result.is_error.is_true(),
            self.id,
        );
    }
}

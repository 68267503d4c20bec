//! Codex's rollouts, which hold the conversation twice: as events for the user and as items for the
//! model. Prose comes from the events. A tool call comes from the model's side, unless it was made
//! from a script; then only an event names the real command.

use orca_protocol::message::Role;
use serde::Deserialize;

use super::codex_item::{self, Item, Mention};
use super::content::Content;
use super::{API_ERROR, COMPACTED, Field, INTERRUPTED, LookBehind, Output, REWOUND};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Record<'a> {
    r#type: Field<'a>,
    timestamp: Field<'a>,
    /// Present in the rollouts that have `item_completed` events.
    ordinal: Field<'a>,
    payload: Payload<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Payload<'a> {
    r#type: Field<'a>,
    item: Option<Box<Item<'a>>>,
    message: Field<'a>,
    text: Field<'a>,
    content: Field<'a>,
    images: Field<'a>,
    local_images: Field<'a>,
    error: Field<'a>,
    call_id: Field<'a>,
    namespace: Field<'a>,
    name: Field<'a>,
    arguments: Field<'a>,
    input: Field<'a>,
    action: Field<'a>,
    output: Field<'a>,
}

pub(super) fn decode<'a>(record: Record<'a>, look_behind: &LookBehind<'_>, out: &mut Output<'a>) {
    out.timestamp = record.timestamp;
    match record.r#type.as_raw_str() {
        "event_msg" => decode_event(record.payload, look_behind, out),
        "response_item" => {
            decode_response_item(&record.payload, record.ordinal.is_present(), look_behind, out)
        }
        "session_meta"
        | "turn_context"
        | "world_state"
        | "compacted"
        | "token_usage_record"
        | "inter_agent_communication"
        | "inter_agent_communication_metadata" => {}
        _ => out.mark_unknown(),
    }
}

fn decode_event(payload: Payload<'_>, look_behind: &LookBehind<'_>, out: &mut Output<'_>) {
    let message = || payload.message.text().unwrap_or_default();
    match payload.r#type.as_raw_str() {
        "item_completed" => match &payload.item {
            Some(item) => codex_item::decode(item, |id| find_last_mention(look_behind, id), out),
            None => out.mark_unknown(),
        },
        "user_message" => {
            out.push_text(Role::User, message());
            for list in [payload.images, payload.local_images] {
                for image in list.parse::<Vec<Field<'_>>>().unwrap_or_default() {
                    out.push_image(Role::User, image);
                }
            }
        }
        "agent_message" => out.push_text(Role::Assistant, message()),
        "agent_reasoning" | "agent_reasoning_raw_content" => {
            out.push_text(Role::Reasoning, payload.text.text().unwrap_or_default());
        }
        "turn_aborted" => out.push_text(Role::System, INTERRUPTED),
        "context_compacted" => out.push_text(Role::System, COMPACTED),
        "thread_rolled_back" => out.push_text(Role::System, REWOUND),
        "error" => out.push_event(API_ERROR, payload.message.text()),
        "task_complete" | "turn_complete" if payload.error.is_present() => {
            out.push_event(
                API_ERROR,
                payload.error.parse::<Payload<'_>>().and_then(|error| error.message.text()),
            );
        }
        // The `_end` events repeat calls that the model's side has.
        "task_started"
        | "turn_started"
        | "task_complete"
        | "turn_complete"
        | "token_count"
        | "thread_settings_applied"
        | "thread_goal_updated"
        | "thread_name_updated"
        | "undo_completed"
        | "entered_review_mode"
        | "exited_review_mode"
        | "sub_agent_activity"
        | "exec_command_end"
        | "patch_apply_end"
        | "mcp_tool_call_end"
        | "web_search_end"
        | "image_generation_end" => {}
        _ => out.mark_unknown(),
    }
}

fn decode_response_item(
    payload: &Payload<'_>,
    has_item_events: bool,
    look_behind: &LookBehind<'_>,
    out: &mut Output<'_>,
) {
    match payload.r#type.as_raw_str() {
        "function_call" | "custom_tool_call" if has_item_events && payload.is_script_call() => {}
        "function_call" | "custom_tool_call" => {
            let name = payload.name.text().unwrap_or_default();
            let input = payload.arguments.or(payload.input).arguments();
            match payload.namespace.as_raw_str().trim_end_matches('_') {
                server if server.starts_with("mcp__") => {
                    out.push_tool_call(format!("{server}__{name}"), input, payload.call_id)
                }
                _ => out.push_tool_call(name, input, payload.call_id),
            }
        }
        "local_shell_call" => out.push_tool_call("shell", payload.action.value(), payload.call_id),
        "web_search_call" if !has_item_events => {
            out.push_tool_call("web_search", payload.action.value(), payload.call_id)
        }
        kind @ ("function_call_output" | "custom_tool_call_output") => {
            let output = Content::format_output(payload.output);
            let script = output
                .strip_prefix("Script ")
                .filter(|_| has_item_events && is_script_report(&output));
            match script {
                // A script that failed before it ran anything has no event.
                Some(report) if report.starts_with("failed") => {
                    out.push_tool_result(output, true, payload.call_id)
                }
                Some(report) => {
                    if let Some(script) =
                        find_denied_script(report, payload.call_id.as_raw_str(), look_behind)
                    {
                        out.push_tool_call("exec", script.into(), payload.call_id);
                        out.push_tool_result(output, true, payload.call_id);
                    }
                }
                None if has_item_events
                    && kind.starts_with("custom")
                    && output.starts_with("aborted by user") => {}
                None => {
                    let failed = reports_failure(&output);
                    out.push_tool_result(output, failed, payload.call_id);
                }
            }
        }
        "agent_message" => {
            out.push_event("From another agent", Some(Content::format_output(payload.content)))
        }
        "message"
        | "reasoning"
        | "additional_tools"
        | "ghost_snapshot"
        | "compaction"
        | "compaction_summary"
        | "context_compaction"
        | "web_search_call"
        | "image_generation_call"
        | "tool_search_call"
        | "tool_search_output" => {}
        _ => out.mark_unknown(),
    }
}

impl Payload<'_> {
    /// The JavaScript cell through which the default models reach their tools, or a wait for one.
    fn is_script_call(&self) -> bool {
        match self.name.as_raw_str() {
            "exec" => self.input.is_present(),
            "wait" => self.arguments.json().contains("cell_id"),
            _ => false,
        }
    }
}

/// Returns the script whose command the sandbox denied. A denial has no event.
fn find_denied_script(report: &str, call: &str, look_behind: &LookBehind<'_>) -> Option<String> {
    let (_, code) = report.split_once(r#""wall_time_seconds":0,"exit_code":"#)?;
    let script = |line: &str| {
        let payload = serde_json::from_str::<Record<'_>>(line).ok()?.payload;
        match payload.item {
            Some(item) => item.has_failed().then_some(None),
            None => (payload.call_id.as_raw_str() == call).then(|| payload.input.string()),
        }
    };
    (!code.starts_with('0')).then(|| look_behind.find("payload", script))??
}

fn is_script_report(output: &str) -> bool {
    output.lines().nth(1).is_some_and(|line| line.starts_with("Wall time "))
}

/// A shell tool's exit code is only in the lines that Codex puts before `Output:`.
fn reports_failure(output: &str) -> bool {
    let mut header = output.lines().take(5).take_while(|line| *line != "Output:");
    let code = header.find_map(|line| {
        line.strip_prefix("Process exited with code ").or(line.strip_prefix("Exit code: "))
    });
    code.is_some_and(|code| code != "0")
}

fn find_last_mention(look_behind: &LookBehind<'_>, id: &str) -> Mention {
    let found = look_behind.find(id, |line| {
        let payload = serde_json::from_str::<Record<'_>>(line).ok()?.payload;
        let mention = if payload.output.is_present() { Mention::Output } else { Mention::Call };
        (payload.call_id.as_raw_str() == id).then_some(mention)
    });
    found.unwrap_or(Mention::None)
}

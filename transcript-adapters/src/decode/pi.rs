//! Pi's session files.

use orca_protocol::message::Role;
use serde::Deserialize;

use super::branch::{self, Link, LinkKind};
use super::content::Content;
use super::{API_ERROR, COMPACTED, Field, INTERRUPTED, LookBehind, Output, REWOUND};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Record<'a> {
    r#type: Field<'a>,
    id: Field<'a>,
    parent_id: Field<'a>,
    timestamp: Field<'a>,
    message: RecordMessage<'a>,
    summary: Field<'a>,
    content: Field<'a>,
    display: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct RecordMessage<'a> {
    role: Field<'a>,
    content: Content<'a>,
    stop_reason: Field<'a>,
    error_message: Field<'a>,
    tool_call_id: Field<'a>,
    is_error: Field<'a>,
    command: Field<'a>,
    output: Field<'a>,
    exit_code: Field<'a>,
    display: Field<'a>,
}

pub(super) fn decode<'a>(record: Record<'a>, look_behind: &LookBehind<'_>, out: &mut Output<'a>) {
    out.timestamp = record.timestamp;
    match record.r#type.as_raw_str() {
        "message" => {
            // Version 1 files are a plain list, with no ids.
            if record.message.role.as_raw_str() == "user"
                && record.id.is_present()
                && branch::is_rewind(
                    look_behind,
                    "\"parentId\"",
                    record.parent_id.as_raw_str(),
                    parse_link,
                )
            {
                out.push_text(Role::System, REWOUND);
            }
            decode_message(record.message, record.id, look_behind, out);
        }
        "compaction" => out.push_event(COMPACTED, record.summary.text()),
        "branch_summary" => out.push_event(REWOUND, record.summary.text()),
        "custom_message" if record.display.is_true() => {
            out.push_text(Role::System, Content::format_output(record.content))
        }
        "session"
        | "session_info"
        | "model_change"
        | "thinking_level_change"
        | "context_edit"
        | "usage"
        | "label"
        | "custom"
        | "custom_message" => {}
        _ => out.mark_unknown(),
    }
}

fn decode_message(
    message: RecordMessage<'_>,
    id: Field<'_>,
    look_behind: &LookBehind<'_>,
    out: &mut Output<'_>,
) {
    match message.role.as_raw_str() {
        "user" => message.content.emit_as(&Role::User, out),
        "assistant" => {
            message.content.emit_as(&Role::Assistant, out);
            match message.stop_reason.as_raw_str() {
                "aborted" => out.push_text(Role::System, INTERRUPTED),
                "error" if is_repeated(message.error_message, look_behind) => {}
                "error" => out.push_event(API_ERROR, message.error_message.text()),
                _ => {}
            }
        }
        "toolResult" => out.push_tool_result(
            message.content.join_text(),
            message.is_error.is_true(),
            message.tool_call_id,
        ),
        "bashExecution" => {
            out.push_tool_call(
                "bash",
                serde_json::json!({ "command": message.command.value() }),
                id,
            );
            out.push_tool_result(
                Content::format_output(message.output),
                message.exit_code.json() != "0",
                id,
            );
        }
        "custom" | "hookMessage" if message.display.is_true() => {
            message.content.emit_as(&Role::System, out)
        }
        "system" | "custom" | "hookMessage" => {}
        _ => out.mark_unknown(),
    }
}

/// Pi records a failure again for each of its retries.
fn is_repeated(error: Field<'_>, look_behind: &LookBehind<'_>) -> bool {
    let previous = look_behind.find("\"role\"", |line| {
        let message = serde_json::from_str::<Record<'_>>(line).ok()?.message;
        message.role.is_present().then(|| {
            message.error_message.is_present() && message.error_message.text() == error.text()
        })
    });
    previous == Some(true)
}

fn parse_link(line: &str) -> Option<Link<'_>> {
    let record: Record<'_> = serde_json::from_str(line).ok()?;
    let kind = match (record.r#type.as_raw_str(), record.message.role.as_raw_str()) {
        (_, "user") => LinkKind::Prompt,
        // A branch summary has already reported its rewind.
        (_, "assistant") | ("branch_summary", _) => LinkKind::Anchor,
        _ => LinkKind::Other,
    };
    Some(Link { id: record.id.as_raw_str(), parent: record.parent_id.as_raw_str(), kind })
}

//! Claude Code's and OpenClaude's session files.

use std::borrow::Cow;

use orca_protocol::message::Role;
use serde::Deserialize;

use super::branch::{self, Link, LinkKind};
use super::content::Content;
use super::{API_ERROR, COMPACTED, Field, HOOK_FEEDBACK, INTERRUPTED, LookBehind, Output, REWOUND};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Record<'a> {
    r#type: Field<'a>,
    subtype: Field<'a>,
    timestamp: Field<'a>,
    uuid: Field<'a>,
    parent_uuid: Field<'a>,
    message: Option<RecordMessage<'a>>,
    attachment: Option<Attachment<'a>>,
    content: Field<'a>,
    origin: Field<'a>,
    agent_id: Field<'a>,
    is_sidechain: Field<'a>,
    is_meta: Field<'a>,
    is_synthetic: Field<'a>,
    is_compact_summary: Field<'a>,
    repeats_compact_summary: Field<'a>,
    is_api_error_message: Field<'a>,
    interrupted_message_id: Field<'a>,
    hook_feedback: Field<'a>,
    tool_use_result: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RecordMessage<'a> {
    content: Content<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Attachment<'a> {
    r#type: Field<'a>,
    prompt: Field<'a>,
    origin: Field<'a>,
}

pub(super) fn decode<'a>(
    mut record: Record<'a>,
    look_behind: &LookBehind<'_>,
    out: &mut Output<'a>,
) {
    out.timestamp = record.timestamp;
    if record.is_inline_subagent() {
        return;
    }
    match (record.r#type.as_raw_str(), record.message.take()) {
        ("user", Some(message)) => decode_user(&record, message.content, look_behind, out),
        ("assistant", Some(message)) if record.is_api_error_message.is_true() => {
            let text = message.content.join_text();
            out.push_event(API_ERROR, Some(text.strip_prefix("API Error:").unwrap_or(&text)));
        }
        ("assistant", Some(message)) => message.content.emit_as(&Role::Assistant, out),
        // All attachments are injected context, except for a message absorbed in mid-turn.
        ("attachment", _) => {
            if let Some(queued) = record
                .attachment
                .filter(|attachment| attachment.r#type.as_raw_str() == "queued_command")
            {
                let content = queued.prompt.parse::<Content<'_>>().unwrap_or_default();
                let author = Author::from_origin(queued.origin);
                content.emit(&Role::User, out, |text, out| emit_user_text(text, author, out));
            }
        }
        ("system", _) => decode_system(&record, out),
        (kind, _) if is_bookkeeping(kind) => {}
        _ => out.mark_unknown(),
    }
}

fn decode_user(
    record: &Record<'_>,
    content: Content<'_>,
    look_behind: &LookBehind<'_>,
    out: &mut Output<'_>,
) {
    if record.is_compact_summary.is_true() {
        return out.push_event(COMPACTED, Some(content.join_text()));
    }
    if record.interrupted_message_id.is_present() {
        return out.push_text(Role::System, INTERRUPTED);
    }
    if record.is_injected() {
        return content.emit(&Role::System, out, |text, out| {
            let feedback =
                text.split_once(" hook feedback:\n").filter(|(event, _)| !event.contains(' '));
            if record.hook_feedback.is_present() || feedback.is_some() {
                out.push_event(HOOK_FEEDBACK, Some(feedback.map_or(&*text, |(_, rest)| rest)));
            }
        });
    }
    let author = Author::from_origin(record.origin);
    content.emit(&Role::User, out, |text, out| emit_user_text(text, author, out));
    if matches!(out.entries.first(), Some((Role::User, _)))
        && record.uuid.is_present()
        && branch::is_rewind(
            look_behind,
            "\"parentUuid\"",
            record.parent_uuid.as_raw_str(),
            parse_link,
        )
    {
        out.push_text(Role::System, REWOUND);
        out.entries.rotate_right(1);
    }
}

/// Who wrote the text of a `user` record.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Harness,
    /// Older versions record no origin, so it is inferred from the text.
    Unknown,
}

impl Author {
    fn from_origin(origin: Field<'_>) -> Self {
        #[derive(Deserialize)]
        struct Origin<'a> {
            kind: &'a str,
        }
        match origin.parse::<Origin<'_>>() {
            Some(Origin { kind: "human" }) => Self::User,
            Some(_) => Self::Harness,
            None => Self::Unknown,
        }
    }
}

fn emit_user_text(text: Cow<'_, str>, author: Author, out: &mut Output<'_>) {
    let text = without_injected_context(text);
    if author != Author::User && emit_harness_text(text.trim(), out) {
        return;
    }
    let role = if author == Author::Harness { Role::System } else { Role::User };
    if text.contains("<pasted_content id=") {
        out.push_text(role, without_paste_marks(&text))
    } else {
        out.push_text(role, text)
    }
}

/// Emits `text` if Claude Code generated it in a `user` record. Returns false for any other text.
fn emit_harness_text(text: &str, out: &mut Output<'_>) -> bool {
    if text.starts_with("[Request interrupted by user") {
        out.push_text(Role::System, INTERRUPTED);
        return true;
    }
    let inside = |tag| find_element(text, tag).unwrap_or_default();
    match text.strip_prefix('<').and_then(|rest| rest.split_once('>')).map_or("", |(tag, _)| tag) {
        "command-name" | "command-message" => {
            out.push_event(
                "Command",
                Some(format!("{} {}", inside("command-name"), inside("command-args"))),
            );
        }
        tag @ ("local-command-stdout" | "local-command-stderr") => {
            out.push_text(Role::System, inside(tag))
        }
        "bash-input" => out.push_event("Shell command", Some(inside("bash-input"))),
        "bash-stdout" | "bash-stderr" => {
            out.push_tool_result(
                [inside("bash-stdout"), inside("bash-stderr")].concat(),
                false,
                Field::default(),
            );
        }
        "task-notification" => {
            let detail = format!(
                "{}\n{}",
                find_element(text, "summary").unwrap_or(inside("status")),
                inside("result")
            );
            out.push_event("Background task", Some(detail));
        }
        "local-command-caveat" | "user-prompt-submit-hook" => {}
        _ => return false,
    }
    true
}

/// Strips the context that the harness or an editor prepends to a prompt or adds as a separate
/// block.
fn without_injected_context(text: Cow<'_, str>) -> Cow<'_, str> {
    let mut rest = &*text;
    while let Some(after) =
        ["system-reminder", "ide_opened_file", "ide_selection"].iter().find_map(|tag| {
            let inside =
                rest.trim_start().strip_prefix('<')?.strip_prefix(tag)?.strip_prefix('>')?;
            Some(inside.split_once(&format!("</{tag}>"))?.1)
        })
    {
        rest = after.trim_start();
    }
    if rest.len() == text.len() { text } else { Cow::Owned(rest.to_owned()) }
}

fn without_paste_marks(text: &str) -> String {
    let is_mark = |line: &&str| {
        line.starts_with("<pasted_content id=") || line.starts_with("</pasted_content id=")
    };
    let kept: String = text.split_inclusive('\n').filter(|line| !is_mark(line)).collect();
    kept.trim_matches('\n').to_owned()
}

fn find_element<'t>(text: &'t str, tag: &str) -> Option<&'t str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.rsplit_once(&format!("</{tag}>"))?.0)
}

fn decode_system(record: &Record<'_>, out: &mut Output<'_>) {
    match record.subtype.as_raw_str() {
        "local_command" | "informational" | "away_summary" | "" => {
            emit_user_text(record.content.text().unwrap_or_default(), Author::Harness, out);
        }
        // The summary after a boundary represents the compaction, and the final failure represents
        // the retries in `api_error`.
        "compact_boundary"
        | "microcompact_boundary"
        | "api_error"
        | "turn_duration"
        | "stop_hook_summary"
        | "bridge_status"
        | "memory_saved" => {}
        _ => out.mark_unknown(),
    }
}

fn is_bookkeeping(kind: &str) -> bool {
    kind.starts_with("api-request")
        || kind.starts_with("file-history-")
        || matches!(
            kind,
            "queue-operation"
                | "call-started"
                | "declined-call"
                | "tools-used"
                | "last-prompt"
                | "mode"
                | "permission-mode"
                | "atis-latch"
                | "custom-title"
                | "ai-title"
                | "agent-name"
                | "agent-color"
                | "agent-setting"
                | "cost-state"
                | "summary"
                | "progress"
                | "tag"
                | "pr-link"
                | "worktree-state"
                | "attribution-snapshot"
                | "content-replacement"
        )
}

impl Record<'_> {
    /// Older versions wrote a subagent's turns into the parent's file.
    fn is_inline_subagent(&self) -> bool {
        self.is_sidechain.is_true() && !self.agent_id.is_present()
    }

    fn is_injected(&self) -> bool {
        self.is_meta.is_true()
            || self.is_synthetic.is_true()
            || self.repeats_compact_summary.is_true()
    }
}

fn parse_link(line: &str) -> Option<Link<'_>> {
    let mut record: Record<'_> = serde_json::from_str(line).ok()?;
    let kind = match (record.r#type.as_raw_str(), record.message.take()) {
        _ if record.is_inline_subagent() || !record.uuid.is_present() => return None,
        ("assistant", _) => LinkKind::Anchor,
        ("system", _) if record.subtype.as_raw_str() == "compact_boundary" => LinkKind::Anchor,
        ("user", Some(message))
            if !record.is_injected() && !record.tool_use_result.is_present() =>
        {
            let mut out = Output::default();
            let author = Author::from_origin(record.origin);
            message
                .content
                .emit(&Role::User, &mut out, |text, out| emit_user_text(text, author, out));
            if matches!(out.entries.first(), Some((Role::User, _))) {
                LinkKind::Prompt
            } else {
                LinkKind::Other
            }
        }
        _ => LinkKind::Other,
    };
    Some(Link { id: record.uuid.as_raw_str(), parent: record.parent_uuid.as_raw_str(), kind })
}

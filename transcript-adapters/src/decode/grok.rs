//! Grok's `chat_history.jsonl`.

use orca_protocol::message::Role;
use serde::Deserialize;

use super::content::Content;
use super::{Field, Output};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Record<'a> {
    r#type: Field<'a>,
    timestamp: Field<'a>,
    id: Field<'a>,
    content: Field<'a>,
    synthetic_reason: Field<'a>,
    text: Field<'a>,
    summary: Field<'a>,
    tool_calls: Field<'a>,
    tool_call_id: Field<'a>,
    kind: Field<'a>,
    tool_type: Field<'a>,
    name: Field<'a>,
    tool: Field<'a>,
    arguments: Field<'a>,
    input: Field<'a>,
    args: Field<'a>,
    output: Field<'a>,
    result: Field<'a>,
    #[serde(alias = "isError")]
    is_error: Field<'a>,
}

pub(super) fn decode<'a>(record: Record<'a>, out: &mut Output<'a>) {
    out.timestamp = record.timestamp;
    let content = || record.content.parse::<Content<'_>>().unwrap_or_default();
    match record.r#type.as_raw_str() {
        "user" if !record.synthetic_reason.as_raw_str().trim().is_empty() => {}
        "user" => content().emit(&Role::User, out, |text, out| emit_user_text(&text, out)),
        "assistant" => {
            content().emit_as(&Role::Assistant, out);
            for call in record.tool_calls.parse::<Vec<Record<'_>>>().unwrap_or_default() {
                call.emit_call(out);
            }
        }
        "reasoning" => {
            let texts =
                [record.text, record.summary, record.content].map(Field::parse::<Content<'_>>);
            let text = texts
                .into_iter()
                .flatten()
                .map(Content::join_text)
                .find(|text| !text.trim().is_empty());
            out.push_text(Role::Reasoning, text.unwrap_or_default());
        }
        "backend_tool_call" | "tool_call" => record.emit_call(out),
        "tool_result" => {
            let output = Content::format_output(record.content.or(record.output).or(record.result));
            out.push_tool_result(output, record.is_error.is_true(), record.tool_call_id);
        }
        "system" => {}
        _ => out.mark_unknown(),
    }
}

impl Record<'_> {
    fn emit_call(&self, out: &mut Output<'_>) {
        let kind = self.kind.parse::<Record<'_>>().unwrap_or_default();
        let name = kind.tool_type.or(self.name).or(self.tool).text().unwrap_or("tool".into());
        out.push_tool_call(
            name,
            self.kind.or(self.arguments).or(self.input).or(self.args).arguments(),
            self.id,
        );
    }
}

fn emit_user_text(text: &str, out: &mut Output<'_>) {
    const OPEN: &str = "<user_query>";
    let lower = text.to_ascii_lowercase();
    let query = match lower.find(OPEN).map(|at| at + OPEN.len()) {
        Some(start) => {
            &text[start..lower[start..].find("</user_query>").map_or(text.len(), |end| start + end)]
        }
        None if is_preamble(lower.trim()) => return,
        None => text,
    };
    match strip_pasted_image(query.trim()) {
        Some(rest) => {
            out.push_image(Role::User, Field::default());
            out.push_text(Role::User, rest.trim_start());
        }
        None => out.push_text(Role::User, query.trim()),
    }
}

fn is_preamble(text: &str) -> bool {
    text.starts_with("<user_info>")
        && (text.ends_with("</user_info>") || text.ends_with("</git_status>"))
}

/// A pasted screenshot is sent as the path of its file, in front of the prompt.
fn strip_pasted_image(text: &str) -> Option<&str> {
    let (path, rest) = text.split_once(".png")?;
    let absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    (absolute && path.rsplit(['/', '\\']).next()?.starts_with("orca-paste-")).then_some(rest)
}

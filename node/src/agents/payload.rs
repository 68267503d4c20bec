//! Reads the JSON that an agent gives a hook.

use std::path::PathBuf;

use orca_protocol::methods::pane::{HookEvent, HookPayload, ToolUse};
use orca_protocol::status::Agent;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Returns `None` if `json` is malformed, or is not about the agent's main conversation.
pub(super) fn parse_hook_payload(agent: &Agent, json: &[u8]) -> Option<HookPayload> {
    let json = orca_transcript::json_text(json);
    let payload: Payload<'_> = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
    let event = parse_event(&payload.hook_event_name.or(payload.camel_event)?)?;
    let session = payload.session_id.or(payload.camel_session)?.trim().to_owned();
    let well_formed =
        (1..=ID_BYTES).contains(&session.len()) && !session.contains(char::is_control);
    if payload.agent_id.is_some_and(|id| !id.is_empty()) || !well_formed {
        return None;
    }
    let adapter = super::get_adapter(Some(agent));
    let transcript = adapter.resolve_transcript_path(&session, payload.transcript_path);
    let transcript = transcript.filter(|path| {
        path.is_absolute()
            && path.as_os_str().len() <= PATH_BYTES
            && path.extension().is_some_and(|extension| extension == "jsonl")
    });
    if transcript.as_deref().is_some_and(|path| adapter.is_side_chat(path)) {
        return None;
    }
    let tool = payload.tool_name.map(|name| ToolUse {
        id: truncate_text(&payload.tool_use_id.unwrap_or_default(), ID_BYTES),
        name: truncate_text(&name, ID_BYTES),
        detail: payload.tool_input.and_then(parse_tool_detail).unwrap_or_default(),
    });
    let answer =
        payload.last_assistant_message.filter(|_| event == HookEvent::Stop).and_then(parse_answer);
    Some(HookPayload {
        answer,
        event,
        session,
        transcript: transcript.and_then(|path| path.into_os_string().into_string().ok()),
        tool,
    })
}

#[derive(Deserialize)]
struct Payload<'a> {
    hook_event_name: Option<String>,
    session_id: Option<String>,
    /// Grok's spellings, which it may send beside the others.
    #[serde(rename = "hookEventName")]
    camel_event: Option<String>,
    #[serde(rename = "sessionId")]
    camel_session: Option<String>,
    transcript_path: Option<PathBuf>,
    /// Set in a subagent's hooks, which carry the parent's session id.
    agent_id: Option<String>,
    tool_use_id: Option<String>,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    #[serde(borrow)]
    last_assistant_message: Option<&'a RawValue>,
}

/// Grok writes event names in snake case.
fn parse_event(name: &str) -> Option<HookEvent> {
    let name = name.replace('_', "");
    HookEvent::NAMES
        .iter()
        .find(|known| known.eq_ignore_ascii_case(&name))
        .map(|known| HookEvent::from(*known))
}

/// A message that does not decode must not cost the hook its other fields.
fn parse_answer(message: &RawValue) -> Option<String> {
    let text = serde_json::from_str::<String>(message.get())
        .ok()
        .filter(|text| !text.trim().is_empty())?;
    let more =
        if text.len() > ANSWER_BYTES { "\n… (clipped; `orca read` has the rest)" } else { "" };
    Some(truncate_text(&text, ANSWER_BYTES) + more)
}

fn parse_tool_detail(input: &RawValue) -> Option<String> {
    let input: Value = serde_json::from_str(input.get()).ok()?;
    let keys = ["command", "cmd", "file_path", "path", "pattern", "url", "query", "description"];
    keys.iter().find_map(|key| input[key].as_str()).map(|text| truncate_text(text, DETAIL_BYTES))
}

/// Cuts at a space, so that redaction cannot miss half of a secret.
fn truncate_text(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let prefix = &text[..text.floor_char_boundary(max_bytes)];
    prefix.trim_end_matches(|c: char| c.is_ascii_graphic()).to_owned()
}

/// Two of these fit in a frame beside a pane's other events.
const ANSWER_BYTES: usize = 512 << 10;
const ID_BYTES: usize = 256;
const DETAIL_BYTES: usize = 512;
const PATH_BYTES: usize = 2_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_a_character_does_not_cost_the_answer() {
        let stop = br#"{"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "cut \ud83d"}"#;
        assert_eq!(
            parse_hook_payload(&Agent::Claude, stop).unwrap().answer.unwrap(),
            "cut \u{fffd}"
        );
    }
}

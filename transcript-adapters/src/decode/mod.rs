//! One decoder for each transcript format: a record in, its messages out.

mod branch;
mod claude;
mod codex;
mod codex_item;
mod content;
mod field;
mod grok;
mod look_behind;
mod pi;

use orca_protocol::message::{Block, Role};
use orca_protocol::status::Agent;

use field::Field;
pub(crate) use look_behind::LookBehind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Codex,
    Claude,
    Pi,
    Grok,
}

impl Format {
    pub fn of(agent: &Agent) -> Option<Self> {
        match agent {
            Agent::Codex => Some(Self::Codex),
            Agent::Claude | Agent::OpenClaude => Some(Self::Claude),
            Agent::Pi => Some(Self::Pi),
            Agent::Grok => Some(Self::Grok),
            Agent::Other(_) => None,
        }
    }

    /// Adds the messages of `record` to `entries`, or none if it is not a well-formed record.
    pub(crate) fn decode(
        self,
        record: &str,
        look_behind: &LookBehind<'_>,
        entries: &mut Vec<Entry>,
    ) -> serde_json::Result<DecodeStatus> {
        let mut out = Output::default();
        match self {
            Self::Codex => codex::decode(field::parse_object(record)?, look_behind, &mut out),
            Self::Claude => claude::decode(field::parse_object(record)?, look_behind, &mut out),
            Self::Pi => pi::decode(field::parse_object(record)?, look_behind, &mut out),
            Self::Grok => grok::decode(field::parse_object(record)?, &mut out),
        }
        if !out.entries.is_empty() {
            let timestamp = out.timestamp.timestamp_ms();
            entries.extend(out.entries.into_iter().map(|(role, blocks)| Entry {
                role,
                blocks,
                timestamp,
            }));
        }
        Ok(out.status)
    }
}

/// A message as the agent wrote it: not yet redacted, clipped or given an id.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) role: Role,
    pub(crate) blocks: Vec<Block>,
    pub(crate) timestamp: Option<i64>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum DecodeStatus {
    #[default]
    Known,
    /// All or part of the record is of a kind that the decoder does not know.
    Unknown,
}

/// Collects one record's messages. Neighbouring blocks of one role make one message.
#[derive(Default)]
struct Output<'a> {
    entries: Vec<(Role, Vec<Block>)>,
    timestamp: Field<'a>,
    status: DecodeStatus,
}

impl Output<'_> {
    fn push_text(&mut self, role: Role, text: impl Into<String> + AsRef<str>) {
        if !text.as_ref().trim_start().is_empty() {
            self.push_block(role, Block::Text { text: text.into() });
        }
    }

    /// Emits a system message for a conversation event, with the agent's `detail`.
    fn push_event(&mut self, title: &str, detail: Option<impl AsRef<str>>) {
        match detail.as_ref().map(|detail| detail.as_ref().trim()) {
            None | Some("") => self.push_text(Role::System, title),
            Some(detail) => self.push_text(Role::System, format!("{title}: {detail}")),
        }
    }

    fn push_tool_call(&mut self, name: impl Into<String>, input: serde_json::Value, id: Field<'_>) {
        let call =
            Block::ToolCall { name: name.into(), input, call_id: id.string(), partial: false };
        self.push_block(Role::Assistant, call);
    }

    fn push_tool_result(&mut self, output: String, is_error: bool, id: Field<'_>) {
        self.push_block(Role::Tool, Block::ToolResult { output, is_error, call_id: id.string() });
    }

    fn push_image(&mut self, role: Role, url: Field<'_>) {
        let url = (url.starts_with("https://") || url.starts_with("http://"))
            .then(|| url.string())
            .flatten();
        self.push_block(role, Block::ImageRef { url });
    }

    fn push_block(&mut self, role: Role, block: Block) {
        match self.entries.last_mut() {
            Some((last, blocks)) if *last == role => blocks.push(block),
            _ => self.entries.push((role, vec![block])),
        }
    }

    fn mark_unknown(&mut self) {
        self.status = DecodeStatus::Unknown;
    }
}

const INTERRUPTED: &str = "Conversation interrupted";
const COMPACTED: &str = "Conversation compacted";
const REWOUND: &str = "Conversation rewound to an earlier point";
/// The prefix of the system message for a failed turn.
pub const API_ERROR: &str = "API error";
const HOOK_FEEDBACK: &str = "Hook feedback";

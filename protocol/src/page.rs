//! What `worker-read` asks for and what it returns.

use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, ErrorCode};
use crate::ids::{DispatchId, TerminalHandle};
use crate::message::Messages;
use crate::status::{Agent, Status, TerminalState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadOptions {
    pub source: SourceChoice,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
    pub from_start: bool,
    /// Counted from 1.
    pub segment: Option<u32>,
    pub message: Option<String>,
    pub wait_ms: u32,
}

impl ReadOptions {
    /// Whether a terminal page would be the wrong answer.
    pub fn needs_transcript(&self) -> bool {
        self.source == SourceChoice::Transcript || self.segment.is_some() || self.message.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SourceChoice {
    #[default]
    Auto,
    Transcript,
    Terminal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub dispatch_id: DispatchId,
    pub source_identity: String,
    pub content: Content,
    pub cursor: String,
    pub status: Status,
    /// How many sessions the Dispatch has been bound to.
    pub segments: u32,
    /// The Dispatch has ended, so its output grows no more.
    pub archived: bool,
    pub fallback_reason: Option<FallbackReason>,
    pub warnings: Vec<String>,
}

impl Page {
    /// Returns true if the page is empty and no more output is available.
    pub fn is_caught_up(&self) -> bool {
        match &self.content {
            Content::Transcript(page) => page.count == 0 && !page.limited,
            Content::Terminal(page) => page.tail.is_empty() && !page.limited,
        }
    }

    /// The page in the shape of the command's JSON result.
    pub fn json(&self) -> impl Serialize {
        let (transcript, terminal) = match &self.content {
            Content::Transcript(page) => (Some(page), None),
            Content::Terminal(page) => (None, Some(page)),
        };
        PageJson {
            dispatch_id: &self.dispatch_id,
            source: if transcript.is_some() { "transcript" } else { "terminal" },
            source_identity: &self.source_identity,
            provider: transcript.map(|page| &page.provider),
            transcript: transcript.map(|page| TranscriptJson {
                messages: &page.messages,
                next_cursor: &self.cursor,
                older_cursor: page.older_cursor.as_deref(),
                limited: page.limited,
                returned_message_count: page.count,
            }),
            terminal: terminal.map(|page| page.json(&self.status.terminal)),
            cursor: &self.cursor,
            status: &self.status,
            segment: transcript.map(|page| page.segment),
            segments: self.segments,
            archived: self.archived,
            fallback_reason: self.fallback_reason.as_ref(),
            warnings: &self.warnings,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Transcript(TranscriptPage),
    Terminal(TerminalPage),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TranscriptPage {
    pub provider: Agent,
    pub segment: u32,
    pub messages: Messages,
    pub count: u32,
    pub older_cursor: Option<String>,
    /// There are more messages in the direction of this read.
    pub limited: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TerminalPage {
    pub handle: TerminalHandle,
    pub tail: Vec<String>,
    /// The lines are a full-screen program's screen instead of a range of the scrollback.
    pub screen: bool,
    /// Output that the reader has not seen was dropped from the scrollback.
    pub truncated: bool,
    /// Retained lines were omitted from this page.
    pub limited: bool,
    pub oldest: u64,
    pub next: TerminalPosition,
    pub latest: u64,
}

impl TerminalPage {
    pub fn json<'a>(&'a self, status: &'a TerminalState) -> TerminalJson<'a> {
        TerminalJson {
            handle: &self.handle,
            status,
            tail: &self.tail,
            truncated: self.truncated,
            limited: self.limited,
            oldest_cursor: self.oldest,
            next_cursor: self.next.line,
            latest_cursor: self.latest,
            returned_line_count: self.tail.len(),
            source: if self.screen { "screen" } else { "stream" },
        }
    }
}

/// How much of a terminal a reader has seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TerminalPosition {
    /// The number of completed lines before it.
    pub line: u64,
    /// A digest of the full screen last returned, or 0.
    pub screen: u64,
    /// Digests of the lines just before it that the program could still repaint.
    pub recent: Vec<[u8; 2]>,
}

impl TerminalPosition {
    pub fn at_line(line: u64) -> Self {
        Self { line, ..Self::default() }
    }
}

open_enum! {
    /// Why `auto` gave a terminal page.
    FallbackReason {
        ProviderUnsupported = "provider_unsupported",
        SessionNotReported = "session_not_reported",
        TranscriptMissing = "transcript_missing",
        TranscriptUnreadable = "transcript_unreadable",
        TranscriptParseFailed = "transcript_parse_failed",
        RemoteCapabilityUnavailable = "remote_capability_unavailable",
    }
}

impl FallbackReason {
    pub fn explanation(&self) -> &'static str {
        match self {
            Self::ProviderUnsupported => "the worker is not an agent whose transcript Orca reads",
            Self::SessionNotReported => "no hook has reported the agent's session",
            Self::TranscriptMissing => "the session is known, but its file does not exist",
            Self::TranscriptUnreadable => "the session's file cannot be read",
            Self::TranscriptParseFailed => "no record in the session's file is of a known kind",
            Self::RemoteCapabilityUnavailable => "the worker's node does not serve transcripts",
            Self::Other(_) => "for a reason that only a newer Orca can explain",
        }
    }

    /// The error for a read that may not fall back.
    pub fn to_required_error(&self) -> Error {
        let message = format!("There is no transcript to read: {}.", self.explanation());
        Error::new(ErrorCode::TranscriptRequired, message)
            .with_reason(self.as_str())
            .with_next_step("Read with --source terminal, or try again later.")
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageJson<'a> {
    dispatch_id: &'a DispatchId,
    source: &'static str,
    source_identity: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<&'a Agent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transcript: Option<TranscriptJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    terminal: Option<TerminalJson<'a>>,
    cursor: &'a str,
    status: &'a Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    segment: Option<u32>,
    segments: u32,
    archived: bool,
    fallback_reason: Option<&'a FallbackReason>,
    warnings: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TranscriptJson<'a> {
    messages: &'a Messages,
    next_cursor: &'a str,
    older_cursor: Option<&'a str>,
    limited: bool,
    returned_message_count: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TerminalJson<'a> {
    handle: &'a TerminalHandle,
    status: &'a TerminalState,
    tail: &'a [String],
    truncated: bool,
    limited: bool,
    #[serde(serialize_with = "decimal")]
    oldest_cursor: u64,
    #[serde(serialize_with = "decimal")]
    next_cursor: u64,
    #[serde(serialize_with = "decimal")]
    latest_cursor: u64,
    returned_line_count: usize,
    source: &'static str,
}

fn decimal<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

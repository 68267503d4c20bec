//! Extracts plain text from the pages of an agent's transcript.

use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::message::{Block, Message, Role};
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::page::{Content, ReadOptions, SourceChoice};

use crate::run_home::dispatches::ReadService;

#[derive(Clone)]
pub(super) struct TranscriptReader {
    reads: Arc<ReadService>,
}

impl TranscriptReader {
    pub fn new(reads: Arc<ReadService>) -> Self {
        Self { reads }
    }

    /// Returns `None` if the agent has no transcript yet.
    pub async fn read_page(
        &self,
        dispatch: &DispatchId,
        options: ReadOptions,
    ) -> Result<Option<ParsedPage>> {
        let options = ReadOptions { source: SourceChoice::Transcript, ..options };
        let page = match self.reads.read(WorkerRead { dispatch: dispatch.into(), options }).await {
            Err(error) if is_transcript_missing(&error) => return Ok(None),
            result => result?,
        };
        let Content::Transcript(transcript) = page.content else { return Ok(None) };
        let messages =
            transcript.messages.parse().map_err(|error| Error::runtime("read the page", error))?;
        Ok(Some(ParsedPage {
            messages,
            cursor: page.cursor,
            older_cursor: transcript.older_cursor,
            has_more: transcript.limited,
        }))
    }

    /// Returns the text of the newest assistant message that has any.
    pub async fn find_latest_answer(&self, dispatch: &DispatchId) -> Result<Option<String>> {
        let is_answer = |message: &Message| message.role == Role::Assistant && has_text(message);
        let mut options =
            ReadOptions { limit: Some(FIRST_PAGE_MESSAGES), ..ReadOptions::default() };
        for _ in 0..MAX_PAGES_PER_CALL {
            let Some(page) = self.read_page(dispatch, options).await? else { break };
            if let Some(answer) = page.messages.into_iter().rfind(is_answer) {
                return self.read_unclipped_text(dispatch, &answer).await.map(Some);
            }
            let Some(cursor) = page.older_cursor else { break };
            options = ReadOptions { cursor: Some(cursor), ..ReadOptions::default() };
        }
        Ok(None)
    }

    /// Returns the text of `message`. A clipped one is read again, up to the size of one page.
    pub async fn read_unclipped_text(
        &self,
        dispatch: &DispatchId,
        message: &Message,
    ) -> Result<String> {
        if !message.clipped {
            return Ok(join_text_blocks(message));
        }
        let options = ReadOptions { message: Some(message.id.clone()), ..ReadOptions::default() };
        let page = self.read_page(dispatch, options).await?;
        let unclipped = page.as_ref().and_then(|page| page.messages.first());
        let mut text = join_text_blocks(unclipped.unwrap_or(message));
        if page.is_none_or(|page| page.has_more) {
            text += "\n[The rest is too long for one page.]";
        }
        Ok(text)
    }
}

pub(super) struct ParsedPage {
    pub messages: Vec<Message>,
    pub cursor: String,
    pub older_cursor: Option<String>,
    pub has_more: bool,
}

pub(super) fn has_text(message: &Message) -> bool {
    !join_text_blocks(message).is_empty()
}

fn join_text_blocks(message: &Message) -> String {
    let texts = message.blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn is_transcript_missing(error: &Error) -> bool {
    error.code == ErrorCode::TranscriptRequired
        && matches!(
            error.data.reason.as_deref(),
            Some("session_not_reported" | "transcript_missing")
        )
}

pub(super) const MAX_PAGES_PER_CALL: usize = 200;
/// The latest answer is usually among the last few messages.
const FIRST_PAGE_MESSAGES: u32 = 4;

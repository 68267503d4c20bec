//! A blocking read of one segment of a transcript.

use std::path::Path;

use orca_protocol::cursor::{self, Digest, Kind};
use orca_protocol::error::Error;
use orca_protocol::page::{Content, FallbackReason, Page, TranscriptPage};
use orca_protocol::status::Agent;
use orca_transcript::{
    Cache, Checkpoint, Direction, Format, Progress, ReadError, Reader, Redactor, Source,
};

use super::cursor::{Anchor, TranscriptPosition, build_page, sign_position};
use crate::worker::signer::Signer;
use crate::worker::state::Worker;

pub(super) struct SegmentReader<'a> {
    pub(super) signer: &'a Signer,
    pub(super) cache: &'a Cache,
    pub(super) worker: &'a Worker,
    pub(super) agent: &'a Agent,
    pub(super) format: Format,
    pub(super) redactor: &'a Redactor,
    /// Counted from 1.
    pub(super) segment_number: u32,
    pub(super) is_explicit: bool,
}

impl SegmentReader<'_> {
    pub(super) fn read_messages(
        &self,
        from: Option<&Checkpoint>,
        direction: Direction,
        limit: u32,
    ) -> Result<Page, TranscriptReadError> {
        let identity = self.derive_identity();
        let mut reader = self.open_reader(&identity)?;
        let from = from.map(|mark| reader.source.verify(mark)).transpose()?;
        let batch = reader.read_page(from, direction, limit)?;
        let mut sign = |position, direction| {
            let anchor =
                Anchor::BetweenMessages(reader.source.create_checkpoint(position)?, direction);
            Ok::<_, ReadError>(self.sign_anchor(&identity, anchor))
        };
        let cursor = sign(batch.newer, Direction::Newer)?;
        let content = Content::Transcript(TranscriptPage {
            provider: self.agent.clone(),
            segment: self.segment_number,
            messages: batch.messages,
            count: batch.count,
            older_cursor: batch
                .older
                .map(|position| sign(position, Direction::Older))
                .transpose()?,
            limited: batch.limited,
        });
        Ok(build_page(self.worker, &identity, content, cursor, batch.warnings.to_messages()))
    }

    /// Returns `None` if the segment has no message `id`.
    pub(super) fn read_message(
        &self,
        id: &str,
        progress: Progress,
    ) -> Result<Option<Page>, TranscriptReadError> {
        let identity = self.derive_identity();
        let Some(excerpt) = self.open_reader(&identity)?.read_message(id, progress)? else {
            return Ok(None);
        };
        let anchor =
            Anchor::WithinMessage { message_id: id.to_owned(), progress: excerpt.progress };
        let cursor = self.sign_anchor(&identity, anchor);
        let content = Content::Transcript(TranscriptPage {
            provider: self.agent.clone(),
            segment: self.segment_number,
            messages: excerpt.messages,
            count: excerpt.count,
            older_cursor: None,
            limited: excerpt.limited,
        });
        Ok(Some(build_page(
            self.worker,
            &identity,
            content,
            cursor,
            excerpt.warnings.to_messages(),
        )))
    }

    pub(super) fn derive_identity(&self) -> Digest {
        self.signer.derive_segment_identity(self.worker, self.agent, self.segment_number)
    }

    fn open_reader(&self, identity: &Digest) -> Result<Reader<'_>, ReadError> {
        let segment = &self.worker.dispatch.binding.segments[self.segment_number as usize - 1];
        let source =
            Source::open(self.format, Path::new(&segment.path), segment.extent, self.cache)?;
        Ok(Reader::new(source, self.redactor, self.signer.derive_message_id_key(identity).0))
    }

    fn sign_anchor(&self, identity: &Digest, anchor: Anchor) -> String {
        let position = TranscriptPosition {
            segment_number: self.segment_number,
            is_explicit: self.is_explicit,
            anchor,
        };
        sign_position(self.signer, self.worker, Kind::Transcript, identity, position)
    }
}

/// Why there is no transcript page.
pub(super) enum TranscriptReadError {
    /// `auto` may fall back on a first page, with this reason and perhaps a warning.
    Unavailable(FallbackReason, Option<String>),
    Refused(Error),
}

impl TranscriptReadError {
    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Unavailable(reason, None) => reason.to_required_error(),
            Self::Unavailable(reason, Some(cause)) => {
                let error = reason.to_required_error();
                Error { message: format!("{} {cause}", error.message), ..error }
            }
            Self::Refused(error) => error,
        }
    }
}

impl From<Error> for TranscriptReadError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<ReadError> for TranscriptReadError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Missing => Self::Unavailable(FallbackReason::TranscriptMissing, None),
            ReadError::Unrecognised => {
                Self::Unavailable(FallbackReason::TranscriptParseFailed, None)
            }
            ReadError::Unreadable(cause) => Self::Unavailable(
                FallbackReason::TranscriptUnreadable,
                Some(format!("Reading it failed: {cause}.")),
            ),
            ReadError::Changed => {
                Self::Refused(cursor::source_changed_error("its file was truncated or rewritten"))
            }
        }
    }
}

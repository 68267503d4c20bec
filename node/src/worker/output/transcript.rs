//! Transcript pages of a Dispatch's segments.

use std::sync::Arc;
use std::time::SystemTime;

use orca_protocol::cursor;
use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::DispatchId;
use orca_protocol::limits::{DEFAULT_MESSAGES, MAX_MESSAGES};
use orca_protocol::page::{Content, FallbackReason, Page, ReadOptions};
use orca_transcript::{Cache, Direction, Format, Progress, ReadError};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::cursor::{Anchor, CursorPayload, TranscriptPosition};
use super::file_watch::FileWatcher;
use super::segment::{SegmentReader, TranscriptReadError};
use crate::config::paths::Layout;
use crate::util::runtime::{KeyedMutex, run_blocking};
use crate::worker::registry::{WorkerSubscription, clamp_wait};
use crate::worker::signer::Signer;
use crate::worker::state::Worker;

pub struct TranscriptReader {
    signer: Signer,
    read_permits: Arc<Semaphore>,
    /// One read at a time for each Dispatch, so that one slow disk cannot take every permit.
    read_locks: KeyedMutex<DispatchId>,
    watcher: FileWatcher,
    /// Holds decompressed transcripts.
    cache: Cache,
}

impl TranscriptReader {
    pub fn new(layout: &Layout, signer: Signer, read_permits: Arc<Semaphore>) -> Self {
        Self {
            signer,
            read_permits,
            read_locks: KeyedMutex::default(),
            watcher: FileWatcher::default(),
            cache: Cache::new(layout.cache_directory(), Cache::DEFAULT_CAPACITY),
        }
    }

    /// Deletes the decompressed transcripts that were last used before `cutoff`. Blocks.
    pub fn prune_cache(&self, cutoff: SystemTime) {
        self.cache.evict_unused_since(cutoff);
    }

    /// With a cursor towards newer messages, waits up to `options.wait_ms` for one.
    pub(super) async fn read_page(
        self: &Arc<Self>,
        subscription: &mut WorkerSubscription,
        options: &ReadOptions,
        payload: Option<CursorPayload<TranscriptPosition>>,
    ) -> Result<Page, TranscriptReadError> {
        let is_following = payload.as_ref().is_some_and(|payload| {
            matches!(payload.position.anchor, Anchor::BetweenMessages(_, Direction::Newer))
        });
        let deadline = Instant::now() + clamp_wait(if is_following { options.wait_ms } else { 0 });
        let request = Arc::new(PageRequest { options: options.clone(), payload });
        let mut file = None;
        loop {
            let before = subscription.worker.clone();
            let page = self.spawn_read(before.clone(), request.clone()).await?;
            subscription.refresh().await?;
            let after = &subscription.worker;
            if after.dispatch.binding != before.dispatch.binding
                || after.pane.state.get_exit_reason() != before.pane.state.get_exit_reason()
            {
                // The session or the process changed during the read, so the page is invalid.
                continue;
            }
            let can_grow = match &page.content {
                Content::Transcript(content) => !page.archived && content.segment == page.segments,
                Content::Terminal(_) => false,
            };
            let should_wait = can_grow && page.is_caught_up() && Instant::now() < deadline;
            let Some(segment) = before.dispatch.binding.segments.last().filter(|_| should_wait)
            else {
                return Ok(page);
            };
            match &mut file {
                // Watch first and read again, so that no write falls between the two.
                None => file = Some(self.watcher.watch_file(segment.path.as_ref())),
                Some(file) => tokio::select! {
                    () = file.wait_for_change() => {}
                    () = subscription.wait_for_change() => {}
                    () = sleep_until(deadline) => {}
                },
            }
            subscription.refresh().await?;
        }
    }

    async fn spawn_read(
        self: &Arc<Self>,
        worker: Arc<Worker>,
        request: Arc<PageRequest>,
    ) -> Result<Page, TranscriptReadError> {
        let reader = self.clone();
        let read_lock = self.read_locks.lock(worker.dispatch.id.clone()).await;
        let permit = self.read_permits.clone().acquire_owned().await;
        run_blocking(move || {
            // The read owns both, because it continues if its caller is cancelled.
            let _held = (read_lock, permit);
            reader.read_once(&worker, &request)
        })
        .await?
    }

    fn read_once(
        &self,
        worker: &Worker,
        request: &PageRequest,
    ) -> Result<Page, TranscriptReadError> {
        let options = &request.options;
        let unsupported =
            || TranscriptReadError::Unavailable(FallbackReason::ProviderUnsupported, None);
        let agent = worker.profile.agent.as_ref().ok_or_else(unsupported)?;
        let format = Format::of(agent).ok_or_else(unsupported)?;
        let segment_count = worker.dispatch.binding.segments.len() as u32;
        if segment_count == 0 {
            return Err(TranscriptReadError::Unavailable(FallbackReason::SessionNotReported, None));
        }
        if options.segment.is_some_and(|number| !(1..=segment_count).contains(&number)) {
            let message = format!("The Dispatch has {segment_count} segment(s), counted from 1.");
            return Err(Error::invalid(message)
                .with_next_step("Pass one of them, or leave out --segment for the newest.")
                .into());
        }
        let redactor = worker.build_redactor();
        let open_segment = |segment_number, is_explicit| SegmentReader {
            signer: &self.signer,
            cache: &self.cache,
            worker,
            agent,
            format,
            redactor: &redactor,
            segment_number,
            is_explicit,
        };
        let limit = options.limit.unwrap_or(DEFAULT_MESSAGES).clamp(1, MAX_MESSAGES);
        match (&request.payload, &options.message) {
            (Some(payload), _) => {
                payload.check_incarnation(&self.signer, worker)?;
                let is_explicit = payload.position.is_explicit || options.segment.is_some();
                let segment = open_segment(payload.position.segment_number, is_explicit);
                continue_read(&segment, options, payload, limit)
            }
            (None, Some(id)) => (1..=segment_count)
                .rev()
                .filter(|number| options.segment.is_none_or(|selected| selected == *number))
                .find_map(|number| {
                    open_segment(number, true).read_message(id, Progress::default()).ok()?
                })
                .ok_or_else(|| message_not_found_error().into()),
            (None, None) => {
                let direction =
                    if options.from_start { Direction::Newer } else { Direction::Older };
                open_segment(options.segment.unwrap_or(segment_count), options.segment.is_some())
                    .read_messages(None, direction, limit)
            }
        }
    }
}

struct PageRequest {
    options: ReadOptions,
    payload: Option<CursorPayload<TranscriptPosition>>,
}

fn continue_read(
    segment: &SegmentReader<'_>,
    options: &ReadOptions,
    payload: &CursorPayload<TranscriptPosition>,
    limit: u32,
) -> Result<Page, TranscriptReadError> {
    let TranscriptPosition { segment_number, ref anchor, .. } = payload.position;
    let anchored_message = match anchor {
        Anchor::WithinMessage { message_id, .. } => Some(message_id),
        Anchor::BetweenMessages(..) => None,
    };
    if options.segment.is_some_and(|selected| selected != segment_number)
        || options.message.as_ref().is_some_and(|id| Some(id) != anchored_message)
    {
        return Err(cursor::invalid_error().into());
    }
    let segment_count = segment.worker.dispatch.binding.segments.len() as u32;
    if segment_number > segment_count
        || (segment_number < segment_count && !segment.is_explicit)
        || segment.derive_identity().prefix() != payload.source
    {
        let next_step = format!("For the rest of the old session, add --segment {segment_number}.");
        return Err(cursor::source_changed_error("the worker is in another session now")
            .with_next_step(next_step)
            .into());
    }
    match anchor {
        Anchor::BetweenMessages(mark, direction) => {
            segment.read_messages(Some(mark), *direction, limit)
        }
        Anchor::WithinMessage { message_id, progress } => {
            segment.read_message(message_id, *progress)?.ok_or_else(|| ReadError::Changed.into())
        }
    }
}

fn message_not_found_error() -> Error {
    Error::new(
        ErrorCode::MessageNotFound,
        "No transcript of this Dispatch that can be read has a message with that id.",
    )
    .with_next_step("Pass the id of a message from one of this Dispatch's pages.")
}

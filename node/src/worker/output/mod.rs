//! `worker-read` on the worker's node. A first page chooses the source, and its cursor keeps it.

mod cursor;
mod file_watch;
mod segment;
mod terminal;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::cursor::{Cursor, Kind};
use orca_protocol::error::Result;
use orca_protocol::message::Message;
use orca_protocol::methods::worker::{ReadOutput, ReadTerminal, TerminalRead};
use orca_protocol::page::{Content, Page, ReadOptions, SourceChoice, TerminalPosition};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::registry::{Registry, WorkerSubscription, clamp_wait};
use super::signer::Signer;
use crate::rpc::NodeRef;
use cursor::CursorPayload;
use segment::TranscriptReadError;
pub use terminal::TerminalReader;
pub use transcript::TranscriptReader;

pub struct OutputReader {
    pub registry: Arc<Registry>,
    pub signer: Signer,
    pub terminals: TerminalReader,
    pub transcripts: Arc<TranscriptReader>,
}

impl OutputReader {
    pub async fn read_output(&self, caller: NodeRef, request: ReadOutput) -> Result<Page> {
        let mut subscription = self.registry.find_dispatch(caller, request.dispatch).await?;
        self.read_page(&mut subscription, &request.options).await
    }

    pub async fn read_terminal(
        &self,
        caller: NodeRef,
        request: ReadTerminal,
    ) -> Result<TerminalRead> {
        let mut subscription = self.registry.find_worker(caller, &request.target).await?;
        self.terminals
            .read_page(&mut subscription, request.from, request.limit, clamp_wait(request.wait_ms))
            .await
    }

    /// Returns a transcript page that has only the newest message.
    pub async fn read_newest_message(&self, subscription: &mut WorkerSubscription) -> Result<Page> {
        let options = ReadOptions {
            source: SourceChoice::Transcript,
            limit: Some(1),
            ..ReadOptions::default()
        };
        self.read_page(subscription, &options).await
    }

    /// Waits until the transcript has a message, for at most `FIRST_MESSAGE_TIMEOUT`.
    pub async fn wait_for_first_message(
        &self,
        subscription: &mut WorkerSubscription,
    ) -> Result<()> {
        self.wait_for_newest_message(subscription, FIRST_MESSAGE_TIMEOUT, |_| Some(()))
            .await
            .map(drop)
    }

    /// Waits until `extract` returns a value for the newest message in an agent's transcript.
    pub async fn wait_for_newest_message<T>(
        &self,
        subscription: &mut WorkerSubscription,
        timeout: Duration,
        extract: impl Fn(&Message) -> Option<T>,
    ) -> Result<Option<T>> {
        let deadline = Instant::now() + timeout;
        while subscription.worker.is_agent()
            && !subscription.worker.pane.state.has_exited()
            && Instant::now() < deadline
        {
            if let Ok(Page { content: Content::Transcript(page), .. }) =
                self.read_newest_message(subscription).await
                && let Some(value) =
                    page.messages.parse().ok().and_then(|messages| extract(messages.last()?))
            {
                return Ok(Some(value));
            }
            // There may be no file to watch yet.
            sleep(MESSAGE_POLL_INTERVAL).await;
            subscription.refresh().await?;
        }
        Ok(None)
    }

    /// Returns the screen's text once it stops changing. A dialog is announced before it is drawn.
    pub async fn read_stable_screen(
        &self,
        subscription: &mut WorkerSubscription,
    ) -> Result<String> {
        let deadline = Instant::now() + 8 * SCREEN_POLL_INTERVAL;
        let limit = Some(SCREEN_LINE_COUNT);
        let mut read = self.terminals.read_page(subscription, None, limit, Duration::ZERO).await?;
        while !read.archived && Instant::now() < deadline {
            sleep(SCREEN_POLL_INTERVAL).await;
            let previous_lines = read.page.tail;
            read = self.terminals.read_page(subscription, None, limit, Duration::ZERO).await?;
            if read.page.tail == previous_lines && !previous_lines.is_empty() {
                break;
            }
        }
        let mut lines = read.page.tail;
        lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
        Ok(lines.join("\n").trim_matches('\n').to_owned())
    }

    async fn read_page(
        &self,
        subscription: &mut WorkerSubscription,
        options: &ReadOptions,
    ) -> Result<Page> {
        let from = match Cursor::from_read_options(options, &subscription.worker.dispatch.id)? {
            None if options.source == SourceChoice::Terminal => {
                options.from_start.then(TerminalPosition::default)
            }
            None => return self.read_first_page(subscription, options).await,
            Some(Cursor::Line(line)) => Some(TerminalPosition::at_line(line)),
            Some(Cursor::Signed(signed)) if signed.kind() == Kind::Transcript => {
                let payload = self.signer.verify_cursor(&signed)?;
                let page = self.transcripts.read_page(subscription, options, Some(payload)).await;
                return page.map_err(TranscriptReadError::into_error);
            }
            Some(Cursor::Signed(signed)) => {
                let payload: CursorPayload<TerminalPosition> =
                    self.signer.verify_cursor(&signed)?;
                payload.check_terminal(&self.signer, &subscription.worker)?;
                let page = self
                    .read_terminal_page(subscription, options, Some(payload.position.clone()))
                    .await?;
                // The worker may have been resumed during the read.
                return payload.check_terminal(&self.signer, &subscription.worker).map(|()| page);
            }
        };
        self.read_terminal_page(subscription, options, from).await
    }

    async fn read_first_page(
        &self,
        subscription: &mut WorkerSubscription,
        options: &ReadOptions,
    ) -> Result<Page> {
        match self.transcripts.read_page(subscription, options, None).await {
            Err(TranscriptReadError::Unavailable(reason, warning))
                if !options.needs_transcript() =>
            {
                let from = options.from_start.then(TerminalPosition::default);
                let mut page = self.read_terminal_page(subscription, options, from).await?;
                page.warnings.extend(warning);
                Ok(Page { fallback_reason: Some(reason), ..page })
            }
            result => result.map_err(TranscriptReadError::into_error),
        }
    }

    async fn read_terminal_page(
        &self,
        subscription: &mut WorkerSubscription,
        options: &ReadOptions,
        from: Option<TerminalPosition>,
    ) -> Result<Page> {
        let timeout = clamp_wait(if options.cursor.is_some() { options.wait_ms } else { 0 });
        let read = self.terminals.read_page(subscription, from, options.limit, timeout).await?;
        let worker = &subscription.worker;
        let source = self.signer.derive_terminal_identity(worker);
        let cursor =
            cursor::sign_position(&self.signer, worker, Kind::Terminal, &source, &read.page.next);
        Ok(cursor::build_page(worker, &source, Content::Terminal(read.page), cursor, read.warnings))
    }
}

/// Returns the semaphore that bounds the memory which terminal and transcript reads use together.
pub fn new_read_permits() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(MAX_CONCURRENT_READS))
}

const MAX_CONCURRENT_READS: usize = 8;
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(3);
const MESSAGE_POLL_INTERVAL: Duration = Duration::from_millis(10);
const SCREEN_POLL_INTERVAL: Duration = Duration::from_millis(150);
const SCREEN_LINE_COUNT: u32 = 40;

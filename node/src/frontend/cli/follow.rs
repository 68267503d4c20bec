//! `--follow`: a loop of long-polling reads.

use std::thread;
use std::time::Duration;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::message::Messages;
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::page::{Content, FallbackReason, Page, ReadOptions, SourceChoice};

use super::output::{Outcome, Output};
use super::render;
use crate::client::{self, Outage};

pub fn follow(request: WorkerRead, output: &mut Output) -> Outcome {
    // Only the first read fails if the node is unavailable. Later reads retry.
    let first = client::call(&request)?;
    let mut follower = Follower { request, output, printed_source: None, last_messages: None };
    // Resolve the label once, since it could later name another worker.
    follower.request.dispatch.name = first.dispatch_id.to_string();
    follower.run(first)
}

struct Follower<'a> {
    request: WorkerRead,
    output: &'a mut Output,
    /// The identity of the source whose heading was printed last.
    printed_source: Option<String>,
    last_messages: Option<Messages>,
}

impl Follower<'_> {
    fn run(&mut self, mut page: Page) -> Outcome {
        let requested = self.request.options.clone();
        // A worker that has just started has no transcript yet.
        let awaits_transcript = |page: &Page| {
            matches!(
                page.fallback_reason,
                Some(FallbackReason::SessionNotReported | FallbackReason::TranscriptMissing)
            )
        };
        let (mut awaiting, mut continued) = (awaits_transcript(&page), false);
        let awaited = page.segments.max(1);
        loop {
            self.print_page(&page)?;
            let segment = if let Content::Transcript(transcript) = &page.content {
                Some(transcript.segment)
            } else {
                None
            };
            let superseded = segment.is_some_and(|segment| segment < page.segments);
            let exhausted = page.is_caught_up() && (continued || segment.is_some());
            if exhausted && superseded && requested.segment.is_none() && requested.message.is_none()
            {
                self.output.print_error(&orca_protocol::cursor::source_changed_error(
                    "the worker went on in another session",
                ))?;
                (page, continued) = (self.open_segment(segment.unwrap_or_default() + 1)?, false);
                continue;
            }
            let mut candidates = (awaited..=page.segments).filter(|_| awaiting);
            if let Some(transcript) =
                candidates.find_map(|number| self.read(segment_start_options(number)).ok())
            {
                (page, awaiting, continued) = (transcript, false, false);
                continue;
            }
            if exhausted && (page.archived || superseded || requested.message.is_some()) {
                return self.finish(&page);
            }
            // Naming the segment returns its last messages even after the next segment has begun.
            let wait_ms = if awaiting { TRANSCRIPT_POLL_MS } else { LONG_POLL_MS };
            let next = ReadOptions {
                cursor: Some(page.cursor.clone()),
                segment,
                from_start: false,
                wait_ms,
                // The largest page, to keep up with fast output.
                limit: Some(u32::MAX),
                ..requested.clone()
            };
            (page, continued) = match self.read(next) {
                Err(error)
                    if matches!(
                        error.code,
                        ErrorCode::SourceChanged | ErrorCode::WorkerIdentityChanged
                    ) =>
                {
                    self.output.print_error(&error)?;
                    let cursor = if error.code == ErrorCode::SourceChanged {
                        None
                    } else {
                        self.recover_cursor(segment)?
                    };
                    let segment = if cursor.is_some() { segment } else { requested.segment };
                    (
                        self.read(ReadOptions {
                            cursor,
                            segment,
                            from_start: false,
                            ..requested.clone()
                        })?,
                        false,
                    )
                }
                page => (page?, true),
            };
        }
    }

    /// Returns the first page of segment `number`, or of the next one that has a transcript. A
    /// session's file is created only at its first prompt.
    fn open_segment(&mut self, mut number: u32) -> Result<Page> {
        loop {
            match self.read(segment_start_options(number)) {
                Err(error)
                    if error.data.reason.as_deref()
                        == Some(FallbackReason::TranscriptMissing.as_str()) =>
                {
                    let terminal = self.read(ReadOptions {
                        source: SourceChoice::Terminal,
                        limit: Some(1),
                        ..ReadOptions::default()
                    })?;
                    if number < terminal.segments {
                        number += 1;
                    } else if terminal.archived {
                        return self.read(segment_start_options(number)).or(Ok(terminal));
                    } else {
                        // Typing a prompt changes the screen, so long-poll the terminal.
                        self.read(ReadOptions {
                            cursor: Some(terminal.cursor),
                            wait_ms: TRANSCRIPT_POLL_MS,
                            ..ReadOptions::default()
                        })?;
                    }
                }
                page => return page,
            }
        }
    }

    /// Finds a new cursor just after the last printed message, to replace an invalidated one.
    fn recover_cursor(&mut self, segment: Option<u32>) -> Result<Option<String>> {
        let last_id = |messages: &Messages| Some(messages.parse().ok()?.pop()?.id);
        let Some(expected_id) = self.last_messages.as_ref().and_then(last_id) else {
            return Ok(None);
        };
        let mut cursor = None;
        loop {
            let page = self.read(ReadOptions {
                cursor,
                segment,
                limit: Some(1),
                ..ReadOptions::default()
            })?;
            match page.content {
                Content::Transcript(transcript)
                    if last_id(&transcript.messages).as_ref() == Some(&expected_id) =>
                {
                    return Ok(Some(page.cursor));
                }
                Content::Transcript(transcript) if transcript.older_cursor.is_some() => {
                    cursor = transcript.older_cursor
                }
                _ => return Ok(None),
            }
        }
    }

    /// Reads a page, and retries while either node or their connection is down.
    fn read(&mut self, options: ReadOptions) -> Result<Page> {
        self.request.options = options;
        let mut outage: Option<Outage> = None;
        loop {
            match client::call_with(
                &self.request,
                outage.as_mut().is_some_and(Outage::may_start_node),
            ) {
                Err(error) if error.is_unavailable() => {
                    outage.get_or_insert_with(|| {
                        let _ =
                            self.output.print_note(&format!("{} Waiting for it…", error.message));
                        Outage::default()
                    });
                    thread::sleep(RETRY_INTERVAL);
                }
                reply => return reply,
            }
        }
    }

    fn print_page(&mut self, page: &Page) -> Outcome {
        let new_source = self.printed_source.replace(page.source_identity.clone()).as_ref()
            != Some(&page.source_identity);
        if page.is_caught_up() && !new_source && page.warnings.is_empty() {
            return Ok(());
        }
        if let Content::Transcript(transcript) = &page.content
            && transcript.count > 0
        {
            self.last_messages = Some(transcript.messages.clone());
        }
        if self.output.json {
            return self.output.print_json(&page.json());
        }
        if new_source {
            render::print_heading(page, self.output)?;
        }
        render::print_content(page, self.output)
    }

    fn finish(&mut self, page: &Page) -> Outcome {
        if self.output.json {
            self.output.print_json(&page.json())
        } else if page.archived && !page.status.worker.is_final() {
            self.output.print_note("The worker is dormant, until an input resumes it.")
        } else if page.archived {
            self.output.print_note(&format!("The worker has ended ({}).", page.status.worker))
        } else {
            Ok(())
        }
    }
}

fn segment_start_options(segment: u32) -> ReadOptions {
    ReadOptions { segment: Some(segment), from_start: true, ..ReadOptions::default() }
}

const LONG_POLL_MS: u32 = 600_000;
/// The poll interval for a missing transcript, which can appear without any terminal output.
const TRANSCRIPT_POLL_MS: u32 = 1_000;
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

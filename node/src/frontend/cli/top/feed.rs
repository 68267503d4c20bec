//! A live view of one worker's transcript, or else of its terminal.

use std::time::Duration;

use anstyle::Style;
use orca_protocol::error::Result;
use orca_protocol::ids::DispatchId;
use orca_protocol::message::{Message, Role};
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::page::{Content, Page, ReadOptions};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Event, Events, RETRY_INTERVAL};
use crate::client;
use crate::frontend::cli::output::escape_control_characters;
use crate::frontend::cli::render;

pub type Paragraph = (Style, String);

pub enum Update {
    Newest(Result<Page>),
    Next(Page),
    Older(Option<Page>),
}

pub struct Feed {
    dispatch: DispatchId,
    events: Events,
    paragraphs: Vec<Paragraph>,
    older_cursor: Option<String>,
    /// The number of lines below the window.
    pub scroll: usize,
    width: usize,
    /// `None` while the user has scrolled up and `paragraphs` exceeds `MAX_PARAGRAPHS`.
    follower: Option<JoinHandle<()>>,
    fetcher: Option<JoinHandle<()>>,
}

impl Feed {
    pub fn open(dispatch: DispatchId, events: Events) -> Self {
        let follower = Some(tokio::spawn(follow(dispatch.clone(), events.clone())));
        Self {
            dispatch,
            events,
            paragraphs: Vec::new(),
            older_cursor: None,
            scroll: 0,
            width: 1,
            follower,
            fetcher: None,
        }
    }

    /// Restarts a feed that ended when its worker exited, since the worker may have resumed.
    pub fn restart_if_finished(&mut self) {
        if self.follower.as_ref().is_some_and(JoinHandle::is_finished) {
            *self = Self::open(self.dispatch.clone(), self.events.clone());
        }
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Newest(Ok(page)) => {
                (self.paragraphs, self.older_cursor) =
                    (format_paragraphs(&page), get_older_cursor(&page))
            }
            Update::Newest(Err(error)) if self.paragraphs.is_empty() => self
                .paragraphs
                .push((render::DIM, escape_control_characters(&error.message).into_owned())),
            Update::Newest(Err(_)) => {}
            Update::Next(page) => {
                let added = format_paragraphs(&page);
                if self.scroll > 0 {
                    self.scroll += added
                        .iter()
                        .map(|(_, text)| textwrap::wrap(text, self.width).len())
                        .sum::<usize>();
                }
                self.paragraphs.extend(added);
                if self.paragraphs.len() > MAX_PARAGRAPHS {
                    self.follower.take().inspect(JoinHandle::abort);
                }
            }
            Update::Older(page) => {
                self.paragraphs.splice(..0, page.iter().flat_map(format_paragraphs));
                (self.older_cursor, self.fetcher) =
                    (page.as_ref().and_then(get_older_cursor), None);
            }
        }
    }

    /// Returns the lines in a window of this size. Wraps only those and the lines below them.
    pub fn get_visible_lines(&mut self, width: usize, height: usize) -> Vec<Paragraph> {
        self.width = width.max(1);
        if self.scroll == 0 && self.follower.is_none() {
            self.follower = Some(tokio::spawn(follow(self.dispatch.clone(), self.events.clone())));
        }
        let wrapped = |(style, text): &Paragraph| {
            textwrap::wrap(text, self.width)
                .into_iter()
                .rev()
                .map(|line| (*style, line.into_owned()))
                .collect::<Vec<_>>()
        };
        let line_count = self.scroll.saturating_add(height);
        let mut lines: Vec<Paragraph> =
            self.paragraphs.iter().rev().flat_map(wrapped).take(line_count).collect();
        if lines.len() < line_count && self.fetcher.is_none() {
            match self.older_cursor.clone() {
                Some(cursor) => {
                    let (dispatch, events) = (self.dispatch.clone(), self.events.clone());
                    self.fetcher = Some(tokio::spawn(async move {
                        let page = read_with_retry(&dispatch, &cursor, 0).await.ok();
                        let _ = events.send(Event::Feed(dispatch, Update::Older(page).into()));
                    }));
                }
                None => self.scroll = lines.len().saturating_sub(height),
            }
        }
        lines.reverse();
        lines.truncate(height);
        lines
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.fetcher.iter().chain(&self.follower).for_each(JoinHandle::abort);
    }
}

async fn follow(dispatch: DispatchId, events: Events) {
    let send_update = |update| _ = events.send(Event::Feed(dispatch.clone(), Box::new(update)));
    loop {
        let mut page = read_page(&dispatch, None, 0).await;
        send_update(Update::Newest(page.clone()));
        while let Ok(last) = &page {
            let is_terminal = matches!(last.content, Content::Terminal(_));
            if last.archived && (is_terminal || last.is_caught_up()) {
                return;
            }
            let cursor = last.cursor.clone();
            page = read_with_retry(&dispatch, &cursor, LONG_POLL_MS).await;
            match &page {
                // Lines can be repainted and a transcript may have started, so read again.
                Ok(_) if is_terminal => break,
                Ok(next) => send_update(Update::Next(next.clone())),
                Err(_) => {}
            }
        }
        sleep(if page.is_ok() { TERMINAL_REFRESH_INTERVAL } else { 5 * RETRY_INTERVAL }).await;
    }
}

/// Reads a page, and retries while either node is unavailable.
async fn read_with_retry(dispatch: &DispatchId, cursor: &str, wait_ms: u32) -> Result<Page> {
    loop {
        match read_page(dispatch, Some(cursor.to_owned()), wait_ms).await {
            Err(error) if error.is_unavailable() => sleep(RETRY_INTERVAL).await,
            page => return page,
        }
    }
}

async fn read_page(dispatch: &DispatchId, cursor: Option<String>, wait_ms: u32) -> Result<Page> {
    client::call_async(&WorkerRead {
        dispatch: dispatch.into(),
        options: ReadOptions { cursor, wait_ms, ..ReadOptions::default() },
    })
    .await
}

fn format_paragraphs(page: &Page) -> Vec<Paragraph> {
    let all: Vec<Paragraph> = match &page.content {
        Content::Terminal(terminal) => {
            terminal.tail.iter().map(|line| (Style::new(), line.clone())).collect()
        }
        Content::Transcript(transcript) => {
            let format_message = |message: Message| {
                (message.role != Role::Tool)
                    .then(|| (render::role_style(&message), format!("[{}]", message.role)))
                    .into_iter()
                    .chain(
                        render::format_blocks(&message)
                            .map(|(style, text)| (style, text.into_owned())),
                    )
                    .chain([Paragraph::default()])
                    .collect::<Vec<_>>()
            };
            transcript
                .messages
                .parse()
                .unwrap_or_default()
                .into_iter()
                .flat_map(format_message)
                .collect()
        }
    };
    all.into_iter()
        .map(|(style, text)| (style, escape_control_characters(&text).replace('\t', "    ")))
        .collect()
}

fn get_older_cursor(page: &Page) -> Option<String> {
    if let Content::Transcript(transcript) = &page.content {
        transcript.older_cursor.clone()
    } else {
        None
    }
}

const MAX_PARAGRAPHS: usize = 5_000;
const LONG_POLL_MS: u32 = 60_000;
const TERMINAL_REFRESH_INTERVAL: Duration = Duration::from_millis(60);

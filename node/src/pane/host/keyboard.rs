//! The only path to the program's input, shared by the node, scripts and viewers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::pane::{PaneEventKind, Write, WriteIfUnchanged};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Host;
use super::draft::Draft;
use crate::platform;
use crate::util::runtime::lock;

#[derive(Default)]
pub struct Keyboard {
    /// The ids of the latest write requests, for deduplication.
    written_requests: VecDeque<u64>,
    draft: Draft,
    /// The user counts as typing until this time.
    typing_until: Option<Instant>,
    /// The value of the last `UserTyping` event.
    is_typing: bool,
}

/// Spawns the PTY writer task, so that a program that does not read its input blocks nothing else.
pub fn spawn_writer(mut writer: platform::Stream) -> mpsc::Sender<Vec<u8>> {
    let (input, mut queue) = mpsc::channel::<Vec<u8>>(MAX_QUEUED_WRITES);
    tokio::spawn(async move {
        while let Some(bytes) = queue.recv().await {
            let _ = writer.write_all(&bytes).await;
        }
    });
    input
}

/// Writes a script's keys. Like a user's, they can leave a draft.
pub(super) fn write_script_keys(host: &Host, write: Write) -> Result<()> {
    let keys = write.bytes.clone();
    if write_once(host, write)? {
        update_draft(host, &keys);
        publish_typing_state(host);
    }
    Ok(())
}

/// Writes the node's keys only if `seen` is the latest event. Returns true if they were
/// written.
pub(super) fn write_if_unchanged(
    host: &Host,
    WriteIfUnchanged { write, seen }: WriteIfUnchanged,
) -> Result<bool> {
    let request = write.request;
    let mut typed = Ok(lock(&host.keyboard).written_requests.contains(&request));
    host.events.send_if_modified(|log| {
        if typed != Ok(false) || log.last_number() != seen {
            return false;
        }
        typed = write_once(host, write);
        typed.is_ok() && {
            log.push(PaneEventKind::Typed { request });
            true
        }
    });
    typed
}

/// Writes a viewer's keys.
pub(super) async fn write_viewer_keys(host: &Arc<Host>, keys: Vec<u8>) {
    if update_draft(host, &keys) {
        let has_timer =
            lock(&host.keyboard).typing_until.replace(Instant::now() + TYPING_TIMEOUT).is_some();
        publish_typing_state(host);
        if !has_timer {
            tokio::spawn(wait_for_typing_timeout(host.clone()));
        }
    }
    let _ = host.input.send(keys).await;
}

async fn wait_for_typing_timeout(host: Arc<Host>) {
    let next = || {
        let mut keyboard = lock(&host.keyboard);
        keyboard.typing_until = keyboard.typing_until.filter(|until| *until > Instant::now());
        keyboard.typing_until
    };
    while let Some(until) = next() {
        sleep_until(until).await;
    }
    lock(&host.keyboard).draft.reset_parser();
    publish_typing_state(&host);
}

/// Returns true if `keys` has a key press for an agent. Keys pressed at a dialog leave no
/// draft.
fn update_draft(host: &Host, keys: &[u8]) -> bool {
    match host.agent {
        None => false,
        Some(_) if host.events.borrow().has_open_dialog() => Draft::default().apply_keys(keys),
        Some(_) => lock(&host.keyboard).draft.apply_keys(keys),
    }
}

fn publish_typing_state(host: &Host) {
    let mut keyboard = lock(&host.keyboard);
    let typing = keyboard.typing_until.is_some() || !keyboard.draft.is_empty();
    if std::mem::replace(&mut keyboard.is_typing, typing) != typing {
        drop(keyboard);
        host.events.send_modify(|log| log.push(PaneEventKind::UserTyping { typing }));
    }
}

/// Returns false if `request` was already written.
fn write_once(host: &Host, Write { request, bytes }: Write) -> Result<bool> {
    let written = &mut lock(&host.keyboard).written_requests;
    if written.contains(&request) {
        return Ok(false);
    }
    host.input.try_send(bytes).map_err(|_| {
        Error::new(ErrorCode::WorkerBusy, "The program is not reading its input.")
            .with_next_step("Try again once it does.")
    })?;
    written.push_front(request);
    written.truncate(MAX_REQUEST_IDS);
    Ok(true)
}

const TYPING_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_QUEUED_WRITES: usize = 64;
const MAX_REQUEST_IDS: usize = 256;

//! `orca attach`: connects this terminal to a pane.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;
use std::time::{Duration, Instant};

use clap::Args;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::ids::DispatchId;
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::attach::{
    Action, Attach as Viewer, AttachTerminal, ScreenUpdate, Size,
};
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::{NodeStatus, WorkerShow};
use orca_protocol::methods::input::ByDispatchRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, split};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::caller::Labelled;
use super::output::{Outcome, Output};
use crate::rpc::{self, Duplex};
use crate::{client, platform};

#[derive(Args)]
pub struct Attach {
    #[command(flatten)]
    worker: Labelled,
    /// Only watch: do not type or resize
    #[arg(long, short)]
    read_only: bool,
    /// The key that detaches, with Ctrl
    #[arg(long, value_name = "KEY", default_value = "]", value_parser = parse_control_key)]
    detach_key: u8,
}

enum DetachReason {
    Requested,
    Exited(i32),
    Disconnected,
}

impl Attach {
    pub fn to(dispatch: &DispatchId) -> Self {
        Self { worker: Labelled::by_id(dispatch), read_only: false, detach_key: b']' - b'@' }
    }

    pub fn run(self, output: &mut Output) -> Outcome {
        let mut dispatch = self.worker.dispatch();
        let mut name = dispatch.name.clone();
        // Resolve the label once, since it could later name another worker. This also starts the
        // node.
        let is_routed = match client::call(&WorkerShow { dispatch: dispatch.clone() }) {
            Ok(view) => {
                (dispatch.name, name) = (view.dispatch_id.to_string(), view.label.to_string());
                true
            }
            Err(error)
                if error.code == ErrorCode::DispatchNotFound && name.starts_with("term_") =>
            {
                false
            }
            Err(error) => return Err(error.into()),
        };
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            let error = Error::invalid("Attaching needs a terminal on standard input and output.");
            return Err(error
                .with_next_step("A script can use `orca read` and `orca terminal send`.")
                .into());
        }
        let attachment = Attachment {
            dispatch,
            is_routed,
            read_only: self.read_only,
            detach_key: self.detach_key,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let reason = runtime.block_on(attachment.run());
        runtime.shutdown_background();
        let exit_code = if let DetachReason::Exited(code) = reason? { Some(code) } else { None };
        output.print_result(&serde_json::json!({"exitCode": exit_code}), || match exit_code {
            Some(code) => format!("{name} has exited with code {code}."),
            None => format!("Detached from {name}."),
        })
    }
}

struct Attachment {
    dispatch: DispatchRef,
    /// If false, `dispatch.name` is a terminal handle on this node.
    is_routed: bool,
    read_only: bool,
    detach_key: u8,
}

impl Attachment {
    async fn run(&self) -> Result<DetachReason> {
        let to_error = |error| Error::runtime("use this terminal", error);
        let mut ended = pin!(platform::wait_for_session_end().map_err(to_error)?);
        let mut resizes = platform::ResizeEvents::new().map_err(to_error)?;
        let mut stream = tokio::select! {
            opened = self.open() => opened?,
            () = &mut ended => return Ok(DetachReason::Requested),
        };
        let _guard = TerminalGuard::acquire().map_err(to_error)?;
        let (typed, mut keys) = mpsc::channel(KEY_QUEUE_CAPACITY);
        let detached =
            forward_keys(platform::open_keyboard().map_err(to_error)?, self.detach_key, typed);
        let session = async {
            loop {
                match run_connection(stream, &mut keys, &mut resizes).await {
                    DetachReason::Disconnected => {}
                    reason => return Ok(reason),
                }
                // Discard keys while disconnected: the user typed them at a stale screen.
                let discard = async { while keys.recv().await.is_some() {} };
                stream = tokio::select! {
                    biased;
                    () = discard => return Ok(DetachReason::Requested),
                    opened = self.reconnect() => opened?,
                };
            }
        };
        tokio::select! {
            reason = session => reason,
            () = ended => Ok(DetachReason::Requested),
            () = detached => Ok(DetachReason::Requested),
        }
    }

    async fn open(&self) -> Result<Duplex> {
        let (dispatch, attach) = (
            self.dispatch.clone(),
            Viewer { size: get_terminal_size(), read_only: self.read_only },
        );
        if self.is_routed {
            client::open(&ByDispatchRef { dispatch, method: attach }).await
        } else {
            client::open(&AttachTerminal { handle: dispatch.name, attach }).await
        }
    }

    async fn reconnect(&self) -> Result<Duplex> {
        let key = char::from(self.detach_key + b'@');
        let _ = write_stdout(&format!(
            "\x1b[H\x1b[0;7m\x1b[K The link is down. Reconnecting… Ctrl-{key} detaches. \x1b[m"
        ));
        let mut outage = client::Outage::default();
        loop {
            match self.open().await {
                Err(error) if error.is_unavailable() => {
                    tokio::time::sleep(Duration::from_millis(200)).await
                }
                opened => return opened,
            }
            if outage.may_start_node() {
                let _ = crate::util::runtime::run_blocking(|| client::call(&NodeStatus)).await;
            }
        }
    }
}

async fn run_connection(
    stream: Duplex,
    keys: &mut Receiver<Vec<u8>>,
    resizes: &mut platform::ResizeEvents,
) -> DetachReason {
    let (updates, mut actions) = split(stream);
    let echo = EchoLatency::default();
    let receive_updates = async {
        let mut updates = BufReader::new(updates);
        loop {
            match rpc::read_frame(&mut updates, FRAME_BYTES).await.ok()?.ok()?.body().ok()? {
                ScreenUpdate::Screen(update) if write_stdout(&update).is_ok() => echo.record_echo(),
                ScreenUpdate::Screen(_) => return Some(DetachReason::Requested),
                ScreenUpdate::Exited(code) => return Some(DetachReason::Exited(code)),
            }
        }
    };
    let send_actions = async {
        let mut last_size = get_terminal_size();
        loop {
            let action = tokio::select! {
                Some(keys) = keys.recv() => Action::Keys(keys),
                () = resizes.next() => if std::mem::replace(&mut last_size, get_terminal_size()) == last_size { continue } else { Action::Resize(last_size) },
            };
            // The update stream reports why the connection ended.
            let _ = actions.write_all(Frame::item(&action).as_bytes()).await;
            echo.spin_if_fast(|| keys.is_empty()).await;
        }
    };
    tokio::select! {
        reason = receive_updates => reason.unwrap_or(DetachReason::Disconnected),
        reason = send_actions => reason,
    }
}

/// Tracks the latency of key echoes. A wake-up is a large part of a fast echo, so the process spins
/// for an echo while the previous one took less than `FAST_ECHO_LATENCY`.
#[derive(Default)]
struct EchoLatency {
    pending_since: Cell<Option<Instant>>,
    is_fast: Cell<bool>,
}

impl EchoLatency {
    async fn spin_if_fast(&self, is_idle: impl Fn() -> bool) {
        let was_answered = self.pending_since.replace(Some(Instant::now())).is_none();
        let is_due =
            || self.pending_since.get().is_some_and(|since| since.elapsed() < FAST_ECHO_LATENCY);
        while was_answered && self.is_fast.get() && is_due() && is_idle() {
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
    }

    fn record_echo(&self) {
        if let Some(since) = self.pending_since.take() {
            self.is_fast.set(since.elapsed() < FAST_ECHO_LATENCY);
        }
    }
}

/// Forwards keys until `detach_key` or end of input.
async fn forward_keys(mut keyboard: platform::Stream, detach_key: u8, keys: Sender<Vec<u8>>) {
    let (mut buffer, mut pasting) = (vec![0; 16 << 10], false);
    while let Ok(count @ 1..) = keyboard.read(&mut buffer).await {
        let read = &buffer[..count];
        let detach_index = (0..count).position(|at| {
            pasting = read[at..].starts_with(b"\x1b[200~")
                || (pasting && !read[..at].ends_with(b"\x1b[201~"));
            read[at] == detach_key && (!pasting || count == 1)
        });
        pasting &= !read.ends_with(b"\x1b[201~");
        let typed = &read[..detach_index.unwrap_or(count)];
        if !typed.is_empty() {
            let _ = keys.send(typed.to_vec()).await;
        }
        if detach_index.is_some() {
            return tokio::time::sleep(KEY_FLUSH_DELAY).await;
        }
    }
}

/// Enables raw mode and the alternate screen, and restores the terminal when dropped.
pub struct TerminalGuard {
    _escapes: platform::VirtualTerminalMode,
}

impl TerminalGuard {
    pub fn acquire() -> io::Result<Self> {
        let guard = Self { _escapes: platform::VirtualTerminalMode::begin()? };
        crossterm::terminal::enable_raw_mode()?;
        write_stdout("\x1b[?1049h").map(|()| guard)
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        let _ = write_stdout(RESET_MODES);
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

fn write_stdout(text: &str) -> io::Result<()> {
    let mut screen = io::stdout().lock();
    screen.write_all(text.as_bytes()).and_then(|()| screen.flush())
}

fn get_terminal_size() -> Size {
    let (columns, rows) = crossterm::terminal::size().unwrap_or_default();
    Size { rows, columns }
}

fn parse_control_key(text: &str) -> Result<u8, &'static str> {
    match text.to_ascii_uppercase().trim_start_matches("CTRL-").as_bytes() {
        [b'I' | b'J' | b'M' | b'['] => Err("with Ctrl, that is Tab, Enter or Esc"),
        [key @ b'A'..=b'_'] => Ok(key - b'@'),
        _ => Err("expected a letter, or one of \\ ] ^ _"),
    }
}

/// Resets each mode that a screen update can set: mouse, paste, cursor keys, keypad, cursor and
/// colours.
const RESET_MODES: &str = "\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>\x1b[0 q\x1b[?25h\x1b[m\x1b[?1049l";
const FAST_ECHO_LATENCY: Duration = Duration::from_millis(1);
const KEY_QUEUE_CAPACITY: usize = 1_024;
/// The time allowed for sending the keys that precede the detach key.
const KEY_FLUSH_DELAY: Duration = Duration::from_millis(30);

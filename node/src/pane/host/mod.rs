//! A pane host's state and its request handlers.

mod draft;
mod hook_origin;
mod keyboard;
mod viewer;

use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use orca_protocol::error::Result;
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::ProcessId;
use orca_protocol::methods::attach::Attach;
use orca_protocol::methods::pane::{
    Event, Events, Hook, HookEvent, KeepScreen, Lines, LinesReply, PaneEventKind, Snapshot, Write,
    WriteIfUnchanged,
};
use orca_protocol::status::Agent;
use portable_pty::MasterPty;
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::events::EventLog;
use super::terminal::Terminal;
use crate::platform::{self, Listener};
use crate::rpc::{self, Reply, handle_stream, handle_unary};
use crate::util::runtime::lock;
use hook_origin::HookOriginFilter;
use keyboard::Keyboard;
pub(super) use keyboard::spawn_writer;
use viewer::Viewers;

pub(super) struct Host {
    pub agent: Option<Agent>,
    pub program: ProcessId,
    pub pty: Mutex<ManuallyDrop<Box<dyn MasterPty + Send>>>,
    pub terminal: Mutex<Terminal>,
    pub output: watch::Sender<()>,
    pub events: watch::Sender<EventLog>,
    pub hook_origin: Mutex<HookOriginFilter>,
    pub input: mpsc::Sender<Vec<u8>>,
    pub keyboard: Mutex<Keyboard>,
    pub viewers: Mutex<Viewers>,
    pub exit: watch::Sender<Option<i32>>,
}

impl Host {
    pub async fn read_output(self: Arc<Self>, mut reader: platform::Stream) {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let count = match reader.read(&mut buffer).await {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return,
                Ok(count) => count,
            };
            let (replies, status_reports) = self.lock_terminal().feed(&buffer[..count]);
            if !replies.is_empty() {
                let _ = self.input.try_send(replies);
            }
            for report in status_reports {
                self.events.send_modify(|log| log.push(report));
            }
            self.output.send_replace(());
            // Yield, so that continuous output cannot starve requests.
            tokio::task::coop::consume_budget().await;
        }
    }

    pub async fn serve(self: Arc<Self>, mut listener: Listener) {
        loop {
            let Ok((stream, pid)) = listener.accept().await else {
                sleep(ACCEPT_RETRY_INTERVAL).await;
                continue;
            };
            let host = self.clone();
            tokio::spawn(rpc::serve_local(stream, move |request| async move {
                host.route_request(&request, pid).await
            }));
        }
    }

    async fn route_request(self: &Arc<Self>, request: &Frame, pid: Option<u32>) -> Reply {
        match request.tag() {
            Events::NUMBER => handle_unary(request, |events| self.handle_events(events)).await,
            Lines::NUMBER => handle_unary(request, |lines| self.handle_lines(lines)).await,
            Write::NUMBER => {
                handle_unary(request, async |write| keyboard::write_script_keys(self, write)).await
            }
            WriteIfUnchanged::NUMBER => {
                handle_unary(request, async |keys| keyboard::write_if_unchanged(self, keys)).await
            }
            Attach::NUMBER => {
                handle_stream(request, async |attach| viewer::attach(self, attach)).await
            }
            Hook::NUMBER => handle_unary(request, async |hook| self.handle_hook(hook, pid)).await,
            Snapshot::NUMBER => {
                handle_unary(request, async |Snapshot| {
                    Ok(self.lock_terminal().take_snapshot(false))
                })
                .await
            }
            KeepScreen::NUMBER => {
                self.lock_terminal().keep_screen();
                Frame::reply(&Ok(())).into()
            }
            _ => request.method_not_found().into(),
        }
    }

    async fn handle_events(&self, request: Events) -> Result<Vec<Event>> {
        self.events.send_modify(|log| log.discard_through(request.stored));
        let mut log = self.events.subscribe();
        loop {
            let events = log.borrow_and_update().get_events_after(request.seen);
            if !events.is_empty() || !request.wait || log.changed().await.is_err() {
                return Ok(events);
            }
        }
    }

    async fn handle_lines(&self, request: Lines) -> Result<LinesReply> {
        let mut output = self.output.subscribe();
        loop {
            let reply = self.lock_terminal().read_lines(&request);
            if !reply.lines.is_empty() || !request.wait || output.changed().await.is_err() {
                return Ok(reply);
            }
        }
    }

    fn handle_hook(&self, Hook { agent, report }: Hook, pid: Option<u32>) -> Result<()> {
        if self.agent != Some(agent) {
            return Ok(());
        }
        let ancestors = pid.and_then(|pid| platform::ancestors(pid, self.program));
        let own =
            ancestors.is_some_and(|ancestors| lock(&self.hook_origin).is_own_agent(ancestors));
        self.events.send_modify(|log| {
            if let Some(path) = report.transcript.as_ref().filter(|_| own) {
                log.record_transcript(path);
            }
            let may_bind = matches!(report.event, HookEvent::SessionStart | HookEvent::Prompt);
            let sizes = if may_bind { log.read_transcript_sizes() } else { Vec::new() };
            log.push(PaneEventKind::Hook { report, own, sizes });
        });
        Ok(())
    }

    pub fn lock_terminal(&self) -> MutexGuard<'_, Terminal> {
        lock(&self.terminal)
    }
}

const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(150);

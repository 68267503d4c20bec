//! The pane host process.

use std::io::{self, Write as _};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::{self, ExitCode};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use orca_protocol::error::{Error, Result};
use orca_protocol::frame::Frame;
use orca_protocol::ids::ProcessId;
use orca_protocol::methods::pane::{Event, Open, PaneArchive, PaneEventKind};
use portable_pty::{CommandBuilder, PtySize, SlavePty};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::client::write_archive;
use super::events::EventLog;
use super::host::{Host, spawn_writer};
use super::terminal::Terminal;
use crate::platform::{self, Force, Listener};

pub fn main() -> ExitCode {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
        return ExitCode::FAILURE;
    };
    runtime.block_on(async {
        let request = Frame::read(&mut io::stdin())
            .map_err(|error| Error::runtime("read the request", error));
        let pane = request.flatten().and_then(|frame| frame.body()).and_then(Pane::open);
        let reply = Frame::reply(&pane.as_ref().map(drop).map_err(Error::clone));
        // If the node has exited meanwhile, its successor finds this pane by its endpoint.
        let _ = io::stdout().write_all(reply.as_bytes()).and_then(|()| io::stdout().flush());
        match pane {
            Ok(pane) => pane.run().await,
            Err(_) => ExitCode::FAILURE,
        }
    })
}

/// A program that was started on a PTY.
struct Pane {
    request: Open,
    host: Arc<Host>,
    listener: Listener,
    /// Kept open so that output does not end when the program closes its standard streams; it can
    /// still open /dev/tty.
    pty_slave: Box<dyn SlavePty + Send>,
    exit: oneshot::Receiver<i32>,
    output_task: JoinHandle<()>,
}

impl Pane {
    fn open(mut request: Open) -> Result<Self> {
        fs::File::create_new(&request.claim)
            .map_err(|error| Error::runtime("claim the pane", error))?;
        platform::contain_descendants(&request.pane)
            .map_err(|error| Error::runtime("contain the pane", error))?;
        let size = PtySize {
            rows: Terminal::ROWS.get(),
            cols: Terminal::COLUMNS.get(),
            ..PtySize::default()
        };
        let pty = portable_pty::native_pty_system()
            .openpty(size)
            .map_err(|error| Error::runtime("open a terminal", error))?;
        // Never closed: that would send the program SIGHUP, and closing a ConPTY can block forever.
        let master = ManuallyDrop::new(pty.master);
        let (reader, writer) = platform::open_pty_streams(&**master)
            .map_err(|error| Error::runtime("use the terminal", error))?;
        let listener = Listener::bind(request.endpoint.as_ref())
            .map_err(|error| Error::runtime("listen", error))?;

        let mut command = CommandBuilder::from_argv(std::mem::take(&mut request.command));
        command.cwd(&request.working_directory);
        command.env_clear();
        std::mem::take(&mut request.environment)
            .into_iter()
            .for_each(|(name, value)| command.env(name, value));
        let child = pty.slave.spawn_command(command).map_err(|error| {
            // The library's own message can quote the whole command line, prompt included.
            let cause = error.downcast_ref::<io::Error>().map(ToString::to_string);
            Error::runtime(
                "start the program",
                cause.as_deref().unwrap_or("the system refused to run it"),
            )
        })?;

        let identify = |pid| {
            platform::process(pid).map_or(ProcessId { pid, started: 0 }, |process| process.id)
        };
        let program = identify(child.process_id().unwrap_or_default());
        let mut events = EventLog::default();
        events.push(PaneEventKind::Started { host: identify(process::id()), child: program });
        let host = Arc::new(Host {
            agent: request.agent.clone(),
            program,
            terminal: Mutex::new(Terminal::new()),
            output: watch::Sender::new(()),
            events: watch::Sender::new(events),
            hook_origin: Mutex::default(),
            input: spawn_writer(writer),
            keyboard: Mutex::default(),
            viewers: Mutex::default(),
            pty: Mutex::new(master),
            exit: watch::Sender::new(None),
        });

        let (report_exit, exit) = oneshot::channel();
        thread::spawn(move || report_exit.send(platform::wait_for_exit(child)));
        let output_ended = tokio::spawn(host.clone().read_output(reader));
        Ok(Self { request, host, listener, pty_slave: pty.slave, exit, output_task: output_ended })
    }

    async fn run(mut self) -> ExitCode {
        tokio::spawn(self.host.clone().serve(self.listener));
        tokio::spawn(forward_termination(self.host.program));
        let code = self.exit.await.unwrap_or(-1);
        drop(self.pty_slave);

        // Another process may hold the PTY open, and ConPTY never reports end of file, so also stop
        // after `OUTPUT_IDLE_TIMEOUT` without output.
        let mut output = self.host.output.subscribe();
        let output_idle =
            async { while timeout(OUTPUT_IDLE_TIMEOUT, output.changed()).await.is_ok() {} };
        tokio::select! {
            _ = &mut self.output_task => {}
            _ = timeout(DRAIN_TIMEOUT, output_idle) => {}
        }

        // The exit event is only in the archive, so the node never sees it without the final
        // output.
        let mut events = self.host.events.borrow().get_events_after(0);
        let sizes = self.host.events.borrow().read_transcript_sizes();
        events.push(Event { number: u64::MAX, kind: PaneEventKind::Exited { code, sizes } });
        let archive = PaneArchive {
            events,
            output: self.host.lock_terminal().take_snapshot(self.host.agent.is_some()),
        };
        let path = Path::new(&self.request.archive_path);
        // If the disk is full, keep serving requests and retry.
        while write_archive(path, &archive)
            .is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
        {
            sleep(Duration::from_secs(1)).await;
        }
        let _ = fs::remove_file(&self.request.endpoint);
        if self.host.exit.send(Some(code)).is_ok() {
            sleep(EXIT_NOTICE_DELAY).await;
        }
        // Skip destructors: closing a ConPTY can block forever.
        process::exit(0)
    }
}

/// On a termination signal, terminates the program instead of the host, so that its exit is
/// recorded.
async fn forward_termination(program: ProcessId) -> io::Result<()> {
    platform::wait_for_termination()?.await;
    platform::signal(program, Force::Terminate);
    sleep(DRAIN_TIMEOUT).await;
    platform::signal(program, Force::Kill);
    Ok(())
}

const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const OUTPUT_IDLE_TIMEOUT: Duration = Duration::from_millis(150);
/// The time allowed for viewers to receive the exit code.
const EXIT_NOTICE_DELAY: Duration = Duration::from_millis(200);

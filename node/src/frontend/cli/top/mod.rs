//! `orca top`: this node's Runs and their workers, live. It draws only after an event.

mod feed;
mod keys;
mod state;
mod view;

use std::future::poll_fn;
use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::event::{EnableBracketedPaste, EventStream};
use futures_core::Stream;
use orca_protocol::error::{Error, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::client::NodeStatus;
use orca_protocol::methods::input::ByDispatchRef;
use orca_protocol::methods::team::{
    Dashboard, DashboardRun, DashboardWorker, ResumeWorker, WatchDashboard,
};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::attach::TerminalGuard;
use super::output::{Outcome, Output};
use crate::{client, platform, rpc};
use state::Top;

enum Event {
    Dashboard(Dashboard),
    Disconnected,
    Feed(DispatchId, Box<feed::Update>),
    /// The outcome of an action.
    Notice(String),
    /// A draft that could not be sent, with the error message. It returns to the editor.
    SendFailed(state::Draft, String),
}

type Events = UnboundedSender<Event>;

enum Exit {
    Quit,
    /// The worker to attach to, and whether to resume it first.
    Attach(DispatchId, bool),
}

pub fn run(output: &mut Output) -> Outcome {
    if output.json {
        return output.print_json(&read_dashboard_json()?);
    }
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::invalid("`orca top` needs a terminal on standard input and output.")
            .with_next_step("A script can use `orca top --json`.")
            .into());
    }
    let node = client::call(&NodeStatus)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let shown = runtime.block_on(async {
        let (events, mut inbox) = unbounded_channel();
        tokio::spawn(watch_dashboard(events.clone()));
        let mut top = Top::new(node.name.to_string(), events);
        while let Exit::Attach(dispatch, should_resume) =
            run_event_loop(&mut top, &mut inbox).await?
        {
            top.set_open_feeds(&[]);
            let mut attached = std::pin::pin!(attach(&dispatch, should_resume));
            top.notice = loop {
                tokio::select! {
                    error_text = &mut attached => break error_text?,
                    Some(event) = inbox.recv() => top.apply(event),
                }
            };
        }
        io::Result::Ok(())
    });
    runtime.shutdown_background();
    Ok(shown?)
}

/// Returns the current dashboard, for `--json`.
fn read_dashboard_json() -> Result<Value> {
    client::call(&NodeStatus)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let to_error = |error| Error::runtime("read the list", error);
    let dashboard: Dashboard = runtime.map_err(to_error)?.block_on(async {
        rpc::read_frame(&mut client::open(&WatchDashboard).await?, FRAME_BYTES)
            .await
            .map_err(to_error)??
            .body()
    })?;
    let worker = |worker: &DashboardWorker| {
        let mut entry = json!(worker.view);
        (entry["lead"], entry["focused"], entry["unread"]) =
            (worker.is_lead.into(), worker.focused.into(), worker.unread.into());
        entry
    };
    let run = |run: &DashboardRun| json!({"runId": run.run, "title": run.title, "workers": run.workers.iter().map(worker).collect::<Value>()});
    Ok(json!({"runs": dashboard.runs.iter().map(run).collect::<Value>()}))
}

async fn run_event_loop(top: &mut Top, inbox: &mut UnboundedReceiver<Event>) -> io::Result<Exit> {
    let mut ended = std::pin::pin!(platform::wait_for_session_end()?);
    let _screen = TerminalGuard::acquire()?;
    // Otherwise pasted text would run as key bindings. Older consoles have no such mode.
    let _ = crossterm::execute!(io::stdout(), EnableBracketedPaste);
    let (mut terminal, mut keyboard) =
        (Terminal::new(CrosstermBackend::new(io::stdout()))?, EventStream::new());
    loop {
        terminal.draw(|frame| view::draw(top, frame))?;
        tokio::select! {
            () = &mut ended => return Ok(Exit::Quit),
            Some(event) = inbox.recv() => top.apply(event),
            typed = poll_fn(|context| std::pin::Pin::new(&mut keyboard).poll_next(context)) => {
                if let Some(exit) = typed.transpose()?.map_or(Some(Exit::Quit), |typed| keys::handle_input(top, typed)) {
                    return Ok(exit);
                }
            }
        }
        while let Ok(event) = inbox.try_recv() {
            top.apply(event);
        }
    }
}

/// Runs `orca attach` as a child process, so that no keyboard reader outlives it. Returns its
/// standard error.
async fn attach(dispatch: &DispatchId, should_resume: bool) -> io::Result<String> {
    if should_resume
        && let Err(error) =
            client::call_async(&ByDispatchRef { dispatch: dispatch.into(), method: ResumeWorker })
                .await
    {
        return Ok(error.message);
    }
    let mut command = tokio::process::Command::new(platform::get_executable_path()?);
    command
        .args(client::get_forward_target().map(|node| format!("--environment={node}")))
        .args(["attach", dispatch.as_str()]);
    let ended = command.stderr(std::process::Stdio::piped()).spawn()?.wait_with_output().await?;
    Ok(String::from_utf8_lossy(&ended.stderr).replace('\n', " "))
}

async fn watch_dashboard(events: Events) {
    let mut outage = client::Outage::default();
    loop {
        if let Ok(mut dashboards) = client::open(&WatchDashboard).await {
            while let Ok(Ok(dashboard)) = rpc::read_frame(&mut dashboards, FRAME_BYTES)
                .await
                .map(|frame| -> Result<_> { frame?.body() })
            {
                let _ = events.send(Event::Dashboard(dashboard));
            }
            let _ = events.send(Event::Disconnected);
            outage = client::Outage::default();
        } else if outage.may_start_node() {
            let _ = crate::util::runtime::run_blocking(|| client::call(&NodeStatus)).await;
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

const RETRY_INTERVAL: Duration = Duration::from_millis(200);

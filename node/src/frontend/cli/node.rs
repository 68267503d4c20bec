//! `serve`, `status`, `shutdown` and `prune`.

use std::io::Write;

use clap::Args;
use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::methods::client::{NodeInfo, NodeStatus, Prune, Pruned, Shutdown, ShuttingDown};
use serde_json::json;

use super::mesh::NetworkFlags;
use super::name::format_invocation;
use super::output::{Failure, Outcome, Output};
use crate::client;
use crate::config::paths::Layout;
use crate::daemon::{self, StartMode};

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    network: NetworkFlags,
    /// Serve only terminal pages, like a node without structured reads
    #[arg(long)]
    terminal_only: bool,
    /// Report the start-up result as a frame on standard output, for the command that spawned this
    /// one
    #[arg(long, hide = true)]
    background: bool,
}

impl Serve {
    pub fn run(self, output: &mut Output) -> Outcome {
        let Self { network, terminal_only, background } = self;
        let options = daemon::Options {
            layout: Layout::from_environment()?,
            network: network.into(),
            start_mode: if background { StartMode::Background } else { StartMode::Foreground },
            terminal_only,
        };
        if !background {
            return Ok(daemon::run(options, |info| _ = print_node_info(&info, output))?);
        }
        let mut report = |outcome: Result<()>| {
            _ = output
                .out
                .write_all(Frame::reply(&outcome).as_bytes())
                .and_then(|()| output.out.flush())
        };
        daemon::run(options, |_| report(Ok(()))).map_err(|error| {
            report(Err(error));
            Failure::UNSATISFIED
        })
    }
}

pub fn print_status(output: &mut Output) -> Outcome {
    print_node_info(&client::call_running(&NodeStatus)?, output)
}

pub fn shutdown(all: bool, output: &mut Output) -> Outcome {
    let layout = Layout::from_environment()?;
    let request = Shutdown { all };
    let reply = match client::call_running(&request) {
        // Workers outlive their node, and only a node can stop them.
        Err(error)
            if error.code == ErrorCode::RuntimeUnavailable
                && all
                && !layout.list_panes().is_empty() =>
        {
            client::call_with(&request, true)
        }
        reply => reply,
    };
    let ShuttingDown { stopped_workers, live_workers } = match reply {
        Err(error) if error.code == ErrorCode::RuntimeUnavailable && layout.is_unlocked() => {
            return output
                .print_result(&json!({"wasRunning": false}), || "No node is running.".to_owned());
        }
        reply => reply?,
    };
    if !client::is_forwarding() {
        client::wait_for_exit(&layout);
    }
    let result =
        json!({"wasRunning": true, "stoppedWorkers": stopped_workers, "liveWorkers": live_workers});
    let (node, orca) =
        (client::get_forward_target().map_or("The node", String::as_str), format_invocation());
    output.print_result(&result, || match (stopped_workers, live_workers) {
        (0, 0) => format!("{node} has stopped."),
        (stopped, 0) => format!("{node} and its {stopped} worker(s) have stopped."),
        (_, live) => format!(
            "{node} has stopped. {live} worker(s) keep running; `{orca} shutdown --all` stops them."
        ),
    })
}

fn print_node_info(info: &NodeInfo, output: &mut Output) -> Outcome {
    let mut runtime = json!(info);
    runtime["state"] = json!("ready");
    runtime["reachable"] = json!(true);
    output.print_result(&json!({"runtime": runtime}), || {
        let port = info.listen.as_ref().map_or("no port open".to_owned(), |address| format!("listening on UDP {address}"));
        let NodeInfo { name, pid, version, members, live_workers, .. } = info;
        format!("Node {name} is running: Orca {version}, pid {pid}, {port}, {members} member(s), {live_workers} live worker(s).")
    })
}

pub fn prune(days: u32, output: &mut Output) -> Outcome {
    let pruned = client::call(&Prune { days })?;
    let Pruned { dispatches, tasks, messages, workers } = pruned;
    output.print_result(&pruned, || format!("Deleted {dispatches} Dispatch(es), {tasks} Task(s), {messages} message(s), and the records of {workers} worker(s) that ran here."))
}

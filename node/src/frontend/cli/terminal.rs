//! `orca terminal …`

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use orca_protocol::cursor;
use orca_protocol::error::{Error, Result};
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::{TerminalSend, TerminalWait};
use orca_protocol::methods::worker::{
    Condition, Keys, ListTerminals, ReadTerminal, Send, Stop, Target, Wait, Waited, WorkerView,
};
use orca_protocol::page::TerminalPosition;
use orca_protocol::status::{Agent, WorkerState};
use serde_json::json;

use super::caller::RunChoice;
use super::output::{Failure, Outcome, Output};
use super::progress::while_waiting;
use super::table::format_table;
use crate::client;
use crate::util::random;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List this node's live terminals, whoever started them
    List,
    /// Read a terminal on this node
    Read {
        #[command(flatten)]
        handle: Handle,
        /// The number of the first line, from an earlier read's nextCursor
        #[arg(long, value_name = "N")]
        cursor: Option<String>,
        /// Lines (120 by default, 2,000 at most)
        #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
        limit: Option<u32>,
    },
    /// Type into a terminal, exactly as given
    #[command(group = ArgGroup::new("keys").required(true).multiple(true))]
    Send {
        #[command(flatten)]
        selector: TerminalSelector,
        /// What to type; control characters act as keys
        #[arg(long, group = "keys", allow_hyphen_values = true)]
        text: Option<String>,
        /// Press Enter after it
        #[arg(long, group = "keys")]
        enter: bool,
        /// Press Esc for an agent, or Ctrl-C for a command
        #[arg(long, group = "keys")]
        interrupt: bool,
    },
    /// Wait until a terminal's program exits, or its agent's turn is over
    Wait {
        #[command(flatten)]
        selector: TerminalSelector,
        /// What to wait for
        #[arg(long = "for", value_enum)]
        condition: ConditionArg,
        /// How long to wait
        #[arg(long, value_name = "MS", default_value_t = 300_000)]
        timeout_ms: u32,
    },
    /// Close a terminal on this node, ending everything that it started
    Close(Handle),
}

#[derive(Args)]
pub struct Handle {
    /// The terminal's handle
    #[arg(long, value_name = "HANDLE")]
    terminal: String,
}

#[derive(Args)]
#[command(group = ArgGroup::new("where").required(true))]
pub struct TerminalSelector {
    /// A terminal on this node
    #[arg(long, group = "where", value_name = "HANDLE")]
    terminal: Option<String>,
    /// A worker on any node
    #[arg(long, group = "where", value_name = "ID-OR-LABEL")]
    dispatch: Option<String>,
    #[command(flatten)]
    run: RunChoice,
}

impl TerminalSelector {
    fn call<T>(
        self,
        local: impl FnOnce(Target) -> Result<T>,
        routed: impl FnOnce(DispatchRef) -> Result<T>,
    ) -> Result<T> {
        match self.dispatch {
            Some(name) => routed(self.run.dispatch(name)),
            None => local(Target::Terminal(self.terminal.unwrap_or_default())),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ConditionArg {
    Exit,
    TuiIdle,
}

impl Command {
    pub fn run(self, output: &mut Output) -> Outcome {
        match self {
            Self::List => list_terminals(output),
            Self::Read { handle, cursor, limit } => {
                let line: Option<u64> = cursor
                    .map(|text| text.parse().map_err(|_| cursor::invalid_error()))
                    .transpose()?;
                let (target, from) =
                    (Target::Terminal(handle.terminal), line.map(TerminalPosition::at_line));
                let read = client::call(&ReadTerminal { target, from, limit, wait_ms: 0 })?;
                let result = json!({"terminal": read.page.json(&read.status.terminal), "warnings": read.warnings});
                output.print_result(&result, || read.page.tail.join("\n"))?;
                let warnings = read.warnings.iter().map(|warning| format!("Warning: {warning}"));
                let next = format!("Next: --cursor {}", read.page.next.line);
                let is_text = !output.json;
                warnings
                    .chain([next])
                    .filter(|_| is_text)
                    .try_for_each(|note| output.print_note(&note))
            }
            Self::Send { selector, text, enter, interrupt } => {
                let keys = Keys { text: text.unwrap_or_default(), enter, interrupt };
                let sent = selector.call(
                    |target| {
                        client::call(&Send {
                            target,
                            request: random::generate_u64(),
                            keys: keys.clone(),
                        })
                    },
                    |dispatch| client::call(&TerminalSend { dispatch, keys: keys.clone() }),
                )?;
                output.print_result(&json!({"send": sent}), || {
                    format!("Sent {} byte(s) to {}.", sent.bytes_written, sent.handle)
                })
            }
            Self::Wait { selector, condition, timeout_ms } => {
                let condition = match condition {
                    ConditionArg::Exit => Condition::Exit,
                    ConditionArg::TuiIdle => Condition::TuiIdle,
                };
                let waited = while_waiting("the terminal", || {
                    selector.call(
                        |target| client::call(&Wait { target, condition, timeout_ms }),
                        |dispatch| client::call(&TerminalWait { dispatch, condition, timeout_ms }),
                    )
                })?;
                print_wait_result(&waited, condition, output)
            }
            Self::Close(Handle { terminal }) => {
                let closed = client::call(&Stop { target: Target::Terminal(terminal) })?;
                if closed.worker.status.worker == WorkerState::StopUnknown {
                    return Err(Error::runtime(
                        "close the terminal",
                        "some of its processes could not be ended",
                    )
                    .into());
                }
                let handle = &closed.worker.terminal;
                output.print_result(
                    &json!({"close": {"handle": handle, "ptyKilled": !closed.already_settled}}),
                    || format!("Closed {handle}."),
                )
            }
        }
    }
}

fn list_terminals(output: &mut Output) -> Outcome {
    let workers = client::call(&ListTerminals)?;
    let entry = |worker: &WorkerView| json!({"handle": worker.terminal, "label": worker.label, "dispatchId": worker.dispatch, "agent": worker.agent, "worktreePath": worker.working_directory, "status": worker.status});
    let result = json!({"terminals": workers.iter().map(entry).collect::<Vec<_>>(), "totalCount": workers.len(), "truncated": false});
    let row = |worker: &WorkerView| {
        let program = worker.agent.as_ref().map_or("command", Agent::as_str).to_owned();
        let state = if worker.agent.is_some() {
            worker.status.agent.to_string()
        } else {
            worker.status.terminal.to_string()
        };
        [
            worker.terminal.to_string(),
            worker.label.to_string(),
            program,
            state,
            worker.working_directory.clone(),
        ]
    };
    output.print_result(&result, || {
        if workers.is_empty() {
            "No live terminals on this node.".to_owned()
        } else {
            format_table(
                ["HANDLE", "LABEL", "AGENT", "STATE", "DIRECTORY"],
                workers.iter().map(row),
            )
        }
    })
}

fn print_wait_result(
    Waited { satisfied, worker }: &Waited,
    condition: Condition,
    output: &mut Output,
) -> Outcome {
    let wait = json!({
        "handle": worker.terminal,
        "condition": condition,
        "satisfied": satisfied,
        "status": worker.status.terminal,
        "agent": worker.status.agent,
        "exitCode": worker.exit_code,
        "blockedReason": worker.waiting_on,
    });
    output.print_result(&json!({"wait": wait}), || {
        match (worker.exit_code, &worker.waiting_on) {
            (Some(code), _) => format!("{} exited with code {code}.", worker.label),
            (_, Some(dialog)) => format!("{} is blocked: {dialog}", worker.label),
            _ if *satisfied => format!("{} is {}.", worker.label, worker.status.agent),
            _ if worker.status.worker.is_final() => {
                format!("{} has ended ({}).", worker.label, worker.status.worker)
            }
            _ if worker.agent.is_none() => {
                format!("Timed out: {} is a command, and is still running.", worker.label)
            }
            _ => format!("Timed out: {} is still running ({}).", worker.label, worker.status.agent),
        }
    })?;
    if *satisfied { Ok(()) } else { Err(Failure::UNSATISFIED) }
}

//! `orca wait`.

use std::time::{Duration, Instant};

use clap::Args;
use orca_protocol::methods::client::DispatchView;
use orca_protocol::methods::input::{WaitCondition, WaitForWorker, WorkerWait};
use orca_protocol::status::WorkerState;
use serde_json::json;

use super::caller::RunChoice;
use super::name::ORCA;
use super::output::{Failure, Outcome, Output};
use super::progress::while_waiting;
use super::values::one_of;
use crate::client::{self, Outage};

#[derive(Args)]
pub struct Wait {
    /// Labels or Dispatch ids [default: every worker of the Run that has not reported or ended]
    workers: Vec<String>,
    /// Return when any one of the workers meets the condition
    #[arg(long)]
    any: bool,
    /// Return when all the workers meet the condition; this is the default
    #[arg(long, conflicts_with = "any")]
    all: bool,
    /// The states to wait for; `idle` and `done` then end the wait only if they are listed
    #[arg(long = "for", value_name = "STATES", value_delimiter = ',', value_parser = one_of::<WaitCondition>(WaitCondition::NAMES))]
    until: Vec<WaitCondition>,
    /// How long to wait
    #[arg(long, value_name = "MS", default_value_t = 3_600_000)]
    timeout_ms: u32,
    #[command(flatten)]
    run: RunChoice,
}

impl Wait {
    pub fn run(self, output: &mut Output) -> Outcome {
        let Self { mut workers, any, until, timeout_ms, run, .. } = self;
        let coordinator = run.coordinator();
        if workers.is_empty() {
            // Resolve the set once, so that a retry after a node restart still includes workers
            // that have ended.
            let wait = WaitForWorker { until: Vec::new(), timeout_ms: 0 };
            let open = client::call(&WorkerWait {
                coordinator: coordinator.clone(),
                workers: Vec::new(),
                any,
                wait,
            })?;
            workers.extend(open.workers.iter().map(|(_, view)| view.dispatch_id.to_string()));
        }
        let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
        let request = |timeout_ms| {
            let wait = WaitForWorker { until: until.clone(), timeout_ms };
            WorkerWait { coordinator: coordinator.clone(), workers: workers.clone(), any, wait }
        };
        let ended = while_waiting(&format!("{} worker(s)", workers.len()), || {
            Outage::long_poll(deadline, request)
        })?;
        let entry = |(condition, view): &(Option<WaitCondition>, DispatchView)| {
            let mut entry = json!(view);
            entry["rest"] = json!(condition);
            entry
        };
        let result = json!({"timedOut": ended.timed_out, "workers": ended.workers.iter().map(entry).collect::<Vec<_>>()});
        output.print_result(&result, || {
            if ended.workers.is_empty() {
                "No worker of this Run is at work.".to_owned()
            } else {
                ended
                    .workers
                    .iter()
                    .map(|(condition, view)| format_worker(condition.as_ref(), view))
                    .collect::<Vec<_>>()
                    .join("\n")
            }
        })?;
        let code =
            |(condition, view): &(Option<WaitCondition>, DispatchView)| match condition.as_ref()? {
                WaitCondition::Done if view.state != WorkerState::Succeeded => Some(FAILED),
                condition if until.contains(condition) => None,
                WaitCondition::Blocked | WaitCondition::Asking => Some(NEEDS_USER),
                WaitCondition::Idle | WaitCondition::Done => None,
                _ => Some(FAILED),
            };
        let codes =
            ended.workers.iter().filter_map(code).chain(ended.timed_out.then_some(TIMED_OUT));
        codes.min().map_or(Ok(()), |code| Err(Failure::Exit(code)))
    }
}

fn format_worker(condition: Option<&WaitCondition>, view: &DispatchView) -> String {
    let label = &view.label;
    let cause = view.last_error.as_ref().map(|cause| format!(" {cause}")).unwrap_or_default();
    match condition {
        None if view.stale => format!("{label}'s node does not answer."),
        None if view.agent.is_none() => format!("{label} is still {}.", view.state),
        None if view.queued_inputs == 0 => format!("{label} is {}.", view.status.agent),
        None => format!(
            "{label} is {}, with {} input(s) waiting. `{ORCA} queue list {label}` says what for.",
            view.status.agent, view.queued_inputs
        ),
        Some(WaitCondition::Done) => format!("{label} is done: {}.{cause}", view.state),
        Some(WaitCondition::Blocked) => {
            let dialog = view.waiting_on_human.as_deref().unwrap_or("a dialog");
            format!("{label} is blocked: {dialog}. Answer with `{ORCA} attach {label}`.")
        }
        Some(WaitCondition::Asking) => {
            format!("{label} has a question. See `{ORCA} orchestration check`.")
        }
        Some(WaitCondition::Error) => format!("{label}'s turn ended in an error.{cause}"),
        Some(WaitCondition::Exited) => format!("{label} has ended ({}).{cause}", view.state),
        Some(condition) => format!("{label} is {condition}."),
    }
}

const TIMED_OUT: u8 = 2;
const NEEDS_USER: u8 = 3;
const FAILED: u8 = 4;

pub const EXIT_CODES: &str = "Exit codes:
  0  idle, done with success, or a state named with --for
  1  the command itself failed
  2  timed out
  3  a worker is blocked or asking, which ends the wait at once
  4  a worker reported failure, ended without a report, or met an error";

//! Showing, listing, stopping, releasing and abandoning workers.

use clap::Args;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::{DispatchView, WorkerList, WorkerShow, WorkerStop};
use orca_protocol::methods::input::{Abandon, ByDispatchRef, Release, ReleaseState, Released};
use orca_protocol::status::{Agent, TerminalState, WorkerState};
use serde_json::json;

use super::caller::RunChoice;
use super::mutation::Retry;
use super::name::ORCA;
use super::output::{Failure, Outcome, Output, format_age};
use super::table::{format_cursor_footer, format_table};
use crate::client;

#[derive(Args)]
pub struct List {
    /// List every Run's workers, not only this Run's
    #[arg(long, short)]
    all: bool,
    /// The maximum number to list, newest first
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Continue from an earlier list's nextCursor
    #[arg(long, value_parser = |text: &str| DispatchId::try_from(text.to_owned()))]
    cursor: Option<DispatchId>,
    #[command(flatten)]
    run: RunChoice,
}

impl List {
    pub fn run(self, output: &mut Output) -> Outcome {
        let Self { all, limit, cursor, run } = self;
        let list =
            client::call(&WorkerList { coordinator: run.coordinator(), all, limit, cursor })?;
        output.print_result(&list, || {
            if list.workers.is_empty() {
                return format!("No workers. Start one with `{ORCA} start`.");
            }
            let row = |view: &DispatchView| {
                let agent = view.agent.as_ref().map_or("command", Agent::as_str).to_owned();
                [
                    view.label.to_string(),
                    view.node.clone(),
                    agent,
                    state(view),
                    format_age(view.created_at),
                    view.dispatch_id.to_string(),
                ]
            };
            format_table(
                ["LABEL", "NODE", "AGENT", "STATE", "STARTED", "DISPATCH"],
                list.workers.iter().map(row),
            ) + &format_cursor_footer(list.next_cursor.as_ref())
        })
    }
}

pub fn show(dispatch: DispatchRef, output: &mut Output) -> Outcome {
    let view = client::call(&WorkerShow { dispatch })?;
    output.print_result(&view, || format_details(&view))
}

pub fn stop(dispatch: DispatchRef, retry: Retry, output: &mut Output) -> Outcome {
    let stop = retry.call(WorkerStop { dispatch })?;
    stop.print(output, |stop| {
        match (&stop.state, stop.already_settled && stop.process_action == "none") {
            (WorkerState::StopUnknown, _) => {
                format!("Some of {}'s processes could not be ended. Try again.", stop.label)
            }
            (state, true) => format!(
                "{} had already ended ({state}), and nothing of that Task is running.",
                stop.label
            ),
            (_, false) => format!("Stopped {}.", stop.label),
        }
    })?;
    if stop.result.state == WorkerState::StopUnknown { Err(Failure::UNSATISFIED) } else { Ok(()) }
}

pub fn release(dispatch: DispatchRef, retry: Retry, output: &mut Output) -> Outcome {
    let release = retry.call(ByDispatchRef { dispatch, method: Release })?;
    let Released { state, reason, worktree, worker } = release.result.clone();
    let label = &worker.label;
    let result = json!({"dispatchId": worker.dispatch, "label": label, "state": state, "reason": reason, "worktree": worktree});
    let worktree_note = worktree.map_or(String::new(), |cleanup| match cleanup.retained_reason {
        Some(reason) => format!("\nIts worktree {} was kept. It holds {reason}.", cleanup.path),
        None => "\nIts worktree was removed.".to_owned(),
    });
    release.map(|_| result).print(output, |_| match (&state, &reason) {
        (_, Some(reason)) => {
            format!("{label} was not released: {reason}. `{ORCA} stop {label}` ends it regardless.")
        }
        (ReleaseState::Unknown, _) => {
            format!("Some of {label}'s processes could not be ended. Try again.")
        }
        _ if worker.agent.is_some() => {
            format!("{label} is released. `{ORCA} send {label}` resumes its conversation.")
        }
        _ => format!("{label} is released."),
    } + &worktree_note)?;
    match state {
        ReleaseState::Released | ReleaseState::AlreadyReleased => Ok(()),
        _ => Err(Failure::UNSATISFIED),
    }
}

pub fn abandon(dispatch: DispatchRef, retry: Retry, output: &mut Output) -> Outcome {
    retry.call(ByDispatchRef { dispatch, method: Abandon })?.print(output, |receipt| {
        if receipt.already_settled {
            format!("{} had already ended ({}).", receipt.label, receipt.state)
        } else {
            format!(
                "Abandoned {0}. Its process may still be at work; `{ORCA} stop {0}` ends it.",
                receipt.label
            )
        }
    })
}

fn state(view: &DispatchView) -> String {
    let DispatchView { state, status, .. } = view;
    let is_live = !state.is_final() || status.terminal == TerminalState::Running;
    let notes = [
        view.stale.then(|| "stale".to_owned()),
        (view.agent.is_some() && is_live && !view.stale && state.as_str() != status.agent.as_str())
            .then(|| status.agent.to_string()),
        (!view.open_questions.is_empty()).then(|| "asking".to_owned()),
        (view.queued_inputs > 0).then(|| format!("{} queued", view.queued_inputs)),
    ];
    match notes.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        notes if notes.is_empty() => state.to_string(),
        notes => format!("{state} ({notes})"),
    }
}

fn format_details(view: &DispatchView) -> String {
    let fields = [
        ("Worker", Some(format!("{} on {}", view.label, view.node))),
        ("State", Some(state(view))),
        (
            "Stale",
            view.stale.then(|| "its node does not answer; this is what was last heard".to_owned()),
        ),
        ("Doing", view.status.activity.clone()),
        ("Waiting for", view.waiting_on_human.clone()),
        (
            "Heartbeat",
            view.heartbeat.as_ref().map(|heartbeat| {
                format!(
                    "{} {}",
                    format_age(heartbeat.at),
                    heartbeat.phase.as_deref().unwrap_or_default()
                )
            }),
        ),
        ("Error", view.last_error.clone()),
        (
            "Agent",
            view.agent.as_ref().map(|agent| format!("{agent}, {} session(s)", view.segments)),
        ),
        ("Directory", view.workspace.clone()),
        ("Terminal", view.terminal.as_ref().map(ToString::to_string)),
        ("Dispatch", Some(format!("{}, {}, {}", view.dispatch_id, view.task_id, view.run_id))),
        ("Started", Some(format_age(view.created_at))),
    ];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{:13}{}", format!("{name}:"), value?)))
        .collect::<Vec<_>>()
        .join("\n")
}

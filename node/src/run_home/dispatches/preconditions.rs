//! Whether a start may go ahead.

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::mail::check_text;
use orca_protocol::methods::client::{TaskToStart, WorkerStart};
use orca_protocol::methods::runs::{TaskReceipt, TaskStatus};
use orca_protocol::methods::worker::Workload;
use rusqlite::Connection;

use super::lookup::get_dispatch;
use crate::run_home::runs::{find_or_create_run, find_run};
use crate::run_home::tasks::{create_task, get_own_task};
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::{StoreResult, tasks};

/// The earlier Dispatches that a start depends on.
pub(super) struct RelatedDispatches {
    /// The Dispatch whose worker the start reuses.
    pub(super) reused: Option<DispatchRecord>,
    /// The one with the same label and the retried one. Each must have ended, which the Run home
    /// may not have heard yet.
    pub(super) predecessors: Vec<DispatchRecord>,
}

pub(super) fn find_related_dispatches(
    db: &Connection,
    start: &WorkerStart,
) -> StoreResult<RelatedDispatches> {
    let mut predecessors = Vec::new();
    if let Some((run, label)) = find_run(db, &start.coordinator)?.zip(start.label.as_ref()) {
        predecessors.extend(dispatches::find_by_label(db, label.as_str(), &run)?);
    }
    if let TaskToStart::Existing { retry_of: Some(name), .. } = &start.task {
        predecessors.push(get_dispatch(db, &start.coordinator, name)?);
    }
    let reused = match &start.workload {
        Workload::Reuse { terminal, .. } => dispatches::find_by_terminal(db, terminal.as_str())?,
        _ => None,
    };
    Ok(RelatedDispatches { reused, predecessors })
}

/// Creates or finds the start's Task, and fails unless it can be dispatched now.
pub(super) fn prepare_task(db: &Connection, start: &WorkerStart) -> StoreResult<TaskReceipt> {
    let coordinator = &start.coordinator;
    let (task, retried) = match &start.task {
        TaskToStart::New(details) => {
            let spec = start.workload.spec();
            let is_command = matches!(start.workload, Workload::Command(_));
            check_text(if is_command { "The command" } else { "The task" }, spec)?;
            (create_task(db, &find_or_create_run(db, coordinator)?, spec, details)?, None)
        }
        TaskToStart::Existing { task, retry_of } => {
            let retried =
                retry_of.as_ref().map(|name| get_dispatch(db, coordinator, name)).transpose()?;
            let id = task.as_deref().or(retried.as_ref().map(|record| record.task.as_str()));
            (get_own_task(db, coordinator, id.unwrap_or_default())?, retried)
        }
    };
    check_task_is_startable(db, &task, retried.as_ref()).map(|()| task)
}

/// Fails if a Dispatch of the same Run has `record`'s label and has not ended, unless `workload`
/// reuses its worker.
pub fn check_label_is_free(
    db: &Connection,
    record: &DispatchRecord,
    workload: &Workload,
) -> StoreResult<()> {
    let label = &record.label;
    let is_reused = |other: &DispatchRecord| match (workload, &other.worker) {
        (Workload::Reuse { terminal, .. }, Some(worker)) => worker.terminal == *terminal,
        _ => false,
    };
    match dispatches::find_by_label(db, label.as_str(), &record.run)? {
        Some(other) if !other.state.is_final() && !is_reused(&other) => {
            let message =
                format!("The worker labelled {label} ({}) has not ended.", other.dispatch);
            Err(Error::new(ErrorCode::LabelInUse, message)
                .with_next_step(format!("Choose another --label, or `orca stop {label}`."))
                .into())
        }
        _ => Ok(()),
    }
}

fn check_task_is_startable(
    db: &Connection,
    task: &TaskReceipt,
    retried: Option<&DispatchRecord>,
) -> StoreResult<()> {
    let refuse = |cause: String, next_step: &str| {
        Err(Error::new(ErrorCode::TaskNotStartable, format!("The Task cannot start: {cause}."))
            .with_next_step(next_step)
            .into())
    };
    let unmet = tasks::list_unmet_dependencies(db, &task.task_id)?;
    if !unmet.is_empty() {
        return refuse(format!("it depends on {}", unmet.join(", ")), "Complete those first.");
    }
    let status = &task.status;
    match (dispatches::find_latest(db, &task.task_id)?, retried, status) {
        (Some(latest), ..) if !latest.state.is_final() => refuse(
            format!("{} is still on it", latest.label),
            &format!("Stop or abandon {} first.", latest.dispatch),
        ),
        (_, None, TaskStatus::Ready) => Ok(()),
        (Some(latest), Some(retried), TaskStatus::Failed | TaskStatus::Blocked)
            if latest.dispatch == retried.dispatch =>
        {
            Ok(())
        }
        (Some(latest), _, TaskStatus::Failed | TaskStatus::Blocked) => refuse(
            format!("it is {status}"),
            &format!("Try it again with --retry-of {}.", latest.dispatch),
        ),
        _ => refuse(
            format!("it is {status}"),
            "Start a `ready` Task without --retry-of; task-update can make it one.",
        ),
    }
}

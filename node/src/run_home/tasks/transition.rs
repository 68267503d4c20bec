//! How a Task's status follows its latest Dispatch. `pending` and `ready` follow its dependencies.

use orca_protocol::mail::Outcome;
use orca_protocol::methods::runs::TaskStatus;
use orca_protocol::status::WorkerState;

pub(in crate::run_home) enum TaskEvent<'a> {
    /// A Dispatch was recorded for the Task.
    Started,
    /// That Dispatch was refused and deleted. The state is that of the Dispatch that it retried.
    StartDiscarded(Option<&'a WorkerState>),
    DispatchChanged(&'a WorkerState),
    /// A `worker_done` has arrived.
    Reported(Outcome),
}

/// Returns the Task's next status, or `None` if `event` leaves it as it is.
pub(super) fn get_next_status(status: &TaskStatus, event: &TaskEvent<'_>) -> Option<TaskStatus> {
    match (event, status) {
        (TaskEvent::Started, _) => Some(TaskStatus::Dispatched),
        (TaskEvent::StartDiscarded(None), _) => Some(TaskStatus::Ready),
        (TaskEvent::StartDiscarded(Some(state)), _)
        | (TaskEvent::DispatchChanged(state), TaskStatus::Dispatched) => {
            Some(to_task_status(state))
        }
        (
            TaskEvent::DispatchChanged(WorkerState::Starting | WorkerState::Running),
            TaskStatus::Failed | TaskStatus::Blocked,
        ) => Some(TaskStatus::Dispatched),
        // The coordinator has moved the Task since.
        (TaskEvent::DispatchChanged(_), _) => None,
        (TaskEvent::Reported(Outcome::Succeeded), _) => Some(TaskStatus::Completed),
        (TaskEvent::Reported(Outcome::Failed), _) => Some(TaskStatus::Failed),
    }
}

/// Only a report completes a Task, so `Succeeded` alone leaves it dispatched.
fn to_task_status(state: &WorkerState) -> TaskStatus {
    match state {
        WorkerState::Failed => TaskStatus::Failed,
        WorkerState::Stopped | WorkerState::StopUnknown | WorkerState::Abandoned => {
            TaskStatus::Blocked
        }
        _ => TaskStatus::Dispatched,
    }
}

#[cfg(test)]
mod tests {
    use TaskStatus::{Blocked, Completed, Dispatched, Failed, Ready};

    use super::*;

    #[test]
    fn a_dispatch_moves_its_task_unless_the_coordinator_has() {
        for (status, state, expected) in [
            (Dispatched, WorkerState::Succeeded, Some(Dispatched)),
            (Dispatched, WorkerState::Failed, Some(Failed)),
            (Dispatched, WorkerState::Stopped, Some(Blocked)),
            (Blocked, WorkerState::Running, Some(Dispatched)),
            (Completed, WorkerState::Running, None),
            (Ready, WorkerState::Failed, None),
        ] {
            let next = get_next_status(&status, &TaskEvent::DispatchChanged(&state));
            assert_eq!(next, expected, "{status} with a Dispatch that is {state}");
        }
    }
}

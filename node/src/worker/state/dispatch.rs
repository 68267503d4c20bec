//! The state that lasts for one Dispatch, across resumes.

use orca_protocol::ids::{DispatchId, MessageId, Name, ProcessId, RunId, TaskId};
use orca_protocol::mail::Outcome;
use orca_protocol::methods::worker::{Heartbeat, Launch};
use orca_protocol::status::WorkerState;

use super::input_queue::InputQueue;
use super::session_binding::SessionBinding;

#[derive(Clone, Debug, PartialEq)]
pub struct Dispatch {
    pub id: DispatchId,
    pub task: TaskId,
    pub run: RunId,
    pub label: Name,
    pub state: DispatchState,
    pub binding: SessionBinding,
    pub queue: InputQueue,
    pub open_questions: Vec<MessageId>,
    pub heartbeat: Option<Heartbeat>,
    /// The processes that the worker's previous Dispatch left running. `None` for its first.
    pub leftover_processes: Option<Vec<ProcessId>>,
}

impl Dispatch {
    pub fn new(Assignment { id, task, run, label }: Assignment) -> Self {
        Self {
            id,
            task,
            run,
            label,
            state: DispatchState::Starting,
            binding: SessionBinding::default(),
            queue: InputQueue::default(),
            open_questions: Vec::new(),
            heartbeat: None,
            leftover_processes: None,
        }
    }

    /// Returns the worker's next Dispatch. The binding of `self` must be closed.
    pub fn new_successor(
        &self,
        assignment: Assignment,
        leftover_processes: Vec<ProcessId>,
    ) -> Self {
        let mut successor = Self::new(assignment);
        successor.binding = self.binding.new_successor();
        successor.queue.pane = self.queue.pane.for_next_dispatch();
        successor.leftover_processes = Some(leftover_processes);
        successor
    }
}

/// The names that the Run home gives a new Dispatch.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub id: DispatchId,
    pub task: TaskId,
    pub run: RunId,
    pub label: Name,
}

impl From<&Launch> for Assignment {
    fn from(request: &Launch) -> Self {
        Self {
            id: request.dispatch.clone(),
            task: request.task.clone(),
            run: request.run.clone(),
            label: request.label.clone(),
        }
    }
}

/// A resume takes a Dispatch that has no report back to `Running`, even from a final state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DispatchState {
    Starting,
    /// The start timed out. The agent may still take its prompt.
    StartUnknown,
    Running,
    /// The Run has a `worker_done`, from the worker or for a command's exit code.
    Reported {
        outcome: Outcome,
    },
    /// A command exited with code 0, and that is not reported yet.
    Succeeded,
    /// The pane exited, was lost or could not be resumed, without a report.
    Failed,
    Stopped,
    /// A stop left processes running.
    StopUnknown,
    Abandoned {
        is_reported: bool,
    },
}

impl DispatchState {
    pub fn is_starting(self) -> bool {
        self.to_worker_state().is_starting()
    }

    pub fn is_final(self) -> bool {
        self.to_worker_state().is_final()
    }

    pub fn is_reported(self) -> bool {
        matches!(self, Self::Reported { .. } | Self::Abandoned { is_reported: true })
    }

    pub fn is_abandoned(self) -> bool {
        matches!(self, Self::Abandoned { .. })
    }

    /// Returns the value of `status.worker`.
    pub fn to_worker_state(self) -> WorkerState {
        match self {
            Self::Starting => WorkerState::Starting,
            Self::StartUnknown => WorkerState::StartUnknown,
            Self::Running => WorkerState::Running,
            Self::Succeeded | Self::Reported { outcome: Outcome::Succeeded } => {
                WorkerState::Succeeded
            }
            Self::Failed | Self::Reported { outcome: Outcome::Failed } => WorkerState::Failed,
            Self::Stopped => WorkerState::Stopped,
            Self::StopUnknown => WorkerState::StopUnknown,
            Self::Abandoned { .. } => WorkerState::Abandoned,
        }
    }
}

//! Requests that control one worker. A front end wraps them in [`ByDispatchRef`], and the Run home
//! forwards them in [`ByDispatchId`].

use serde::{Deserialize, Serialize};

use crate::ids::{DispatchId, InputId, MessageId, Name};
use crate::methods::caller::{Coordinator, DispatchRef, Environment};
use crate::methods::client::DispatchView;
use crate::methods::code::WorktreeCleanup;
use crate::methods::role::Origin;
use crate::methods::worker::WorkerView;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ByDispatchRef<M> {
    pub dispatch: DispatchRef,
    pub method: M,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ByDispatchId<M> {
    pub dispatch: DispatchId,
    pub method: M,
}

/// `orca send`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SendInput {
    pub text: String,
    pub interrupt: bool,
    /// For resuming a worker on the caller's own machine.
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InputReceipt {
    pub input_id: InputId,
    pub dispatch_id: DispatchId,
    pub label: Name,
    pub state: InputState,
    pub waiting_for: Option<String>,
    pub reason: Option<String>,
}

/// Adds an input to the queue, once for each id. An input that the worker cannot accept is stored
/// as failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enqueue {
    pub input: InputId,
    pub text: String,
    /// Puts the input first in the queue, and interrupts the current turn.
    pub interrupt: bool,
    pub origin: Origin,
    /// The question that this answers.
    pub answers: Option<MessageId>,
}

/// Waits while the input's delivery is imminent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitInput {
    pub input: InputId,
    pub timeout_ms: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListInputs {
    /// The number of newest finished inputs to list before the queued ones.
    pub finished: u32,
}

/// Replaces adjacent queued `inputs` with one that has `text`, or cancels them if `text` is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EditInputs {
    pub inputs: Vec<InputId>,
    pub text: Option<String>,
    /// Rejects inputs from any other origin.
    pub only: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InputView {
    pub input_id: InputId,
    pub state: InputState,
    pub source: Origin,
    pub text: String,
    /// `text` is truncated.
    pub clipped: bool,
    pub waiting_for: Option<String>,
    /// Why it was cancelled, failed or is uncertain.
    pub reason: Option<String>,
    /// Milliseconds since the epoch.
    pub created_at: i64,
}

open_enum! {
    InputState {
        Queued = "queued",
        Delivering = "delivering",
        Delivered = "delivered",
        Cancelled = "cancelled",
        Failed = "failed",
        /// The input was typed, but the agent did not confirm it. It is never sent again.
        Uncertain = "uncertain",
    }
}

/// Waits until the worker meets a [`WaitCondition`]. If `until` is not empty, `Idle` and `Done` end
/// the wait only if it lists them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitForWorker {
    pub until: Vec<WaitCondition>,
    pub timeout_ms: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitForWorkerReply {
    /// Absent after a timeout.
    pub condition: Option<WaitCondition>,
    pub worker: WorkerView,
}

open_enum! {
    WaitCondition {
        Idle = "idle",
        Done = "done",
        Blocked = "blocked",
        Asking = "asking",
        /// The turn ended in an API error, or the agent did not accept its input.
        Error = "error",
        Exited = "exited",
    }
}

/// `orca wait`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerWait {
    pub coordinator: Coordinator,
    /// Every open worker of the Run if empty.
    pub workers: Vec<String>,
    pub any: bool,
    pub wait: WaitForWorker,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitEnded {
    pub timed_out: bool,
    pub workers: Vec<(Option<WaitCondition>, DispatchView)>,
}

/// Closes an idle worker's pane. Its conversation can be resumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Released {
    pub state: ReleaseState,
    /// Why it was retained.
    pub reason: Option<String>,
    pub worktree: Option<WorktreeCleanup>,
    pub worker: WorkerView,
}

open_enum! {
    ReleaseState {
        Released = "released",
        AlreadyReleased = "already_released",
        Retained = "retained",
        Unknown = "release_unknown",
    }
}

/// Revokes a Dispatch's capability without stopping its process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abandon;

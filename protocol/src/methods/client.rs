//! Requests from a front end to its local node.

use serde::{Deserialize, Serialize};

use crate::frame::Frame;
use crate::ids::{DispatchId, MessageId, Name, NodeId, RunId, TaskId, TerminalHandle};
use crate::methods::caller::{Caller, Coordinator, DispatchRef};
use crate::methods::code::{CodeSent, WorkspaceRequest};
use crate::methods::runs::TaskDetails;
use crate::methods::worker::{Condition, Heartbeat, Keys, Workload};
use crate::page::ReadOptions;
use crate::revision::Advisory;
use crate::status::{Agent, StartState, Status, WorkerState};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeInfo {
    pub pid: u32,
    pub name: Name,
    pub id: NodeId,
    pub version: String,
    pub listen: Option<String>,
    pub members: u32,
    pub live_workers: u32,
    /// True if a service manager restarts the node when it fails.
    pub supervised: bool,
    /// The newest protocol revision that the node speaks.
    pub protocol_revision: Advisory<1, u8>,
}

/// Stops the node. Its workers keep running unless `all` is set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shutdown {
    pub all: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShuttingDown {
    pub stopped_workers: u32,
    pub live_workers: u32,
}

/// Deletes the records of work that ended more than `days` ago.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prune {
    pub days: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pruned {
    pub dispatches: u64,
    pub tasks: u64,
    pub messages: u64,
    /// The number of workers that ran on this node, whichever node started them.
    pub workers: u64,
}

/// Runs `request` on the member `node` as that node's local user, and returns its reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forward {
    pub node: String,
    pub request: Frame,
}

/// A [`Forward`] of a request whose stream stays open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForwardStream(pub Forward);

/// A [`Forward`] as it reaches that member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExecuteForwarded(pub Frame);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExecuteForwardedStream(pub Frame);

/// A node's name and addresses. A `None` field keeps its stored value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkSettings {
    pub name: Option<Name>,
    pub listen: Option<String>,
    /// Host names or addresses at which peers reach this node, in addition to its interfaces.
    pub advertise: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeshInvite {
    pub network: NetworkSettings,
    pub worker_only: bool,
    pub valid_seconds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invitation {
    pub code: String,
    pub addresses: Vec<String>,
    pub worker_only: bool,
    pub valid_seconds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeshJoin {
    pub network: NetworkSettings,
    pub code: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Joined {
    /// The inviter.
    pub via: String,
    /// This node.
    pub name: String,
    pub members: u32,
    pub worker_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeshList;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Members {
    pub nodes: Vec<MemberView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberView {
    pub name: String,
    pub id: NodeId,
    #[serde(rename = "self")]
    pub is_self: bool,
    pub reachable: bool,
    pub os: String,
    pub version: String,
    pub worker_only: bool,
    pub round_trip_ms: Option<f64>,
    /// Milliseconds since the epoch, by this node's clock.
    pub last_contact: Option<i64>,
}

/// Permanently removes the member `name`, or this node if `name` is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeshRemove {
    pub name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removed {
    pub name: String,
    pub id: NodeId,
    /// The members that have not acknowledged the removal. They receive it later by gossip.
    pub not_reached: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerStart {
    pub coordinator: Coordinator,
    pub on: Option<String>,
    pub label: Option<Name>,
    pub workload: Workload,
    pub workspace: WorkspaceRequest,
    pub task: TaskToStart,
    /// Absent if the caller is on another machine.
    pub caller: Option<Caller>,
    pub timeout_ms: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskToStart {
    /// Creates a Task with the workload's spec.
    New(TaskDetails),
    /// The workload gets this Task's spec. `retry_of` names the Dispatch that did not finish it.
    Existing { task: Option<String>, retry_of: Option<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StartReceipt {
    pub dispatch_id: DispatchId,
    pub task_id: TaskId,
    pub run_id: RunId,
    pub label: Name,
    pub node: String,
    pub agent: Option<Agent>,
    pub terminal: Option<TerminalHandle>,
    pub workspace: Option<String>,
    pub code: Option<CodeSent>,
    pub state: StartState,
    pub screen: Option<String>,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerShow {
    pub dispatch: DispatchRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DispatchView {
    pub dispatch_id: DispatchId,
    pub task_id: TaskId,
    pub run_id: RunId,
    pub label: Name,
    pub node: String,
    pub agent: Option<Agent>,
    pub terminal: Option<TerminalHandle>,
    pub workspace: Option<String>,
    pub state: WorkerState,
    pub status: Status,
    pub waiting_on_human: Option<String>,
    pub exit_code: Option<i32>,
    pub last_error: Option<String>,
    pub segments: u32,
    pub queued_inputs: u32,
    pub open_questions: Vec<MessageId>,
    pub heartbeat: Option<Heartbeat>,
    /// Milliseconds since the epoch.
    pub created_at: i64,
    /// True if the worker's node did not answer, so that this is the Run home's cached status.
    pub stale: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerList {
    pub coordinator: Coordinator,
    /// Every Run, not only the caller's.
    pub all: bool,
    pub limit: u32,
    /// Lists what is older than this Dispatch.
    pub cursor: Option<DispatchId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DispatchList {
    /// Newest first.
    pub workers: Vec<DispatchView>,
    /// The Run that the list is limited to.
    pub run_id: Option<RunId>,
    pub next_cursor: Option<DispatchId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerStop {
    pub dispatch: DispatchRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StopReceipt {
    pub dispatch_id: DispatchId,
    pub label: Name,
    pub state: WorkerState,
    pub already_settled: bool,
    pub process_action: String,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerRead {
    pub dispatch: DispatchRef,
    pub options: ReadOptions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TerminalSend {
    pub dispatch: DispatchRef,
    pub keys: Keys,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TerminalWait {
    pub dispatch: DispatchRef,
    pub condition: Condition,
    pub timeout_ms: u32,
}

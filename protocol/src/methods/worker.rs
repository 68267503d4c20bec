//! Requests from a Run home to a worker's node. Each is idempotent.

use serde::{Deserialize, Serialize};

use crate::ids::{DispatchId, MessageId, Name, RunId, TaskId, TerminalHandle};
use crate::methods::caller::Environment;
use crate::methods::code::{Snapshot, WorkspaceSpec};
use crate::methods::role::{Role, TurnSummary};
use crate::page::{ReadOptions, TerminalPage, TerminalPosition};
use crate::status::{Agent, PermissionMode, StartState, Status};

/// Assigns a Dispatch to a worker. On an error, nothing was created.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub dispatch: DispatchId,
    pub task: TaskId,
    pub run: RunId,
    pub label: Name,
    pub workload: Workload,
    pub role: Role,
    pub workspace: WorkspaceSpec,
    /// The caller's environment. Set only for a worker on the caller's own machine.
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Workload {
    /// A command line for the node's shell.
    Command(String),
    /// A lead or a member may have an empty prompt, and then waits for its first input.
    Agent { prompt: String, options: AgentOptions },
    /// The next Task of a worker that is already running.
    Reuse { prompt: String, terminal: TerminalHandle },
}

impl Workload {
    pub fn spec(&self) -> &str {
        match self {
            Self::Command(spec)
            | Self::Agent { prompt: spec, .. }
            | Self::Reuse { prompt: spec, .. } => spec,
        }
    }

    pub fn set_spec(&mut self, text: String) {
        let (Self::Command(spec)
        | Self::Agent { prompt: spec, .. }
        | Self::Reuse { prompt: spec, .. }) = self;
        *spec = text;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentOptions {
    /// If `None`, the node's default agent.
    pub agent: Option<Agent>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: Option<PermissionMode>,
    /// Answer yes if the agent asks whether to trust the directory.
    pub trust: bool,
    pub arguments: Vec<String>,
}

/// Waits until a launched worker accepts its prompt, opens a dialog or fails, or until the timeout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitStart {
    pub dispatch: DispatchId,
    pub timeout_ms: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartOutcome {
    pub state: StartState,
    pub worker: WorkerView,
    /// What the terminal shows, unless the worker is ready.
    pub screen: Option<String>,
}

/// Returns a view for each of `dispatches`, in order. `None` means that the caller has no such
/// Dispatch on this node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Show {
    pub dispatches: Vec<DispatchId>,
}

/// A Dispatch as its worker's node sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerView {
    pub dispatch: DispatchId,
    pub label: Name,
    pub terminal: TerminalHandle,
    pub agent: Option<Agent>,
    #[serde(rename = "folder")]
    pub working_directory: String,
    /// The snapshot from which its worktree was created, if it has a worktree.
    pub started_from: Option<Snapshot>,
    pub status: Status,
    /// What a blocked agent asks for.
    pub waiting_on: Option<String>,
    pub exit_code: Option<i32>,
    pub last_error: Option<String>,
    pub segments: u32,
    pub queued_inputs: u32,
    pub open_questions: Vec<MessageId>,
    pub heartbeat: Option<Heartbeat>,
    pub turns: TurnSummary,
    /// Increases with each change, so that a stale view can be discarded.
    pub revision: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Milliseconds since the epoch.
    pub at: i64,
    pub phase: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    Dispatch(DispatchId),
    /// Whichever Dispatch the terminal has now. For the node's own user only.
    Terminal(String),
}

/// Ends a worker's whole process tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub target: Target,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stopped {
    pub worker: WorkerView,
    pub already_settled: bool,
    pub ended_processes: u32,
}

/// The plain terminal read that every node serves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadTerminal {
    pub target: Target,
    /// The newest lines if absent.
    pub from: Option<TerminalPosition>,
    pub limit: Option<u32>,
    pub wait_ms: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TerminalRead {
    pub page: TerminalPage,
    pub status: Status,
    /// Differs between panes, and once a pane is lost.
    pub incarnation: [u8; 8],
    pub archived: bool,
    pub warnings: Vec<String>,
}

/// The structured read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadOutput {
    pub dispatch: DispatchId,
    pub options: ReadOptions,
}

/// Writes raw input to a terminal, once for each `request`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Send {
    pub target: Target,
    pub request: u64,
    pub keys: Keys,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Keys {
    pub text: String,
    pub enter: bool,
    pub interrupt: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    pub handle: TerminalHandle,
    pub accepted: bool,
    pub bytes_written: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub target: Target,
    pub condition: Condition,
    pub timeout_ms: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Exit,
    TuiIdle,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waited {
    pub satisfied: bool,
    pub worker: WorkerView,
}

/// The node's live terminals, whoever started them. For the node's own user only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListTerminals;

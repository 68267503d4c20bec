//! The JSON in `assignments.record`: a worker with one of its Dispatches.
//!
//! `worker::state` documents the fields, and `worker::persistence` converts them and pins the JSON.
//! Times are milliseconds since the Unix epoch.

use std::path::PathBuf;

use orca_protocol::ids::{
    DispatchId, InputId, MessageId, Name, NodeId, PaneId, RunId, TaskId, TeamId, TerminalHandle,
};
use orca_protocol::methods::code::Oid;
use orca_protocol::methods::role::Origin;
use orca_protocol::status::{Agent, AgentState, PermissionMode};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Worker {
    pub profile: Profile,
    pub worktree: Option<Worktree>,
    pub dispatch: Dispatch,
    pub pane: Pane,
    pub epoch_pane_id: PaneId,
    pub first_prompt: FirstPromptState,
    pub archived: bool,
    pub status_changed_at: i64,
    pub revision: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub terminal: TerminalHandle,
    pub home: Option<NodeId>,
    pub agent: Option<Agent>,
    pub options: AgentOptions,
    pub role: Role,
    pub working_directory: String,
}

#[derive(Serialize, Deserialize)]
pub struct AgentOptions {
    pub agent: Option<Agent>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: Option<PermissionMode>,
    pub trust: bool,
    pub arguments: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Task,
    Lead,
    Member { team: TeamId, lead_session_id: String, title: String, idle_timeout_ms: u32 },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FirstPromptState {
    Pending,
    Received,
    Notified,
}

#[derive(Serialize, Deserialize)]
pub struct Worktree {
    pub name: String,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub subdirectory: String,
    pub branch: Option<String>,
    pub start: Snapshot,
    pub in_use: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub head: Option<Oid>,
    pub index: Option<Oid>,
    pub work: Oid,
}

#[derive(Serialize, Deserialize)]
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
    pub leftover_processes: Option<Vec<ProcessId>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DispatchState {
    Starting,
    StartUnknown,
    Running,
    Reported { outcome: Outcome },
    Succeeded,
    Failed,
    Stopped,
    StopUnknown,
    Abandoned { reported: bool },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub at: i64,
    pub phase: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SessionBinding {
    pub launch_session_id: Option<String>,
    pub segments: Vec<Segment>,
}

#[derive(Serialize, Deserialize)]
pub struct Segment {
    pub session_id: String,
    pub path: String,
    pub extent: Extent,
}

#[derive(Serialize, Deserialize)]
pub struct Extent {
    pub start: u64,
    pub end: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct InputQueue {
    pub waiting: Vec<QueuedInput>,
    pub turn: Option<Turn>,
    pub last_turn_end: Option<TurnEnd>,
    pub completion_count: u64,
    pub pane: PaneInputState,
}

#[derive(Serialize, Deserialize)]
pub struct QueuedInput {
    pub id: InputId,
    pub origin: Origin,
    pub requires_reply: bool,
    pub interrupt: bool,
    pub question: Option<MessageId>,
}

#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub input: QueuedInput,
    pub stage: DeliveryStage,
    pub reply_due: bool,
    pub reported: bool,
    pub final_message: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStage {
    Typing { ack_timeout_ms: i64 },
    Sent { ack_deadline: Option<i64> },
    Acknowledged,
    Ended { end: TurnEnd, hold_until: Option<i64> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnd {
    Answered,
    Reported,
    Interrupted,
    Error,
}

#[derive(Serialize, Deserialize)]
pub struct PaneInputState {
    pub input_acknowledged: bool,
    pub user_typing: bool,
    pub composer_dirty: bool,
    pub escaped_input: Option<InputId>,
    pub unconfirmed_input: Option<QueuedInput>,
    pub turn_active: bool,
    pub session_hooks: bool,
    pub background_commands: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Pane {
    pub id: PaneId,
    pub state: PaneState,
    pub activity: Activity,
    pub last_event_number: u64,
    pub first_line_number: u64,
    pub resumed: bool,
    pub trust_attempted: bool,
    pub hook_received: bool,
    pub dialog_notified: bool,
    pub suspended_at: Option<i64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaneState {
    Opening,
    Running { processes: PaneProcesses },
    Stopping { processes: Option<PaneProcesses>, reason: StopReason, resume_requested: bool },
    Exited { exit: PaneExit, resume_requested: bool },
    Closed { exit: PaneExit, resume: ResumeStatus },
    Superseded { exit: PaneExit },
}

#[derive(Serialize, Deserialize)]
pub struct PaneProcesses {
    pub host: ProcessId,
    pub program: ProcessId,
}

#[derive(Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub started: u64,
}

#[derive(Serialize, Deserialize)]
pub struct PaneExit {
    pub reason: ExitReason,
    pub stop_reason: Option<StopReason>,
    pub processes: Option<PaneProcesses>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitReason {
    Exited { code: i32 },
    Lost,
    Reassigned,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    StopByHome,
    StopByUser,
    Release,
}

#[derive(Serialize, Deserialize)]
pub struct ResumeStatus {
    pub requested: bool,
    pub suspended: bool,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Activity {
    pub state: AgentState,
    pub detail: Option<String>,
    pub dialogs: Vec<Dialog>,
    pub running_tools: Vec<ToolUse>,
    pub orca_call_ids: Vec<String>,
    pub status_reports: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Dialog {
    pub part: String,
    pub detail: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    pub detail: String,
}

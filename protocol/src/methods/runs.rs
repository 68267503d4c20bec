//! Runs, Tasks, and the record of mutations.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ids::{DispatchId, RunId, TaskId};
use crate::json::Json;
use crate::methods::caller::Coordinator;

/// A mutation with a request id. Repeating it has no further effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Idempotent<M> {
    pub request: String,
    pub method: M,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdempotentReply<T> {
    pub result: T,
    pub replayed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestShow {
    pub request: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestView {
    pub method: String,
    /// The request is recorded, but its last step is not known to have finished.
    pub pending: bool,
    pub receipt: Json<Value>,
}

/// Makes the caller a Run's consumer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunBind {
    pub caller: String,
    pub run: RunToBind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RunToBind {
    New { objective: String },
    Existing(String),
}

/// The Run that the coordinator names or is bound to, if any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunShow {
    pub coordinator: Coordinator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunList {
    pub limit: u32,
    /// Lists what is older than this Run.
    pub cursor: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    pub run_id: RunId,
    pub objective: String,
    /// The pane, agent session or directory that receives the Run's mail.
    pub coordinator: String,
    pub created_at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runs {
    pub runs: Vec<RunView>,
    pub next_cursor: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskCreate {
    pub coordinator: Coordinator,
    pub spec: String,
    pub details: TaskDetails,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskDetails {
    pub title: Option<String>,
    pub display_name: Option<String>,
    pub deps: Vec<String>,
    pub parent: Option<String>,
}

/// A `None` field keeps its stored value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskUpdate {
    pub coordinator: Coordinator,
    pub task: String,
    pub status: Option<TaskStatus>,
    pub result: Option<Json<Value>>,
    pub deps: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskReceipt {
    pub task_id: TaskId,
    pub run_id: RunId,
    pub status: TaskStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskList {
    pub coordinator: Coordinator,
    pub status: Option<TaskStatus>,
    pub brief: bool,
    pub limit: u32,
    /// Lists what is older than this Task.
    pub cursor: Option<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tasks {
    pub run_id: Option<RunId>,
    /// The newest that fit, oldest first.
    pub tasks: Vec<TaskView>,
    pub next_cursor: Option<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub task_id: TaskId,
    pub run_id: RunId,
    pub status: TaskStatus,
    pub task_title: Option<String>,
    pub display_name: Option<String>,
    pub spec: String,
    pub spec_truncated: bool,
    pub deps: Vec<TaskId>,
    pub parent_id: Option<TaskId>,
    /// Its latest Dispatch.
    pub dispatch_id: Option<DispatchId>,
    pub result: Option<Json<Value>>,
    pub created_at: i64,
    pub completed_at: Option<i64>,
}

open_enum! {
    TaskStatus {
        /// At least one dependency is not completed.
        Pending = "pending",
        Ready = "ready",
        Dispatched = "dispatched",
        Completed = "completed",
        Failed = "failed",
        Blocked = "blocked",
    }
}

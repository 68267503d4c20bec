//! A lead's tools that inspect or control one member.

use orca_protocol::ids::{DispatchId, WorkerId};
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SessionStatus;

/// Choose the worker that the user is shown beside you, and wake it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SwitchFocus {
    pub worker_id_or_label: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SwitchFocusOutput {
    pub worker_id: WorkerId,
    pub instruction: String,
    /// Why the worker could not be resumed. `instruction` includes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume_error: Option<String>,
}

/// Close a worker's process. Its history stays, and the next message resumes it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IdleWorker {
    pub worker_id: String,
}

/// Stop a worker for good, and free its slot and its label.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchiveWorker {
    pub worker_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstructionOutput {
    pub worker_id: WorkerId,
    /// What was done, worded for both an agent and a user.
    pub instruction: String,
}

/// Show one worker's status.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkerStatus {
    pub worker_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerStatusOutput {
    pub worker_id: WorkerId,
    pub session_id: DispatchId,
    #[serde(flatten)]
    pub session: SessionStatus,
}

/// Show a worker's status and latest answer, or with cursor or limit an exact page of its conversation.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadWorker {
    pub worker_id: String,
    /// A page's cursor for what came after it, or its olderCursor for what came before.
    pub cursor: Option<String>,
    /// Messages, 50 at most.
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadWorkerOutput {
    #[serde(flatten)]
    pub status: WorkerStatusOutput,
    #[serde(flatten)]
    pub content: WorkerContent,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerContent {
    #[serde(rename = "result")]
    LatestAnswer(Option<String>),
    /// The result of `worker-read`, whose JSON the protocol crate defines.
    #[serde(rename = "page")]
    Page(Value),
}

/// Show a page of all that a worker with its own worktree has changed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffWorker {
    pub worker_id: String,
    /// List the files in place of the patch.
    pub stat: Option<bool>,
    /// A page's nextCursor.
    pub cursor: Option<String>,
}

/// Make the result of a worker with its own worktree a branch here, orca/LABEL if that is free. It merges nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PullWorker {
    pub worker_id: String,
}

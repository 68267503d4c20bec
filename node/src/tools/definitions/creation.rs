//! A lead's tools that create members.

use std::fmt;

use orca_protocol::ids::{DispatchId, InputId, Name, WorkerId};
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};

use super::{AgentName, WakeKind};
use crate::tools::error::ToolErrorCode;

/// Create one worker, with its first task if there is one.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateWorker {
    /// Such as developer, reviewer or tester; up to 32 characters.
    pub role: String,
    pub agent: AgentName,
    /// Unique in the team: up to 32 letters, digits, - or _.
    pub label: String,
    pub initial_task: Option<String>,
    /// Passed to the agent. Default: yours if the agent is the same, or else its own.
    pub model: Option<String>,
    /// Codex and Pi only.
    pub provider_id: Option<String>,
    pub effort: Option<Effort>,
    /// Codex only.
    pub fast: Option<bool>,
    /// A node from get_workspace_info. Default: yours.
    pub node: Option<String>,
    /// A repository registered on that node, for a clean worktree of it.
    pub repo: Option<String>,
    /// Default: your folder on your node, and new-child on any other.
    pub worktree: Option<WorktreeKind>,
    /// The id or label of a worker whose result this one starts from.
    pub base: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
    Ultra,
}

impl fmt::Display for Effort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// current: your own folder. new-child: a copy of it as it is. new-top-level: a clean copy of its HEAD.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum WorktreeKind {
    Current,
    NewChild,
    NewTopLevel,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateWorkerOutput {
    pub worker_id: WorkerId,
    pub worker_session_id: DispatchId,
    /// A `String` because an older node accepts labels that are not a valid [`Name`].
    pub label: String,
    pub role: String,
    pub agent: AgentName,
    pub node: String,
    pub working_dir: Option<String>,
    pub limit: TeamCapacity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<ToolErrorCode>,
    /// `None` if the worker has no first task.
    #[serde(flatten)]
    pub first_task: Option<FirstTaskStatus>,
    /// Set if the agent did not become ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamCapacity {
    pub hard_limit: u32,
    pub occupied_slots: u32,
    pub remaining_slots: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FirstTaskStatus {
    /// True if the agent has received the task.
    pub dispatched: bool,
    /// True if the task is sent after the lead's first prompt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch_outcome: Option<DispatchOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_message_id: Option<InputId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum DispatchOutcome {
    #[serde(rename = "session-dispatch")]
    Accepted { dispatched: bool, wake_kind: WakeKind },
    #[serde(rename = "host-send")]
    Rejected { accepted: bool, code: ToolErrorCode },
}

/// Create 2 to 32 workers in order. Tell the user the result's user_report.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateWorkers {
    #[schemars(length(min = 2, max = 32))]
    pub workers: Vec<CreateWorker>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateWorkersOutput {
    pub user_report: String,
    pub request_count: usize,
    pub attempted_count: usize,
    pub success_count: usize,
    pub failure_count: usize,
    pub skipped_count: usize,
    pub not_created_count: usize,
    pub stopped_early: bool,
    pub stop_reason: Option<ToolErrorCode>,
    pub suggestions: Vec<String>,
    /// `None` if the lead has no team.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<TeamCapacity>,
    pub results: Vec<BatchResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum BatchResult {
    Created(Box<CreateWorkerOutput>),
    Failed(BatchFailure),
    Skipped(BatchFailure),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchFailure {
    pub label: Name,
    pub role: String,
    pub agent: AgentName,
    pub error_code: ToolErrorCode,
    pub hint: String,
}

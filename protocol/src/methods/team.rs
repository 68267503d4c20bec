//! Teams: a lead, and the workers that it creates with tools.

use serde::{Deserialize, Serialize};

use crate::ids::{DispatchId, NodeId, RunId, WorkerId};
use crate::json::{Json, Object};
use crate::methods::caller::{Caller, Coordinator, Environment};
use crate::methods::client::DispatchView;
use crate::methods::role::{Role, TurnSummary};
use crate::methods::worker::AgentOptions;
use crate::status::PermissionMode;

/// A call of a team tool, from MCP or the command line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TeamCall {
    pub request: String,
    pub principal: Principal,
    pub tool: String,
    pub parameters: Json<Object>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Principal {
    /// A process in a pane, by its capability.
    Pane(String),
    /// An MCP client that its user has set up as a lead.
    Client {
        coordinator: Coordinator,
        caller: Option<Caller>,
        trust: bool,
    },
    /// A user at the command line. `confirmed` is true if they have just approved full access.
    Person {
        coordinator: Coordinator,
        caller: Option<Caller>,
        trust: bool,
        confirmed: bool,
    },
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TeamReply {
    pub ok: bool,
    /// The tool's result or failure.
    pub json: String,
}

/// A member's call of a tool that reads its lead, from its node to the Run home.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryLead {
    pub dispatch: DispatchId,
    pub tool: String,
    pub parameters: Json<Object>,
}

/// Returns the identity of the pane that holds `capability`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identify {
    pub capability: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub dispatch: DispatchId,
    pub run: RunId,
    /// Absent when this node is the Run home.
    pub home: Option<NodeId>,
    pub role: Role,
    pub working_directory: String,
    pub options: AgentOptions,
    pub environment: Option<Environment>,
}

/// Finds or creates the lead of the caller's Run, and opens its pane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenLead {
    pub coordinator: Coordinator,
    /// Create a new Run, which is bound to the caller once its lead has started.
    pub new: bool,
    pub caller: Option<Caller>,
    pub options: AgentOptions,
}

/// Opens a dormant worker's pane, with no input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResumeWorker;

/// Closes a member's pane, and makes it idle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuspendWorker {
    /// If set, suspend only if the member's last turn ended at this time and it has no further
    /// work.
    pub seen: Option<i64>,
}

/// Stops an archived member, and cleans up its worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArchiveWorker;

/// Cancels the queued reports to a lead whose team has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CancelPendingReports;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangeTeamSettings {
    pub choices: TeamChoices,
    /// Revokes every approval of full access.
    pub revoke: bool,
}

/// Settings from flags or config.toml. A `None` field keeps its stored value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TeamChoices {
    pub enabled: Option<bool>,
    pub soft_limit: Option<u32>,
    pub hard_limit: Option<u32>,
    pub idle_minutes: Option<f64>,
    pub confirm_minutes: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TeamSettings {
    pub enabled: bool,
    pub soft_limit: u32,
    pub hard_limit: u32,
    pub idle_ms: u32,
    pub confirm_ms: u32,
    pub permission_mode: PermissionMode,
    /// The user has approved Pi workers, which never ask for permission.
    pub pi_allowed: bool,
}

impl Default for TeamSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            soft_limit: 5,
            hard_limit: 8,
            idle_ms: 0,
            // Less than the 10-minute timeout of agents' tool calls.
            confirm_ms: 540_000,
            permission_mode: PermissionMode::Auto,
            pi_allowed: false,
        }
    }
}

/// Resolves one request for full access, and lists the pending ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResolveApproval {
    pub answer: Option<(u64, bool)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub number: u64,
    pub question: String,
}

/// Opens a stream of [`Dashboard`]s: one now, and one after each change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchDashboard;

/// The node's Runs and their workers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dashboard {
    pub runs: Vec<DashboardRun>,
    pub approvals: Vec<ApprovalRequest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DashboardRun {
    pub run: RunId,
    pub title: String,
    /// A lead comes first.
    pub workers: Vec<DashboardWorker>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DashboardWorker {
    pub view: DispatchView,
    pub turns: Option<TurnSummary>,
    pub is_lead: bool,
    /// Its id and role in the Run's team.
    pub member: Option<(WorkerId, String)>,
    pub focused: bool,
    pub unread: bool,
}

/// Returns the node's count of changes, once that differs from `seen`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitChange {
    pub seen: u64,
}

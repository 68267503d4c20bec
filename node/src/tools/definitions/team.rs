//! A lead's tools for the team as a whole.

use orca_protocol::ids::{DispatchId, Name, TeamId, WorkerId};
use orca_protocol::methods::role::TurnStatus;
use orca_protocol::status::{Agent, PermissionMode};
use rmcp::schemars::{self, JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{AgentName, QueueSummary, SessionState, WorkerStatusOutput};

/// Start a team with you as its lead. It creates no worker.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartTeam {
    /// For workers made from now on. bypassPermissions waits for the user's yes, which they give with `orca team confirm`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "deserialize_permission_mode")]
    #[schemars(schema_with = "get_permission_mode_schema")]
    pub worker_permission_mode: Option<PermissionMode>,
}

/// Also stored as the request's receipt.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartTeamOutput {
    pub team_id: TeamId,
    pub worker_permission_mode: PermissionMode,
    /// True if the team was already active.
    pub reused: bool,
}

/// End the team, and stop and archive all of its workers.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EndTeam {}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndTeamOutput {
    pub instruction: String,
    /// Set if a node has not yet acknowledged the request to stop its workers. `instruction`
    /// includes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// List the team's workers, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListWorkers {}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListWorkersOutput {
    pub count: usize,
    pub workers: Vec<WorkerSummary>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerSummary {
    pub worker_id: WorkerId,
    pub session_id: DispatchId,
    pub label: String,
    pub role: String,
    pub agent: AgentName,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub node: String,
    pub status: TurnStatus,
    pub session_status: SessionState,
    pub focused: bool,
    /// When the pane was closed, in milliseconds since the epoch.
    pub idle_since: Option<i64>,
    /// Why the first task has not been sent.
    pub first_task: Option<String>,
}

/// Show the team, its workers, and the nodes with their repositories. It changes nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetWorkspaceInfo {}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkspaceInfoOutput {
    /// The active team.
    pub workflow: Option<TeamInfo>,
    pub teams_enabled: bool,
    /// The number of workers that `orca top` shows beside the lead.
    pub ui_capacity: u32,
    pub worker_count: usize,
    pub workers: Vec<WorkerInfo>,
    pub nodes: Vec<NodeInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TeamInfo {
    pub workflow_id: TeamId,
    pub lead_session_id: String,
    pub status: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkerInfo {
    pub label: String,
    pub role: String,
    pub agent_kind: AgentName,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub focused: bool,
    pub node: String,
    pub working_dir: Option<String>,
    #[serde(flatten)]
    pub status: WorkerStatusOutput,
    #[serde(flatten)]
    pub queue: QueueSummary,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeInfo {
    pub name: String,
    pub os: String,
    /// True for the lead's node.
    pub yours: bool,
    pub reachable: bool,
    pub repos: Vec<Name>,
}

/// List the models that this team's agents have been given. Any that an agent accepts can be named.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAvailableModels {
    pub agent: Option<AgentName>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListModelsOutput {
    pub claude_code: Vec<ModelInfo>,
    pub codex: Vec<ModelInfo>,
    pub pi: Vec<ModelInfo>,
    pub hint: String,
}

impl ListModelsOutput {
    pub fn new(list_models: impl Fn(Agent) -> Vec<ModelInfo>) -> Self {
        Self {
            claude_code: list_models(Agent::Claude),
            codex: list_models(Agent::Codex),
            pi: list_models(Agent::Pi),
            hint: "Each agent keeps its own list. Leave model out for its default, or name one \
                   that the user asks for."
                .to_owned(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ModelInfo {
    pub id: String,
    pub label: String,
    pub tier: String,
    pub providers: Vec<String>,
    pub default_provider_id: Option<String>,
}

fn deserialize_permission_mode<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<PermissionMode>, D::Error> {
    match Option::deserialize(deserializer)? {
        mode @ (None | Some(PermissionMode::Auto | PermissionMode::Bypass)) => Ok(mode),
        Some(mode) => Err(D::Error::unknown_variant(mode.as_str(), &["auto", "bypassPermissions"])),
    }
}

fn get_permission_mode_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": ["string", "null"],
        "enum": [PermissionMode::Auto, PermissionMode::Bypass, null],
    })
}

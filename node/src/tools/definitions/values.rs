//! Values that several tools share.

use std::borrow::Cow;

use orca_protocol::methods::role::TurnStatus;
use orca_protocol::status::{Agent, AgentState};
use rmcp::schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An [`Agent`] as the tools spell it. Only the agents that can be team members deserialize.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentName(pub Agent);

impl Serialize for AgentName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for AgentName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        match Agent::from(name.as_str()) {
            _ if name == CLAUDE_CODE => Ok(Self(Agent::Claude)),
            agent @ (Agent::Claude | Agent::Codex | Agent::Pi) => Ok(Self(agent)),
            _ => Err(D::Error::unknown_variant(&name, AGENT_NAMES)),
        }
    }
}

impl JsonSchema for AgentName {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "AgentName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": AGENT_NAMES})
    }
}

impl std::fmt::Display for AgentName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(if self.0 == Agent::Claude { CLAUDE_CODE } else { self.0.as_str() })
    }
}

/// The status of a lead or a member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionStatus {
    pub status: TurnStatus,
    pub session_status: SessionState,
    /// The last error, if `status` is `error`.
    pub failure: Option<String>,
    pub idle_ms: i64,
    /// True if no pane is running.
    pub restored_from_storage: bool,
    /// The text of the open dialog.
    pub waiting_on_user: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    /// The worker's node did not respond.
    Unreachable,
    NotRunning,
    #[serde(untagged)]
    Running(AgentState),
}

const CLAUDE_CODE: &str = "claude-code";
const AGENT_NAMES: &[&str] = &[CLAUDE_CODE, "codex", "pi"];

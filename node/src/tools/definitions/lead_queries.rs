//! A member's tools that read its lead.

use orca_protocol::ids::{DispatchId, WorkerId};
use orca_protocol::message::Role;
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};

use super::SessionStatus;

/// Read what the user and your lead have said, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadLeadHistory {
    /// Your own.
    pub worker_id: String,
    /// Leave out what is earlier, in milliseconds since the epoch.
    pub from_ms: Option<i64>,
    /// 100 by default.
    #[schemars(range(min = 1, max = 200))]
    pub limit: Option<u32>,
    /// A result's next_cursor.
    pub cursor: Option<HistoryCursor>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct HistoryCursor {
    pub created_at_ms: Option<i64>,
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeadHistoryOutput {
    pub worker_id: WorkerId,
    pub lead_session_id: DispatchId,
    pub messages: Vec<HistoryMessage>,
    pub has_more: bool,
    pub next_cursor: Option<HistoryCursor>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HistoryMessage {
    pub id: String,
    pub role: Role,
    pub content: String,
    /// Always null.
    pub agent_meta: (),
    pub created_at_ms: Option<i64>,
}

/// Show whether your lead is at work.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeadStatus {
    /// Your own.
    pub worker_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LeadStatusOutput {
    pub worker_id: WorkerId,
    pub lead_session_id: DispatchId,
    #[serde(flatten)]
    pub session: SessionStatus,
}

/// Show your lead's status and latest answer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadLead {
    /// Your own.
    pub worker_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReadLeadOutput {
    #[serde(flatten)]
    pub status: LeadStatusOutput,
    /// The lead's latest answer.
    pub result: Option<String>,
}

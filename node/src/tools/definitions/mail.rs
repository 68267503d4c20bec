//! The tools with which a worker submits mail to its own Run.

use orca_protocol::ids::MessageId;
use orca_protocol::mail::Outcome;
use orca_protocol::methods::mail::SubmitMailReply;
use rmcp::schemars::{self, JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Report your result to your lead, or ask it one question. Call it once, then end your turn.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendToLead {
    /// Your own.
    pub worker_id: String,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SendToLeadOutput {
    pub worker_id: String,
    pub lead_session_id: Option<String>,
    /// True if the Run home has not received the report yet.
    pub queued: bool,
}

/// Report to your coordinator that the task is finished, or cannot be. Call it once, then end your
/// turn.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WorkerDone {
    #[schemars(schema_with = "get_outcome_schema")]
    pub outcome: Outcome,
    /// What you did, what you found and what is left, in a few sentences.
    #[serde(default, alias = "body", alias = "message")]
    pub summary: String,
    /// A one-line heading.
    #[serde(default)]
    pub subject: String,
    #[serde(default, alias = "filesModified")]
    pub files_modified: Vec<String>,
}

/// Ask your coordinator a question, then end your turn. The answer comes as your next message.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ask {
    pub question: String,
    /// The answers to choose from, if there are only a few.
    #[serde(default)]
    pub options: Vec<String>,
}

/// Tell your coordinator something and go on working: news (status), a problem that needs it
/// (escalation), or only that you are alive (heartbeat).
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SendToCoordinator {
    #[serde(default, alias = "message")]
    pub body: String,
    /// A one-line heading; for a heartbeat, the phase that you are in.
    #[serde(default)]
    pub subject: String,
    // Without `skip_serializing_if`, the schema would gain a `default` that the released one lacks.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "SendType")]
    pub kind: Option<SendType>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum SendType {
    Status,
    Escalation,
    Heartbeat,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MailOutput {
    pub result: MailReceipt,
    /// What the model should do next.
    pub next: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MailReceipt {
    pub message_id: MessageId,
    /// False if the mail is stored on this machine and has not reached the Run home yet.
    pub delivered: bool,
    /// `None` if the mail was spooled.
    #[serde(flatten)]
    pub submitted: Option<SubmitMailReply>,
}

fn get_outcome_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": [Outcome::Succeeded, Outcome::Failed]})
}

//! A lead's tools for the messages that it exchanges with members.

use orca_protocol::ids::{DispatchId, InputId, RunId, WorkerId};
use orca_protocol::methods::role::{Origin, TurnStatus};
use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};

use super::AgentName;

/// Give a worker a message. It is queued if the worker is busy.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendToWorker {
    /// The worker's id or its session id.
    pub target_session_id: String,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SendToWorkerOutput {
    pub target_session_id: DispatchId,
    /// The member's label.
    pub target_title: String,
    /// When the previous message was sent, in milliseconds since the epoch.
    pub target_last_user_send_at: Option<i64>,
    pub agent_kind: AgentName,
    pub wake_kind: WakeKind,
    /// Set if `wake_kind` is `queued`.
    #[serde(flatten)]
    pub queued: Option<QueuedMessage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WakeKind {
    Queued,
    AlreadyActive,
    Resumed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueuedMessage {
    pub queued_message_id: InputId,
    pub waiting_for: Option<String>,
}

/// Stop a worker's turn, and give it this message before all that waits.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InterruptWorker {
    /// The worker's id or its session id.
    pub target_session_id: String,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InterruptWorkerOutput {
    pub target_session_id: DispatchId,
    pub agent_kind: AgentName,
    pub queued_message_id: InputId,
    pub queue_paused: bool,
    pub stop_outcome: StopOutcome,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopOutcome {
    Requested,
    Unconfirmed,
    WaitingForSafePoint,
    NoActiveTurn,
}

/// Show whether a worker is busy, and the messages that wait for it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetWorkerQueueStatus {
    pub worker_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueStatusOutput {
    pub worker_id: WorkerId,
    pub worker_session_id: DispatchId,
    pub status: TurnStatus,
    #[serde(flatten)]
    pub summary: QueueSummary,
    pub queue: Vec<QueueEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueSummary {
    pub is_working: bool,
    /// True if a new message would not be delivered immediately.
    pub will_queue: bool,
    pub queued_count: u32,
    pub queue_paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueEntry {
    pub queued_message_id: InputId,
    pub position: usize,
    pub source: Origin,
    pub content: String,
    /// True if `content` is truncated.
    pub clipped: bool,
    /// True if the message is being delivered.
    pub consuming: bool,
}

/// Replace the whole text of one of your waiting messages.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateQueuedMessage {
    pub worker_id: String,
    pub queued_message_id: String,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UpdateMessageOutput {
    pub worker_id: WorkerId,
    pub queued_message_id: String,
    pub updated: bool,
}

/// Take one of your waiting messages out of the queue.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelQueuedMessage {
    pub worker_id: String,
    pub queued_message_id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CancelMessageOutput {
    pub worker_id: WorkerId,
    pub queued_message_id: String,
    pub cancelled: bool,
}

/// Replace two or more of your neighbouring messages with one, in the place of the first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeQueuedMessages {
    pub worker_id: String,
    /// In the queue's order.
    #[schemars(length(min = 2))]
    pub queued_message_ids: Vec<String>,
    /// The whole new text.
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MergeMessagesOutput {
    pub worker_id: WorkerId,
    pub queued_message_id: String,
    pub merged_count: usize,
    pub queue: Vec<QueueEntry>,
}

/// Take the workers' new reports, waiting for one if there is none.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckInbox {
    /// 30,000 by default, and 55,000 at most.
    pub wait_ms: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CheckInboxOutput {
    pub reports: Vec<MemberReport>,
    pub has_more: bool,
    pub run_id: Option<RunId>,
    /// The sequence number of the last report. The reports stay unread until the front end
    /// acknowledges it.
    pub through: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MemberReport {
    pub worker_id: Option<WorkerId>,
    pub label: String,
    pub message: String,
}

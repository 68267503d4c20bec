//! Mail: from a worker to its node, from there to the Run home, and from there to a coordinator.

use serde::{Deserialize, Serialize};

use crate::ids::{DispatchId, MessageId, ProcessId, RunId, TaskId};
use crate::json::Json;
use crate::mail::{Mail, MailContent, MailType};
use crate::methods::caller::{Coordinator, Environment};
use crate::methods::input::InputReceipt;
use crate::methods::worker::WorkerView;

/// Submits a worker's mail to its Run. The reply says whether the Run home has received it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubmitMail {
    pub capability: String,
    pub id: MessageId,
    pub content: MailContent,
    /// The Run, Task or Dispatch ids that the sender named. Each must be the worker's own.
    pub claims: Vec<String>,
    pub sender: MailSender,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MailSender {
    /// A command, with its ancestors. It waits for the answer to its question.
    Process(Vec<ProcessId>),
    /// An agent's MCP tool call, with the session and call ids that the agent reports.
    Tool { session: Option<String>, call: Option<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubmitMailReply {
    pub task_id: TaskId,
    pub dispatch_id: DispatchId,
    #[serde(rename = "leadSessionId")]
    pub lead: Option<String>,
}

/// Waits for the answer to a worker's question, and removes it from the input queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitAnswer {
    pub capability: String,
    pub question: MessageId,
    pub timeout_ms: u32,
}

/// An event of a Dispatch, from its worker's node. Events arrive in order, and the latest is safe
/// to repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotifyDispatchEvent {
    pub worker: WorkerView,
    pub kind: DispatchEventKind,
    pub mail: Option<(MessageId, MailContent)>,
}

open_enum! {
    DispatchEventKind {
        Mail = "letter",
        /// The pane has ended.
        Ended = "ended",
        Resumed = "resumed",
        /// A lead's first prompt is in its history.
        FirstPromptRecorded = "begun",
        /// A dialog has opened.
        Blocked = "blocked",
        /// The Run home has refused earlier mail, and this mail says so.
        MailRefused = "mail_refused",
    }
}

/// Sends a coordinator's mail to a Run's inbox, or as an input to one or more workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MailSend {
    pub coordinator: Coordinator,
    pub to: Option<String>,
    pub content: MailContent,
    /// The environment for a worker on this node that the mail resumes.
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MailSent {
    pub message_id: MessageId,
    pub recipients: Vec<InputReceipt>,
}

/// Returns the oldest unread mail, which stays unread until it is acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MailCheck {
    pub coordinator: Coordinator,
    /// How long to wait for unread mail.
    pub wait_ms: Option<u32>,
    /// The types that end the wait; any if empty.
    pub types: Vec<MailType>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub run_id: Option<RunId>,
    pub messages: Json<Vec<Mail>>,
    /// More matching mail did not fit in this page.
    pub more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MailAcknowledge {
    pub run: RunId,
    /// The sequence number of the last mail printed. 0 leaves all of them unread.
    pub through: u64,
}

/// Lists mail without marking it read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MailList {
    pub coordinator: Coordinator,
    /// Only what is unread, oldest first; otherwise everything, newest first.
    pub unread: bool,
    pub types: Vec<MailType>,
    /// Only what came before this sequence number.
    pub before: Option<u64>,
    pub limit: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MailReply {
    pub coordinator: Coordinator,
    pub message: String,
    pub body: String,
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replied {
    pub input: InputReceipt,
    /// The question already had this same answer.
    pub duplicate: bool,
}

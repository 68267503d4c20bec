//! The mail that workers and their nodes send to a Run.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorCode, Result};
use crate::ids::{DispatchId, MessageId, RunId, TaskId};
use crate::json::{Json, Object};
use crate::limits::{SUBJECT_BYTES, TEXT_BYTES};

/// The part of a mail that its sender provides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailContent {
    #[serde(rename = "type")]
    pub kind: MailType,
    pub priority: Priority,
    pub subject: String,
    pub body: String,
    #[serde(rename = "threadId")]
    pub thread: Option<MessageId>,
    pub payload: Json<Object>,
}

impl MailContent {
    pub fn new(kind: MailType, subject: impl Into<String>, body: impl Into<String>) -> Self {
        let priority = if kind == MailType::Escalation { Priority::High } else { Priority::Normal };
        let (subject, body) = (subject.into(), body.into());
        Self { kind, priority, subject, body, thread: None, payload: Json::default() }
    }

    pub fn question(question: String, options: Vec<String>) -> Self {
        Self::new(MailType::Question, "", question).with("options", options)
    }

    pub fn with(mut self, field: &str, value: impl Serialize) -> Self {
        self.payload.0.insert(field.to_owned(), serde_json::json!(value));
        self
    }

    /// Returns the outcome of a `worker_done`.
    pub fn outcome(&self) -> Option<Outcome> {
        let outcome = self.payload.0.get("outcome").filter(|_| self.kind == MailType::WorkerDone);
        Outcome::deserialize(outcome?).ok()
    }

    /// Returns true for a bridged answer, which a node sends when a turn ends without a report.
    pub fn is_auto_reply(&self) -> bool {
        self.payload.0.get(BRIDGED).is_some_and(|bridged| bridged == true)
    }

    pub fn check(&self) -> Result<()> {
        check_size("The subject", self.subject.len(), SUBJECT_BYTES)?;
        check_size("The body", self.body.len(), TEXT_BYTES)?;
        check_size("The payload", crate::codec::encode(&self.payload).len(), PAYLOAD_BYTES)?;
        if self.kind == MailType::WorkerDone && self.outcome().is_none() {
            return Err(Error::new(ErrorCode::InvalidOutcome, "A worker_done needs an outcome.")
                .with_next_step("Give the outcome `succeeded` or `failed`."));
        }
        let may_be_empty = matches!(self.kind, MailType::WorkerDone | MailType::Heartbeat);
        if !may_be_empty && self.subject.trim().is_empty() && self.body.trim().is_empty() {
            return Err(
                Error::invalid("The message is empty.").with_next_step("Give a subject or a body.")
            );
        }
        Ok(())
    }
}

/// A mail in a Run's inbox. The Run home sets every field except `content`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mail {
    pub id: MessageId,
    /// The order of arrival.
    pub sequence: u64,
    pub run_id: RunId,
    /// The worker's label, or `coordinator`.
    pub from: String,
    pub dispatch_id: Option<DispatchId>,
    pub task_id: Option<TaskId>,
    #[serde(flatten)]
    pub content: MailContent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<QuestionState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    pub read: bool,
    /// Milliseconds since the epoch.
    pub created_at: i64,
}

open_enum! {
    MailType {
        Status = "status",
        Dispatch = "dispatch",
        WorkerDone = "worker_done",
        MergeReady = "merge_ready",
        Escalation = "escalation",
        Handoff = "handoff",
        DecisionGate = "decision_gate",
        Question = "question",
        Heartbeat = "heartbeat",
    }
}

open_enum! {
    Priority {
        Normal = "normal",
        High = "high",
        Urgent = "urgent",
    }
}

open_enum! {
    QuestionState {
        Pending = "pending",
        Answered = "answered",
        Closed = "closed",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Failed,
}

/// Checks a Task's spec or an input. `what` starts a sentence.
pub fn check_text(what: &str, text: &str) -> Result<()> {
    check_size(what, text.len(), TEXT_BYTES)?;
    let fault = match text {
        _ if text.trim().is_empty() => "is empty",
        _ if text.contains('\0') => "has a NUL character, so it is not UTF-8 text",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{what} {fault}.")).with_next_step("Give it as text."))
}

pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<()> {
    let stated = match limit >> 20 {
        _ if bytes <= limit => return Ok(()),
        0 => format!("{} KiB", limit >> 10),
        mebibytes => format!("{mebibytes} MiB"),
    };
    Err(Error::invalid(format!("{what} is over the limit of {stated}."))
        .with_reason("too_large")
        .with_next_step("Put long material in a file, and name the file."))
}

/// The payload field that marks a bridged answer.
pub const BRIDGED: &str = "bridged";
/// The payload field that marks a team member's report to its lead.
pub const TO_LEAD: &str = "toLead";
const PAYLOAD_BYTES: usize = 64 << 10;

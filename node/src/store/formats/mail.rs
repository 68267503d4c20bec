//! Mail as a Run's inbox stores it.

use orca_protocol::ids::{DispatchId, MessageId, RunId, TaskId};
use orca_protocol::json::{Json, Object};
use orca_protocol::mail::{Mail, MailContent, MailType, Priority, QuestionState};
use serde::{Deserialize, Serialize};

/// Its sequence number is its row's, and whether it is read follows from its Run's `read_through`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredMail {
    id: MessageId,
    run_id: RunId,
    from: String,
    dispatch_id: Option<DispatchId>,
    task_id: Option<TaskId>,
    r#type: MailType,
    priority: Priority,
    subject: String,
    body: String,
    thread_id: Option<MessageId>,
    payload: Object,
    question: Option<QuestionState>,
    answer: Option<String>,
    created_at: i64,
}

impl StoredMail {
    pub fn into_mail(self, sequence: u64, read: bool) -> Mail {
        Mail {
            id: self.id,
            sequence,
            run_id: self.run_id,
            from: self.from,
            dispatch_id: self.dispatch_id,
            task_id: self.task_id,
            content: MailContent {
                kind: self.r#type,
                priority: self.priority,
                subject: self.subject,
                body: self.body,
                thread: self.thread_id,
                payload: Json(self.payload),
            },
            question: self.question,
            answer: self.answer,
            read,
            created_at: self.created_at,
        }
    }
}

impl From<Mail> for StoredMail {
    fn from(mail: Mail) -> Self {
        Self {
            id: mail.id,
            run_id: mail.run_id,
            from: mail.from,
            dispatch_id: mail.dispatch_id,
            task_id: mail.task_id,
            r#type: mail.content.kind,
            priority: mail.content.priority,
            subject: mail.content.subject,
            body: mail.content.body,
            thread_id: mail.content.thread,
            payload: mail.content.payload.0,
            question: mail.question,
            answer: mail.answer,
            created_at: mail.created_at,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::formats::assert_keeps_every_field;

    #[test]
    fn stored_mail_keeps_every_field() {
        assert_keeps_every_field::<StoredMail>(&serde_json::json!({
            "id": "msg_000000000001",
            "runId": "run_000000000002",
            "from": "dev",
            "dispatchId": "ctx_000000000003",
            "taskId": "task_000000000004",
            "type": "question",
            "priority": "high",
            "subject": "Which port?",
            "body": "8080 is taken.",
            "threadId": "msg_000000000005",
            "payload": { "options": ["8081"] },
            "question": "answered",
            "answer": "8081",
            "createdAt": 7,
        }));
    }
}

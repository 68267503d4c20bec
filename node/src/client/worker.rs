//! A worker's calls from its own pane. The pane's capability identifies the worker.

use std::env;
use std::time::{Duration, Instant};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::MessageId;
use orca_protocol::mail::MailContent;
use orca_protocol::methods::mail::{AwaitAnswer, MailSender, SubmitMail, SubmitMailReply};
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use serde::Serialize;

use super::{Outage, call_local, call_local_or_spool};
use crate::agents::CAPABILITY_VARIABLE;
use crate::platform;

pub struct Worker {
    capability: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub message_id: MessageId,
    /// If false, the mail is on this machine's disk and will be sent when possible.
    pub delivered: bool,
    #[serde(flatten)]
    pub posted: Option<SubmitMailReply>,
}

impl Worker {
    /// Returns `None` outside a worker's pane.
    pub fn from_environment() -> Option<Self> {
        env::var(CAPABILITY_VARIABLE)
            .ok()
            .filter(|value| !value.is_empty())
            .map(|capability| Self { capability })
    }

    pub fn require() -> Result<Self> {
        Self::from_environment().ok_or_else(|| {
            Error::new(
                ErrorCode::DispatchCapabilityInvalid,
                "Only a worker can do this, and this is no worker's pane.",
            )
            .with_next_step("A coordinator writes to a worker with `orca send LABEL TEXT`.")
        })
    }

    pub fn capability(&self) -> &str {
        &self.capability
    }

    /// Identifies this process as the sender of mail.
    pub fn get_process_sender() -> MailSender {
        MailSender::Process(
            platform::iterate_lineage(std::process::id()).map(|process| process.id).collect(),
        )
    }

    pub fn submit_mail(
        &self,
        request: String,
        content: MailContent,
        claims: Vec<String>,
        sender: MailSender,
    ) -> Result<IdempotentReply<Receipt>> {
        content.check()?;
        let message_id = derive_mail_id(&self.capability, &request);
        let post = SubmitMail {
            capability: self.capability.clone(),
            id: message_id.clone(),
            content,
            claims,
            sender,
        };
        let applied = call_local_or_spool(&Idempotent { request, method: post })?;
        let replayed = applied.as_ref().is_some_and(|reply| reply.replayed);
        let (delivered, posted) = applied.map(|reply| reply.result).unzip();
        Ok(IdempotentReply {
            result: Receipt { message_id, delivered: delivered == Some(true), posted },
            replayed,
        })
    }

    /// Returns `None` after `timeout`. Continues across a restart of the node.
    pub fn wait_for_answer(
        &self,
        question: &MessageId,
        timeout: Duration,
    ) -> Result<Option<String>> {
        let deadline = Instant::now() + timeout;
        let ask = |may_start, timeout_ms| {
            let (capability, question) = (self.capability.clone(), question.clone());
            call_local(&AwaitAnswer { capability, question, timeout_ms }, may_start)
        };
        Outage::retry_until_deadline(deadline, ask).map(Option::flatten)
    }
}

/// A repeated request gets the same id, also from the command of another version.
fn derive_mail_id(capability: &str, request_id: &str) -> MessageId {
    MessageId::new(orca_protocol::digest(format!("{capability} {request_id}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mail_id_keeps_its_released_input() {
        let expected = format!("msg_{}", &blake3::hash(b"dcap_a req_b").to_hex()[..12]);
        assert_eq!(derive_mail_id("dcap_a", "req_b").as_str(), expected);
    }
}

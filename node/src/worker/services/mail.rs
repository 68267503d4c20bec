//! The requests that come from inside a pane, authorized by its capability.

use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::InputId;
use orca_protocol::methods::input::InputState;
use orca_protocol::methods::mail::{AwaitAnswer, SubmitMail, SubmitMailReply};
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use orca_protocol::methods::team::Identity;
use orca_protocol::methods::worker::AgentOptions;
use rusqlite::Connection;

use super::status::FLUSH_TIMEOUT;
use crate::outbox::Outbox;
use crate::store::requests::Request;
use crate::store::{Store, StoreResult, inputs, outbox, workers};
use crate::worker::environment::EnvironmentCache;
use crate::worker::registry::{Registry, WorkerGuard, WorkerTransaction, clamp_wait};
use crate::worker::signer::Signer;
use crate::worker::state::{Event, MailRecipient, Worker};

pub struct MailService {
    pub store: Store,
    pub registry: Arc<Registry>,
    pub environments: Arc<EnvironmentCache>,
    pub outbox: Arc<Outbox>,
    pub signer: Signer,
}

impl MailService {
    pub fn identify_caller(&self, capability: &str) -> Result<Identity> {
        let worker = self.authorize_capability(capability)?.get_worker();
        let Worker { profile, dispatch, .. } = &*worker;
        Ok(Identity {
            dispatch: dispatch.id.clone(),
            run: dispatch.run.clone(),
            home: profile.home.peer_id(),
            role: profile.role.clone(),
            working_directory: profile.working_directory.clone(),
            options: AgentOptions { agent: profile.agent.clone(), ..profile.options.clone() },
            environment: self.environments.get_caller_environment(&worker),
        })
    }

    /// The reply's flag is true only if the Run home has accepted the mail.
    pub async fn submit_mail(
        &self,
        request: Idempotent<SubmitMail>,
    ) -> Result<IdempotentReply<(bool, SubmitMailReply)>> {
        let Idempotent { request: request_id, method: mail } = request;
        mail.content.check()?;
        let guard = match self.authorize_capability(&mail.capability) {
            Ok(guard) => guard,
            Err(error) => return Err(self.explain_unknown_sender(mail.capability, error).await?),
        };
        // The hook that acknowledges this turn's input may not be applied yet.
        let _host_may_have_exited = guard.get_cell().poll_host_events().await;
        let request = new_mail_request(request_id, &mail);
        let IdempotentReply { result, replayed } = guard
            .run_transaction(move |transaction, db| {
                request.apply_once(db, || apply_mail(transaction, db, mail))
            })
            .await?;
        let home = guard.get_worker().profile.home;
        let is_delivered =
            self.outbox.flush(home, &result.dispatch_id, FLUSH_TIMEOUT).await.is_ok();
        Ok(IdempotentReply { result: (is_delivered, result), replayed })
    }

    /// Returns `None` if the question is still open after the timeout.
    pub async fn wait_for_answer(&self, request: AwaitAnswer) -> Result<Option<String>> {
        let AwaitAnswer { capability, question, timeout_ms } = request;
        let guard = self.authorize_capability(&capability)?;
        let is_closed = |worker: &Worker| !worker.dispatch.open_questions.contains(&question);
        if !guard.subscribe().wait_until(clamp_wait(timeout_ms), is_closed).await? {
            return Ok(None);
        }
        let input = InputId::for_answer(&question);
        guard
            .run_transaction(move |transaction, db| take_answer(transaction, db, input).map(Some))
            .await
    }

    /// A sender whose record cannot be decoded gets `runtime_unavailable` in place of `error`. Its
    /// mail then stays in the spool until the record is repaired.
    async fn explain_unknown_sender(&self, capability: String, error: Error) -> Result<Error> {
        if !self.store.read(move |db| workers::may_be_undecodable(db, &capability)).await? {
            return Ok(error);
        }
        let message = "The node cannot decode its record of this worker.";
        Ok(Error::new(ErrorCode::RuntimeUnavailable, message).with_next_step("See `orca doctor`."))
    }

    /// A capability is valid until its pane's exit is finalized.
    fn authorize_capability(&self, capability: &str) -> Result<WorkerGuard> {
        let cell = self.registry.find_cell(|worker| {
            self.signer.is_capability_of(capability, &worker.pane.id)
                && !worker.pane.state.is_finalized()
        });
        cell.map(WorkerGuard::new).ok_or_else(|| {
            let message = "This process is not in a live worker's pane on this node.";
            Error::new(ErrorCode::DispatchCapabilityInvalid, message)
                .with_next_step("Only a worker can report or ask, from its own pane.")
        })
    }
}

fn apply_mail(
    transaction: &mut WorkerTransaction,
    db: &Connection,
    mail: SubmitMail,
) -> StoreResult<SubmitMailReply> {
    if mail.content.outcome().is_none() {
        outbox::check_capacity(db, transaction.get_worker().profile.home)?;
    }
    transaction.apply_event(Event::SubmitMail(mail))?;
    let Worker { profile, dispatch, .. } = transaction.get_worker();
    let lead = match &profile.policy.mail_recipient {
        MailRecipient::Lead { session_id } => Some(session_id.clone()),
        MailRecipient::Coordinator | MailRecipient::Nobody => None,
    };
    Ok(SubmitMailReply { task_id: dispatch.task.clone(), dispatch_id: dispatch.id.clone(), lead })
}

/// Returns the text for the process that asked. Repeating the call returns the same text.
fn take_answer(
    transaction: &mut WorkerTransaction,
    db: &Connection,
    input: InputId,
) -> StoreResult<String> {
    let to_error = |message: String| {
        Error::new(ErrorCode::QuestionNotFound, message).with_next_step("Ask again.").into()
    };
    let answer = inputs::get_view(db, &transaction.get_worker().dispatch.id, &input, usize::MAX)?;
    let Some(answer) = answer.filter(|answer| answer.state != InputState::Cancelled) else {
        return Err(to_error(
            "This worker has no such question, or it was closed without an answer.".to_owned(),
        ));
    };
    match answer.state {
        InputState::Queued => {
            transaction.apply_event(Event::TakeAnswer { input })?;
            Ok(answer.text)
        }
        InputState::Delivered if inputs::is_taken_by_asker(db, &input)? => Ok(answer.text),
        InputState::Delivering | InputState::Delivered => {
            Ok("The answer has come as a message of its own.".to_owned())
        }
        state => {
            let reason = answer.reason.unwrap_or_default();
            Err(to_error(format!("The answer was not delivered: its input is {state}. {reason}")))
        }
    }
}

fn new_mail_request(request_id: String, mail: &SubmitMail) -> Request {
    Request::new(request_id, "send", &(&mail.capability, &mail.content, &mail.claims))
}

#[cfg(test)]
mod tests {
    use orca_protocol::mail::{MailContent, MailType};

    use super::*;
    use crate::worker::state::testing::new_mail;
    use crate::worker::tests::get_request_digest;

    #[test]
    fn the_request_digest_matches_the_released_version() {
        let content = MailContent::new(MailType::Status, "subject", "body");
        let mail = SubmitMail {
            capability: "cap".into(),
            claims: vec!["claim".into()],
            ..new_mail(1, content)
        };
        assert_eq!(
            get_request_digest(&new_mail_request("id".into(), &mail)),
            "0802D4A177CE10DCEE8B06228C33510C"
        );
    }
}

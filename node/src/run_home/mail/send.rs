//! What a coordinator sends: inputs, replies and mail. Each is acknowledged once it is in the
//! outbox, and so arrives even if the worker's node is unreachable now.

use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{DispatchId, InputId, MessageId};
use orca_protocol::mail::{Mail, MailContent, MailType, QuestionState, check_text};
use orca_protocol::methods::caller::{Coordinator, DispatchRef, Environment};
use orca_protocol::methods::input::{
    AwaitInput, ByDispatchId, ByDispatchRef, Enqueue, InputReceipt, InputState, SendInput,
};
use orca_protocol::methods::mail::{MailReply, MailSend, MailSent, Replied};
use orca_protocol::methods::role::Origin;
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use orca_protocol::status::{Agent, AgentState, WorkerState};
use rusqlite::Connection;

use super::inbox::new_coordinator_mail;
use crate::rpc::NodeClient;
use crate::run_home::dispatches::{StatusService, WorkerProxy, get_dispatch};
use crate::run_home::quote_argument;
use crate::run_home::runs::{find_consumed_run, find_or_create_run, find_run, get_run};
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::outbox::{self, OutboxItem};
use crate::store::requests::Request;
use crate::store::{Store, StoreResult, mail, teams};
use crate::util::random;
use crate::util::runtime::BoxFuture;

pub struct SendService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
    pub cache_environment: CacheEnvironment,
}

/// Gives a caller's environment to a worker on this node, for its next resume. This is no protocol
/// method because an environment is never stored, and so cannot travel with its input in the outbox.
pub type CacheEnvironment =
    Box<dyn Fn(DispatchId, Environment) -> BoxFuture<'static, EnvironmentGuard> + Send + Sync>;

/// Keeps a cached environment. Hold it until the input has reached the worker.
pub type EnvironmentGuard = Box<dyn Send>;

impl SendService {
    pub async fn send_input(
        &self,
        request: Idempotent<ByDispatchRef<SendInput>>,
    ) -> Result<IdempotentReply<InputReceipt>> {
        let ByDispatchRef { dispatch, method: SendInput { text, interrupt, environment } } =
            request.method;
        check_text("The input", &text)?;
        let request = Request::new(request.request, "send", &(&dispatch, &text, interrupt));
        let record = self.proxy.get_record(dispatch.clone()).await?;
        let _environment_guard = self.cache_environment(&record, environment).await;
        let input = Enqueue { interrupt, origin: Origin::User, ..new_text_input(text) };
        let enqueue = move |db: &Connection| {
            enqueue_input(db, &get_dispatch(db, &dispatch.coordinator, &dispatch.name)?, input)
        };
        let mut reply = self.store.write(move |db| request.apply_once(db, || enqueue(db))).await?;
        self.refresh_receipt(&mut reply.result, RECEIPT_TIMEOUT_MS).await?;
        Ok(reply)
    }

    pub async fn reply(&self, request: Idempotent<MailReply>) -> Result<IdempotentReply<Replied>> {
        let MailReply { coordinator, message, body, environment } = request.method;
        check_text("The reply", &body)?;
        let request = Request::new(request.request, "reply", &(&message, &body));
        let (mail, record) =
            self.store.read(move |db| get_mail_and_sender(db, &coordinator, &message)).await?;
        let _environment_guard = self.cache_environment(&record, environment).await;
        let enqueue = move |db: &Connection| enqueue_reply(db, &mail.id, &record, body);
        let mut reply = self.store.write(move |db| request.apply_once(db, || enqueue(db))).await?;
        self.refresh_receipt(&mut reply.result.input, RECEIPT_TIMEOUT_MS).await?;
        Ok(reply)
    }

    pub async fn send_mail(
        &self,
        request: Idempotent<MailSend>,
    ) -> Result<IdempotentReply<MailSent>> {
        let MailSend { coordinator, to, content, environment } = request.method;
        let request = Request::new(request.request, "send", &(&coordinator, &to, &content));
        content.check()?;
        if matches!(content.kind, MailType::WorkerDone | MailType::Heartbeat | MailType::Question) {
            let message = format!("Only a worker sends a {}, to its own Run.", content.kind);
            return Err(Error::new(ErrorCode::SenderNotAssignee, message)
                .with_next_step("To settle a Task yourself, use task-update."));
        }
        let address = Address::parse(to.as_deref())?;
        // A group has only live agents, so only a worker that is named may be resumed.
        let (group, _environment_guard) = match &address {
            Address::Group(name) => (self.list_group(coordinator.clone(), name).await?, None),
            Address::Dispatch(name) => {
                let dispatch = DispatchRef { coordinator: coordinator.clone(), name: name.clone() };
                let record = self.proxy.get_record(dispatch).await?;
                (Vec::new(), self.cache_environment(&record, environment).await)
            }
            Address::Run(_) => (Vec::new(), None),
        };
        let send = move |db: &Connection| store_mail(db, &coordinator, address, group, content);
        let mut reply = self.store.write(move |db| request.apply_once(db, || send(db))).await?;
        for receipt in &mut reply.result.recipients {
            self.refresh_receipt(receipt, 0).await?;
        }
        Ok(reply)
    }

    /// Does nothing for a worker on another node.
    pub async fn cache_environment(
        &self,
        record: &DispatchRecord,
        environment: Option<Environment>,
    ) -> Option<EnvironmentGuard> {
        let environment = environment.filter(|_| record.node.is_local())?;
        Some((self.cache_environment)(record.dispatch.clone(), environment).await)
    }

    /// Waits until the input has reached its node, and up to `timeout_ms` more for its delivery.
    /// Then updates `receipt` with its state.
    pub async fn refresh_receipt(&self, receipt: &mut InputReceipt, timeout_ms: u32) -> Result<()> {
        let location = self.proxy.locate((&receipt.dispatch_id).into()).await?;
        let method = AwaitInput { input: receipt.input_id.clone(), timeout_ms };
        let request = ByDispatchId { dispatch: location.dispatch, method };
        let input = async {
            self.proxy.flush(location.node, &request.dispatch).await?;
            self.nodes.call(location.node, &request, timeout_ms).await
        };
        match input.await {
            Ok(input) => {
                receipt.state = input.state;
                receipt.waiting_for = input.waiting_for;
                receipt.reason = input.reason;
            }
            Err(error) if self.nodes.is_retryable(location.node, &error) => {
                receipt.waiting_for = Some(format!("its node: {}", error.message));
            }
            Err(error) => {
                receipt.state = InputState::Failed;
                receipt.reason = Some(error.message);
            }
        }
        Ok(())
    }

    /// Returns the Run's live agents that `@group` names.
    async fn list_group(
        &self,
        coordinator: Coordinator,
        group: &str,
    ) -> Result<Vec<DispatchRecord>> {
        let list_open = move |db: &Connection| {
            find_run(db, &coordinator)?
                .map_or(Ok(Vec::new()), |run| dispatches::list_open(db, &run))
        };
        let is_in_group = |record: &DispatchRecord| {
            let is_live = !record.is_settled() && record.state != WorkerState::Abandoned;
            let Some(worker) = record.worker.as_ref().filter(|_| is_live) else { return false };
            worker.agent.as_ref().is_some_and(|agent| match group {
                "all" => true,
                "idle" => worker.status.agent == AgentState::Idle,
                name => agent.as_str() == name,
            })
        };
        let records = self.statuses.refresh(self.store.read(list_open).await?).await;
        Ok(records.into_iter().map(|(record, _)| record).filter(is_in_group).collect())
    }
}

/// Returns a new input from a lead or a coordinator.
pub fn new_text_input(text: String) -> Enqueue {
    let input = InputId::new(random::generate_bytes());
    Enqueue { input, text, interrupt: false, origin: Origin::Lead, answers: None }
}

/// Puts `input` in the outbox, unless the worker can take no inputs.
pub fn enqueue_input(
    db: &Connection,
    record: &DispatchRecord,
    input: Enqueue,
) -> StoreResult<InputReceipt> {
    let DispatchRecord { label, dispatch, .. } = record;
    if record.state == WorkerState::Abandoned {
        let message =
            format!("{label} ({dispatch}) was abandoned, or has gone on to another Task.");
        return Err(Error::new(ErrorCode::DispatchInactive, message)
            .with_next_step("See `orca ls`.")
            .into());
    }
    if teams::is_archived(db, dispatch)? {
        return Err(Error::new(
            ErrorCode::DispatchInactive,
            format!("{label} ({dispatch}) is archived."),
        )
        .with_next_step("Create a new worker.")
        .into());
    }
    if record.worker.as_ref().is_some_and(|worker| worker.agent.is_none())
        && input.answers.is_none()
    {
        return Err(Error::invalid(format!(
            "{label} is a plain command, which has no input queue."
        ))
        .with_next_step(format!("Type at it with `orca terminal send --dispatch {label}`."))
        .into());
    }
    let receipt = new_receipt(record, input.input.clone());
    outbox::check_capacity(db, record.node)?;
    let request = ByDispatchId { dispatch: dispatch.clone(), method: input };
    outbox::push(db, record.node, OutboxItem::Enqueue(request))?;
    Ok(receipt)
}

/// The value of `--to`.
enum Address {
    /// The caller's own Run if `None`.
    Run(Option<String>),
    Dispatch(String),
    /// `all`, `idle` or an agent.
    Group(String),
}

impl Address {
    fn parse(text: Option<&str>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self::Run(None)) };
        let unknown = match (text.strip_prefix('@'), text.split_once(':')) {
            (Some(group), _)
                if matches!(group, "all" | "idle") || Agent::NAMES.contains(&group) =>
            {
                return Ok(Self::Group(group.to_owned()));
            }
            (None, None) => return Ok(Self::Dispatch(text.to_owned())),
            (None, Some(("dispatch", name))) => return Ok(Self::Dispatch(name.to_owned())),
            (None, Some(("run", id))) => return Ok(Self::Run(Some(id.to_owned()))),
            (Some(unknown), _) | (None, Some((unknown, _))) => unknown,
        };
        Err(Error::invalid(format!("{} is no kind of address.", quote_argument(unknown)))
            .with_next_step("Pass --to a label, dispatch:ID, run:ID, @all, @idle or @AGENT."))
    }
}

/// `group` holds the members of an [`Address::Group`].
fn store_mail(
    db: &Connection,
    coordinator: &Coordinator,
    address: Address,
    group: Vec<DispatchRecord>,
    content: MailContent,
) -> StoreResult<MailSent> {
    let message_id = MessageId::new(random::generate_bytes());
    let records = match address {
        Address::Group(name) if group.is_empty() => {
            let message = format!("No live agent of this Run is in @{name}, so nothing was sent.");
            return Err(Error::new(ErrorCode::DispatchNotFound, message)
                .with_next_step("See `orca ls`.")
                .into());
        }
        Address::Group(_) => group,
        Address::Dispatch(name) => vec![get_dispatch(db, coordinator, &name)?],
        Address::Run(id) => {
            let run = match id {
                Some(id) => get_run(db, &id)?.run_id,
                None => find_or_create_run(db, coordinator)?,
            };
            mail::insert(db, &new_coordinator_mail(message_id.clone(), run, content))?;
            return Ok(MailSent { message_id, recipients: Vec::new() });
        }
    };
    let text = format!("{}\n\n{}", content.subject, content.body).trim().to_owned();
    check_text("The message", &text)?;
    let receipts =
        records.iter().map(|record| enqueue_input(db, record, new_text_input(text.clone())));
    Ok(MailSent { message_id, recipients: receipts.collect::<StoreResult<_>>()? })
}

/// Returns mail of the caller's Run, and the Dispatch that sent it.
fn get_mail_and_sender(
    db: &Connection,
    coordinator: &Coordinator,
    id: &str,
) -> StoreResult<(Mail, DispatchRecord)> {
    let run = find_consumed_run(db, coordinator)?;
    if let Some(mail) =
        mail::find_by_id(db, id)?.filter(|mail| run.is_none_or(|run| run == mail.run_id))
        && let Some(sender) = &mail.dispatch_id
        && let Some(record) = dispatches::find_by_id(db, sender.as_str())?
    {
        return Ok((mail, record));
    }
    let message = format!("This Run has no message {} from a worker.", quote_argument(id));
    Err(Error::new(ErrorCode::QuestionNotFound, message)
        .with_next_step("See `orca orchestration inbox`.")
        .into())
}

/// A question takes one answer. A reply to other mail is a plain input.
fn enqueue_reply(
    db: &Connection,
    id: &MessageId,
    record: &DispatchRecord,
    body: String,
) -> StoreResult<Replied> {
    let Some(mut mail) = mail::find_by_id(db, id.as_str())?.filter(|mail| mail.question.is_some())
    else {
        return Ok(Replied {
            input: enqueue_input(db, record, new_text_input(body))?,
            duplicate: false,
        });
    };
    let input = InputId::for_answer(id);
    let error = match (&mail.question, &mail.answer) {
        (_, Some(answer)) if *answer == body => {
            return Ok(Replied { input: new_receipt(record, input), duplicate: true });
        }
        (_, Some(_)) => {
            Error::new(ErrorCode::AnswerConflict, "The question already has another answer.")
        }
        (Some(QuestionState::Closed), _) => Error::new(
            ErrorCode::DispatchInactive,
            "The question was closed: its worker has reported or was stopped.",
        ),
        _ => {
            mail.question = Some(QuestionState::Answered);
            mail.answer = Some(body.clone());
            mail::update(db, &mail)?;
            let answer = Enqueue { input, answers: Some(mail.id), ..new_text_input(body) };
            return Ok(Replied { input: enqueue_input(db, record, answer)?, duplicate: false });
        }
    };
    Err(error.with_next_step(format!("Tell the worker with `orca send {}`.", record.label)).into())
}

fn new_receipt(record: &DispatchRecord, input_id: InputId) -> InputReceipt {
    InputReceipt {
        input_id,
        dispatch_id: record.dispatch.clone(),
        label: record.label.clone(),
        state: InputState::Queued,
        waiting_for: None,
        reason: None,
    }
}

/// Long enough to resume an agent.
pub const RECEIPT_TIMEOUT_MS: u32 = 15_000;

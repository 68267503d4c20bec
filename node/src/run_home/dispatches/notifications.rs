//! Applies what workers' nodes send to the Run home, and what they refuse.

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::MessageId;
use orca_protocol::mail::{Mail, MailContent, MailType, Priority, QuestionState};
use orca_protocol::methods::mail::{DispatchEventKind, NotifyDispatchEvent};
use orca_protocol::status::WorkerState;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::attention::to_attention_event;
use super::lookup::get_dispatch_on_node;
use crate::rpc::NodeRef;
use crate::run_home::mail::new_coordinator_mail;
use crate::run_home::tasks::{TaskEvent, apply_task_event, is_latest_dispatch, sync_task_status};
use crate::run_home::teams;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::outbox::OutboxItem;
use crate::store::{Store, StoreResult, events, mail, tasks};
use crate::util::random;

/// Safe to repeat, and to receive after later events of the same Dispatch.
pub async fn handle_dispatch_event(
    store: &Store,
    sender: NodeRef,
    event: NotifyDispatchEvent,
) -> Result<()> {
    store.write(move |db| apply_dispatch_event(db, sender, event)).await
}

/// Tells the Run of a request that its worker's node has refused or, with no `item`, of one that
/// cannot be decoded.
pub fn escalate_refusal(
    db: &Connection,
    dispatch: &str,
    item: Option<&OutboxItem>,
    error: &Error,
) -> StoreResult<()> {
    let new_escalation = |subject| MailContent::new(MailType::Escalation, subject, &error.message);
    let content = match item {
        Some(OutboxItem::Enqueue(input)) => new_escalation("An input was not delivered")
            .with("cause", "undelivered")
            .with("inputIds", [&input.method.input]),
        _ => new_escalation("A queued request was not delivered").with("cause", "refused"),
    };
    match dispatches::find_by_id(db, dispatch)? {
        Some(record) => {
            deliver_mail(db, &record, MessageId::new(random::generate_bytes()), content)
        }
        None => Ok(()),
    }
}

fn apply_dispatch_event(
    db: &Connection,
    sender: NodeRef,
    event: NotifyDispatchEvent,
) -> StoreResult<()> {
    let mut record = get_dispatch_on_node(db, sender, &event.worker.dispatch)?;
    if let Some(attention) = to_attention_event(&event) {
        events::append(db, &attention)?;
    }
    let NotifyDispatchEvent { worker, kind, mail } = event;
    let was_stopped = worker.status.worker == WorkerState::Stopped;
    record.observe(worker);
    dispatches::update(db, &record)?;
    if let Some((id, content)) = mail {
        deliver_mail(db, &record, id, content)?;
    }
    teams::handle_lead_event(db, &record, &kind)?;
    if was_stopped || record.state == WorkerState::Abandoned {
        mail::close_questions(db, &record.dispatch)?;
    }
    // An event that the newest known state has overtaken moves no Task.
    match (kind, record.state.is_final()) {
        (DispatchEventKind::Ended, true) | (DispatchEventKind::Resumed, false) => {
            sync_task_status(db, &record)
        }
        _ => Ok(()),
    }
}

/// Gives a worker's mail to its lead or its Run's inbox, once for each `id`. A `worker_done` also
/// settles the Task, unless its Dispatch no longer has that Task.
fn deliver_mail(
    db: &Connection,
    record: &DispatchRecord,
    id: MessageId,
    mut content: MailContent,
) -> StoreResult<()> {
    if teams::forward_report(db, record, &id, &content)? {
        return Ok(());
    }
    let is_stale = record.state == WorkerState::Abandoned || !is_latest_dispatch(db, record)?;
    let outcome = content.outcome();
    if outcome.is_some() && is_stale {
        content.subject.insert_str(0, "Rejected worker_done: ");
        content.priority = Priority::High;
        content = content.with("rejected", ErrorCode::StaleDispatch);
    }
    let content = content.with("taskId", &record.task).with("dispatchId", &record.dispatch);
    let mail = Mail {
        from: record.label.to_string(),
        dispatch_id: Some(record.dispatch.clone()),
        task_id: Some(record.task.clone()),
        question: (content.kind == MailType::Question).then_some(QuestionState::Pending),
        ..new_coordinator_mail(id, record.run.clone(), content)
    };
    let is_new = mail::insert(db, &mail)?;
    let Some(outcome) = outcome.filter(|_| is_new && !is_stale) else { return Ok(()) };
    tasks::set_result(db, &record.task, &to_task_result(mail))?;
    apply_task_event(db, &record.task, TaskEvent::Reported(outcome))?;
    mail::close_questions(db, &record.dispatch)
}

fn to_task_result(report: Mail) -> Value {
    let MailContent { subject, body, payload, .. } = report.content;
    let fields = [
        ("messageId", json!(report.id)),
        ("reportedBy", json!(report.from)),
        ("subject", json!(subject)),
        ("body", json!(body)),
    ];
    let mut result = payload.0;
    result.extend(fields.map(|(name, value)| (name.to_owned(), value)));
    Value::Object(result)
}

//! Loads workers, and stores them together with the effects of their transitions.

mod mapping;
#[cfg(test)]
mod tests;

use orca_protocol::ids::{DispatchId, MessageId};
use orca_protocol::mail::MailContent;
use orca_protocol::methods::mail::NotifyDispatchEvent;
use orca_protocol::methods::worker::WorkerView;
use orca_transcript::Warnings;
use rusqlite::Connection;

use super::state::{Effect, Worker, status};
use crate::store::events::{self, Event};
use crate::store::outbox::{self, OutboxItem};
use crate::store::{StoreResult, inputs, workers};
use crate::util::random;
use mapping::Mapping;

pub fn load_by_dispatch(db: &Connection, dispatch: &DispatchId) -> StoreResult<Option<Worker>> {
    Ok(Mapping::from_stored(workers::get_by_dispatch(db, dispatch)?))
}

/// Returns the worker with its latest Dispatch.
pub fn load_by_terminal(db: &Connection, terminal: &str) -> StoreResult<Option<Worker>> {
    Ok(Mapping::from_stored(workers::get_by_terminal(db, terminal)?))
}

pub fn load_live(db: &Connection) -> StoreResult<Vec<Worker>> {
    Ok(Mapping::from_stored(workers::list_live(db)?))
}

pub fn load_dormant(db: &Connection, cutoff_ms: i64) -> StoreResult<Vec<Worker>> {
    Ok(Mapping::from_stored(workers::list_dormant(db, cutoff_ms)?))
}

/// Stores `worker` and executes `effects`. `stored` is the version that the database has.
pub fn save_worker(
    db: &Connection,
    stored: Option<&Worker>,
    worker: &Worker,
    effects: Vec<Effect>,
) -> StoreResult<()> {
    let mut pending = Vec::new();
    for effect in effects {
        if let Effect::SaveSuperseded { previous } = effect {
            save_dispatch(db, stored, &previous, std::mem::take(&mut pending))?;
        } else {
            pending.push(effect);
        }
    }
    save_dispatch(db, stored, worker, pending)
}

/// Deletes a Dispatch whose pane never ran.
pub fn delete_unstarted(db: &Connection, dispatch: DispatchId) -> StoreResult<()> {
    workers::delete(db, &dispatch)?;
    events::append(db, &Event::WorkerChanged { dispatch })
}

fn save_dispatch(
    db: &Connection,
    stored: Option<&Worker>,
    worker: &Worker,
    effects: Vec<Effect>,
) -> StoreResult<()> {
    let dispatch = &worker.dispatch.id;
    workers::save(db, &worker.to_stored(), worker.needs_supervisor())?;
    let view = status::get_view(worker);
    let get_stored_view =
        |stored| WorkerView { revision: view.revision, ..status::get_view(stored) };
    if stored.map(get_stored_view).as_ref() != Some(&view) {
        events::append(db, &Event::WorkerChanged { dispatch: dispatch.clone() })?;
    }
    let notify = |kind, mail| {
        let event = NotifyDispatchEvent { worker: view.clone(), kind, mail };
        outbox::push(db, worker.profile.home, OutboxItem::Notify(event))
    };
    for effect in effects {
        match effect {
            Effect::InsertInput { id, origin, text } => {
                inputs::insert(db, &id, dispatch, &origin, &text)?
            }
            Effect::SetInputState { id, state, reason } => {
                inputs::set_state(db, &id, &state, reason.as_deref())?
            }
            Effect::SetInputText { id, text } => inputs::set_text(db, &id, &text)?,
            Effect::MarkAnswerTaken { id } => inputs::mark_taken_by_asker(db, &id)?,
            Effect::Notify { kind } => notify(kind, None)?,
            Effect::SendMail { kind, id, content } => {
                let id = id.unwrap_or_else(|| MessageId::new(random::generate_bytes()));
                notify(kind, Some((id, redact_mail(worker, content))))?;
            }
            // `save_worker` splits the effects at each of these.
            Effect::SaveSuperseded { .. } => {}
        }
    }
    Ok(())
}

fn redact_mail(worker: &Worker, mut content: MailContent) -> MailContent {
    let redactor = worker.build_redactor();
    let notes = &mut Warnings::default();
    redactor.redact_in_place(&mut content.subject, notes);
    redactor.redact_in_place(&mut content.body, notes);
    let mut payload = serde_json::Value::Object(std::mem::take(&mut content.payload.0));
    redactor.redact_json(&mut payload, notes);
    if let serde_json::Value::Object(fields) = payload {
        content.payload.0 = fields;
    }
    content
}

//! Handles the events that workers' nodes send about leads and members.

use orca_protocol::ids::{InputId, MessageId, RunId};
use orca_protocol::mail::{MailContent, MailType, TO_LEAD};
use orca_protocol::methods::input::{ByDispatchId, Enqueue};
use orca_protocol::methods::mail::DispatchEventKind;
use orca_protocol::methods::role::Origin;
use rusqlite::Connection;
use serde_json::Value;

use crate::run_home::dispatches::get_dispatch_by_id;
use crate::run_home::mail::new_text_input;
use crate::store::StoreResult;
use crate::store::dispatches::DispatchRecord;
use crate::store::outbox::{self, OutboxItem};
use crate::store::teams::{self, Member, UnsentTask};

/// Queues a member's mail as an input of its lead, once for each `id`, and discards an archived
/// member's mail. Returns false if the mail belongs in the Run's inbox instead.
pub fn forward_report(
    db: &Connection,
    sender: &DispatchRecord,
    id: &MessageId,
    content: &MailContent,
) -> StoreResult<bool> {
    let Some(member) = teams::find_member(db, &sender.dispatch)? else {
        return teams::is_archived(db, &sender.dispatch);
    };
    if member.is_archived {
        return Ok(true);
    }
    let Some(lead) = teams::find_lead(db, &sender.run)? else { return Ok(false) };
    let text = format!(
        "[From worker {} ({}), worker_id {}]\n{}",
        member.record.label,
        member.record.role,
        member.worker_id(),
        format_report(content)
    );
    let input =
        Enqueue { input: InputId::for_answer(id), origin: Origin::Worker, ..new_text_input(text) };
    push_input(db, lead, input)?;
    Ok(true)
}

/// Sends the deferred first tasks once the lead has had a prompt, or drops them if it exits first.
pub fn handle_lead_event(
    db: &Connection,
    sender: &DispatchRecord,
    event: &DispatchEventKind,
) -> StoreResult<()> {
    let (DispatchEventKind::FirstPromptRecorded | DispatchEventKind::Ended, Some(worker)) =
        (event, &sender.worker)
    else {
        return Ok(());
    };
    let lead = teams::find_lead(db, &sender.run)?;
    let is_lead = lead.is_some_and(|lead| lead.dispatch == sender.dispatch);
    // A pane that was lost in a power failure has no exit code, and its lead can be resumed.
    if is_lead && !worker.turns.has_first_prompt && worker.exit_code.is_some() {
        for mut member in list_members_with_deferred_task(db, &sender.run)? {
            member.record.unsent_task = Some(UnsentTask::Dropped);
            teams::update_member(db, &member)?;
        }
    }
    send_deferred_tasks(db, &sender.run)
}

/// Does nothing until the lead has had a prompt, and skips a member that is not launched yet.
pub(super) fn send_deferred_tasks(db: &Connection, run: &RunId) -> StoreResult<()> {
    let lead = teams::find_lead(db, run)?.and_then(|lead| lead.worker);
    if !lead.is_some_and(|lead| lead.turns.has_first_prompt) {
        return Ok(());
    }
    for mut member in list_members_with_deferred_task(db, run)? {
        let recipient = get_dispatch_by_id(db, &member.dispatch)?;
        if recipient.worker.is_some()
            && let Some(UnsentTask::Deferred(task)) = member.record.unsent_task.take()
        {
            push_input(db, recipient, new_text_input(task))?;
            teams::update_member(db, &member)?;
        }
    }
    Ok(())
}

/// Returns the text that a lead reads. Mail that the member's node generated gets a heading.
pub(super) fn format_report(content: &MailContent) -> String {
    let payload = &content.payload.0;
    if payload.contains_key(TO_LEAD) {
        return content.body.trim_start_matches('\n').to_owned();
    }
    let subject = content.subject.trim_end_matches('.');
    let heading = match payload.get("cause").and_then(Value::as_str) {
        Some("blocked") => {
            format!("[Blocked] {subject}. Only the user can answer it, with `orca attach`.")
        }
        Some("start_unknown") => format!("[Silent] {subject}."),
        Some(_) if content.kind == MailType::Escalation => format!("[Bridged: failed] {subject}."),
        Some(_) if content.is_auto_reply() => "[Bridged: finished]".to_owned(),
        _ => subject.to_owned(),
    };
    format!("{heading}\n{}", content.body).trim_start_matches('\n').to_owned()
}

fn list_members_with_deferred_task(db: &Connection, run: &RunId) -> StoreResult<Vec<Member>> {
    let Some(team) = teams::find_active(db, run)? else { return Ok(Vec::new()) };
    let mut members = teams::list_members(db, &team.id)?;
    members.retain(|member| matches!(member.record.unsent_task, Some(UnsentTask::Deferred(_))));
    Ok(members)
}

fn push_input(db: &Connection, recipient: DispatchRecord, input: Enqueue) -> StoreResult<()> {
    let request = ByDispatchId { dispatch: recipient.dispatch, method: input };
    outbox::push(db, recipient.node, OutboxItem::Enqueue(request))
}

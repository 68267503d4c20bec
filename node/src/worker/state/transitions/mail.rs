//! The mail that a worker itself submits: reports, questions and heartbeats.

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{MessageId, WorkerId};
use orca_protocol::mail::{BRIDGED, MailContent, MailType, Outcome, TO_LEAD};
use orca_protocol::methods::mail::{DispatchEventKind, MailSender, SubmitMail};
use orca_protocol::methods::worker::Heartbeat;
use serde_json::Value;

use super::{Transition, host_events};
use crate::tools::ToolErrorCode;
use crate::worker::state::{
    Dispatch, DispatchState, Effect, MailRecipient, TurnEnd, Worker, status,
};

pub(super) fn submit_mail(next: &mut Transition, request: SubmitMail, now: i64) -> Result<()> {
    let worker = &mut next.worker;
    check_recipient(worker, &request.content)?;
    check_sender(worker, &request)?;
    check_dispatch(&worker.dispatch, &request)?;
    let SubmitMail { id, mut content, sender, .. } = request;
    content.payload.0.remove(BRIDGED);
    // Mail from the worker proves that it has its first input.
    if worker.dispatch.state.is_starting() {
        worker.dispatch.queue.acknowledge_delivery(&mut next.effects);
        host_events::update_start_progress(worker);
    }
    match (&content.kind, content.outcome()) {
        (MailType::Heartbeat, _) => {
            record_heartbeat(worker, &content, now);
            return Ok(());
        }
        (_, Some(outcome)) => record_report(&mut worker.dispatch, outcome)?,
        (MailType::Question, _) => record_question(&mut worker.dispatch, id.clone(), &sender)?,
        _ if is_to_lead(&content) => mark_turn_reported(&mut worker.dispatch),
        _ => {}
    }
    next.effects.push(Effect::SendMail { kind: DispatchEventKind::Mail, id: Some(id), content });
    Ok(())
}

fn record_heartbeat(worker: &mut Worker, content: &MailContent, now: i64) {
    let phase = content.payload.0.get("phase").and_then(Value::as_str).unwrap_or(&content.subject);
    let phase = (!phase.is_empty()).then(|| status::format_status_line(worker, phase));
    worker.dispatch.heartbeat = Some(Heartbeat { at: now, phase });
}

fn record_report(dispatch: &mut Dispatch, outcome: Outcome) -> Result<()> {
    if dispatch.state.is_reported()
        && dispatch.queue.get_acknowledged_turn().is_none_or(|turn| turn.is_reported)
    {
        let message = "This worker has already reported, and has had no input since.";
        return Err(Error::new(ErrorCode::DispatchInactive, message)
            .with_next_step("Use `send` for anything further."));
    }
    mark_turn_reported(dispatch);
    dispatch.open_questions.clear();
    dispatch.state = DispatchState::Reported { outcome };
    Ok(())
}

fn record_question(dispatch: &mut Dispatch, id: MessageId, sender: &MailSender) -> Result<()> {
    if dispatch.open_questions.len() >= MAX_OPEN_QUESTIONS {
        let message = format!("{MAX_OPEN_QUESTIONS} questions already wait for an answer.");
        return Err(Error::new(ErrorCode::RelayQuotaExceeded, message)
            .with_next_step("Wait for the answers."));
    }
    dispatch.open_questions.push(id);
    // A question over MCP ends the turn, and is that turn's reply.
    if let MailSender::Tool { .. } = sender
        && let Some(turn) = dispatch.queue.get_acknowledged_turn_mut()
    {
        turn.is_reply_due = false;
    }
    Ok(())
}

/// The turn then needs no automatic reply.
fn mark_turn_reported(dispatch: &mut Dispatch) {
    let queue = &mut dispatch.queue;
    match queue.get_acknowledged_turn_mut() {
        Some(turn) => {
            turn.is_reply_due = false;
            turn.is_reported = true;
        }
        None => queue.last_turn_end = Some(TurnEnd::Reported),
    }
    queue.completion_count += 1;
}

/// Fails if the worker's policy does not allow this kind of mail.
fn check_recipient(worker: &Worker, content: &MailContent) -> Result<()> {
    let no_lead_error = || {
        let message = "The caller is not a worker in a team, so it has no lead to write to.";
        Error::new(ErrorCode::SenderNotAssignee, message)
            .with_next_step("Use the tools that are listed for you.")
    };
    match worker.profile.policy.mail_recipient {
        MailRecipient::Nobody => Err(no_lead_error()),
        MailRecipient::Coordinator if is_to_lead(content) => Err(no_lead_error()),
        MailRecipient::Lead { .. }
            if matches!(content.kind, MailType::WorkerDone | MailType::Question) =>
        {
            let message = "A team's worker has no Task to settle or to ask about.";
            Err(Error::new(ErrorCode::SenderNotAssignee, message)
                .with_next_step("Report or ask with send_to_lead."))
        }
        MailRecipient::Coordinator | MailRecipient::Lead { .. } => Ok(()),
    }
}

/// Fails if the request may come from a subagent rather than from the worker's own conversation.
fn check_sender(worker: &Worker, request: &SubmitMail) -> Result<()> {
    let (session_id, call_id) = match &request.sender {
        MailSender::Tool { session, call } => (session.as_deref(), call.as_deref()),
        MailSender::Process(_) => (None, None),
    };
    let needs_provenance =
        is_to_lead(&request.content) && worker.profile.get_adapter().identifies_tool_caller();
    if needs_provenance && session_id.is_none() && call_id.is_none() {
        let message = "The call does not say whether it comes from the worker or from a subagent.";
        return Err(Error::new(ToolErrorCode::CallerProvenanceRequired.into(), message)
            .with_next_step("End your turn with the result; it is passed on."));
    }
    let is_own_call = worker.dispatch.binding.segments.last().is_none_or(|segment| {
        session_id.is_none_or(|id| id == segment.session_id)
            && call_id.is_none_or(|id| worker.pane.activity.has_orca_call(id))
    });
    if !is_own_call {
        let message = "Only the worker itself can write to its coordinator, and this call comes from a subagent.";
        return Err(Error::new(ErrorCode::NestedAgent, message)
            .with_next_step("Give your result to the agent that started you."));
    }
    Ok(())
}

/// Fails if the request is meant for another Dispatch, or if this one is abandoned.
fn check_dispatch(dispatch: &Dispatch, request: &SubmitMail) -> Result<()> {
    let worker_id = WorkerId::from_dispatch(&dispatch.id);
    let own_ids =
        [dispatch.run.as_str(), dispatch.task.as_str(), dispatch.id.as_str(), worker_id.as_str()];
    if let Some(claim) = request.claims.iter().find(|claim| !own_ids.contains(&claim.as_str())) {
        let claim: String = claim.chars().take(MAX_QUOTED_CHARS).collect();
        let message = format!(
            "This is {worker_id}, with {} of {}, and it cannot speak for {claim}.",
            dispatch.id, dispatch.task
        );
        return Err(Error::new(ErrorCode::SenderNotAssignee, message)
            .with_next_step("Give your own ids, or none."));
    }
    if dispatch.state.is_abandoned() {
        let message = "The coordinator has abandoned this worker's task.";
        return Err(
            Error::new(ErrorCode::DispatchInactive, message).with_next_step("Stop working on it.")
        );
    }
    let Some(leftover_processes) = &dispatch.leftover_processes else { return Ok(()) };
    let is_from_leftover = match &request.sender {
        MailSender::Process(ancestors) => {
            ancestors.iter().any(|process| leftover_processes.contains(process))
        }
        MailSender::Tool { .. } => false,
    };
    if is_from_leftover || dispatch.state.is_starting() {
        let message =
            "This comes from a turn or a process of the worker's earlier task, which is over.";
        return Err(Error::new(ErrorCode::StaleDispatch, message).with_next_step(
            "Report on the present task from a new command, or with the worker_done tool.",
        ));
    }
    Ok(())
}

fn is_to_lead(content: &MailContent) -> bool {
    content.payload.0.contains_key(TO_LEAD)
}

const MAX_OPEN_QUESTIONS: usize = 64;
const MAX_QUOTED_CHARS: usize = 80;

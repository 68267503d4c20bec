//! Queueing, editing and delivering inputs, and closing their turns.

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::InputId;
use orca_protocol::mail::{BRIDGED, MailContent, MailType};
use orca_protocol::methods::input::{Enqueue, InputState};
use orca_protocol::methods::mail::DispatchEventKind;
use orca_protocol::methods::role::Origin;

use super::Transition;
use super::notifications::{notify_undelivered, notify_with_mail};
use crate::worker::state::{
    DeliveryStage, DeliveryStep, Effect, QueuedInput, TurnEnd, Worker, get_next_delivery_step,
};

/// An input that cannot be queued is stored as `failed`, and the Run is notified.
pub(super) fn enqueue_request(next: &mut Transition, request: Enqueue) {
    let refusal = get_enqueue_refusal(&next.worker, &request);
    let Enqueue { input: id, text, interrupt, origin, answers } = request;
    next.worker.dispatch.open_questions.retain(|question| Some(question) != answers.as_ref());
    let input = QueuedInput {
        is_interrupt: interrupt,
        question: answers,
        ..next.worker.new_input(id.clone(), origin)
    };
    enqueue_input(next, input, text);
    if let Some(reason) = refusal {
        remove_inputs(next, |input| input.id == id, InputState::Failed, &reason);
        notify_undelivered(next, &reason);
    }
}

pub(super) fn enqueue_task(next: &mut Transition, task: String) {
    enqueue_input(next, next.worker.new_task_input(), task);
}

pub(super) fn edit_inputs(
    next: &mut Transition,
    ids: &[InputId],
    text: Option<String>,
) -> Result<()> {
    let (Some(text), Some((first, rest))) = (text, ids.split_first()) else {
        remove_inputs(
            next,
            |input| ids.contains(&input.id),
            InputState::Cancelled,
            "It was cancelled.",
        );
        return Ok(());
    };
    let indices: Option<Vec<_>> =
        ids.iter().map(|id| next.worker.dispatch.queue.get_index(id)).collect();
    if !indices
        .is_some_and(|indices| indices.is_sorted_by(|index, following| index + 1 == *following))
    {
        let message = "Only neighbours in the queue can be merged, in their order.";
        return Err(
            Error::new(ErrorCode::InputNotWaiting, message).with_next_step("List the queue again.")
        );
    }
    next.effects.push(Effect::SetInputText { id: first.clone(), text });
    let reason = format!("It was merged into {first}.");
    remove_inputs(next, |input| rest.contains(&input.id), InputState::Cancelled, &reason);
    Ok(())
}

pub(super) fn take_answer(next: &mut Transition, id: InputId) {
    if next.worker.dispatch.queue.get_index(&id).is_some() {
        remove_inputs(next, |input| input.id == id, InputState::Delivered, "Its asker took it.");
        next.effects.push(Effect::MarkAnswerTaken { id });
    }
}

pub(super) fn cancel_pending_reports(next: &mut Transition) {
    let is_report = |input: &QueuedInput| input.origin == Origin::Worker;
    let queue = &mut next.worker.dispatch.queue;
    if let Some(turn) = &queue.turn
        && matches!(turn.stage, DeliveryStage::Typing { .. })
        && is_report(&turn.input)
    {
        queue.requeue_delivery(&mut next.effects);
    }
    remove_inputs(next, is_report, InputState::Cancelled, "Its team has ended.");
}

pub(super) fn begin_delivery(next: &mut Transition, input: InputId, text_bytes: usize, now: i64) {
    if get_next_delivery_step(&next.worker, now) == DeliveryStep::Begin(input) {
        let stage = DeliveryStage::new_typing(text_bytes);
        next.worker.dispatch.queue.begin_delivery(stage, &mut next.effects);
    }
}

pub(super) fn requeue_delivery(next: &mut Transition, now: i64) {
    if get_next_delivery_step(&next.worker, now) == DeliveryStep::Requeue {
        next.worker.dispatch.queue.requeue_delivery(&mut next.effects);
    }
}

pub(super) fn time_out_delivery(next: &mut Transition, now: i64) {
    if get_next_delivery_step(&next.worker, now) == DeliveryStep::MarkUncertain {
        let reason = "It was typed, and the agent gave no sign of it. It is not sent again.";
        next.worker.dispatch.queue.abort_delivery(InputState::Uncertain, reason, &mut next.effects);
        notify_undelivered(next, reason);
    }
}

pub(super) fn close_turn_if_due(next: &mut Transition, error_message: Option<String>, now: i64) {
    if get_next_delivery_step(&next.worker, now) == DeliveryStep::CloseTurn {
        close_turn(next, error_message);
    }
}

/// Closes a turn that has ended, and sends the automatic reply if one is due.
pub(super) fn close_turn(next: &mut Transition, error_message: Option<String>) {
    let Some((turn, end)) = next.worker.dispatch.queue.close_turn() else { return };
    let Worker { profile, dispatch, pane, .. } = &next.worker;
    let (kind, cause, subject) = match end {
        TurnEnd::Error => (MailType::Escalation, "error", "The turn ended in an error"),
        TurnEnd::Interrupted if !profile.policy.replies_to_interrupted_turns => return,
        TurnEnd::Interrupted => (MailType::Status, "interrupted", "The turn was interrupted"),
        TurnEnd::Answered | TurnEnd::Reported => {
            (MailType::Status, "answered", "The turn ended without a report")
        }
    };
    let body = match end {
        TurnEnd::Error => pane.activity.get_detail().map(str::to_owned).or(error_message),
        _ => turn.final_message,
    };
    let body = body.unwrap_or_else(|| {
        format!("There is no last message. See `orca read {}`.", dispatch.label)
    });
    let mut content = MailContent::new(kind, subject, body)
        .with(BRIDGED, true)
        .with("cause", cause)
        .with("inputId", turn.input.id);
    if let Some(commands) = &dispatch.queue.pane.background_commands {
        content = content.with("background", commands);
    }
    notify_with_mail(next, DispatchEventKind::Mail, content);
}

/// Keeps the waiting inputs of a closed pane from triggering another resume.
pub(super) fn fail_waiting_inputs(next: &mut Transition, reason: &str) {
    if next.worker.profile.policy.keeps_undeliverable_inputs {
        next.worker.pane.state.set_resume_suspended(true);
    } else {
        remove_inputs(next, |_| true, InputState::Failed, reason);
    }
}

pub(super) fn remove_inputs(
    next: &mut Transition,
    predicate: impl Fn(&QueuedInput) -> bool,
    state: InputState,
    reason: &str,
) {
    next.worker.dispatch.queue.remove_inputs(predicate, &state, reason, &mut next.effects);
}

fn enqueue_input(next: &mut Transition, input: QueuedInput, text: String) {
    next.effects.push(Effect::InsertInput {
        id: input.id.clone(),
        origin: input.origin.clone(),
        text,
    });
    next.worker.pane.state.set_resume_suspended(false);
    next.worker.dispatch.queue.push_input(input);
}

fn get_enqueue_refusal(worker: &Worker, request: &Enqueue) -> Option<String> {
    let dispatch = &worker.dispatch;
    if dispatch.state.is_abandoned() {
        return Some("The Dispatch was abandoned.".to_owned());
    }
    let is_awaited_answer = !worker.pane.state.has_exited()
        && request
            .answers
            .as_ref()
            .is_some_and(|question| dispatch.open_questions.contains(question));
    if !worker.is_agent() && !is_awaited_answer {
        return Some(
            "The worker is a plain command, which takes only answers to its questions.".to_owned(),
        );
    }
    (dispatch.queue.waiting.len() >= MAX_QUEUED_INPUTS)
        .then(|| format!("{MAX_QUEUED_INPUTS} inputs already wait."))
}

pub const MAX_QUEUED_INPUTS: usize = 1_000;

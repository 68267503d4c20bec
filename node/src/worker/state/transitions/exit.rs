//! The end of a pane: recording it, and then finalizing it.

use orca_protocol::mail::{MailContent, MailType, Outcome};
use orca_protocol::methods::input::InputState;
use orca_protocol::methods::mail::DispatchEventKind;
use orca_protocol::methods::pane::FileSizes;

use super::notifications::{
    list_undelivered_inputs, new_escalation, notify_home, notify_with_mail,
    notify_with_undelivered_inputs,
};
use super::{Transition, inputs};
use crate::worker::state::{
    DeliveryStage, DispatchState, ExitReason, PaneExit, PaneState, StopReason, TurnEnd, Worker,
    status,
};

pub(super) fn record_exit(worker: &mut Worker, reason: ExitReason, sizes: &FileSizes) {
    worker.dispatch.binding.close_segment(sizes);
    worker.pane.state.record_exit(reason);
    if worker.dispatch.state.is_final() {
        return;
    }
    worker.dispatch.state = match (worker.pane.state.get_stop_reason(), reason) {
        (Some(StopReason::Release), _) => return,
        (Some(StopReason::StopByHome | StopReason::StopByUser), _) => DispatchState::Stopped,
        (None, ExitReason::Exited { code: 0 }) if worker.profile.policy.may_quit => {
            DispatchState::Stopped
        }
        (None, ExitReason::Exited { code: 0 }) if !worker.is_agent() => DispatchState::Succeeded,
        (None, ExitReason::Exited { .. } | ExitReason::Lost) => DispatchState::Failed,
        (None, ExitReason::Reassigned) => DispatchState::Abandoned { is_reported: false },
    };
}

pub(super) fn record_loss(next: &mut Transition, sizes: &FileSizes) {
    // No event of a lost pane is applied later.
    next.worker.pane.last_event_number = u64::MAX;
    record_exit(&mut next.worker, ExitReason::Lost, sizes);
}

/// Settles the turn and the inputs that the exit leaves open, and notifies the Run home.
pub(super) fn finalize_exit(next: &mut Transition, screen: String) {
    let PaneState::Exited { exit, .. } = next.worker.pane.state else { return };
    next.worker.pane.state.finalize_exit();
    inputs::close_turn(next, None);
    let was_in_turn = status::get_turn_summary(&next.worker).in_turn;
    let had_reported =
        next.worker.dispatch.queue.get_acknowledged_turn().is_some_and(|turn| turn.is_reported);
    let has_unanswered_input = settle_inputs(next, exit);
    let is_turn_cut_short = exit.stop_reason.is_none() && (was_in_turn || has_unanswered_input);
    if is_turn_cut_short && next.worker.profile.policy.has_team_status {
        let end = if had_reported { TurnEnd::Reported } else { TurnEnd::Error };
        next.worker.dispatch.queue.last_turn_end = Some(end);
    }
    notify_exit(next, exit, has_unanswered_input, screen);
}

/// Returns true if an input is left without its reply.
fn settle_inputs(next: &mut Transition, exit: PaneExit) -> bool {
    const NOT_TAKEN: &str = "The agent ended before it took the input.";
    let is_lost = exit.reason == ExitReason::Lost;
    let is_requested = exit.stop_reason.is_some();
    let keeps_inputs = next.worker.profile.policy.keeps_undeliverable_inputs;
    let queue = &mut next.worker.dispatch.queue;
    if let Some(turn) = queue.turn.take_if(|turn| turn.is_acknowledged()) {
        return turn.is_reply_due;
    }
    if let Some(turn) = &queue.turn {
        let is_untyped = matches!(turn.stage, DeliveryStage::Typing { .. });
        let is_stopped = is_requested && exit.stop_reason != Some(StopReason::Release);
        if is_lost {
            let reason = "The pane was lost while it was delivered.";
            queue.abort_delivery(InputState::Uncertain, reason, &mut next.effects);
        } else if (is_untyped && !is_stopped) || (keeps_inputs && !is_requested) {
            queue.requeue_delivery(&mut next.effects);
        } else {
            queue.abort_delivery(InputState::Failed, NOT_TAKEN, &mut next.effects);
        }
    }
    // Otherwise an agent that cannot start would be resumed for ever.
    if !queue.pane.has_acknowledged_input && !is_requested && !is_lost {
        inputs::fail_waiting_inputs(next, NOT_TAKEN);
    }
    !list_undelivered_inputs(next).is_empty()
}

fn notify_exit(next: &mut Transition, exit: PaneExit, has_unanswered_input: bool, screen: String) {
    let worker = &mut next.worker;
    let state = worker.dispatch.state;
    let is_report_missing = !state.is_reported() && worker.profile.policy.requires_report;
    let kind = DispatchEventKind::Ended;
    if state.is_abandoned() {
        return notify_home(next, kind);
    }
    match (exit.stop_reason, exit.reason) {
        (Some(StopReason::StopByUser), _) if is_report_missing => {
            let subject = "The worker was stopped on its own node";
            notify_with_mail(next, kind, new_escalation("stopped", subject, screen));
        }
        (None, ExitReason::Exited { code }) if !worker.is_agent() && !state.is_reported() => {
            let outcome = if code == 0 { Outcome::Succeeded } else { Outcome::Failed };
            worker.dispatch.state = DispatchState::Reported { outcome };
            let content =
                MailContent::new(MailType::WorkerDone, status::describe_exit(worker), screen);
            notify_with_mail(next, kind, content.with("outcome", outcome).with("exitCode", code));
        }
        (None, reason) if has_unanswered_input || is_report_missing => {
            let cause = if reason == ExitReason::Lost { "lost" } else { "exited" };
            let content = new_escalation(cause, status::describe_exit(worker), screen)
                .with("exitCode", status::get_exit_code(worker));
            notify_with_undelivered_inputs(next, kind, content);
        }
        _ => notify_home(next, kind),
    }
}

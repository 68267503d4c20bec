//! The requests that end a pane or a Dispatch: stop, archive, release, suspend and abandon.

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::input::InputState;
use orca_protocol::methods::mail::DispatchEventKind;

use super::notifications::notify_home;
use super::{Transition, inputs};
use crate::worker::state::{DispatchState, StopReason, Worker, action, status};

pub(super) fn stop_worker(next: &mut Transition, reason: StopReason) {
    cancel_open_work(next, "The worker was stopped.");
    let Worker { dispatch, pane, .. } = &mut next.worker;
    if !pane.state.has_exited() {
        pane.state.request_stop(reason);
    } else if !dispatch.state.is_final() {
        pane.state.request_stop(reason);
        dispatch.state = DispatchState::Stopped;
        notify_home(next, DispatchEventKind::Ended);
    }
}

/// `is_complete` is true if none of the pane's processes remains.
pub(super) fn finish_stop(next: &mut Transition, is_complete: bool) {
    let state = &mut next.worker.dispatch.state;
    if !is_complete && !state.is_reported() {
        *state = DispatchState::StopUnknown;
    } else if is_complete && *state == DispatchState::StopUnknown {
        *state = DispatchState::Stopped;
    }
}

pub(super) fn archive_worker(next: &mut Transition) {
    next.worker.is_archived = true;
    stop_worker(next, StopReason::StopByHome);
}

pub(super) fn release_worker(next: &mut Transition) {
    if status::get_release_blocking_reason(&next.worker).is_none() {
        next.worker.pane.state.request_release();
    }
}

pub(super) fn suspend_worker(
    next: &mut Transition,
    seen_at_ms: Option<i64>,
    now: i64,
) -> Result<()> {
    if seen_at_ms.is_none() && next.worker.dispatch.queue.get_delivering_input().is_some() {
        let message = "The worker is taking a message, which would be lost.";
        return Err(Error::new(ErrorCode::WorkerBusy, message)
            .with_next_step("Try again once it has it, or archive the worker."));
    }
    if status::can_suspend(&next.worker, seen_at_ms) {
        record_suspension(next, now);
    }
    Ok(())
}

pub(super) fn suspend_if_idle(next: &mut Transition, now: i64) {
    if action::get_idle_deadline(&next.worker).is_some_and(|deadline| deadline <= now) {
        record_suspension(next, now);
    }
}

pub(super) fn abandon_dispatch(next: &mut Transition) {
    cancel_open_work(next, "The Dispatch was abandoned.");
    let state = &mut next.worker.dispatch.state;
    *state = DispatchState::Abandoned { is_reported: state.is_reported() };
}

fn record_suspension(next: &mut Transition, now: i64) {
    inputs::close_turn(next, None);
    let Worker { dispatch, pane, .. } = &mut next.worker;
    if let Some(turn) = dispatch.queue.get_acknowledged_turn_mut() {
        turn.is_reply_due = false;
        turn.is_reported = false;
    }
    dispatch.queue.last_turn_end = None;
    pane.suspended_at_ms = Some(now);
    pane.state.request_release();
}

fn cancel_open_work(next: &mut Transition, reason: &str) {
    inputs::remove_inputs(next, |_| true, InputState::Cancelled, reason);
    let Worker { profile, dispatch, pane, .. } = &mut next.worker;
    dispatch.open_questions.clear();
    pane.state.set_resume_requested(false);
    if let Some(turn) = &mut dispatch.queue.turn {
        turn.is_reply_due = false;
    }
    if profile.policy.has_team_status {
        dispatch.queue.last_turn_end = None;
    }
}

//! Decides which I/O the supervisor performs next for an open pane.

use orca_protocol::status::AgentState;

use super::input_queue::DeliveryStep;
use super::{FirstPromptState, Worker, status};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    AcceptTrustDialog,
    /// Wait until the transcript has the first prompt.
    ConfirmFirstPrompt,
    SuspendIdleWorker,
    /// Read the dialog from the screen, for the Run.
    CaptureDialog,
    Deliver(DeliveryStep),
}

/// Returns `None` once the pane has exited.
pub fn get_next_action(worker: &Worker, now: i64) -> Option<Action> {
    if worker.pane.state.has_exited() {
        return None;
    }
    let idle_deadline = get_idle_deadline(worker);
    let action = if worker.should_accept_trust_dialog() {
        Action::AcceptTrustDialog
    } else if worker.first_prompt == FirstPromptState::Received {
        Action::ConfirmFirstPrompt
    } else if idle_deadline.is_some_and(|deadline| deadline <= now) {
        Action::SuspendIdleWorker
    } else if has_unreported_dialog(worker) {
        Action::CaptureDialog
    } else {
        Action::Deliver(match get_next_delivery_step(worker, now) {
            DeliveryStep::Wait(deadline) => DeliveryStep::Wait(deadline.or(idle_deadline)),
            step => step,
        })
    };
    Some(action)
}

pub fn get_next_delivery_step(worker: &Worker, now: i64) -> DeliveryStep {
    if worker.is_agent() && worker.pane.state.is_active() {
        worker.dispatch.queue.get_next_step(&worker.pane.activity.get_state(), now)
    } else {
        DeliveryStep::Wait(None)
    }
}

/// Returns when a worker that has nothing to do is suspended.
pub(super) fn get_idle_deadline(worker: &Worker) -> Option<i64> {
    let timeout_ms = worker.profile.policy.idle_timeout_ms?;
    let is_idle = worker.pane.state.is_active()
        && !worker.dispatch.queue.pane.is_user_typing
        && status::get_busy_reason(worker).is_none();
    is_idle.then(|| worker.status_changed_at_ms + i64::from(timeout_ms))
}

pub(super) fn has_unreported_dialog(worker: &Worker) -> bool {
    let pane = &worker.pane;
    pane.activity.get_state() == AgentState::Blocked
        && !pane.is_dialog_notified
        && pane.state.get_stop_reason().is_none()
}

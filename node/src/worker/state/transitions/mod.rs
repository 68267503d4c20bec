//! The transitions of the state machine, grouped by what causes them.

mod exit;
mod host_events;
mod inputs;
mod launch;
mod mail;
mod notifications;
mod stop;

use orca_protocol::error::Result;

use super::{Effect, Event, Worker, status};
pub use inputs::MAX_QUEUED_INPUTS;

/// The result of an event. The functions of this module build it step by step.
#[derive(Debug)]
pub struct Transition {
    pub worker: Worker,
    pub effects: Vec<Effect>,
}

pub(super) fn apply_event(before: &Worker, event: Event, now: i64) -> Result<Transition> {
    let mut transition = Transition { worker: before.clone(), effects: Vec::new() };
    route_event(&mut transition, event, now)?;
    if !transition.effects.is_empty() || transition.worker != *before {
        update_timestamps(&mut transition.worker, before, now);
    }
    Ok(transition)
}

fn route_event(next: &mut Transition, event: Event, now: i64) -> Result<()> {
    match event {
        Event::Launch { task, launch } => launch::launch_worker(next, task, launch),
        Event::Resume { pane_id, launch } => launch::resume_worker(next, pane_id, launch, now),
        Event::ResumeFailed { cause } => launch::fail_resume(next, &cause),
        Event::ResumeAborted { sizes, cause } => launch::abort_resume(next, &sizes, cause),
        Event::StartTimedOut { screen } => launch::time_out_start(next, screen),
        Event::WorktreeCreated => launch::set_worktree_in_use(next, true),
        Event::WorktreeReleased if next.worker.pane.state.has_exited() => {
            launch::set_worktree_in_use(next, false)
        }
        Event::WorktreeReleased => {}

        Event::HostEvents { pane_id, events } => {
            host_events::apply_events(next, &pane_id, events, now)
        }
        Event::PaneLost { sizes } => exit::record_loss(next, &sizes),
        Event::FinalizeExit { screen } => exit::finalize_exit(next, screen),

        Event::BeginDelivery { input, text_bytes } => {
            inputs::begin_delivery(next, input, text_bytes, now)
        }
        Event::RequeueDelivery => inputs::requeue_delivery(next, now),
        Event::DeliveryTimedOut => inputs::time_out_delivery(next, now),
        Event::ComposerCleared => next.worker.dispatch.queue.record_composer_cleared(),
        Event::CloseTurn { error_message } => inputs::close_turn_if_due(next, error_message, now),
        Event::DialogDrawn { screen } => notifications::notify_dialog(next, screen),
        Event::TrustDialogTimedOut => next.worker.pane.is_trust_attempted = true,
        Event::FirstPromptRecorded => notifications::notify_first_prompt(next),
        Event::IdleTimedOut => stop::suspend_if_idle(next, now),

        Event::Enqueue(request) => inputs::enqueue_request(next, request),
        Event::EditInputs { inputs, text } => inputs::edit_inputs(next, &inputs, text)?,
        Event::TakeAnswer { input } => inputs::take_answer(next, input),
        Event::CancelPendingReports => inputs::cancel_pending_reports(next),
        Event::SubmitMail(request) => mail::submit_mail(next, request, now)?,

        Event::Stop { reason } => stop::stop_worker(next, reason),
        Event::StopFinished { is_complete } => stop::finish_stop(next, is_complete),
        Event::Archive => stop::archive_worker(next),
        Event::Release => stop::release_worker(next),
        Event::Suspend { seen_at_ms } => stop::suspend_worker(next, seen_at_ms, now)?,
        Event::RequestResume => launch::request_resume(next),
        Event::Abandon => stop::abandon_dispatch(next),
        Event::Reassign(reassignment) => launch::reassign_worker(next, reassignment),
    }
    Ok(())
}

fn update_timestamps(worker: &mut Worker, before: &Worker, now: i64) {
    if status::get_turn_summary(worker).status != status::get_turn_summary(before).status
        || worker.dispatch.queue.completion_count != before.dispatch.queue.completion_count
    {
        worker.status_changed_at_ms = now.max(worker.status_changed_at_ms + 1);
    }
    worker.revision = now.max(worker.revision + 1);
}

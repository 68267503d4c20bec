//! Launch, resume and reuse: the transitions that begin a pane or a Dispatch.

use orca_protocol::ids::PaneId;
use orca_protocol::methods::mail::DispatchEventKind;
use orca_protocol::methods::pane::FileSizes;

use super::notifications::{
    list_undelivered_inputs, new_escalation, notify_home, notify_undelivered, notify_with_mail,
};
use super::{Transition, exit, inputs};
use crate::worker::state::{
    DeliveryStage, DispatchState, Effect, ExitReason, Pane, PaneInputState, PaneLaunch, PaneState,
    Reassignment, TurnEnd,
};

pub(super) fn launch_worker(next: &mut Transition, task: Option<String>, launch: PaneLaunch) {
    if let Some(task) = task {
        inputs::enqueue_task(next, task);
    }
    apply_command_line(next, launch);
}

pub(super) fn request_resume(next: &mut Transition) {
    let is_agent = next.worker.is_agent();
    next.worker.pane.state.set_resume_requested(is_agent);
}

pub(super) fn resume_worker(next: &mut Transition, pane_id: PaneId, launch: PaneLaunch, now: i64) {
    let worker = &mut next.worker;
    let PaneState::Closed { exit, .. } = worker.pane.state else { return };
    if exit.reason == ExitReason::Lost {
        worker.epoch_pane_id = pane_id.clone();
    }
    worker.pane = Pane::new_resumed(pane_id);
    worker.status_changed_at_ms = now;
    let dispatch = &mut worker.dispatch;
    dispatch.queue.pane = PaneInputState::default();
    dispatch.binding.reopen_segment();
    if !dispatch.state.is_reported() && !dispatch.state.is_starting() {
        dispatch.state = DispatchState::Running;
    }
    notify_home(next, DispatchEventKind::Resumed);
    apply_command_line(next, launch);
}

pub(super) fn abort_resume(next: &mut Transition, sizes: &FileSizes, cause: Option<String>) {
    let worker = &mut next.worker;
    worker.dispatch.queue.requeue_delivery(&mut next.effects);
    worker.dispatch.binding.close_segment(sizes);
    worker.pane.state.record_exit(ExitReason::Lost);
    worker.pane.state.finalize_exit();
    if let Some(cause) = cause {
        fail_resume(next, &cause);
    }
}

pub(super) fn fail_resume(next: &mut Transition, cause: &str) {
    let PaneState::Closed { resume, .. } = &mut next.worker.pane.state else { return };
    let reason = format!("The worker could not be resumed. {cause}");
    resume.is_requested = false;
    resume.error = Some(reason.clone());
    inputs::fail_waiting_inputs(next, &reason);
    if !list_undelivered_inputs(next).is_empty() {
        notify_undelivered(next, &reason);
        next.worker.dispatch.queue.last_turn_end = Some(TurnEnd::Error);
    }
    if !next.worker.dispatch.state.is_final() {
        next.worker.dispatch.state = DispatchState::Failed;
        notify_home(next, DispatchEventKind::Ended);
    }
}

/// A timeout means unknown: the worker keeps running, and may still take its prompt.
pub(super) fn time_out_start(next: &mut Transition, screen: String) {
    if next.worker.dispatch.state == DispatchState::Starting {
        next.worker.dispatch.state = DispatchState::StartUnknown;
        let subject = "The agent has not shown that it has its task";
        notify_with_mail(
            next,
            DispatchEventKind::Mail,
            new_escalation("start_unknown", subject, screen),
        );
    }
}

pub(super) fn set_worktree_in_use(next: &mut Transition, is_in_use: bool) {
    if let Some(worktree) = &mut next.worker.worktree {
        worktree.is_in_use = is_in_use;
    }
}

/// Ends the current Dispatch, and starts the next one in the same pane and session.
pub(super) fn reassign_worker(next: &mut Transition, reassignment: Reassignment) {
    let Reassignment { assignment, task, first_line_number, sizes, leftover_processes } =
        reassignment;
    let mut previous = Box::new(next.worker.clone());
    if !previous.pane.state.has_exited() {
        exit::record_exit(&mut previous, ExitReason::Reassigned, &sizes);
    }
    if let Some(exit) = previous.pane.state.get_exit() {
        previous.pane.state = PaneState::Superseded { exit };
    }
    if !previous.dispatch.state.is_final() {
        previous.dispatch.state = DispatchState::Abandoned { is_reported: false };
    }
    previous.dispatch.open_questions.clear();
    previous.revision += 1;

    next.worker.dispatch = previous.dispatch.new_successor(assignment, leftover_processes);
    next.worker.pane.first_line_number = first_line_number;
    notify_home(next, DispatchEventKind::Ended);
    next.effects.push(Effect::SaveSuperseded { previous });
    inputs::enqueue_task(next, task);
}

fn apply_command_line(next: &mut Transition, launch: PaneLaunch) {
    let dispatch = &mut next.worker.dispatch;
    dispatch.binding.launch_session_id = launch.session_id;
    if launch.has_prompt {
        let stage = DeliveryStage::Sent { ack_deadline_ms: None };
        dispatch.queue.begin_delivery(stage, &mut next.effects);
    }
}

//! The events that a pane's host reports.

use orca_protocol::ids::PaneId;
use orca_protocol::methods::pane::{
    Event, FileSizes, HookEvent, HookPayload, PaneEventKind, SignalState,
};
use orca_protocol::status::AgentState;

use super::{Transition, exit};
use crate::worker::state::{DispatchState, ExitReason, FirstPromptState, PaneProcesses, Worker};

pub(super) fn apply_events(next: &mut Transition, pane_id: &PaneId, events: Vec<Event>, now: i64) {
    if *pane_id != next.worker.pane.id {
        return;
    }
    for event in events {
        if event.number > next.worker.pane.last_event_number {
            next.worker.pane.last_event_number = event.number;
            apply_event(next, event.kind, now);
        }
    }
}

/// Moves a starting Dispatch to `Running` once its program is at work.
pub(super) fn update_start_progress(worker: &mut Worker) {
    let queue = &worker.dispatch.queue;
    let has_started = if !worker.is_agent() {
        worker.pane.state.get_processes().is_some()
    } else if !worker.profile.policy.requires_prompt && queue.turn.is_none() {
        worker.pane.activity.is_between_turns()
    } else {
        queue.get_acknowledged_turn().is_some()
    };
    if has_started && worker.dispatch.state.is_starting() {
        worker.dispatch.state = DispatchState::Running;
    }
}

fn apply_event(next: &mut Transition, kind: PaneEventKind, now: i64) {
    let Worker { dispatch, pane, .. } = &mut next.worker;
    match kind {
        PaneEventKind::Started { host, child } => {
            pane.state.record_start(PaneProcesses { host, program: child })
        }
        PaneEventKind::Hook { report, own, sizes } => {
            if !apply_hook(next, &report, own, &sizes) {
                return;
            }
        }
        PaneEventKind::StatusReport { state, part: Some(part), detail } => {
            pane.activity.apply_part_signal(part, &state, detail)
        }
        PaneEventKind::StatusReport { state, part: None, detail } => {
            apply_signal(next, state, detail, now)
        }
        PaneEventKind::Typed { request } => dispatch.queue.record_write(request, now),
        PaneEventKind::UserTyping { typing } => dispatch.queue.pane.is_user_typing = typing,
        PaneEventKind::Exited { code, sizes } => {
            exit::record_exit(&mut next.worker, ExitReason::Exited { code }, &sizes)
        }
    }
    let pane = &mut next.worker.pane;
    pane.is_dialog_notified &= pane.activity.get_state() == AgentState::Blocked;
    update_start_progress(&mut next.worker);
}

/// Returns false if the hook is not about the current session.
fn apply_hook(next: &mut Transition, hook: &HookPayload, is_own: bool, sizes: &FileSizes) -> bool {
    let Worker { profile, dispatch, pane, first_prompt, .. } = &mut next.worker;
    pane.has_hook_event = true;
    let segment_count = dispatch.binding.segments.len();
    if !dispatch.binding.apply_hook(hook, is_own, sizes) {
        return false;
    }
    if dispatch.binding.segments.len() > segment_count {
        // The previous session's calls will never report their end.
        pane.activity.running_tools.clear();
    }
    if profile.policy.reports_first_prompt
        && *first_prompt == FirstPromptState::Pending
        && hook.event == HookEvent::Prompt
    {
        *first_prompt = FirstPromptState::Received;
    }
    pane.activity.apply_hook(profile.get_adapter(), hook);
    dispatch.queue.apply_hook(hook, pane.activity.is_hook_driven(), &mut next.effects);
    true
}

fn apply_signal(next: &mut Transition, signal: SignalState, detail: Option<String>, now: i64) {
    let Worker { profile, dispatch, pane, .. } = &mut next.worker;
    // The hooks of the first turn can overtake the `idle` report of the agent's start-up.
    if signal == SignalState::Idle
        && pane.activity.is_hook_driven()
        && dispatch.queue.pane.is_turn_active
    {
        return;
    }
    let adapter = profile.get_adapter();
    let background_commands =
        detail.as_deref().filter(|detail| adapter.is_background_status(detail));
    dispatch.queue.apply_signal(&signal, background_commands, now, &mut next.effects);
    let signal = if background_commands.is_some() { SignalState::Done } else { signal };
    pane.activity.apply_signal(adapter, &signal, detail);
}

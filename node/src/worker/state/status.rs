//! The views and predicates that are derived from a worker's state.

use orca_protocol::ids::InputId;
use orca_protocol::methods::input::WaitCondition;
use orca_protocol::methods::role::{TurnStatus, TurnSummary};
use orca_protocol::methods::worker::WorkerView;
use orca_protocol::status::{AgentState, StartState, Status, TerminalState};
use orca_transcript::Warnings;

use super::dispatch::DispatchState;
use super::input_queue::WAITING_FOR_DIALOG;
use super::pane::ExitReason;
use super::turn::TurnEnd;
use super::{FirstPromptState, Worker};

pub fn get_view(worker: &Worker) -> WorkerView {
    let Worker { profile, dispatch, pane, .. } = worker;
    let status = get_status(worker);
    let detail = pane.activity.get_detail().map(|detail| format_status_line(worker, detail));
    WorkerView {
        dispatch: dispatch.id.clone(),
        label: dispatch.label.clone(),
        terminal: profile.terminal.clone(),
        agent: profile.agent.clone(),
        working_directory: profile.working_directory.clone(),
        started_from: worker.worktree.as_ref().map(|worktree| worktree.start.clone()),
        last_error: get_last_error(
            worker,
            detail.as_deref().filter(|_| status.agent == AgentState::Error),
        ),
        waiting_on: (status.agent == AgentState::Blocked)
            .then(|| detail.unwrap_or_else(|| "a dialog".to_owned())),
        status,
        exit_code: get_exit_code(worker),
        segments: dispatch.binding.segments.len() as u32,
        queued_inputs: dispatch.queue.waiting.len() as u32,
        open_questions: dispatch.open_questions.clone(),
        heartbeat: dispatch.heartbeat.clone(),
        turns: get_turn_summary(worker),
        revision: worker.revision,
    }
}

pub fn get_status(worker: &Worker) -> Status {
    let terminal = match worker.pane.state.get_exit_reason() {
        None => TerminalState::Running,
        Some(ExitReason::Exited { .. }) => TerminalState::Exited,
        Some(ExitReason::Lost | ExitReason::Reassigned) => TerminalState::Unknown,
    };
    let tool = worker.pane.activity.get_current_tool().filter(|_| !worker.pane.state.has_exited());
    let activity = tool.map(|tool| match tool.detail.as_str() {
        "" => format_status_line(worker, &tool.name),
        detail => format_status_line(worker, &format!("{}: {detail}", tool.name)),
    });
    let agent = get_agent_state(worker);
    Status { worker: worker.dispatch.state.to_worker_state(), terminal, agent, activity }
}

/// Returns the value of `status.agent`.
pub fn get_agent_state(worker: &Worker) -> AgentState {
    match worker.pane.state.get_exit_reason() {
        None => get_live_agent_state(worker),
        Some(ExitReason::Exited { .. }) if worker.pane.state.is_released() => AgentState::Dormant,
        Some(ExitReason::Exited { .. }) => AgentState::Exited,
        Some(ExitReason::Lost) if worker.is_agent() => AgentState::Dormant,
        Some(ExitReason::Lost | ExitReason::Reassigned) => AgentState::Unknown,
    }
}

pub fn get_turn_summary(worker: &Worker) -> TurnSummary {
    let Worker { pane, dispatch, .. } = worker;
    let queue = &dispatch.queue;
    let turn = queue.get_acknowledged_turn();
    // A turn that no input began, such as one that the user typed in the pane.
    let is_in_own_turn = queue.turn.is_none()
        && queue.pane.is_turn_active
        && pane.activity.get_state() != AgentState::Idle;
    let status = match (turn, queue.last_turn_end) {
        (_, None) if pane.state.is_stopping() => TurnStatus::Idle,
        (Some(turn), _) if turn.is_reported => TurnStatus::Done,
        (Some(_), _) => TurnStatus::Running,
        (None, None) if is_in_own_turn && !pane.state.has_exited() => TurnStatus::Running,
        (None, Some(TurnEnd::Answered | TurnEnd::Reported)) => TurnStatus::Done,
        (None, Some(TurnEnd::Error)) => TurnStatus::Error,
        (None, None | Some(TurnEnd::Interrupted)) => TurnStatus::Idle,
    };
    TurnSummary {
        status,
        changed_at_ms: worker.status_changed_at_ms,
        in_turn: turn.is_some() || is_in_own_turn,
        released_at: pane.suspended_at_ms,
        undelivered: queue.waiting.len() as u32 + u32::from(queue.get_delivering_input().is_some()),
        is_queue_paused: queue.pane.is_user_typing,
        has_first_prompt: worker.first_prompt == FirstPromptState::Notified,
    }
}

/// Returns the conditions of `orca wait` that hold, the most specific first.
pub fn list_wait_conditions(worker: &Worker) -> Vec<WaitCondition> {
    let Worker { pane, dispatch, .. } = worker;
    let queue = &dispatch.queue;
    let has_exited = pane.state.has_exited();
    if has_exited && worker.needs_supervisor() {
        return Vec::new();
    }
    let agent = get_agent_state(worker);
    let is_done = dispatch.state.is_reported()
        && queue.waiting.is_empty()
        && queue.turn.as_ref().is_none_or(|turn| turn.is_reported);
    let is_report_recent = queue.turn.is_some()
        || queue.last_turn_end == Some(TurnEnd::Reported)
        || !worker.is_agent();
    let is_idle = if has_exited {
        pane.state.is_released()
    } else {
        matches!(agent, AgentState::Idle | AgentState::Error) && queue.waiting.is_empty()
    };
    let has_error = pane.activity.get_state() == AgentState::Error
        || queue.last_turn_end == Some(TurnEnd::Error);
    let conditions = [
        (WaitCondition::Blocked, agent == AgentState::Blocked && pane.is_dialog_notified),
        (WaitCondition::Asking, !dispatch.open_questions.is_empty() && (!has_exited || is_idle)),
        (WaitCondition::Done, is_done && is_report_recent),
        (WaitCondition::Error, is_idle && has_error),
        (WaitCondition::Idle, is_idle),
        (WaitCondition::Exited, has_exited || dispatch.state.is_abandoned()),
        (WaitCondition::Done, is_done),
    ];
    conditions.into_iter().filter_map(|(condition, holds)| holds.then_some(condition)).collect()
}

/// Returns how the start turned out, or `None` while that is undecided.
pub fn get_start_state(worker: &Worker) -> Option<StartState> {
    let Worker { pane, dispatch, .. } = worker;
    let is_ready = dispatch.queue.pane.has_acknowledged_input
        || (!worker.profile.policy.requires_prompt && dispatch.state == DispatchState::Running)
        || (!worker.is_agent() && pane.state.get_processes().is_some());
    if is_ready {
        Some(StartState::Ready)
    } else if pane.state.has_exited() {
        (!worker.needs_resume()).then_some(StartState::Failed)
    } else {
        (get_agent_state(worker) == AgentState::Blocked).then_some(StartState::Blocked)
    }
}

/// Returns why the worker cannot give up its pane or its Dispatch now.
pub fn get_busy_reason(worker: &Worker) -> Option<String> {
    let Worker { pane, dispatch, .. } = worker;
    if worker.is_agent() && !dispatch.queue.waiting.is_empty() {
        return Some("inputs wait for it".to_owned());
    }
    if pane.state.has_exited() {
        return None;
    }
    if !worker.is_agent() {
        return (!dispatch.state.is_reported()).then(|| "its command is running".to_owned());
    }
    let is_idle = dispatch.queue.turn.is_none() && pane.activity.is_between_turns();
    (!is_idle).then(|| format!("its agent is {}", get_agent_state(worker)))
}

/// Returns why a release would be refused. A repeated release is allowed while the agent exits.
pub fn get_release_blocking_reason(worker: &Worker) -> Option<String> {
    let is_repeated = worker.pane.state.is_released() && worker.dispatch.queue.waiting.is_empty();
    get_busy_reason(worker).filter(|_| !is_repeated)
}

/// Returns true if a suspend would change the worker. With `seen_at_ms`, the worker must still be
/// done as of that time, and have nothing more to do.
pub fn can_suspend(worker: &Worker, seen_at_ms: Option<i64>) -> bool {
    let turn_status = get_turn_summary(worker).status;
    let is_as_seen = |seen_at_ms| {
        turn_status == TurnStatus::Done
            && worker.status_changed_at_ms == seen_at_ms
            && get_busy_reason(worker).is_none()
            && !worker.dispatch.queue.pane.is_user_typing
    };
    let is_suspended = worker.pane.state.has_exited() && turn_status == TurnStatus::Idle;
    !is_suspended && seen_at_ms.is_none_or(is_as_seen)
}

/// Returns what the input `id` waits for, if it is queued or being delivered.
pub fn get_input_blocking_reason(worker: &Worker, id: &InputId) -> Option<&'static str> {
    let queue = &worker.dispatch.queue;
    let agent = if worker.should_accept_trust_dialog() {
        AgentState::Starting
    } else {
        worker.pane.activity.get_state()
    };
    if queue.get_index(id) == Some(0) && !worker.pane.state.is_active() {
        // The resume will deliver it.
        None
    } else if queue.get_delivering_input() == Some(id) {
        (agent == AgentState::Blocked).then_some(WAITING_FOR_DIALOG)
    } else {
        queue.get_blocking_reason(id, &agent)
    }
}

/// Returns true if the input `id` is next, and nothing blocks it.
pub fn is_delivery_imminent(worker: &Worker, id: &InputId) -> bool {
    let queue = &worker.dispatch.queue;
    // A command's only inputs are answers, which the asking process takes itself.
    let is_next = queue.get_delivering_input() == Some(id)
        || (worker.is_agent() && queue.get_index(id) == Some(0));
    is_next && get_input_blocking_reason(worker, id).is_none()
}

/// Describes how a pane that has exited or was lost ended.
pub fn describe_exit(worker: &Worker) -> String {
    let program = if worker.is_agent() { "agent" } else { "command" };
    match get_exit_code(worker) {
        Some(code) => format!("The {program} exited with code {code}."),
        None => {
            "The pane was lost with no exit on record, as when its machine restarts.".to_owned()
        }
    }
}

pub(super) fn get_exit_code(worker: &Worker) -> Option<i32> {
    match worker.pane.state.get_exit_reason()? {
        ExitReason::Exited { code } => Some(code),
        ExitReason::Lost | ExitReason::Reassigned => None,
    }
}

/// Redacts the agent's `text`, and cuts it to one line of at most `MAX_STATUS_CHARS`.
pub(super) fn format_status_line(worker: &Worker, text: &str) -> String {
    let redacted = worker.build_redactor().redact(text, &mut Warnings::default());
    let line = redacted.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_STATUS_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

fn get_last_error(worker: &Worker, turn_error: Option<&str>) -> Option<String> {
    let state = worker.dispatch.state;
    if state == DispatchState::StopUnknown {
        return Some("Some of the worker's processes could not be ended.".to_owned());
    }
    if worker.pane.state.get_stop_reason().is_some() {
        return None;
    }
    match worker.pane.state.get_exit_reason() {
        Some(ExitReason::Exited { code: 0 }) if !worker.is_agent() || state.is_reported() => None,
        Some(ExitReason::Exited { .. } | ExitReason::Lost) => Some(describe_exit(worker)),
        Some(ExitReason::Reassigned) | None => turn_error.map(str::to_owned),
    }
}

/// Hides the moments in which an agent is idle before it takes an input, or before its turn closes.
fn get_live_agent_state(worker: &Worker) -> AgentState {
    let Worker { pane, dispatch, .. } = worker;
    let is_between_turns = pane.activity.is_between_turns();
    let is_starting =
        dispatch.state.is_starting() && dispatch.queue.last_turn_end != Some(TurnEnd::Error);
    if worker.should_accept_trust_dialog() || (is_between_turns && is_starting) {
        AgentState::Starting
    } else if is_between_turns && dispatch.queue.turn.is_some() {
        AgentState::Working
    } else {
        pane.activity.get_state()
    }
}

const MAX_STATUS_CHARS: usize = 200;

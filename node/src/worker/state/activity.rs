//! What an agent is doing, from its hooks and its OSC 7501 status reports.
//!
//! The reports cover what hooks miss (Esc, API errors, dialogs) and are ordered among themselves.
//! Once an agent has reported a turn, only its reports end one.

use orca_protocol::methods::pane::{HookEvent, HookPayload, SignalState, ToolUse};
use orca_protocol::status::AgentState;

use crate::agents::AgentAdapter;

#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    /// The state apart from `dialogs`. Read it with [`Self::get_state`].
    pub state: AgentState,
    pub detail: Option<String>,
    pub dialogs: Vec<Dialog>,
    /// The calls that have started and not ended, oldest first.
    pub running_tools: Vec<ToolUse>,
    /// The ids of the latest calls to Orca's tools. A call's mail can come later, from the spool.
    pub orca_call_ids: Vec<String>,
    /// True once the agent has reported `working`.
    pub has_status_reports: bool,
}

impl Activity {
    pub fn new(state: AgentState) -> Self {
        Self {
            state,
            detail: None,
            dialogs: Vec::new(),
            running_tools: Vec::new(),
            orca_call_ids: Vec::new(),
            has_status_reports: false,
        }
    }

    pub fn get_state(&self) -> AgentState {
        if self.dialogs.is_empty() { self.state.clone() } else { AgentState::Blocked }
    }

    /// Returns what a blocked agent asks, or why its turn failed.
    pub fn get_detail(&self) -> Option<&str> {
        self.dialogs.last().map_or(&self.detail, |dialog| &dialog.detail).as_deref()
    }

    pub fn get_current_tool(&self) -> Option<&ToolUse> {
        self.running_tools.last()
    }

    pub fn has_orca_call(&self, id: &str) -> bool {
        self.orca_call_ids.iter().any(|call_id| call_id == id)
    }

    pub fn is_hook_driven(&self) -> bool {
        !self.has_status_reports
    }

    /// An API error ends a turn too.
    pub fn is_between_turns(&self) -> bool {
        matches!(self.get_state(), AgentState::Idle | AgentState::Error)
    }

    pub(super) fn apply_signal(
        &mut self,
        adapter: &dyn AgentAdapter,
        signal: &SignalState,
        detail: Option<String>,
    ) {
        self.has_status_reports |= *signal == SignalState::Working;
        // A report on the whole agent means that its start-up is over.
        self.dialogs
            .retain(|dialog| *signal != SignalState::Clear && !dialog.part.starts_with("startup/"));
        match signal {
            SignalState::Working => self.set_state(AgentState::Working, None),
            SignalState::Blocked => self.set_state(AgentState::Blocked, detail),
            SignalState::Idle | SignalState::Done => self.end_turn(adapter, AgentState::Idle, None),
            SignalState::Error => self.end_turn(adapter, AgentState::Error, detail),
            SignalState::Clear | SignalState::Other(_) => self.set_state(AgentState::Unknown, None),
        }
    }

    /// A part's report matters only while it blocks: a subagent's end is not the turn's.
    pub(super) fn apply_part_signal(
        &mut self,
        part: String,
        signal: &SignalState,
        detail: Option<String>,
    ) {
        let is_cleared_child =
            |other: &str| *signal == SignalState::Clear && other.starts_with(&format!("{part}/"));
        self.dialogs.retain(|dialog| dialog.part != part && !is_cleared_child(&dialog.part));
        if *signal == SignalState::Blocked && self.dialogs.len() < MAX_ENTRIES {
            self.dialogs.push(Dialog { part, detail });
        }
    }

    /// Applies a hook of the current session.
    pub(super) fn apply_hook(&mut self, adapter: &dyn AgentAdapter, hook: &HookPayload) {
        let is_hook_driven = self.is_hook_driven();
        match (&hook.event, &hook.tool) {
            (HookEvent::Prompt, _) if self.state != AgentState::Blocked || is_hook_driven => {
                self.set_state(AgentState::Working, None)
            }
            (HookEvent::ToolStart, Some(tool)) => {
                self.running_tools
                    .drain(..self.running_tools.len().saturating_sub(MAX_ENTRIES - 1));
                self.running_tools.push(tool.clone());
                if tool.name.starts_with("mcp__orca__") {
                    self.orca_call_ids
                        .drain(..self.orca_call_ids.len().saturating_sub(MAX_ENTRIES - 1));
                    self.orca_call_ids.push(tool.id.clone());
                }
            }
            (HookEvent::ToolEnd | HookEvent::ToolFailure, _) => {
                self.finish_tool(hook);
                if is_hook_driven && self.state == AgentState::Blocked {
                    self.set_state(AgentState::Working, None);
                }
            }
            (HookEvent::Permission, _) if is_hook_driven => {
                self.set_state(AgentState::Blocked, Some("permission".to_owned()))
            }
            (HookEvent::Stop, _) if is_hook_driven => {
                self.end_turn(adapter, AgentState::Idle, None)
            }
            (HookEvent::StopFailure, _) if self.state != AgentState::Error => {
                self.end_turn(adapter, AgentState::Error, None)
            }
            (HookEvent::Interrupt, _) => {
                // No hook tells when an interrupted or refused command ends.
                self.running_tools.clear();
                if is_hook_driven {
                    self.set_state(AgentState::Idle, None);
                }
            }
            _ => {}
        }
    }

    fn finish_tool(&mut self, hook: &HookPayload) {
        self.running_tools
            .retain(|tool| hook.tool.as_ref().is_some_and(|ended| ended.id != tool.id));
    }

    fn end_turn(&mut self, adapter: &dyn AgentAdapter, state: AgentState, detail: Option<String>) {
        self.running_tools.retain(|tool| adapter.can_tool_outlive_turn(tool));
        self.set_state(state, detail);
    }

    fn set_state(&mut self, state: AgentState, detail: Option<String>) {
        self.state = state;
        self.detail = detail;
    }
}

/// A part of the agent that waits for the user, such as Codex's `startup/trust`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dialog {
    pub part: String,
    pub detail: Option<String>,
}

/// The limit of each list in an [`Activity`].
const MAX_ENTRIES: usize = 64;

#[cfg(test)]
mod tests {
    use orca_protocol::status::Agent;

    use super::*;
    use crate::agents::get_adapter;

    /// Applies steps such as `working` (a report), `blocked@part`, or `PreToolUse` (a hook).
    /// Returns the state, and whether a tool is running.
    fn run_steps(agent: Agent, steps: &str) -> (AgentState, bool) {
        let mut activity = Activity::new(AgentState::Starting);
        for step in steps.split(' ') {
            let tool = Some(ToolUse { id: "1".into(), name: "Bash".into(), detail: "make".into() });
            if let Some((signal, part)) = step.split_once('@') {
                activity.apply_part_signal(part.to_owned(), &signal.into(), None);
                continue;
            }
            match SignalState::from(step) {
                SignalState::Other(_) => activity.apply_hook(
                    get_adapter(Some(&agent)),
                    &HookPayload {
                        event: step.into(),
                        session: "s".into(),
                        transcript: None,
                        tool,
                        answer: None,
                    },
                ),
                signal => activity.apply_signal(get_adapter(Some(&agent)), &signal, None),
            }
        }
        (activity.get_state(), activity.get_current_tool().is_some())
    }

    #[test]
    fn a_part_can_block_the_agent_but_not_end_its_turn() {
        assert_eq!(run_steps(Agent::Codex, "blocked@startup/trust").0, AgentState::Blocked);
        assert_eq!(run_steps(Agent::Codex, "blocked@startup/trust idle").0, AgentState::Idle);
        assert_eq!(run_steps(Agent::Codex, "blocked@child/1 working").0, AgentState::Blocked);
        assert_eq!(
            run_steps(Agent::Codex, "working blocked@child/1 clear@child done@other").0,
            AgentState::Working
        );
    }

    #[test]
    fn esc_ends_a_turn_with_no_hook() {
        assert_eq!(
            run_steps(Agent::Claude, "idle UserPromptSubmit working PreToolUse idle"),
            (AgentState::Idle, false)
        );
    }

    #[test]
    fn a_stop_hook_does_not_end_a_turn_that_goes_on() {
        assert_eq!(
            run_steps(Agent::Claude, "idle working UserPromptSubmit Stop").0,
            AgentState::Working
        );
    }

    #[test]
    fn hooks_alone_give_the_state_of_an_agent_without_reports() {
        assert_eq!(
            run_steps(Agent::Codex, "UserPromptSubmit PreToolUse PermissionRequest"),
            (AgentState::Blocked, true)
        );
        assert_eq!(
            run_steps(Agent::Codex, "UserPromptSubmit PreToolUse PermissionRequest PostToolUse"),
            (AgentState::Working, false)
        );
        assert_eq!(run_steps(Agent::Codex, "UserPromptSubmit Stop").0, AgentState::Idle);
    }

    #[test]
    fn text_queued_at_a_dialog_does_not_unblock() {
        assert_eq!(
            run_steps(Agent::Claude, "working blocked UserPromptSubmit").0,
            AgentState::Blocked
        );
    }

    #[test]
    fn a_codex_command_outlives_its_turn() {
        assert_eq!(
            run_steps(Agent::Codex, "working PreToolUse Stop done idle"),
            (AgentState::Idle, true)
        );
        assert_eq!(
            run_steps(Agent::Codex, "working PreToolUse Stop done PostToolUse"),
            (AgentState::Idle, false)
        );
    }

    #[test]
    fn an_api_error_is_kept_whichever_event_comes_first() {
        assert_eq!(run_steps(Agent::Claude, "working StopFailure error").0, AgentState::Error);
        assert_eq!(run_steps(Agent::Pi, "working error Stop").0, AgentState::Error);
    }
}

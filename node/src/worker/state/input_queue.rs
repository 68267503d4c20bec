//! A worker's inputs, and the turn that each of them begins.

use std::collections::VecDeque;

use orca_protocol::ids::InputId;
use orca_protocol::methods::input::InputState;
use orca_protocol::methods::pane::{HookEvent, HookPayload, SignalState};
use orca_protocol::status::AgentState;

use super::effect::Effect;
use super::turn::{DeliveryStage, KeyPurpose, PaneInputState, QueuedInput, Turn, TurnEnd};

/// A method that changes an input's state appends that change to `effects`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputQueue {
    pub waiting: VecDeque<QueuedInput>,
    pub turn: Option<Turn>,
    /// How the last turn ended, until another begins.
    pub last_turn_end: Option<TurnEnd>,
    /// Counts reports, and turns that end without one. Each increase is a change of team status.
    pub completion_count: u64,
    pub pane: PaneInputState,
}

impl InputQueue {
    pub fn get_next_step(&self, agent: &AgentState, now: i64) -> DeliveryStep {
        let is_blocked = self.get_agent_blocking_reason(agent).is_some();
        let first = self.waiting.front();
        let interrupt = first.filter(|input| input.is_interrupt);
        let escape = interrupt.filter(|_| self.can_escape(agent));
        let escape = escape.map(|input| DeliveryStep::Escape(input.id.clone()));
        let Some(turn) = &self.turn else {
            return escape.unwrap_or_else(|| match first.filter(|_| !is_blocked) {
                Some(_) if self.pane.is_composer_dirty => DeliveryStep::ClearComposer,
                Some(input) => DeliveryStep::Begin(input.id.clone()),
                None => DeliveryStep::Wait(None),
            });
        };
        match turn.stage {
            DeliveryStage::Typing { .. } => {
                let is_overtaken = interrupt.is_some() && !turn.input.is_interrupt;
                if is_blocked || is_overtaken {
                    DeliveryStep::Requeue
                } else {
                    DeliveryStep::Type(turn.input.clone())
                }
            }
            DeliveryStage::Sent { ack_deadline_ms } => {
                match ack_deadline_ms.filter(|_| is_between_turns(agent)) {
                    Some(deadline) if deadline <= now => DeliveryStep::MarkUncertain,
                    deadline => DeliveryStep::Wait(deadline),
                }
            }
            DeliveryStage::Acknowledged => escape.unwrap_or(DeliveryStep::Wait(None)),
            DeliveryStage::Ended { hold_until_ms: Some(deadline), .. }
                if turn.is_reply_due && now < deadline && interrupt.is_none() =>
            {
                DeliveryStep::Wait(Some(deadline))
            }
            DeliveryStage::Ended { .. } => DeliveryStep::CloseTurn,
        }
    }

    /// Returns what the waiting input `id` waits for, or `None` if it is about to be delivered.
    pub fn get_blocking_reason(&self, id: &InputId, agent: &AgentState) -> Option<&'static str> {
        let index = self.get_index(id)?;
        if index > 0 {
            return Some("the inputs before it");
        }
        if self.waiting[0].is_interrupt && (self.has_escaped() || self.can_escape(agent)) {
            return None;
        }
        let is_in_turn = self.turn.as_ref().is_some_and(|turn| {
            !matches!(turn.stage, DeliveryStage::Ended { hold_until_ms: None, .. })
        });
        self.get_agent_blocking_reason(agent).or(is_in_turn.then_some(WAITING_FOR_TURN))
    }

    /// Returns the index of `id` among the waiting inputs.
    pub fn get_index(&self, id: &InputId) -> Option<usize> {
        self.waiting.iter().position(|input| input.id == *id)
    }

    /// Returns the input that is being delivered and is not acknowledged yet.
    pub fn get_delivering_input(&self) -> Option<&InputId> {
        self.turn.as_ref().filter(|turn| !turn.is_acknowledged()).map(|turn| &turn.input.id)
    }

    pub fn get_acknowledged_turn(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| turn.is_acknowledged())
    }

    pub(super) fn get_acknowledged_turn_mut(&mut self) -> Option<&mut Turn> {
        self.turn.as_mut().filter(|turn| turn.is_acknowledged())
    }

    pub(super) fn push_input(&mut self, input: QueuedInput) {
        let ahead =
            self.waiting.iter().take_while(|other| other.is_interrupt || !input.is_interrupt);
        self.waiting.insert(ahead.count(), input);
    }

    /// Removes the waiting inputs that match `predicate`, and gives them `state` and `reason`.
    pub(super) fn remove_inputs(
        &mut self,
        predicate: impl Fn(&QueuedInput) -> bool,
        state: &InputState,
        reason: &str,
        effects: &mut Vec<Effect>,
    ) {
        let removed = self.waiting.iter().filter(|input| predicate(input));
        effects.extend(removed.map(|input| new_state_change(input, state.clone(), Some(reason))));
        self.waiting.retain(|input| !predicate(input));
    }

    /// Starts the delivery of the first waiting input, at `stage`.
    pub(super) fn begin_delivery(&mut self, stage: DeliveryStage, effects: &mut Vec<Effect>) {
        if let Some(input) = self.waiting.pop_front() {
            effects.push(new_state_change(&input, InputState::Delivering, None));
            self.turn = Some(Turn::new(input, stage));
            self.pane.is_turn_active = false;
            self.pane.unconfirmed_input = None;
        }
    }

    /// Puts back an input that has not reached the agent.
    pub(super) fn requeue_delivery(&mut self, effects: &mut Vec<Effect>) {
        if let Some(Turn { input, .. }) = self.turn.take() {
            effects.push(new_state_change(&input, InputState::Queued, None));
            let ahead =
                self.waiting.iter().take_while(|other| other.is_interrupt && !input.is_interrupt);
            self.waiting.insert(ahead.count(), input);
        }
    }

    /// Ends a delivery that the agent has not acknowledged.
    pub(super) fn abort_delivery(
        &mut self,
        state: InputState,
        reason: &str,
        effects: &mut Vec<Effect>,
    ) {
        if let Some(Turn { input, .. }) = self.turn.take() {
            effects.push(new_state_change(&input, state, Some(reason)));
            self.pane.unconfirmed_input = Some(input);
            self.pane.is_composer_dirty = true;
            self.last_turn_end = Some(TurnEnd::Error);
        }
    }

    /// Records that the agent has the input that was sent.
    pub(super) fn acknowledge_delivery(&mut self, effects: &mut Vec<Effect>) {
        if let Some(turn) = &mut self.turn
            && matches!(turn.stage, DeliveryStage::Sent { .. })
        {
            effects.push(new_state_change(&turn.input, InputState::Delivered, None));
            turn.stage = DeliveryStage::Acknowledged;
            self.pane.has_acknowledged_input = true;
            self.last_turn_end = None;
        }
    }

    /// Removes a turn that has ended. Returns it, with how it ended, if a reply is still due.
    pub(super) fn close_turn(&mut self) -> Option<(Turn, TurnEnd)> {
        let DeliveryStage::Ended { end, .. } = self.turn.as_ref()?.stage else { return None };
        let turn = self.turn.take()?;
        self.last_turn_end = Some(if turn.is_reported { TurnEnd::Reported } else { end });
        self.completion_count += u64::from(!turn.is_reported);
        // The sender of an interrupt expects a reply to the new input instead.
        let is_superseded = end == TurnEnd::Interrupted && self.has_escaped();
        (turn.is_reply_due && !is_superseded).then_some((turn, end))
    }

    /// Records that the host has written the keys of `request_id` to the program.
    pub(super) fn record_write(&mut self, request_id: u64, now: i64) {
        let is_for = |input: &QueuedInput, purpose: KeyPurpose| {
            request_id == purpose.get_request_id(&input.id)
        };
        if let Some(turn) = &mut self.turn
            && is_for(&turn.input, KeyPurpose::Text)
        {
            if let DeliveryStage::Typing { ack_timeout_ms } = turn.stage {
                turn.stage = DeliveryStage::Sent { ack_deadline_ms: Some(now + ack_timeout_ms) };
            }
        } else if let Some(input) =
            self.waiting.iter().find(|input| is_for(input, KeyPurpose::Escape))
        {
            self.pane.escaped_input = Some(input.id.clone());
        }
    }

    pub(super) fn record_composer_cleared(&mut self) {
        self.pane.is_composer_dirty = false;
        self.pane.unconfirmed_input = None;
    }

    /// `is_hook_driven` is true if the agent writes no status reports to its terminal.
    pub(super) fn apply_hook(
        &mut self,
        hook: &HookPayload,
        is_hook_driven: bool,
        effects: &mut Vec<Effect>,
    ) {
        self.pane.has_session_hooks = true;
        // The input stays uncertain, but if this turn is its own after all, a reply is due.
        if let Some(input) =
            self.pane.unconfirmed_input.take_if(|_| hook.event == HookEvent::Prompt)
        {
            self.turn = Some(Turn::new(input, DeliveryStage::Acknowledged));
        }
        if matches!(hook.event, HookEvent::Prompt | HookEvent::Stop) {
            self.acknowledge_delivery(effects);
        }
        if let Some(turn) = &mut self.turn
            && turn.is_reply_due
            && turn.stage == DeliveryStage::Acknowledged
            && hook.answer.is_some()
        {
            turn.final_message.clone_from(&hook.answer);
        }
        if is_hook_driven {
            match hook.event {
                HookEvent::Prompt => self.activate_turn(),
                HookEvent::Stop => self.end_turn(TurnEnd::Answered, None),
                HookEvent::StopFailure => self.end_turn(TurnEnd::Error, None),
                HookEvent::Interrupt => self.end_turn(TurnEnd::Interrupted, None),
                _ => {}
            }
        }
    }

    /// `background_commands` is set if only those are running, and the agent itself has stopped.
    pub(super) fn apply_signal(
        &mut self,
        signal: &SignalState,
        background_commands: Option<&str>,
        now: i64,
        effects: &mut Vec<Effect>,
    ) {
        match (signal, background_commands) {
            (SignalState::Working, None) => {
                if !self.pane.has_session_hooks {
                    self.acknowledge_delivery(effects);
                }
                self.activate_turn();
            }
            _ if !self.pane.is_turn_active => {}
            (SignalState::Working, Some(commands)) => {
                let previous = self.pane.background_commands.replace(commands.to_owned());
                let is_new = previous.as_deref() != Some(commands);
                self.end_turn(TurnEnd::Answered, is_new.then_some(now + BACKGROUND_TIMEOUT_MS));
            }
            (SignalState::Done, _) => self.end_turn(TurnEnd::Answered, None),
            (SignalState::Error, _) => self.end_turn(TurnEnd::Error, None),
            (SignalState::Idle, _) => self.end_turn(TurnEnd::Interrupted, None),
            _ => {}
        }
        if matches!(signal, SignalState::Done | SignalState::Idle) {
            self.pane.background_commands = None;
            if let Some(Turn { stage: DeliveryStage::Ended { hold_until_ms, .. }, .. }) =
                &mut self.turn
            {
                *hold_until_ms = None;
            }
        }
    }

    fn activate_turn(&mut self) {
        let was_active = std::mem::replace(&mut self.pane.is_turn_active, true);
        match &mut self.turn {
            Some(turn)
                if matches!(turn.stage, DeliveryStage::Ended { hold_until_ms: Some(_), .. }) =>
            {
                turn.stage = DeliveryStage::Acknowledged;
            }
            None if !was_active => self.last_turn_end = None,
            _ => {}
        }
    }

    fn end_turn(&mut self, end: TurnEnd, hold_until_ms: Option<i64>) {
        self.pane.is_turn_active = false;
        self.pane.is_composer_dirty = end == TurnEnd::Interrupted;
        match &mut self.turn {
            Some(turn) if turn.stage == DeliveryStage::Acknowledged => {
                turn.stage = DeliveryStage::Ended { end, hold_until_ms };
            }
            Some(_) => {}
            None => {
                self.last_turn_end.get_or_insert(end);
                self.completion_count += 1;
            }
        }
    }

    fn get_agent_blocking_reason(&self, agent: &AgentState) -> Option<&'static str> {
        match agent {
            AgentState::Blocked => Some(WAITING_FOR_DIALOG),
            _ if self.pane.is_user_typing => {
                Some("a person to finish typing, and to send or erase the draft")
            }
            AgentState::Idle | AgentState::Error => None,
            AgentState::Working => Some(WAITING_FOR_TURN),
            _ => Some("the agent to be ready"),
        }
    }

    fn has_escaped(&self) -> bool {
        self.waiting
            .front()
            .is_some_and(|first| self.pane.escaped_input.as_ref() == Some(&first.id))
    }

    /// Needs an active turn: at a dialog that precedes any turn, Esc would quit the agent.
    fn can_escape(&self, agent: &AgentState) -> bool {
        self.pane.is_turn_active
            && !self.has_escaped()
            && !self.pane.is_user_typing
            && !is_between_turns(agent)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeliveryStep {
    /// Nothing is due before the next event, or before this time.
    Wait(Option<i64>),
    /// Interrupt the turn on behalf of this input.
    Escape(InputId),
    ClearComposer,
    Begin(InputId),
    Type(QueuedInput),
    Requeue,
    MarkUncertain,
    CloseTurn,
}

fn new_state_change(input: &QueuedInput, state: InputState, reason: Option<&str>) -> Effect {
    Effect::SetInputState { id: input.id.clone(), state, reason: reason.map(str::to_owned) }
}

fn is_between_turns(agent: &AgentState) -> bool {
    matches!(agent, AgentState::Idle | AgentState::Error)
}

pub(super) const WAITING_FOR_DIALOG: &str = "a dialog to be answered";
const WAITING_FOR_TURN: &str = "the agent's turn to end";
/// A server that the agent started never exits, so a reply is held for at most this long.
const BACKGROUND_TIMEOUT_MS: i64 = 120_000;

#[cfg(test)]
mod tests;

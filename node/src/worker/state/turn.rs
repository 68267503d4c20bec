//! The data of the input queue: an input, its turn, and what the pane has shown.

use orca_protocol::ids::{InputId, MessageId};
use orca_protocol::methods::role::Origin;

#[derive(Clone, Debug, PartialEq)]
pub struct QueuedInput {
    pub id: InputId,
    pub origin: Origin,
    pub requires_reply: bool,
    /// It goes ahead of other inputs, and ends the turn in progress.
    pub is_interrupt: bool,
    /// The question that it answers.
    pub question: Option<MessageId>,
}

/// The delivery of one input, and the agent's work on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub input: QueuedInput,
    pub stage: DeliveryStage,
    /// True until the input's sender has a reply, or no longer needs one.
    pub is_reply_due: bool,
    pub is_reported: bool,
    /// The agent's last message.
    pub final_message: Option<String>,
}

impl Turn {
    pub(super) fn new(input: QueuedInput, stage: DeliveryStage) -> Self {
        let is_reply_due = input.requires_reply;
        Self { input, stage, is_reply_due, is_reported: false, final_message: None }
    }

    /// Returns true if the agent has shown that it has the input.
    pub fn is_acknowledged(&self) -> bool {
        matches!(self.stage, DeliveryStage::Acknowledged | DeliveryStage::Ended { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeliveryStage {
    /// Stored before typing, so that a power failure leaves the input uncertain, not duplicated.
    Typing {
        ack_timeout_ms: i64,
    },
    /// Typed, or passed as a launch argument, which has no deadline.
    Sent {
        ack_deadline_ms: Option<i64>,
    },
    Acknowledged,
    /// Until `hold_until_ms`, the agent's background commands may still lead to a better reply.
    Ended {
        end: TurnEnd,
        hold_until_ms: Option<i64>,
    },
}

impl DeliveryStage {
    /// The timeout grows with `text_bytes`, because an agent reads a long paste slowly.
    pub(super) fn new_typing(text_bytes: usize) -> Self {
        Self::Typing { ack_timeout_ms: ACK_TIMEOUT_MS + text_bytes as i64 / 4 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TurnEnd {
    Answered,
    Reported,
    Interrupted,
    Error,
}

/// The part of the queue's state that belongs to the pane. A resume replaces it with the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PaneInputState {
    pub has_acknowledged_input: bool,
    pub is_user_typing: bool,
    /// The composer may hold the prompt of an interrupted turn.
    pub is_composer_dirty: bool,
    /// The input for which Esc was last pressed. A second Esc would open a menu.
    pub escaped_input: Option<InputId>,
    /// An input whose delivery timed out. Its text may still be in the composer.
    pub unconfirmed_input: Option<QueuedInput>,
    /// True once a `Working` signal has arrived in this turn. Earlier `Idle` and `Done` signals are
    /// stale and ignored.
    pub is_turn_active: bool,
    /// True once the bound session's hooks arrive. They then acknowledge inputs, since an agent
    /// also signals `Working` while it compacts.
    pub has_session_hooks: bool,
    /// The background commands that a reply has already been held for.
    pub background_commands: Option<String>,
}

impl PaneInputState {
    /// Returns the state of the same pane, without what concerns the current Dispatch's inputs.
    pub(super) fn for_next_dispatch(&self) -> Self {
        Self { has_acknowledged_input: false, unconfirmed_input: None, ..self.clone() }
    }
}

/// Why keys are typed for an input.
#[derive(Clone, Copy, Debug)]
pub enum KeyPurpose {
    Text,
    Escape,
}

impl KeyPurpose {
    /// Returns the id under which the host deduplicates the write, also across node restarts.
    pub fn get_request_id(self, input: &InputId) -> u64 {
        let purpose = match self {
            Self::Text => "text",
            Self::Escape => "escape",
        };
        u64::from_le_bytes(orca_protocol::digest(format!("{input} {purpose}")))
    }
}

pub(super) const ACK_TIMEOUT_MS: i64 = 20_000;

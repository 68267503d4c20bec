//! What a transition writes besides the worker's own state.

use orca_protocol::ids::{InputId, MessageId};
use orca_protocol::mail::MailContent;
use orca_protocol::methods::input::InputState;
use orca_protocol::methods::mail::DispatchEventKind;
use orca_protocol::methods::role::Origin;

use super::Worker;

/// Effects are executed in order, in the transaction that stores the worker.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    InsertInput {
        id: InputId,
        origin: Origin,
        text: String,
    },
    SetInputState {
        id: InputId,
        state: InputState,
        reason: Option<String>,
    },
    SetInputText {
        id: InputId,
        text: String,
    },
    /// The process that asked a question received the answer `id` directly, not as a prompt.
    MarkAnswerTaken {
        id: InputId,
    },
    /// Notifies the Run home, without mail.
    Notify {
        kind: DispatchEventKind,
    },
    /// Notifies the Run home, with mail. Mail that the node wrote gets its `id` when it is stored.
    SendMail {
        kind: DispatchEventKind,
        id: Option<MessageId>,
        content: MailContent,
    },
    /// Stores the last version of the previous Dispatch. All earlier effects belong to it.
    SaveSuperseded {
        previous: Box<Worker>,
    },
}

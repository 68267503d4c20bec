//! What a coordinator receives and sends.

mod inbox;
mod send;

pub(super) use inbox::{Inbox, new_coordinator_mail};
pub use send::CacheEnvironment;
pub(super) use send::{RECEIPT_TIMEOUT_MS, SendService, enqueue_input, new_text_input};

//! Derives the fields of `create_worker`'s output from the receipt of the start.

use orca_protocol::ids::InputId;
use orca_protocol::methods::client::StartReceipt;
use orca_protocol::status::StartState;

use crate::tools::ToolErrorCode;
use crate::tools::definitions::{DispatchOutcome, FirstTaskStatus, WakeKind};

/// For a member that was launched with its first task.
pub fn get_first_task_status(receipt: &StartReceipt) -> FirstTaskStatus {
    let accepted = |wake_kind| DispatchOutcome::Accepted { dispatched: true, wake_kind };
    let rejected = |code| DispatchOutcome::Rejected { accepted: false, code };
    let mut queued_message_id = None;
    let outcome = match receipt.state {
        StartState::Ready => accepted(WakeKind::Resumed),
        StartState::Failed => rejected(ToolErrorCode::LazyCreateFailed),
        _ if receipt.terminal.is_none() => rejected(ToolErrorCode::HostNotReady),
        _ => {
            queued_message_id = Some(InputId::for_first_input(&receipt.dispatch_id));
            accepted(WakeKind::Queued)
        }
    };
    FirstTaskStatus {
        dispatched: receipt.state == StartState::Ready,
        deferred: false,
        dispatch_outcome: Some(outcome),
        queued_message_id,
    }
}

/// Returns `None` if the agent became ready.
pub fn format_start_hint(receipt: &StartReceipt) -> Option<String> {
    let summary = match receipt.state {
        StartState::Ready => return None,
        StartState::Blocked => {
            let label = &receipt.label;
            return Some(format!(
                "It waits at a dialog, which the user answers with `orca attach {label}`."
            ));
        }
        StartState::Failed => "Its agent ended at once.",
        _ => "It has given no sign yet, and may still start.",
    };
    Some(match &receipt.last_error {
        Some(error) => format!("{summary} {}", error.trim_end()),
        None => summary.to_owned(),
    })
}

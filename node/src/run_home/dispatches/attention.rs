//! Decides which notifications from a worker's node need the user.

use std::iter::once;

use orca_protocol::mail::{MailContent, MailType};
use orca_protocol::methods::mail::{DispatchEventKind, NotifyDispatchEvent};

use crate::store::events::{AttentionReason, Event};

/// Returns the [`Event::AttentionRequired`] for `notification`, if it calls for one.
pub(super) fn to_attention_event(notification: &NotifyDispatchEvent) -> Option<Event> {
    let NotifyDispatchEvent { worker, kind, mail } = notification;
    let content = mail.as_ref().map(|(_, content)| content);
    let cause = content
        .filter(|content| content.kind == MailType::Escalation)
        .and_then(|content| content.payload.0.get("cause")?.as_str());
    let (reason, detail) = match (content, cause, &worker.waiting_on) {
        (Some(MailContent { kind: MailType::Question, body, .. }), ..) => {
            (AttentionReason::Question, format!("asks: {body}"))
        }
        (_, Some("start_unknown"), _) => {
            (AttentionReason::StartUnknown, "has not started; it may want a login".to_owned())
        }
        (.., Some(dialog)) if *kind == DispatchEventKind::Blocked => {
            (AttentionReason::Blocked, format!("waits at a dialog: {dialog}"))
        }
        _ => return None,
    };
    Some(Event::AttentionRequired {
        label: worker.label.clone(),
        reason,
        summary: format_summary(worker.label.as_str(), &detail),
    })
}

/// Returns one short line without control characters, since `detail` is a worker's text.
fn format_summary(label: &str, detail: &str) -> String {
    let words = detail.split(|c: char| c.is_whitespace() || c.is_control());
    let detail =
        words.filter(|word| !word.is_empty()).flat_map(|word| once(' ').chain(word.chars()));
    label.chars().chain(detail).take(MAX_SUMMARY_CHARS).collect()
}

const MAX_SUMMARY_CHARS: usize = 300;

//! The notifications and the mail that a node writes on its worker's behalf.

use orca_protocol::ids::InputId;
use orca_protocol::mail::{MailContent, MailType};
use orca_protocol::methods::input::InputState;
use orca_protocol::methods::mail::DispatchEventKind;

use super::Transition;
use crate::worker::state::{Effect, FirstPromptState, MailRecipient, action, status};

pub(super) fn notify_home(next: &mut Transition, kind: DispatchEventKind) {
    next.effects.push(Effect::Notify { kind });
}

/// Leaves out `content` if the worker has no mail recipient.
pub(super) fn notify_with_mail(
    next: &mut Transition,
    kind: DispatchEventKind,
    content: MailContent,
) {
    if next.worker.profile.policy.mail_recipient == MailRecipient::Nobody {
        notify_home(next, kind);
    } else {
        next.effects.push(Effect::SendMail { kind, id: None, content });
    }
}

/// Adds the undelivered inputs to `content`. It is sent even for a lead, so that a report which
/// the lead may have missed is visible somewhere.
pub(super) fn notify_with_undelivered_inputs(
    next: &mut Transition,
    kind: DispatchEventKind,
    content: MailContent,
) {
    let content = content.with("inputIds", list_undelivered_inputs(next));
    next.effects.push(Effect::SendMail { kind, id: None, content });
}

pub(super) fn notify_undelivered(next: &mut Transition, reason: &str) {
    let content = new_escalation("undelivered", "An input may not have arrived", reason);
    notify_with_undelivered_inputs(next, DispatchEventKind::Mail, content);
}

pub(super) fn notify_dialog(next: &mut Transition, screen: String) {
    if action::has_unreported_dialog(&next.worker) {
        let question = status::get_view(&next.worker).waiting_on.unwrap_or_default();
        let subject = format!("A dialog waits for a person: {question}");
        next.worker.pane.is_dialog_notified = true;
        notify_with_mail(
            next,
            DispatchEventKind::Blocked,
            new_escalation("blocked", subject, screen),
        );
    }
}

pub(super) fn notify_first_prompt(next: &mut Transition) {
    next.worker.first_prompt = FirstPromptState::Notified;
    notify_home(next, DispatchEventKind::FirstPromptRecorded);
}

/// Returns the inputs that this transition has made `failed` or `uncertain`.
pub(super) fn list_undelivered_inputs(next: &Transition) -> Vec<InputId> {
    let get_undelivered = |effect: &Effect| match effect {
        Effect::SetInputState { id, state: InputState::Failed | InputState::Uncertain, .. } => {
            Some(id.clone())
        }
        _ => None,
    };
    next.effects.iter().filter_map(get_undelivered).collect()
}

pub(super) fn new_escalation(
    cause: &str,
    subject: impl Into<String>,
    body: impl Into<String>,
) -> MailContent {
    MailContent::new(MailType::Escalation, subject, body).with("cause", cause)
}

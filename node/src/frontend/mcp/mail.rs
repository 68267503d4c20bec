//! The handlers of the tools that submit mail.

use orca_protocol::mail::{MailContent, MailType, TO_LEAD, check_text};
use orca_protocol::methods::mail::MailSender;
use orca_protocol::methods::team::TeamReply;

use crate::client::{self, Worker};
use crate::tools::definitions::{
    Ask, MailOutput, MailReceipt, SendToCoordinator, SendToLead, SendToLeadOutput, SendType,
    WorkerDone,
};
use crate::tools::{MailCall, ToolError, ToolResult, reply};

pub(super) fn handle_call(call: MailCall, sender: MailSender) -> TeamReply {
    match call {
        MailCall::SendToLead(call) => reply::encode::<SendToLead>(send_to_lead(*call, sender)),
        MailCall::WorkerDone(call) => reply::encode::<WorkerDone>(report_done(*call, sender)),
        MailCall::Ask(call) => reply::encode::<Ask>(ask_question(*call, sender)),
        MailCall::SendToCoordinator(call) => {
            reply::encode::<SendToCoordinator>(send_to_coordinator(*call, sender))
        }
    }
}

fn send_to_lead(parameters: SendToLead, sender: MailSender) -> ToolResult<SendToLeadOutput> {
    let SendToLead { worker_id, message } = parameters;
    check_text("The message", &message)?;
    let worker = Worker::from_environment().ok_or_else(ToolError::not_a_member)?;
    let content = MailContent::new(MailType::Status, "", message).with(TO_LEAD, true);
    let claims = vec![worker_id.clone()];
    let receipt = worker.submit_mail(client::new_request_id(), content, claims, sender)?.result;
    Ok(SendToLeadOutput {
        worker_id,
        lead_session_id: receipt.posted.and_then(|submitted| submitted.lead),
        queued: !receipt.delivered,
    })
}

fn report_done(parameters: WorkerDone, sender: MailSender) -> ToolResult<MailOutput> {
    let WorkerDone { outcome, summary, subject, files_modified } = parameters;
    let mut content =
        MailContent::new(MailType::WorkerDone, subject, summary).with("outcome", outcome);
    if !files_modified.is_empty() {
        content = content.with("filesModified", files_modified);
    }
    submit_mail(content, sender, "End your turn now.")
}

fn ask_question(parameters: Ask, sender: MailSender) -> ToolResult<MailOutput> {
    let content = MailContent::question(parameters.question, parameters.options);
    submit_mail(content, sender, "End your turn now. The answer comes as your next message.")
}

fn send_to_coordinator(
    parameters: SendToCoordinator,
    sender: MailSender,
) -> ToolResult<MailOutput> {
    let kind = match parameters.kind {
        None | Some(SendType::Status) => MailType::Status,
        Some(SendType::Escalation) => MailType::Escalation,
        Some(SendType::Heartbeat) => MailType::Heartbeat,
    };
    let content = MailContent::new(kind, parameters.subject, parameters.body);
    submit_mail(content, sender, "Go on with the task.")
}

fn submit_mail(content: MailContent, sender: MailSender, next: &str) -> ToolResult<MailOutput> {
    let worker = Worker::require()?;
    let receipt = worker.submit_mail(client::new_request_id(), content, Vec::new(), sender)?.result;
    let result = MailReceipt {
        message_id: receipt.message_id,
        delivered: receipt.delivered,
        submitted: receipt.posted,
    };
    Ok(MailOutput { result, next: next.to_owned() })
}

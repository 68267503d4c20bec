//! `send`, `ask` and `reply`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use orca_protocol::ids::MessageId;
use orca_protocol::json::{Json, Object};
use orca_protocol::mail::{MailContent, MailType, Priority};
use orca_protocol::methods::mail::{MailReply, MailSend};
use serde_json::json;

use super::caller::RunChoice;
use super::mutation::Retry;
use super::output::{Failure, Outcome, Output};
use super::progress::{spawn_keep_alive, while_waiting};
use super::queue::{check_receipt, format_receipt};
use super::values::{self, one_of};
use crate::client::{self, Worker};

#[derive(Args)]
pub struct Send {
    /// A worker's label, dispatch:ID, run:ID, @all, @idle or @AGENT [default: the Run]
    #[arg(long, value_name = "ADDRESS")]
    to: Option<String>,
    /// The type of mail
    #[arg(long = "type", value_name = "TYPE", default_value = "status", value_parser = one_of::<MailType>(MailType::NAMES))]
    kind: MailType,
    /// A one-line heading
    #[arg(long, default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    subject: String,
    #[command(flatten)]
    body: Body,
    /// The mail's priority
    #[arg(long, value_parser = one_of::<Priority>(Priority::NAMES))]
    priority: Option<Priority>,
    /// The id of the mail that this one follows up
    #[arg(long, value_name = "ID", value_parser = parse_message_id)]
    thread_id: Option<MessageId>,
    /// Additional fields, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Object>(text))]
    payload: Option<Object>,
    /// The outcome of a worker_done
    #[arg(long, value_parser = ["succeeded", "failed"])]
    outcome: Option<String>,
    /// Comma-separated paths of the modified files
    #[arg(long, value_name = "PATHS")]
    files_modified: Option<values::List>,
    /// A file with the full report
    #[arg(long, value_name = "PATH")]
    report_path: Option<String>,
    /// The worker's current phase, for a heartbeat
    #[arg(long)]
    phase: Option<String>,
    /// Reject the mail unless this is the worker's Task
    #[arg(long, value_name = "ID")]
    task_id: Option<String>,
    /// Reject the mail unless this is the worker's Dispatch
    #[arg(long, value_name = "ID")]
    dispatch_id: Option<String>,
    #[command(flatten)]
    run: RunChoice,
    #[command(flatten)]
    retry: Retry,
}

#[derive(Args)]
#[group(id = "text", multiple = false)]
struct Body {
    /// The text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the body from a file, or from standard input with `-`
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
}

impl Send {
    pub fn run(self, output: &mut Output) -> Outcome {
        if self.outcome.is_some() && self.kind != MailType::WorkerDone {
            let error = orca_protocol::error::Error::invalid("Only a worker_done has an outcome.");
            return Err(error.with_next_step("Add --type worker_done.").into());
        }
        let mut payload = self.payload.unwrap_or_default();
        let fields = [
            ("outcome", json!(self.outcome)),
            ("filesModified", json!(self.files_modified.map(|files| files.0))),
            ("reportPath", json!(self.report_path)),
            ("phase", json!(self.phase)),
            ("taskId", json!(self.task_id)),
            ("dispatchId", json!(self.dispatch_id)),
        ];
        payload.extend(
            fields
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name.to_owned(), value)),
        );
        let content = MailContent::new(
            self.kind,
            self.subject,
            values::read_text(self.body.body, self.body.body_file)?,
        );
        let priority = self.priority.unwrap_or(content.priority.clone());
        let content =
            MailContent { priority, thread: self.thread_id, payload: Json(payload), ..content };

        let to_run = self.to.as_deref().map_or(Some(None), |to| to.strip_prefix("run:").map(Some));
        let Some((worker, run)) = Worker::from_environment().zip(to_run) else {
            content.check()?;
            let sent = self.retry.call(MailSend {
                coordinator: self.run.coordinator(),
                to: self.to,
                content,
                environment: client::get_environment(),
            })?;
            return sent.print(output, |sent| match &sent.recipients[..] {
                [] => format!(
                    "{} is in the Run's inbox. To write to a worker, pass --to LABEL.",
                    sent.message_id
                ),
                inputs => inputs.iter().map(format_receipt).collect::<Vec<_>>().join("\n"),
            });
        };
        let named = ["taskId", "dispatchId"]
            .map(|field| content.payload.0.get(field).and_then(|id| id.as_str()));
        let claims = named.into_iter().chain([run]).flatten().map(str::to_owned).collect();
        let posted = self.retry.call_with_request_id(|request| {
            worker.submit_mail(request, content, claims, Worker::get_process_sender())
        })?;
        posted.print(output, |receipt| {
            if receipt.delivered {
                format!("Sent {}.", receipt.message_id)
            } else {
                format!(
                    "{} is on disk, and goes to the coordinator as soon as it can.",
                    receipt.message_id
                )
            }
        })
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Ask {
    /// What to ask
    #[arg(long, group = "what", value_name = "TEXT", allow_hyphen_values = true)]
    question: Option<String>,
    /// Continue waiting for the answer to an earlier question
    #[arg(long, group = "what", value_name = "ID", value_parser = parse_message_id)]
    resume: Option<MessageId>,
    /// Comma-separated answers to choose from
    #[arg(long, conflicts_with = "resume")]
    options: Option<values::List>,
    /// How long to wait; afterwards the question stays open, and an agent gets the answer as an
    /// input
    #[arg(long, value_name = "MS", default_value_t = 600_000)]
    timeout_ms: u32,
    #[command(flatten)]
    retry: Retry,
}

impl Ask {
    pub fn run(self, output: &mut Output) -> Outcome {
        let worker = Worker::require()?;
        let question = match self.resume {
            Some(question) => question,
            None => {
                let content = MailContent::question(
                    self.question.unwrap_or_default(),
                    self.options.unwrap_or_default().0,
                );
                self.retry
                    .call_with_request_id(|request| {
                        worker.submit_mail(
                            request,
                            content,
                            Vec::new(),
                            Worker::get_process_sender(),
                        )
                    })?
                    .result
                    .message_id
            }
        };
        spawn_keep_alive();
        let answer = while_waiting("the answer", || {
            worker.wait_for_answer(&question, Duration::from_millis(self.timeout_ms.into()))
        })?;
        let result = json!({"messageId": question, "answer": answer, "timedOut": answer.is_none()});
        let unanswered = || format!("No answer yet. Go on waiting with --resume {question}.");
        output.print_result(&result, || answer.clone().unwrap_or_else(unanswered))?;
        answer.map(drop).ok_or(Failure::UNSATISFIED)
    }
}

#[derive(Args)]
#[command(mut_group("text", |group| group.required(true)))]
pub struct Reply {
    /// The id of the mail to answer
    #[arg(long)]
    id: String,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    run: RunChoice,
    #[command(flatten)]
    retry: Retry,
}

impl Reply {
    pub fn run(self, output: &mut Output) -> Outcome {
        let replied = self.retry.call(MailReply {
            coordinator: self.run.coordinator(),
            message: self.id,
            body: values::read_text(self.body.body, self.body.body_file)?,
            environment: client::get_environment(),
        })?;
        let input = replied.result.input.clone();
        let flat = replied.map(|replied| {
            let mut result = json!(replied.input);
            result["duplicate"] = json!(replied.duplicate);
            result
        });
        flat.print(output, |_| format_receipt(&input))?;
        check_receipt(&input)
    }
}

fn parse_message_id(text: &str) -> Result<MessageId, String> {
    text.to_owned().try_into()
}

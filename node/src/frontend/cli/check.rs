//! `check` and `inbox`.

use std::time::{Duration, Instant};

use clap::Args;
use orca_protocol::error::Error;
use orca_protocol::mail::{Mail, MailType, Priority, QuestionState};
use orca_protocol::methods::mail::{Delivery, MailAcknowledge, MailCheck, MailList};
use serde_json::json;

use super::caller::RunChoice;
use super::name::ORCA;
use super::output::{Outcome, Output, format_age};
use super::progress::{spawn_keep_alive, while_waiting};
use super::table::{first_line, format_cursor_footer, format_table};
use super::values::one_of;
use crate::client::{self, Outage};

#[derive(Args)]
pub struct Check {
    /// Wait until there is unread mail
    #[arg(long)]
    wait: bool,
    /// How long to wait; the exit code is 0 either way
    #[arg(long, value_name = "MS", default_value_t = 120_000)]
    timeout_ms: u32,
    /// With --wait, the types that end the wait; with --peek or --all, the types to show
    #[arg(long, value_delimiter = ',', value_parser = one_of::<MailType>(MailType::NAMES))]
    types: Vec<MailType>,
    /// Show the unread mail without marking it read
    #[arg(long, conflicts_with = "wait")]
    peek: bool,
    /// Show the newest mail, read or unread, without marking it read
    #[arg(long, conflicts_with_all = ["wait", "peek"])]
    all: bool,
    /// Ignored: this is the default
    #[arg(long, hide = true)]
    unread: bool,
    /// Ignored: mail is acknowledged once it is printed
    #[arg(long, hide = true, num_args = 0..=1)]
    ack: Option<Option<String>>,
    #[command(flatten)]
    run: RunChoice,
}

impl Check {
    pub fn run(self, output: &mut Output) -> Outcome {
        let (coordinator, types) = (self.run.coordinator(), self.types);
        if self.peek || self.all {
            let list = MailList { coordinator, unread: self.peek, types, before: None, limit: 100 };
            return print_delivery(&client::call(&list)?, false, output);
        }
        if !self.wait && !types.is_empty() {
            let error =
                Error::invalid("`check` takes all new mail, so --types cannot choose among it.");
            return Err(error
                .with_next_step("Add --wait to wait for those types, or --peek to look at them.")
                .into());
        }
        let check =
            |wait_ms| MailCheck { coordinator: coordinator.clone(), wait_ms, types: types.clone() };
        let delivery = if self.wait {
            spawn_keep_alive();
            let deadline = Instant::now() + Duration::from_millis(self.timeout_ms.into());
            while_waiting("mail", || {
                Outage::long_poll(deadline, |timeout_ms| check(Some(timeout_ms)))
            })?
        } else {
            client::call(&check(None))?
        };
        let printed =
            print_delivery(&delivery, self.wait && delivery.messages.0.is_empty(), output);
        if let Some(last) = delivery.messages.0.last() {
            let through = if printed.is_ok() { last.sequence } else { 0 };
            if let Err(error) =
                client::call_or_spool(&MailAcknowledge { run: last.run_id.clone(), through })
            {
                output.print_note(&format!(
                    "Warning: this mail may be handed out again. {}",
                    error.message
                ))?;
            }
        }
        printed
    }
}

#[derive(Args)]
pub struct Inbox {
    /// The maximum number to list, newest first
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Continue from an earlier list's nextCursor
    #[arg(long)]
    cursor: Option<u64>,
    /// Show the full text of each mail
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    run: RunChoice,
}

impl Inbox {
    pub fn run(self, output: &mut Output) -> Outcome {
        let Self { limit, cursor: before, full, run } = self;
        let list = client::call(&MailList {
            coordinator: run.coordinator(),
            unread: false,
            types: Vec::new(),
            before,
            limit,
        })?;
        let messages = &list.messages.0;
        let next = messages.last().filter(|_| list.more).map(|last| last.sequence);
        let row = |mail: &Mail| {
            let summary = if mail.content.subject.is_empty() {
                &mail.content.body
            } else {
                &mail.content.subject
            };
            let unread = if mail.read { "" } else { "new" }.to_owned();
            [
                mail.id.to_string(),
                format_age(mail.created_at),
                mail.from.clone(),
                format_mail_type(mail),
                unread,
                first_line(summary),
            ]
        };
        let result = json!({"runId": list.run_id, "messages": messages, "count": messages.len(), "nextCursor": next});
        output.print_result(&result, || match (messages.is_empty(), full) {
            (true, _) => "No mail.".to_owned(),
            (_, true) => format_mail(messages) + &format_cursor_footer(next.as_ref()),
            _ => {
                format_table(
                    ["MESSAGE", "CAME", "FROM", "TYPE", "", "SUBJECT"],
                    messages.iter().map(row),
                ) + &format_cursor_footer(next.as_ref())
            }
        })
    }
}

fn print_delivery(
    Delivery { run_id, messages, more }: &Delivery,
    timed_out: bool,
    output: &mut Output,
) -> Outcome {
    let result = json!({"runId": run_id, "messages": messages, "count": messages.0.len(), "more": more, "timedOut": timed_out});
    output.print_result(&result, || match (messages.0.is_empty(), more) {
        (true, _) => "No new mail.".to_owned(),
        (_, true) => format_mail(&messages.0) + "\n\nThere is more.",
        _ => format_mail(&messages.0),
    })
}

/// Indents each body, so that it cannot be mistaken for another mail's header.
fn format_mail(messages: &[Mail]) -> String {
    let format_one = |mail: &Mail| {
        let content = &mail.content;
        let priority = if content.priority == Priority::Normal {
            String::new()
        } else {
            format!(", {} priority", content.priority)
        };
        let mut lines = vec![format!(
            "[{}] from {} ({}{priority})",
            format_mail_type(mail),
            mail.from,
            mail.id
        )];
        let hidden_fields =
            ["taskId", "dispatchId", "outcome", "question", "bridged", "cause", "inputId"];
        let fields = content.payload.0.iter().filter(|(name, value)| {
            !hidden_fields.contains(&name.as_str()) && !value.is_null() && **value != json!([])
        });
        let fields: Vec<String> = fields.map(|(name, value)| format!("{name}: {value}")).collect();
        let texts = [&content.subject, &content.body].into_iter().chain(&fields);
        lines.extend(texts.flat_map(|text| text.lines()).map(|line| format!("  {line}")));
        if mail.question == Some(QuestionState::Pending) {
            lines.push(format!(
                "Answer with: {ORCA} orchestration reply --id {} --body TEXT",
                mail.id
            ));
        }
        lines.join("\n")
    };
    messages.iter().map(format_one).collect::<Vec<_>>().join("\n\n")
}

fn format_mail_type(mail: &Mail) -> String {
    let outcome = mail
        .content
        .outcome()
        .and(mail.content.payload.0.get("outcome"))
        .and_then(|value| value.as_str());
    match outcome.or(mail.question.as_ref().map(QuestionState::as_str)) {
        Some(detail) => format!("{}: {detail}", mail.content.kind),
        None => mail.content.kind.to_string(),
    }
}

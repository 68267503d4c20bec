//! `run-…` and `request-show`.

use clap::Args;
use orca_protocol::ids::RunId;
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::runs::{RequestShow, RunBind, RunList, RunShow, RunToBind, RunView};
use serde_json::json;

use super::mutation::Retry;
use super::output::{Outcome, Output, format_age};
use super::table::{first_line, format_cursor_footer, format_table};
use crate::client;

#[derive(Args)]
pub struct Create {
    /// What the Run is for
    #[arg(long, default_value = "", hide_default_value = true)]
    objective: String,
    #[command(flatten)]
    retry: Retry,
}

impl Create {
    pub fn run(self, output: &mut Output) -> Outcome {
        bind_run(RunToBind::New { objective: self.objective }, self.retry, output)
    }
}

#[derive(Args)]
pub struct Use {
    /// The Run's id
    #[arg(long)]
    id: String,
    #[command(flatten)]
    retry: Retry,
}

impl Use {
    pub fn run(self, output: &mut Output) -> Outcome {
        bind_run(RunToBind::Existing(self.id), self.retry, output)
    }
}

#[derive(Args)]
pub struct Show {
    /// The Run's id
    #[arg(long)]
    id: String,
}

impl Show {
    pub fn run(self, output: &mut Output) -> Outcome {
        show_run(Coordinator { run: Some(self.id), ..Coordinator::default() }, output)
    }
}

#[derive(Args)]
pub struct List {
    /// The maximum number to list, newest first
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Continue from an earlier list's nextCursor
    #[arg(long, value_parser = |text: &str| RunId::try_from(text.to_owned()))]
    cursor: Option<RunId>,
}

impl List {
    pub fn run(self, output: &mut Output) -> Outcome {
        let list = client::call(&RunList { limit: self.limit, cursor: self.cursor })?;
        output.print_result(&list, || {
            if list.runs.is_empty() {
                "No Runs.".to_owned()
            } else {
                format_runs(&list.runs) + &format_cursor_footer(list.next_cursor.as_ref())
            }
        })
    }
}

#[derive(Args)]
pub struct Request {
    /// An id given as --retry-request, or named by a command's result or error
    #[arg(long, value_name = "ID")]
    request: String,
}

impl Request {
    pub fn run(self, output: &mut Output) -> Outcome {
        let record = client::call(&RequestShow { request: self.request.clone() })?;
        let (state, interpretation) = match &record {
            None => (
                "absent",
                "Nothing was done under this id in the last 30 days, so the command can be repeated.",
            ),
            Some(record) if record.pending => (
                "pending",
                "It is on record, with no outcome yet. Repeat it with --retry-request to finish it.",
            ),
            Some(_) => {
                ("completed", "It was done. Repeating it with --retry-request changes nothing.")
            }
        };
        let (method, receipt) = record.map(|record| (record.method, record.receipt)).unzip();
        let result = json!({"requestId": self.request, "state": state, "method": method, "receipt": receipt, "interpretation": interpretation});
        output.print_result(&result, || match receipt {
            Some(receipt) => format!("{interpretation}\n{}", receipt.0),
            None => interpretation.to_owned(),
        })
    }
}

pub fn show_run(coordinator: Coordinator, output: &mut Output) -> Outcome {
    match client::call(&RunShow { coordinator })? {
        Some(run) => output.print_result(&run, || format_runs(std::slice::from_ref(&run))),
        None => output.print_result(&json!({"runId": null}), || {
            "No Run yet. The first Task or worker makes one.".to_owned()
        }),
    }
}

fn bind_run(run: RunToBind, retry: Retry, output: &mut Output) -> Outcome {
    let bound = retry.call(RunBind { caller: client::get_caller_key(), run })?;
    bound.print(output, |run| format!("Coordinating {}.", run.run_id))
}

fn format_runs(runs: &[RunView]) -> String {
    let row = |run: &RunView| {
        [
            run.run_id.to_string(),
            format_age(run.created_at),
            run.coordinator.clone(),
            first_line(&run.objective),
        ]
    };
    format_table(["RUN", "MADE", "COORDINATOR", "OBJECTIVE"], runs.iter().map(row))
}

//! `orca send` and `orca queue`.

use clap::{Args, Subcommand};
use orca_protocol::ids::InputId;
use orca_protocol::mail::check_text;
use orca_protocol::methods::input::{
    ByDispatchRef, EditInputs, InputReceipt, InputState, InputView, ListInputs, SendInput,
};
use orca_protocol::methods::runs::Idempotent;
use serde_json::json;

use super::caller::Labelled;
use super::mutation::Retry;
use super::output::{Failure, Outcome, Output, format_age};
use super::table::{first_line, format_table};
use super::values;
use crate::client;

#[derive(Args)]
pub struct Send {
    #[command(flatten)]
    worker: Labelled,
    /// The input; read from standard input if omitted or `-`. Put it after `--` if it starts with a
    /// dash
    text: Option<String>,
    /// Interrupt the current turn, and deliver this before the queued inputs
    #[arg(long)]
    interrupt: bool,
    #[command(flatten)]
    retry: Retry,
}

impl Send {
    pub fn run(self, output: &mut Output) -> Outcome {
        let text = values::read_text_or_stdin(self.text)?;
        check_text("The input", &text)?;
        let method =
            SendInput { text, interrupt: self.interrupt, environment: client::get_environment() };
        let sent = self.retry.call(ByDispatchRef { dispatch: self.worker.dispatch(), method })?;
        sent.print(output, format_receipt)?;
        check_receipt(&sent.result)
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List a worker's queued inputs
    List {
        #[command(flatten)]
        worker: Labelled,
        /// Also list the last 100 finished inputs
        #[arg(long, short)]
        all: bool,
    },
    /// Replace the text of a queued input
    Edit {
        #[command(flatten)]
        worker: Labelled,
        /// The input's id
        #[arg(value_parser = parse_input_id)]
        input: InputId,
        /// The new text; read from standard input if omitted or `-`
        text: Option<String>,
        #[command(flatten)]
        retry: Retry,
    },
    /// Cancel queued inputs
    Cancel {
        #[command(flatten)]
        worker: Labelled,
        /// The inputs' ids
        #[arg(required = true, value_parser = parse_input_id)]
        inputs: Vec<InputId>,
        #[command(flatten)]
        retry: Retry,
    },
}

impl Command {
    pub fn run(self, output: &mut Output) -> Outcome {
        let (worker, inputs, text, retry) = match self {
            Self::List { worker, all } => return list_inputs(worker, all, output),
            Self::Edit { worker, input, text, retry } => {
                (worker, vec![input], Some(values::read_text_or_stdin(text)?), retry)
            }
            Self::Cancel { worker, inputs, retry } => (worker, inputs, None, retry),
        };
        let done = if text.is_some() { "Edited." } else { "Cancelled." };
        let method = EditInputs { inputs: inputs.clone(), text, only: None };
        let edited = retry.call_with_request_id(|request| {
            client::call(&ByDispatchRef {
                dispatch: worker.dispatch(),
                method: Idempotent { request, method },
            })
        })?;
        edited
            .map(|state| json!({"inputIds": inputs, "state": state}))
            .print(output, |_| done.to_owned())
    }
}

pub fn format_receipt(
    InputReceipt { input_id, label, state, waiting_for, reason, .. }: &InputReceipt,
) -> String {
    match (state, waiting_for, reason) {
        (InputState::Delivered, ..) => format!("{input_id} was delivered to {label}."),
        (_, Some(reason), _) => format!(
            "{input_id} is {state} for {label}, and waits for {}.",
            reason.trim_end_matches('.')
        ),
        (_, _, Some(reason)) => format!("{input_id} for {label}: {state}. {reason}"),
        _ => format!("{input_id} is {state} for {label}."),
    }
}

pub fn check_receipt(receipt: &InputReceipt) -> Outcome {
    match receipt.state {
        InputState::Queued | InputState::Delivering | InputState::Delivered => Ok(()),
        _ => Err(Failure::UNSATISFIED),
    }
}

fn list_inputs(worker: Labelled, all: bool, output: &mut Output) -> Outcome {
    let method = ListInputs { finished: if all { 100 } else { 0 } };
    let inputs = client::call(&ByDispatchRef { dispatch: worker.dispatch(), method })?;
    let row = |input: &InputView| {
        let waits = input.waiting_for.as_ref().map(|reason| format!("waits for {reason}"));
        let note = waits.or(input.reason.clone()).unwrap_or_default();
        [
            input.input_id.to_string(),
            format_age(input.created_at),
            input.state.to_string(),
            first_line(&input.text),
            note,
        ]
    };
    output.print_result(&json!({"inputs": inputs, "count": inputs.len()}), || {
        if inputs.is_empty() {
            "Nothing waits.".to_owned()
        } else {
            format_table(["INPUT", "SENT", "STATE", "TEXT", ""], inputs.iter().map(row))
        }
    })
}

fn parse_input_id(text: &str) -> Result<InputId, String> {
    text.to_owned().try_into()
}

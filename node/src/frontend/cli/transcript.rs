//! `orca transcript`: a file on this machine, through the same reader as a worker's.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;
use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::message::Message;
use orca_protocol::page::FallbackReason;
use orca_protocol::status::Agent;
use orca_transcript::{Cache, Extent, Format, ReadError, Reader, Redactor, Source};

use super::output::{Outcome, Output};
use super::render::Printer;
use super::values::AgentName;
use crate::agents;

#[derive(Args)]
#[command(after_help = "With --json, each line is one message. Warnings go to standard error.")]
pub struct Transcript {
    /// The agent that wrote the transcript
    #[arg(long, value_parser = AgentName)]
    agent: String,
    /// Do not clip long blocks
    #[arg(long)]
    full: bool,
    /// A .jsonl or .jsonl.zst file
    file: PathBuf,
}

impl Transcript {
    pub fn run(self, output: &mut Output) -> Outcome {
        let agent = Agent::from(self.agent.as_str());
        let format = Format::of(&agent).ok_or_else(|| agents::unknown_agent_error(&agent))?;
        let path = std::path::absolute(&self.file).unwrap_or_else(|_| self.file.clone());
        let mut redactor = Redactor::default();
        // The file can be in any directory, so redact only its own path.
        redactor.add_private_path(&path, path.parent().unwrap_or(&path));
        let cache = Cache::temporary(Cache::DEFAULT_CAPACITY);

        let mut printer = (!output.json).then(Printer::new);
        let mut printed = Ok(());
        let print = |message: Message| {
            printed = match &mut printer {
                Some(printer) => printer.print(&message, output),
                None => write_json_line(&message, output),
            };
            if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let warnings = Source::open(format, &path, Extent::WHOLE, &cache).and_then(|source| {
            Reader::new(source, &redactor, [0; 32]).visit_all(!self.full, print)
        });
        printed?;
        let warnings = warnings.map_err(|error| self.convert_error(&error))?;
        let messages = warnings.to_messages_with_hint("--full gives each whole");
        messages.iter().try_for_each(|warning| output.print_note(&format!("Warning: {warning}")))
    }

    fn convert_error(&self, error: &ReadError) -> Error {
        let (reason, step) = match error {
            ReadError::Missing => (FallbackReason::TranscriptMissing, "Check the file's path."),
            ReadError::Unrecognised => (
                FallbackReason::TranscriptParseFailed,
                "Check that --agent names the agent that wrote it, and that it is UTF-8.",
            ),
            ReadError::Unreadable(_) | ReadError::Changed => {
                (FallbackReason::TranscriptUnreadable, "Pass a regular file that you may read.")
            }
        };
        Error::new(ErrorCode::TranscriptRequired, format!("{}: {error}.", self.file.display()))
            .with_reason(reason.as_str())
            .with_next_step(step)
    }
}

fn write_json_line(message: &Message, output: &mut Output) -> Outcome {
    serde_json::to_writer(&mut output.out, message).map_err(io::Error::from)?;
    Ok(output.out.write_all(b"\n")?)
}

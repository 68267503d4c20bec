//! `orca read` and `worker-read`.

use std::num::NonZeroU64;

use clap::{Args, ValueEnum};
use orca_protocol::limits::WAIT_MS;
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::page::{ReadOptions, SourceChoice};

use super::caller::RunChoice;
use super::output::{Outcome, Output};
use super::{follow, progress, render};
use crate::client;

#[derive(Args)]
pub struct ShortForm {
    /// The worker's label or Dispatch id
    worker: String,
    #[command(flatten)]
    read: Read,
}

impl ShortForm {
    pub fn run(self, output: &mut Output) -> Outcome {
        self.read.run(self.worker, output)
    }
}

#[derive(Args)]
pub struct FullForm {
    /// The Dispatch's id, or the worker's label
    #[arg(long, value_name = "ID-OR-LABEL")]
    dispatch: String,
    #[command(flatten)]
    read: Read,
}

impl FullForm {
    pub fn run(self, output: &mut Output) -> Outcome {
        self.read.run(self.dispatch, output)
    }
}

#[derive(Args)]
#[group(skip)]
struct Read {
    /// `auto` reads the transcript if there is one, and otherwise the terminal
    #[arg(long, value_enum, default_value_t = Source::Auto)]
    source: Source,
    /// Continue from a page's cursor, or backwards from its olderCursor
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
    /// Messages (40 by default, 50 at most) or terminal lines (120 by default, 2,000 at most)
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroU64>,
    /// Start at the oldest message rather than at the newest page
    #[arg(long, conflicts_with_all = ["cursor", "message"])]
    from_start: bool,
    /// Read an earlier session of this worker, counted from 1
    #[arg(long, value_name = "N")]
    segment: Option<u32>,
    /// Read one message unclipped
    #[arg(long, value_name = "ID")]
    message: Option<String>,
    /// With --cursor, wait this long for new output
    #[arg(long, value_name = "MS", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=i64::from(WAIT_MS)))]
    wait_ms: u32,
    /// Keep printing new output until the worker ends
    #[arg(long, short, conflicts_with = "wait_ms")]
    follow: bool,
    #[command(flatten)]
    run: RunChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Source {
    Auto,
    Transcript,
    Terminal,
}

impl Read {
    fn run(self, worker: String, output: &mut Output) -> Outcome {
        let Self { source, cursor, limit, from_start, segment, message, wait_ms, follow, run } =
            self;
        let source = match source {
            Source::Auto => SourceChoice::Auto,
            Source::Transcript => SourceChoice::Transcript,
            Source::Terminal if segment.is_some() || message.is_some() => {
                let error =
                    orca_protocol::error::Error::invalid("A terminal has no segments or messages.");
                return Err(error.with_next_step("Leave out --source terminal.").into());
            }
            Source::Terminal => SourceChoice::Terminal,
        };
        let limit = limit.map(|limit| limit.get().try_into().unwrap_or(u32::MAX));
        let options = ReadOptions { source, cursor, limit, from_start, segment, message, wait_ms };
        let request = WorkerRead { dispatch: run.dispatch(worker), options };
        if follow {
            return follow::follow(request, output);
        }
        let page = progress::while_waiting("the page", || client::call(&request))?;
        if output.json {
            return output.print_json(&page.json());
        }
        render::print_heading(&page, output)?;
        render::print_content(&page, output)?;
        render::print_cursors(&page, output)
    }
}

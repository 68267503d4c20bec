//! `orca skills`: guides for agents, built into the binary so that they match it.

use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::output::{Outcome, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Print a guide
    Get {
        /// The guide's topic
        #[arg(value_enum)]
        topic: Topic,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Topic {
    /// Assign work, answer questions and collect results
    Orchestration,
}

impl Command {
    pub fn run(self, output: &mut Output) -> Outcome {
        let Self::Get { topic: Topic::Orchestration } = self;
        let text = include_str!("../../../skills/orchestration.md");
        output.print_result(&json!({"topic": "orchestration", "text": text}), || {
            text.trim_end().to_owned()
        })
    }
}

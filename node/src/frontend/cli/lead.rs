//! `orca lead` starts a lead in a pane. `orca mcp --lead` makes an external MCP client a lead.

use std::io::{self, IsTerminal};

use clap::Args;
use orca_protocol::error::Error;
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::team::{OpenLead, Principal};

use super::attach::Attach;
use super::caller::RunChoice;
use super::name::ORCA;
use super::output::{Outcome, Output};
use super::start::AgentFlags;
use crate::client::{self, Worker};
use crate::frontend::mcp;

#[derive(Args)]
pub struct Lead {
    #[command(flatten)]
    agent: AgentFlags,
    /// Begin a new Run with a new lead, although this one has a lead
    #[arg(long, conflicts_with = "run")]
    new: bool,
    /// Start the lead, and do not attach
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    run: RunChoice,
}

impl Lead {
    pub fn run(self, output: &mut Output) -> Outcome {
        if Worker::from_environment().is_some() {
            return Err(Error::invalid(
                "A lead cannot be started from a worker's or a lead's pane.",
            )
            .with_next_step("Run this in a terminal of your own.")
            .into());
        }
        let lead = client::call(&OpenLead {
            coordinator: self.run.coordinator(),
            new: self.new,
            caller: client::get_caller()?,
            options: self.agent.into(),
        })?;
        if self.detach || output.json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return output.print_result(&lead, || format!("The lead ({}) is running. `{ORCA} lead` joins it, and `{ORCA} top` shows its team.", lead.dispatch_id));
        }
        Attach::to(&lead.dispatch_id).run(output)
    }
}

#[derive(Args)]
pub struct Mcp {
    /// Let the client lead a team from this directory. Each name has its own Run
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    lead: Option<String>,
    /// Answer yes if a worker asks whether to trust its directory
    #[arg(long, requires = "lead")]
    trust: bool,
}

impl Mcp {
    /// In a pane, the principal is that pane's agent, whatever the flags are.
    pub fn run(self) -> Outcome {
        let principal = match (Worker::from_environment(), self.lead) {
            (Some(pane), _) => Principal::Pane(pane.capability().to_owned()),
            (None, Some(name)) => {
                let key = format!(
                    "mcp lead {}",
                    if name.is_empty() { client::get_directory_key() } else { name }
                );
                Principal::Client {
                    coordinator: Coordinator { run: None, key },
                    caller: client::get_caller()?,
                    trust: self.trust,
                }
            }
            (None, None) => Principal::Unknown,
        };
        Ok(mcp::serve(principal)?)
    }
}

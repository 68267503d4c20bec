//! The adapter of a plain command, and of an agent that this version does not know.

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::Agent;

use super::adapter::AgentAdapter;
use super::invocation::{Invocation, LaunchContext};

pub(super) struct Unknown;

impl AgentAdapter for Unknown {
    fn build_invocation(&self, _: &AgentOptions, _: &LaunchContext<'_>) -> Result<Invocation> {
        Err(Error::new(ErrorCode::AgentUnconfigured, "The agent has no adapter."))
    }
}

pub fn unknown_agent_error(agent: &Agent) -> Error {
    let message = format!("There is no agent called {:?}.", agent.as_str());
    Error::new(ErrorCode::AgentUnconfigured, message).with_next_step(format!(
        "Pass --agent with one of {}, or run any program with --command.",
        Agent::NAMES.join(", ")
    ))
}

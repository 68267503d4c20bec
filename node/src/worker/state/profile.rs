//! What is fixed when a worker is launched.

use orca_protocol::ids::TerminalHandle;
use orca_protocol::methods::role::Role;
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::Agent;

use super::policy::Policy;
use crate::agents::{self, AgentAdapter};
use crate::rpc::NodeRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Identifies the worker across its Dispatches and panes.
    pub terminal: TerminalHandle,
    pub home: NodeRef,
    /// `None` for a plain command.
    pub agent: Option<Agent>,
    pub options: AgentOptions,
    /// Only stored and passed on. Decisions read `policy`.
    pub role: Role,
    pub policy: Policy,
    pub working_directory: String,
}

impl Profile {
    pub fn new(
        terminal: TerminalHandle,
        home: NodeRef,
        agent: Option<Agent>,
        options: AgentOptions,
        role: Role,
        working_directory: String,
    ) -> Self {
        let policy = Policy::for_role(&role);
        Self { terminal, home, agent, options, role, policy, working_directory }
    }

    pub fn get_adapter(&self) -> &'static dyn AgentAdapter {
        agents::get_adapter(self.agent.as_ref())
    }
}

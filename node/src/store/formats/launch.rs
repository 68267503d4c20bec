//! The launch parameters of a Task.

use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::{Agent, PermissionMode};
use serde::{Deserialize, Serialize};

/// The options of one start of a Task. `--trust` is not kept: it answers for one directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchSpec {
    pub agent: Option<Agent>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: Option<PermissionMode>,
    pub arguments: Vec<String>,
}

impl From<AgentOptions> for LaunchSpec {
    fn from(options: AgentOptions) -> Self {
        let AgentOptions { agent, model, effort, permission_mode, arguments, trust: _ } = options;
        Self { agent, model, effort, permission_mode, arguments }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::formats::assert_keeps_every_field;

    #[test]
    fn a_stored_launch_spec_keeps_every_field() {
        assert_keeps_every_field::<LaunchSpec>(&serde_json::json!({
            "agent": "claude",
            "model": "opus",
            "effort": "high",
            "permission_mode": "plan",
            "arguments": ["--verbose"],
        }));
    }
}

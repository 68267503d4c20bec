//! Distinguishes the hooks of a pane's own agent from those of an agent nested in it.
//!
//! The first hook always comes from the pane's own agent, since nothing nested can run before its
//! first prompt. Its later hooks have the same chain of ancestors, except for the pids of the
//! nearest shells. A nested agent's chain is longer.

use crate::platform::Process;

#[derive(Default)]
pub struct HookOriginFilter {
    first_ancestors: Option<Vec<Process>>,
}

impl HookOriginFilter {
    /// Returns true for the pane's own agent. `ancestors` runs from the hook's parent up to the
    /// pane's program.
    pub fn is_own_agent(&mut self, ancestors: Vec<Process>) -> bool {
        let own = self.first_ancestors.as_ref().is_none_or(|first| {
            let is_same = |(known, seen): (&Process, &Process)| {
                known.id == seen.id || known.name == seen.name
            };
            ancestors.len() <= first.len()
                && first.iter().rev().zip(ancestors.iter().rev()).all(is_same)
        });
        if own && self.first_ancestors.is_none() {
            self.first_ancestors = Some(ancestors);
        }
        own
    }
}

#[cfg(test)]
mod tests {
    use orca_protocol::ids::ProcessId;

    use super::*;

    fn build_ancestors(processes: &[(u32, &str)]) -> Vec<Process> {
        let process = |(pid, name): &(u32, &str)| Process {
            id: ProcessId { pid: *pid, started: 0 },
            parent: 0,
            name: (*name).to_owned(),
        };
        processes.iter().map(process).collect()
    }

    #[test]
    fn later_hooks_of_own_agent_are_accepted() {
        let mut hook_origin = HookOriginFilter::default();
        assert!(hook_origin.is_own_agent(build_ancestors(&[
            (9, "sh"),
            (3, "claude"),
            (2, "node")
        ])));
        assert!(hook_origin.is_own_agent(build_ancestors(&[
            (12, "sh"),
            (3, "renamed"),
            (2, "node")
        ])));
    }

    #[test]
    fn hooks_of_nested_agent_are_rejected() {
        let mut hook_origin = HookOriginFilter::default();
        assert!(hook_origin.is_own_agent(build_ancestors(&[(9, "sh"), (3, "claude")])));
        assert!(!hook_origin.is_own_agent(build_ancestors(&[
            (22, "sh"),
            (21, "claude"),
            (20, "bash"),
            (3, "claude")
        ])));
        assert!(!hook_origin.is_own_agent(build_ancestors(&[(21, "claude"), (3, "claude")])));
    }
}

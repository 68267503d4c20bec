//! The interface that hides the differences between agents.

use std::path::{Path, PathBuf};

use orca_protocol::error::Result;
use orca_protocol::methods::pane::ToolUse;
use orca_protocol::methods::worker::AgentOptions;

use super::invocation::{Invocation, LaunchContext};

/// One agent's behaviour. Each default describes an agent that does not have that quirk.
///
/// The worker's state machine calls the predicates that take no path, so they must be pure.
pub trait AgentAdapter: Sync {
    /// Returns the arguments and files that launch the agent, or resume `context.session`, with
    /// Orca's hooks, MCP server and instructions. The result does not include the prompt.
    fn build_invocation(
        &self,
        options: &AgentOptions,
        context: &LaunchContext<'_>,
    ) -> Result<Invocation>;

    /// Returns the arguments that select the model provider `id`, or `None` if the agent has no
    /// such flag. `id` needs no escaping in a TOML string.
    fn get_provider_arguments(&self, _id: &str) -> Option<Vec<String>> {
        None
    }

    /// Returns the arguments that turn on the agent's fast mode, if it has one.
    fn get_fast_mode_arguments(&self) -> Option<Vec<String>> {
        None
    }

    /// Returns true if the agent has no sandbox and never asks for approval.
    fn always_has_full_access(&self) -> bool {
        false
    }

    /// Returns the environment variables that the agent sets for its child processes. A trailing
    /// `*` matches any suffix.
    fn get_marker_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns the settings files, relative to a project directory, that can run commands.
    fn get_project_settings_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns true if the agent can resume a session whose transcript is no longer at its path.
    fn can_resume_without_transcript(&self) -> bool {
        false
    }

    /// Splits `text` into the bracketed pastes that deliver it.
    fn split_into_pastes<'a>(&self, text: &'a str) -> Vec<&'a str> {
        vec![text]
    }

    /// Returns the transcript of `session_id`, given the path in the hook's payload. It runs in
    /// the hook process, which has the agent's environment.
    fn resolve_transcript_path(
        &self,
        _session_id: &str,
        reported_path: Option<PathBuf>,
    ) -> Option<PathBuf> {
        reported_path
    }

    /// Returns true if the transcript belongs to a side chat, whose hooks are ignored.
    fn is_side_chat(&self, _transcript_path: &Path) -> bool {
        false
    }

    /// Returns the next step that `orca doctor` prints if the agent has never run the hook.
    fn get_missing_hook_advice(&self) -> &'static str {
        "If it does not, check that the agent's settings leave hooks on, and that a configured `command` passes on all its arguments."
    }

    /// Returns true if a status report with `detail` means that only background commands are
    /// running, so that the agent accepts a prompt.
    fn is_background_status(&self, _detail: &str) -> bool {
        false
    }

    /// Returns true if `tool` can keep running after its turn, with a hook when it ends.
    fn can_tool_outlive_turn(&self, _tool: &ToolUse) -> bool {
        false
    }

    /// Returns true if a `blocked` report with `detail` is a trust dialog that `--trust` answers
    /// by typing. An agent that has a flag for `--trust` passes it in its invocation instead.
    fn is_trust_dialog(&self, _detail: &str) -> bool {
        false
    }

    /// Returns the next key that leads to "yes" in the trust dialog on `screen`.
    fn get_trust_dialog_key(&self, _screen: &str) -> Option<&'static str> {
        None
    }

    /// Returns true if each of the agent's MCP calls carries a session id or a call id, which
    /// distinguishes the agent from its subagents.
    fn identifies_tool_caller(&self) -> bool {
        false
    }
}

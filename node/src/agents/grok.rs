//! Grok. It takes no hooks for a single launch, so its user adds one entry that runs `orca hook`.

use std::env;
use std::path::PathBuf;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::PermissionMode;

use super::adapter::AgentAdapter;
use super::invocation::{Invocation, LaunchContext, unsupported_mode_error};

pub(super) struct Grok;

impl AgentAdapter for Grok {
    fn build_invocation(
        &self,
        options: &AgentOptions,
        context: &LaunchContext<'_>,
    ) -> Result<Invocation> {
        if context.session.is_some() {
            return Err(Error::invalid("Orca does not know how to resume Grok.")
                .with_next_step("Start a new worker."));
        }
        if let Some(mode) =
            options.permission_mode.as_ref().filter(|mode| **mode != PermissionMode::Auto)
        {
            return Err(unsupported_mode_error("Orca's launch of Grok", mode));
        }
        if options.effort.is_some() {
            return Err(Error::invalid("Orca does not know Grok's flag for --effort.")
                .with_next_step("Pass Grok's own flag after `--`."));
        }
        let mut invocation = Invocation::default();
        invocation.add_option("--model", options.model.clone());
        invocation.arguments.extend(options.arguments.iter().cloned());
        Ok(invocation)
    }

    /// Grok's payload has no path.
    fn resolve_transcript_path(&self, session_id: &str, _: Option<PathBuf>) -> Option<PathBuf> {
        let home = env::var_os("GROK_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".grok")))?;
        orca_transcript::find_grok_transcript(&home, session_id)
    }

    fn get_missing_hook_advice(&self) -> &'static str {
        "Add Orca's hook to Grok's own settings; the manual's page on agents has it."
    }
}

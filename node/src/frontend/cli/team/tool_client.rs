//! Calls a lead's tools on behalf of the user.

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::team::Principal;

use super::approval;
use crate::client::{self, Worker};
use crate::frontend::cli::name::ORCA;
use crate::frontend::cli::output::Failure;
use crate::tools::definitions::{
    CreateWorker, GetWorkerQueueStatus, GetWorkspaceInfo, ListWorkers, StartTeam,
};
use crate::tools::{Tool, ToolError, ToolErrorCode, ToolResult};

pub struct ToolClient {
    pub coordinator: Coordinator,
    /// Whether a new worker accepts its agent's dialog about trusting the directory.
    pub trust: bool,
}

impl ToolClient {
    /// Fails with `CONFIRMATION_NEEDED` if the tool needs the user's approval.
    pub fn call<T: Tool>(&self, parameters: &T) -> Result<T::Output> {
        self.send_request(parameters, false).map_err(to_command_error)
    }

    /// Prompts on the terminal if the tool needs the user's approval.
    pub fn call_with_prompt<T: Tool>(&self, parameters: &T) -> Result<T::Output, Failure> {
        let result = match self.send_request(parameters, false) {
            Err(error) if error.code == ToolErrorCode::ConfirmationNeeded => {
                if approval::prompt_user(&error.message)? {
                    self.send_request(parameters, true)
                } else {
                    Err(ToolError::new(ToolErrorCode::UserCancelled, "Nothing was changed.")
                        .with_next_step("Go on without full access."))
                }
            }
            result => result,
        };
        Ok(result.map_err(to_command_error)?)
    }

    /// In a pane, the principal is that pane's agent and has only that agent's rights.
    fn send_request<T: Tool>(&self, parameters: &T, is_confirmed: bool) -> ToolResult<T::Output> {
        let principal = match Worker::from_environment() {
            Some(pane) => Principal::Pane(pane.capability().to_owned()),
            None => Principal::Person {
                coordinator: self.coordinator.clone(),
                caller: client::get_caller()?,
                trust: self.trust,
                confirmed: is_confirmed,
            },
        };
        client::call_tool(principal, parameters)
    }
}

pub fn to_command_error(error: ToolError) -> Error {
    let next_step = match error.next_step {
        Some(next_step) => next_step.format(format_command),
        None => "See `orca team --help`.".to_owned(),
    };
    Error::new(error.code.into(), error.message).with_next_step(next_step)
}

/// Returns the command that is equivalent to the tool named `tool_name`.
fn format_command(tool_name: &str) -> String {
    let subcommand = match tool_name {
        StartTeam::NAME => "start",
        CreateWorker::NAME => "create",
        ListWorkers::NAME => "ls",
        GetWorkspaceInfo::NAME => "info",
        GetWorkerQueueStatus::NAME => "queue",
        _ => "--help",
    };
    format!("`{ORCA} team {subcommand}`")
}

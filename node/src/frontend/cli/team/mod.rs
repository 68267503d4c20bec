//! `orca team`: a lead's tools as commands.

mod approval;
mod arguments;
mod render;
mod tool_client;

use clap::Args;
use orca_protocol::methods::team::ChangeTeamSettings;
use orca_protocol::status::PermissionMode;
use serde::Serialize;

use super::caller::RunChoice;
use super::output::{Outcome, Output};
use super::values::read_text_or_stdin;
use crate::client;
use crate::tools::definitions::*;
use arguments::Command;
pub use tool_client::ToolClient;
use tool_client::to_command_error;

#[derive(Args)]
pub struct Team {
    /// The Run to act in [default: the one bound to this pane, agent conversation or repository]
    #[arg(long, global = true, env = "ORCA_RUN", value_name = "ID", hide_env_values = true)]
    run: Option<String>,
    #[command(subcommand)]
    command: Command,
}

impl Team {
    pub fn run(self, output: &mut Output) -> Outcome {
        let tools = ToolClient {
            coordinator: RunChoice::from(self.run).coordinator(),
            trust: matches!(&self.command, Command::Create(create) if create.trust),
        };
        match self.command {
            Command::Start { permission_mode } => {
                let worker_permission_mode = permission_mode.as_deref().map(PermissionMode::from);
                let result = tools.call_with_prompt(&StartTeam { worker_permission_mode })?;
                print_result(output, &result, render::format_team_start)
            }
            Command::End => {
                print_result(output, &tools.call(&EndTeam {})?, render::format_team_end)
            }
            Command::Create(arguments) => {
                let parameters = CreateWorker::try_from(*arguments).map_err(to_command_error)?;
                print_result(output, &tools.call_with_prompt(&parameters)?, render::format_creation)
            }
            Command::Ls => {
                print_result(output, &tools.call(&ListWorkers {})?, render::format_workers)
            }
            Command::Info => {
                print_result(output, &tools.call(&GetWorkspaceInfo {})?, render::format_fields)
            }
            Command::Status { worker } => {
                let result = tools.call(&WorkerStatus { worker_id: worker })?;
                print_result(output, &result, render::format_status)
            }
            Command::Read { worker } => {
                let parameters = ReadWorker { worker_id: worker, cursor: None, limit: None };
                print_result(output, &tools.call(&parameters)?, render::format_latest_answer)
            }
            Command::Send { worker, text, interrupt: false } => {
                let message = read_text_or_stdin(text)?;
                let result = tools.call(&SendToWorker { target_session_id: worker, message })?;
                print_result(output, &result, render::format_delivery)
            }
            Command::Send { worker, text, interrupt: true } => {
                let message = read_text_or_stdin(text)?;
                let result = tools.call(&InterruptWorker { target_session_id: worker, message })?;
                print_result(output, &result, render::format_fields)
            }
            Command::Queue { worker } => {
                let result = tools.call(&GetWorkerQueueStatus { worker_id: worker })?;
                print_result(output, &result, render::format_queue)
            }
            Command::Edit { worker, message_id, text } => {
                let result = tools.call(&UpdateQueuedMessage {
                    worker_id: worker,
                    queued_message_id: message_id,
                    message: read_text_or_stdin(text)?,
                })?;
                print_result(output, &result, |_| "Edited.".to_owned())
            }
            Command::Cancel { worker, message_id } => {
                let result = tools.call(&CancelQueuedMessage {
                    worker_id: worker,
                    queued_message_id: message_id,
                })?;
                print_result(output, &result, |_| "Cancelled.".to_owned())
            }
            Command::Merge { worker, message_ids, text } => {
                let result = tools.call(&MergeQueuedMessages {
                    worker_id: worker,
                    queued_message_ids: message_ids,
                    message: read_text_or_stdin(text)?,
                })?;
                print_result(output, &result, |merged| {
                    format!("Merged into {}.", merged.queued_message_id)
                })
            }
            Command::Focus { worker } => {
                let result = tools.call(&SwitchFocus { worker_id_or_label: worker })?;
                print_result(output, &result, render::format_focus)
            }
            Command::Idle { worker } => {
                let result = tools.call(&IdleWorker { worker_id: worker })?;
                print_result(output, &result, render::format_instruction)
            }
            Command::Archive { worker } => {
                let result = tools.call(&ArchiveWorker { worker_id: worker })?;
                print_result(output, &result, render::format_instruction)
            }
            Command::Models => {
                let result = tools.call(&ListAvailableModels { agent: None })?;
                print_result(output, &result, render::format_fields)
            }
            Command::Inbox { wait_ms } => {
                let inbox = tools.call(&CheckInbox { wait_ms: Some(wait_ms) })?;
                print_result(output, &inbox, render::format_reports)?;
                Ok(client::acknowledge_reports(&inbox)?)
            }
            Command::Confirm => approval::resolve_pending_requests(output),
            Command::Settings(arguments) => {
                let settings = client::call(&ChangeTeamSettings::from(arguments))?;
                output.print_result(&settings, || render::format_settings(&settings))
            }
        }
    }
}

/// With `--json`, prints a tool's output with its keys sorted.
fn print_result<T: Serialize>(
    output: &mut Output,
    result: &T,
    format_text: impl FnOnce(&T) -> String,
) -> Outcome {
    output.print_result(&serde_json::json!(result), || format_text(result))
}

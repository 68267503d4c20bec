//! The list of all tools.
//!
//! To add a tool, define its parameter and output types in `definitions/` and add a line here.
//! The compiler then reports the one `match` that needs a handler for it.

use std::sync::Arc;

use orca_protocol::json::Object;
use orca_protocol::methods::code::{DiffPage, PullReceipt};
use rmcp::handler::server::common::schema_for_input;
use rmcp::schemars::{self, JsonSchema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::definitions::*;
use super::error::{ToolError, ToolResult};

/// Implemented by a tool's parameter type, whose doc comments are the description that the model
/// reads.
pub trait Tool: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    type Output: Serialize + DeserializeOwned;
    const NAME: &str;
    const AUDIENCE: Audience;
}

/// The callers to which MCP lists a tool. It also selects the JSON shape of the tool's errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    Lead,
    /// A lead that runs outside any pane, so that reports cannot be delivered to it as inputs.
    ExternalLead,
    Member,
    /// A worker that is not in a team.
    Worker,
}

/// A registry entry, for code that selects a tool by name.
pub struct ToolInfo {
    pub name: &'static str,
    pub audience: Audience,
    /// True if a call may wait for mail or for an approval. Cancelling the call ends that wait.
    pub is_cancellable: bool,
    pub get_description: fn() -> String,
    pub get_schema: fn() -> Arc<Object>,
}

impl ToolInfo {
    /// Returns every tool, in the order in which MCP lists them.
    pub fn list() -> impl Iterator<Item = &'static Self> {
        [LeadCall::TOOLS, MailCall::TOOLS, MemberCall::TOOLS].into_iter().flatten()
    }

    pub fn find(name: &str) -> Option<&'static Self> {
        Self::list().find(|tool| tool.name == name)
    }
}

/// Declares an enum of parsed calls, and implements [`Tool`] for each variant's parameter type.
macro_rules! register_tools {
    (
        $(#[$documentation:meta])+
        $call:ident {
            $($name:literal: $tool:ident => $output:ty, $audience:ident $(, $flag:ident)?;)+
        }
    ) => {
        $(#[$documentation])+
        pub enum $call {
            $($tool(Box<$tool>),)+
        }

        impl $call {
            const TOOLS: &[ToolInfo] = &[$(ToolInfo {
                name: $tool::NAME,
                audience: $tool::AUDIENCE,
                is_cancellable: register_tools!(@is_cancellable $($flag)?),
                get_description: get_description::<$tool>,
                get_schema: get_schema::<$tool>,
            }),+];

            pub fn contains(name: &str) -> bool {
                Self::TOOLS.iter().any(|tool| tool.name == name)
            }

            pub fn parse(name: &str, parameters: Object) -> ToolResult<Self> {
                let call = match name {
                    $($name => serde_json::from_value(parameters.into()).map(Self::$tool),)+
                    _ => return Err(ToolError::unknown_tool()),
                };
                call.map_err(ToolError::schema_mismatch)
            }
        }

        $(impl Tool for $tool {
            type Output = $output;
            const NAME: &str = $name;
            const AUDIENCE: Audience = Audience::$audience;
        })+
    };
    (@is_cancellable cancellable) => { true };
    (@is_cancellable) => { false };
}

register_tools! {
    /// A lead's call, which its Run home handles.
    LeadCall {
        "start_team": StartTeam => StartTeamOutput, Lead, cancellable;
        "end_team": EndTeam => EndTeamOutput, Lead;
        "create_worker": CreateWorker => CreateWorkerOutput, Lead, cancellable;
        "create_workers": CreateWorkers => CreateWorkersOutput, Lead, cancellable;
        "list_workers": ListWorkers => ListWorkersOutput, Lead;
        "switch_focus": SwitchFocus => SwitchFocusOutput, Lead;
        "send_to_worker": SendToWorker => SendToWorkerOutput, Lead;
        "interrupt_worker": InterruptWorker => InterruptWorkerOutput, Lead;
        "get_worker_queue_status": GetWorkerQueueStatus => QueueStatusOutput, Lead;
        "update_queued_message": UpdateQueuedMessage => UpdateMessageOutput, Lead;
        "cancel_queued_message": CancelQueuedMessage => CancelMessageOutput, Lead;
        "merge_queued_messages": MergeQueuedMessages => MergeMessagesOutput, Lead;
        "idle_worker": IdleWorker => InstructionOutput, Lead;
        "archive_worker": ArchiveWorker => InstructionOutput, Lead;
        "list_available_models": ListAvailableModels => ListModelsOutput, Lead;
        "get_workspace_info": GetWorkspaceInfo => WorkspaceInfoOutput, Lead;
        "worker_status": WorkerStatus => WorkerStatusOutput, Lead;
        "read_worker": ReadWorker => ReadWorkerOutput, Lead;
        "diff_worker": DiffWorker => DiffPage, Lead;
        "pull_worker": PullWorker => PullReceipt, Lead;
        "check_inbox": CheckInbox => CheckInboxOutput, ExternalLead, cancellable;
    }
}

register_tools! {
    /// A call that submits mail. `orca mcp` handles it, so that it is spooled if the node is down.
    MailCall {
        "send_to_lead": SendToLead => SendToLeadOutput, Member;
        "worker_done": WorkerDone => MailOutput, Worker;
        "ask": Ask => MailOutput, Worker;
        "send": SendToCoordinator => MailOutput, Worker;
    }
}

register_tools! {
    /// A member's query about its lead, which its node forwards to the Run home.
    MemberCall {
        "read_lead_history": ReadLeadHistory => LeadHistoryOutput, Member;
        "lead_status": LeadStatus => LeadStatusOutput, Member;
        "read_lead": ReadLead => ReadLeadOutput, Member;
    }
}

fn get_description<T: Tool>() -> String {
    let schema = schemars::schema_for!(T);
    let description = schema.get("description").and_then(|value| value.as_str());
    description.unwrap_or_default().lines().collect::<Vec<_>>().join(" ")
}

fn get_schema<T: Tool>() -> Arc<Object> {
    schema_for_input::<T>().expect("every registered parameter type is a struct")
}

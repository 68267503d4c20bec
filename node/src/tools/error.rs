//! The error type of every tool.

use std::fmt;

use orca_protocol::error::{Error, ErrorCode};
use serde::de::IntoDeserializer;
use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::definitions::{
    CreateWorker, CreateWorkers, CreateWorkersOutput, GetWorkerQueueStatus, GetWorkspaceInfo,
    ListWorkers, QueueEntry, StartTeam, TeamCapacity,
};
use super::registry::Tool;

pub type ToolResult<T> = Result<T, ToolError>;

#[derive(Clone, Debug)]
pub struct ToolError {
    pub code: ToolErrorCode,
    pub message: String,
    pub next_step: Option<NextStep>,
    /// The protocol error that this error was converted from.
    pub cause: Option<Box<Error>>,
    pub details: Option<Box<ErrorDetails>>,
}

impl ToolError {
    pub fn new(code: ToolErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), next_step: None, cause: None, details: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ToolErrorCode::InvalidArgs, message)
    }

    pub fn unknown_tool() -> Self {
        Self::invalid("There is no such tool.")
    }

    pub fn schema_mismatch(error: impl fmt::Display) -> Self {
        Self::invalid(format!("The parameters do not fit: {error}."))
            .with_next_step("Follow the tool's schema.")
    }

    pub fn not_a_member() -> Self {
        let message = "The caller is not a worker in a team, so it has no lead.";
        Self::new(ToolErrorCode::IdentityRejected, message)
    }

    pub fn with_next_step(self, next_step: impl Into<NextStep>) -> Self {
        Self { next_step: Some(next_step.into()), ..self }
    }

    pub fn with_details(self, details: ErrorDetails) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }

    /// Applies the code that the tool named `tool_name` uses for invalid parameters.
    pub fn for_tool(self, tool_name: &str) -> Self {
        match (&self.code, tool_name) {
            (ToolErrorCode::InvalidArgs, CreateWorker::NAME | CreateWorkers::NAME) => {
                Self { code: ToolErrorCode::InvalidParams, ..self }
            }
            _ => self,
        }
    }

    /// Returns the message followed by the next step, worded for an agent.
    pub fn format_hint(&self) -> String {
        match &self.next_step {
            Some(next_step) => format!("{} {}", self.message, next_step.format(str::to_owned)),
            None => self.message.clone(),
        }
    }
}

impl From<Error> for ToolError {
    fn from(error: Error) -> Self {
        let mut sentences = vec![error.message.as_str()];
        let mut next_steps = error.data.next_steps.iter().map(String::as_str);
        let next_step = next_steps.next_back().map(NextStep::from);
        sentences.extend(next_steps);
        Self {
            code: ToolErrorCode::from(&error),
            message: sentences.join(" "),
            next_step,
            cause: Some(Box::new(error)),
            details: None,
        }
    }
}

/// The error codes of the team tools. The serialized names are released and must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ToolErrorCode {
    InvalidArgs,
    /// Replaces `InvalidArgs` in the tools that create workers.
    InvalidParams,
    Internal,
    Busy,
    HostNotReady,

    /// The caller is not the member that it claims to be. Member tools omit this code.
    #[serde(rename = "")]
    IdentityRejected,
    /// A worker's node cannot tell whether the call comes from the worker or from a subagent.
    CallerProvenanceRequired,
    LeadNotSupported,
    WorkerCannotNest,
    WorkerCannotDisable,
    TeamsDisabled,

    /// Returned only to a user at the CLI. The message is the question to ask.
    ConfirmationNeeded,
    ConfirmTimeout,
    UserCancelled,

    AlreadyEnabled,
    NotEnabled,
    /// The lead has no team, or the recipient of a message is not in it.
    NotFound,
    /// The recipient of a message is archived.
    Archived,
    WorkerNotFound,
    AlreadyIdle,
    AgentNotReady,

    DuplicateLabel,
    WorkerCreationInProgress,
    WorkerLimitHardExceeded,
    /// A warning in a successful result.
    WorkerLimitSoftExceeded,
    NoProviderForAgent,
    ProviderRouteUnavailable,
    NestedAgentNotAllowed,
    LazyCreateFailed,

    QueuedMessageNotFound,
    NotLeadMessage,
    MessageConsuming,
    QueueChanged,

    /// A code from a newer node.
    #[serde(untagged)]
    Other(String),
}

impl From<&Error> for ToolErrorCode {
    fn from(error: &Error) -> Self {
        match &error.code {
            // A worker's node sends a tool code in this form; see the conversion below.
            ErrorCode::Other(name) => {
                let deserializer: StrDeserializer<value::Error> = name.as_str().into_deserializer();
                match Self::deserialize(deserializer) {
                    Ok(Self::Other(_)) | Err(_) => Self::Internal,
                    Ok(code) => code,
                }
            }
            _ if error.is_unavailable() => Self::HostNotReady,
            ErrorCode::StorageUnavailable | ErrorCode::PeerChanged => Self::HostNotReady,
            ErrorCode::AgentUnconfigured => Self::NoProviderForAgent,
            ErrorCode::RelayQuotaExceeded | ErrorCode::WorkerBusy | ErrorCode::WaiterExists => {
                Self::Busy
            }
            ErrorCode::NestedAgent => Self::NestedAgentNotAllowed,
            ErrorCode::SenderNotAssignee | ErrorCode::DispatchCapabilityInvalid => {
                Self::IdentityRejected
            }
            ErrorCode::RuntimeError | ErrorCode::GitFailed | ErrorCode::GitUnavailable => {
                Self::Internal
            }
            _ => Self::InvalidArgs,
        }
    }
}

impl From<ToolErrorCode> for ErrorCode {
    fn from(code: ToolErrorCode) -> Self {
        Self::Other(code.to_string())
    }
}

impl fmt::Display for ToolErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What the caller should do about an error. A step that refers to a tool has its own variant, so
/// that the CLI can refer to the equivalent command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    StartTeam,
    StartNewTeam,
    UseExistingTeam,
    ListWorkers,
    LookUpWorker,
    LookUpRepository,
    ListQueue,
    Text(String),
}

impl NextStep {
    /// `format_tool` maps a tool's name to the text that refers to that tool.
    pub fn format(&self, format_tool: impl Fn(&str) -> String) -> String {
        match self {
            Self::StartTeam => format!("Call {} first.", format_tool(StartTeam::NAME)),
            Self::StartNewTeam => format!("Call {} for a new one.", format_tool(StartTeam::NAME)),
            Self::UseExistingTeam => format!(
                "Go on with {} or {}.",
                format_tool(GetWorkspaceInfo::NAME),
                format_tool(CreateWorker::NAME)
            ),
            Self::ListWorkers => format!("See {}.", format_tool(ListWorkers::NAME)),
            Self::LookUpWorker => format!("Take it from {}.", format_tool(ListWorkers::NAME)),
            Self::LookUpRepository => {
                format!("Take it from {}.", format_tool(GetWorkspaceInfo::NAME))
            }
            Self::ListQueue => format!("See {}.", format_tool(GetWorkerQueueStatus::NAME)),
            Self::Text(text) => text.clone(),
        }
    }
}

impl From<&str> for NextStep {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// Fields that some errors add to their JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum ErrorDetails {
    Capacity { limit: TeamCapacity },
    Queue { queue: Vec<QueueEntry> },
    Batch(CreateWorkersOutput),
}

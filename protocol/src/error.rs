//! The typed error that crosses the wire and reaches `--json`.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure with a stable code, its cause in words, and what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    pub data: ErrorData,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: ErrorData::default() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    /// A failure of the machine rather than of the request; `action` completes "Could not …".
    pub fn runtime(action: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorCode::RuntimeError, format!("Could not {action}: {cause}.")).with_next_step(
            "Fix that and try again; `orca doctor` or node.log in ORCA_HOME may say more.",
        )
    }

    pub fn with_next_step(mut self, step: impl Into<String>) -> Self {
        self.data.next_steps.push(step.into());
        self
    }

    /// Returns true if a node was unreachable, so that a retry may succeed.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.code, ErrorCode::RuntimeUnavailable | ErrorCode::RemoteRuntimeUnavailable)
    }

    pub fn with_reason(mut self, reason: &str) -> Self {
        self.data.reason = Some(reason.to_owned());
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorData {
    /// A finer code, such as the fallback reason behind `transcript_required`.
    pub reason: Option<String>,
    pub next_steps: Vec<String>,
    /// The request id of a mutation whose outcome is unknown.
    pub orchestration_request_id: Option<String>,
}

open_enum! {
    ErrorCode {
        InvalidArgument = "invalid_argument",
        RuntimeError = "runtime_error",
        RuntimeUnavailable = "runtime_unavailable",
        RuntimeAlreadyRunning = "runtime_already_running",
        RemoteRuntimeUnavailable = "remote_runtime_unavailable",
        MethodNotFound = "method_not_found",
        CapabilityUnsupported = "capability_unsupported",
        FrameInvalid = "frame_invalid",
        FrameTooLarge = "frame_too_large",
        Forbidden = "forbidden",

        NodeNotFound = "node_not_found",
        PeerChanged = "peer_changed",
        NameTaken = "name_taken",
        InviteInvalid = "invite_invalid",
        InviteUsed = "invite_used",
        InviteExpired = "invite_expired",

        RunNotFound = "run_not_found",
        DispatchNotFound = "dispatch_not_found",
        LabelAmbiguous = "label_ambiguous",
        LabelInUse = "label_in_use",
        AgentUnconfigured = "agent_unconfigured",
        WorktreeNotFound = "worktree_not_found_on_server",
        TerminalNotFound = "terminal_not_found",
        TerminalGone = "terminal_gone",
        WorkerBusy = "worker_busy",

        WorkerIdentityChanged = "worker_identity_changed",
        SourceChanged = "source_changed",
        CursorInvalid = "cursor_invalid",
        CursorDispatchMismatch = "cursor_dispatch_mismatch",
        TranscriptRequired = "transcript_required",
        MessageNotFound = "message_not_found",
        StorageUnavailable = "storage_unavailable",
        RequestMismatch = "request_mismatch",
        ConsumerFenced = "consumer_fenced",
        WaiterExists = "waiter_exists",
        TaskNotFound = "task_not_found",
        TaskNotStartable = "task_not_startable",
        DependencyCycle = "dependency_cycle",
        DispatchInactive = "dispatch_inactive",
        DispatchCapabilityInvalid = "dispatch_capability_invalid",
        SenderNotAssignee = "sender_not_assignee",
        StaleDispatch = "stale_dispatch",
        InvalidOutcome = "invalid_outcome",
        QuestionNotFound = "question_not_found",
        AnswerConflict = "answer_conflict",
        RelayQuotaExceeded = "relay_quota_exceeded",
        InputNotFound = "input_not_found",
        InputNotWaiting = "input_not_waiting",
        GitUnavailable = "git_unavailable",
        GitFailed = "git_failed",
        NotARepository = "not_a_repository",
        RepoNotFound = "repo_not_found",
        NestedAgent = "nested_agent",
        NoWorktree = "no_worktree",
        BranchExists = "branch_exists",
    }
}

//! The states of a worker, its terminal and its agent.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub worker: WorkerState,
    pub terminal: TerminalState,
    pub agent: AgentState,
    /// The tool call in progress.
    pub activity: Option<String>,
}

impl Status {
    /// Returns the status of a worker whose node is unreachable.
    pub fn unknown(worker: WorkerState) -> Self {
        Self {
            worker,
            terminal: TerminalState::Unknown,
            agent: AgentState::Unknown,
            activity: None,
        }
    }
}

open_enum! {
    /// A coding agent, and with it a transcript format.
    Agent {
        Codex = "codex",
        Claude = "claude",
        Pi = "pi",
        OpenClaude = "openclaude",
        Grok = "grok",
    }
}

open_enum! {
    /// A Dispatch's state.
    WorkerState {
        Starting = "starting",
        /// The agent did not confirm the start within the timeout. It may still start.
        StartUnknown = "start_unknown",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Stopped = "stopped",
        /// A process of the worker could not be terminated.
        StopUnknown = "stop_unknown",
        Abandoned = "abandoned",
    }
}

impl WorkerState {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Stopped | Self::Abandoned)
    }

    pub fn is_starting(&self) -> bool {
        matches!(self, Self::Starting | Self::StartUnknown)
    }
}

open_enum! {
    TerminalState {
        Running = "running",
        Exited = "exited",
        Unknown = "unknown",
    }
}

open_enum! {
    AgentState {
        Starting = "starting",
        Idle = "idle",
        Working = "working",
        /// A dialog waits for a person.
        Blocked = "blocked",
        /// The turn ended in an API error.
        Error = "error",
        Dormant = "dormant",
        Exited = "exited",
        Unknown = "unknown",
    }
}

open_enum! {
    /// What an agent may do without asking.
    PermissionMode {
        /// Whatever the agent's own settings say.
        Auto = "auto",
        Manual = "manual",
        Plan = "plan",
        AcceptEdits = "acceptEdits",
        DontAsk = "dontAsk",
        Bypass = "bypassPermissions",
    }
}

open_enum! {
    /// The state of a worker when `worker-start` returns.
    StartState {
        Ready = "ready",
        Blocked = "blocked",
        Failed = "failed",
        OutcomeUnknown = "outcome_unknown",
    }
}

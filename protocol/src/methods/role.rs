//! A worker's role in a Run or a team, as its own node knows it.

use serde::{Deserialize, Serialize};

use crate::ids::TeamId;

/// A worker's purpose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Works on one Task, and reports its result.
    #[default]
    Task,
    /// Interacts with the user, and reports to no Run.
    Lead,
    Member(Membership),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub team: TeamId,
    /// The lead's session id.
    pub lead: String,
    pub role: String,
    /// The idle timeout after which its pane is closed. 0 disables it.
    pub idle_ms: u32,
}

open_enum! {
    /// Who wrote an input.
    Origin {
        Lead = "lead",
        User = "user",
        Worker = "worker",
    }
}

/// A worker's turns, as a team sees them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnSummary {
    pub status: TurnStatus,
    /// When the last turn ended or the pane opened, in milliseconds since the epoch.
    #[serde(rename = "since")]
    pub changed_at_ms: i64,
    /// When the idle timeout closed its pane.
    pub released_at: Option<i64>,
    /// True during a turn, even if the worker has already reported.
    pub in_turn: bool,
    /// The number of inputs that are queued or being delivered.
    pub undelivered: u32,
    /// True while a user's typing pauses the queue.
    #[serde(rename = "held")]
    pub is_queue_paused: bool,
    /// A lead's first prompt is in its history.
    #[serde(rename = "begun")]
    pub has_first_prompt: bool,
}

open_enum! {
    TurnStatus {
        Idle = "idle",
        Running = "running",
        /// The turn has ended, and the user has not yet viewed it.
        Done = "done",
        Error = "error",
    }
}

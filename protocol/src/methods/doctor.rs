//! `orca doctor`.

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// Checks the node itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckNodeHealth;

/// Checks a worker's pane, hook, session and transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckWorkerHealth;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub detail: String,
    pub next_steps: Vec<String>,
}

impl Check {
    pub fn new(name: impl Into<String>, outcome: Result<String>) -> Self {
        let (state, detail, next_steps) = match outcome {
            Ok(detail) => (CheckState::Ok, detail, Vec::new()),
            Err(error) => (CheckState::Failed, error.message, error.data.next_steps),
        };
        Self { name: name.into(), state, detail, next_steps }
    }

    /// Returns a check that does not apply, or that depends on a failed check.
    pub fn skipped(name: impl Into<String>, why: &str) -> Self {
        Self { state: CheckState::Skipped, ..Self::new(name, Ok(why.to_owned())) }
    }
}

open_enum! {
    CheckState {
        Ok = "ok",
        Failed = "failed",
        Skipped = "skipped",
    }
}

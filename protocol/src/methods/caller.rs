//! Who makes a request, and how it names a worker.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::ids::DispatchId;

/// The caller's identity, which selects the Run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coordinator {
    pub run: Option<String>,
    /// The caller's pane, agent session, repository or directory.
    pub key: String,
}

/// A Dispatch by its id or its label.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DispatchRef {
    pub coordinator: Coordinator,
    pub name: String,
}

impl From<&DispatchId> for DispatchRef {
    fn from(id: &DispatchId) -> Self {
        Self { coordinator: Coordinator::default(), name: id.to_string() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub working_directory: String,
    /// If `None`, the node's own environment is used.
    pub environment: Option<Environment>,
}

pub type Environment = Vec<(OsString, OsString)>;

//! Maps processes to panes by the `PANE_VARIABLE` that they inherited.

use std::collections::HashSet;

use orca_protocol::ids::PaneId;

use super::read_process_environment;
use crate::platform::{PANE_VARIABLE, Process};

/// Each process that has the variable, with its value.
pub struct PaneMarkers(Vec<(u32, Vec<u8>)>);

impl PaneMarkers {
    pub fn from_processes(processes: &[Process]) -> Self {
        let (name, mut markers) = (format!("{PANE_VARIABLE}="), Vec::new());
        for pid in processes.iter().map(|process| process.id.pid) {
            let environment = read_process_environment(pid).unwrap_or_default();
            let entries = environment.split(|byte| *byte == 0);
            let panes = entries.filter_map(|entry| entry.strip_prefix(name.as_bytes()));
            markers.extend(panes.map(|pane| (pid, pane.to_vec())));
        }
        Self(markers)
    }

    /// Returns the pids of the processes that `pane` started, even if they were reparented.
    pub fn members(&self, pane: &PaneId, _processes: &[Process]) -> HashSet<u32> {
        let matching = self.0.iter().filter(|(_, marker)| marker == pane.as_str().as_bytes());
        matching.map(|(pid, _)| *pid).collect()
    }
}

//! Planning, opening and terminating panes.

mod opener;
mod planner;
mod terminator;

use std::fs;

use orca_protocol::methods::pane::FileSizes;

use super::state::Worker;
pub use opener::PaneOpener;
pub use planner::{
    PanePlan, PanePlanner, PlanRequest, get_agent_program, resolve_default_agent,
    unusable_agent_error,
};
pub use terminator::PaneTerminator;

/// Returns the size of the current segment's transcript, for an event that no host reports.
pub fn measure_transcript(worker: &Worker) -> FileSizes {
    let segment = worker.dispatch.binding.segments.last();
    let size = segment
        .and_then(|segment| Some((segment.path.clone(), fs::metadata(&segment.path).ok()?.len())));
    size.into_iter().collect()
}

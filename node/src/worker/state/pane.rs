//! The state that lasts for one pane.

use orca_protocol::ids::{PaneId, ProcessId};
use orca_protocol::status::AgentState;

use super::activity::Activity;

#[derive(Clone, Debug, PartialEq)]
pub struct Pane {
    pub id: PaneId,
    pub state: PaneState,
    pub activity: Activity,
    /// The number of the last host event that was applied.
    pub last_event_number: u64,
    /// The first terminal line that belongs to the current Dispatch.
    pub first_line_number: u64,
    /// False for the worker's first pane.
    pub is_resumed: bool,
    /// True once typing the answer to the trust dialog has timed out.
    pub is_trust_attempted: bool,
    /// True once a hook has arrived, whether or not it bound a session.
    pub has_hook_event: bool,
    /// True if the Run has been notified of the open dialog.
    pub is_dialog_notified: bool,
    /// When the worker was suspended for having nothing to do.
    pub suspended_at_ms: Option<i64>,
}

impl Pane {
    pub fn new(id: PaneId, agent_state: AgentState) -> Self {
        Self {
            id,
            state: PaneState::Opening,
            activity: Activity::new(agent_state),
            last_event_number: 0,
            first_line_number: 0,
            is_resumed: false,
            is_trust_attempted: false,
            has_hook_event: false,
            is_dialog_notified: false,
            suspended_at_ms: None,
        }
    }

    pub fn new_resumed(id: PaneId) -> Self {
        Self { is_resumed: true, ..Self::new(id, AgentState::Starting) }
    }
}

/// A pane only moves forward through these states, and can skip some. A resume makes a new pane.
#[derive(Clone, Debug, PartialEq)]
pub enum PaneState {
    /// The pane is stored, and its host has not reported. Its worktree may be under construction.
    Opening,
    Running {
        processes: PaneProcesses,
    },
    /// An exit was requested. `processes` is `None` until the host reports.
    Stopping {
        processes: Option<PaneProcesses>,
        reason: StopReason,
        is_resume_requested: bool,
    },
    /// The pane has ended, and the Run has not been notified.
    Exited {
        exit: PaneExit,
        is_resume_requested: bool,
    },
    /// The exit is finalized. An agent can be resumed.
    Closed {
        exit: PaneExit,
        resume: ResumeStatus,
    },
    /// The pane as an earlier Dispatch left it. This state never changes.
    Superseded {
        exit: PaneExit,
    },
}

impl PaneState {
    pub fn get_processes(&self) -> Option<PaneProcesses> {
        match self {
            Self::Opening => None,
            Self::Running { processes } => Some(*processes),
            Self::Stopping { processes, .. } => *processes,
            Self::Exited { exit, .. } | Self::Closed { exit, .. } | Self::Superseded { exit } => {
                exit.processes
            }
        }
    }

    pub fn get_exit(&self) -> Option<PaneExit> {
        match self {
            Self::Opening | Self::Running { .. } | Self::Stopping { .. } => None,
            Self::Exited { exit, .. } | Self::Closed { exit, .. } | Self::Superseded { exit } => {
                Some(*exit)
            }
        }
    }

    pub fn get_exit_reason(&self) -> Option<ExitReason> {
        self.get_exit().map(|exit| exit.reason)
    }

    /// Returns why an exit was requested, both before and after the exit.
    pub fn get_stop_reason(&self) -> Option<StopReason> {
        match self {
            Self::Stopping { reason, .. } => Some(*reason),
            _ => self.get_exit()?.stop_reason,
        }
    }

    /// Returns why the last attempt to resume failed.
    pub fn get_resume_error(&self) -> Option<&str> {
        match self {
            Self::Closed { resume, .. } => resume.error.as_deref(),
            _ => None,
        }
    }

    /// Returns true if the host has not reported yet, even if a stop is already requested.
    pub fn is_opening(&self) -> bool {
        matches!(self, Self::Opening | Self::Stopping { processes: None, .. })
    }

    /// Returns true if the pane has neither exited nor been asked to.
    pub fn is_active(&self) -> bool {
        matches!(self, Self::Opening | Self::Running { .. })
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self, Self::Stopping { .. })
    }

    pub fn has_exited(&self) -> bool {
        self.get_exit().is_some()
    }

    pub fn is_finalized(&self) -> bool {
        matches!(self, Self::Closed { .. } | Self::Superseded { .. })
    }

    pub fn is_superseded(&self) -> bool {
        matches!(self, Self::Superseded { .. })
    }

    pub fn is_released(&self) -> bool {
        self.get_stop_reason() == Some(StopReason::Release)
    }

    pub fn is_resume_requested(&self) -> bool {
        match self {
            Self::Stopping { is_resume_requested, .. }
            | Self::Exited { is_resume_requested, .. } => *is_resume_requested,
            Self::Closed { resume, .. } => resume.is_requested,
            Self::Opening | Self::Running { .. } | Self::Superseded { .. } => false,
        }
    }

    pub(super) fn record_start(&mut self, started: PaneProcesses) {
        match self {
            Self::Opening | Self::Running { .. } => *self = Self::Running { processes: started },
            Self::Stopping { processes, .. } => *processes = Some(started),
            Self::Exited { .. } | Self::Closed { .. } | Self::Superseded { .. } => {}
        }
    }

    /// Replaces any earlier reason.
    pub(super) fn request_stop(&mut self, new_reason: StopReason) {
        match self {
            Self::Opening | Self::Running { .. } => {
                let processes = self.get_processes();
                *self =
                    Self::Stopping { processes, reason: new_reason, is_resume_requested: false };
            }
            Self::Stopping { reason, .. } => *reason = new_reason,
            Self::Exited { exit, .. } | Self::Closed { exit, .. } => {
                exit.stop_reason = Some(new_reason)
            }
            Self::Superseded { .. } => {}
        }
    }

    /// Does nothing if the pane has exited, or has already been asked to.
    pub(super) fn request_release(&mut self) {
        if self.is_active() {
            self.request_stop(StopReason::Release);
        }
    }

    pub(super) fn record_exit(&mut self, reason: ExitReason) {
        if !self.is_finalized() {
            let exit = PaneExit {
                reason,
                stop_reason: self.get_stop_reason(),
                processes: self.get_processes(),
            };
            *self = Self::Exited { exit, is_resume_requested: self.is_resume_requested() };
        }
    }

    pub(super) fn finalize_exit(&mut self) {
        if let Self::Exited { exit, is_resume_requested } = *self {
            let resume =
                ResumeStatus { is_requested: is_resume_requested, ..ResumeStatus::default() };
            *self = Self::Closed { exit, resume };
        }
    }

    /// Does nothing to an active pane, which needs no resume.
    pub(super) fn set_resume_requested(&mut self, is_requested: bool) {
        match self {
            Self::Stopping { is_resume_requested, .. }
            | Self::Exited { is_resume_requested, .. } => *is_resume_requested = is_requested,
            Self::Closed { resume, .. } => resume.is_requested = is_requested,
            Self::Opening | Self::Running { .. } | Self::Superseded { .. } => {}
        }
    }

    pub(super) fn set_resume_suspended(&mut self, is_suspended: bool) {
        if let Self::Closed { resume, .. } = self {
            resume.is_suspended = is_suspended;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PaneProcesses {
    pub host: ProcessId,
    pub program: ProcessId,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PaneExit {
    pub reason: ExitReason,
    /// Set if the exit was requested, so that it is not a failure.
    pub stop_reason: Option<StopReason>,
    /// `None` if the host never reported. Descendants of these processes may still run.
    pub processes: Option<PaneProcesses>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitReason {
    Exited {
        code: i32,
    },
    /// The pane vanished with no recorded exit, as in a power failure.
    Lost,
    /// The pane now belongs to the worker's next Dispatch.
    Reassigned,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    /// The Run home stopped the Dispatch.
    StopByHome,
    /// The node's user closed the terminal.
    StopByUser,
    /// The pane is closed to free resources. The Dispatch keeps its state.
    Release,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResumeStatus {
    /// A pane is to be opened even if no input waits.
    pub is_requested: bool,
    /// The waiting inputs could not be delivered. They trigger no resume until another arrives.
    pub is_suspended: bool,
    /// Why the last attempt to resume failed.
    pub error: Option<String>,
}

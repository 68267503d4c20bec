//! Everything that can happen to a worker.

use orca_protocol::ids::{InputId, PaneId, ProcessId};
use orca_protocol::methods::input::Enqueue;
use orca_protocol::methods::mail::SubmitMail;
use orca_protocol::methods::pane::{self, FileSizes};

use super::dispatch::Assignment;
use super::pane::StopReason;

/// A `screen` is the terminal's text, and `sizes` are the transcripts' sizes at that moment.
#[derive(Debug)]
pub enum Event {
    // Opening a pane.
    /// The first pane is planned. `task` is the agent's first input, if it has one.
    Launch {
        task: Option<String>,
        launch: PaneLaunch,
    },
    /// A pane that resumes the session is planned.
    Resume {
        pane_id: PaneId,
        launch: PaneLaunch,
    },
    /// No pane could be planned for a resume.
    ResumeFailed {
        cause: String,
    },
    /// The pane of a resume never started. Without `cause`, its input triggers another attempt.
    ResumeAborted {
        sizes: FileSizes,
        cause: Option<String>,
    },
    StartTimedOut {
        screen: String,
    },
    WorktreeCreated,
    /// The worktree is about to be removed. Ignored unless the pane has exited.
    WorktreeReleased,

    // From the pane's host.
    /// Events that were already applied, and those of another pane, are ignored.
    HostEvents {
        pane_id: PaneId,
        events: Vec<pane::Event>,
    },
    /// The host is gone, and recorded no exit.
    PaneLost {
        sizes: FileSizes,
    },
    FinalizeExit {
        screen: String,
    },

    // The results of an `Action`. Each is ignored if the action is no longer due.
    BeginDelivery {
        input: InputId,
        text_bytes: usize,
    },
    RequeueDelivery,
    DeliveryTimedOut,
    ComposerCleared,
    /// `error_message` is the API error in the transcript, if there is one.
    CloseTurn {
        error_message: Option<String>,
    },
    DialogDrawn {
        screen: String,
    },
    TrustDialogTimedOut,
    FirstPromptRecorded,
    IdleTimedOut,

    // Requests about inputs and mail.
    Enqueue(Enqueue),
    /// Replaces `inputs` with one input that has `text`, or cancels them if `text` is `None`.
    EditInputs {
        inputs: Vec<InputId>,
        text: Option<String>,
    },
    /// The process that asked a question takes its answer out of the queue.
    TakeAnswer {
        input: InputId,
    },
    /// Cancels the members' reports that wait for a lead.
    CancelPendingReports,
    SubmitMail(SubmitMail),

    // Requests about the lifecycle.
    Stop {
        reason: StopReason,
    },
    /// A stop has signalled the pane's processes.
    StopFinished {
        is_complete: bool,
    },
    /// Stops a team's member, and lets `orca prune` delete it.
    Archive,
    /// Closes the pane, unless the worker is busy.
    Release,
    /// Closes the pane of a team's worker. With `seen_at_ms`, only if it is still done as of then.
    Suspend {
        seen_at_ms: Option<i64>,
    },
    RequestResume,
    Abandon,
    /// Gives the worker its next Dispatch.
    Reassign(Reassignment),
}

/// What the agent's command line means for the worker's state.
#[derive(Clone, Debug, Default)]
pub struct PaneLaunch {
    /// The session id that Orca chose or resumes.
    pub session_id: Option<String>,
    /// True if the first waiting input is an argument.
    pub has_prompt: bool,
}

#[derive(Debug)]
pub struct Reassignment {
    pub assignment: Assignment,
    pub task: String,
    /// Where the new Dispatch starts in the terminal.
    pub first_line_number: u64,
    /// Where it starts in the transcript.
    pub sizes: FileSizes,
    pub leftover_processes: Vec<ProcessId>,
}

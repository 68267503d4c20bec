//! Requests from a node or an agent's hook to a pane host.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::ids::{PaneId, ProcessId};
use crate::methods::caller::Environment;
use crate::page::TerminalPosition;
use crate::status::Agent;

/// The first request, on the host's standard input: what to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open {
    pub pane: PaneId,
    /// The host's socket. `archive_path` is where it writes its [`PaneArchive`].
    pub endpoint: OsString,
    pub archive_path: OsString,
    /// A file that the host creates exclusively before anything else. If it exists, a later node
    /// has abandoned the pane.
    pub claim: OsString,
    pub agent: Option<Agent>,
    pub command: Vec<OsString>,
    pub working_directory: OsString,
    pub environment: Environment,
}

/// Returns the events after `seen`, and lets the host discard those up to `stored`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Events {
    pub seen: u64,
    pub stored: u64,
    /// Wait until there is at least one event.
    pub wait: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Counted from 1.
    pub number: u64,
    pub kind: PaneEventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PaneEventKind {
    Started {
        host: ProcessId,
        child: ProcessId,
    },
    Hook {
        report: HookPayload,
        /// It came from the pane's own agent process, not from one nested in it or elsewhere.
        own: bool,
        sizes: FileSizes,
    },
    /// An OSC 7501 report: on the program as a whole, or on the `part` of it that it names.
    StatusReport {
        state: SignalState,
        part: Option<String>,
        detail: Option<String>,
    },
    /// The bytes of a [`WriteIfUnchanged`] went to the program.
    Typed {
        request: u64,
    },
    /// A user has started typing, or has stopped and left no draft.
    UserTyping {
        typing: bool,
    },
    Exited {
        code: i32,
        sizes: FileSizes,
    },
}

/// The byte sizes of the recently reported transcripts at an event. Missing files are omitted.
pub type FileSizes = Vec<(String, u64)>;

open_enum! {
    SignalState {
        Idle = "idle",
        Working = "working",
        Done = "done",
        Blocked = "blocked",
        Error = "error",
        Clear = "clear",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    pub agent: Agent,
    pub report: HookPayload,
}

/// The part of a hook's payload that Orca uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookPayload {
    pub event: HookEvent,
    pub session: String,
    pub transcript: Option<String>,
    pub tool: Option<ToolUse>,
    /// The last message of a turn that is ending.
    pub answer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    /// The command or the main argument.
    pub detail: String,
}

open_enum! {
    HookEvent {
        SessionStart = "SessionStart",
        Prompt = "UserPromptSubmit",
        ToolStart = "PreToolUse",
        ToolEnd = "PostToolUse",
        ToolFailure = "PostToolUseFailure",
        Permission = "PermissionRequest",
        Stop = "Stop",
        StopFailure = "StopFailure",
        Interrupt = "Interrupt",
    }
}

/// Reads the terminal's lines, starting no earlier than `first_line_number`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lines {
    pub first_line_number: u64,
    /// The newest lines if absent.
    pub from: Option<TerminalPosition>,
    pub limit: u32,
    /// Hold the request until there is something after `from`.
    pub wait: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinesReply {
    /// The page, with `before` lines of context before it and `after` lines after it. A secret to
    /// redact may begin or end in the context.
    pub lines: Vec<String>,
    pub before: u32,
    pub after: u32,
    /// The indices of the `before` lines that have changed since the reader saw them.
    pub repainted: Vec<u32>,
    pub screen: bool,
    pub truncated: bool,
    pub limited: bool,
    pub oldest: u64,
    pub next: TerminalPosition,
    pub latest: u64,
    pub columns: u16,
}

/// Types `bytes`, once for each `request`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub request: u64,
    pub bytes: Vec<u8>,
}

/// Like [`Write`], but only if `seen` is the latest event. Returns true if the bytes were written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteIfUnchanged {
    pub write: Write,
    pub seen: u64,
}

/// Returns all output that the terminal retains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot;

/// Saves the current screen before a stop, since the program may clear it on exit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeepScreen;

/// A snapshot of a terminal's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The number of `lines[0]`.
    pub first: u64,
    /// The number of the first line after the screen was last cleared.
    pub cleared: u64,
    pub lines: Vec<String>,
    /// The last screen of a full-screen program.
    pub screen: Option<Vec<String>>,
    pub columns: u16,
}

/// The file that a pane host writes when its program has exited.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaneArchive {
    pub events: Vec<Event>,
    pub output: Output,
}

//! Converts between the in-memory state and the stored format.
//!
//! Each entry reads `in-memory name: stored name`. The conversions name every field, so adding or
//! renaming one on either side fails to compile until it is mapped here.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use orca_protocol::ids::{DispatchId, InputId, MessageId, Name, PaneId, ProcessId, RunId, TaskId};
use orca_protocol::mail::Outcome;
use orca_protocol::methods::code::{Oid, Snapshot};
use orca_protocol::methods::pane::ToolUse;
use orca_protocol::methods::role::{Membership, Origin, Role};
use orca_protocol::methods::worker::{AgentOptions, Heartbeat};
use orca_protocol::status::{Agent, AgentState, PermissionMode};
use orca_transcript::Extent;

use crate::store::formats::worker as stored;
use crate::worker::state::{
    Activity, DeliveryStage, Dialog, Dispatch, DispatchState, ExitReason, FirstPromptState,
    InputQueue, Pane, PaneExit, PaneInputState, PaneProcesses, PaneState, Profile, QueuedInput,
    ResumeStatus, Segment, SessionBinding, StopReason, Turn, TurnEnd, Worker, Worktree,
};

pub(super) trait Mapping {
    type Stored;

    fn to_stored(&self) -> Self::Stored;
    fn from_stored(stored: Self::Stored) -> Self;
}

/// Maps a struct to the stored struct of the same name.
macro_rules! map_struct {
    ($name:ident { $($field:ident: $stored_field:ident),+ $(,)? }) => {
        impl Mapping for $name {
            type Stored = stored::$name;

            fn to_stored(&self) -> Self::Stored {
                stored::$name { $($stored_field: self.$field.to_stored()),+ }
            }

            fn from_stored(stored: Self::Stored) -> Self {
                Self { $($field: Mapping::from_stored(stored.$stored_field)),+ }
            }
        }
    };
}

/// Maps an enum to the stored enum of the same name.
macro_rules! map_enum {
    ($name:ident {
        $(
            $variant:ident: $stored_variant:ident
            $({ $($field:ident: $stored_field:ident),+ $(,)? })?
        ),+ $(,)?
    }) => {
        impl Mapping for $name {
            type Stored = stored::$name;

            fn to_stored(&self) -> Self::Stored {
                match self {
                    $(Self::$variant $({ $($field),+ })? => {
                        stored::$name::$stored_variant
                            $({ $($stored_field: $field.to_stored()),+ })?
                    })+
                }
            }

            fn from_stored(stored: Self::Stored) -> Self {
                match stored {
                    $(stored::$name::$stored_variant $({ $($stored_field),+ })? => {
                        Self::$variant $({ $($field: Mapping::from_stored($stored_field)),+ })?
                    })+
                }
            }
        }
    };
}

/// Declares types whose JSON is a number or a string that no Rust identifier determines.
macro_rules! map_scalars {
    ($($name:ty),+ $(,)?) => {
        $(impl Mapping for $name {
            type Stored = Self;

            fn to_stored(&self) -> Self {
                Clone::clone(self)
            }

            fn from_stored(stored: Self) -> Self {
                stored
            }
        })+
    };
}

map_struct! {
    Worker {
        profile: profile,
        worktree: worktree,
        dispatch: dispatch,
        pane: pane,
        epoch_pane_id: epoch_pane_id,
        first_prompt: first_prompt,
        is_archived: archived,
        status_changed_at_ms: status_changed_at,
        revision: revision,
    }
}
map_struct! {
    Worktree {
        name: name,
        root: root,
        git_dir: git_dir,
        subdirectory: subdirectory,
        branch: branch,
        start: start,
        is_in_use: in_use,
    }
}
map_struct! { Snapshot { head: head, index: index, work: work } }
map_struct! {
    AgentOptions {
        agent: agent,
        model: model,
        effort: effort,
        permission_mode: permission_mode,
        trust: trust,
        arguments: arguments,
    }
}
map_enum! { FirstPromptState { Pending: Pending, Received: Received, Notified: Notified } }

map_struct! {
    Dispatch {
        id: id,
        task: task,
        run: run,
        label: label,
        state: state,
        binding: binding,
        queue: queue,
        open_questions: open_questions,
        heartbeat: heartbeat,
        leftover_processes: leftover_processes,
    }
}
map_enum! {
    DispatchState {
        Starting: Starting,
        StartUnknown: StartUnknown,
        Running: Running,
        Reported: Reported { outcome: outcome },
        Succeeded: Succeeded,
        Failed: Failed,
        Stopped: Stopped,
        StopUnknown: StopUnknown,
        Abandoned: Abandoned { is_reported: reported },
    }
}
map_enum! { Outcome { Succeeded: Succeeded, Failed: Failed } }
map_struct! { Heartbeat { at: at, phase: phase } }
map_struct! { SessionBinding { launch_session_id: launch_session_id, segments: segments } }
map_struct! { Segment { session_id: session_id, path: path, extent: extent } }
map_struct! { Extent { start: start, end: end } }

map_struct! {
    InputQueue {
        waiting: waiting,
        turn: turn,
        last_turn_end: last_turn_end,
        completion_count: completion_count,
        pane: pane,
    }
}
map_struct! {
    QueuedInput {
        id: id,
        origin: origin,
        requires_reply: requires_reply,
        is_interrupt: interrupt,
        question: question,
    }
}
map_struct! {
    Turn {
        input: input,
        stage: stage,
        is_reply_due: reply_due,
        is_reported: reported,
        final_message: final_message,
    }
}
map_enum! {
    DeliveryStage {
        Typing: Typing { ack_timeout_ms: ack_timeout_ms },
        Sent: Sent { ack_deadline_ms: ack_deadline },
        Acknowledged: Acknowledged,
        Ended: Ended { end: end, hold_until_ms: hold_until },
    }
}
map_enum! {
    TurnEnd { Answered: Answered, Reported: Reported, Interrupted: Interrupted, Error: Error }
}
map_struct! {
    PaneInputState {
        has_acknowledged_input: input_acknowledged,
        is_user_typing: user_typing,
        is_composer_dirty: composer_dirty,
        escaped_input: escaped_input,
        unconfirmed_input: unconfirmed_input,
        is_turn_active: turn_active,
        has_session_hooks: session_hooks,
        background_commands: background_commands,
    }
}

map_struct! {
    Pane {
        id: id,
        state: state,
        activity: activity,
        last_event_number: last_event_number,
        first_line_number: first_line_number,
        is_resumed: resumed,
        is_trust_attempted: trust_attempted,
        has_hook_event: hook_received,
        is_dialog_notified: dialog_notified,
        suspended_at_ms: suspended_at,
    }
}
map_enum! {
    PaneState {
        Opening: Opening,
        Running: Running { processes: processes },
        Stopping: Stopping {
            processes: processes,
            reason: reason,
            is_resume_requested: resume_requested,
        },
        Exited: Exited { exit: exit, is_resume_requested: resume_requested },
        Closed: Closed { exit: exit, resume: resume },
        Superseded: Superseded { exit: exit },
    }
}
map_struct! { PaneProcesses { host: host, program: program } }
map_struct! { ProcessId { pid: pid, started: started } }
map_struct! { PaneExit { reason: reason, stop_reason: stop_reason, processes: processes } }
map_enum! { ExitReason { Exited: Exited { code: code }, Lost: Lost, Reassigned: Reassigned } }
map_enum! { StopReason { StopByHome: StopByHome, StopByUser: StopByUser, Release: Release } }
map_struct! { ResumeStatus { is_requested: requested, is_suspended: suspended, error: error } }
map_struct! {
    Activity {
        state: state,
        detail: detail,
        dialogs: dialogs,
        running_tools: running_tools,
        orca_call_ids: orca_call_ids,
        has_status_reports: status_reports,
    }
}
map_struct! { Dialog { part: part, detail: detail } }
map_struct! { ToolUse { id: id, name: name, detail: detail } }

map_scalars! { bool, i32, i64, u32, u64, String, PathBuf }
map_scalars! { DispatchId, InputId, MessageId, Name, Oid, PaneId, RunId, TaskId }
map_scalars! { Agent, AgentState, Origin, PermissionMode }

/// The policy is not stored: it is derived from the role.
impl Mapping for Arc<Profile> {
    type Stored = stored::Profile;

    fn to_stored(&self) -> Self::Stored {
        let Profile { terminal, home, agent, options, role, working_directory, policy: _ } =
            &**self;
        stored::Profile {
            terminal: terminal.clone(),
            home: home.peer_id(),
            agent: agent.clone(),
            options: options.to_stored(),
            role: role.to_stored(),
            working_directory: working_directory.clone(),
        }
    }

    fn from_stored(stored: Self::Stored) -> Self {
        Self::new(Profile::new(
            stored.terminal,
            stored.home.into(),
            stored.agent,
            Mapping::from_stored(stored.options),
            Mapping::from_stored(stored.role),
            stored.working_directory,
        ))
    }
}

impl Mapping for Role {
    type Stored = stored::Role;

    fn to_stored(&self) -> Self::Stored {
        match self.clone() {
            Self::Task => stored::Role::Task,
            Self::Lead => stored::Role::Lead,
            Self::Member(Membership { team, lead, role, idle_ms }) => stored::Role::Member {
                team,
                lead_session_id: lead,
                title: role,
                idle_timeout_ms: idle_ms,
            },
        }
    }

    fn from_stored(stored: Self::Stored) -> Self {
        match stored {
            stored::Role::Task => Self::Task,
            stored::Role::Lead => Self::Lead,
            stored::Role::Member { team, lead_session_id, title, idle_timeout_ms } => {
                Self::Member(Membership {
                    team,
                    lead: lead_session_id,
                    role: title,
                    idle_ms: idle_timeout_ms,
                })
            }
        }
    }
}

impl<T: Mapping> Mapping for Option<T> {
    type Stored = Option<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.as_ref().map(T::to_stored)
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.map(T::from_stored)
    }
}

impl<T: Mapping> Mapping for Vec<T> {
    type Stored = Vec<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(T::from_stored).collect()
    }
}

impl<T: Mapping> Mapping for VecDeque<T> {
    type Stored = Vec<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(T::from_stored).collect()
    }
}

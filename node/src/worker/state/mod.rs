//! A worker's state machine. It is pure: it reads no clock, randomness, file or database.
//!
//! [`Worker::handle`] is the only way to change a worker. It takes an [`Event`] and the time, and
//! returns the next state with the [`Effect`]s to store in the same transaction.
//! [`get_next_action`] tells the supervisor which I/O is due.

mod action;
mod activity;
mod dispatch;
mod effect;
mod event;
mod input_queue;
mod pane;
mod policy;
mod profile;
mod session_binding;
pub mod status;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod transitions;
mod turn;
mod worktree;

use std::path::Path;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{InputId, PaneId};
use orca_protocol::methods::role::Origin;
use orca_protocol::status::AgentState;
use orca_transcript::Redactor;

use crate::tools::instructions;
pub use action::{Action, get_next_action, get_next_delivery_step};
pub use activity::{Activity, Dialog};
pub use dispatch::{Assignment, Dispatch, DispatchState};
pub use effect::Effect;
pub use event::{Event, PaneLaunch, Reassignment};
pub use input_queue::{DeliveryStep, InputQueue};
pub use pane::{ExitReason, Pane, PaneExit, PaneProcesses, PaneState, ResumeStatus, StopReason};
pub use policy::{MailRecipient, Policy, Retention};
pub use profile::Profile;
pub use session_binding::{Segment, SessionBinding};
pub use transitions::{MAX_QUEUED_INPUTS, Transition};
pub use turn::{DeliveryStage, KeyPurpose, PaneInputState, QueuedInput, Turn, TurnEnd};
pub use worktree::Worktree;

/// A worker with one of its Dispatches and its latest pane. The fields outside `dispatch` and
/// `pane` last as long as the worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Worker {
    pub profile: Arc<Profile>,
    pub worktree: Option<Worktree>,
    /// Replaced when the worker is reused.
    pub dispatch: Dispatch,
    /// Replaced when the worker is resumed.
    pub pane: Pane,
    /// The pane id that is hashed into cursors. A resume after [`ExitReason::Lost`] replaces it,
    /// which invalidates older cursors.
    pub epoch_pane_id: PaneId,
    pub first_prompt: FirstPromptState,
    /// True once the worker's team has archived it.
    pub is_archived: bool,
    /// When its turn status last changed or its pane opened.
    pub status_changed_at_ms: i64,
    /// Increases with each change. It follows the clock, so that after a restart it exceeds the
    /// revisions that were published but never stored.
    pub revision: i64,
}

impl Worker {
    /// Returns a worker whose first pane is opening. Its first event is [`Event::Launch`].
    pub fn new(
        profile: Profile,
        assignment: Assignment,
        worktree: Option<Worktree>,
        pane_id: PaneId,
        now: i64,
    ) -> Self {
        let agent_state =
            if profile.agent.is_some() { AgentState::Starting } else { AgentState::Unknown };
        Self {
            profile: Arc::new(profile),
            worktree,
            dispatch: Dispatch::new(assignment),
            pane: Pane::new(pane_id.clone(), agent_state),
            epoch_pane_id: pane_id,
            first_prompt: FirstPromptState::Pending,
            is_archived: false,
            status_changed_at_ms: now,
            revision: 0,
        }
    }

    /// Returns the state and the effects that follow from `event`. An error refuses the event.
    pub fn handle(&self, event: Event, now: i64) -> Result<Transition> {
        transitions::apply_event(self, event, now)
    }

    pub fn is_agent(&self) -> bool {
        self.profile.agent.is_some()
    }

    /// Returns true if something is still to happen without a further request.
    pub fn needs_supervisor(&self) -> bool {
        !self.pane.state.is_finalized() || self.needs_resume()
    }

    pub fn needs_resume(&self) -> bool {
        let PaneState::Closed { resume, .. } = &self.pane.state else { return false };
        let has_input = !resume.is_suspended && !self.dispatch.queue.waiting.is_empty();
        self.is_agent() && (resume.is_requested || has_input)
    }

    /// Returns true if the open dialog is the one that `--trust` answers.
    pub fn should_accept_trust_dialog(&self) -> bool {
        let activity = &self.pane.activity;
        let is_trust_dialog = |detail| self.profile.get_adapter().is_trust_dialog(detail);
        self.profile.options.trust
            && !self.pane.is_trust_attempted
            && activity.get_state() == AgentState::Blocked
            && activity.get_detail().is_some_and(is_trust_dialog)
    }

    pub fn new_input(&self, id: InputId, origin: Origin) -> QueuedInput {
        let requires_reply = self.profile.policy.reply_rule.requires_reply(&origin);
        QueuedInput { id, origin, requires_reply, is_interrupt: false, question: None }
    }

    /// Returns the input that carries the Dispatch's Task.
    pub fn new_task_input(&self) -> QueuedInput {
        self.new_input(InputId::for_first_input(&self.dispatch.id), Origin::Lead)
    }

    /// Returns the prompt that the agent gets for `input`, whose text is `text`.
    pub fn format_prompt(&self, input: &QueuedInput, text: String) -> String {
        if input.question.is_some() {
            format!("The answer to your question:\n{text}")
        } else if self.profile.policy.labels_lead_inputs && input.origin == Origin::Lead {
            instructions::from_lead(&text, &self.dispatch.id)
        } else {
            text
        }
    }

    /// Returns the name of the file that holds the terminal's output once the pane has exited.
    pub fn get_screen_file_name(&self) -> &str {
        match self.pane.state.get_exit_reason() {
            Some(ExitReason::Reassigned) => self.dispatch.id.as_str(),
            _ => self.pane.id.as_str(),
        }
    }

    /// Returns a redactor that also removes the paths of the Dispatch's transcripts.
    pub fn build_redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        for segment in &self.dispatch.binding.segments {
            redactor.add_private_path(
                Path::new(&segment.path),
                Path::new(&self.profile.working_directory),
            );
        }
        redactor
    }

    /// Fails with `no_worktree` if the worker runs in a plain directory.
    pub fn require_worktree(&self) -> Result<&Worktree> {
        self.worktree.as_ref().ok_or_else(|| {
            let message = format!(
                "{} has no worktree of its own: it works in {}.",
                self.dispatch.label, self.profile.working_directory
            );
            Error::new(ErrorCode::NoWorktree, message).with_next_step(
                "Use git in that directory. A worker gets a worktree with --on, --repo, --base or --worktree new-child.",
            )
        })
    }

    /// Returns true if the policy allows `orca prune` to delete this Dispatch.
    pub fn is_prunable(&self) -> bool {
        let is_retained = match self.profile.policy.retention {
            Retention::UntilFinal => false,
            Retention::UntilArchived => !self.is_archived,
            Retention::Permanent => true,
        };
        !is_retained && self.dispatch.state.is_final()
    }
}

/// The progress of the first prompt, for a worker whose policy reports it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstPromptState {
    Pending,
    /// Its hook has arrived.
    Received,
    /// The Run home has been told that the transcript has it.
    Notified,
}

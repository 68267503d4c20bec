//! The tools that close and open a member's pane.

use std::sync::Arc;

use orca_protocol::methods::role::TurnStatus;
use orca_protocol::methods::team::{ResumeWorker, SuspendWorker};

use super::context::ToolContext;
use super::directory::{MemberDirectory, MemberParameter, address_request};
use crate::run_home::dispatches::WorkerProxy;
use crate::run_home::mail::SendService;
use crate::store::{Store, teams};
use crate::tools::definitions::{IdleWorker, InstructionOutput, SwitchFocus, SwitchFocusOutput};
use crate::tools::{ToolError, ToolErrorCode, ToolResult};

pub(super) struct ControlService {
    pub store: Store,
    pub directory: Arc<MemberDirectory>,
    pub proxy: Arc<WorkerProxy>,
    pub sends: Arc<SendService>,
}

impl ControlService {
    pub async fn suspend_worker(
        &self,
        context: &ToolContext,
        parameters: IdleWorker,
    ) -> ToolResult<InstructionOutput> {
        let (member, dispatch) =
            self.directory.resolve_member(context, &parameters.worker_id).await?;
        let turn_status = self.directory.refresh_session(dispatch).await.get_turn_status();
        let request = address_request(&member.dispatch, SuspendWorker { seen: None });
        let was_suspended = self.proxy.forward(request).await?;
        if !was_suspended {
            let message = "It is idle and has no process, so there is nothing to do.";
            return Err(ToolError::new(ToolErrorCode::AlreadyIdle, message));
        }
        let turn_note = match turn_status {
            TurnStatus::Running => "Its turn was stopped, and gets no report. ",
            _ => "",
        };
        let instruction = format!(
            "{turn_note}Its process is closed. Any message that waits or comes resumes it with its \
             history."
        );
        Ok(InstructionOutput { worker_id: member.worker_id(), instruction })
    }

    /// The focus changes even if the member cannot be resumed.
    pub async fn switch_focus(
        &self,
        context: &ToolContext,
        parameters: SwitchFocus,
    ) -> ToolResult<SwitchFocusOutput> {
        let name = &parameters.worker_id_or_label;
        let (member, dispatch) =
            self.directory.resolve_member_as(context, name, MemberParameter::IdOrLabel).await?;
        let worker_id = member.worker_id();
        self.store.write(move |db| teams::set_focus(db, &member.team, &member.dispatch)).await?;
        let _environment_guard =
            self.sends.cache_environment(&dispatch, context.get_environment()).await;
        let result = self.proxy.forward(address_request(&dispatch.dispatch, ResumeWorker)).await;
        let resume_error = result.err().map(|error| error.message);
        let instruction = match &resume_error {
            Some(error) => {
                format!("The user is shown this worker, but it could not be woken: {error}")
            }
            None => "The user is shown this worker.".to_owned(),
        };
        Ok(SwitchFocusOutput { worker_id, instruction, resume_error })
    }
}

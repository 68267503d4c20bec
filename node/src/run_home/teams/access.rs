//! Requires the user's approval before a member gets more rights than its lead has.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::ids::RunId;
use orca_protocol::methods::team::TeamSettings;
use orca_protocol::status::{Agent, PermissionMode};

use super::context::{LeadKind, ToolContext};
use super::project_digest::compute_digest;
use crate::agents::get_adapter;
use crate::run_home::approvals::{ApprovalService, Decision};
use crate::store::{Store, teams};
use crate::tools::{ToolError, ToolErrorCode, ToolResult};

pub(super) struct AccessPolicy {
    store: Store,
    approvals: Arc<ApprovalService>,
}

impl AccessPolicy {
    pub fn new(store: Store, approvals: Arc<ApprovalService>) -> Self {
        Self { store, approvals }
    }

    /// Succeeds if `settings` already grant full access, or the user approves it now.
    pub async fn authorize_full_access(
        &self,
        context: &ToolContext,
        settings: &TeamSettings,
    ) -> ToolResult<()> {
        if settings.permission_mode == PermissionMode::Bypass {
            return Ok(());
        }
        let question = format_persistent_question("workers with full access");
        self.require_approval(context, settings, question).await
    }

    /// Succeeds if the lead of `run` may create a member that runs `agent`.
    pub async fn authorize_agent(
        &self,
        context: &ToolContext,
        settings: &TeamSettings,
        run: &RunId,
        agent: &Agent,
    ) -> ToolResult<()> {
        if settings.permission_mode == PermissionMode::Bypass {
            return Ok(());
        }
        if !get_adapter(Some(agent)).always_has_full_access() {
            return self.authorize_project_settings(context, settings, run, agent).await;
        }
        if !settings.pi_allowed {
            let question =
                format_persistent_question("Pi workers, which have no sandbox and no approvals");
            self.require_approval(context, settings, question).await?;
            let allow_pi = |settings: &mut TeamSettings| settings.pi_allowed = true;
            self.store.write(move |db| teams::update_settings(db, allow_pi)).await?;
        }
        Ok(())
    }

    /// Asks the user if the files that `agent` would read have changed since they were accepted.
    async fn authorize_project_settings(
        &self,
        context: &ToolContext,
        settings: &TeamSettings,
        run: &RunId,
        agent: &Agent,
    ) -> ToolResult<()> {
        let lead_agent =
            context.lead.options.agent.as_ref().filter(|lead_agent| *lead_agent != agent);
        let (Some(lead_agent), Some(caller)) = (lead_agent, &context.lead.caller) else {
            return Ok(());
        };
        let digest =
            compute_digest(caller.working_directory.clone(), Some(lead_agent.clone())).await?;
        let is_accepted = self.store.read({
            let run = run.clone();
            let digest = digest.clone();
            move |db| teams::is_project_digest_accepted(db, &run, &digest)
        });
        if is_accepted.await? {
            return Ok(());
        }
        let question = format!(
            "The project's settings for {agent} have changed since the lead began, and can run any \
             command. Allow a worker that reads them?"
        );
        self.require_approval(context, settings, question).await?;
        let run = run.clone();
        Ok(self.store.write(move |db| teams::accept_project_digest(db, &run, &digest)).await?)
    }

    async fn require_approval(
        &self,
        context: &ToolContext,
        settings: &TeamSettings,
        question: String,
    ) -> ToolResult<()> {
        match context.lead.kind {
            LeadKind::User { has_confirmed: true } => return Ok(()),
            LeadKind::User { has_confirmed: false } => {
                return Err(ToolError::new(ToolErrorCode::ConfirmationNeeded, question));
            }
            LeadKind::Agent => {}
        }
        let caller = context.lead.caller.as_ref();
        let location = caller.map_or("another machine", |caller| &caller.working_directory);
        let question = format!("A lead in {location} asks. {question}");
        let timeout = Duration::from_millis(settings.confirm_ms.into());
        match context
            .run_while_connected(self.approvals.request_approval(question, timeout))
            .await?
        {
            Decision::Approved => Ok(()),
            Decision::Denied => {
                let message = "The user said no, and nothing was changed.";
                Err(ToolError::new(ToolErrorCode::UserCancelled, message)
                    .with_next_step("Go on without full access."))
            }
            Decision::TimedOut => {
                let message = "The user did not answer, and nothing was changed.";
                Err(ToolError::new(ToolErrorCode::ConfirmTimeout, message).with_next_step(
                    "Ask them to run `orca team confirm` in another terminal, and call again.",
                ))
            }
        }
    }
}

/// `subject` completes "Allow …?".
fn format_persistent_question(subject: &str) -> String {
    format!(
        "Allow {subject}? They can do all that you can on their machines, without asking. This \
         holds for every team of this node, until `orca team settings --revoke`."
    )
}

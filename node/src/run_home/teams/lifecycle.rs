//! Starts and ends teams, and archives members.

use std::collections::HashSet;
use std::sync::Arc;

use orca_protocol::ids::RunId;
use orca_protocol::status::PermissionMode;
use rusqlite::Connection;
use tokio::task::JoinSet;

use super::access::AccessPolicy;
use super::context::ToolContext;
use super::digests::{new_end_team_request, new_start_team_request};
use super::directory::MemberDirectory;
use super::settings::SettingsService;
use super::transactions;
use crate::rpc::NodeRef;
use crate::run_home::dispatches::WorkerProxy;
use crate::run_home::runs::find_or_create_run;
use crate::store::dispatches::DispatchRecord;
use crate::store::{Store, StoreResult, teams};
use crate::tools::definitions::{
    ArchiveWorker, EndTeamOutput, InstructionOutput, StartTeam, StartTeamOutput,
};
use crate::tools::{NextStep, ToolError, ToolErrorCode, ToolResult};

pub(super) struct LifecycleService {
    pub store: Store,
    pub settings: Arc<SettingsService>,
    pub access: Arc<AccessPolicy>,
    pub directory: Arc<MemberDirectory>,
    pub proxy: Arc<WorkerProxy>,
}

impl LifecycleService {
    pub async fn start_team(
        &self,
        context: &ToolContext,
        parameters: StartTeam,
    ) -> ToolResult<StartTeamOutput> {
        let mode = parameters.worker_permission_mode;
        let settings = self.settings.require_teams_enabled(context.lead.caller.as_ref()).await?;
        if mode == Some(PermissionMode::Bypass) {
            self.access.authorize_full_access(context, &settings).await?;
        }
        let request = new_start_team_request(context.request_id.clone(), mode.as_ref());
        let coordinator = context.lead.coordinator.clone();
        let start = move |db: &Connection| {
            if let Some(output) = request.find_receipt(db)? {
                return Ok(Some(output));
            }
            let output = start_or_update_team(db, find_or_create_run(db, &coordinator)?, mode)?;
            if let Some(output) = &output {
                request.save_receipt(db, output, false)?;
            }
            Ok(output)
        };
        self.store.write(start).await?.ok_or_else(|| {
            ToolError::new(ToolErrorCode::AlreadyEnabled, "You already lead a team.")
                .with_next_step(NextStep::UseExistingTeam)
        })
    }

    pub async fn end_team(&self, context: &ToolContext) -> ToolResult<EndTeamOutput> {
        let no_team = || {
            ToolError::new(
                ToolErrorCode::NotEnabled,
                "You lead no team, so there is nothing to end.",
            )
        };
        let run = context.run.clone().ok_or_else(no_team)?;
        let request = new_end_team_request(context.request_id.clone());
        let end = move |db: &Connection| {
            if request.find_receipt::<HashSet<NodeRef>>(db)?.is_none() {
                let Some(team) = teams::find_active(db, &run)? else { return Ok(None) };
                request.save_receipt(db, &transactions::end_team(db, &team)?, false)?;
            }
            teams::list_dispatches_with_pending_items(db, &run).map(Some)
        };
        let recipients = self.store.write(end).await?.ok_or_else(no_team)?;
        let warning = self.wait_for_acknowledgements(recipients).await;
        Ok(EndTeamOutput {
            instruction: join_sentences([
                Some("The team has ended."),
                warning,
                Some("Go on by yourself."),
            ]),
            warning: warning.map(str::to_owned),
        })
    }

    pub async fn archive_worker(
        &self,
        context: &ToolContext,
        parameters: ArchiveWorker,
    ) -> ToolResult<InstructionOutput> {
        let (member, dispatch) =
            self.directory.resolve_member(context, &parameters.worker_id).await?;
        let archive =
            move |db: &Connection| transactions::archive_member(db, &dispatch).map(|()| dispatch);
        let dispatch = self.store.write(archive).await?;
        let warning = self.wait_for_acknowledgements(vec![dispatch]).await;
        let instruction =
            join_sentences([Some("It is archived, and its slot and label are free."), warning]);
        Ok(InstructionOutput { worker_id: member.worker_id(), instruction })
    }

    /// Waits for the outbox items of all `recipients` concurrently. Returns a warning if any of
    /// them is still pending.
    async fn wait_for_acknowledgements(
        &self,
        recipients: Vec<DispatchRecord>,
    ) -> Option<&'static str> {
        let mut flushes = JoinSet::new();
        for recipient in recipients {
            let proxy = self.proxy.clone();
            flushes.spawn(async move { proxy.flush(recipient.node, &recipient.dispatch).await });
        }
        let is_pending = flushes.join_all().await.iter().any(Result::is_err);
        is_pending.then_some("A node has not answered yet; its workers stop as soon as it does.")
    }
}

/// Returns `None` if `run` already has a team and there is no `mode` to apply.
fn start_or_update_team(
    db: &Connection,
    run: RunId,
    mode: Option<PermissionMode>,
) -> StoreResult<Option<StartTeamOutput>> {
    let active_team = teams::find_active(db, &run)?;
    let reused = active_team.is_some();
    if reused && mode.is_none() {
        return Ok(None);
    }
    let team = active_team.map_or_else(|| transactions::insert_team(db, run), Ok)?;
    let settings = teams::update_settings(db, |settings| {
        if let Some(mode) = mode {
            settings.permission_mode = mode;
        }
    })?;
    Ok(Some(StartTeamOutput {
        team_id: team.id,
        worker_permission_mode: settings.permission_mode,
        reused,
    }))
}

fn join_sentences<const N: usize>(sentences: [Option<&str>; N]) -> String {
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

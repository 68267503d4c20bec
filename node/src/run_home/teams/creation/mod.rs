//! Creates members, singly or in a batch.

mod batch;
mod receipt;
mod spec;

use std::sync::Arc;

use orca_protocol::ids::{RunId, WorkerId};
use orca_protocol::methods::client::{StartReceipt, TaskToStart, WorkerStart};
use orca_protocol::methods::code::WorkspaceRequest;
use orca_protocol::methods::role::Membership;
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::worker::Workload;
use rusqlite::Connection;

use super::access::AccessPolicy;
use super::context::ToolContext;
use super::directory::{MemberDirectory, MemberParameter};
use super::reports::send_deferred_tasks;
use super::settings::SettingsService;
use super::start_role::{NewMember, StartRole};
use super::transactions::{archive_member, format_lead_session_id, insert_team};
use crate::rpc::NodeClient;
use crate::run_home::dispatches::{StartService, get_dispatch_by_id};
use crate::run_home::runs::find_or_create_run;
use crate::store::teams::{self, MemberRecord, Team, TeamOutcome, UnsentTask};
use crate::store::{Store, StoreResult, requests};
use crate::tools::definitions::{
    CreateWorker, CreateWorkerOutput, CreateWorkers, CreateWorkersOutput, FirstTaskStatus,
    TeamCapacity,
};
use crate::tools::{ErrorDetails, NextStep, ToolError, ToolErrorCode, ToolResult, instructions};
use batch::{BatchReport, parse_batch};
use receipt::{format_start_hint, get_first_task_status};
use spec::MemberSpec;

pub(super) struct CreationService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub settings: Arc<SettingsService>,
    pub access: Arc<AccessPolicy>,
    pub directory: Arc<MemberDirectory>,
    pub starts: Arc<StartService>,
}

impl CreationService {
    pub async fn create_worker(
        &self,
        context: &ToolContext,
        parameters: CreateWorker,
    ) -> ToolResult<CreateWorkerOutput> {
        let spec = MemberSpec::parse(parameters)?;
        if context.is_user() && context.team.is_none() {
            return self.create_first_member(context, &spec).await;
        }
        self.create_member(context, &spec, context.request_id.clone()).await
    }

    /// Stops before the next worker if the caller disconnects.
    pub async fn create_workers(
        &self,
        context: &ToolContext,
        parameters: CreateWorkers,
    ) -> ToolResult<CreateWorkersOutput> {
        let mut report = BatchReport::default();
        for (index, spec) in parse_batch(parameters.workers)?.iter().enumerate() {
            context.require_connected().await?;
            if report.is_stopped() {
                report.add_skipped(spec);
            } else {
                let request_id = format!("{}-{index}", context.request_id);
                report.add_result(spec, self.create_member(context, spec, request_id).await);
            }
        }
        let capacity = match &context.team {
            Some(team) => {
                Some(self.get_capacity(team, self.settings.get_settings().await?.hard_limit).await?)
            }
            None => None,
        };
        report.finish(capacity)
    }

    /// Starts a team for a user's first member, and ends it if the member is not created.
    async fn create_first_member(
        &self,
        context: &ToolContext,
        spec: &MemberSpec,
    ) -> ToolResult<CreateWorkerOutput> {
        self.settings.require_teams_enabled(context.lead.caller.as_ref()).await?;
        let coordinator = context.lead.coordinator.clone();
        let start_team = move |db: &Connection| {
            let run = find_or_create_run(db, &coordinator)?;
            teams::find_active(db, &run)?.map_or_else(|| insert_team(db, run), Ok)
        };
        let team = self.store.write(start_team).await?;
        let context = ToolContext {
            run: Some(team.run.clone()),
            team: Some(team.clone()),
            ..context.clone()
        };
        let result = self.create_member(&context, spec, context.request_id.clone()).await;
        if result.is_err() {
            let end_if_empty = move |db: &Connection| match teams::count_members(db, &team.id)? {
                0 => teams::mark_ended(db, &team.id, TeamOutcome::Failed),
                _ => Ok(()),
            };
            self.store.write(end_if_empty).await?;
        }
        result
    }

    async fn create_member(
        &self,
        context: &ToolContext,
        spec: &MemberSpec,
        request_id: String,
    ) -> ToolResult<CreateWorkerOutput> {
        let team = context.team.as_ref().ok_or_else(|| {
            ToolError::new(ToolErrorCode::NotFound, "You have no team.")
                .with_next_step(NextStep::StartTeam)
        })?;
        let agent = &spec.parameters.agent;
        let settings = self.settings.require_teams_enabled(context.lead.caller.as_ref()).await?;
        let options =
            spec.build_agent_options(&context.lead.options, settings.permission_mode.clone())?;
        let workspace = self.resolve_workspace(context, spec).await?;
        self.access.authorize_agent(context, &settings, &team.run, &agent.0).await?;
        let previous_count = self.count_previous_members(context, &request_id).await?;
        let plan = self.plan_first_task(context, &team.run, spec).await?;

        let member = NewMember {
            membership: Membership {
                team: team.id.clone(),
                lead: plan.lead_session_id,
                role: spec.role.clone(),
                idle_ms: settings.idle_ms,
            },
            record: MemberRecord {
                label: spec.label.to_string(),
                role: spec.role.clone(),
                agent: agent.0.clone(),
                model: options.model.clone(),
                effort: options.effort.clone(),
                unsent_task: plan.deferred_task.clone().map(UnsentTask::Deferred),
                last_sent_at_ms: None,
            },
            hard_limit: settings.hard_limit,
        };
        let start = WorkerStart {
            coordinator: context.lead.coordinator.clone(),
            on: spec.parameters.node.clone(),
            label: Some(spec.label.clone()),
            workload: Workload::Agent { prompt: plan.prompt.clone().unwrap_or_default(), options },
            workspace,
            task: TaskToStart::New(Default::default()),
            caller: context.lead.caller.clone(),
            timeout_ms: START_TIMEOUT_MS,
        };
        let result =
            self.launch_member(member, Idempotent { request: request_id, method: start }).await;
        let capacity = self.get_capacity(team, settings.hard_limit).await?;
        let receipt = result.map_err(|error| add_refusal_details(error, &capacity))?;

        let first_task = match plan.deferred_task {
            Some(_) => Some(FirstTaskStatus { deferred: true, ..FirstTaskStatus::default() }),
            None => plan.prompt.map(|_| get_first_task_status(&receipt)),
        };
        let is_over_soft_limit = previous_count >= settings.soft_limit as usize;
        Ok(CreateWorkerOutput {
            hint: format_start_hint(&receipt),
            worker_id: WorkerId::from_dispatch(&receipt.dispatch_id),
            worker_session_id: receipt.dispatch_id,
            label: spec.label.to_string(),
            role: spec.role.clone(),
            agent: agent.clone(),
            node: receipt.node,
            working_dir: receipt.workspace,
            limit: capacity,
            warning: is_over_soft_limit.then_some(ToolErrorCode::WorkerLimitSoftExceeded),
            first_task,
        })
    }

    async fn resolve_workspace(
        &self,
        context: &ToolContext,
        spec: &MemberSpec,
    ) -> ToolResult<WorkspaceRequest> {
        let node =
            spec.parameters.node.as_deref().map(|name| self.nodes.resolve(name)).transpose()?;
        let mut base_worker = None;
        if let Some(name) = &spec.parameters.base {
            let (member, _) =
                self.directory.resolve_member_as(context, name, MemberParameter::IdOrLabel).await?;
            base_worker = Some(member.dispatch);
        }
        spec.build_workspace_request(node.is_some_and(|node| !node.is_local()), base_worker)
    }

    /// Frees the slots of failed launches and counts the rest. Returns 0 for a repeated request,
    /// because the launch that it is about to finish could be among the failed ones.
    async fn count_previous_members(
        &self,
        context: &ToolContext,
        request_id: &str,
    ) -> ToolResult<usize> {
        let request_id = request_id.to_owned();
        if self.store.read(move |db| requests::find_by_id(db, &request_id)).await?.is_some() {
            return Ok(0);
        }
        Ok(self.directory.refresh_members(context).await?.len())
    }

    /// A user's task may refer to the lead's conversation, so it is deferred until there is one.
    async fn plan_first_task(
        &self,
        context: &ToolContext,
        run: &RunId,
        spec: &MemberSpec,
    ) -> ToolResult<FirstTaskPlan> {
        let lead_run = run.clone();
        let lead = self.store.read(move |db| teams::find_lead(db, &lead_run)).await?;
        let lead_session_id = format_lead_session_id(run, lead.as_ref());
        let task = spec.parameters.initial_task.clone();
        let Some(lead) = lead.filter(|_| context.is_user()) else {
            return Ok(FirstTaskPlan { lead_session_id, prompt: task, deferred_task: None });
        };
        let has_conversation = lead.worker.is_some_and(|worker| worker.turns.has_first_prompt);
        let mut prompt = task.map(|task| instructions::from_user(&task, &lead_session_id));
        let deferred_task = prompt.take_if(|_| !has_conversation);
        Ok(FirstTaskPlan { lead_session_id, prompt, deferred_task })
    }

    async fn launch_member(
        &self,
        member: NewMember,
        request: Idempotent<WorkerStart>,
    ) -> ToolResult<StartReceipt> {
        let receipt = self.starts.start(StartRole::Member(Box::new(member)), request).await?.result;
        Ok(self.store.write(move |db| apply_missed_changes(db, &receipt).map(|()| receipt)).await?)
    }

    async fn get_capacity(&self, team: &Team, hard_limit: u32) -> ToolResult<TeamCapacity> {
        let team = team.id.clone();
        let occupied_slots = self.store.read(move |db| teams::count_members(db, &team)).await?;
        let remaining_slots = hard_limit.saturating_sub(occupied_slots);
        Ok(TeamCapacity { hard_limit, occupied_slots, remaining_slots })
    }
}

/// At most one of `prompt` and `deferred_task` is set.
struct FirstTaskPlan {
    lead_session_id: String,
    /// Sent with the launch.
    prompt: Option<String>,
    deferred_task: Option<String>,
}

/// The member may have been archived, or its lead prompted, before its node had the worker.
fn apply_missed_changes(db: &Connection, receipt: &StartReceipt) -> StoreResult<()> {
    if teams::is_archived(db, &receipt.dispatch_id)? {
        archive_member(db, &get_dispatch_by_id(db, &receipt.dispatch_id)?)
    } else {
        send_deferred_tasks(db, &receipt.run_id)
    }
}

/// Adds what a refusal by [`StartRole`], which is a protocol error, has no field for.
fn add_refusal_details(error: ToolError, capacity: &TeamCapacity) -> ToolError {
    match error.code {
        ToolErrorCode::NotFound => error.with_next_step(NextStep::StartNewTeam),
        ToolErrorCode::WorkerCreationInProgress => error.with_next_step(NextStep::ListWorkers),
        ToolErrorCode::WorkerLimitHardExceeded => {
            error.with_details(ErrorDetails::Capacity { limit: capacity.clone() })
        }
        _ => error,
    }
}

/// A batch of 32 starts then fits in the ten minutes that agents allow a tool call.
const START_TIMEOUT_MS: u32 = 15_000;

//! The tools that describe a whole team.

use std::collections::BTreeSet;
use std::sync::Arc;

use orca_protocol::methods::client::MemberView;
use orca_protocol::methods::code::Repositories;
use orca_protocol::status::Agent;
use tokio::task::JoinSet;

use super::context::ToolContext;
use super::directory::MemberDirectory;
use super::session::SessionSnapshot;
use super::settings::SettingsService;
use super::transactions::format_lead_session_id;
use crate::rpc::{NodeClient, NodeRef};
use crate::store::Store;
use crate::store::teams::{self, Member, UnsentTask};
use crate::tools::ToolResult;
use crate::tools::definitions::{
    AgentName, ListAvailableModels, ListModelsOutput, ListWorkersOutput, ModelInfo, NodeInfo,
    TeamInfo, WorkerInfo, WorkerSummary, WorkspaceInfoOutput,
};

pub(super) struct OverviewService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub settings: Arc<SettingsService>,
    pub directory: Arc<MemberDirectory>,
}

impl OverviewService {
    pub async fn list_workers(&self, context: &ToolContext) -> ToolResult<ListWorkersOutput> {
        let members = self.directory.refresh_members(context).await?.into_iter();
        let workers: Vec<_> =
            members.map(|(member, session)| to_summary(context, member, session)).collect();
        Ok(ListWorkersOutput { count: workers.len(), workers })
    }

    pub async fn get_workspace_info(
        &self,
        context: &ToolContext,
    ) -> ToolResult<WorkspaceInfoOutput> {
        let members = self.directory.refresh_members(context).await?.into_iter();
        let workers: Vec<_> =
            members.map(|(member, session)| to_info(context, member, session)).collect();
        let settings = self.settings.require_teams_enabled(context.lead.caller.as_ref()).await;
        Ok(WorkspaceInfoOutput {
            workflow: self.get_team_info(context).await?,
            teams_enabled: settings.is_ok(),
            ui_capacity: 1,
            worker_count: workers.len(),
            workers,
            nodes: self.list_nodes().await,
        })
    }

    /// `context` is `None` for a caller that is not a lead, which gets empty lists.
    pub async fn list_models(
        &self,
        context: Option<&ToolContext>,
        parameters: ListAvailableModels,
    ) -> ToolResult<ListModelsOutput> {
        let mut models = Vec::new();
        if let Some(context) = context {
            for (member, _) in self.directory.refresh_members(context).await? {
                models.extend(member.record.model.map(|model| (member.record.agent, model)));
            }
            let options = &context.lead.options;
            models.extend(options.agent.clone().zip(options.model.clone()));
        }
        if let Some(AgentName(selected)) = parameters.agent {
            models.retain(|(agent, _)| *agent == selected);
        }
        let list_for_agent = |selected: Agent| {
            let models = models.iter().filter(|(agent, _)| *agent == selected);
            let ids: BTreeSet<_> = models.map(|(_, id)| id.as_str()).collect();
            ids.into_iter().map(to_model_info).collect()
        };
        Ok(ListModelsOutput::new(list_for_agent))
    }

    async fn get_team_info(&self, context: &ToolContext) -> ToolResult<Option<TeamInfo>> {
        let Some(team) = &context.team else { return Ok(None) };
        let run = team.run.clone();
        let lead = self.store.read(move |db| teams::find_lead(db, &run)).await?;
        Ok(Some(TeamInfo {
            workflow_id: team.id.clone(),
            lead_session_id: format_lead_session_id(&team.run, lead.as_ref()),
            status: "active".to_owned(),
        }))
    }

    /// Returns the nodes sorted by name.
    async fn list_nodes(&self) -> Vec<NodeInfo> {
        let mut queries = JoinSet::new();
        for node in self.nodes.list_members().await {
            queries.spawn(get_node_info(self.nodes.clone(), node));
        }
        let mut nodes = queries.join_all().await;
        nodes.sort_by(|left, right| left.name.cmp(&right.name));
        nodes
    }
}

/// A node that does not respond is listed without repositories.
async fn get_node_info(nodes: Arc<dyn NodeClient>, node: MemberView) -> NodeInfo {
    let mut repositories = Vec::new();
    if node.reachable {
        let target = if node.is_self { NodeRef::Local } else { NodeRef::Peer(node.id) };
        repositories = nodes.call(target, &Repositories::List, 0).await.unwrap_or_default();
    }
    NodeInfo {
        name: node.name,
        os: node.os,
        yours: node.is_self,
        reachable: node.reachable,
        repos: repositories.into_iter().map(|repository| repository.name).collect(),
    }
}

fn to_summary(context: &ToolContext, member: Member, session: SessionSnapshot) -> WorkerSummary {
    let first_task = member.record.unsent_task.as_ref().map(|task| match task {
        UnsentTask::Deferred(_) => "waits for the lead's first prompt",
        UnsentTask::Dropped => "not sent: the lead ended before its first prompt",
    });
    WorkerSummary {
        worker_id: member.worker_id(),
        focused: is_focused(context, &member),
        session_id: member.dispatch,
        label: member.record.label,
        role: member.record.role,
        agent: AgentName(member.record.agent),
        model: member.record.model,
        effort: member.record.effort,
        status: session.get_turn_status(),
        session_status: session.get_state(),
        idle_since: session.worker().and_then(|worker| worker.turns.released_at),
        node: session.record.node_name,
        first_task: first_task.map(str::to_owned),
    }
}

fn to_info(context: &ToolContext, member: Member, session: SessionSnapshot) -> WorkerInfo {
    WorkerInfo {
        focused: is_focused(context, &member),
        label: member.record.label,
        role: member.record.role,
        agent_kind: AgentName(member.record.agent),
        model: member.record.model,
        effort: member.record.effort,
        status: session.to_worker_status(),
        queue: session.to_queue_summary(),
        working_dir: session.worker().map(|worker| worker.working_directory.clone()),
        node: session.record.node_name,
    }
}

fn to_model_info(id: &str) -> ModelInfo {
    ModelInfo {
        id: id.to_owned(),
        label: id.to_owned(),
        tier: "standard".to_owned(),
        providers: Vec::new(),
        default_provider_id: None,
    }
}

fn is_focused(context: &ToolContext, member: &Member) -> bool {
    context.team.as_ref().is_some_and(|team| team.focused.as_ref() == Some(&member.dispatch))
}

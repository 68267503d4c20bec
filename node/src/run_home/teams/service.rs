//! The entry point of the team methods.

use std::sync::Arc;

use orca_protocol::error::Result;
use orca_protocol::methods::role::Role;
use orca_protocol::methods::team::{Identify, Principal, QueryLead, TeamCall, TeamReply};

use super::access::AccessPolicy;
use super::context::ToolContext;
use super::control::ControlService;
use super::creation::CreationService;
use super::directory::MemberDirectory;
use super::lead_queries::LeadQueryService;
use super::leads::LeadService;
use super::lifecycle::LifecycleService;
use super::messages::MessageService;
use super::overview::OverviewService;
use super::results::ResultService;
use super::settings::SettingsService;
use super::transcript::TranscriptReader;
use crate::config::paths::Layout;
use crate::rpc::{NodeClient, NodeRef, RequestContext, Router};
use crate::run_home::approvals::ApprovalService;
use crate::run_home::dispatches::{ReadService, StartService, StatusService, WorkerProxy};
use crate::run_home::mail::{Inbox, SendService};
use crate::run_home::transfer::PullService;
use crate::store::Store;
use crate::tools::definitions::ListAvailableModels;
use crate::tools::{LeadCall, MemberCall, Tool, ToolError, ToolResult, reply};
use crate::util::runtime::BoxFuture;

pub struct TeamService {
    store: Store,
    nodes: Arc<dyn NodeClient>,
    settings: Arc<SettingsService>,
    leads: LeadService,
    lifecycle: LifecycleService,
    creation: CreationService,
    messages: MessageService,
    control: ControlService,
    overview: OverviewService,
    results: ResultService,
    lead_queries: LeadQueryService,
}

impl TeamService {
    pub fn new(dependencies: TeamDependencies) -> Self {
        let TeamDependencies {
            layout,
            store,
            nodes,
            approvals,
            proxy,
            statuses,
            starts,
            sends,
            reads,
            pulls,
            inbox,
        } = dependencies;
        let settings = Arc::new(SettingsService::new(store.clone(), layout));
        let access = Arc::new(AccessPolicy::new(store.clone(), approvals));
        let directory = Arc::new(MemberDirectory::new(store.clone(), statuses.clone()));
        let transcripts = TranscriptReader::new(reads.clone());
        Self {
            leads: LeadService {
                store: store.clone(),
                settings: settings.clone(),
                proxy: proxy.clone(),
                sends: sends.clone(),
                starts: starts.clone(),
                statuses,
            },
            lifecycle: LifecycleService {
                store: store.clone(),
                settings: settings.clone(),
                access: access.clone(),
                directory: directory.clone(),
                proxy: proxy.clone(),
            },
            creation: CreationService {
                store: store.clone(),
                nodes: nodes.clone(),
                settings: settings.clone(),
                access,
                directory: directory.clone(),
                starts,
            },
            messages: MessageService {
                store: store.clone(),
                directory: directory.clone(),
                proxy: proxy.clone(),
                sends: sends.clone(),
            },
            control: ControlService {
                store: store.clone(),
                directory: directory.clone(),
                proxy: proxy.clone(),
                sends,
            },
            overview: OverviewService {
                store: store.clone(),
                nodes: nodes.clone(),
                settings: settings.clone(),
                directory: directory.clone(),
            },
            lead_queries: LeadQueryService::new(
                store.clone(),
                directory.clone(),
                transcripts.clone(),
            ),
            results: ResultService { directory, transcripts, proxy, reads, pulls, inbox },
            store,
            nodes,
            settings,
        }
    }

    pub fn register_handlers(self: &Arc<Self>, router: &mut Router) {
        router.add(self, async |teams, connection, call| {
            Ok(teams.handle_call(connection, call).await)
        });
        router.add(self, async |teams, connection: RequestContext, query| {
            Ok(teams.lead_queries.handle_query(connection.caller, query).await)
        });
        router.add(self, async |teams, _, request| teams.leads.open_lead(request).await);
        router.add(self, async |teams, _, request| teams.settings.change_settings(request).await);
    }

    /// Fails if the team settings in config.toml conflict with the stored ones.
    pub async fn check_settings(&self) -> Result<()> {
        self.settings.get_settings().await.map(drop)
    }

    async fn handle_call(&self, connection: RequestContext, call: TeamCall) -> TeamReply {
        let tool_name = call.tool.clone();
        let result = if LeadCall::contains(&tool_name) {
            self.handle_lead_call(connection, call).await
        } else if MemberCall::contains(&tool_name) {
            self.forward_member_call(call).await
        } else {
            Err(ToolError::unknown_tool())
        };
        result.unwrap_or_else(|error| reply::encode_error(&tool_name, error))
    }

    async fn handle_lead_call(
        &self,
        connection: RequestContext,
        call: TeamCall,
    ) -> ToolResult<TeamReply> {
        let TeamCall { request, principal, tool, parameters } = call;
        let context =
            ToolContext::load(&self.store, &*self.nodes, connection, request, principal, &tool)
                .await;
        let call = LeadCall::parse(&tool, parameters.0);
        match (context, call) {
            (Ok(context), call) => Ok(self.run_lead_call(&context, call?).await),
            // The one tool that is open to every caller.
            (Err(_), Ok(LeadCall::ListAvailableModels(parameters))) => {
                Ok(run(*parameters, |parameters| self.overview.list_models(None, parameters)).await)
            }
            (Err(_), Err(error)) if tool == ListAvailableModels::NAME => Err(error),
            (Err(error), _) => Err(error),
        }
    }

    fn run_lead_call<'a>(
        &'a self,
        context: &'a ToolContext,
        call: LeadCall,
    ) -> BoxFuture<'a, TeamReply> {
        use LeadCall::*;
        let Self { lifecycle, creation, messages, control, overview, results, .. } = self;
        match call {
            StartTeam(call) => run(*call, |call| lifecycle.start_team(context, call)),
            EndTeam(call) => run(*call, |_| lifecycle.end_team(context)),
            ArchiveWorker(call) => run(*call, |call| lifecycle.archive_worker(context, call)),
            CreateWorker(call) => run(*call, |call| creation.create_worker(context, call)),
            CreateWorkers(call) => run(*call, |call| creation.create_workers(context, call)),
            SendToWorker(call) => run(*call, |call| messages.send_message(context, call)),
            InterruptWorker(call) => run(*call, |call| messages.interrupt_worker(context, call)),
            GetWorkerQueueStatus(call) => {
                run(*call, |call| messages.get_queue_status(context, call))
            }
            UpdateQueuedMessage(call) => run(*call, |call| messages.update_message(context, call)),
            CancelQueuedMessage(call) => run(*call, |call| messages.cancel_message(context, call)),
            MergeQueuedMessages(call) => run(*call, |call| messages.merge_messages(context, call)),
            IdleWorker(call) => run(*call, |call| control.suspend_worker(context, call)),
            SwitchFocus(call) => run(*call, |call| control.switch_focus(context, call)),
            ListWorkers(call) => run(*call, |_| overview.list_workers(context)),
            GetWorkspaceInfo(call) => run(*call, |_| overview.get_workspace_info(context)),
            ListAvailableModels(call) => {
                run(*call, |call| overview.list_models(Some(context), call))
            }
            WorkerStatus(call) => run(*call, |call| results.get_status(context, call)),
            ReadWorker(call) => run(*call, |call| results.read_worker(context, call)),
            DiffWorker(call) => run(*call, |call| results.diff_worker(context, call)),
            PullWorker(call) => run(*call, |call| results.pull_worker(context, call)),
            CheckInbox(call) => run(*call, |call| results.check_inbox(context, call)),
        }
    }

    /// Runs on the member's node, and passes the call to the member's Run home.
    async fn forward_member_call(&self, call: TeamCall) -> ToolResult<TeamReply> {
        let Principal::Pane(capability) = call.principal else {
            return Err(ToolError::not_a_member());
        };
        let pane = self.nodes.call(NodeRef::Local, &Identify { capability }, 0).await?;
        let Role::Member(_) = pane.role else { return Err(ToolError::not_a_member()) };
        let query =
            QueryLead { dispatch: pane.dispatch, tool: call.tool, parameters: call.parameters };
        Ok(self.nodes.call(pane.home.into(), &query, 0).await?)
    }
}

/// The parts of the Run home that teams are built on.
pub struct TeamDependencies {
    pub layout: Layout,
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub approvals: Arc<ApprovalService>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
    pub starts: Arc<StartService>,
    pub sends: Arc<SendService>,
    pub reads: Arc<ReadService>,
    pub pulls: Arc<PullService>,
    pub inbox: Arc<Inbox>,
}

/// Runs `handler` and encodes its result, whose type must be the registered output of `T`.
fn run<'a, T: Tool, F>(parameters: T, handler: impl FnOnce(T) -> F) -> BoxFuture<'a, TeamReply>
where
    F: Future<Output = ToolResult<T::Output>> + Send + 'a,
{
    let result = Box::pin(handler(parameters));
    Box::pin(async move { reply::encode::<T>(result.await) })
}

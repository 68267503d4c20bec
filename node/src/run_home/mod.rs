//! The Run home role: Runs, Tasks, mail, teams, and the node of each Dispatch.
//!
//! It reaches a worker only through [`NodeClient`], on this node too, and never opens its files.
//! So all of it can be tested in process; see `testing.rs`.

mod approvals;
mod dashboard;
mod dispatches;
mod handlers;
mod mail;
mod runs;
mod tasks;
mod teams;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod transfer;

use std::sync::Arc;

use orca_protocol::cursor::CursorKey;
use orca_protocol::error::Result;
use orca_protocol::methods::client::Pruned;

use crate::config::paths::Layout;
use crate::outbox::Outbox;
use crate::rpc::{NodeClient, Router};
use crate::store::Store;
use approvals::ApprovalService;
use dashboard::DashboardService;
pub use dispatches::escalate_refusal;
use dispatches::{
    PruneService, ReadService, StartService, StatusService, StopService, WaitService, WorkerProxy,
};
pub use mail::CacheEnvironment;
use mail::{Inbox, SendService};
use teams::{TeamDependencies, TeamService};
use transfer::{PullService, PushService};

/// What the daemon, or a test, gives the Run home.
pub struct Dependencies {
    pub layout: Layout,
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub outbox: Arc<Outbox>,
    pub key: CursorKey,
    pub cache_environment: CacheEnvironment,
}

/// The Run home's services. It only connects them: each owns its state and its rules.
pub struct RunHome {
    store: Store,
    proxy: Arc<WorkerProxy>,
    statuses: Arc<StatusService>,
    starts: Arc<StartService>,
    stops: Arc<StopService>,
    reads: Arc<ReadService>,
    waits: Arc<WaitService>,
    sends: Arc<SendService>,
    inbox: Arc<Inbox>,
    pulls: Arc<PullService>,
    dashboard: Arc<DashboardService>,
    pruner: PruneService,
    approvals: Arc<ApprovalService>,
    teams: Arc<TeamService>,
}

impl RunHome {
    pub fn new(dependencies: Dependencies) -> Self {
        let Dependencies { layout, store, nodes, outbox, key, cache_environment } = dependencies;
        let proxy = Arc::new(WorkerProxy::new(store.clone(), nodes.clone(), outbox));
        let statuses = Arc::new(StatusService::new(store.clone(), nodes.clone(), proxy.clone()));
        let pulls = Arc::new(PullService::new(store.clone(), nodes.clone(), proxy.clone()));
        let pushes = PushService {
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            pulls: pulls.clone(),
            key: key.clone(),
            scratch_directory: layout.scratch_directory(),
        };
        let starts = Arc::new(StartService {
            store: store.clone(),
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            statuses: statuses.clone(),
            pushes,
        });
        let stops = Arc::new(StopService {
            store: store.clone(),
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            statuses: statuses.clone(),
        });
        let reads = Arc::new(ReadService {
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            statuses: statuses.clone(),
            key,
        });
        let waits = Arc::new(WaitService {
            store: store.clone(),
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            statuses: statuses.clone(),
        });
        let sends = Arc::new(SendService {
            store: store.clone(),
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            statuses: statuses.clone(),
            cache_environment,
        });
        let inbox = Arc::new(Inbox::new(store.clone()));
        let approvals = Arc::new(ApprovalService::new(store.clone()));
        let teams = Arc::new(TeamService::new(TeamDependencies {
            layout,
            store: store.clone(),
            nodes: nodes.clone(),
            proxy: proxy.clone(),
            statuses: statuses.clone(),
            starts: starts.clone(),
            reads: reads.clone(),
            sends: sends.clone(),
            inbox: inbox.clone(),
            pulls: pulls.clone(),
            approvals: approvals.clone(),
        }));
        let dashboard = Arc::new(DashboardService {
            store: store.clone(),
            nodes: nodes.clone(),
            statuses: statuses.clone(),
            approvals: approvals.clone(),
        });
        let pruner = PruneService { store: store.clone(), nodes, proxy: proxy.clone() };
        Self {
            store,
            proxy,
            statuses,
            starts,
            stops,
            reads,
            waits,
            sends,
            inbox,
            pulls,
            dashboard,
            pruner,
            approvals,
            teams,
        }
    }

    pub fn register_handlers(&self, router: &mut Router) {
        handlers::register_handlers(router, self);
        self.approvals.register_handlers(router);
        self.teams.register_handlers(router);
    }

    /// Deletes the records that have been finished since before `cutoff_ms`.
    pub async fn prune(&self, cutoff_ms: i64) -> Result<Pruned> {
        self.pruner.prune(cutoff_ms).await
    }

    /// Fails if config.toml's team settings contradict the stored ones.
    pub async fn check_team_settings(&self) -> Result<()> {
        self.teams.check_settings().await
    }
}

/// Quotes the start of a caller's argument for an error message.
fn quote_argument(argument: &str) -> String {
    format!("{:?}", &argument[..argument.floor_char_boundary(80)])
}

/// How long a node may hold a request that runs git over a large worktree.
const GIT_TIMEOUT_MS: u32 = 3_600_000;
const MAX_LISTED: u32 = 1_000;

//! The worker role: this node's panes, whichever Run home started them.
//!
//! Each layer imports only the ones before it:
//!
//! 1. `state`: the pure state machine.
//! 2. `persistence`, `signer`, `environment`: storage, keyed digests and environments.
//! 3. `registry`: the loaded workers, and the handles that watch and change them.
//! 4. `output`, `workspace`: reads, and git.
//! 5. `panes`: opening and terminating panes.
//! 6. `supervisor`: one task for each loaded worker.
//! 7. `launcher`, `services`: the requests.
//! 8. `handlers`: the table of methods.

mod environment;
mod handlers;
mod launcher;
#[cfg(test)]
mod model_tests;
mod output;
mod panes;
mod persistence;
mod registry;
mod services;
mod signer;
mod state;
mod supervisor;
#[cfg(test)]
mod tests;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use orca_protocol::cursor::CursorKey;
use orca_protocol::error::Result;
use orca_protocol::ids::{DispatchId, PaneId};
use orca_protocol::methods::caller::Environment;
use orca_protocol::methods::doctor::Check;
use orca_protocol::methods::worker::{Target, WorkerView};

use crate::config::Config;
use crate::config::paths::Layout;
use crate::outbox::Outbox;
use crate::rpc::{NodeRef, Router};
use crate::store::Store;
use environment::EnvironmentCache;
use launcher::Launcher;
use output::{OutputReader, TerminalReader, TranscriptReader};
use panes::{PaneOpener, PanePlanner, PaneTerminator};
use registry::{Registry, WorkerGuard};
use services::{
    HealthService, InputService, LifecycleService, MailService, Pruner, StatusService,
    TerminalService,
};
use signer::Signer;
use supervisor::{InputWriter, Supervisor};
use workspace::{DiffReader, MirrorManager, RepositoryCatalog, ResultService, WorktreeManager};

/// Owns the role's services, and is all that the daemon sees of them.
pub struct WorkerRole {
    environments: Arc<EnvironmentCache>,
    terminator: Arc<PaneTerminator>,
    supervisor: Arc<Supervisor>,
    launcher: Arc<Launcher>,
    output: Arc<OutputReader>,
    mirrors: Arc<MirrorManager>,
    repositories: Arc<RepositoryCatalog>,
    results: Arc<ResultService>,
    diffs: Arc<DiffReader>,
    lifecycle: Arc<LifecycleService>,
    inputs: Arc<InputService>,
    mail: Arc<MailService>,
    status: Arc<StatusService>,
    terminals: Arc<TerminalService>,
    health: Arc<HealthService>,
    pruner: Pruner,
    is_terminal_only: bool,
}

impl WorkerRole {
    /// Loads the live workers, and catches up with the panes that outlived the last node.
    pub async fn recover(
        options: Options,
        store: Store,
        outbox: Arc<Outbox>,
        key: CursorKey,
    ) -> Result<Arc<Self>> {
        let role = Self::new(options, store, outbox, Signer::new(key));
        role.supervisor.recover_workers().await?;
        Ok(Arc::new(role))
    }

    fn new(options: Options, store: Store, outbox: Arc<Outbox>, signer: Signer) -> Self {
        let Options { layout, orca, linked, background, terminal_only } = options;
        let registry = Arc::new(Registry::new(layout.clone(), store.clone()));
        let environments = Arc::new(EnvironmentCache::new(background.then(|| orca.clone())));

        let read_permits = output::new_read_permits();
        let transcripts =
            Arc::new(TranscriptReader::new(&layout, signer.clone(), read_permits.clone()));
        let screens =
            TerminalReader { layout: layout.clone(), signer: signer.clone(), read_permits };
        let output = Arc::new(OutputReader {
            registry: registry.clone(),
            signer: signer.clone(),
            terminals: screens,
            transcripts: transcripts.clone(),
        });

        let mirrors =
            Arc::new(MirrorManager::new(layout.clone(), signer.clone(), environments.clone()));
        let repositories = Arc::new(RepositoryCatalog {
            store: store.clone(),
            environments: environments.clone(),
        });
        let worktrees = Arc::new(WorktreeManager::new(
            layout.clone(),
            environments.clone(),
            mirrors.clone(),
            repositories.clone(),
        ));
        let results = Arc::new(ResultService {
            layout: layout.clone(),
            registry: registry.clone(),
            environments: environments.clone(),
            worktrees: worktrees.clone(),
        });
        let diffs = Arc::new(DiffReader {
            registry: registry.clone(),
            environments: environments.clone(),
            results: results.clone(),
            signer: signer.clone(),
        });

        let planner = Arc::new(PanePlanner {
            layout: layout.clone(),
            orca,
            linked_orca: linked,
            signer: signer.clone(),
        });
        let terminator =
            Arc::new(PaneTerminator { layout: layout.clone(), registry: registry.clone() });
        let opener = Arc::new(PaneOpener {
            layout: layout.clone(),
            store: store.clone(),
            registry: registry.clone(),
            environments: environments.clone(),
            worktrees: worktrees.clone(),
            planner: planner.clone(),
            terminator: terminator.clone(),
        });
        let writer = InputWriter {
            store: store.clone(),
            output: output.clone(),
            terminator: terminator.clone(),
        };
        let supervisor = Arc::new(Supervisor::new(
            layout.clone(),
            registry.clone(),
            output.clone(),
            opener.clone(),
            terminator.clone(),
            writer,
        ));

        Self {
            launcher: Arc::new(Launcher {
                layout: layout.clone(),
                registry: registry.clone(),
                environments: environments.clone(),
                worktrees: worktrees.clone(),
                planner,
                opener,
                terminator: terminator.clone(),
                supervisor: supervisor.clone(),
            }),
            lifecycle: Arc::new(LifecycleService {
                registry: registry.clone(),
                supervisor: supervisor.clone(),
                terminator: terminator.clone(),
                results: results.clone(),
            }),
            inputs: Arc::new(InputService {
                store: store.clone(),
                registry: registry.clone(),
                supervisor: supervisor.clone(),
            }),
            mail: Arc::new(MailService {
                store: store.clone(),
                registry: registry.clone(),
                environments: environments.clone(),
                outbox: outbox.clone(),
                signer,
            }),
            status: Arc::new(StatusService {
                registry: registry.clone(),
                output: output.clone(),
                outbox,
            }),
            terminals: Arc::new(TerminalService { registry: registry.clone() }),
            health: Arc::new(HealthService {
                registry: registry.clone(),
                environments: environments.clone(),
                output: output.clone(),
            }),
            pruner: Pruner { layout, store, registry, transcripts, worktrees },
            environments,
            terminator,
            supervisor,
            output,
            mirrors,
            repositories,
            results,
            diffs,
            is_terminal_only: terminal_only,
        }
    }

    pub fn register_handlers(&self, router: &mut Router) {
        handlers::register_handlers(self, router);
    }

    /// Allows turns and panes to be finalized. Before this, their reports may be in the spool.
    pub fn note_spool_taken(&self) {
        self.supervisor.note_spool_taken();
    }

    /// Starts supervising the recovered workers, and finishes the stops that the last node began.
    pub fn take_over(&self) {
        self.supervisor.supervise_recovered_workers();
    }

    /// Returns the workers whose panes have not exited, sorted by label.
    pub fn list_terminals(&self) -> Vec<WorkerView> {
        self.terminals.list_terminals()
    }

    /// Stops every pane, recorded or not, and returns how many were stopped.
    pub async fn stop_all(&self) -> usize {
        self.lifecycle.stop_workers(self.list_terminals()).await
            + self.terminator.terminate_unrecorded_panes().await
    }

    /// Returns the running panes that no loaded worker has, as after the database was replaced.
    pub async fn list_unrecorded_panes(&self) -> Vec<PaneId> {
        self.terminator.list_unrecorded_panes().await
    }

    /// Returns the checks of the agents and of git for `orca doctor`.
    pub async fn check_programs(&self, config: &Config) -> Result<Vec<Check>> {
        self.health.check_programs(config).await
    }

    /// Returns the environment of a worker whose caller is on another node.
    pub async fn get_base_environment(&self) -> Result<Environment> {
        self.environments.load_base_environment().await
    }

    /// Deletes the Dispatches that ended before `cutoff_ms`, and returns how many.
    pub async fn prune(&self, cutoff_ms: i64) -> Result<usize> {
        self.pruner.prune_workers(cutoff_ms).await
    }

    /// Caches a local caller's `environment` for the next resume of `dispatch`. An unknown
    /// Dispatch is ignored: the input that follows reports it.
    pub async fn cache_environment(
        &self,
        dispatch: &DispatchId,
        environment: Environment,
    ) -> EnvironmentGuard {
        let target = Target::Dispatch(dispatch.clone());
        let guard = self.supervisor.acquire_worker(NodeRef::Local, &target).await.ok();
        if let Some(guard) = &guard {
            self.environments.offer_caller_environment(&guard.get_worker(), environment);
        }
        EnvironmentGuard { _worker: guard }
    }
}

pub struct Options {
    pub layout: Layout,
    /// The path of this binary when the node started. After an upgrade it holds the new binary.
    pub orca: PathBuf,
    /// The same program, as agents run it for hooks and tools.
    pub linked: PathBuf,
    /// True if a command started the node, rather than `orca serve`.
    pub background: bool,
    /// Leaves `ReadOutput` out of the method table.
    pub terminal_only: bool,
}

/// Keeps a worker loaded. Hold it until the input is enqueued: evicting a dormant worker also
/// drops its cached environment.
#[must_use]
pub struct EnvironmentGuard {
    _worker: Option<WorkerGuard>,
}

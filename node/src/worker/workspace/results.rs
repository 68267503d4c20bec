//! Sends a worktree's result to the Run home, and removes the worktree once nothing would be lost.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use orca_protocol::error::Result;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::code::{Fetch, Fetched, Pulled, WorktreeCleanup};

use super::checkout::{Checkout, WorktreeSnapshot, is_checked_out};
use super::worktrees::WorktreeManager;
use crate::config::paths::Layout;
use crate::git::{Git, pack};
use crate::rpc::{self, Duplex, NodeRef};
use crate::worker::environment::EnvironmentCache;
use crate::worker::registry::{Registry, WorkerGuard};
use crate::worker::state::{Event, Worker, Worktree};

pub struct ResultService {
    pub layout: Layout,
    pub registry: Arc<Registry>,
    pub environments: Arc<EnvironmentCache>,
    pub worktrees: Arc<WorktreeManager>,
}

impl ResultService {
    pub async fn send_result(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: Fetch,
    ) -> Result<Duplex> {
        let worker = self.registry.find_dispatch(caller, dispatch).await?.worker;
        let git = self.environments.find_git().await?;
        let mut snapshot = self.snapshot_current_worktree(&git, &worker).await?;
        snapshot.nested_repositories.truncate(MAX_LISTED_PATHS);
        let worktree = worker.require_worktree()?;
        let git = git.in_git_dir(&worktree.git_dir);
        let tip = snapshot.result.work.clone();
        let header = Fetched {
            result: snapshot.result,
            worktree: worktree.name.clone(),
            subdirectory: worktree.subdirectory.clone(),
            nested: snapshot.nested_repositories,
            omitted_work: snapshot.unmerged_refs,
        };
        Ok(rpc::spawn_duplex(move |mut stream| async move {
            let send = async {
                pack::write(&mut stream, Ok(header)).await?;
                let shared = pack::filter_haves(&git, request.0).await?;
                pack::send(&git, &tip, &shared, &mut stream, &AtomicU64::default()).await
            };
            if let Err(error) = send.await {
                let _ = pack::write::<()>(&mut stream, Err(error)).await;
            }
        }))
    }

    pub async fn record_pull(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: Pulled,
    ) -> Result<()> {
        let worker = self.registry.find_dispatch(caller, dispatch).await?.worker;
        let worktree = worker.require_worktree()?;
        Checkout::new(&self.environments.find_git().await?, worktree)
            .save_pulled_commit(&request.0)
            .await
    }

    /// Removes a dormant worker's worktree if nothing would be lost. `None` if it has no worktree.
    pub async fn clean_up_worktree(&self, guard: &WorkerGuard) -> Option<WorktreeCleanup> {
        let worker = guard.get_worker();
        let worktree = worker.worktree.as_ref()?;
        let _worktree_lock = self.worktrees.lock_worktree(worktree).await;
        let retained_reason =
            self.remove_if_pulled(guard).await.unwrap_or_else(|error| Some(error.message));
        Some(WorktreeCleanup {
            path: worktree.root.to_string_lossy().into_owned(),
            removed: retained_reason.is_none(),
            retained_reason,
        })
    }

    /// Snapshots the worktree as it is now, even if `worker` is one of its earlier Dispatches.
    pub(super) async fn snapshot_current_worktree(
        &self,
        git: &Git,
        worker: &Worker,
    ) -> Result<WorktreeSnapshot> {
        let _worktree_lock = self.worktrees.lock_worktree(worker.require_worktree()?).await;
        let latest = self.registry.lookup_terminal(worker.profile.terminal.as_str()).await?;
        let worktree =
            latest.as_ref().map_or(worker, |latest| &latest.worker).require_worktree()?;
        Checkout::new(git, worktree).snapshot_worktree(&self.layout.scratch_directory()).await
    }

    /// Returns why the worktree is retained, or `None` if it was removed.
    async fn remove_if_pulled(&self, guard: &WorkerGuard) -> Result<Option<String>> {
        let worker = guard.get_worker();
        let worktree = worker.require_worktree()?;
        let checkout = Checkout::new(&self.environments.find_git().await?, worktree);
        let occupant = self.registry.find_cell(|other| {
            !other.pane.state.has_exited()
                && Path::new(&other.profile.working_directory).starts_with(&worktree.root)
        });
        if let Some(occupant) = occupant {
            return Ok(Some(format!("the worker {}", occupant.get_worker().dispatch.label)));
        }
        let snapshot = checkout.snapshot_worktree(&self.layout.scratch_directory()).await?;
        if let Some(reason) = describe_unpulled_work(&checkout.git, worktree, &snapshot).await? {
            return Ok(Some(reason));
        }
        let is_released = guard
            .run_transaction(|transaction, _| {
                transaction.apply_event(Event::WorktreeReleased)?;
                Ok(transaction.get_worker().pane.state.has_exited())
            })
            .await?;
        if !is_released {
            return Ok(Some("its worker, which has been resumed".to_owned()));
        }
        checkout.remove_directories().await?;
        checkout
            .delete_branch(snapshot.result.head.as_ref().filter(|_| worktree.branch.is_none()))
            .await;
        if worktree.git_dir.starts_with(self.layout.mirrors_directory()) {
            // Each start leaves a pack in the mirror.
            let git = checkout.git;
            tokio::spawn(async move { git.run(&["gc", "--auto", "--quiet"]).await });
        }
        Ok(None)
    }
}

/// Returns what would be lost with the worktree.
async fn describe_unpulled_work(
    git: &Git,
    worktree: &Worktree,
    snapshot: &WorktreeSnapshot,
) -> Result<Option<String>> {
    if !is_checked_out(worktree) {
        return Ok(None);
    }
    if !snapshot.nested_repositories.is_empty() {
        let paths = format_list(&snapshot.nested_repositories);
        return Ok(Some(format!("other repositories, which a pull does not bring: {paths}")));
    }
    if !snapshot.unmerged_refs.is_empty() {
        let refs = format_list(&snapshot.unmerged_refs);
        return Ok(Some(format!("work that a pull does not bring, in {refs}")));
    }
    if !snapshot.has_unpulled_work {
        return Ok(None);
    }
    let output = git
        .run(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            worktree.start.work.as_str(),
            snapshot.result.work.as_str(),
        ])
        .await?;
    let paths: Vec<String> = output.split_terminator('\0').map(str::to_owned).collect();
    let work = if paths.is_empty() {
        "commits".to_owned()
    } else {
        format!("changes to {}", format_list(&paths))
    };
    Ok(Some(format!("work that has not been pulled: {work}")))
}

fn format_list(items: &[String]) -> String {
    let omitted_count = items.len().saturating_sub(MAX_LISTED_PATHS);
    let listed = items[..items.len() - omitted_count].join(", ");
    if omitted_count > 0 { format!("{listed} and {omitted_count} more") } else { listed }
}

pub(super) const MAX_LISTED_PATHS: usize = 10;

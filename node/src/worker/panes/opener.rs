//! Opens a worker's panes, and undoes an opening that failed.
//!
//! A pane is stored before its host runs, so that no crash leaves a pane that nothing can find.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::PaneId;

use super::measure_transcript;
use super::planner::{PanePlan, PanePlanner, PlanRequest};
use super::terminator::PaneTerminator;
use crate::agents::Session;
use crate::config::Config;
use crate::config::paths::Layout;
use crate::store::{Store, inputs};
use crate::util::random;
use crate::util::runtime::run_blocking;
use crate::worker::environment::EnvironmentCache;
use crate::worker::persistence;
use crate::worker::registry::{Registry, WorkerCell};
use crate::worker::state::{Event, Worker};
use crate::worker::workspace::WorktreeManager;

pub struct PaneOpener {
    pub layout: Layout,
    pub store: Store,
    pub registry: Arc<Registry>,
    pub environments: Arc<EnvironmentCache>,
    pub worktrees: Arc<WorktreeManager>,
    pub planner: Arc<PanePlanner>,
    pub terminator: Arc<PaneTerminator>,
}

impl PaneOpener {
    /// Fails if the loaded worker count plus `additional_count` exceeds `MAX_PANES`.
    pub fn check_capacity(&self, additional_count: usize) -> Result<()> {
        if self.registry.get_loaded_count() + additional_count > MAX_PANES {
            return Err(Error::invalid(format!("The node already has {MAX_PANES} live workers."))
                .with_next_step("Stop some of them."));
        }
        Ok(())
    }

    /// Opens the stored pane of `cell`, or else undoes it.
    pub async fn open_pane(&self, cell: &Arc<WorkerCell>, plan: PanePlan) -> Result<()> {
        let result = self.start_pane(cell, plan).await;
        match &result {
            Ok(()) => self.terminator.continue_stop(cell),
            Err(error) => self.undo_opening(cell, get_permanent_cause(error)).await?,
        }
        result
    }

    /// Opens a pane that resumes the session of a closed one. If that cannot work, the waiting
    /// inputs fail. An error means that the caller should try again.
    pub async fn resume_worker(&self, cell: &Arc<WorkerCell>) -> Result<()> {
        match self.commit_resume(cell).await {
            Ok(Some(plan)) => match self.open_pane(cell, plan).await {
                Err(error) if get_permanent_cause(&error).is_none() => Err(error),
                // `open_pane` has recorded a permanent failure.
                _ => Ok(()),
            },
            Ok(None) => Ok(()),
            Err(error) => {
                let cause = get_permanent_cause(&error).ok_or(error)?;
                cell.commit_event(Event::ResumeFailed { cause }).await
            }
        }
    }

    /// Returns true if the pane's host had not started. It then never will.
    pub fn claim_unopened_pane(&self, pane_id: &PaneId) -> bool {
        fs::create_dir_all(self.layout.pane_directory(pane_id))
            .and_then(|()| fs::File::create_new(self.layout.pane_claim_path(pane_id)))
            .is_ok()
    }

    /// Undoes a pane that never ran. A launch is deleted. A resume fails with `cause`, or without
    /// one is tried again for its input.
    pub async fn undo_opening(&self, cell: &Arc<WorkerCell>, cause: Option<String>) -> Result<()> {
        let worker = cell.get_worker();
        if worker.pane.is_resumed {
            self.remove_pane_files(&worker.pane.id);
            let sizes = measure_transcript(&worker);
            return cell.publish_event(Event::ResumeAborted { sizes, cause }).await;
        }
        if let Some(worktree) = &worker.worktree
            && let Err(error) = self.worktrees.discard_worktree(worktree).await
        {
            tracing::warn!(%error, "an unused worktree was not removed");
        }
        self.evict_worker(&worker);
        self.store
            .write(move |db| persistence::delete_unstarted(db, worker.dispatch.id.clone()))
            .await
    }

    /// Unloads a worker that has no running pane.
    pub fn evict_worker(&self, worker: &Worker) {
        self.registry.remove_worker(worker);
        self.environments.evict_caller_environment(worker);
        self.remove_pane_files(&worker.pane.id);
    }

    pub fn remove_pane_files(&self, pane_id: &PaneId) {
        let _ = fs::remove_file(self.layout.pane_endpoint(pane_id));
        let _ = fs::remove_dir_all(self.layout.pane_directory(pane_id));
    }

    async fn start_pane(&self, cell: &Arc<WorkerCell>, plan: PanePlan) -> Result<()> {
        let worker = cell.get_worker();
        if let Some(worktree) = &worker.worktree {
            self.worktrees.ensure_worktree(worktree, worker.pane.is_resumed).await?;
            cell.commit_event(Event::WorktreeCreated).await?;
        }
        let planner = self.planner.clone();
        run_blocking(move || planner.spawn_host(&plan)).await?
    }

    /// Plans and stores the new pane. Returns `None` if the resume is no longer needed.
    async fn commit_resume(&self, cell: &Arc<WorkerCell>) -> Result<Option<PanePlan>> {
        self.check_capacity(0)?;
        // The lock keeps the first waiting input in place while it goes into the command line.
        let lock = cell.lock_worker().await;
        let worker = lock.get_worker();
        let prompt = match worker.dispatch.queue.waiting.front() {
            Some(input) => {
                let id = input.id.clone();
                worker.format_prompt(
                    input,
                    self.store.read(move |db| inputs::get_text(db, &id)).await?,
                )
            }
            None if worker.pane.state.is_resume_requested() => String::new(),
            None => return Ok(None),
        };
        let planner = self.planner.clone();
        let environments = self.environments.clone();
        let (pane_id, plan) = run_blocking(move || {
            let session = find_session_to_resume(&worker)?;
            let pane_id = PaneId::new(random::generate_bytes());
            let environment = environments.get_caller_environment(&worker);
            let plan = planner.plan_pane(PlanRequest {
                worker: &worker,
                pane_id: &pane_id,
                environment: environment.unwrap_or_else(|| environments.get_base_environment()),
                config: &Config::load(&planner.layout)?,
                prompt: &prompt,
                session: session.as_ref(),
            });
            plan.map(|plan| (pane_id, plan))
        })
        .await??;
        lock.commit_event(Event::Resume { pane_id, launch: plan.launch.clone() }).await?;
        Ok(Some(plan))
    }
}

/// Returns `None` if the agent never wrote a conversation, so that it starts a new one.
fn find_session_to_resume(worker: &Worker) -> Result<Option<Session>> {
    let to_error = |cause: &str| {
        Error::new(ErrorCode::TranscriptRequired, cause).with_next_step("Start a new worker.")
    };
    let Some(segment) = worker.dispatch.binding.segments.last() else {
        if worker.dispatch.queue.pane.has_acknowledged_input {
            return Err(to_error("No hook has reported its session."));
        }
        return Ok(None);
    };
    if Path::new(&segment.path).exists()
        || worker.profile.get_adapter().can_resume_without_transcript()
    {
        Ok(Some(Session { id: segment.session_id.clone(), path: segment.path.clone() }))
    } else if segment.get_final_size().is_some() {
        Err(to_error("The agent's file of the conversation is gone."))
    } else {
        Ok(None)
    }
}

/// Returns `None` for a storage error, which can pass.
fn get_permanent_cause(error: &Error) -> Option<String> {
    (error.code != ErrorCode::StorageUnavailable).then(|| error.message.clone())
}

const MAX_PANES: usize = 1_000;

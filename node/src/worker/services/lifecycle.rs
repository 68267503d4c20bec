//! Stop, archive, release, abandon, suspend and resume.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::input::{ReleaseState, Released};
use orca_protocol::methods::worker::{Stopped, Target, WorkerView};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::rpc::NodeRef;
use crate::worker::panes::PaneTerminator;
use crate::worker::registry::{Registry, WorkerGuard, pane_not_open_error};
use crate::worker::state::{Event, StopReason, Worker, status};
use crate::worker::supervisor::Supervisor;
use crate::worker::workspace::ResultService;

pub struct LifecycleService {
    pub registry: Arc<Registry>,
    pub supervisor: Arc<Supervisor>,
    pub terminator: Arc<PaneTerminator>,
    pub results: Arc<ResultService>,
}

impl LifecycleService {
    /// Works in any state, since a worker that has exited may have left processes running.
    pub async fn stop_worker(&self, caller: NodeRef, target: Target) -> Result<Stopped> {
        let reason = match target {
            Target::Dispatch(_) => StopReason::StopByHome,
            Target::Terminal(_) => StopReason::StopByUser,
        };
        let stop = async {
            let guard = self.supervisor.acquire_worker(caller, &target).await?;
            self.stop_with_event(&guard, Event::Stop { reason }).await
        };
        match stop.await {
            Err(error) if error.code == ErrorCode::DispatchInactive => {
                let worker =
                    status::get_view(&self.registry.find_worker(caller, &target).await?.worker);
                Ok(Stopped { worker, already_settled: true, ended_processes: 0 })
            }
            result => result,
        }
    }

    /// Stops `workers` concurrently, and returns how many stops succeeded.
    pub async fn stop_workers(self: &Arc<Self>, workers: Vec<WorkerView>) -> usize {
        let mut stops = JoinSet::new();
        for worker in workers {
            let service = self.clone();
            let target = Target::Terminal(worker.terminal.to_string());
            stops.spawn(async move { service.stop_worker(NodeRef::Local, target).await });
        }
        stops.join_all().await.iter().flatten().count()
    }

    pub async fn archive_worker(&self, caller: NodeRef, dispatch: DispatchId) -> Result<()> {
        let guard = self.supervisor.acquire_dispatch(caller, dispatch).await?;
        self.stop_with_event(&guard, Event::Archive).await?;
        self.results.clean_up_worktree(&guard).await;
        Ok(())
    }

    pub async fn release_worker(&self, caller: NodeRef, dispatch: DispatchId) -> Result<Released> {
        let mut subscription = self.registry.find_dispatch(caller, dispatch.clone()).await?;
        subscription.wait_for_reported_turn_end().await?;
        let before = subscription.worker;
        if before.pane.state.is_superseded() {
            let worker = status::get_view(&before);
            return Ok(Released {
                state: ReleaseState::AlreadyReleased,
                reason: None,
                worktree: None,
                worker,
            });
        }
        let guard = self.supervisor.acquire_dispatch(caller, dispatch).await?;
        let reason = guard
            .run_transaction(|transaction, _| {
                let reason = status::get_release_blocking_reason(transaction.get_worker());
                transaction.apply_event(Event::Release)?;
                Ok(reason)
            })
            .await?;
        let state = if reason.is_some() {
            ReleaseState::Retained
        } else if !before.needs_supervisor() {
            ReleaseState::AlreadyReleased
        } else if self.terminator.terminate_pane(guard.get_cell()).await?.is_complete {
            ReleaseState::Released
        } else {
            ReleaseState::Unknown
        };
        let is_closed = matches!(state, ReleaseState::Released | ReleaseState::AlreadyReleased);
        let worktree = if is_closed { self.results.clean_up_worktree(&guard).await } else { None };
        Ok(Released { state, reason, worktree, worker: status::get_view(&guard.get_worker()) })
    }

    pub async fn abandon_dispatch(&self, caller: NodeRef, dispatch: DispatchId) -> Result<()> {
        self.supervisor.acquire_dispatch(caller, dispatch).await?.commit_event(Event::Abandon).await
    }

    /// Returns true if the worker was suspended.
    pub async fn suspend_worker(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        seen_at_ms: Option<i64>,
    ) -> Result<bool> {
        let guard = self.supervisor.acquire_dispatch(caller, dispatch).await?;
        if seen_at_ms.is_some() {
            guard.subscribe().wait_for_reported_turn_end().await?;
        }
        let is_suspended = guard
            .run_transaction(move |transaction, _| {
                let is_allowed = status::can_suspend(transaction.get_worker(), seen_at_ms);
                transaction.apply_event(Event::Suspend { seen_at_ms })?;
                Ok(is_allowed)
            })
            .await?;
        if is_suspended && guard.get_worker().pane.state.is_released() {
            self.terminator.terminate_pane(guard.get_cell()).await?;
        }
        Ok(is_suspended)
    }

    /// Returns once the worker has a pane. Fails with `worker_busy` after `RESUME_TIMEOUT`.
    pub async fn resume_worker(&self, caller: NodeRef, dispatch: DispatchId) -> Result<WorkerView> {
        let guard = self.supervisor.acquire_dispatch(caller, dispatch).await?;
        let mut subscription = guard.subscribe();
        // The program may have exited just now, and the supervisor is about to record that.
        if guard.get_cell().poll_host_events().await.is_err() {
            let is_recorded =
                |worker: &Worker| worker.pane.state.is_opening() || worker.pane.state.has_exited();
            subscription.wait_until(RESUME_TIMEOUT, is_recorded).await?;
        }
        guard.commit_event(Event::RequestResume).await?;
        let deadline = Instant::now() + RESUME_TIMEOUT;
        if !subscription
            .wait_until(RESUME_TIMEOUT, |worker| !worker.pane.state.is_resume_requested())
            .await?
        {
            return Err(pane_not_open_error());
        }
        subscription.wait_for_pane_open(deadline - Instant::now()).await?;
        let worker = &subscription.worker;
        match worker.pane.state.get_resume_error() {
            Some(cause) => Err(Error::new(ErrorCode::TerminalGone, cause)
                .with_next_step("Put that right, or start a new worker.")),
            // The opening was undone because it could not be stored.
            None if worker.is_agent() && worker.pane.state.get_processes().is_none() => {
                Err(pane_not_open_error())
            }
            None => Ok(status::get_view(worker)),
        }
    }

    /// Applies `event`, which requests a stop, and terminates the pane, even on a full disk.
    async fn stop_with_event(&self, guard: &WorkerGuard, event: Event) -> Result<Stopped> {
        let already_settled = guard.get_worker().dispatch.state.is_final();
        if let Err(error) = guard.lock_worker().await?.publish_event(event).await {
            tracing::warn!(%error, "a stop proceeds without being stored");
        }
        let termination = self.terminator.terminate_pane(guard.get_cell()).await?;
        let event = Event::StopFinished { is_complete: termination.is_complete };
        let _stored_later = guard.lock_worker().await?.publish_event(event).await;
        let worker = status::get_view(&guard.get_worker());
        Ok(Stopped { worker, already_settled, ended_processes: termination.ended_process_count })
    }
}

/// Includes the time to recreate a worktree.
const RESUME_TIMEOUT: Duration = Duration::from_secs(30);

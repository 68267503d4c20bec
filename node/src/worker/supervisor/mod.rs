//! One task for each loaded worker. It follows the pane's host, delivers inputs, finalizes the
//! exit, resumes the worker when that is due, and at last evicts it.

mod input_writer;

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::worker::Target;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::output::OutputReader;
use super::panes::{PaneOpener, PaneTerminator, measure_transcript};
use super::registry::{Registry, WorkerCell, WorkerGuard, WorkerSubscription};
use super::state::{Event, PaneState};
use crate::config::paths::Layout;
use crate::rpc::NodeRef;
use crate::util::runtime::run_blocking;
use crate::{pane, platform};
pub use input_writer::InputWriter;
use input_writer::RETRY_INTERVAL;

pub struct Supervisor {
    layout: Layout,
    registry: Arc<Registry>,
    output: Arc<OutputReader>,
    opener: Arc<PaneOpener>,
    terminator: Arc<PaneTerminator>,
    writer: InputWriter,
    is_spool_taken: watch::Sender<bool>,
}

impl Supervisor {
    pub fn new(
        layout: Layout,
        registry: Arc<Registry>,
        output: Arc<OutputReader>,
        opener: Arc<PaneOpener>,
        terminator: Arc<PaneTerminator>,
        writer: InputWriter,
    ) -> Self {
        Self {
            layout,
            registry,
            output,
            opener,
            terminator,
            writer,
            is_spool_taken: watch::Sender::new(false),
        }
    }

    /// Loads the live workers, and applies what their hosts have recorded since the last node.
    pub async fn recover_workers(self: &Arc<Self>) -> Result<()> {
        // The last node may have died between finalizing an exit and removing the pane's files.
        if let Some(needed) = self.registry.load_live_workers().await? {
            let pane_ids: Vec<_> = needed.into_iter().filter_map(|id| id.try_into().ok()).collect();
            self.layout.remove_other_pane_directories(&pane_ids);
        }
        let mut recoveries = JoinSet::new();
        for cell in self.registry.list_cells() {
            let supervisor = self.clone();
            recoveries.spawn(async move { supervisor.recover_pane(&cell).await });
        }
        for error in recoveries.join_all().await.into_iter().filter_map(Result::err) {
            tracing::warn!(%error, "a pane's recovery was not stored");
        }
        Ok(())
    }

    pub fn supervise_recovered_workers(self: &Arc<Self>) {
        for cell in self.registry.list_cells() {
            self.spawn_task(&cell);
            self.terminator.continue_stop(&cell);
        }
    }

    pub fn note_spool_taken(&self) {
        self.is_spool_taken.send_replace(true);
    }

    /// Finds a worker in order to change it. A dormant one is loaded and supervised.
    pub async fn acquire_worker(
        self: &Arc<Self>,
        caller: NodeRef,
        target: &Target,
    ) -> Result<WorkerGuard> {
        self.registry.acquire_worker(caller, target, |cell| self.spawn_task(cell)).await
    }

    pub async fn acquire_dispatch(
        self: &Arc<Self>,
        caller: NodeRef,
        dispatch: DispatchId,
    ) -> Result<WorkerGuard> {
        self.acquire_worker(caller, &Target::Dispatch(dispatch)).await
    }

    /// Call this once for each cell.
    pub fn spawn_task(self: &Arc<Self>, cell: &Arc<WorkerCell>) {
        tokio::spawn(self.clone().supervise_worker(cell.clone()));
    }

    /// Runs until the worker has no pane, no resume that is due, and no guard.
    async fn supervise_worker(self: Arc<Self>, cell: Arc<WorkerCell>) {
        let mut changes = cell.subscribe();
        loop {
            let worker = changes.borrow_and_update().clone();
            let result = match worker.pane.state {
                PaneState::Opening | PaneState::Running { .. } | PaneState::Stopping { .. } => {
                    tokio::join!(self.consume_pane_events(&cell), self.deliver_inputs(&cell));
                    Ok(())
                }
                PaneState::Exited { .. } => self.finalize_exit(&cell).await,
                _ if worker.needs_resume() => self.opener.resume_worker(&cell).await,
                PaneState::Closed { .. } | PaneState::Superseded { .. } => {
                    match cell.save_published().await {
                        Err(error) => Err(error),
                        Ok(()) if changes.has_changed().unwrap_or_default() => Ok(()),
                        // No await separates this test from the eviction, so no guard can appear.
                        Ok(()) if !cell.has_guards() => return self.opener.evict_worker(&worker),
                        Ok(()) => tokio::select! {
                            () = cell.wait_for_guards_to_drop() => Ok(()),
                            _ = changes.changed() => Ok(()),
                        },
                    }
                }
            };
            if let Err(error) = result {
                tracing::warn!(%error, "a worker's next step failed, and will be retried");
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    async fn recover_pane(&self, cell: &Arc<WorkerCell>) -> Result<()> {
        let worker = cell.get_worker();
        if worker.pane.state.has_exited() {
            return Ok(());
        }
        if worker.pane.state.is_opening() && self.opener.claim_unopened_pane(&worker.pane.id) {
            return self.opener.undo_opening(cell, None).await;
        }
        if cell.poll_host_events().await.is_err_and(|error| error.code == ErrorCode::TerminalGone) {
            self.detect_pane_exit(cell, false).await;
        }
        Ok(())
    }

    /// Applies the host's events until its pane has exited.
    async fn consume_pane_events(&self, cell: &Arc<WorkerCell>) {
        let mut failure_count = 0;
        while !cell.get_worker().pane.state.has_exited() {
            if cell.wait_for_host_events().await.is_ok() {
                failure_count = 0;
            } else if !self.detect_pane_exit(cell, failure_count > MAX_CONNECT_ATTEMPTS).await {
                failure_count += 1;
                sleep(RETRY_INTERVAL.min(Duration::from_millis(failure_count * failure_count)))
                    .await;
            }
        }
    }

    async fn deliver_inputs(&self, cell: &Arc<WorkerCell>) {
        self.wait_for_spool().await;
        self.writer.run_until_exit(cell).await;
    }

    /// Finds out why a host does not answer, and returns true if its pane has exited. A host that
    /// has never reported may still be starting, unless `is_overdue`.
    async fn detect_pane_exit(&self, cell: &Arc<WorkerCell>, is_overdue: bool) -> bool {
        let worker = cell.get_worker();
        let archive_path = self.layout.screen_path(worker.pane.id.as_str());
        let inspect_host = move || {
            // The process is tested first, because a host writes its archive before it exits.
            let processes = worker.pane.state.get_processes();
            let is_gone =
                processes.map_or(is_overdue, |processes| !platform::is_running(processes.host));
            match pane::read_archive(&archive_path) {
                Some(archive) => Some(Event::HostEvents {
                    pane_id: worker.pane.id.clone(),
                    events: archive.events,
                }),
                None => is_gone.then(|| Event::PaneLost { sizes: measure_transcript(&worker) }),
            }
        };
        if let Ok(Some(event)) = run_blocking(inspect_host).await {
            let _stored_later = cell.publish_event(event).await;
        }
        cell.get_worker().pane.state.has_exited()
    }

    async fn finalize_exit(&self, cell: &Arc<WorkerCell>) -> Result<()> {
        self.wait_for_spool().await;
        let mut subscription = WorkerSubscription::new(cell.clone());
        let screen = self.output.read_stable_screen(&mut subscription).await.unwrap_or_default();
        cell.commit_event(Event::FinalizeExit { screen }).await?;
        self.opener.remove_pane_files(&subscription.worker.pane.id);
        Ok(())
    }

    /// A report that was given in a turn or a pane may be in the spool until then.
    async fn wait_for_spool(&self) {
        let _ = self.is_spool_taken.subscribe().wait_for(|is_taken| *is_taken).await;
    }
}

/// The pause after attempt n is n² ms, so these take about three seconds.
const MAX_CONNECT_ATTEMPTS: u64 = 20;

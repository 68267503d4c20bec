//! The handle with which a request reads one Dispatch and waits for it to change.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::limits::WAIT_MS;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::cell::WorkerCell;
use crate::pane::PaneClient;
use crate::worker::state::Worker;

pub struct WorkerSubscription {
    /// The version as of the last [`Self::refresh`].
    pub worker: Arc<Worker>,
    /// `None` if the Dispatch was read from the database.
    source: Option<(Arc<WorkerCell>, watch::Receiver<Arc<Worker>>)>,
}

impl WorkerSubscription {
    pub fn new(cell: Arc<WorkerCell>) -> Self {
        let mut changes = cell.subscribe();
        let worker = changes.borrow_and_update().clone();
        Self { worker, source: Some((cell, changes)) }
    }

    /// Returns a subscription that never changes.
    pub(super) fn new_detached(worker: Worker) -> Self {
        Self { worker: Arc::new(worker), source: None }
    }

    pub fn get_cell(&self) -> Option<&Arc<WorkerCell>> {
        self.source.as_ref().map(|(cell, _)| cell)
    }

    /// Returns `None` once the pane has exited, or has moved to the next Dispatch.
    pub fn get_pane_client(&self) -> Option<Arc<PaneClient>> {
        self.get_cell()
            .filter(|_| !self.worker.pane.state.has_exited())
            .map(|cell| cell.get_pane_client())
    }

    /// Resolves once there is a newer version than `worker`.
    pub async fn wait_for_change(&self) {
        match &self.source {
            Some((_, changes)) => _ = changes.clone().changed().await,
            None => std::future::pending().await,
        }
    }

    pub async fn refresh(&mut self) -> Result<()> {
        let Some((cell, changes)) = &mut self.source else { return Ok(()) };
        let latest = changes.borrow_and_update().clone();
        if latest.dispatch.id == self.worker.dispatch.id {
            self.worker = latest;
            return Ok(());
        }
        if let Some(superseded) = cell.load_superseded(self.worker.dispatch.id.clone()).await? {
            self.worker = Arc::new(superseded);
        }
        self.source = None;
        Ok(())
    }

    /// Waits for at most `timeout` until `predicate` holds, and returns whether it does.
    pub async fn wait_until(
        &mut self,
        timeout: Duration,
        predicate: impl Fn(&Worker) -> bool,
    ) -> Result<bool> {
        let deadline = Instant::now() + timeout;
        loop {
            self.refresh().await?;
            if predicate(&self.worker) {
                return Ok(true);
            }
            if timeout.is_zero() || timeout_at(deadline, self.wait_for_change()).await.is_err() {
                return Ok(false);
            }
        }
    }

    /// Waits until the pane's host has reported or the pane has exited. Fails with `worker_busy`
    /// after `timeout`.
    pub async fn wait_for_pane_open(&mut self, timeout: Duration) -> Result<()> {
        let is_open = self.wait_until(timeout, |worker| !worker.pane.state.is_opening()).await?;
        if is_open { Ok(()) } else { Err(pane_not_open_error()) }
    }

    /// An agent writes a final message after its report, while the coordinator is already acting.
    pub async fn wait_for_reported_turn_end(&mut self) -> Result<()> {
        let has_ended = |worker: &Worker| {
            worker.pane.state.has_exited()
                || worker.dispatch.queue.turn.as_ref().is_none_or(|turn| !turn.is_reported)
        };
        self.wait_until(TURN_END_TIMEOUT, has_ended).await.map(drop)
    }
}

/// Returns a request's timeout, limited to `WAIT_MS`.
pub fn clamp_wait(timeout_ms: u32) -> Duration {
    Duration::from_millis(timeout_ms.min(WAIT_MS).into())
}

pub fn pane_not_open_error() -> Error {
    Error::new(ErrorCode::WorkerBusy, "The worker's terminal is not open yet.")
        .with_next_step("Try again in a moment.")
}

pub const PANE_OPEN_TIMEOUT: Duration = Duration::from_secs(4);
const TURN_END_TIMEOUT: Duration = Duration::from_secs(15);

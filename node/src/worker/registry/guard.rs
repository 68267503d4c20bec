//! The handle with which a request changes one Dispatch.

use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use rusqlite::Connection;
use tokio::sync::watch;

use super::cell::{WorkerCell, WorkerLock};
use super::subscription::WorkerSubscription;
use super::transaction::WorkerTransaction;
use crate::store::StoreResult;
use crate::worker::state::{Event, Worker};

/// Keeps a worker loaded. It is not a lock: several guards can exist. Every change through it
/// fails with `dispatch_inactive` once the worker has moved to its next Dispatch.
pub struct WorkerGuard {
    cell: Arc<WorkerCell>,
    dispatch: DispatchId,
    _registration: watch::Receiver<()>,
}

impl WorkerGuard {
    pub fn new(cell: Arc<WorkerCell>) -> Self {
        Self {
            _registration: cell.register_guard(),
            dispatch: cell.get_worker().dispatch.id.clone(),
            cell,
        }
    }

    pub fn get_worker(&self) -> Arc<Worker> {
        self.cell.get_worker()
    }

    /// Returns the cell, for what concerns the pane rather than the Dispatch.
    pub fn get_cell(&self) -> &Arc<WorkerCell> {
        &self.cell
    }

    pub fn subscribe(&self) -> WorkerSubscription {
        WorkerSubscription::new(self.cell.clone())
    }

    pub async fn lock_worker(&self) -> Result<WorkerLock> {
        let lock = self.cell.lock_worker().await;
        if lock.get_worker().dispatch.id != self.dispatch {
            return Err(superseded_error(&self.dispatch));
        }
        Ok(lock)
    }

    /// See [`WorkerLock::commit_event`].
    pub async fn commit_event(&self, event: Event) -> Result<()> {
        self.lock_worker().await?.commit_event(event).await
    }

    /// See [`WorkerLock::run_transaction`].
    pub async fn run_transaction<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut WorkerTransaction, &Connection) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        self.lock_worker().await?.run_transaction(change).await
    }
}

pub(super) fn superseded_error(dispatch: &DispatchId) -> Error {
    Error::new(
        ErrorCode::DispatchInactive,
        format!("The worker of {dispatch} has gone on to another Task."),
    )
    .with_next_step("See `orca ls` for its present Dispatch.")
}

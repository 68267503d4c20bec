//! The workers that are loaded in memory, and the lookup of those that are not.
//!
//! A worker is loaded while it has a pane, a resume is due, or a [`WorkerGuard`] exists.
//! Locks are taken in this order: launch, load, worktree, worker, database.

mod cell;
mod guard;
mod subscription;
mod transaction;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{DispatchId, TerminalHandle};
use orca_protocol::methods::worker::Target;
use tokio::sync::{MutexGuard, OwnedMutexGuard};

use super::persistence;
use super::state::{Transition, Worker};
use crate::config::paths::Layout;
use crate::rpc::NodeRef;
use crate::store::{Store, workers};
use crate::util::runtime::{KeyedMutex, lock};
pub use cell::WorkerCell;
pub use guard::WorkerGuard;
pub use subscription::{PANE_OPEN_TIMEOUT, WorkerSubscription, clamp_wait, pane_not_open_error};
pub use transaction::WorkerTransaction;

pub struct Registry {
    layout: Layout,
    store: Store,
    cells: Mutex<HashMap<TerminalHandle, Arc<WorkerCell>>>,
    /// Held while a stored worker is loaded, so that it gets one cell.
    load_lock: tokio::sync::Mutex<()>,
    /// Held while a Dispatch is launched, so that a repeated launch starts nothing.
    launch_locks: KeyedMutex<DispatchId>,
}

impl Registry {
    pub fn new(layout: Layout, store: Store) -> Self {
        Self {
            layout,
            store,
            cells: Mutex::default(),
            load_lock: tokio::sync::Mutex::default(),
            launch_locks: KeyedMutex::default(),
        }
    }

    /// Loads the live workers. Returns the ids of the panes whose files are still needed, or `None`
    /// if a record that cannot be decoded may need any of them.
    pub async fn load_live_workers(&self) -> Result<Option<HashSet<String>>> {
        let (live_workers, mut pane_ids) = self
            .store
            .read(|db| Ok((persistence::load_live(db)?, workers::list_live_pane_ids(db)?)))
            .await?;
        for worker in live_workers {
            if let Some(pane_ids) = &mut pane_ids
                && worker.pane.state.is_finalized()
            {
                pane_ids.remove(worker.pane.id.as_str());
            }
            self.insert_stored(Arc::new(worker));
        }
        Ok(pane_ids)
    }

    /// Adds a new worker. Its first commit stores it, with the effects of `transition`.
    pub fn insert_new(&self, transition: Transition) -> Arc<WorkerCell> {
        self.insert_cell(WorkerCell::new_unsaved(
            transition,
            self.layout.clone(),
            self.store.clone(),
        ))
    }

    pub fn remove_worker(&self, worker: &Worker) {
        lock(&self.cells).remove(&worker.profile.terminal);
    }

    pub fn get_loaded_count(&self) -> usize {
        lock(&self.cells).len()
    }

    pub fn list_cells(&self) -> Vec<Arc<WorkerCell>> {
        lock(&self.cells).values().cloned().collect()
    }

    pub fn list_loaded_workers(&self) -> Vec<Arc<Worker>> {
        lock(&self.cells).values().map(|cell| cell.get_worker()).collect()
    }

    pub fn find_cell(&self, predicate: impl Fn(&Worker) -> bool) -> Option<Arc<WorkerCell>> {
        lock(&self.cells).values().find(|cell| cell.matches(&predicate)).cloned()
    }

    /// Only its Run home finds a Dispatch, and only the node's own user finds a terminal.
    pub async fn find_worker(
        &self,
        caller: NodeRef,
        target: &Target,
    ) -> Result<WorkerSubscription> {
        self.wait_for_launch(target).await;
        self.find_authorized(caller, target).await
    }

    pub async fn find_dispatch(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
    ) -> Result<WorkerSubscription> {
        self.find_worker(caller, &Target::Dispatch(dispatch)).await
    }

    /// Finds a worker in order to change it. Calls `on_load` if it had to be loaded.
    pub async fn acquire_worker(
        &self,
        caller: NodeRef,
        target: &Target,
        on_load: impl FnOnce(&Arc<WorkerCell>),
    ) -> Result<WorkerGuard> {
        self.wait_for_launch(target).await;
        let _load_lock = self.load_lock.lock().await;
        let subscription = self.find_authorized(caller, target).await?;
        if subscription.worker.pane.state.is_superseded() {
            return Err(guard::superseded_error(&subscription.worker.dispatch.id));
        }
        if let Some(cell) = subscription.get_cell() {
            return Ok(WorkerGuard::new(cell.clone()));
        }
        let cell = self.insert_stored(subscription.worker);
        on_load(&cell);
        Ok(WorkerGuard::new(cell))
    }

    /// Checks no caller, and does not wait for a launch.
    pub async fn lookup_dispatch(
        &self,
        dispatch: &DispatchId,
    ) -> Result<Option<WorkerSubscription>> {
        if let Some(cell) = self.find_cell(|worker| worker.dispatch.id == *dispatch) {
            return Ok(Some(WorkerSubscription::new(cell)));
        }
        let dispatch = dispatch.clone();
        let worker =
            self.store.read(move |db| persistence::load_by_dispatch(db, &dispatch)).await?;
        Ok(worker.map(WorkerSubscription::new_detached))
    }

    /// Returns the terminal's latest Dispatch. Checks no caller.
    pub async fn lookup_terminal(&self, handle: &str) -> Result<Option<WorkerSubscription>> {
        if let Some(cell) = self.find_cell(|worker| worker.profile.terminal.as_str() == handle) {
            return Ok(Some(WorkerSubscription::new(cell)));
        }
        let handle = handle.to_owned();
        let worker = self.store.read(move |db| persistence::load_by_terminal(db, &handle)).await?;
        Ok(worker.map(WorkerSubscription::new_detached))
    }

    pub async fn lock_launch(&self, dispatch: DispatchId) -> OwnedMutexGuard<()> {
        self.launch_locks.lock(dispatch).await
    }

    /// Keeps stored workers from being loaded. Every request that changes a worker waits for it.
    pub async fn lock_loading(&self) -> MutexGuard<'_, ()> {
        self.load_lock.lock().await
    }

    /// `dispatch_not_found` is final, so a lookup waits for a launch that is in progress.
    async fn wait_for_launch(&self, target: &Target) {
        if let Target::Dispatch(dispatch) = target
            && self.launch_locks.is_locked(dispatch)
            && self.find_cell(|worker| worker.dispatch.id == *dispatch).is_none()
        {
            drop(self.lock_launch(dispatch.clone()).await);
        }
    }

    async fn find_authorized(
        &self,
        caller: NodeRef,
        target: &Target,
    ) -> Result<WorkerSubscription> {
        match target {
            Target::Dispatch(dispatch) => {
                let found = self.lookup_dispatch(dispatch).await?;
                found.filter(|found| found.worker.profile.home == caller).ok_or_else(|| {
                    let message =
                        format!("The worker's node has no Dispatch {dispatch} from this Run home.");
                    Error::new(ErrorCode::DispatchNotFound, message)
                        .with_next_step("See `orca ls`, or start the worker again.")
                })
            }
            Target::Terminal(handle) if caller.is_local() => {
                self.lookup_terminal(handle).await?.ok_or_else(|| terminal_not_found_error(handle))
            }
            Target::Terminal(handle) => Err(terminal_not_found_error(handle)),
        }
    }

    fn insert_stored(&self, worker: Arc<Worker>) -> Arc<WorkerCell> {
        self.insert_cell(WorkerCell::new_stored(worker, self.layout.clone(), self.store.clone()))
    }

    fn insert_cell(&self, cell: WorkerCell) -> Arc<WorkerCell> {
        let cell = Arc::new(cell);
        lock(&self.cells).insert(cell.get_worker().profile.terminal.clone(), cell.clone());
        cell
    }
}

pub fn terminal_not_found_error(handle: &str) -> Error {
    Error::new(ErrorCode::TerminalNotFound, format!("There is no terminal {handle:?} on this node."))
        .with_next_step("See `orca terminal list`. For a worker on another node, use `orca read LABEL`, `orca stop LABEL`, --dispatch with `terminal send|wait`, or --on with `start`.")
}

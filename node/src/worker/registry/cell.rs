//! The one in-memory copy of a loaded worker, and the only code that changes it.
//!
//! Readers take the published version from a `watch` channel, and never wait for a write. A writer
//! takes the [`WorkerLock`]. Each write then runs in its own task, which owns the lock, so
//! cancelling the caller cannot leave memory and the database apart.

use std::sync::{Arc, Mutex};

use orca_protocol::error::Result;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::pane::Events;
use rusqlite::Connection;
use tokio::sync::{OwnedMutexGuard, watch};

use super::transaction::WorkerTransaction;
use crate::config::paths::Layout;
use crate::pane::PaneClient;
use crate::store::{Store, StoreResult};
use crate::util::clock::now_ms;
use crate::util::runtime::{lock, run_to_completion};
use crate::worker::persistence;
use crate::worker::state::{Effect, Event, Transition, Worker};

pub struct WorkerCell {
    published: watch::Sender<Arc<Worker>>,
    storage: Arc<tokio::sync::Mutex<StorageState>>,
    /// Has one receiver for each `WorkerGuard`.
    guards: watch::Sender<()>,
    /// Replaced with the pane, since it remembers the host's protocol revision.
    pane_client: Mutex<Arc<PaneClient>>,
    layout: Layout,
    store: Store,
}

impl WorkerCell {
    pub(super) fn new_stored(worker: Arc<Worker>, layout: Layout, store: Store) -> Self {
        let storage = StorageState { stored: Some(worker.clone()), unsaved_effects: Vec::new() };
        Self::new(worker, storage, layout, store)
    }

    pub(super) fn new_unsaved(transition: Transition, layout: Layout, store: Store) -> Self {
        let storage = StorageState { stored: None, unsaved_effects: transition.effects };
        Self::new(Arc::new(transition.worker), storage, layout, store)
    }

    fn new(worker: Arc<Worker>, storage: StorageState, layout: Layout, store: Store) -> Self {
        Self {
            pane_client: Mutex::new(new_pane_client(&layout, &worker)),
            published: watch::Sender::new(worker),
            storage: Arc::new(tokio::sync::Mutex::new(storage)),
            guards: watch::Sender::new(()),
            layout,
            store,
        }
    }

    pub fn get_worker(&self) -> Arc<Worker> {
        self.published.borrow().clone()
    }

    pub fn get_pane_client(&self) -> Arc<PaneClient> {
        lock(&self.pane_client).clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Worker>> {
        self.published.subscribe()
    }

    pub fn has_guards(&self) -> bool {
        !self.guards.is_closed()
    }

    pub async fn wait_for_guards_to_drop(&self) {
        self.guards.closed().await;
    }

    /// Waits for any write in progress, and excludes others.
    pub async fn lock_worker(self: &Arc<Self>) -> WorkerLock {
        WorkerLock { storage: self.storage.clone().lock_owned().await, cell: self.clone() }
    }

    /// See [`WorkerLock::commit_event`].
    pub async fn commit_event(self: &Arc<Self>, event: Event) -> Result<()> {
        self.lock_worker().await.commit_event(event).await
    }

    /// See [`WorkerLock::publish_event`].
    pub async fn publish_event(self: &Arc<Self>, event: Event) -> Result<()> {
        self.lock_worker().await.publish_event(event).await
    }

    /// Stores the published version, unless the database has it.
    pub async fn save_published(self: &Arc<Self>) -> Result<()> {
        self.lock_worker().await.save_published().await
    }

    /// Applies the events that the host has now.
    pub async fn poll_host_events(self: &Arc<Self>) -> Result<()> {
        self.fetch_host_events(false).await
    }

    /// Waits until the host has events, and applies them.
    pub async fn wait_for_host_events(self: &Arc<Self>) -> Result<()> {
        self.fetch_host_events(true).await
    }

    pub(super) fn matches(&self, predicate: impl Fn(&Worker) -> bool) -> bool {
        predicate(&self.published.borrow())
    }

    pub(super) fn register_guard(&self) -> watch::Receiver<()> {
        self.guards.subscribe()
    }

    /// Reads the last version of a Dispatch that the worker has left.
    pub(super) async fn load_superseded(&self, dispatch: DispatchId) -> Result<Option<Worker>> {
        self.store.read(move |db| persistence::load_by_dispatch(db, &dispatch)).await
    }

    /// Fails only if the host cannot be reached. The host keeps each event until it is stored.
    async fn fetch_host_events(self: &Arc<Self>, wait: bool) -> Result<()> {
        let stored = self
            .storage
            .lock()
            .await
            .stored
            .as_ref()
            .map_or(0, |stored| stored.pane.last_event_number);
        let worker = self.get_worker();
        let host = self.get_pane_client();
        let request = Events { seen: worker.pane.last_event_number, stored, wait };
        let events =
            if wait { host.long_poll(&request).await? } else { host.call(&request).await? };
        let event = Event::HostEvents { pane_id: worker.pane.id.clone(), events };
        if let Err(error) = self.publish_event(event).await {
            tracing::warn!(%error, "a pane's events were not stored");
        }
        Ok(())
    }

    fn set_published(&self, worker: Arc<Worker>) {
        let previous = self.get_worker();
        if previous.pane.id != worker.pane.id {
            *lock(&self.pane_client) = new_pane_client(&self.layout, &worker);
        }
        if previous.revision != worker.revision {
            self.published.send_replace(worker);
        }
    }
}

/// The exclusive right to change a worker. Each way to change it consumes the lock.
pub struct WorkerLock {
    cell: Arc<WorkerCell>,
    storage: OwnedMutexGuard<StorageState>,
}

impl WorkerLock {
    pub fn get_worker(&self) -> Arc<Worker> {
        self.cell.get_worker()
    }

    /// For a request: the event takes effect only if it is stored.
    pub async fn commit_event(self, event: Event) -> Result<()> {
        self.run_transaction(|transaction, _| Ok(transaction.apply_event(event)?)).await
    }

    /// For a fact: the event takes effect at once, so that reads continue when the disk is full.
    /// If storing fails, the next write stores it together with its effects.
    pub async fn publish_event(mut self, event: Event) -> Result<()> {
        let Transition { worker, effects } = self.get_worker().handle(event, now_ms())?;
        self.storage.unsaved_effects.extend(effects);
        self.cell.set_published(Arc::new(worker));
        self.save_published().await
    }

    /// Runs `change` and stores the worker in one database transaction, and then publishes it.
    pub async fn run_transaction<T: Send + 'static>(
        self,
        change: impl FnOnce(&mut WorkerTransaction, &Connection) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        let Self { cell, mut storage } = self;
        let mut transaction =
            WorkerTransaction::new(cell.get_worker(), storage.unsaved_effects.clone());
        let stored = storage.stored.clone();
        let write = move |db: &Connection| {
            let value = change(&mut transaction, db)?;
            let (worker, effects) = transaction.into_parts();
            persistence::save_worker(db, stored.as_deref(), &worker, effects)?;
            Ok((value, worker))
        };
        run_to_completion(async move {
            let (value, worker) = cell.store.write(write).await?;
            *storage = StorageState { stored: Some(worker.clone()), unsaved_effects: Vec::new() };
            cell.set_published(worker);
            Ok(value)
        })
        .await
    }

    async fn save_published(self) -> Result<()> {
        let stored_revision = self.storage.stored.as_ref().map(|stored| stored.revision);
        if stored_revision == Some(self.get_worker().revision) {
            return Ok(());
        }
        self.run_transaction(|_, _| Ok(())).await
    }
}

struct StorageState {
    /// The version in the database. `None` until a new worker's first commit.
    stored: Option<Arc<Worker>>,
    /// The effects of the events that are published and not stored.
    unsaved_effects: Vec<Effect>,
}

fn new_pane_client(layout: &Layout, worker: &Worker) -> Arc<PaneClient> {
    Arc::new(PaneClient::new(layout.pane_endpoint(&worker.pane.id)))
}

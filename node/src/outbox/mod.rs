//! Delivers the stored outbox: in order for each Dispatch, and concurrently across Dispatches.
//!
//! An item is sent until its receiver answers, so every item is safe to repeat. One that the
//! receiver refuses stays in the table and is escalated.

mod sender;
pub mod spool;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use rusqlite::Connection;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::rpc::{NodeClient, NodeRef};
use crate::store::outbox::{self, OutboxItem};
use crate::store::{Store, StoreResult, Table};
use crate::util::runtime::lock;
use sender::{Attempt, Head, Heads, NodeSender};

pub struct Outbox {
    store: Store,
    nodes: Arc<dyn NodeClient>,
    heads: Mutex<HashMap<NodeRef, Heads>>,
    is_started: AtomicBool,
}

/// Tells the Run of a request that a worker's node has refused. It gets the Dispatch's id
/// and, unless that is undecodable, the item. It runs in the transaction that marks the refusal.
pub type EscalateRefusal = fn(&Connection, &str, Option<&OutboxItem>, &Error) -> StoreResult<()>;

impl Outbox {
    pub fn new(store: Store, nodes: Arc<dyn NodeClient>) -> Self {
        Self { store, nodes, heads: Mutex::default(), is_started: AtomicBool::new(false) }
    }

    /// Starts a sender for each node that has items, now or after any later commit.
    pub fn start(self: &Arc<Self>, escalate: EscalateRefusal) {
        self.is_started.store(true, Ordering::Relaxed);
        tokio::spawn(self.clone().follow_table(escalate));
    }

    /// Like [`Self::wait_until_sent`], but also fails if `node` has refused a notification of
    /// `dispatch`. So `Ok` means that the Run home has all of the worker's reports.
    pub async fn flush(&self, node: NodeRef, dispatch: &DispatchId, limit: Duration) -> Result<()> {
        self.wait_until_sent(node, dispatch, limit).await?;
        let dispatch = dispatch.clone();
        match self.store.read(move |db| outbox::find_refused_notification(db, &dispatch)).await? {
            None => Ok(()),
            Some(refusal) => Err(Error::new(
                ErrorCode::RuntimeError,
                format!("The Run home refused a worker's mail: {refusal}"),
            )
            .with_next_step("The report is kept; see `orca doctor`.")),
        }
    }

    /// Waits up to `limit` until `node` has accepted or refused every item of `dispatch` that is
    /// pending now. Fails as soon as an attempt does.
    pub async fn wait_until_sent(
        &self,
        node: NodeRef,
        dispatch: &DispatchId,
        limit: Duration,
    ) -> Result<()> {
        let (id, heads) = (dispatch.clone(), self.get_heads(node));
        // Taken before the read, so that it shows any progress after that.
        let progress = heads.subscribe();
        let Some(last) =
            self.store.read(move |db| outbox::find_last_pending(db, node, &id)).await?
        else {
            return Ok(());
        };
        if self.is_started.load(Ordering::Relaxed)
            && let Ok(result) =
                timeout(limit, self.wait_for_item(&heads, progress, dispatch, last)).await
        {
            return result;
        }
        let name = self.nodes.get_name(node);
        let message =
            format!("The node {name} has not acknowledged the requests queued for {dispatch}.");
        Err(Error::new(ErrorCode::RemoteRuntimeUnavailable, message)
            .with_next_step("See `orca mesh list`, and try again."))
    }

    async fn wait_for_item(
        &self,
        heads: &Heads,
        mut progress: watch::Receiver<HashMap<String, Head>>,
        dispatch: &DispatchId,
        number: i64,
    ) -> Result<()> {
        // An earlier failure says nothing about now. Clearing it starts another attempt.
        heads.send_if_modified(|heads| {
            heads.get_mut(dispatch.as_str()).is_some_and(Head::clear_failure)
        });
        let mut has_progress = progress.has_changed().unwrap_or_default();
        loop {
            let head = progress.borrow_and_update().get(dispatch.as_str()).cloned();
            match head.map(|head| (head.number, head.attempt)) {
                Some((head, _)) if head > number => return Ok(()),
                Some((head, Attempt::Acknowledged)) if head == number => return Ok(()),
                Some((_, Attempt::Failed(error))) => return Err(error),
                // The sender has either finished with the item or not yet seen it.
                None if has_progress
                    && !self.store.read(move |db| outbox::is_pending(db, number)).await? =>
                {
                    return Ok(());
                }
                _ => has_progress = progress.changed().await.is_ok(),
            }
        }
    }

    /// After each commit, gives each node's sender the present heads of its queues.
    async fn follow_table(self: Arc<Self>, escalate: EscalateRefusal) {
        let mut commits = self.store.watch(Table::Outbox);
        let mut senders = HashMap::new();
        loop {
            let mut stored = match self.store.read(outbox::list_heads).await {
                Ok(stored) => stored,
                Err(error) => {
                    tracing::warn!(%error, "the outbox was not read");
                    sleep(DISK_FULL_RETRY_INTERVAL).await;
                    continue;
                }
            };
            for node in stored.keys() {
                senders.entry(*node).or_insert_with(|| {
                    let (store, nodes) = (self.store.clone(), self.nodes.clone());
                    NodeSender::spawn(*node, store, nodes, self.get_heads(*node), escalate)
                });
            }
            for (node, sender) in &senders {
                sender.update_heads(stored.remove(node).unwrap_or_default());
            }
            let _ = commits.changed().await;
        }
    }

    fn get_heads(&self, node: NodeRef) -> Heads {
        lock(&self.heads).entry(node).or_default().clone()
    }
}

/// Nothing signals that a full disk has space again, so a write is retried at this interval.
pub const DISK_FULL_RETRY_INTERVAL: Duration = Duration::from_secs(1);

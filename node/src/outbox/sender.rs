//! Sends one node's items. Each Dispatch has at most one in flight: the head of its queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::MessageId;
use orca_protocol::mail::{MailContent, MailType};
use orca_protocol::methods::mail::{DispatchEventKind, NotifyDispatchEvent};
use rusqlite::Connection;
use tokio::sync::{Semaphore, watch};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::{DISK_FULL_RETRY_INTERVAL, EscalateRefusal};
use crate::rpc::{NodeClient, NodeRef};
use crate::store::outbox::{self, OutboxItem};
use crate::store::{Store, StoreResult};
use crate::util::random;

pub(super) struct NodeSender {
    node: NodeRef,
    store: Store,
    nodes: Arc<dyn NodeClient>,
    heads: Heads,
    escalate: EscalateRefusal,
    send_permits: Semaphore,
}

/// The item in flight for each Dispatch, by the Dispatch's id.
pub(super) type Heads = watch::Sender<HashMap<String, Head>>;

impl NodeSender {
    pub(super) fn spawn(
        node: NodeRef,
        store: Store,
        nodes: Arc<dyn NodeClient>,
        heads: Heads,
        escalate: EscalateRefusal,
    ) -> Arc<Self> {
        let send_permits = Semaphore::new(MAX_CONCURRENT_SENDS);
        let sender = Arc::new(Self { node, store, nodes, heads, escalate, send_permits });
        tokio::spawn(sender.clone().resend_refused_notifications());
        sender
    }

    /// Starts a task for each new head, and aborts the tasks of those that are gone. `stored` has
    /// the number of each Dispatch's first pending item.
    pub(super) fn update_heads(self: &Arc<Self>, stored: HashMap<String, i64>) {
        self.heads.send_modify(|heads| {
            let is_gone =
                |dispatch: &String, head: &mut Head| stored.get(dispatch) != Some(&head.number);
            heads.extract_if(is_gone).for_each(|(_, head)| head.task.abort());
            for (dispatch, number) in stored {
                heads.entry(dispatch).or_insert_with_key(|dispatch| {
                    let task = tokio::spawn(self.clone().deliver(dispatch.clone(), number));
                    Head { number, attempt: Attempt::InProgress, task: task.abort_handle() }
                });
            }
        });
    }

    /// Runs until the item is deleted or marked as refused.
    async fn deliver(self: Arc<Self>, dispatch: String, number: i64) {
        while let Err(error) = self.try_deliver(&dispatch, number).await {
            let delay = match error.code {
                ErrorCode::StorageUnavailable => DISK_FULL_RETRY_INTERVAL,
                _ => RETRY_INTERVAL,
            };
            self.set_attempt(&dispatch, number, Attempt::Failed(error));
            let mut heads = self.heads.subscribe();
            let is_cleared = |heads: &HashMap<String, Head>| {
                heads.get(&dispatch).is_some_and(|head| matches!(head.attempt, Attempt::InProgress))
            };
            tokio::select! {
                () = async { _ = heads.wait_for(is_cleared).await } => {}
                () = async { sleep(delay).await; self.nodes.wait_until_connected(self.node).await } => {}
            }
            self.set_attempt(&dispatch, number, Attempt::InProgress);
        }
    }

    async fn try_deliver(&self, dispatch: &str, number: i64) -> Result<()> {
        let permit = self.send_permits.acquire().await;
        let (item, error) = match self.store.read(move |db| outbox::find_item(db, number)).await? {
            None => return Ok(()),
            Some(Err(undecodable)) => (None, undecodable),
            Some(Ok(item)) => match self.send_item(&item).await {
                Ok(()) => {
                    drop(permit);
                    // Published before the deletion, so that a waiter does not pay for its commit.
                    self.set_attempt(dispatch, number, Attempt::Acknowledged);
                    return self.store.write(move |db| outbox::delete(db, number)).await;
                }
                Err(error) if self.nodes.is_retryable(self.node, &error) => return Err(error),
                // It would be out of date by the time that the Run home could accept it.
                Err(_) if is_refusal_notice(&item) => {
                    return self.store.write(move |db| outbox::delete(db, number)).await;
                }
                Err(error) => (Some(item), error),
            },
        };
        tracing::warn!(dispatch, %error, "an outbox item was refused, and is kept");
        self.keep_refused(dispatch.to_owned(), number, item, error).await
    }

    async fn keep_refused(
        &self,
        dispatch: String,
        number: i64,
        item: Option<OutboxItem>,
        error: Error,
    ) -> Result<()> {
        let (node, escalate) = (self.node, self.escalate);
        let is_member = self.nodes.is_member(node);
        let refusal = error.clone();
        let mark_and_escalate = move |db: &Connection| {
            if !outbox::mark_refused(db, number, &error)? {
                return Ok(());
            }
            match item {
                Some(OutboxItem::Notify(event)) if is_member => {
                    escalate_to_run_home(db, node, event, &error)
                }
                Some(OutboxItem::Notify(_)) => Ok(()),
                request => escalate(db, &dispatch, request.as_ref(), &error),
            }
        };
        match self.store.write(mark_and_escalate).await {
            // The escalation needs a record that cannot be decoded. The queue must still move on.
            Err(error) if error.code != ErrorCode::StorageUnavailable => {
                self.store
                    .write(move |db| outbox::mark_refused(db, number, &refusal).map(drop))
                    .await
            }
            result => result,
        }
    }

    /// An item without text is obsolete, and not refused, once its Dispatch is unknown or inactive
    /// at its node, or that node has left the mesh.
    async fn send_item(&self, item: &OutboxItem) -> Result<()> {
        let is_obsolete = |error: &Error| {
            matches!(error.code, ErrorCode::DispatchNotFound | ErrorCode::DispatchInactive)
                || !self.nodes.is_member(self.node)
        };
        match item.send(&*self.nodes, self.node).await {
            Err(error) if !item.has_text() && is_obsolete(&error) => Ok(()),
            result => result,
        }
    }

    /// A Run home that has restarted may have been upgraded or repaired. A refused request to a
    /// worker is never sent again, since its Run was told that it failed.
    async fn resend_refused_notifications(self: Arc<Self>) {
        loop {
            let reconnected = self.nodes.wait_for_new_connection(self.node);
            let _retried_after_reconnect = self.try_resend_refused_notifications().await;
            reconnected.await;
        }
    }

    async fn try_resend_refused_notifications(&self) -> Result<()> {
        let node = self.node;
        for number in
            self.store.read(move |db| outbox::list_refused_notifications(db, node)).await?
        {
            let Some(Ok(item)) = self.store.read(move |db| outbox::find_item(db, number)).await?
            else {
                continue;
            };
            match item.send(&*self.nodes, node).await {
                Ok(()) => self.store.write(move |db| outbox::delete(db, number)).await?,
                Err(error) if self.nodes.is_retryable(node, &error) => return Err(error),
                Err(_still_refused) => {}
            }
        }
        Ok(())
    }

    fn set_attempt(&self, dispatch: &str, number: i64, attempt: Attempt) {
        self.heads.send_modify(|heads| {
            if let Some(head) = heads.get_mut(dispatch).filter(|head| head.number == number) {
                head.attempt = attempt;
            }
        });
    }
}

#[derive(Clone)]
pub(super) struct Head {
    pub(super) number: i64,
    pub(super) attempt: Attempt,
    task: AbortHandle,
}

impl Head {
    /// Returns true if the last attempt had failed.
    pub(super) fn clear_failure(&mut self) -> bool {
        let has_failed = matches!(self.attempt, Attempt::Failed(_));
        if has_failed {
            self.attempt = Attempt::InProgress;
        }
        has_failed
    }
}

#[derive(Clone)]
pub(super) enum Attempt {
    InProgress,
    Failed(Error),
    Acknowledged,
}

/// Queues a plain escalation that tells the Run of refused mail.
fn escalate_to_run_home(
    db: &Connection,
    node: NodeRef,
    refused: NotifyDispatchEvent,
    error: &Error,
) -> StoreResult<()> {
    let Some((id, _)) = refused.mail else { return Ok(()) };
    let body = format!("{} The worker's node keeps it; see `orca doctor` there.", error.message);
    let content =
        MailContent::new(MailType::Escalation, "The Run home refused a worker's mail", body)
            .with("cause", "refused")
            .with("refusedMessageId", id);
    let event = NotifyDispatchEvent {
        worker: refused.worker,
        kind: DispatchEventKind::MailRefused,
        mail: Some((MessageId::new(random::generate_bytes()), content)),
    };
    outbox::push(db, node, OutboxItem::Notify(event))
}

fn is_refusal_notice(item: &OutboxItem) -> bool {
    matches!(item, OutboxItem::Notify(event) if event.kind == DispatchEventKind::MailRefused)
}

const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// With items of up to 1 MiB, this stays within the 32 MiB that a node buffers for one peer.
const MAX_CONCURRENT_SENDS: usize = 24;

//! The Run home's part of `orca prune`.

use std::sync::Arc;

use orca_protocol::error::Result;
use orca_protocol::methods::client::Pruned;
use orca_protocol::methods::worker::Show;
use rusqlite::Connection;

use super::proxy::WorkerProxy;
use crate::rpc::NodeClient;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::{Store, StoreResult, mail, outbox, requests, tasks};

pub struct PruneService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
}

impl PruneService {
    /// The result counts no workers, which are the worker role's.
    pub async fn prune(&self, cutoff_ms: i64) -> Result<Pruned> {
        let mut expired = Vec::new();
        for record in self.store.read(move |db| dispatches::list_prunable(db, cutoff_ms)).await? {
            if !self.may_have_worktree(&record).await {
                expired.push(record);
            }
        }
        let delete = move |db: &Connection| {
            let dispatches = delete_dispatches(db, expired)?;
            let messages = mail::prune(db, cutoff_ms)? as u64;
            let tasks = tasks::prune(db, cutoff_ms)? as u64;
            requests::prune(db, cutoff_ms)?;
            Ok(Pruned { dispatches, tasks, messages, workers: 0 })
        };
        let pruned = self.store.write(delete).await?;
        self.proxy.clear_cache();
        Ok(pruned)
    }

    /// Returns true if the Dispatch had a worktree, and its node is unreachable or still has its
    /// record.
    async fn may_have_worktree(&self, record: &DispatchRecord) -> bool {
        let had_worktree =
            record.worker.as_ref().is_some_and(|worker| worker.started_from.is_some());
        if !had_worktree || !self.nodes.is_member(record.node) {
            return false;
        }
        let request = Show { dispatches: vec![record.dispatch.clone()] };
        self.nodes.is_down(record.node)
            || !self.nodes.call(record.node, &request, 0).await.is_ok_and(|views| views == [None])
    }
}

/// Skips those that have changed since they were listed, or that an input is about to resume.
/// Returns the number deleted.
fn delete_dispatches(db: &Connection, expired: Vec<DispatchRecord>) -> StoreResult<u64> {
    let recipients = outbox::list_input_recipients(db)?;
    let mut deleted_count = 0;
    for record in expired.into_iter().filter(|record| !recipients.contains(&record.dispatch)) {
        if dispatches::find_by_id(db, record.dispatch.as_str())?.as_ref() == Some(&record) {
            mail::close_questions(db, &record.dispatch)?;
            dispatches::delete(db, &record.dispatch)?;
            deleted_count += 1;
        }
    }
    Ok(deleted_count)
}

//! Shows and lists Dispatches, and keeps their stored state in step with their nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::Result;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::client::{DispatchList, DispatchView, WorkerList, WorkerShow};
use orca_protocol::methods::worker::Show;
use orca_protocol::status::{Status, TerminalState, WorkerState};
use rusqlite::Connection;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::proxy::{DispatchLocation, WorkerProxy};
use crate::rpc::{NodeClient, NodeRef};
use crate::run_home::MAX_LISTED;
use crate::run_home::runs::find_run;
use crate::run_home::tasks::sync_task_status;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::{Store, StoreResult};
use crate::util::runtime::KeyedMutex;

pub struct StatusService {
    store: Store,
    nodes: Arc<dyn NodeClient>,
    proxy: Arc<WorkerProxy>,
    /// Held for each start in progress.
    start_locks: KeyedMutex<DispatchId>,
}

impl StatusService {
    pub fn new(store: Store, nodes: Arc<dyn NodeClient>, proxy: Arc<WorkerProxy>) -> Self {
        Self { store, nodes, proxy, start_locks: KeyedMutex::default() }
    }

    pub async fn show(&self, request: WorkerShow) -> Result<DispatchView> {
        let record = self.proxy.get_record(request.dispatch).await?;
        let (record, is_stale) = self.refresh(vec![record]).await.swap_remove(0);
        Ok(to_dispatch_view(record, is_stale))
    }

    pub async fn list(&self, request: WorkerList) -> Result<DispatchList> {
        let WorkerList { coordinator, all, limit, cursor } = request;
        let limit = limit.clamp(1, MAX_LISTED);
        let query = move |db: &Connection| {
            let run = find_run(db, &coordinator)?.filter(|_| !all);
            Ok((dispatches::list(db, run.as_ref(), cursor.as_ref(), limit + 1)?, run))
        };
        let (mut records, run_id) = self.store.read(query).await?;
        let has_more = records.len() > limit as usize;
        records.truncate(limit as usize);
        let next_cursor = records.last().filter(|_| has_more).map(|record| record.dispatch.clone());
        let refreshed = self.refresh(records).await.into_iter();
        let workers =
            refreshed.map(|(record, is_stale)| to_dispatch_view(record, is_stale)).collect();
        Ok(DispatchList { workers, run_id, next_cursor })
    }

    /// Refreshes the records that are not settled. See [`Self::refresh_where`].
    pub async fn refresh(&self, records: Vec<DispatchRecord>) -> Vec<(DispatchRecord, bool)> {
        self.refresh_where(records, |record| !record.is_settled()).await
    }

    /// Asks all nodes concurrently about the records that `may_change` selects, and stores what
    /// has changed. Each record is returned with true if it is stale: its node is down, or took
    /// longer than `REFRESH_TIMEOUT`.
    pub async fn refresh_where(
        &self,
        mut records: Vec<DispatchRecord>,
        may_change: impl Fn(&DispatchRecord) -> bool,
    ) -> Vec<(DispatchRecord, bool)> {
        let mut changed = Vec::new();
        let mut indices_by_node: HashMap<NodeRef, Vec<usize>> = HashMap::new();
        for (index, record) in
            records.iter_mut().enumerate().filter(|(_, record)| may_change(record))
        {
            if self.nodes.is_member(record.node) {
                indices_by_node.entry(record.node).or_default().push(index);
            } else if !record.is_settled() {
                record.mark_node_removed();
                changed.push(record.clone());
            }
        }
        let mut calls = JoinSet::new();
        for (node, indices) in
            indices_by_node.into_iter().filter(|(node, _)| !self.nodes.is_down(*node))
        {
            let dispatches = indices.iter().map(|index| records[*index].dispatch.clone()).collect();
            let (nodes, request) = (self.nodes.clone(), Show { dispatches });
            calls.spawn(async move {
                (indices, timeout(REFRESH_TIMEOUT, nodes.call(node, &request, 0)).await)
            });
        }
        // Decided before the calls, since a start may finish while a reply is in flight.
        let is_launch_over: Vec<bool> =
            records.iter().map(|record| self.is_launch_over(record)).collect();
        let mut is_stale: Vec<bool> = records.iter().map(may_change).collect();
        for (indices, reply) in calls.join_all().await {
            for (index, worker) in
                indices.into_iter().zip(reply.ok().and_then(Result::ok).unwrap_or_default())
            {
                let record = &mut records[index];
                let before = (record.state.clone(), record.is_settled());
                match worker {
                    Some(worker) => record.observe(worker),
                    None if is_launch_over[index] => record.end_without_worker(WorkerState::Failed),
                    None => continue,
                }
                is_stale[index] = false;
                if (record.state.clone(), record.is_settled()) != before {
                    changed.push(record.clone());
                }
            }
        }
        self.persist(changed).await;
        records.into_iter().zip(is_stale).collect()
    }

    /// Stores what the nodes said, for when they cannot be asked. They remain the authority, so a
    /// failure to store it is only logged.
    pub(super) async fn persist(&self, records: Vec<DispatchRecord>) {
        if records.is_empty() {
            return;
        }
        let merge = move |db: &Connection| {
            records.into_iter().try_for_each(|record| merge_record(db, record))
        };
        if let Err(error) = self.store.write(merge).await {
            tracing::warn!(%error, "a Dispatch's state was not stored");
        }
    }

    /// Stores an end that a caller is about to see, so that it is still listed once the worker's
    /// node is gone.
    pub(super) async fn persist_end(&self, location: DispatchLocation, status: &Status) {
        let has_ended = status.worker.is_final() && status.terminal != TerminalState::Running;
        if has_ended
            && !location.is_settled
            && let Ok(record) = self.proxy.get_record((&location.dispatch).into()).await
        {
            self.refresh(vec![record]).await;
            self.proxy.mark_settled(&location.dispatch);
        }
    }

    /// While the guard is held, a node that does not know `dispatch` may yet get it.
    pub(super) async fn lock_start(&self, dispatch: DispatchId) -> OwnedMutexGuard<()> {
        self.start_locks.lock(dispatch).await
    }

    /// Returns true if the start is unconfirmed and no longer in progress. If its node does not
    /// know the Dispatch, it then never will.
    pub(super) fn is_launch_over(&self, record: &DispatchRecord) -> bool {
        (record.worker.is_none() || record.state.is_starting())
            && !self.start_locks.is_locked(&record.dispatch)
    }
}

/// A stale view hides the worker's status, since the Run home knows only an old one.
pub fn to_dispatch_view(record: DispatchRecord, is_stale: bool) -> DispatchView {
    let start_error = (record.worker.is_none() && record.state == WorkerState::Failed)
        .then(|| "The start never reached its node.".to_owned());
    let worker = record.worker.as_ref();
    let current = worker.filter(|_| !is_stale);
    DispatchView {
        agent: worker.and_then(|worker| worker.agent.clone()),
        terminal: worker.map(|worker| worker.terminal.clone()),
        workspace: worker.map(|worker| worker.working_directory.clone()),
        status: match current {
            Some(worker) => Status { worker: record.state.clone(), ..worker.status.clone() },
            None => Status::unknown(record.state.clone()),
        },
        waiting_on_human: current.and_then(|worker| worker.waiting_on.clone()),
        exit_code: worker.and_then(|worker| worker.exit_code),
        last_error: worker.and_then(|worker| worker.last_error.clone()).or(start_error),
        segments: worker.map_or(0, |worker| worker.segments),
        queued_inputs: worker.map_or(0, |worker| worker.queued_inputs),
        open_questions: worker.map(|worker| worker.open_questions.clone()).unwrap_or_default(),
        heartbeat: worker.and_then(|worker| worker.heartbeat.clone()),
        dispatch_id: record.dispatch,
        task_id: record.task,
        run_id: record.run,
        label: record.label,
        node: record.node_name,
        state: record.state,
        created_at: record.created_at,
        stale: is_stale,
    }
}

/// Stores `observed`, unless the stored record has had a later notification since it was read.
pub(super) fn merge_record(db: &Connection, observed: DispatchRecord) -> StoreResult<()> {
    let Some(mut record) = dispatches::find_by_id(db, observed.dispatch.as_str())? else {
        return Ok(());
    };
    let before = record.state.clone();
    record.merge(observed);
    dispatches::update(db, &record)?;
    // A failure on the worker's node moves the Task together with the mail that explains it.
    let has_mail_to_come = record.state == WorkerState::Failed && record.worker.is_some();
    if record.state != before && record.state.is_final() && !has_mail_to_come {
        sync_task_status(db, &record)?;
    }
    Ok(())
}

const REFRESH_TIMEOUT: Duration = Duration::from_millis(1_500);

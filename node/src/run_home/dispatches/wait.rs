//! `orca wait` and `terminal wait`, for workers on any nodes.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::limits::WAIT_MS;
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::client::TerminalWait;
use orca_protocol::methods::input::{
    ByDispatchId, WaitCondition, WaitEnded, WaitForWorker, WaitForWorkerReply, WorkerWait,
};
use orca_protocol::methods::worker::{Target, Wait, Waited};
use orca_protocol::status::WorkerState;
use rusqlite::Connection;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::lookup::{get_dispatch, get_dispatch_by_id};
use super::proxy::WorkerProxy;
use super::status::{StatusService, to_dispatch_view};
use crate::rpc::NodeClient;
use crate::run_home::runs::find_run;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::{Store, StoreResult, outbox};

pub struct WaitService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
}

impl WaitService {
    pub async fn wait_for_workers(self: Arc<Self>, request: WorkerWait) -> Result<WaitEnded> {
        let WorkerWait { coordinator, workers: names, any, wait } = request;
        let mut records: Vec<DispatchRecord> = if names.is_empty() {
            self.list_active_workers(coordinator).await?
        } else {
            let find_all = move |db: &Connection| {
                names.iter().map(|name| get_dispatch(db, &coordinator, name)).collect()
            };
            self.store.read(find_all).await?
        };
        let deadline = Instant::now() + Duration::from_millis(wait.timeout_ms.min(WAIT_MS).into());
        let mut waits = JoinSet::new();
        for (index, record) in records.iter().cloned().enumerate() {
            let (service, expected) = (self.clone(), wait.until.clone());
            waits.spawn(async move {
                (index, service.wait_for_worker(record, expected, deadline).await)
            });
        }
        let mut conditions = vec![None; records.len()];
        let mut is_satisfied = records.is_empty();
        while !is_satisfied && let Some(Ok((index, result))) = waits.join_next().await {
            (conditions[index], records[index]) = result?;
            // A worker that needs its coordinator ends the wait, whatever the others do.
            is_satisfied =
                matches!(conditions[index], Some(WaitCondition::Blocked | WaitCondition::Asking))
                    || conditions.iter().all(Option::is_some)
                    || (any && conditions[index].is_some());
        }
        drop(waits);

        let unfinished =
            records.iter().zip(&conditions).filter(|(_, condition)| condition.is_none());
        let unfinished = unfinished.map(|(record, _)| record.clone()).collect();
        let mut refreshed = self.statuses.refresh(unfinished).await.into_iter();
        let workers = records.into_iter().zip(conditions).map(|(record, condition)| {
            let latest = if condition.is_none() { refreshed.next() } else { None };
            let (record, is_stale) = latest.unwrap_or((record, false));
            (condition, to_dispatch_view(record, is_stale))
        });
        Ok(WaitEnded { timed_out: !is_satisfied, workers: workers.collect() })
    }

    pub async fn wait_for_terminal(&self, request: TerminalWait) -> Result<Waited> {
        let TerminalWait { dispatch, condition, timeout_ms } = request;
        let location = self.proxy.locate(dispatch).await?;
        let request =
            Wait { target: Target::Dispatch(location.dispatch.clone()), condition, timeout_ms };
        let reply = self.nodes.call(location.node, &request, timeout_ms).await?;
        self.statuses.persist_end(location, &reply.worker.status).await;
        Ok(reply)
    }

    /// Returns the Run's workers that have not reported, or have had an input since.
    async fn list_active_workers(&self, coordinator: Coordinator) -> Result<Vec<DispatchRecord>> {
        let list_candidates = move |db: &Connection| {
            let Some(run) = find_run(db, &coordinator)? else { return Ok(Default::default()) };
            let mut records = dispatches::list_open(db, &run)?;
            let recipients = outbox::list_input_recipients(db)?;
            for dispatch in &recipients {
                let record = dispatches::find_by_id(db, dispatch.as_str())?;
                records.extend(record.filter(|record| record.run == run && record.is_settled()));
            }
            Ok((records, recipients))
        };
        let (candidates, recipients) = self.store.read(list_candidates).await?;
        let mut active = Vec::new();
        for record in candidates {
            if !record.state.is_final()
                || recipients.contains(&record.dispatch)
                || self.is_busy(&record).await
            {
                active.push(record);
            }
        }
        Ok(active)
    }

    async fn is_busy(&self, record: &DispatchRecord) -> bool {
        let method = WaitForWorker { until: Vec::new(), timeout_ms: 0 };
        let request = ByDispatchId { dispatch: record.dispatch.clone(), method };
        let is_busy = |reply: WaitForWorkerReply| {
            matches!(reply.condition, None | Some(WaitCondition::Blocked | WaitCondition::Asking))
        };
        record.state != WorkerState::Abandoned
            && !self.nodes.is_down(record.node)
            && self.nodes.call(record.node, &request, 0).await.is_ok_and(is_busy)
    }

    /// Retries while the worker's node is unreachable. The condition is `None` after a timeout.
    async fn wait_for_worker(
        &self,
        mut record: DispatchRecord,
        expected: Vec<WaitCondition>,
        deadline: Instant,
    ) -> Result<(Option<WaitCondition>, DispatchRecord)> {
        while record.state != WorkerState::Abandoned {
            let is_launch_over = self.statuses.is_launch_over(&record);
            let call = async {
                self.proxy.flush(record.node, &record.dispatch).await?;
                let timeout_ms =
                    deadline.saturating_duration_since(Instant::now()).as_millis() as u32;
                let method = WaitForWorker { until: expected.clone(), timeout_ms };
                let request = ByDispatchId { dispatch: record.dispatch.clone(), method };
                self.nodes.call(record.node, &request, timeout_ms).await
            };
            match timeout_at(deadline + REPLY_GRACE_PERIOD, call).await {
                Ok(Ok(reply)) => {
                    record.observe(reply.worker);
                    return Ok((reply.condition, record));
                }
                Ok(Err(error)) if error.code == ErrorCode::DispatchNotFound && is_launch_over => {
                    record.end_without_worker(WorkerState::Failed);
                    self.statuses.persist(vec![record.clone()]).await;
                    break;
                }
                Ok(Err(error))
                    if error.code != ErrorCode::DispatchNotFound
                        && !self.nodes.is_retryable(record.node, &error) =>
                {
                    return Err(error);
                }
                // Its node is unreachable, or has pruned it.
                _ => {}
            }
            let has_ended;
            (record, has_ended) =
                self.store.read(move |db| get_stored_outcome(db, &record.dispatch)).await?;
            if has_ended && record.state == WorkerState::Succeeded {
                return Ok((Some(WaitCondition::Done), record));
            } else if has_ended {
                break;
            } else if Instant::now() >= deadline {
                return Ok((None, record));
            }
            sleep(RETRY_INTERVAL).await;
        }
        Ok((Some(WaitCondition::Exited), record))
    }
}

/// Returns the stored record, with true if it has ended and no pending input will resume it.
fn get_stored_outcome(
    db: &Connection,
    dispatch: &DispatchId,
) -> StoreResult<(DispatchRecord, bool)> {
    let record = get_dispatch_by_id(db, dispatch)?;
    let has_ended = record.is_settled() && !outbox::list_input_recipients(db)?.contains(dispatch);
    Ok((record, has_ended))
}

/// Time for a reply that was sent at the deadline to arrive.
const REPLY_GRACE_PERIOD: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

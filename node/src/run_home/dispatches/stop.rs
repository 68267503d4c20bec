//! Stops, releases and abandons Dispatches.

use std::sync::Arc;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::{DispatchView, StopReceipt, WorkerStop};
use orca_protocol::methods::input::{Abandon, ByDispatchId, ByDispatchRef, Release, Released};
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use orca_protocol::methods::worker::{Stop, Target};
use orca_protocol::status::WorkerState;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lookup::get_dispatch;
use super::proxy::WorkerProxy;
use super::status::{StatusService, to_dispatch_view};
use crate::rpc::NodeClient;
use crate::run_home::GIT_TIMEOUT_MS;
use crate::run_home::tasks::sync_task_status;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::outbox::{self, OutboxItem};
use crate::store::requests::Request;
use crate::store::{Store, StoreResult, mail};

pub struct StopService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
}

impl StopService {
    pub async fn stop(
        &self,
        request: Idempotent<WorkerStop>,
    ) -> Result<IdempotentReply<StopReceipt>> {
        let Idempotent { request, method } = request;
        self.run_once(request, "worker-stop", method.dispatch, |record| self.stop_worker(record))
            .await
    }

    pub async fn release(
        &self,
        request: Idempotent<ByDispatchRef<Release>>,
    ) -> Result<IdempotentReply<Released>> {
        let Idempotent { request, method } = request;
        self.run_once(request, "worker-release", method.dispatch, |record| {
            self.release_worker(record)
        })
        .await
    }

    /// Needs no reply from the worker's node, which may be gone permanently.
    pub async fn abandon(
        &self,
        request: Idempotent<ByDispatchRef<Abandon>>,
    ) -> Result<IdempotentReply<StopReceipt>> {
        let Idempotent { request, method } = request;
        let request = Request::new(request, "worker-abandon", &method);
        let abandon = move |db: &Connection| {
            request.apply_once(db, || abandon_dispatch(db, &method.dispatch))
        };
        let reply = self.store.write(abandon).await?;
        let location = self.proxy.locate((&reply.result.dispatch_id).into()).await?;
        let _sent_later_on_failure = self.proxy.flush(location.node, &location.dispatch).await;
        Ok(reply)
    }

    async fn stop_worker(&self, mut record: DispatchRecord) -> Result<StopReceipt> {
        let is_flushed = self.proxy.flush(record.node, &record.dispatch).await.is_ok();
        let request = Stop { target: Target::Dispatch(record.dispatch.clone()) };
        let (already_settled, process_count) = match self.nodes.call(record.node, &request, 0).await
        {
            Ok(stopped) => {
                record.observe(stopped.worker);
                (stopped.already_settled, stopped.ended_processes)
            }
            Err(error)
                if error.code == ErrorCode::DispatchNotFound
                    && self.statuses.is_launch_over(&record) =>
            {
                let already_settled = record.state.is_final();
                if !already_settled {
                    record.end_without_worker(WorkerState::Stopped);
                }
                (already_settled, 0)
            }
            Err(error) => return Err(error),
        };
        if !is_flushed {
            let dispatch = record.dispatch.clone();
            if let Err(error) =
                self.store.write(move |db| outbox::withdraw_inputs(db, &dispatch)).await
            {
                tracing::warn!(%error, "a stopped worker's inputs were not withdrawn");
            }
            // An input may have arrived meanwhile, and resumed the worker.
            if let Ok(stopped) = self.nodes.call(record.node, &request, 0).await {
                record.observe(stopped.worker);
            }
        }
        self.statuses.persist(vec![record.clone()]).await;
        let process_action = match (&record.state, process_count) {
            (WorkerState::StopUnknown, _) => "unknown",
            (_, 0) => "none",
            _ => "closed_agent_terminal",
        };
        Ok(to_receipt(record, already_settled, process_action))
    }

    async fn release_worker(&self, mut record: DispatchRecord) -> Result<Released> {
        self.proxy.flush(record.node, &record.dispatch).await?;
        let request = ByDispatchId { dispatch: record.dispatch.clone(), method: Release };
        let released = self.nodes.call(record.node, &request, GIT_TIMEOUT_MS).await?;
        record.observe(released.worker.clone());
        self.statuses.persist(vec![record]).await;
        Ok(released)
    }

    /// `operation` is idempotent in itself and must work with a full disk, so its receipt is stored
    /// only afterwards.
    async fn run_once<T, F>(
        &self,
        request_id: String,
        verb: &'static str,
        dispatch: DispatchRef,
        operation: impl FnOnce(DispatchRecord) -> F,
    ) -> Result<IdempotentReply<T>>
    where
        T: Clone + Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<T>>,
    {
        let request = Request::new(request_id, verb, &dispatch);
        let lookup = request.clone();
        if let Some(result) = self.store.read(move |db| lookup.find_receipt(db)).await? {
            return Ok(IdempotentReply { result, replayed: true });
        }
        let result = operation(self.proxy.get_record(dispatch).await?).await?;
        let receipt = result.clone();
        let _ = self.store.write(move |db| request.save_receipt(db, &receipt, false)).await;
        Ok(IdempotentReply { result, replayed: false })
    }
}

fn abandon_dispatch(db: &Connection, dispatch: &DispatchRef) -> StoreResult<StopReceipt> {
    let mut record = get_dispatch(db, &dispatch.coordinator, &dispatch.name)?;
    let already_settled = record.state.is_final();
    if !already_settled {
        record.state = WorkerState::Abandoned;
        dispatches::update(db, &record)?;
        sync_task_status(db, &record)?;
        mail::close_questions(db, &record.dispatch)?;
        outbox::withdraw_inputs(db, &record.dispatch)?;
        let request = ByDispatchId { dispatch: record.dispatch.clone(), method: Abandon };
        outbox::push(db, record.node, OutboxItem::Abandon(request))?;
    }
    Ok(to_receipt(record, already_settled, "none"))
}

fn to_receipt(record: DispatchRecord, already_settled: bool, process_action: &str) -> StopReceipt {
    let DispatchView { dispatch_id, label, state, last_error, .. } =
        to_dispatch_view(record, false);
    let process_action = process_action.to_owned();
    StopReceipt { dispatch_id, label, state, already_settled, process_action, last_error }
}

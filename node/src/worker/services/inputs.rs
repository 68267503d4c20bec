//! The requests that fill, list and edit a worker's input queue.

use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{DispatchId, InputId};
use orca_protocol::limits::{LISTING_BYTES, TEXT_BYTES};
use orca_protocol::mail::{check_size, check_text};
use orca_protocol::methods::input::{
    AwaitInput, EditInputs, Enqueue, InputState, InputView, ListInputs,
};
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use rusqlite::Connection;

use crate::rpc::NodeRef;
use crate::store::requests::Request;
use crate::store::{Store, StoreResult, inputs};
use crate::worker::registry::{Registry, WorkerSubscription, WorkerTransaction, clamp_wait};
use crate::worker::state::{Event, MAX_QUEUED_INPUTS, Worker, status};
use crate::worker::supervisor::Supervisor;

pub struct InputService {
    pub store: Store,
    pub registry: Arc<Registry>,
    pub supervisor: Arc<Supervisor>,
}

impl InputService {
    /// An input whose id is already stored is ignored.
    pub async fn enqueue_input(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: Enqueue,
    ) -> Result<()> {
        check_size("The input", request.text.len(), TEXT_BYTES + REPORT_HEADER_BYTES)?;
        let guard = self.supervisor.acquire_dispatch(caller, dispatch.clone()).await?;
        guard
            .run_transaction(move |transaction, db| {
                if inputs::get_view(db, &dispatch, &request.input, 0)?.is_none() {
                    transaction.apply_event(Event::Enqueue(request))?;
                }
                Ok(())
            })
            .await
    }

    /// Waits for as long as the input is about to be delivered.
    pub async fn wait_for_input(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: AwaitInput,
    ) -> Result<InputView> {
        let AwaitInput { input, timeout_ms } = request;
        let mut subscription = self.registry.find_dispatch(caller, dispatch).await?;
        subscription
            .wait_until(clamp_wait(timeout_ms), |worker| {
                !status::is_delivery_imminent(worker, &input)
            })
            .await?;
        let mut views = self.read_views(subscription, move |_, _| Ok(vec![input]), 0).await?;
        views.pop().ok_or_else(input_not_found_error)
    }

    pub async fn list_inputs(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: ListInputs,
    ) -> Result<Vec<InputView>> {
        let subscription = self.registry.find_dispatch(caller, dispatch).await?;
        let finished_count = request.finished.min(MAX_QUEUED_INPUTS as u32);
        let select_ids = move |worker: &Worker, db: &Connection| {
            let queue = &worker.dispatch.queue;
            let mut ids = inputs::list_finished(db, &worker.dispatch.id, finished_count)?;
            ids.extend(queue.get_delivering_input().cloned());
            ids.extend(queue.waiting.iter().map(|input| input.id.clone()));
            Ok(ids)
        };
        self.read_views(subscription, select_ids, LISTING_BYTES + TEXT_BYTES).await
    }

    pub async fn edit_inputs(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: Idempotent<EditInputs>,
    ) -> Result<IdempotentReply<InputState>> {
        let Idempotent { request: request_id, method: edit } = request;
        edit.text.iter().try_for_each(|text| check_text("The input", text))?;
        let request = new_edit_request(request_id, &dispatch, &edit);
        let guard = self.supervisor.acquire_dispatch(caller, dispatch).await?;
        guard
            .run_transaction(move |transaction, db| {
                request.apply_once(db, || apply_edit(transaction, db, edit))
            })
            .await
    }

    /// Cancels the members' reports that wait for a lead whose team has ended.
    pub async fn cancel_pending_reports(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
    ) -> Result<()> {
        let guard = self.supervisor.acquire_dispatch(caller, dispatch).await?;
        guard.commit_event(Event::CancelPendingReports).await
    }

    /// Returns the inputs that `select_ids` names. Their texts share `total_text_bytes`.
    async fn read_views(
        &self,
        mut subscription: WorkerSubscription,
        select_ids: impl FnOnce(&Worker, &Connection) -> StoreResult<Vec<InputId>> + Send + 'static,
        total_text_bytes: usize,
    ) -> Result<Vec<InputView>> {
        // Under the lock, the queue and the stored states agree.
        let _lock = match subscription.get_cell() {
            Some(cell) => Some(cell.lock_worker().await),
            None => None,
        };
        subscription.refresh().await?;
        let worker = subscription.worker;
        let read = move |db: &Connection| {
            let ids = select_ids(&worker, db)?;
            let mut views = Vec::new();
            for id in &ids {
                let view =
                    inputs::get_view(db, &worker.dispatch.id, id, total_text_bytes / ids.len())?;
                let waiting_for = status::get_input_blocking_reason(&worker, id).map(str::to_owned);
                views.extend(view.map(|view| InputView { waiting_for, ..view }));
            }
            Ok(views)
        };
        self.store.read(read).await
    }
}

/// Fails unless each input of `edit` exists, has the required origin, and is still waiting.
pub fn check_editable(worker: &Worker, db: &Connection, edit: &EditInputs) -> StoreResult<()> {
    for id in &edit.inputs {
        let InputView { state, source, .. } =
            inputs::get_view(db, &worker.dispatch.id, id, 0)?.ok_or_else(input_not_found_error)?;
        if edit.only.as_ref().is_some_and(|origin| *origin != source) {
            let error =
                Error::new(ErrorCode::Forbidden, format!("{id} was written by the {source}."));
            return Err(error.with_next_step("Change only your own.").into());
        }
        if worker.dispatch.queue.get_index(id).is_none() {
            let error = Error::new(
                ErrorCode::InputNotWaiting,
                format!("{id} is {state}, so it cannot be changed."),
            );
            return Err(error
                .with_reason(state.as_str())
                .with_next_step("Send a new input.")
                .into());
        }
    }
    Ok(())
}

/// Returns the new state of the first input.
fn apply_edit(
    transaction: &mut WorkerTransaction,
    db: &Connection,
    edit: EditInputs,
) -> StoreResult<InputState> {
    check_editable(transaction.get_worker(), db, &edit)?;
    let is_kept = edit.text.is_some() && !edit.inputs.is_empty();
    transaction.apply_event(Event::EditInputs { inputs: edit.inputs, text: edit.text })?;
    Ok(if is_kept { InputState::Queued } else { InputState::Cancelled })
}

fn new_edit_request(request_id: String, dispatch: &DispatchId, edit: &EditInputs) -> Request {
    Request::new(request_id, "queue", &(dispatch, edit))
}

fn input_not_found_error() -> Error {
    Error::new(ErrorCode::InputNotFound, "The worker has no input with that id.")
        .with_next_step("See `orca queue list LABEL --all`.")
}

/// The allowance for the heading of a member's report.
const REPORT_HEADER_BYTES: usize = 128 << 10;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::tests::get_request_digest;

    #[test]
    fn the_request_digest_matches_the_released_version() {
        let edit =
            EditInputs { inputs: vec![InputId::new([8; 6])], text: Some("new".into()), only: None };
        let request = new_edit_request("id".into(), &DispatchId::new([1; 6]), &edit);
        assert_eq!(get_request_digest(&request), "190D819DD13B773D03E9A8A13116D60C");
    }
}

//! The requests that show a Dispatch, or wait for it to reach a state.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::input::{WaitCondition, WaitForWorker, WaitForWorkerReply};
use orca_protocol::methods::worker::{AwaitStart, StartOutcome, WorkerView};
use orca_protocol::status::StartState;
use tokio::time::{Instant, timeout_at};

use crate::outbox::Outbox;
use crate::rpc::NodeRef;
use crate::worker::output::OutputReader;
use crate::worker::registry::{Registry, clamp_wait};
use crate::worker::state::{Event, Worker, status};

pub struct StatusService {
    pub registry: Arc<Registry>,
    pub output: Arc<OutputReader>,
    pub outbox: Arc<Outbox>,
}

impl StatusService {
    /// Returns `None` for each Dispatch that `caller` does not have on this node.
    pub async fn show_workers(
        &self,
        caller: NodeRef,
        dispatches: Vec<DispatchId>,
    ) -> Result<Vec<Option<WorkerView>>> {
        if dispatches.len() > MAX_SHOWN_DISPATCHES {
            return Err(Error::invalid(format!(
                "At most {MAX_SHOWN_DISPATCHES} Dispatches are shown at once."
            )));
        }
        let is_listing = dispatches.len() > 1;
        let mut views = Vec::new();
        for dispatch in dispatches {
            views.push(match self.registry.find_dispatch(caller, dispatch).await {
                Ok(subscription) => Some(status::get_view(&subscription.worker)),
                Err(error) if error.code == ErrorCode::DispatchNotFound => None,
                // One record that cannot be decoded must not hide the other workers.
                Err(error) if is_listing && error.code != ErrorCode::StorageUnavailable => None,
                Err(error) => return Err(error),
            });
        }
        Ok(views)
    }

    pub async fn wait_for_start(
        &self,
        caller: NodeRef,
        request: AwaitStart,
    ) -> Result<StartOutcome> {
        let mut subscription = self.registry.find_dispatch(caller, request.dispatch).await?;
        let timeout = Duration::from_millis(request.timeout_ms.into());
        let is_decided = subscription
            .wait_until(timeout, |worker| status::get_start_state(worker).is_some())
            .await?;
        if !is_decided
            && !subscription.worker.pane.state.has_exited()
            && let Some(cell) = subscription.get_cell().cloned()
        {
            let screen = self.output.read_stable_screen(&mut subscription).await?;
            cell.publish_event(Event::StartTimedOut { screen }).await?;
            subscription.refresh().await?;
        }
        let state =
            status::get_start_state(&subscription.worker).unwrap_or(StartState::OutcomeUnknown);
        let mut screen = None;
        if state != StartState::Ready {
            screen = Some(self.output.read_stable_screen(&mut subscription).await?);
        } else if subscription.worker.dispatch.queue.pane.has_acknowledged_input {
            // An agent writes a prompt just after it takes it. A read in between would fall back
            // to the terminal, and its cursor would stay there.
            self.output.wait_for_first_message(&mut subscription).await?;
        }
        Ok(StartOutcome { state, worker: status::get_view(&subscription.worker), screen })
    }

    pub async fn wait_for_worker(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: WaitForWorker,
    ) -> Result<WaitForWorkerReply> {
        let WaitForWorker { until, timeout_ms } = request;
        let mut subscription = self.registry.find_dispatch(caller, dispatch.clone()).await?;
        let timeout = clamp_wait(timeout_ms);
        let deadline = Instant::now() + timeout;
        subscription
            .wait_until(timeout, |worker| select_condition(worker, &until).is_some())
            .await?;
        let condition = select_condition(&subscription.worker, &until);
        if condition == Some(WaitCondition::Done) {
            let deadline = deadline.min(Instant::now() + REPORTED_TURN_TIMEOUT);
            let _ = timeout_at(deadline, subscription.wait_for_reported_turn_end()).await;
        }
        if condition.is_some() {
            // The caller reads the Run's mail and Tasks next. A change can be published before it
            // is stored, and its mail is in the outbox only once the write has finished.
            if let Some(cell) = subscription.get_cell() {
                drop(cell.lock_worker().await);
            }
            let _ = self.outbox.flush(caller, &dispatch, FLUSH_TIMEOUT).await;
        }
        Ok(WaitForWorkerReply { condition, worker: status::get_view(&subscription.worker) })
    }
}

/// Returns one of `expected` that holds (any, if it is empty), or else one that needs attention.
fn select_condition(worker: &Worker, expected: &[WaitCondition]) -> Option<WaitCondition> {
    let conditions = status::list_wait_conditions(worker);
    let needs_attention = |condition: &&WaitCondition| {
        !matches!(condition, WaitCondition::Idle | WaitCondition::Done)
    };
    let matching =
        conditions.iter().find(|condition| expected.is_empty() || expected.contains(condition));
    matching.or_else(|| conditions.iter().find(needs_attention)).cloned()
}

/// How long a request waits for the Run home to accept the Dispatch's notifications.
pub(super) const FLUSH_TIMEOUT: Duration = Duration::from_millis(1_500);
/// How long a wait continues after a report, for the end of its turn.
const REPORTED_TURN_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SHOWN_DISPATCHES: usize = 1_000;

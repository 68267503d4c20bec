//! The single writer of each pane. It performs the actions that the worker's state asks for, and
//! reports each result as an event.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::message::{Block, Message, Role};
use orca_protocol::methods::pane::{Write, WriteIfUnchanged};
use tokio::time::{Instant, sleep, timeout};

use crate::agents;
use crate::store::{Store, inputs};
use crate::util::clock::now_ms;
use crate::util::random;
use crate::worker::output::OutputReader;
use crate::worker::panes::PaneTerminator;
use crate::worker::registry::{WorkerCell, WorkerSubscription};
use crate::worker::state::{
    Action, DeliveryStage, DeliveryStep, Event, KeyPurpose, TurnEnd, Worker, get_next_action,
    get_next_delivery_step,
};

pub struct InputWriter {
    pub store: Store,
    pub output: Arc<OutputReader>,
    pub terminator: Arc<PaneTerminator>,
}

impl InputWriter {
    pub(super) async fn run_until_exit(&self, cell: &Arc<WorkerCell>) {
        loop {
            let mut subscription = WorkerSubscription::new(cell.clone());
            let Some(action) = get_next_action(&subscription.worker, now_ms()) else { return };
            if let Err(error) = self.perform_action(cell, &mut subscription, action).await {
                if error.code != ErrorCode::TerminalGone {
                    tracing::warn!(%error, "a delivery failed, and will be retried");
                }
                let _ = timeout(RETRY_INTERVAL, subscription.wait_for_change()).await;
            }
        }
    }

    async fn perform_action(
        &self,
        cell: &Arc<WorkerCell>,
        subscription: &mut WorkerSubscription,
        action: Action,
    ) -> Result<()> {
        match action {
            Action::AcceptTrustDialog => self.accept_trust_dialog(cell, subscription).await,
            Action::ConfirmFirstPrompt => {
                self.output.wait_for_first_message(subscription).await?;
                cell.publish_event(Event::FirstPromptRecorded).await
            }
            Action::SuspendIdleWorker => {
                cell.commit_event(Event::IdleTimedOut).await?;
                self.terminator.continue_stop(cell);
                Ok(())
            }
            Action::CaptureDialog => {
                let screen = self.output.read_stable_screen(subscription).await?;
                cell.publish_event(Event::DialogDrawn { screen }).await
            }
            Action::Deliver(step) => self.perform_delivery_step(cell, subscription, step).await,
        }
    }

    async fn perform_delivery_step(
        &self,
        cell: &Arc<WorkerCell>,
        subscription: &mut WorkerSubscription,
        step: DeliveryStep,
    ) -> Result<()> {
        let worker = subscription.worker.clone();
        match step {
            DeliveryStep::Wait(deadline_ms) => {
                cell.save_published().await?;
                let remaining = deadline_ms.map_or(Duration::MAX, |deadline_ms| {
                    Duration::from_millis((deadline_ms - now_ms()).max(0).unsigned_abs())
                });
                let _ = timeout(remaining, subscription.wait_for_change()).await;
                Ok(())
            }
            DeliveryStep::Begin(input) => {
                let lock = cell.lock_worker().await;
                lock.run_transaction(|transaction, db| {
                    let text_bytes = inputs::get_text(db, &input)?.len();
                    Ok(transaction.apply_event(Event::BeginDelivery { input, text_bytes })?)
                })
                .await
            }
            DeliveryStep::Type(input) => {
                let id = input.id.clone();
                let text = self.store.read(move |db| inputs::get_text(db, &id)).await?;
                let keys = agents::encode_keystrokes(
                    worker.profile.get_adapter(),
                    &worker.format_prompt(&input, text),
                );
                send_keys(cell, &worker, KeyPurpose::Text.get_request_id(&input.id), keys)
                    .await
                    .map(drop)
            }
            DeliveryStep::Escape(input) => {
                let request_id = KeyPurpose::Escape.get_request_id(&input);
                send_keys(cell, &worker, request_id, agents::INTERRUPT_KEYS.into()).await.map(drop)
            }
            DeliveryStep::ClearComposer => clear_composer(cell).await,
            DeliveryStep::Requeue => cell.commit_event(Event::RequeueDelivery).await,
            DeliveryStep::MarkUncertain => cell.commit_event(Event::DeliveryTimedOut).await,
            DeliveryStep::CloseTurn => {
                let error_message = self.wait_for_final_message(subscription).await?;
                cell.publish_event(Event::CloseTurn { error_message }).await
            }
        }
    }

    /// Waits until a read would show the turn's end, since an agent can signal it before writing
    /// it. Returns the text of an API error, which some agents give only in the transcript.
    async fn wait_for_final_message(
        &self,
        subscription: &mut WorkerSubscription,
    ) -> Result<Option<String>> {
        let (role, prefix) =
            match subscription.worker.dispatch.queue.turn.as_ref().map(|turn| turn.stage) {
                Some(DeliveryStage::Ended { end: TurnEnd::Answered, .. }) => (Role::Assistant, ""),
                Some(DeliveryStage::Ended { end: TurnEnd::Error, .. }) => {
                    (Role::System, orca_transcript::API_ERROR)
                }
                _ => return Ok(None),
            };
        let extract_text = |message: &Message| match message.blocks.last() {
            Some(Block::Text { text }) if message.role == role && text.starts_with(prefix) => {
                Some(text.clone())
            }
            _ => None,
        };
        self.output.wait_for_newest_message(subscription, FINAL_MESSAGE_TIMEOUT, extract_text).await
    }

    /// Types the user's `--trust`. A dialog that does not look as expected is left to the user.
    async fn accept_trust_dialog(
        &self,
        cell: &Arc<WorkerCell>,
        subscription: &mut WorkerSubscription,
    ) -> Result<()> {
        let deadline = Instant::now() + TRUST_DIALOG_TIMEOUT;
        while Instant::now() < deadline {
            let screen = self.output.read_stable_screen(subscription).await?;
            let worker = cell.get_worker();
            if !worker.should_accept_trust_dialog() {
                return Ok(());
            }
            if let Some(key) = worker.profile.get_adapter().get_trust_dialog_key(&screen) {
                send_keys(cell, &worker, random::generate_u64(), key.into()).await?;
            }
        }
        cell.publish_event(Event::TrustDialogTimedOut).await
    }
}

async fn clear_composer(cell: &Arc<WorkerCell>) -> Result<()> {
    sleep(COMPOSER_DELAY).await;
    let worker = cell.get_worker();
    if get_next_delivery_step(&worker, now_ms()) == DeliveryStep::ClearComposer
        && send_keys(cell, &worker, random::generate_u64(), agents::CLEAR_COMPOSER_KEYS.into())
            .await?
    {
        sleep(COMPOSER_DELAY).await;
        cell.publish_event(Event::ComposerCleared).await?;
    }
    Ok(())
}

/// Writes `bytes` only if the pane has had no event since `worker`, and returns whether it did.
async fn send_keys(
    cell: &Arc<WorkerCell>,
    worker: &Worker,
    request_id: u64,
    bytes: Vec<u8>,
) -> Result<bool> {
    let request = WriteIfUnchanged {
        write: Write { request: request_id, bytes },
        seen: worker.pane.last_event_number,
    };
    let is_written = cell.get_pane_client().call(&request).await?;
    cell.poll_host_events().await.map(|()| is_written)
}

pub(super) const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const FINAL_MESSAGE_TIMEOUT: Duration = Duration::from_secs(1);
/// Claude Code restores an interrupted prompt just after its turn, and quits at two quick Ctrl-Cs.
const COMPOSER_DELAY: Duration = Duration::from_millis(450);
const TRUST_DIALOG_TIMEOUT: Duration = Duration::from_secs(8);

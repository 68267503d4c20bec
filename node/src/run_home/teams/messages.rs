//! The tools that send messages to members and edit their queues.

use std::collections::HashSet;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::InputId;
use orca_protocol::mail::check_text;
use orca_protocol::methods::input::{EditInputs, Enqueue, InputReceipt, InputState, ListInputs};
use orca_protocol::methods::role::Origin;
use orca_protocol::methods::runs::Idempotent;
use rusqlite::Connection;

use super::context::ToolContext;
use super::digests::new_send_request;
use super::directory::{MemberDirectory, MemberParameter, address_request};
use super::session::SessionSnapshot;
use crate::run_home::dispatches::WorkerProxy;
use crate::run_home::mail::{RECEIPT_TIMEOUT_MS, SendService, enqueue_input, new_text_input};
use crate::store::dispatches::DispatchRecord;
use crate::store::teams::{self, Member};
use crate::store::{Store, StoreResult};
use crate::tools::definitions::*;
use crate::tools::{ErrorDetails, NextStep, ToolError, ToolErrorCode, ToolResult};
use crate::util::clock::now_ms;

pub(super) struct MessageService {
    pub store: Store,
    pub directory: Arc<MemberDirectory>,
    pub proxy: Arc<WorkerProxy>,
    pub sends: Arc<SendService>,
}

impl MessageService {
    pub async fn send_message(
        &self,
        context: &ToolContext,
        parameters: SendToWorker,
    ) -> ToolResult<SendToWorkerOutput> {
        let input = new_text_input(parameters.message);
        let SentMessage { member, session, receipt } =
            self.enqueue_for_member(context, &parameters.target_session_id, input).await?;
        let wake_kind = match receipt.state {
            InputState::Queued => WakeKind::Queued,
            _ if session.is_pane_running() => WakeKind::AlreadyActive,
            _ => WakeKind::Resumed,
        };
        let queued =
            QueuedMessage { queued_message_id: receipt.input_id, waiting_for: receipt.waiting_for };
        Ok(SendToWorkerOutput {
            target_session_id: member.dispatch,
            target_title: member.record.label,
            target_last_user_send_at: member.record.last_sent_at_ms,
            agent_kind: AgentName(member.record.agent),
            wake_kind,
            queued: (wake_kind == WakeKind::Queued).then_some(queued),
        })
    }

    pub async fn interrupt_worker(
        &self,
        context: &ToolContext,
        parameters: InterruptWorker,
    ) -> ToolResult<InterruptWorkerOutput> {
        let input = Enqueue { interrupt: true, ..new_text_input(parameters.message) };
        let SentMessage { member, session, receipt } =
            self.enqueue_for_member(context, &parameters.target_session_id, input).await?;
        Ok(InterruptWorkerOutput {
            target_session_id: member.dispatch,
            agent_kind: AgentName(member.record.agent),
            stop_outcome: get_stop_outcome(&session, &receipt),
            queued_message_id: receipt.input_id,
            queue_paused: session.is_queue_paused(),
        })
    }

    pub async fn get_queue_status(
        &self,
        context: &ToolContext,
        parameters: GetWorkerQueueStatus,
    ) -> ToolResult<QueueStatusOutput> {
        let (member, dispatch) =
            self.directory.resolve_member(context, &parameters.worker_id).await?;
        let queue = self.list_queue(&member).await?;
        let session = self.directory.refresh_session(dispatch).await;
        Ok(QueueStatusOutput {
            worker_id: member.worker_id(),
            worker_session_id: member.dispatch,
            status: session.get_turn_status(),
            summary: QueueSummary {
                queued_count: queue.len() as u32,
                ..session.to_queue_summary()
            },
            queue,
        })
    }

    pub async fn update_message(
        &self,
        context: &ToolContext,
        parameters: UpdateQueuedMessage,
    ) -> ToolResult<UpdateMessageOutput> {
        let UpdateQueuedMessage { worker_id, queued_message_id, message } = parameters;
        let (member, _) = self.directory.resolve_member(context, &worker_id).await?;
        self.edit_queue(context, &member, vec![queued_message_id.clone()], Some(message)).await?;
        Ok(UpdateMessageOutput { worker_id: member.worker_id(), queued_message_id, updated: true })
    }

    pub async fn cancel_message(
        &self,
        context: &ToolContext,
        parameters: CancelQueuedMessage,
    ) -> ToolResult<CancelMessageOutput> {
        let CancelQueuedMessage { worker_id, queued_message_id } = parameters;
        let (member, _) = self.directory.resolve_member(context, &worker_id).await?;
        self.edit_queue(context, &member, vec![queued_message_id.clone()], None).await?;
        Ok(CancelMessageOutput {
            worker_id: member.worker_id(),
            queued_message_id,
            cancelled: true,
        })
    }

    pub async fn merge_messages(
        &self,
        context: &ToolContext,
        parameters: MergeQueuedMessages,
    ) -> ToolResult<MergeMessagesOutput> {
        let MergeQueuedMessages { worker_id, queued_message_ids: ids, message } = parameters;
        let (member, _) = self.directory.resolve_member(context, &worker_id).await?;
        let merged_count = ids.len();
        if merged_count < 2 || HashSet::<_>::from_iter(&ids).len() < merged_count {
            return Err(ToolError::invalid("A merge takes two or more different ids."));
        }
        let queued_message_id = ids[0].clone();
        let Err(error) = self.edit_queue(context, &member, ids, Some(message)).await else {
            let queue = self.list_queue(&member).await?;
            return Ok(MergeMessagesOutput {
                worker_id: member.worker_id(),
                queued_message_id,
                merged_count,
                queue,
            });
        };
        Err(match error.code {
            ToolErrorCode::QueuedMessageNotFound
            | ToolErrorCode::NotLeadMessage
            | ToolErrorCode::MessageConsuming => {
                ToolError::new(ToolErrorCode::QueueChanged, error.message)
                    .with_next_step("Nothing was merged; look at the queue again.")
                    .with_details(ErrorDetails::Queue { queue: self.list_queue(&member).await? })
            }
            _ => error,
        })
    }

    async fn enqueue_for_member(
        &self,
        context: &ToolContext,
        name: &str,
        input: Enqueue,
    ) -> ToolResult<SentMessage> {
        check_text("The message", &input.text)?;
        let (member, dispatch) =
            self.directory.resolve_member_as(context, name, MemberParameter::Recipient).await?;
        let _environment_guard =
            self.sends.cache_environment(&dispatch, context.get_environment()).await;
        let session = self.directory.refresh_session(dispatch.clone()).await;
        let request =
            new_send_request(context.request_id.clone(), name, &input.text, input.interrupt);
        let enqueue =
            move |db: &Connection| request.apply_once(db, || record_message(db, &dispatch, input));
        let mut receipt = self.store.write(enqueue).await?.result;
        self.sends.refresh_receipt(&mut receipt, RECEIPT_TIMEOUT_MS).await?;
        if let InputState::Failed | InputState::Uncertain = receipt.state {
            let reason = receipt.reason.unwrap_or_default();
            return Err(ToolError::new(ToolErrorCode::AgentNotReady, reason)
                .with_next_step("Tell the user."));
        }
        Ok(SentMessage { member, session, receipt })
    }

    /// Replaces the lead's messages `ids` with `text`, or cancels them if `text` is `None`.
    async fn edit_queue(
        &self,
        context: &ToolContext,
        member: &Member,
        ids: Vec<String>,
        text: Option<String>,
    ) -> ToolResult<()> {
        let inputs = ids.into_iter().map(InputId::try_from).collect::<Result<_, _>>();
        let method = EditInputs {
            inputs: inputs.map_err(|_| not_in_queue())?,
            text,
            only: Some(Origin::Lead),
        };
        let request = Idempotent { request: context.request_id.clone(), method };
        let result = self.proxy.forward(address_request(&member.dispatch, request)).await;
        result.map(drop).map_err(to_edit_error)
    }

    async fn list_queue(&self, member: &Member) -> ToolResult<Vec<QueueEntry>> {
        let request = address_request(&member.dispatch, ListInputs { finished: 0 });
        let inputs = self.proxy.forward(request).await?.into_iter().enumerate();
        let entries = inputs.map(|(position, input)| QueueEntry {
            queued_message_id: input.input_id,
            position,
            source: input.source,
            content: input.text,
            clipped: input.clipped,
            consuming: input.state == InputState::Delivering,
        });
        Ok(entries.collect())
    }
}

/// `member` and `session` are from before the message was queued.
struct SentMessage {
    member: Member,
    session: SessionSnapshot,
    receipt: InputReceipt,
}

fn record_message(
    db: &Connection,
    recipient: &DispatchRecord,
    input: Enqueue,
) -> StoreResult<InputReceipt> {
    let receipt = enqueue_input(db, recipient, input)?;
    if let Some(mut member) = teams::find_member(db, &recipient.dispatch)? {
        member.record.last_sent_at_ms = Some(now_ms());
        teams::update_member(db, &member)?;
    }
    Ok(receipt)
}

fn get_stop_outcome(session: &SessionSnapshot, receipt: &InputReceipt) -> StopOutcome {
    if session.is_stale {
        StopOutcome::Unconfirmed
    } else if !session.is_in_turn() {
        StopOutcome::NoActiveTurn
    } else if session.is_queue_paused() {
        StopOutcome::WaitingForSafePoint
    } else if receipt.state == InputState::Queued {
        StopOutcome::Unconfirmed
    } else {
        StopOutcome::Requested
    }
}

fn to_edit_error(error: Error) -> ToolError {
    // The reason of `InputNotWaiting` is the input's state.
    match (&error.code, error.data.reason.as_deref().map(InputState::from)) {
        (ErrorCode::InputNotWaiting, Some(InputState::Delivering)) => ToolError::new(
            ToolErrorCode::MessageConsuming,
            "The worker is taking that message now.",
        )
        .with_next_step("Send a new one."),
        (ErrorCode::InputNotWaiting, None) => {
            ToolError::new(ToolErrorCode::QueuedMessageNotFound, error.message)
        }
        (ErrorCode::InputNotWaiting | ErrorCode::InputNotFound, _) => not_in_queue(),
        (ErrorCode::Forbidden, _) => ToolError::new(
            ToolErrorCode::NotLeadMessage,
            "That message is not yours, so leave it as it is.",
        ),
        _ => error.into(),
    }
}

fn not_in_queue() -> ToolError {
    ToolError::new(
        ToolErrorCode::QueuedMessageNotFound,
        "That message does not wait in this queue.",
    )
    .with_next_step(NextStep::ListQueue)
}

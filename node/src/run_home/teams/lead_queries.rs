//! Answers a member's queries about its lead. None of them resumes the lead.

use std::sync::Arc;

use orca_protocol::ids::{DispatchId, WorkerId};
use orca_protocol::message::{Message, Role};
use orca_protocol::methods::team::{QueryLead, TeamReply};
use orca_protocol::page::ReadOptions;
use rusqlite::Connection;

use super::directory::MemberDirectory;
use super::transcript::{MAX_PAGES_PER_CALL, TranscriptReader, has_text};
use crate::rpc::NodeRef;
use crate::run_home::dispatches::get_dispatch_on_node;
use crate::store::dispatches::DispatchRecord;
use crate::store::{Store, teams};
use crate::tools::definitions::{
    HistoryCursor, HistoryMessage, LeadHistoryOutput, LeadStatus, LeadStatusOutput, ReadLead,
    ReadLeadHistory, ReadLeadOutput,
};
use crate::tools::{MemberCall, ToolError, ToolErrorCode, ToolResult, reply};

pub(super) struct LeadQueryService {
    store: Store,
    directory: Arc<MemberDirectory>,
    transcripts: TranscriptReader,
}

impl LeadQueryService {
    pub fn new(
        store: Store,
        directory: Arc<MemberDirectory>,
        transcripts: TranscriptReader,
    ) -> Self {
        Self { store, directory, transcripts }
    }

    /// `sender` must be the node of the member that `query` names.
    pub async fn handle_query(&self, sender: NodeRef, query: QueryLead) -> TeamReply {
        let tool_name = query.tool.clone();
        let result = self.run_query(sender, query).await;
        result.unwrap_or_else(|error| reply::encode_error(&tool_name, error))
    }

    async fn run_query(&self, sender: NodeRef, query: QueryLead) -> ToolResult<TeamReply> {
        let worker_id = WorkerId::from_dispatch(&query.dispatch);
        let lead = self.find_lead_of_member(sender, query.dispatch).await?;
        let call = MemberCall::parse(&query.tool, query.parameters.0)?;
        let claimed_id = match &call {
            MemberCall::ReadLeadHistory(parameters) => &parameters.worker_id,
            MemberCall::LeadStatus(parameters) => &parameters.worker_id,
            MemberCall::ReadLead(parameters) => &parameters.worker_id,
        };
        if claimed_id != worker_id.as_str() {
            let message = format!("That worker_id is not yours, which is {worker_id}.");
            return Err(ToolError::new(ToolErrorCode::IdentityRejected, message));
        }
        let lead = lead.ok_or_else(|| {
            let message = "Your lead runs outside Orca, so it cannot be read.";
            ToolError::new(ToolErrorCode::LeadNotSupported, message)
                .with_next_step("Ask it with send_to_lead.")
        })?;
        Ok(match call {
            MemberCall::ReadLeadHistory(parameters) => {
                let history = self.read_history(worker_id, lead.dispatch, *parameters).await;
                reply::encode::<ReadLeadHistory>(history)
            }
            MemberCall::LeadStatus(_) => {
                reply::encode::<LeadStatus>(Ok(self.get_status(worker_id, lead).await))
            }
            MemberCall::ReadLead(_) => {
                let status = self.get_status(worker_id, lead).await;
                let result = self.transcripts.find_latest_answer(&status.lead_session_id).await?;
                reply::encode::<ReadLead>(Ok(ReadLeadOutput { status, result }))
            }
        })
    }

    /// Fails unless `member` is an active member. Returns `None` if its lead has no pane.
    async fn find_lead_of_member(
        &self,
        sender: NodeRef,
        member: DispatchId,
    ) -> ToolResult<Option<DispatchRecord>> {
        let find_lead = move |db: &Connection| {
            let run = get_dispatch_on_node(db, sender, &member)?.run;
            if teams::find_member(db, &member)?.is_none_or(|member| member.is_archived) {
                return Ok(Err(ToolError::not_a_member()));
            }
            teams::find_lead(db, &run).map(Ok)
        };
        self.store.read(find_lead).await?
    }

    async fn get_status(&self, worker_id: WorkerId, lead: DispatchRecord) -> LeadStatusOutput {
        let session = self.directory.refresh_session(lead).await;
        LeadStatusOutput {
            worker_id,
            session: session.to_status(),
            lead_session_id: session.record.dispatch,
        }
    }

    async fn read_history(
        &self,
        worker_id: WorkerId,
        lead: DispatchId,
        parameters: ReadLeadHistory,
    ) -> ToolResult<LeadHistoryOutput> {
        let limit = parameters.limit.unwrap_or(DEFAULT_HISTORY_MESSAGES);
        if !(1..=MAX_HISTORY_MESSAGES).contains(&limit) {
            return Err(ToolError::invalid(format!("limit is 1 to {MAX_HISTORY_MESSAGES}.")));
        }
        let mut cursor = parameters.cursor.map(|cursor| cursor.id);
        let mut messages = Vec::new();
        let mut byte_count = 0;
        let mut has_more = false;
        for _ in 0..MAX_PAGES_PER_CALL {
            let options = ReadOptions {
                from_start: cursor.is_none(),
                cursor: cursor.clone(),
                limit: Some((limit - messages.len() as u32).min(MAX_PAGE_MESSAGES)),
                ..ReadOptions::default()
            };
            let Some(page) = self.transcripts.read_page(&lead, options).await? else { break };
            for message in page.messages {
                if !is_history_message(&message, parameters.from_ms) {
                    continue;
                }
                let content = self.transcripts.read_unclipped_text(&lead, &message).await?;
                byte_count += content.len();
                messages.push(HistoryMessage {
                    id: message.id,
                    role: message.role,
                    content,
                    agent_meta: (),
                    created_at_ms: message.timestamp,
                });
            }
            cursor = Some(page.cursor);
            has_more = page.has_more;
            if !has_more || messages.len() >= limit as usize || byte_count > MAX_HISTORY_BYTES {
                break;
            }
        }
        let created_at_ms = messages.last().and_then(|message| message.created_at_ms);
        let next_cursor = cursor.map(|id| HistoryCursor { created_at_ms, id });
        Ok(LeadHistoryOutput { worker_id, lead_session_id: lead, messages, has_more, next_cursor })
    }
}

fn is_history_message(message: &Message, from_ms: Option<i64>) -> bool {
    let is_in_range = from_ms.zip(message.timestamp).is_none_or(|(from_ms, time)| time >= from_ms);
    is_in_range && matches!(message.role, Role::User | Role::Assistant) && has_text(message)
}

const DEFAULT_HISTORY_MESSAGES: u32 = 100;
const MAX_HISTORY_MESSAGES: u32 = 200;
const MAX_PAGE_MESSAGES: u32 = 50;
/// No further page is read once the text exceeds this size.
const MAX_HISTORY_BYTES: usize = 128 << 10;

//! The tools that return a member's status, conversation, code changes and reports.

use std::sync::Arc;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::ids::{DispatchId, WorkerId};
use orca_protocol::mail::Mail;
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::methods::code::{Diff, DiffPage, Pull, PullReceipt};
use orca_protocol::methods::mail::MailCheck;
use orca_protocol::page::ReadOptions;

use super::context::ToolContext;
use super::directory::{MemberDirectory, address_request};
use super::reports::format_report;
use super::transcript::TranscriptReader;
use crate::run_home::dispatches::{ReadService, WorkerProxy};
use crate::run_home::mail::Inbox;
use crate::run_home::transfer::PullService;
use crate::tools::ToolResult;
use crate::tools::definitions::{
    CheckInbox, CheckInboxOutput, DiffWorker, MemberReport, PullWorker, ReadWorker,
    ReadWorkerOutput, WorkerContent, WorkerStatus, WorkerStatusOutput,
};

pub(super) struct ResultService {
    pub directory: Arc<MemberDirectory>,
    pub transcripts: TranscriptReader,
    pub proxy: Arc<WorkerProxy>,
    pub reads: Arc<ReadService>,
    pub pulls: Arc<PullService>,
    pub inbox: Arc<Inbox>,
}

impl ResultService {
    pub async fn get_status(
        &self,
        context: &ToolContext,
        parameters: WorkerStatus,
    ) -> ToolResult<WorkerStatusOutput> {
        let (_, dispatch) = self.directory.resolve_member(context, &parameters.worker_id).await?;
        Ok(self.directory.refresh_session(dispatch).await.to_worker_status())
    }

    pub async fn read_worker(
        &self,
        context: &ToolContext,
        parameters: ReadWorker,
    ) -> ToolResult<ReadWorkerOutput> {
        let (member, dispatch) =
            self.directory.resolve_member(context, &parameters.worker_id).await?;
        let (content, session) = tokio::join!(
            self.read_content(&member.dispatch, parameters),
            self.directory.refresh_session(dispatch)
        );
        Ok(ReadWorkerOutput { status: session.to_worker_status(), content: content? })
    }

    pub async fn diff_worker(
        &self,
        context: &ToolContext,
        parameters: DiffWorker,
    ) -> ToolResult<DiffPage> {
        let DiffWorker { worker_id, stat, cursor } = parameters;
        let (member, _) = self.directory.resolve_member(context, &worker_id).await?;
        let diff = Diff { stat: stat == Some(true), cursor, large: false };
        let page = self.proxy.forward(address_request(&member.dispatch, diff));
        Ok(context.run_while_connected(page).await??)
    }

    pub async fn pull_worker(
        &self,
        context: &ToolContext,
        parameters: PullWorker,
    ) -> ToolResult<PullReceipt> {
        let (member, _) = self.directory.resolve_member(context, &parameters.worker_id).await?;
        let new_request = |branch| Pull {
            request: context.request_id.clone(),
            dispatch: (&member.dispatch).into(),
            branch,
            caller: context.lead.caller.clone(),
        };
        match self.pulls.pull(new_request(None)).await {
            // The default branch can belong to an archived member that had the same label.
            Err(error) if error.code == ErrorCode::BranchExists => {
                let id_digits = member.dispatch.as_str().trim_start_matches("ctx_");
                let branch = format!("orca/{}-{id_digits:.6}", member.record.label);
                Ok(self.pulls.pull(new_request(Some(branch))).await?)
            }
            result => Ok(result?),
        }
    }

    pub async fn check_inbox(
        &self,
        context: &ToolContext,
        parameters: CheckInbox,
    ) -> ToolResult<CheckInboxOutput> {
        let wait_ms = parameters.wait_ms.unwrap_or(DEFAULT_INBOX_WAIT_MS).min(MAX_INBOX_WAIT_MS);
        let request = MailCheck {
            coordinator: context.lead.coordinator.clone(),
            wait_ms: (wait_ms > 0).then_some(wait_ms),
            types: Vec::new(),
        };
        let delivery = context.run_while_connected(self.inbox.check(request)).await??;
        let mail = delivery.messages.0;
        Ok(CheckInboxOutput {
            has_more: delivery.more,
            run_id: delivery.run_id,
            through: mail.last().map(|mail| mail.sequence),
            reports: mail.into_iter().map(to_report).collect(),
        })
    }

    async fn read_content(
        &self,
        dispatch: &DispatchId,
        parameters: ReadWorker,
    ) -> Result<WorkerContent> {
        let ReadWorker { cursor, limit, .. } = parameters;
        if cursor.is_none() && limit.is_none() {
            return self
                .transcripts
                .find_latest_answer(dispatch)
                .await
                .map(WorkerContent::LatestAnswer);
        }
        let options = ReadOptions { cursor, limit, ..ReadOptions::default() };
        let page = self.reads.read(WorkerRead { dispatch: dispatch.into(), options }).await?;
        Ok(WorkerContent::Page(serde_json::json!(page.json())))
    }
}

fn to_report(mail: Mail) -> MemberReport {
    MemberReport {
        worker_id: mail.dispatch_id.as_ref().map(WorkerId::from_dispatch),
        message: format_report(&mail.content),
        label: mail.from,
    }
}

const DEFAULT_INBOX_WAIT_MS: u32 = 30_000;
/// MCP clients time out a call after one minute.
const MAX_INBOX_WAIT_MS: u32 = 55_000;

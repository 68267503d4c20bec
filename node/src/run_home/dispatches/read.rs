//! `worker-read`: routed to the Dispatch's node, with a terminal fallback for a node that has no
//! structured read.

use std::sync::Arc;

use orca_protocol::cursor::{self, Cursor, CursorKey, Kind};
use orca_protocol::error::Result;
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::methods::worker::{ReadOutput, ReadTerminal, Target};
use orca_protocol::page::{
    Content, FallbackReason, Page, ReadOptions, SourceChoice, TerminalPosition,
};
use serde::{Deserialize, Serialize};

use super::proxy::{DispatchLocation, WorkerProxy};
use super::status::StatusService;
use crate::rpc::{CallError, NodeClient};

pub struct ReadService {
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
    pub key: CursorKey,
}

impl ReadService {
    pub async fn read(&self, WorkerRead { dispatch, options }: WorkerRead) -> Result<Page> {
        let location = self.proxy.locate(dispatch).await?;
        let page = self.read_page(&location, options).await?;
        self.statuses.persist_end(location, &page.status).await;
        Ok(page)
    }

    async fn read_page(&self, location: &DispatchLocation, options: ReadOptions) -> Result<Page> {
        let cursor = Cursor::from_read_options(&options, &location.dispatch)?;
        if let Some(Cursor::Signed(signed)) = &cursor
            && signed.kind() == Kind::WrappedTerminal
        {
            // Such a chain of cursors stays on the terminal, even if the node has been upgraded.
            let WrappedCursor { incarnation, position } = self.key.verify(signed)?;
            return self.read_terminal(location, &options, Some(position), Some(incarnation)).await;
        }

        // Tried every time, so that a peer's upgrade needs no restart here.
        let request = ReadOutput { dispatch: location.dispatch.clone(), options };
        match self.nodes.try_call(location.node, &request, request.options.wait_ms).await {
            Err(CallError::MethodNotFound(_)) => {
                self.read_fallback(location, &request.options, cursor).await
            }
            result => result.map_err(CallError::into_error),
        }
    }

    async fn read_fallback(
        &self,
        location: &DispatchLocation,
        options: &ReadOptions,
        cursor: Option<Cursor>,
    ) -> Result<Page> {
        let reason = FallbackReason::RemoteCapabilityUnavailable;
        match cursor {
            Some(Cursor::Line(line)) => {
                self.read_terminal(location, options, Some(TerminalPosition::at_line(line)), None)
                    .await
            }
            Some(Cursor::Signed(signed)) if signed.kind() == Kind::Transcript => {
                Err(reason.to_required_error())
            }
            Some(Cursor::Signed(_)) => Err(cursor::source_changed_error(
                "the worker's node no longer serves the read that issued it",
            )),
            None if options.needs_transcript() => Err(reason.to_required_error()),
            None => {
                let from = options.from_start.then(TerminalPosition::default);
                let page = self.read_terminal(location, options, from, None).await?;
                let fallback_reason = (options.source == SourceChoice::Auto).then_some(reason);
                Ok(Page { fallback_reason, ..page })
            }
        }
    }

    /// Wraps the plain terminal read in a page, with a cursor that the Run home signs.
    async fn read_terminal(
        &self,
        location: &DispatchLocation,
        options: &ReadOptions,
        from: Option<TerminalPosition>,
        expected_incarnation: Option<[u8; 8]>,
    ) -> Result<Page> {
        let dispatch = &location.dispatch;
        let wait_ms = if options.cursor.is_some() { options.wait_ms } else { 0 };
        let target = Target::Dispatch(dispatch.clone());
        let request = ReadTerminal { target, from, limit: options.limit, wait_ms };
        let read = self.nodes.call(location.node, &request, wait_ms).await?;
        if expected_incarnation.is_some_and(|expected| expected != read.incarnation) {
            return Err(cursor::worker_changed_error());
        }
        let cursor =
            WrappedCursor { incarnation: read.incarnation, position: read.page.next.clone() };
        Ok(Page {
            dispatch_id: dispatch.clone(),
            source_identity: self
                .key
                .digest("wrapped terminal", &(dispatch, read.incarnation))
                .text(),
            content: Content::Terminal(read.page),
            cursor: self.key.sign(dispatch, Kind::WrappedTerminal, &cursor),
            status: read.status,
            segments: 0,
            archived: read.archived,
            fallback_reason: None,
            warnings: read.warnings,
        })
    }
}

/// The body of a [`Kind::WrappedTerminal`] cursor. Its encoding is released.
#[derive(Serialize, Deserialize)]
struct WrappedCursor {
    incarnation: [u8; 8],
    position: TerminalPosition,
}

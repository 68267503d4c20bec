//! Terminal pages, from a running pane's host or from the archive that it left.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::limits::{DEFAULT_LINES, MAX_LINES};
use orca_protocol::methods::pane::{Lines, LinesReply, Output};
use orca_protocol::methods::worker::TerminalRead;
use orca_protocol::page::{TerminalPage, TerminalPosition};
use orca_transcript::{Redactor, Warnings};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use crate::config::paths::Layout;
use crate::pane::{self, Listing};
use crate::util::runtime::run_blocking;
use crate::worker::registry::WorkerSubscription;
use crate::worker::signer::Signer;
use crate::worker::state::{Worker, status};

pub struct TerminalReader {
    pub layout: Layout,
    pub signer: Signer,
    pub read_permits: Arc<Semaphore>,
}

impl TerminalReader {
    /// Returns the newest lines if `from` is `None`. Waits up to `timeout` for a line.
    pub(super) async fn read_page(
        &self,
        subscription: &mut WorkerSubscription,
        from: Option<TerminalPosition>,
        limit: Option<u32>,
        timeout: Duration,
    ) -> Result<TerminalRead> {
        let limit = limit.unwrap_or(DEFAULT_LINES).clamp(1, MAX_LINES);
        let is_continued = from.is_some();
        let mut request = Lines {
            first_line_number: subscription.worker.pane.first_line_number,
            from,
            limit,
            wait: false,
        };
        wait_for_output(subscription, &request, timeout).await?;
        let _permit = self.read_permits.acquire().await;
        let mut reply = read_live_lines(subscription, &mut request).await?;
        let worker = &subscription.worker;
        if reply.is_none() {
            let path = self.layout.screen_path(worker.get_screen_file_name());
            reply = run_blocking(move || {
                Some(Listing::from_output(&pane::read_archive(&path)?.output).read_page(&request))
            })
            .await?;
        }
        let mut warnings = Vec::new();
        let reply = reply.unwrap_or_else(|| {
            warnings.push("The terminal's output was lost with its pane.".to_owned());
            LinesReply { truncated: true, ..LinesReply::default() }
        });
        if reply.truncated && is_continued {
            warnings.push(format!(
                "Output before line {} is no longer kept, and was skipped.",
                reply.oldest
            ));
        }
        let (tail, notes) = redact_lines(&worker.build_redactor(), &reply);
        warnings.extend(notes.to_messages());
        let LinesReply { screen, truncated, limited, oldest, next, latest, .. } = reply;
        let handle = worker.profile.terminal.clone();
        Ok(TerminalRead {
            page: TerminalPage { handle, tail, screen, truncated, limited, oldest, next, latest },
            status: status::get_status(worker),
            incarnation: self.signer.derive_pane_incarnation(worker),
            archived: worker.pane.state.has_exited(),
            warnings,
        })
    }
}

/// Returns when `request` would get a line, the pane has exited, or `timeout` has passed.
async fn wait_for_output(
    subscription: &mut WorkerSubscription,
    request: &Lines,
    timeout: Duration,
) -> Result<()> {
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline
        && let Some(host) = subscription.get_pane_client()
    {
        let probe = Lines { wait: true, limit: 1, ..request.clone() };
        tokio::select! {
            _ = host.long_poll(&probe), if !subscription.worker.pane.state.is_opening() => break,
            () = sleep_until(deadline) => break,
            () = subscription.wait_for_change() => {}
        }
        subscription.refresh().await?;
    }
    Ok(())
}

/// Returns the host's reply, or `None` once the pane has exited. An opening pane is empty.
async fn read_live_lines(
    subscription: &mut WorkerSubscription,
    request: &mut Lines,
) -> Result<Option<LinesReply>> {
    loop {
        let before = subscription.worker.clone();
        request.first_line_number = before.pane.first_line_number;
        let Some(host) = subscription.get_pane_client() else { return Ok(None) };
        let reply = host.call(request).await;
        let is_gone = reply.as_ref().is_err_and(|error| error.code == ErrorCode::TerminalGone);
        if is_gone && before.pane.state.is_opening() {
            return Ok(Some(Listing::from_output(&Output::default()).read_page(request)));
        }
        // If the host is gone, its exit is about to be recorded, and a resume may follow.
        let timeout = if is_gone { EXIT_RECORD_TIMEOUT } else { Duration::ZERO };
        let is_outdated =
            |worker: &Worker| worker.pane.state.has_exited() || worker.pane.id != before.pane.id;
        if !subscription.wait_until(timeout, is_outdated).await? {
            return reply.map(Some);
        }
    }
}

/// Redacts the page's lines together with their context, and returns them without it.
fn redact_lines(redactor: &Redactor, reply: &LinesReply) -> (Vec<String>, Warnings) {
    let page = reply.before as usize..reply.lines.len().saturating_sub(reply.after as usize);
    let indices = reply.repainted.iter().map(|index| *index as usize).chain(page);
    let mut notes = Warnings::default();
    let redacted = redactor.redact_lines(&reply.lines, reply.columns, &mut notes);
    let redacted = redacted.as_deref().unwrap_or(&reply.lines);
    let is_changed = indices.clone().any(|index| redacted.get(index) != reply.lines.get(index));
    let lines = indices.filter_map(|index| redacted.get(index).cloned()).collect();
    (lines, if is_changed { notes } else { Warnings::default() })
}

const EXIT_RECORD_TIMEOUT: Duration = Duration::from_secs(4);

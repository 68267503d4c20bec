//! Runs the user's `notify` command for each [`Event::AttentionRequired`] in the event log.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::Result;
use orca_protocol::ids::Name;
use tokio::sync::Semaphore;

use super::Node;
use crate::config::Config;
use crate::store::Table;
use crate::store::events::{self, AttentionReason, Event};

/// Follows the log from its present end.
pub(super) async fn start(node: &Arc<Node>) -> Result<()> {
    let mut commits = node.store.watch(Table::Events);
    let mut last_sequence = node.store.read(events::get_last_sequence).await?;
    let (node, permits) = (node.clone(), Arc::new(Semaphore::new(MAX_CONCURRENT_COMMANDS)));
    tokio::spawn(async move {
        while commits.changed().await.is_ok() {
            tokio::time::sleep(DEBOUNCE_INTERVAL).await;
            commits.mark_unchanged();
            // After a failed read, the next commit reads the same events again.
            let entries = node.store.read(move |db| events::list_after(db, last_sequence)).await;
            for (sequence, event) in entries.unwrap_or_default() {
                last_sequence = sequence;
                let Event::AttentionRequired { label, reason, summary } = event else {
                    continue;
                };
                let (node, permits) = (node.clone(), permits.clone());
                tokio::spawn(async move {
                    let _permit = permits.acquire().await;
                    if let Err(error) = run_command(&node, &label, reason, &summary).await {
                        tracing::warn!(%error, "the notify command failed");
                    }
                });
            }
        }
    });
    Ok(())
}

async fn run_command(
    node: &Node,
    label: &Name,
    reason: AttentionReason,
    summary: &str,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let Some(program) = Config::load_async(&node.layout).await?.notify else { return Ok(()) };
    let reason = match reason {
        AttentionReason::Question => "question",
        AttentionReason::StartUnknown => "start_unknown",
        AttentionReason::Blocked => "blocked",
        AttentionReason::Consent => "consent",
    };
    let mut environment = node.workers.get_base_environment().await?;
    environment.push(("ORCA_REASON".into(), reason.into()));
    environment.push(("ORCA_LABEL".into(), label.as_str().into()));
    program.run(summary, environment, COMMAND_TIMEOUT).await?;
    Ok(())
}

/// Keeps the read of the log out of the way of the request that appended to it.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(50);
const MAX_CONCURRENT_COMMANDS: usize = 8;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

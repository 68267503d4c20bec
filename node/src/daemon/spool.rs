//! Replays the requests that commands left in the spool while no node ran.

use std::sync::Arc;

use orca_protocol::error::ErrorCode;

use super::Node;
use crate::outbox::{DISK_FULL_RETRY_INTERVAL, spool};
use crate::rpc::{Origin, Reply};

/// If the disk is full, this returns and goes on in the background.
pub(super) async fn replay(node: &Arc<Node>) {
    if !try_replay(node).await {
        let node = node.clone();
        tokio::spawn(async move {
            while !try_replay(&node).await {
                tokio::time::sleep(DISK_FULL_RETRY_INTERVAL).await;
            }
        });
    }
}

/// Returns false if a request could not be stored.
async fn try_replay(node: &Node) -> bool {
    for (path, request) in spool::list_requests(&node.layout) {
        let Reply::Frame(reply) = node.router.dispatch(Origin::User, &request).await else {
            continue;
        };
        match reply.to_error() {
            Some(error) if error.code == ErrorCode::StorageUnavailable => return false,
            // The fault is the node's and not the request's, so the next start tries it again.
            Some(error)
                if matches!(
                    error.code,
                    ErrorCode::RuntimeUnavailable | ErrorCode::RuntimeError
                ) =>
            {
                tracing::warn!(%error, "a spooled request failed, and is kept");
                continue;
            }
            Some(error) => tracing::warn!(%error, "a spooled request was refused"),
            None => {}
        }
        let _ = std::fs::remove_file(path);
    }
    node.workers.note_spool_taken();
    true
}

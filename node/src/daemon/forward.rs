//! `--environment`: runs a request on another member, as that member's user.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::limits::WAIT_MS;
use orca_protocol::methods::client::{
    ExecuteForwarded, ExecuteForwardedStream, Forward, ForwardStream,
};
use orca_protocol::revision::Revision;

use super::Node;
use super::node::is_shutdown;
use crate::rpc::{NodeRef, Origin, OutgoingRequest, Reply, Router};

pub(super) fn register_handlers(router: &mut Router, node: &Arc<Node>) {
    router.add_raw(node, async |node, _, request: Forward| forward(&node, request, false).await);
    router
        .add_raw(node, async |node, _, ForwardStream(request)| forward(&node, request, true).await);
    router.add_raw(node, async |node, _, ExecuteForwarded(request)| accept(&node, &request).await);
    router.add_raw(node, async |node, _, ExecuteForwardedStream(request)| {
        accept(&node, &request).await
    });
}

/// Runs on the node that the command was given to.
async fn forward(node: &Arc<Node>, forward: Forward, opens_stream: bool) -> Result<Reply> {
    let NodeRef::Peer(peer) = node.nodes.resolve(&forward.node)? else {
        return Ok(execute(node, &forward.request).await);
    };
    let encode = |revision: Revision| {
        // Only the command can encode its request again.
        if forward.request.revision() > revision {
            Err(Frame::revision_refusal(revision))
        } else if opens_stream {
            Ok(Frame::request(&ExecuteForwardedStream(forward.request.clone())))
        } else {
            Ok(Frame::request(&ExecuteForwarded(forward.request.clone())))
        }
    };
    let hold = Duration::from_millis(if opens_stream { 0 } else { WAIT_MS.into() });
    node.mesh.send(peer, OutgoingRequest { encode: &encode, opens_stream, hold }).await
}

/// Runs on the node that `--environment` names.
async fn accept(node: &Arc<Node>, request: &Frame) -> Result<Reply> {
    if node.mesh.is_worker_only() {
        let message = "A worker-only member runs no commands for others.";
        return Err(Error::new(ErrorCode::Forbidden, message)
            .with_next_step("Name a full member with --environment, or use --on."));
    }
    Ok(execute(node, request).await)
}

async fn execute(node: &Arc<Node>, request: &Frame) -> Reply {
    let reply = node.router.dispatch(Origin::User, request).await;
    if is_shutdown(request) {
        let node = node.clone();
        tokio::spawn(async move {
            tokio::time::sleep(SHUTDOWN_DELAY).await;
            node.shutdown.notify_one();
        });
    }
    reply
}

/// Time for the reply to a peer's shutdown to leave.
const SHUTDOWN_DELAY: Duration = Duration::from_millis(300);

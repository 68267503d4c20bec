//! The accept loop, the handling of peers' requests, and their resource limits.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method, PartialFrame};
use orca_protocol::ids::NodeId;
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::mesh::{Gossip, Handshake, Join, Statement};
use quinn::{Connection, Endpoint, Incoming, RecvStream, SendStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Mesh;
use super::identity::statement_id;
use super::link::Link;
use super::membership::join::handle_join;
use super::membership::merge_peer_statements;
use super::transport::{self, CLOSED};
use crate::rpc::{self, NodeRef, Origin, Reply, STALL_TIMEOUT, handle_unary};
use crate::util::runtime::run_to_completion;

pub(super) async fn run_accept_loop(mesh: Arc<Mesh>, endpoint: Endpoint) {
    let mut unauthenticated = std::collections::VecDeque::new();
    while let Some(incoming) = endpoint.accept().await {
        unauthenticated.retain(|task: &tokio::task::JoinHandle<_>| !task.is_finished());
        if unauthenticated.len() >= MAX_UNAUTHENTICATED / 2 && !incoming.remote_address_validated()
        {
            // Under load, require address validation first. A QUIC Retry allocates no state.
            let _ = incoming.retry();
            continue;
        }
        // Evict the oldest, so that stalled unauthenticated connections cannot block a member.
        if unauthenticated.len() >= MAX_UNAUTHENTICATED
            && let Some(oldest) = unauthenticated.pop_front()
        {
            oldest.abort();
        }
        unauthenticated.push_back(tokio::spawn(timeout(
            AUTHENTICATION_TIMEOUT,
            authenticate_connection(mesh.clone(), incoming),
        )));
    }
}

/// Serves the first request of a connection, which must be a `Handshake` or a `Join`.
async fn authenticate_connection(mesh: Arc<Mesh>, incoming: Incoming) -> Option<()> {
    let connection = incoming.await.ok()?;
    let peer = transport::get_peer_id(&connection)?;
    let (mut send, mut receive) = connection.accept_bi().await.ok()?;
    let limit =
        if mesh.roster().member(peer).is_some() { FRAME_BYTES } else { NON_MEMBER_FRAME_BYTES };
    let reply = match rpc::read_frame(&mut receive, limit).await.ok()? {
        Ok(request) if request.tag() == Join::NUMBER => {
            handle_unary(&request, |request| {
                run_to_completion(handle_join(mesh.clone(), peer, request))
            })
            .await
        }
        Ok(request) if request.tag() == Handshake::NUMBER => {
            handle_unary(&request, |request| {
                run_to_completion(handle_handshake(mesh.clone(), connection.clone(), peer, request))
            })
            .await
        }
        Ok(_) => Frame::error(not_a_member_error()).into(),
        Err(error) => Frame::error(error).into(),
    };
    let Reply::Frame(reply) = reply else { return None };
    send_reply(&mut send, &reply).await
}

async fn handle_handshake(
    mesh: Arc<Mesh>,
    connection: Connection,
    peer: NodeId,
    handshake: Handshake,
) -> Result<Vec<Statement>> {
    let mut known: HashSet<_> = handshake.statements.iter().map(statement_id).collect();
    merge_peer_statements(&mesh, peer, handshake.statements).await?;
    let roster = mesh.roster();
    match mesh.get_link(peer).filter(|_| roster.member(peer).is_some()) {
        Some(link) => {
            let missing = roster.get_missing_statements(&known);
            known.extend(missing.iter().map(statement_id));
            link.add_connection(&connection, known);
            tokio::spawn(serve_connection(mesh, link, connection));
            Ok(missing)
        }
        None if roster.was_ever_member(peer) && peer != mesh.id() => {
            Ok(roster.get_membership_statements())
        }
        None => Err(not_a_member_error()),
    }
}

/// Serves a member's requests until the connection closes.
pub(super) async fn serve_connection(mesh: Arc<Mesh>, link: Arc<Link>, connection: Connection) {
    tracing::info!(peer = %link.peer.short(), at = %connection.remote_address(), "a peer is connected");
    let budget = Arc::new(Semaphore::new(CONNECTION_BUDGET_BYTES));
    let mut requests = JoinSet::new();
    loop {
        tokio::select! {
            stream = connection.accept_bi() => match stream {
                Ok(stream) => _ = requests.spawn(serve_stream(mesh.clone(), link.clone(), budget.clone(), stream)),
                Err(_) => break,
            },
            Some(_) = requests.join_next() => {}
        }
    }
    tracing::info!(peer = %link.peer.short(), "a connection has ended");
    link.remove_connection(&connection);
}

async fn serve_stream(
    mesh: Arc<Mesh>,
    link: Arc<Link>,
    budget: Arc<Semaphore>,
    stream: (SendStream, RecvStream),
) -> Option<()> {
    let (mut send, mut receive) = stream;
    // Small frames reserve nothing: the stream limit bounds them, and they must pass while
    // large frames exhaust the budget.
    let reserve = |bytes: usize| {
        budget.try_acquire_many(if bytes > SMALL_FRAME_BYTES { bytes as u32 } else { 0 })
    };
    let header = timeout(STALL_TIMEOUT, rpc::read_header(&mut receive)).await.ok()?.ok()?;
    let reply = match PartialFrame::body_length(header, FRAME_BYTES).map(reserve) {
        Ok(Ok(_reserved)) => {
            let request = timeout(STALL_TIMEOUT, rpc::read_body(&mut receive, header, FRAME_BYTES))
                .await
                .ok()?
                .ok()?
                .ok()?;
            tokio::select! {
                biased;
                reply = route_request(&mesh, &link, request) => reply,
                _ = send.stopped() => return None,
            }
        }
        Ok(Err(_)) => Frame::error(overloaded_error()).into(),
        Err(error) => Frame::error(error).into(),
    };
    let reply = match reply {
        Reply::Frame(frame) => frame,
        Reply::Stream(served) => {
            link.keep_open_for(&send);
            return tokio::select! {
                () = rpc::splice(tokio::io::join(receive, send), served) => Some(()),
                () = mesh.wait_for_removal(link.peer) => None,
            };
        }
    };
    match reserve(reply.as_bytes().len()) {
        Ok(_reserved) => send_reply(&mut send, &reply).await,
        Err(_) => {
            drop(reply);
            send_reply(&mut send, &Frame::error(overloaded_error())).await
        }
    }
}

async fn route_request(mesh: &Arc<Mesh>, link: &Link, request: Frame) -> Reply {
    let peer = link.peer;
    if request.tag() == Gossip::NUMBER {
        let merge = |Gossip { statements }| {
            link.record_known_statements(&statements);
            let mesh = mesh.clone();
            run_to_completion(async move { merge_peer_statements(&mesh, peer, statements).await })
        };
        return handle_unary(&request, merge).await;
    }
    let origin = match mesh.roster().member(peer) {
        Some(member) if member.worker_only => Origin::WorkerOnlyPeer(peer),
        Some(_) => Origin::Node(NodeRef::Peer(peer)),
        None => return Frame::error(not_a_member_error()).into(),
    };
    // A removal aborts the request. The link sends the removal before it closes the connection.
    tokio::select! {
        biased;
        reply = (mesh.service)(origin, request) => reply,
        () = mesh.wait_for_removal(peer) => Frame::error(not_a_member_error()).into(),
    }
}

/// Writes `reply` and waits for its acknowledgement. Resets the stream after `STALL_TIMEOUT`.
async fn send_reply(send: &mut SendStream, reply: &Frame) -> Option<()> {
    let write = async {
        send.write_all(reply.as_bytes()).await.ok()?;
        send.finish().ok()?;
        send.stopped().await.ok().map(drop)
    };
    timeout(STALL_TIMEOUT, write).await.unwrap_or_else(|_| send.reset(CLOSED).ok())
}

fn not_a_member_error() -> Error {
    Error::new(ErrorCode::Forbidden, "That node does not count this one as a member of its mesh.")
        .with_next_step("Join it with a new invite.")
}

fn overloaded_error() -> Error {
    Error::new(
        ErrorCode::RemoteRuntimeUnavailable,
        "The node already holds too much unsent or unread data for this one.",
    )
    .with_next_step("Try again with fewer requests at once.")
}

/// The limit on connections that have not yet authenticated.
const MAX_UNAUTHENTICATED: usize = 64;
const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(10);
/// Fits a new member's `Handshake` in a mesh of `MAX_MEMBERS`.
const NON_MEMBER_FRAME_BYTES: usize = 512 << 10;
/// The budget for the requests and replies in flight on one connection.
const CONNECTION_BUDGET_BYTES: usize = 32 << 20;
const SMALL_FRAME_BYTES: usize = 16 << 10;

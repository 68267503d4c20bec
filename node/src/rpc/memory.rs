//! A [`NodeClient`] for tests: each node is a router in this process.

use std::collections::HashMap;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{DispatchId, Name, NodeId, TerminalHandle};
use orca_protocol::methods::client::MemberView;
use orca_protocol::methods::role::{TurnStatus, TurnSummary};
use orca_protocol::methods::worker::WorkerView;
use orca_protocol::revision::Revision;
use orca_protocol::status::{Agent, AgentState, Status, TerminalState, WorkerState};
use tokio::sync::watch;

use super::{NodeClient, NodeRef, Origin, OutgoingRequest, Reply, Router};
use crate::util::runtime::BoxFuture;

#[derive(Default)]
pub struct MemoryNodes {
    nodes: watch::Sender<HashMap<NodeRef, MemoryNode>>,
}

#[derive(Clone)]
struct MemoryNode {
    name: String,
    router: Arc<Router>,
    is_connected: bool,
    connection_count: u32,
}

impl MemoryNodes {
    /// The key that a peer sees as its caller's.
    pub const LOCAL_ID: NodeId = NodeId([0; 32]);

    /// Adds a connected node, or replaces it as an upgrade would.
    pub fn insert(&self, node: NodeRef, name: &str, router: Router) {
        self.nodes.send_modify(|nodes| {
            let connection_count = nodes.get(&node).map_or(0, |old| old.connection_count) + 1;
            let (name, router) = (name.to_owned(), Arc::new(router));
            nodes.insert(node, MemoryNode { name, router, is_connected: true, connection_count });
        });
    }

    pub fn remove(&self, node: NodeRef) {
        self.nodes.send_modify(|nodes| _ = nodes.remove(&node));
    }

    pub fn set_connected(&self, node: NodeRef, is_connected: bool) {
        self.nodes.send_modify(|nodes| {
            let node = nodes.get_mut(&node).unwrap();
            node.is_connected = is_connected;
            node.connection_count += u32::from(is_connected);
        });
    }

    fn get(&self, node: NodeRef) -> Option<MemoryNode> {
        self.nodes.borrow().get(&node).cloned()
    }

    fn wait_for<'a>(
        &'a self,
        node: NodeRef,
        condition: impl Fn(Option<&MemoryNode>) -> bool + Send + 'a,
    ) -> BoxFuture<'a, ()> {
        let mut nodes = self.nodes.subscribe();
        Box::pin(async move { _ = nodes.wait_for(move |nodes| condition(nodes.get(&node))).await })
    }
}

impl NodeClient for MemoryNodes {
    fn send<'a>(
        &'a self,
        node: NodeRef,
        request: OutgoingRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let target =
                self.get(node).ok_or_else(|| Error::new(ErrorCode::PeerChanged, "No member."))?;
            let caller = if node.is_local() { node } else { NodeRef::Peer(Self::LOCAL_ID) };
            let frame = match (request.encode)(Revision::CURRENT) {
                Ok(frame) => frame,
                Err(reply) => return Ok(reply.into()),
            };
            tokio::select! {
                biased;
                () = self.wait_for(node, |node| node.is_none_or(|node| !node.is_connected)) => {
                    Err(Error::new(ErrorCode::RemoteRuntimeUnavailable, "Not connected."))
                }
                reply = target.router.dispatch(Origin::Node(caller), &frame) => Ok(reply),
            }
        })
    }

    fn resolve(&self, name: &str) -> Result<NodeRef> {
        let is_match = |node: NodeRef, known: &MemoryNode| {
            known.name == name || node.peer_id().is_some_and(|id| id.to_string() == name)
        };
        let nodes = self.nodes.borrow();
        let found = nodes.iter().find(|(node, known)| is_match(**node, known));
        found.map(|(node, _)| *node).ok_or_else(|| Error::new(ErrorCode::NodeNotFound, name))
    }

    fn get_name(&self, node: NodeRef) -> String {
        self.get(node).map(|node| node.name).unwrap_or_default()
    }

    fn list_members(&self) -> BoxFuture<'_, Vec<MemberView>> {
        let to_view = |(node, known): (&NodeRef, &MemoryNode)| MemberView {
            name: known.name.clone(),
            id: node.peer_id().unwrap_or(Self::LOCAL_ID),
            is_self: node.is_local(),
            reachable: known.is_connected,
            os: "memory".to_owned(),
            version: crate::VERSION.to_owned(),
            worker_only: false,
            round_trip_ms: None,
            last_contact: None,
        };
        Box::pin(std::future::ready(self.nodes.borrow().iter().map(to_view).collect()))
    }

    fn is_member(&self, node: NodeRef) -> bool {
        self.get(node).is_some()
    }

    fn is_down(&self, node: NodeRef) -> bool {
        self.get(node).is_none_or(|node| !node.is_connected)
    }

    fn wait_until_connected(&self, node: NodeRef) -> BoxFuture<'_, ()> {
        self.wait_for(node, |node| node.is_none_or(|node| node.is_connected))
    }

    fn wait_for_new_connection(&self, node: NodeRef) -> BoxFuture<'_, ()> {
        let count = self.get(node).map_or(0, |node| node.connection_count);
        self.wait_for(node, move |node| node.is_some_and(|node| node.connection_count != count))
    }
}

/// Returns the view of an idle Codex worker, as its node would report it.
pub fn new_worker_view(dispatch: DispatchId) -> WorkerView {
    WorkerView {
        terminal: TerminalHandle::new(orca_protocol::digest(dispatch.as_str())),
        dispatch,
        label: Name::coerce("dev", ""),
        agent: Some(Agent::Codex),
        working_directory: "/work".to_owned(),
        started_from: None,
        status: Status {
            terminal: TerminalState::Running,
            agent: AgentState::Idle,
            ..Status::unknown(WorkerState::Running)
        },
        waiting_on: None,
        exit_code: None,
        last_error: None,
        segments: 1,
        queued_inputs: 0,
        open_questions: Vec::new(),
        heartbeat: None,
        turns: TurnSummary {
            status: TurnStatus::Idle,
            changed_at_ms: 0,
            released_at: None,
            in_turn: false,
            undelivered: 0,
            is_queue_paused: false,
            has_first_prompt: false,
        },
        revision: 1,
    }
}

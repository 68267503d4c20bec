//! The node's [`NodeClient`]: a peer is reached over the mesh, and this node through its router.

use std::sync::{Arc, OnceLock};

use orca_protocol::error::Result;
use orca_protocol::frame::Frame;
use orca_protocol::methods::client::MemberView;
use orca_protocol::revision::Revision;

use crate::mesh::{self, Mesh};
use crate::rpc::{NodeClient, NodeRef, Origin, OutgoingRequest, Reply, Router};
use crate::util::runtime::BoxFuture;

/// The node's router, which is built after the services that call it.
#[derive(Clone, Default)]
pub(super) struct SharedRouter(Arc<OnceLock<Router>>);

impl SharedRouter {
    pub(super) fn set(&self, router: Router) {
        self.0.get_or_init(|| router);
    }

    pub(super) async fn dispatch(&self, origin: Origin, request: &Frame) -> Reply {
        let router = self.0.get().expect("the router is set before any source of requests starts");
        router.dispatch(origin, request).await
    }
}

pub(super) struct MeshNodeClient {
    pub(super) mesh: Arc<Mesh>,
    pub(super) router: SharedRouter,
}

impl NodeClient for MeshNodeClient {
    fn send<'a>(
        &'a self,
        node: NodeRef,
        request: OutgoingRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        match node {
            NodeRef::Peer(peer) => Box::pin(self.mesh.send(peer, request)),
            NodeRef::Local => Box::pin(async move {
                Ok(match (request.encode)(Revision::CURRENT) {
                    Ok(frame) => self.router.dispatch(Origin::Node(node), &frame).await,
                    Err(reply) => reply.into(),
                })
            }),
        }
    }

    fn resolve(&self, name: &str) -> Result<NodeRef> {
        self.mesh.resolve(name).map(NodeRef::from)
    }

    fn get_name(&self, node: NodeRef) -> String {
        match node {
            NodeRef::Local => self.mesh.name().to_string(),
            NodeRef::Peer(peer) => self.mesh.get_member_name(peer),
        }
    }

    fn list_members(&self) -> BoxFuture<'_, Vec<MemberView>> {
        Box::pin(async { mesh::list_members(&self.mesh).await.nodes })
    }

    fn is_member(&self, node: NodeRef) -> bool {
        node.peer_id().is_none_or(|peer| self.mesh.has_member(peer))
    }

    fn is_down(&self, node: NodeRef) -> bool {
        node.peer_id().is_some_and(|peer| self.mesh.is_down(peer))
    }

    fn wait_until_connected(&self, node: NodeRef) -> BoxFuture<'_, ()> {
        match node {
            NodeRef::Local => Box::pin(std::future::ready(())),
            NodeRef::Peer(peer) => Box::pin(self.mesh.wait_until_connected(peer)),
        }
    }

    fn wait_for_new_connection(&self, node: NodeRef) -> BoxFuture<'_, ()> {
        match node {
            NodeRef::Local => Box::pin(std::future::pending()),
            NodeRef::Peer(peer) => Box::pin(self.mesh.wait_for_new_connection(peer)),
        }
    }
}

//! The address of a node.

use orca_protocol::ids::NodeId;
use serde::{Deserialize, Serialize};

/// This node or another member. It is encoded as an `Option<NodeId>`, which stored digests cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Option<NodeId>", into = "Option<NodeId>")]
pub enum NodeRef {
    Local,
    Peer(NodeId),
}

impl NodeRef {
    pub fn is_local(self) -> bool {
        self == Self::Local
    }

    pub fn peer_id(self) -> Option<NodeId> {
        match self {
            Self::Local => None,
            Self::Peer(id) => Some(id),
        }
    }
}

impl From<Option<NodeId>> for NodeRef {
    fn from(peer: Option<NodeId>) -> Self {
        peer.map_or(Self::Local, Self::Peer)
    }
}

impl From<NodeRef> for Option<NodeId> {
    fn from(node: NodeRef) -> Self {
        node.peer_id()
    }
}

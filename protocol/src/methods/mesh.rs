//! How nodes agree on who the members are.

use serde::{Deserialize, Serialize};

use crate::ids::{Name, NodeId};

/// Redeems an invite. This is the only method that a non-member may call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub secret: [u8; 16],
    /// The joining node's signed [`NodeDescriptor`].
    pub descriptor: Statement,
}

/// The first request of a connection. It has every statement that the dialler holds, including its
/// own admission. The reply has those that the dialler lacks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handshake {
    pub statements: Vec<Statement>,
}

/// Sends the statements that are new since the [`Handshake`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gossip {
    pub statements: Vec<Statement>,
}

/// A claim signed by a node. The claim stays encoded, so that a kind added later is still checked,
/// kept and passed on by a node that cannot read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub author: NodeId,
    pub claim: Vec<u8>,
    pub signature: Vec<u8>,
}

pub type StatementId = [u8; 16];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Claim {
    Admit {
        node: NodeId,
        worker_only: bool,
    },
    /// Permanently removes `node`'s key. Only its statements in `retained_statements` remain valid.
    Remove {
        node: NodeId,
        retained_statements: Vec<StatementId>,
    },
    Descriptor(NodeDescriptor),
}

/// A node's description of itself. The one with the highest `revision` applies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeDescriptor {
    pub revision: u64,
    pub name: Name,
    pub os: String,
    pub version: String,
    /// `host:port` hints.
    pub addresses: Vec<String>,
}

//! Requests between processes: framing on a stream, the router, and the clients of a node.

mod local_peer;
#[cfg(test)]
pub mod memory;
mod node_client;
mod node_ref;
mod router;
mod stream;

pub use local_peer::LocalPeer;
pub use node_client::{CallError, NodeClient};
pub use node_ref::NodeRef;
pub use router::{Origin, RequestContext, Router};
pub use stream::*;

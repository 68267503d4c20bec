//! A mock mesh member that sends and receives raw frames.

use std::net::SocketAddr;
use std::sync::Arc;

use orca_node::mesh::identity::Identity;
use orca_node::mesh::invite::Code;
use orca_node::mesh::transport::{self, SERVER_NAME};
use orca_node::rpc;
use orca_protocol::error::Result;
use orca_protocol::frame::{Frame, Method};
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::mesh::{Claim, Gossip, Handshake, Join, NodeDescriptor, Statement};
use quinn::{Connection, Endpoint};
use tokio::runtime::Runtime;

use crate::{Node, expect_string};

pub struct Peer {
    pub identity: Identity,
    pub endpoint: Endpoint,
    pub address: SocketAddr,
    pub runtime: Runtime,
}

impl Peer {
    /// A new key that `node` has never seen.
    pub fn with_new_key(node: &Node) -> Self {
        Self::with_key(node, Identity::generate().unwrap())
    }

    pub fn with_key(node: &Node, identity: Identity) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let endpoint = runtime
            .block_on(async { transport::bind(&identity, ([127, 0, 0, 1], 0).into()).unwrap() });
        let address =
            expect_string(&node.expect_ok(&["status"])["runtime"]["listen"]).parse().unwrap();
        Self { identity, endpoint, address, runtime }
    }

    /// Joins through `node` with an invite made with `flags`. The connection is a member's.
    pub fn join_as_member(node: &Node, name: &str, flags: &[&str]) -> (Self, Connection) {
        Self::with_new_key(node).join(node, name, flags)
    }

    pub fn join(self, node: &Node, name: &str, flags: &[&str]) -> (Self, Connection) {
        let code = Code::parse(&node.create_invite(flags)).unwrap();
        let (name, version) = (name.to_owned().try_into().unwrap(), "99.0.0".to_owned());
        let card = self.identity.sign(&Claim::Descriptor(NodeDescriptor {
            revision: 1,
            name,
            os: "plan9".to_owned(),
            version,
            addresses: Vec::new(),
        }));
        self.call(&self.connect(), &Join { secret: code.secret, descriptor: card }).unwrap();
        let connection = self.connect();
        let statements =
            vec![self.identity.sign(&Claim::Admit { node: code.inviter, worker_only: false })];
        self.call(&connection, &Handshake { statements }).unwrap();
        (self, connection)
    }

    pub fn connect(&self) -> Connection {
        self.runtime.block_on(async {
            self.endpoint.connect(self.address, SERVER_NAME).unwrap().await.unwrap()
        })
    }

    pub fn call<M: Method>(&self, connection: &Connection, method: &M) -> Result<M::Reply> {
        self.exchange(connection, &Frame::request(method)).result()
    }

    /// The reply exactly as it left the node.
    pub fn exchange(&self, connection: &Connection, request: &Frame) -> Frame {
        self.runtime.block_on(transport::exchange(connection, request)).unwrap().unwrap()
    }

    /// Sends `bytes` in place of a frame.
    pub fn send_raw(&self, connection: &Connection, bytes: &[u8]) -> Frame {
        self.runtime.block_on(async {
            let (mut send, mut receive) = connection.open_bi().await.unwrap();
            send.write_all(bytes).await.unwrap();
            rpc::read_frame(&mut receive, FRAME_BYTES).await.unwrap().unwrap()
        })
    }

    pub fn send_statements(&self, connection: &Connection, statements: Vec<Statement>) {
        self.call(connection, &Gossip { statements }).unwrap();
    }

    /// Answers the node's requests with `handler` from now on.
    pub fn serve(
        &self,
        connection: &Connection,
        handler: impl Fn(Frame) -> Frame + Send + Sync + 'static,
    ) {
        let (connection, handler) = (connection.clone(), Arc::new(handler));
        transport::raise_stream_limits(&connection);
        self.runtime.spawn(async move {
            while let Ok((mut send, mut receive)) = connection.accept_bi().await {
                let Ok(Ok(request)) = rpc::read_frame(&mut receive, FRAME_BYTES).await else {
                    continue;
                };
                let reply = if request.tag() == Gossip::NUMBER {
                    Frame::reply(&Ok(()))
                } else {
                    handler(request)
                };
                let _ = send.write_all(reply.as_bytes()).await;
            }
        });
    }
}

/// A frame with any method number and body.
pub fn build_raw_frame(tag: u16, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..], &tag.to_le_bytes(), body].concat()
}

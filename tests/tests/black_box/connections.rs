//! The connections between two members.

use orca_node::mesh::identity::Identity;
use orca_node::rpc;
use orca_protocol::frame::Frame;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::attach::{Attach, Size};
use orca_protocol::methods::input::ByDispatchId;
use orca_protocol::methods::mesh::Handshake;
use orca_protocol::methods::worker::{Launch, Workload};
use orca_tests::peer::Peer;
use orca_tests::{Node, TestEnvironment, expect_string, wait_until};
use quinn::Connection;

use crate::authorization::launch;

#[test]
fn a_redundant_connection_is_closed_only_once_no_stream_is_open() {
    let node = TestEnvironment::new().start_node("box");
    let (peer, redundant) = join_with_higher_id(&node, "busy");
    let dispatch = DispatchId::new([1; 6]);
    let work = Workload::Command("fake-agent await never".to_owned());
    peer.call(&redundant, &Launch { workload: work, ..launch(dispatch.clone()) }).unwrap();
    let method = Attach { size: Size { rows: 24, columns: 80 }, read_only: true };
    let stream = peer.runtime.block_on(async {
        let (send, receive) = redundant.open_bi().await.unwrap();
        let attach = Frame::request(&ByDispatchId { dispatch, method });
        rpc::send_on_stream(tokio::io::join(receive, send), &attach, true)
            .await
            .unwrap()
            .stream()
            .unwrap()
    });
    let newest = redial(&peer);

    // This one's turn comes later, so it shows when the first one's has passed.
    let (idle_peer, idle_redundant) = join_with_higher_id(&node, "idle");
    let _newest = redial(&idle_peer);
    wait_until("the idle redundant connection is closed", || {
        idle_redundant.close_reason().is_some()
    });
    assert_eq!(redundant.close_reason(), None);
    drop(stream);
    wait_until("the busy redundant connection is closed", || redundant.close_reason().is_some());
    assert_eq!(newest.close_reason(), None);
}

/// The side with the lower id closes redundant connections.
fn join_with_higher_id(node: &Node, name: &str) -> (Peer, Connection) {
    let own = expect_string(&node.expect_ok(&["status"])["runtime"]["id"]);
    let mut keys = std::iter::repeat_with(|| Identity::generate().unwrap());
    let key = keys.find(|key| key.id().to_string() > own).unwrap();
    Peer::with_key(node, key).join(node, name, &[])
}

fn redial(peer: &Peer) -> Connection {
    let connection = peer.connect();
    peer.call(&connection, &Handshake { statements: Vec::new() }).unwrap();
    connection
}

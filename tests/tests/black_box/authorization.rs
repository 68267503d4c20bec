//! Authorization of peers' requests, independent of the checks in the peer's own build.

use orca_protocol::error::ErrorCode;
use orca_protocol::ids::{DispatchId, RunId, TaskId};
use orca_protocol::methods::code::WorkspaceSpec;
use orca_protocol::methods::mesh::{Claim, Handshake};
use orca_protocol::methods::worker::{
    Launch, ListTerminals, ReadOutput, ReadTerminal, Show, Stop, Target, Workload,
};
use orca_protocol::page::ReadOptions;
use orca_tests::peer::Peer;
use orca_tests::{TestEnvironment, expect_string};

use crate::TranscriptFixture;

pub fn launch(dispatch: DispatchId) -> Launch {
    Launch {
        task: TaskId::new([1; 6]),
        run: RunId::new([1; 6]),
        dispatch,
        label: "x".to_owned().try_into().unwrap(),
        workload: Workload::Command("echo x".to_owned()),
        role: Default::default(),
        workspace: WorkspaceSpec::Directory(None),
        environment: None,
    }
}

#[test]
fn a_non_member_is_refused() {
    let node = TestEnvironment::new().start_node("box");
    let non_member = Peer::with_new_key(&node);
    assert_eq!(
        non_member.call(&non_member.connect(), &launch(DispatchId::new([1; 6]))).unwrap_err().code,
        ErrorCode::Forbidden
    );
    let admits_itself = vec![
        non_member
            .identity
            .sign(&Claim::Admit { node: non_member.identity.id(), worker_only: false }),
    ];
    let mut forged = admits_itself.clone();
    forged[0].author = orca_protocol::ids::NodeId::from_hex(&expect_string(
        &node.expect_ok(&["status"])["runtime"]["id"],
    ))
    .unwrap();
    for statements in [admits_itself, forged] {
        assert_eq!(
            non_member.call(&non_member.connect(), &Handshake { statements }).unwrap_err().code,
            ErrorCode::Forbidden
        );
    }
    assert_eq!(
        (node.list_peers(), &node.expect_ok(&["terminal", "list"])["totalCount"]),
        (Vec::new(), &0.into())
    );
}

#[test]
fn a_member_cannot_reach_another_homes_dispatch() {
    let (home, other) = TestEnvironment::new().start_pair();
    let (peer, connection) = Peer::join_as_member(&other, "peer", &[]);
    for transcript_fixture in [
        TranscriptFixture::start(&home, &other, "codex"),
        TranscriptFixture::start(&other, &other, "codex"),
    ] {
        let dispatch: DispatchId = transcript_fixture.worker.id.clone().try_into().unwrap();
        let options = ReadOptions {
            cursor: Some(transcript_fixture.worker.read(&[]).cursor()),
            ..ReadOptions::default()
        };
        let by_handle = ReadTerminal {
            target: Target::Terminal(transcript_fixture.worker.terminal()),
            from: None,
            limit: None,
            wait_ms: 0,
        };
        let reuse = Workload::Reuse {
            prompt: "SAY x".to_owned(),
            terminal: transcript_fixture.worker.terminal().try_into().unwrap(),
        };
        let codes = [
            peer.call(&connection, &ReadOutput { dispatch: dispatch.clone(), options })
                .unwrap_err()
                .code,
            peer.call(&connection, &Stop { target: Target::Dispatch(dispatch.clone()) })
                .unwrap_err()
                .code,
            peer.call(&connection, &by_handle).unwrap_err().code,
            peer.call(&connection, &Launch { workload: reuse, ..launch(DispatchId::new([2; 6])) })
                .unwrap_err()
                .code,
            peer.call(&connection, &launch(dispatch.clone())).unwrap_err().code,
            peer.call(&connection, &ListTerminals).unwrap_err().code,
        ];
        let expected = [
            "dispatch_not_found",
            "dispatch_not_found",
            "terminal_not_found",
            "terminal_not_found",
            "invalid_argument",
            "forbidden",
        ];
        assert_eq!(codes, expected.map(ErrorCode::from));
        assert_eq!(peer.call(&connection, &Show { dispatches: vec![dispatch] }), Ok(vec![None]));
        assert_eq!(transcript_fixture.worker.show()["state"], "running");
    }
}

#[test]
fn a_repeated_launch_starts_one_worker() {
    let node = TestEnvironment::new().start_node("box");
    let (peer, connection) = Peer::join_as_member(&node, "peer", &[]);
    let terminals = [(); 2]
        .map(|()| peer.call(&connection, &launch(DispatchId::new([1; 6]))).unwrap().terminal);
    assert_eq!(terminals[0], terminals[1]);
}

#[test]
fn a_worker_only_members_own_statements_change_nothing() {
    let (home, other) = TestEnvironment::new().start_pair();
    let (peer, connection) = Peer::join_as_member(&other, "peer", &["--worker-only"]);
    let home_id = orca_protocol::ids::NodeId::from_hex(&expect_string(
        &home.expect_ok(&["status"])["runtime"]["id"],
    ))
    .unwrap();
    let claims = [
        Claim::Admit { node: peer.identity.id(), worker_only: false },
        Claim::Remove { node: home_id, retained_statements: Vec::new() },
    ];
    peer.send_statements(
        &connection,
        claims.iter().map(|claim| peer.identity.sign(claim)).collect(),
    );
    assert_eq!(
        peer.call(&connection, &launch(DispatchId::new([1; 6]))).unwrap_err().code,
        ErrorCode::Forbidden
    );
    assert!(other.list_peers().contains(&("home".to_owned(), true)));
}

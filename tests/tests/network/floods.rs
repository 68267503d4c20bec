//! Peers that misbehave are refused or bounded, while legitimate reads continue. Each flood is finite and
//! goes to the test's own node on loopback.

use std::time::Duration;

use orca_node::mesh::transport::SERVER_NAME;
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::{DispatchId, RunId, TaskId};
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::code::WorkspaceSpec;
use orca_protocol::methods::worker::{
    Condition, Launch, ReadTerminal, Show, Target, Wait, Workload,
};
use orca_tests::peer::Peer;
use orca_tests::{Node, TestEnvironment};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Conversation;

/// Sends legitimate reads for as long as `flood` runs and once after, then checks the node's peak memory.
fn assert_survives<T: Send>(flood: impl FnOnce(&Node) -> T + Send) {
    let (home, remote) = TestEnvironment::new().start_pair();
    let mut conversation = Conversation::start(&home, &remote);
    std::thread::scope(|scope| {
        let flooding = scope.spawn(|| flood(&remote));
        while !flooding.is_finished() {
            conversation.append_and_verify(2, 100);
        }
        let _stalled_connections = flooding.join().unwrap();
        conversation.append_and_verify(50, 7_000);
        home.restart(&[]);
        conversation.append_and_verify(2, 100);
    });
    let status = std::fs::read_to_string(format!("/proc/{}/status", remote.pid())).unwrap();
    let peak: u64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok())
        .unwrap();
    assert!(peak < 150 * 1024, "the node grew to {peak} kB");
}

fn build_header(length: usize) -> Vec<u8> {
    [&(length as u32).to_le_bytes()[..], &Show::NUMBER.to_le_bytes()].concat()
}

#[test]
#[ignore = "slow"]
fn non_members_that_connect_and_stall() {
    assert_survives(|remote| {
        let non_member = Peer::with_new_key(remote);
        let held = non_member.runtime.block_on(async {
            let mut held = Vec::new();
            for _ in 0..10 {
                let mut batch = JoinSet::new();
                for _ in 0..100 {
                    let connecting =
                        non_member.endpoint.connect(non_member.address, SERVER_NAME).unwrap();
                    batch.spawn(timeout(Duration::from_secs(2), async {
                        let connection = connecting.await.ok()?;
                        let (mut send, _) = connection.open_bi().await.ok()?;
                        send.write_all(&[build_header(500_000), vec![0; 200_000]].concat())
                            .await
                            .ok()?;
                        Some((connection, send))
                    }));
                }
                held.extend(batch.join_all().await.into_iter().flatten().flatten());
            }
            held
        });
        assert!(held.len() > 64, "only {} connected", held.len());
        orca_tests::wait_until("most are closed", || {
            held.iter().filter(|(connection, _)| connection.close_reason().is_none()).count() <= 64
        });
        (held, non_member)
    });
}

#[test]
#[ignore = "slow"]
fn a_member_that_stalls_large_requests() {
    assert_survives(|remote| {
        let (member, connection) = Peer::join_as_member(remote, "member", &[]);
        let (stalled, refused) = member.runtime.block_on(async {
            let (mut stalled, mut refused) = (Vec::new(), 0);
            for _ in 0..200 {
                let (mut send, receive) = connection.open_bi().await.unwrap();
                match send
                    .write_all(&[build_header(FRAME_BYTES), vec![0; FRAME_BYTES - 1]].concat())
                    .await
                {
                    Ok(()) => stalled.push((send, receive)),
                    Err(_) => refused += 1,
                }
            }
            (stalled, refused)
        });
        assert!(!stalled.is_empty() && refused > 150, "{refused} were refused");
        assert_eq!(
            member.call(&connection, &Show { dispatches: Vec::new() }),
            Ok(Vec::new()),
            "its own small requests go on"
        );
        // The node gives each up by itself.
        member
            .runtime
            .block_on(async { timeout(orca_tests::DEADLINE, stalled[0].0.stopped()).await })
            .unwrap()
            .unwrap();
        (stalled, member)
    });
}

#[test]
#[ignore = "slow"]
fn a_member_that_opens_streams_and_reads_no_replies() {
    assert_survives(|remote| {
        let (member, connection) = Peer::join_as_member(remote, "member", &[]);
        let dispatch = DispatchId::new([1; 6]);
        let work = Workload::Command("seq -f %0110g 2000".to_owned());
        member
            .call(
                &connection,
                &Launch {
                    task: TaskId::new([1; 6]),
                    run: RunId::new([1; 6]),
                    dispatch: dispatch.clone(),
                    label: "x".to_owned().try_into().unwrap(),
                    workload: work,
                    role: Default::default(),
                    workspace: WorkspaceSpec::Directory(None),
                    environment: None,
                },
            )
            .unwrap();
        let target = Target::Dispatch(dispatch);
        member
            .call(
                &connection,
                &Wait { target: target.clone(), condition: Condition::Exit, timeout_ms: 60_000 },
            )
            .unwrap();
        let request =
            Frame::request(&ReadTerminal { target, from: None, limit: Some(2_000), wait_ms: 0 });
        let unread = member.runtime.block_on(async {
            let mut unread = Vec::new();
            while let Ok(Ok((mut send, receive))) =
                timeout(Duration::from_secs(3), connection.open_bi()).await
            {
                send.write_all(request.as_bytes()).await.unwrap();
                unread.push((send, receive));
                assert!(unread.len() <= 1_024, "there is no limit on streams");
            }
            unread
        });
        assert!(unread.len() > 1_000);
        (unread, member)
    });
}

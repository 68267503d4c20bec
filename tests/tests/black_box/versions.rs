//! Mock peers of other versions.

use orca_node::mesh::transport;
use orca_protocol::error::Error;
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::TerminalHandle;
use orca_protocol::message::Messages;
use orca_protocol::methods::role::{TurnStatus, TurnSummary};
use orca_protocol::methods::worker::{
    AwaitStart, Launch, ReadOutput, Send, Show, StartOutcome, WorkerView,
};
use orca_protocol::page::{Content, Page, TranscriptPage};
use orca_protocol::revision::Revision;
use orca_protocol::status::{StartState, Status};
use orca_tests::peer::Peer;
use orca_tests::{TestEnvironment, Worker};
use serde_json::json;

fn build_newer_status() -> Status {
    Status {
        terminal: "migrating".into(),
        agent: "dreaming".into(),
        ..Status::unknown("paused".into())
    }
}

fn build_newer_messages() -> serde_json::Value {
    json!([{"id": "m", "role": "critic", "mood": "calm", "blocks": [{"type": "hologram", "depth": 3}, {"type": "text", "text": "known"}], "timestamp": null}])
}

/// Handles `request` as a newer node that has also removed `Stop`.
fn handle_as_newer_node(request: Frame) -> Frame {
    let view = |dispatch| WorkerView {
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
        revision: 0,
        started_from: None,
        dispatch,
        label: "new".to_owned().try_into().unwrap(),
        terminal: TerminalHandle::new([1; 6]),
        agent: Some("hal".into()),
        working_directory: "/".to_owned(),
        status: build_newer_status(),
        waiting_on: None,
        exit_code: None,
        last_error: None,
        segments: 1,
    };
    match request.tag() {
        Show::NUMBER => Frame::reply(
            &request
                .body()
                .map(|it: Show| it.dispatches.into_iter().map(view).map(Some).collect::<Vec<_>>()),
        ),
        Launch::NUMBER => Frame::reply(&request.body().map(|it: Launch| view(it.dispatch))),
        AwaitStart::NUMBER => Frame::reply(&request.body().map(|it: AwaitStart| StartOutcome {
            state: StartState::Ready,
            worker: view(it.dispatch),
            screen: None,
        })),
        ReadOutput::NUMBER => Frame::reply(&request.body().map(|it: ReadOutput| {
            let messages = Messages::from_json(build_newer_messages().to_string()).unwrap();
            let content = Content::Transcript(TranscriptPage {
                provider: "hal".into(),
                segment: 1,
                messages,
                count: 1,
                older_cursor: None,
                limited: false,
            });
            let (source_identity, cursor) = ("identity".to_owned(), "cursor".to_owned());
            Page {
                dispatch_id: it.dispatch,
                source_identity,
                content,
                cursor,
                status: build_newer_status(),
                segments: 1,
                archived: false,
                fallback_reason: None,
                warnings: Vec::new(),
            }
        })),
        Send::NUMBER => Frame::error(
            Error::new("keyboard_asleep".into(), "It sleeps.").with_next_step("Wake it."),
        ),
        _ => request.method_not_found(),
    }
}

#[test]
fn what_a_newer_peer_says_is_passed_on_with_a_label() {
    let home = TestEnvironment::new().start_node("home");
    let (peer, connection) = Peer::join_as_member(&home, "future", &[]);
    peer.serve(&connection, handle_as_newer_node);
    assert_eq!(home.expect_ok(&["mesh", "list"])["nodes"][1]["version"], "99.0.0");
    let worker = Worker::new(
        &home,
        home.expect_ok(&[
            "start",
            "--on",
            "future",
            "--agent",
            "hal",
            "--worktree",
            "path:/",
            "go",
        ]),
    )
    .expect_ready();

    let page = worker.read(&[]);
    assert_eq!(
        (&page["provider"], &page["transcript"]["messages"], &page["status"]["agent"]),
        (&json!("hal"), &build_newer_messages(), &json!("dreaming"))
    );
    let printed = home.capture_stdout(&["read", &worker.id]);
    assert!(
        printed.contains("[critic]\n[a kind of block from a newer Orca; --json shows it]\nknown"),
        "{printed}"
    );
    home.expect_error(
        "keyboard_asleep",
        &["terminal", "send", "--dispatch", &worker.id, "--enter"],
    );
    assert!(
        home.expect_error("capability_unsupported", &["stop", &worker.id])
            .to_string()
            .contains("Upgrade")
    );
    assert!(home.capture_stdout(&["ls"]).contains("paused (dreaming)"));
}

#[test]
fn two_current_nodes_use_the_current_revision() {
    let home = TestEnvironment::new().start_node("home");
    let (peer, connection) = Peer::join_as_member(&home, "peer", &[]);
    assert_eq!(transport::get_revision(&connection), Revision::CURRENT);
    peer.serve(&connection, |request| {
        Frame::error(
            Error::invalid(format!("revision {}", request.revision())).with_next_step("None."),
        )
    });
    let error = home.expect_error("invalid_argument", &["start", "--on", "peer", "--command", "x"]);
    assert!(error.to_string().contains(&format!("revision {}", Revision::CURRENT)), "{error}");
    assert_eq!(home.expect_ok(&["status"])["runtime"]["protocolRevision"], Revision::CURRENT.0);
}

#[cfg(unix)]
#[test]
fn a_newer_command_is_told_the_revision_to_use() {
    use std::io::Write;

    use orca_protocol::methods::client::Shutdown;

    let node = TestEnvironment::new().start_node("home");
    let pid = node.pid();
    let request = Frame::request_at(Revision(u8::MAX), &Shutdown { all: true }).unwrap();
    let mut socket = std::os::unix::net::UnixStream::connect(node.home.join("run/node")).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    let reply = Frame::read(&mut socket).unwrap().unwrap();
    assert_eq!(request.get_fallback_revision(&reply), Some(Revision::CURRENT));
    assert_eq!(node.pid(), pid);
}

#[test]
fn a_start_that_the_peer_lacks_makes_nothing() {
    let home = TestEnvironment::new().start_node("home");
    let (peer, connection) = Peer::join_as_member(&home, "past", &[]);
    peer.serve(&connection, |request| {
        if request.tag() == Show::NUMBER {
            handle_as_newer_node(request)
        } else {
            request.method_not_found()
        }
    });
    home.expect_error("capability_unsupported", &["start", "--on", "past", "--command", "echo x"]);
    assert_eq!(home.expect_ok(&["ls"]), json!({"workers": [], "runId": null, "nextCursor": null}));
}

#[test]
fn either_node_may_be_the_one_without_structured_reads() {
    let (a, b) = TestEnvironment::new().start_pair();
    let transcript_fixtures = [
        crate::TranscriptFixture::start(&a, &b, "codex"),
        crate::TranscriptFixture::start(&b, &a, "claude"),
    ];
    for (old, fallbacks) in [
        ([false, true], [true, false]),
        ([true, true], [true, true]),
        ([true, false], [false, true]),
        ([false, false], [false, false]),
    ] {
        for (node, old) in [&a, &b].into_iter().zip(old) {
            node.restart(if old { &["--terminal-only"] } else { &[] });
        }
        for (transcript_fixture, falls_back) in transcript_fixtures.iter().zip(fallbacks) {
            let page = transcript_fixture.worker.read(&[]);
            assert_eq!(page.source().1, falls_back.then_some("remote_capability_unavailable"));
            assert_eq!(
                transcript_fixture.worker.read_after(&page, &[]).source(),
                (page.source().0, None)
            );
        }
    }
}

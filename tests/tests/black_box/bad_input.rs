//! Bad input gets a typed error with a next step, the node stays up, and nothing is half-made.

use std::fs;

use orca_protocol::error::ErrorCode;
use orca_protocol::frame::Method;
use orca_protocol::methods::worker::{Launch, Show};
use orca_tests::peer::{Peer, build_raw_frame};
use orca_tests::{Node, TestEnvironment, wait_for_value};

use crate::test_local_and_remote;

test_local_and_remote!(a_refused_start_leaves_nothing);

fn a_refused_start_leaves_nothing(home: &Node, on: &Node) {
    let work = home.environment.work_directory();
    fs::remove_file(
        home.environment.root().join("bin").join(format!("pi{}", std::env::consts::EXE_SUFFIX)),
    )
    .unwrap();
    fs::write(work.join("huge.txt"), "x".repeat(1024 * 1024 + 1)).unwrap();
    fs::write(work.join("utf16.txt"), [0xFF, 0xFE, b'h', 0, b'i', 0]).unwrap();
    let [good, missing, file] =
        ["", "missing", "huge.txt"].map(|name| format!("path:{}", work.join(name).display()));
    let refusals: [(&str, &str, &[&str]); 14] = [
        ("agent_unconfigured", &good, &["--agent", "emacs", "--spec", "x"]),
        ("agent_unconfigured", &good, &["--agent", "pi", "--spec", "x"]),
        ("agent_unconfigured", &good, &["--spec", "which of the agents?"]),
        ("worktree_not_found_on_server", &missing, &["--agent", "codex", "--spec", "x"]),
        ("worktree_not_found_on_server", &file, &["--command", "echo x"]),
        ("run_not_found", &good, &["--command", "echo x", "--run", "run_000000000000"]),
        ("invalid_argument", "branch:main", &["--command", "echo x"]),
        ("invalid_argument", &good, &["--agent", "codex", "--spec", " "]),
        ("invalid_argument", &good, &["--agent", "codex", "--spec-file", "huge.txt"]),
        ("invalid_argument", &good, &["--agent", "codex", "--spec-file", "utf16.txt"]),
        (
            "invalid_argument",
            &good,
            &["--agent", "claude", "--spec", "x", "--", "--settings", "{broken"],
        ),
        ("invalid_argument", &good, &["--command", "echo x", "--label", "../up"]),
        ("invalid_argument", &good, &["--command", "echo x", "--agent", "codex"]),
        ("invalid_argument", &good, &["--command", "echo x", "--no-such-flag"]),
    ];
    for (code, worktree, flags) in refusals {
        home.expect_error(
            code,
            &[&["orchestration", "worker-start", "--on", &on.name, "--worktree", worktree], flags]
                .concat(),
        );
    }
    home.expect_error("node_not_found", &["start", "--on", "nowhere", "--command", "echo x"]);
    for subcommand in ["worker-read", "worker-show", "worker-stop"] {
        home.expect_error(
            "dispatch_not_found",
            &["orchestration", subcommand, "--dispatch", "ctx_000000000000"],
        );
    }
    home.expect_error("invalid_argument", &["read", "anything", "--limit", "0"]);

    assert_eq!(
        home.expect_ok(&["ls"]),
        serde_json::json!({"workers": [], "runId": null, "nextCursor": null})
    );
    assert_eq!(on.expect_ok(&["terminal", "list"])["totalCount"], 0);
    assert!(
        !fs::read_dir(on.home.join("run"))
            .unwrap()
            .any(|entry| entry.unwrap().file_name() != "node")
    );
}

#[test]
fn a_wrong_used_or_expired_invite_admits_nobody() {
    let environment = TestEnvironment::new();
    let (inviter, first, second) = (
        environment.start_node("inviter"),
        environment.start_node("first"),
        environment.start_node("second"),
    );
    let (code, brief) = (inviter.create_invite(&[]), inviter.create_invite(&["--expires-in", "1"]));
    let mut forged = orca_node::mesh::invite::Code::parse(&code).unwrap();
    forged.secret[0] ^= 1;
    for wrong in ["hello", &code[..code.len() - 2], &forged.encode()] {
        second.expect_error("invite_invalid", &["mesh", "join", wrong]);
    }
    inviter.expect_error("invite_invalid", &["mesh", "join", &code]);

    let taken = first.expect_error("name_taken", &["mesh", "join", &code, "--name", "inviter"]);
    assert!(taken["data"]["nextSteps"][0].as_str().unwrap().contains("--name"));
    first.expect_ok(&["mesh", "join", &code, "--name", "first"]);
    for node in [&first, &second] {
        node.expect_error("invite_used", &["mesh", "join", &code]);
    }
    // A clashing name keeps the attempts from using the invite up before it expires.
    wait_for_value("the invite expires", || {
        (second.run_json(&["mesh", "join", &brief, "--name", "first"])["error"]["code"]
            == "invite_expired")
            .then_some(())
    });
    second.expect_error("invite_expired", &["mesh", "join", &brief, "--name", "second"]);
    inviter.wait_for_peers(&["first"]);
    assert_eq!(second.list_peers(), []);
}

/// Bytes in place of a request, and the error that each must get.
fn build_bad_frames() -> [(Vec<u8>, ErrorCode); 5] {
    [
        (build_raw_frame(Launch::NUMBER, b"\xff\xff garbage"), ErrorCode::FrameInvalid),
        // A list that claims to have 2^63 items.
        (build_raw_frame(Show::NUMBER, b"\xfd\0\0\0\0\0\0\0\x80"), ErrorCode::FrameInvalid),
        (build_raw_frame(54_321, b""), ErrorCode::MethodNotFound),
        (b"\xff\xff\xff\xff\x64\0".to_vec(), ErrorCode::FrameTooLarge),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), ErrorCode::FrameTooLarge),
    ]
}

#[test]
fn a_bad_frame_from_a_peer_fails_only_its_own_stream() {
    let node = TestEnvironment::new().start_node("box");
    let (peer, connection) = Peer::join_as_member(&node, "peer", &[]);
    for (bytes, code) in build_bad_frames() {
        let error = peer.send_raw(&connection, &bytes).result::<()>().unwrap_err();
        assert_eq!((error.code, error.data.next_steps.len()), (code, 1));
        assert_eq!(peer.call(&connection, &Show { dispatches: Vec::new() }), Ok(Vec::new()));
    }
}

#[cfg(unix)]
#[test]
fn a_bad_frame_on_the_local_socket_leaves_the_node_up() {
    use std::io::Write;
    let node = TestEnvironment::new().start_node("box");
    let pid = node.pid();
    for (bytes, code) in build_bad_frames() {
        let mut socket =
            std::os::unix::net::UnixStream::connect(node.home.join("run/node")).unwrap();
        socket.write_all(&bytes).unwrap();
        assert_eq!(
            orca_protocol::frame::Frame::read(&mut socket)
                .unwrap()
                .unwrap()
                .result::<()>()
                .unwrap_err()
                .code,
            code
        );
    }
    assert_eq!(node.pid(), pid);
}

#[test]
fn a_second_node_in_one_directory_is_refused() {
    let node = TestEnvironment::new().start_node("box");
    let pid = node.pid();
    node.expect_error("runtime_already_running", &["serve", "--name", "usurper"]);
    assert_eq!((node.pid(), &node.expect_ok(&["status"])["runtime"]["name"]), (pid, &"box".into()));
}

#[test]
fn a_hook_is_silent_and_succeeds_whatever_is_wrong() {
    let node = Node::new(&TestEnvironment::new(), "stopped");
    let payload = br#"{"hook_event_name":"Stop","session_id":"s","transcript_path":"/t.jsonl"}"#;
    let cases: [(&[&str], &[u8]); 4] = [
        (&["hook"], b""),
        (&["hook", "--what", "--is", "this"], b"\xff not json"),
        (&["hook", "--agent", "claude", "--pane", "/no/such/pane"], payload),
        (&["hook", "--agent", "grok"], payload),
    ];
    for (args, input) in cases {
        let output = node.run_with_input(args, input);
        assert_eq!(
            (output.status.code(), output.stdout.len(), output.stderr.len()),
            (Some(0), 0, 0),
            "{args:?}"
        );
    }
    assert_eq!(fs::read_dir(&node.home).unwrap().count(), 0);
}

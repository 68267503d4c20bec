//! Mesh membership and member permissions.

use orca_node::mesh::invite::Code;
use orca_tests::{Node, TestEnvironment, expect_string, wait_until};

use crate::TranscriptFixture;

fn start_nodes<const N: usize>(names: [&str; N]) -> [Node; N] {
    let environment = TestEnvironment::new();
    names.map(|name| environment.start_node(name))
}

#[test]
fn a_member_that_was_offline_is_reached_while_the_inviter_is_gone() {
    let [a, b, c] = start_nodes(["a", "b", "c"]);
    b.join(&a);
    b.kill();
    c.join(&a);
    a.kill();
    b.serve(&[]);
    wait_until("b and c are connected", || b.list_peers().contains(&("c".to_owned(), true)));
    b.start_printing(&c, "from c\n").wait_for_text("from c");
    c.start_printing(&b, "from b\n").wait_for_text("from b");

    let listed = c.expect_ok(&["mesh", "list"])["nodes"].clone();
    let (removed, remaining) = (&listed[1], &listed[2]);
    assert_eq!(
        (&remaining["os"], &remaining["version"]),
        (&std::env::consts::OS.into(), &env!("CARGO_PKG_VERSION").into())
    );
    assert!(
        remaining["roundTripMs"].is_f64()
            && removed["roundTripMs"].is_null()
            && removed["lastContact"].is_i64()
            && removed["reachable"] == false
    );
}

#[test]
fn joining_two_invites_makes_one_mesh() {
    let [a, b, c, d] = start_nodes(["a", "b", "c", "d"]);
    a.join(&b);
    c.join(&d);
    a.join(&c);
    b.wait_for_peers(&["a", "c", "d"]);
    d.wait_for_peers(&["a", "b", "c"]);
}

#[test]
fn a_removal_spreads_and_is_not_undone_by_an_old_list() {
    let [a, b, c, d] = start_nodes(["a", "b", "c", "d"]);
    b.join(&a);
    c.join(&b);
    c.wait_for_peers(&["a", "b"]);
    let (on_a, on_b) =
        (TranscriptFixture::start(&b, &a, "codex"), TranscriptFixture::start(&a, &b, "codex"));
    let mut held = b.spawn_json_stream(&on_a.worker.build_read_args(&[
        "--cursor",
        &on_a.worker.read(&[]).cursor(),
        "--wait-ms",
        "600000",
    ]));
    c.kill();

    assert_eq!(a.expect_ok(&["mesh", "remove", "b"])["notReached"], serde_json::json!(["c"]));
    assert_eq!(held.next().unwrap()["ok"], false, "a request in progress is cut");
    on_b.worker.expect_read_error("peer_changed", &[]);
    assert_eq!(on_b.worker.show()["state"], "abandoned");
    b.wait_for_peers(&[]);
    b.expect_error("node_not_found", &["start", "--on", "a", "--command", "echo x"]);

    // c comes back still listing b, and stays a member although it was b that admitted it.
    c.serve(&[]);
    c.wait_for_peers(&["a"]);
    a.wait_for_peers(&["c"]);
    // The machine can come back, as a new key with none of the old one's Dispatches.
    d.join(&c);
    b.join(&d);
    a.wait_for_peers(&["b", "c", "d"]);
    on_b.worker.expect_read_error("peer_changed", &[]);
    on_a.worker.expect_read_error("dispatch_not_found", &[]);
}

#[test]
fn what_a_removed_node_signs_before_it_is_notified_is_invalid() {
    let [a, b, c, d] = start_nodes(["a", "b", "c", "d"]);
    b.join(&a);
    c.join(&a);
    b.wait_for_peers(&["a", "c"]);
    b.kill();
    a.expect_ok(&["mesh", "remove", "b"]);
    c.wait_for_peers(&["a"]);
    a.kill();
    c.kill();

    b.serve(&[]);
    d.join(&b);
    b.expect_ok(&["mesh", "remove", "a"]);
    a.serve(&[]);
    c.serve(&[]);
    b.wait_for_peers(&[]);
    c.wait_for_peers(&["a"]);
    a.wait_for_peers(&["c"]);
    d.expect_error("remote_runtime_unavailable", &["start", "--on", "c", "--command", "echo x"]);
}

#[test]
fn leaving_reaches_a_member_that_was_offline() {
    let [a, b] = start_nodes(["a", "b"]);
    a.expect_error("invalid_argument", &["mesh", "leave"]);
    b.join(&a);
    let local = TranscriptFixture::start(&b, &b, "codex");
    let page = local.worker.read(&[]);
    a.kill();
    assert_eq!(b.expect_ok(&["mesh", "leave"])["notReached"][0], "a");
    a.serve(&[]);
    a.wait_for_peers(&[]);

    b.join(&a);
    a.wait_for_peers(&["b"]);
    b.restart(&[]);
    assert_eq!(
        local.worker.read_after(&page, &[]).cursor(),
        page.cursor(),
        "a node's own workers and cursors outlast its key"
    );
}

#[test]
fn a_worker_only_member_runs_workers_and_starts_none() {
    let [a, b, c] = start_nodes(["a", "b", "c"]);
    c.join(&a);
    assert_eq!(
        b.expect_ok(&["mesh", "join", &a.create_invite(&["--worker-only"])])["workerOnly"],
        true
    );
    b.wait_for_peers(&["a", "c"]);
    c.start_printing(&b, "worked\n").wait_for_text("worked");
    let refused: [&[&str]; 4] = [
        &["start", "--on", "a", "--command", "x"],
        &["start", "--on", "c", "--command", "x"],
        &["mesh", "invite"],
        &["mesh", "remove", "a"],
    ];
    for args in refused {
        b.expect_error("forbidden", args);
    }
    b.start_printing(&b, "its own\n").wait_for_text("its own");
    assert_eq!(b.expect_ok(&["mesh", "leave"])["notReached"], serde_json::json!([]));
    a.wait_for_peers(&["c"]);
}

#[test]
fn a_reinstalled_machine_does_not_inherit_its_names_dispatches() {
    let (home, other) = TestEnvironment::new().start_pair();
    let transcript_fixture = TranscriptFixture::start(&home, &other, "codex");
    let mut reinstalled = Node::new(&home.environment, "box");
    reinstalled.listen = expect_string(&other.expect_ok(&["status"])["runtime"]["listen"]);
    other.expect_ok(&["shutdown", "--all"]);
    reinstalled.serve(&[]);
    transcript_fixture.worker.expect_read_error("peer_changed", &[]);

    let code = home.create_invite(&[]);
    reinstalled.expect_error("name_taken", &["mesh", "join", &code]);
    home.expect_ok(&["mesh", "remove", "box"]);
    reinstalled.expect_ok(&["mesh", "join", &code]);
    transcript_fixture.worker.expect_read_error("peer_changed", &[]);
    home.start_printing(&reinstalled, "new\n").wait_for_text("new");
}

#[test]
fn an_invite_is_read_from_standard_input_and_reaches_a_host_by_name() {
    let [a, b] = start_nodes(["a", "b"]);
    let mut code = Code::parse(&a.create_invite(&["--advertise", "localhost"])).unwrap();
    code.addresses.retain(|address| address.starts_with("localhost:"));
    let code = code.encode();
    let pasted = format!("  \"{}\r\n{}\" \n", &code[..40], &code[40..]);
    assert!(b.run_with_input(&["mesh", "join"], pasted.as_bytes()).status.success());
    a.wait_for_peers(&["b"]);
}

#[test]
fn a_failed_join_names_what_it_tried() {
    let [a, b] = start_nodes(["a", "b"]);
    let (code, address) =
        (a.create_invite(&[]), expect_string(&a.expect_ok(&["status"])["runtime"]["listen"]));
    a.kill();
    let error = b.expect_error("remote_runtime_unavailable", &["mesh", "join", &code]).to_string();
    assert!(
        error.contains(&format!("{address} (no answer)")) && error.contains("firewall"),
        "{error}"
    );
    a.serve(&[]);
    b.expect_ok(&["mesh", "join", &code]);
}

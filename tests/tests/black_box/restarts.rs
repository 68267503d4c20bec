//! Nodes that die, and peers that are down.

use std::fs;
use std::time::{Duration, Instant};

use orca_tests::TestEnvironment;

use crate::TranscriptFixture;

#[test]
fn paging_continues_with_no_gap_and_no_repeat_after_either_node_is_killed() {
    let (home, other) = TestEnvironment::new().start_pair();
    let mut transcript_fixture = TranscriptFixture::start(&home, &other, "codex");
    let mut page = transcript_fixture.worker.read(&[]);
    let (mut written, mut read) = (transcript_fixture.append_answers(0..30), Vec::new());
    for (round, node) in (1..).zip([&other, &home, &other, &home]) {
        page = transcript_fixture.worker.read_after(&page, &["--limit", "7"]);
        read.extend(page.texts());
        node.kill();
        written.extend(transcript_fixture.append_answers(round * 100..round * 100 + 3));
        node.serve(&[]);
    }
    read.extend(
        transcript_fixture.worker.drain(transcript_fixture.worker.read_after(&page, &[]), &[]),
    );
    assert_eq!(read, written);
    transcript_fixture.worker.submit_prompt("SAY still alive");
    transcript_fixture.worker.wait_for_answer("still alive");
}

#[cfg(target_os = "linux")]
#[test]
fn a_node_holds_its_directory_until_its_port_is_free() {
    let node = TestEnvironment::new().start_node("home");
    let address = orca_tests::expect_string(&node.expect_ok(&["status"])["runtime"]["listen"]);
    let lock = fs::File::open(node.home.join("node.lock")).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| node.expect_ok(&["shutdown"]));
        lock.lock().unwrap();
        std::net::UdpSocket::bind(address).unwrap();
        lock.unlock().unwrap();
    });
}

#[test]
fn hooks_fired_while_the_node_is_dead_are_not_lost() {
    let (home, other) = TestEnvironment::new().start_pair();
    let hold = if cfg!(windows) {
        "for /l %i in (0,0,1) do @if exist go exit"
    } else {
        "until [ -e go ]; do sleep 0.05; done"
    };
    let worker = home.start_agent(&other, "claude", &format!("RUN {hold}\nSAY first session"));
    let old = worker.read(&[]);
    // Typed ahead: the fake agent reads them once its command ends.
    worker.submit_prompt("/clear");
    worker.submit_prompt("SAY second session");
    other.kill();
    fs::write(other.environment.work_directory().join("go"), "").unwrap();
    other.environment.wait_for_transcript("\"text\":\"second session");
    other.serve(&[]);

    // No waiting here: the node catches up before it serves.
    assert_eq!(worker.read(&[]).texts(), ["SAY second session", "second session"]);
    worker.expect_read_error("source_changed", &["--cursor", &old.cursor()]);
    assert_eq!(
        worker.read_after(&old, &["--segment", "1"]).texts().last().unwrap(),
        "first session"
    );
}

#[test]
fn an_exit_while_the_node_is_dead_is_recorded() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_printing(&node, "<go>last words\n<fail>");
    let page = worker.read(&[]);
    node.kill();
    fs::write(node.environment.work_directory().join("go"), "").unwrap();
    let saved = || {
        fs::read_dir(node.home.join("screens"))
            .unwrap()
            .any(|file| file.unwrap().file_name().to_string_lossy().starts_with("pane_"))
    };
    orca_tests::wait_until("the pane has ended", saved);
    node.serve(&[]);
    assert_eq!(
        (&worker.show()["exitCode"], worker.read_after(&page, &[]).texts()),
        (&3.into(), vec!["last words".to_owned()])
    );
}

#[test]
fn an_end_that_was_seen_is_listed_after_its_node_has_gone() {
    let (home, other) = TestEnvironment::new().start_pair();
    let [read, awaited] = [(); 2].map(|()| home.start_printing(&other, "<go><fail>"));
    fs::write(other.environment.work_directory().join("go"), "").unwrap();
    orca_tests::wait_until("a read shows the end", || {
        read.read(&[])["status"]["worker"] == "failed"
    });
    home.expect_ok(&["terminal", "wait", "--dispatch", &awaited.id, "--for", "exit"]);
    other.kill();
    home.restart(&[]);
    for worker in [read, awaited] {
        let shown = worker.show();
        assert_eq!((&shown["state"], &shown["exitCode"]), (&"failed".into(), &3.into()));
    }
}

#[test]
fn a_peer_that_is_down_is_reported_and_nothing_changes() {
    let (home, other) = TestEnvironment::new().start_pair();
    let transcript_fixture = TranscriptFixture::start(&home, &other, "codex");
    let (worker, page) = (&transcript_fixture.worker, transcript_fixture.worker.read(&[]));
    other.kill();

    let attempts: [&[&str]; 3] = [
        &["start", "--on", "box", "--command", "echo never"],
        &["read", &worker.id],
        &["stop", &worker.id],
    ];
    for args in attempts {
        let started = Instant::now();
        home.expect_error("remote_runtime_unavailable", args);
        // The promised bound, not a measure of speed.
        assert!(started.elapsed() < Duration::from_secs(5), "{args:?}");
    }
    let listed = home.expect_ok(&["ls"])["workers"].clone();
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["state"], &listed[0]["stale"]),
        (1, &"running".into(), &true.into())
    );
    assert_eq!(home.list_peers(), [("box".to_owned(), false)]);

    other.serve(&[]);
    assert_eq!(worker.read(&[]), page);
    assert_eq!(worker.show()["stale"], false);
}

//! The contract of `worker-read`.

use std::fs;

use orca_tests::worker::append;
use orca_tests::{Node, TestEnvironment, expect_string};
use serde_json::json;

use crate::{TranscriptFixture, test_local_and_remote};

test_local_and_remote!(
    a_page_has_the_documented_shape,
    an_explicit_source_is_kept_to,
    a_cursor_stays_on_its_source,
    an_altered_cursor_is_invalid,
    damage_is_counted_in_bounded_warnings,
    a_file_of_unknown_records_is_a_failure,
    pages_are_bounded_and_skip_nothing,
    a_rewritten_file_changes_the_source,
    text_output_names_its_source_and_escapes_control_characters,
);

fn a_page_has_the_documented_shape(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "codex");
    let answers = transcript_fixture.append_answers(0..60);
    let (worker, page) = (&transcript_fixture.worker, transcript_fixture.worker.read(&[]));
    assert_eq!(page.texts(), answers[20..], "the first page is the newest 40");
    assert_eq!(
        (expect_string(&page["dispatchId"]), expect_string(&page["sourceIdentity"]).len()),
        (worker.id.clone(), 32)
    );
    assert_eq!(page["transcript"]["nextCursor"], page["cursor"]);
    assert_eq!(
        (&page["transcript"]["returnedMessageCount"], page.is_limited()),
        (&json!(40), true)
    );
    assert!(page.get("terminal").is_none() && page["fallbackReason"].is_null());
    let message = &page.messages()[0];
    let expected = json!({"id": message["id"], "role": "assistant", "blocks": [{"type": "text", "text": "answer 20"}], "timestamp": message["timestamp"].as_i64().unwrap(), "source": "transcript"});
    assert_eq!(*message, expected);

    let end = worker.read_after(&page, &[]);
    assert_eq!((end.texts().len(), end.is_limited(), end.cursor()), (0, false, page.cursor()));
    assert_eq!(worker.read(&[]), page, "a read changes nothing");
    assert_eq!(worker.read(&["--limit", "5000"]).texts().len(), 50);
}

fn an_explicit_source_is_kept_to(home: &Node, on: &Node) {
    let command = home.start_printing(on, "plain\n<wait>");
    assert_eq!(command.wait_for_text("plain").source(), ("terminal", Some("provider_unsupported")));
    assert_eq!(
        command.expect_read_error("transcript_required", &["--source", "transcript"])["data"]["reason"],
        "provider_unsupported"
    );

    let transcript_fixture = TranscriptFixture::start(home, on, "claude");
    let (transcript, terminal) = (
        transcript_fixture.worker.read(&[]),
        transcript_fixture.worker.read(&["--source", "terminal"]),
    );
    transcript_fixture.worker.expect_read_error(
        "cursor_invalid",
        &["--source", "terminal", "--cursor", &transcript.cursor()],
    );
    transcript_fixture.worker.expect_read_error(
        "cursor_invalid",
        &["--source", "transcript", "--cursor", &terminal.cursor()],
    );
    transcript_fixture
        .worker
        .expect_read_error("cursor_invalid", &["--source", "transcript", "--cursor", "0"]);
    // A terminal read that probed the transcript would have something to say about this.
    fs::write(&transcript_fixture.path, "garbage\n").unwrap();
    let unprobed = transcript_fixture.worker.read(&["--source", "terminal"]);
    assert_eq!((unprobed.source(), &unprobed["warnings"]), (("terminal", None), &json!([])));
}

fn a_cursor_stays_on_its_source(home: &Node, on: &Node) {
    let worker =
        home.start(on, &["--agent", "codex", "--spec", "SAY late", "--", "--trust-dialog"]);
    let early = worker.read(&[]);
    assert_eq!(early.source(), ("terminal", Some("session_not_reported")));
    worker.send(&["--enter"]);
    assert_eq!(worker.wait_for_answer("late").source(), ("transcript", None));

    let continued = worker.read_after(&early, &[]);
    assert_eq!(
        (continued.source(), &continued["sourceIdentity"]),
        (("terminal", None), &early["sourceIdentity"])
    );
    assert!(continued.texts().contains(&"late".to_owned()));
}

fn an_altered_cursor_is_invalid(home: &Node, on: &Node) {
    let transcript_fixture = TranscriptFixture::start(home, on, "codex");
    let cursor = transcript_fixture.worker.read(&[]).cursor();
    let flipped = |at: usize| {
        format!(
            "{}{}{}",
            &cursor[..at],
            if &cursor[at..=at] == "A" { "B" } else { "A" },
            &cursor[at + 1..]
        )
    };
    let cut = cursor[..cursor.len() - 4].to_owned();
    let others = [
        cut,
        format!("{cursor}AAAA"),
        "nonsense".to_owned(),
        String::new(),
        "-1".to_owned(),
        "9".repeat(30),
        "owr1_".repeat(1_000),
    ];
    for altered in (0..cursor.len()).step_by(9).chain([cursor.len() - 1]).map(flipped).chain(others)
    {
        transcript_fixture.worker.expect_read_error("cursor_invalid", &["--cursor", &altered]);
    }
}

#[test]
fn another_dispatchs_cursor_is_refused_on_any_node() {
    let (home, other) = TestEnvironment::new().start_pair();
    let transcript_fixtures = [
        TranscriptFixture::start(&home, &home, "codex"),
        TranscriptFixture::start(&home, &other, "codex"),
        TranscriptFixture::start(&home, &other, "claude"),
    ];
    for (issuer, reader) in [(0, 1), (1, 0), (1, 2)] {
        for source in ["transcript", "terminal"] {
            let cursor = transcript_fixtures[issuer].worker.read(&["--source", source]).cursor();
            transcript_fixtures[reader]
                .worker
                .expect_read_error("cursor_dispatch_mismatch", &["--cursor", &cursor]);
        }
    }
}

fn damage_is_counted_in_bounded_warnings(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "claude");
    let start = transcript_fixture.worker.read(&[]);
    append(
        &transcript_fixture.path,
        "{\"type\":\"user\",\"mess\n".repeat(500) + &"{\"type\":\"from-the-future\"}\n".repeat(300),
    );
    transcript_fixture.write(|recorder| recorder.metadata("silently skipped"));
    let answers = transcript_fixture.append_answers(0..1);
    let page = transcript_fixture.worker.read_after(&start, &[]);
    assert_eq!(page.texts(), answers);
    assert!(
        page.has_warning("500 malformed records") && page.has_warning("300 records"),
        "{}",
        page["warnings"]
    );
    assert_eq!(page["warnings"].as_array().unwrap().len(), 2);
}

fn a_file_of_unknown_records_is_a_failure(home: &Node, on: &Node) {
    let transcript_fixture = TranscriptFixture::start(home, on, "codex");
    fs::write(
        &transcript_fixture.path,
        "{\"type\":\"thread.started\"}\n{\"type\":\"item.completed\"}\n",
    )
    .unwrap();
    assert_eq!(
        transcript_fixture.worker.read(&[]).source(),
        ("terminal", Some("transcript_parse_failed"))
    );
    assert_eq!(
        transcript_fixture
            .worker
            .expect_read_error("transcript_required", &["--source", "transcript"])["data"]["reason"],
        "transcript_parse_failed"
    );
}

fn pages_are_bounded_and_skip_nothing(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "claude");
    let start = transcript_fixture.worker.read(&[]);
    // A control character takes six bytes in JSON, so these fill a page long before 40 of them do.
    transcript_fixture.write(|recorder| {
        (0..30)
            .map(|number| recorder.assistant(&format!("{number:02}{}", "\x01".repeat(9_000))))
            .collect()
    });
    transcript_fixture.write(|recorder| recorder.command(&"c".repeat(5_000), &"界".repeat(5_000)));

    let printed = home.capture_stdout(&transcript_fixture.worker.build_read_args(&[
        "--json",
        "--cursor",
        &start.cursor(),
    ]));
    assert!((400_000..=512 * 1024).contains(&printed.len()), "{}", printed.len());
    let first = transcript_fixture.worker.read_after(&start, &[]);
    assert!(
        first.is_limited()
            && first.has_warning("size limit")
            && first.has_warning("clipped")
            && first.messages()[0]["clipped"] == true
    );
    let texts = transcript_fixture.worker.drain(first, &[]);
    let cut = |text: &str| text.strip_suffix("\n… (truncated)").unwrap().chars().count();
    assert_eq!(
        texts[..30].iter().map(|text| (text[..2].parse().unwrap(), cut(text))).collect::<Vec<_>>(),
        (0..30).map(|n| (n, 8_000)).collect::<Vec<_>>()
    );
    assert!(texts[30].len() < 1_300);
    assert_eq!((cut(&texts[31]), texts.len()), (1_200, 32));
}

fn a_rewritten_file_changes_the_source(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "claude");
    transcript_fixture.append_answers(0..5);
    let (cursor, original) = (
        transcript_fixture.worker.read(&[]).cursor(),
        fs::read_to_string(&transcript_fixture.path).unwrap(),
    );
    for replacement in [
        original[..original.len() / 2].to_owned(),
        original.replace("answer 4", "ANSWER 4"),
        String::new(),
    ] {
        fs::write(&transcript_fixture.path, replacement).unwrap();
        transcript_fixture.worker.expect_read_error("source_changed", &["--cursor", &cursor]);
    }
    fs::remove_file(&transcript_fixture.path).unwrap();
    fs::write(&transcript_fixture.path, original).unwrap();
    assert!(
        transcript_fixture.worker.read(&["--cursor", &cursor]).texts().is_empty(),
        "the same bytes are the same source"
    );
}

fn text_output_names_its_source_and_escapes_control_characters(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "claude");
    transcript_fixture.write(|recorder| {
        recorder.assistant("\x1b]52;c;ZXZpbA==\x07 red\u{9b}")
            + &recorder.command("make test", "all passed\n")
    });
    let printed = home.capture_stdout(&["read", &transcript_fixture.worker.id]);
    for expected in [
        "Source: transcript (claude)\n",
        "[user] ",
        "␛]52;c;ZXZpbA==␇ red\u{fffd}",
        "[tool Bash] make test\n",
        "[tool result] all passed\n",
    ] {
        assert!(printed.contains(expected), "{expected:?} is not in:\n{printed}");
    }
    assert!(!printed.contains('\x1b'));
    let command = home.start_printing(on, "plain\n");
    assert!(
        home.capture_stdout(&["read", &command.id])
            .lines()
            .next()
            .unwrap()
            .ends_with("(provider_unsupported)")
    );
}

#[test]
fn a_node_without_structured_reads_gives_a_labelled_terminal() {
    let (home, other) = TestEnvironment::new().start_pair();
    let transcript_fixture = TranscriptFixture::start(&home, &other, "codex");
    let (worker, structured) = (&transcript_fixture.worker, transcript_fixture.worker.read(&[]));
    let own_terminal = worker.read(&["--source", "terminal"]);
    other.restart(&["--terminal-only"]);

    let wrapped = worker.read(&[]);
    assert_eq!(
        (wrapped.source(), wrapped.texts()),
        (("terminal", Some("remote_capability_unavailable")), own_terminal.texts())
    );
    assert_eq!(worker.read(&["--source", "terminal"]).source(), ("terminal", None));
    assert_eq!(worker.read(&["--cursor", "0"]).texts(), wrapped.texts());
    for flags in [["--source", "transcript"], ["--cursor", &structured.cursor()]] {
        assert_eq!(
            worker.expect_read_error("transcript_required", &flags)["data"]["reason"],
            "remote_capability_unavailable"
        );
    }
    worker.expect_read_error("source_changed", &["--cursor", &own_terminal.cursor()]);

    // The upgrade is noticed with no restart here, and the old chain stays on the terminal.
    other.restart(&[]);
    worker.submit_prompt("SAY upgraded");
    assert_eq!(worker.wait_for_answer("upgraded").source(), ("transcript", None));
    let continued = worker.read_after(&wrapped, &[]);
    assert_eq!(
        (continued.source(), &continued["sourceIdentity"]),
        (("terminal", None), &wrapped["sourceIdentity"])
    );
    assert_eq!(continued.texts(), ["> SAY upgraded", "upgraded"]);
}

//! Reading a whole conversation: backwards, unclipped, live, and after the end.

use std::fs;
use std::process::Stdio;

use orca_tests::node::Stream;
use orca_tests::records::Recorder;
use orca_tests::{Node, Page, TestEnvironment, expect_string};
use serde_json::{Value, json};

use crate::{TranscriptFixture, test_local_and_remote};

test_local_and_remote!(
    older_pages_reach_the_start,
    a_clipped_message_is_read_whole,
    a_held_read_returns_with_the_next_message,
    a_cursor_runs_to_the_end_of_an_ended_worker_and_no_further,
    a_cursor_survives_its_rollouts_compression,
    following_goes_through_new_sessions_to_the_end,
    following_moves_to_the_transcript_once_there_is_one,
);

fn older_pages_reach_the_start(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "pi");
    transcript_fixture.append_answers(0..95);
    let worker = &transcript_fixture.worker;
    let mut page = worker.read(&[]);
    let mut backwards = page.messages().to_vec();
    while let Some(older) = page.older_cursor() {
        page = worker.read(&["--cursor", &older, "--limit", "20"]);
        backwards.splice(..0, page.messages().iter().cloned());
    }
    assert_eq!((backwards.len(), page.is_limited()), (97, false));
    let oldest = worker.read(&["--from-start", "--limit", "50"]);
    assert_eq!(
        (
            [oldest.messages(), worker.read_after(&oldest, &["--limit", "50"]).messages()].concat(),
            oldest.older_cursor()
        ),
        (backwards, None)
    );
    worker.expect_read_error("invalid_argument", &["--segment", "2"]);
}

fn a_clipped_message_is_read_whole(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "codex");
    let long = format!("{} dcap_{} end", "长 text ".repeat(120_000), "x".repeat(43));
    transcript_fixture.write(|recorder| recorder.assistant(&long));
    let worker = &transcript_fixture.worker;
    let id = expect_string(&worker.read(&[]).messages()[2]["id"]);
    let first = worker.read(&["--message", &id]);
    assert!(first.is_limited() && first.messages()[0].get("clipped").is_none());
    let pieces = worker.drain(first, &[]);
    assert!(
        pieces.len() == 3
            && pieces.concat()
                == long
                    .replace(&format!("dcap_{}", "x".repeat(43)), "[dispatch capability redacted]")
    );
    TranscriptFixture::start(home, on, "codex")
        .worker
        .expect_read_error("message_not_found", &["--message", &id]);
}

fn a_held_read_returns_with_the_next_message(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "claude");
    let page = transcript_fixture.worker.read(&[]);
    assert_eq!(
        transcript_fixture.worker.read_after(&page, &["--wait-ms", "50"]).cursor(),
        page.cursor()
    );
    let mut held = home.spawn_json_stream(&transcript_fixture.worker.build_read_args(&[
        "--cursor",
        &page.cursor(),
        "--wait-ms",
        "600000",
    ]));
    transcript_fixture.write(|recorder| recorder.metadata("no message"));
    transcript_fixture.worker.show();
    // As an editor or a backup tool would replace it.
    let copy = transcript_fixture.path.with_extension("copy");
    fs::copy(&transcript_fixture.path, &copy).unwrap();
    fs::rename(copy, &transcript_fixture.path).unwrap();
    transcript_fixture.worker.show();
    let answers = transcript_fixture.append_answers(0..1);
    assert_eq!(Page(held.next().unwrap()["result"].clone()).texts(), answers);
}

fn a_cursor_runs_to_the_end_of_an_ended_worker_and_no_further(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "claude");
    let start = transcript_fixture.worker.read(&[]);
    let answers = transcript_fixture.append_answers(0..70);
    transcript_fixture.worker.stop();
    // Someone resumes the session outside Orca.
    transcript_fixture.append_answers(100..105);
    on.restart(&[]);
    let page = transcript_fixture.worker.read_after(&start, &["--wait-ms", "600000"]);
    assert_eq!((&page["archived"], &page["status"]["worker"]), (&json!(true), &json!("stopped")));
    assert_eq!(transcript_fixture.worker.drain(page, &["--wait-ms", "600000"]), answers);
    assert_eq!(transcript_fixture.worker.read(&[]).texts(), answers[30..]);
}

fn a_cursor_survives_its_rollouts_compression(home: &Node, on: &Node) {
    let mut transcript_fixture = TranscriptFixture::start(home, on, "codex");
    let (start, answers) =
        (transcript_fixture.worker.read(&[]), transcript_fixture.append_answers(0..5));
    fs::write(
        transcript_fixture.path.with_added_extension("zst"),
        zstd::encode_all(&fs::read(&transcript_fixture.path).unwrap()[..], 1).unwrap(),
    )
    .unwrap();
    fs::remove_file(&transcript_fixture.path).unwrap();
    let page = transcript_fixture.worker.read_after(&start, &[]);
    assert_eq!((page.texts(), &page["sourceIdentity"]), (answers, &start["sourceIdentity"]));
}

/// What a follower prints, up to and including `last`: texts, and the codes of errors.
fn collect_until(stream: &mut Stream, last: &str) -> Vec<String> {
    let mut seen = Vec::new();
    while !seen.iter().any(|text| text == last) {
        let line = stream.next().unwrap_or_else(|| panic!("it ended after {seen:?}"));
        match line["error"]["code"].as_str() {
            Some(code) => seen.push(code.to_owned()),
            None => seen.extend(Page(line["result"].clone()).texts()),
        }
    }
    seen
}

fn following_goes_through_new_sessions_to_the_end(home: &Node, on: &Node) {
    let worker = home.start_agent(on, "claude", "SAY one");
    let mut stream = home.spawn_json_stream(&["read", "-f", &worker.id]);
    assert_eq!(collect_until(&mut stream, "one"), ["SAY one", "one"]);
    for (node, marker) in [(on, "two"), (home, "three")] {
        node.restart(&[]);
        worker.submit_prompt(&format!("SAY {marker}"));
        assert_eq!(
            collect_until(&mut stream, marker),
            [format!("SAY {marker}"), marker.to_owned()]
        );
    }
    // The session in the middle never gets a file.
    ["SAY four", "/clear", "/clear", "SAY five", "/exit"]
        .into_iter()
        .for_each(|line| worker.submit_prompt(line));
    assert_eq!(
        collect_until(&mut stream, "five"),
        ["SAY four", "four", "source_changed", "SAY five", "five"]
    );
    assert_eq!(stream.by_ref().last().unwrap()["result"]["archived"], true);
    assert!(stream.child.wait().unwrap().success());
}

fn following_moves_to_the_transcript_once_there_is_one(home: &Node, on: &Node) {
    let worker = home.start(
        on,
        &["--agent", "codex", "--spec", "THINK only in the transcript", "--", "--trust-dialog"],
    );
    let mut stream = home.spawn_json_stream(&["read", "-f", &worker.id]);
    collect_until(&mut stream, "Trust this folder?");
    worker.send(&["--enter"]);
    collect_until(&mut stream, "only in the transcript");
}

#[cfg(unix)]
#[test]
fn following_finds_a_transcript_that_appears_in_silence() {
    let node = TestEnvironment::new().start_node("home");
    node.environment.install_script(
        "mute",
        "echo last words; fake-agent await go; exec codex \"$@\" >/dev/null",
    );
    node.configure("agents.codex.command = 'mute'");
    let worker =
        node.start(&node, &["--agent", "codex", "--spec", "SAY unseen", "--timeout-ms", "1"]);
    let mut stream = node.spawn_json_stream(&["read", "-f", &worker.id]);
    collect_until(&mut stream, "last words");
    crate::open_gate(&node, "go");
    collect_until(&mut stream, "unseen");
}

#[test]
fn following_a_command_prints_each_line_once() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_printing(&node, "one\nprompt: <wait>two\nlast");
    worker.wait_for_text("prompt:");
    let mut stream = node.spawn_json_stream(&["read", "-f", "--from-start", &worker.id]);
    assert_eq!(collect_until(&mut stream, "one"), ["one"]);
    worker.send(&["--enter"]);
    assert_eq!(collect_until(&mut stream, "last"), ["prompt: two", "last"]);
    assert_eq!(stream.count(), 1);
}

#[test]
fn openclaude_launches_like_claude_and_grok_binds_through_its_users_hook() {
    let (home, other) = TestEnvironment::new().start_pair();
    assert_eq!(
        home.start_agent(&other, "openclaude", "SAY open").wait_for_answer("open")["provider"],
        "openclaude"
    );

    let command = format!("{} hook --agent grok", other.launcher[0].display());
    let entry = json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks = other.environment.home().join(".grok/hooks");
    fs::create_dir_all(&hooks).unwrap();
    fs::write(
        hooks.join("orca.json"),
        json!({"hooks": {"SessionStart": entry, "UserPromptSubmit": entry, "Stop": entry}})
            .to_string(),
    )
    .unwrap();
    let page =
        home.start_agent(&other, "grok", "SAY bound")
            .wait_for_page("Grok is bound", &[], |page| page.source().0 == "transcript");
    assert_eq!(
        (&page["provider"], page.format_messages()),
        (&json!("grok"), vec!["user: SAY bound".to_owned(), "assistant: bound".to_owned()])
    );
}

#[test]
fn a_local_file_is_printed_with_no_node() {
    let node = Node::new(&TestEnvironment::new(), "unused");
    let mut recorder = Recorder::new("codex", "session", 1);
    let records = recorder.header()
        + &recorder.user("hi")
        + "torn\n"
        + &recorder.assistant(&"y".repeat(9_000)).repeat(200);
    fs::write(
        node.environment.work_directory().join("t.jsonl.zst"),
        zstd::encode_all(records.trim_end().as_bytes(), 1).unwrap(),
    )
    .unwrap();
    let run = |flags: &[&str]| {
        node.command(&[&["transcript", "--agent", "codex", "t.jsonl.zst"], flags].concat())
    };

    for (flags, length) in
        [(&["--json"][..], 8_000 + "\n… (truncated)".len()), (&["--json", "--full"], 9_000)]
    {
        let output = run(flags).output().unwrap();
        let lines: Vec<Value> = output
            .stdout
            .split_inclusive(|byte| *byte == b'\n')
            .map(|line| serde_json::from_slice(line).unwrap())
            .collect();
        assert_eq!(
            (
                lines.len(),
                &lines[0]["blocks"][0]["text"],
                expect_string(&lines[200]["blocks"][0]["text"]).len()
            ),
            (201, &json!("hi"), length)
        );
        assert!(String::from_utf8_lossy(&output.stderr).contains("1 malformed record"));
    }

    let mut unread = run(&[]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(unread.stdout.take());
    let output = unread.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), output.stderr.len()),
        (Some(0), 0),
        "a closed pipe is no error"
    );
    assert_eq!(
        node.expect_error("transcript_required", &["transcript", "--agent", "pi", "t.jsonl.zst"])["data"]
            ["reason"],
        "transcript_parse_failed"
    );
    assert_eq!(
        node.expect_error("transcript_required", &["transcript", "--agent", "pi", "none.jsonl"])["data"]
            ["reason"],
        "transcript_missing"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn colour_is_for_a_terminal_that_wants_it() {
    let node = Node::new(&TestEnvironment::new(), "unused");
    fs::write(
        node.environment.work_directory().join("t.jsonl"),
        Recorder::new("pi", "s", 1).user("hi"),
    )
    .unwrap();
    for (no_colour, coloured) in [("", true), ("1", false)] {
        let line = format!("{} transcript --agent pi t.jsonl", node.launcher[0].display());
        let mut on_terminal = std::process::Command::new("script");
        node.environment
            .configure_command(&mut on_terminal)
            .env("TERM", "xterm")
            .env("NO_COLOR", no_colour)
            .args(["-qec", &line, "/dev/null"]);
        let printed = on_terminal.stdin(Stdio::null()).output().unwrap().stdout;
        assert_eq!(
            (printed.contains(&0x1b), String::from_utf8_lossy(&printed).contains("[user]")),
            (coloured, true)
        );
    }
}

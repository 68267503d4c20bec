//! Terminal pages and the `terminal` commands.

use orca_tests::{Node, TestEnvironment, expect_string};
use serde_json::json;

use crate::test_local_and_remote;

test_local_and_remote!(
    numeric_and_opaque_cursors_page_the_same_lines,
    lines_are_what_a_user_would_see,
    a_full_screen_page_is_empty_until_it_changes,
    history_is_capped_and_says_so,
    a_line_repainted_behind_a_cursor_is_read_again,
    a_held_read_returns_with_the_next_line,
);

fn generate_numbered_lines(numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("line {number}")).collect()
}

fn numeric_and_opaque_cursors_page_the_same_lines(home: &Node, on: &Node) {
    let worker = home.start_printing(
        on,
        &format!("{}\nunfinished<wait>", generate_numbered_lines(0..300).join("\n")),
    );
    let newest = worker.wait_for_text("unfinished");
    assert_eq!(newest.texts()[..119], generate_numbered_lines(181..300));
    let mut fields = newest["terminal"].clone();
    fields.as_object_mut().unwrap().remove("tail");
    let expected = json!({"handle": worker.terminal(), "status": "running", "truncated": false, "limited": true, "oldestCursor": "0", "nextCursor": "300", "latestCursor": "300", "returnedLineCount": 120, "source": "stream"});
    assert_eq!(fields, expected);

    let page = worker.read(&["--cursor", "0", "--limit", "100"]);
    assert_eq!(
        (page.texts(), page.source()),
        (generate_numbered_lines(0..100), ("terminal", None))
    );
    assert_eq!(
        worker
            .read(&["--cursor", &expect_string(&page["terminal"]["nextCursor"]), "--limit", "7"])
            .texts(),
        generate_numbered_lines(100..107)
    );
    assert_eq!(worker.drain(page, &[]), generate_numbered_lines(0..300), "only completed lines");
    assert_eq!(worker.read(&["--cursor", "99999"])["terminal"]["nextCursor"], "300");

    worker.send(&["--enter"]);
    worker.wait_for_exit();
    let rest = worker.read_after(&newest, &[]);
    assert_eq!((rest.texts(), &rest["archived"]), (vec!["unfinished".to_owned()], &json!(true)));
}

fn lines_are_what_a_user_would_see(home: &Node, on: &Node) {
    let long = "w".repeat(300);
    let worker = home.start_printing(
        on,
        &format!("\x1b[31mred\x1b[0m\n10%\r50%\r100%\nold\n\x1b[1A\x1b[2Knew\n{long}\n界面\n"),
    );
    worker.wait_for_exit();
    assert_eq!(worker.read(&[]).texts(), ["red", "100%", "new", &long, "界面"]);
}

fn a_full_screen_page_is_empty_until_it_changes(home: &Node, on: &Node) {
    let worker = home.start_printing(on, "before\n\x1b[?1049h\x1b[Hframe one<wait>\x1b[H\x1b[2Jframe two<wait>\x1b[?1049lafter\n<wait>");
    let first = worker.wait_for_text("frame one");
    assert_eq!((first.texts().len(), &first["terminal"]["source"]), (1, &json!("screen")));
    assert!(worker.read_after(&first, &[]).texts().is_empty());
    worker.send(&["--enter"]);
    worker.wait_for_text("frame two");
    let second = worker.read_after(&first, &[]);
    assert_eq!(second.texts(), ["frame two"]);
    worker.send(&["--enter"]);
    assert_eq!(worker.wait_for_text("after").texts(), ["before", "after"]);
    assert_eq!(worker.read_after(&second, &[]).texts(), ["after"]);
}

fn a_line_repainted_behind_a_cursor_is_read_again(home: &Node, on: &Node) {
    let worker = home.start_printing(
        on,
        "head\na: 1%\nb: 1%\nc: 1%\n<wait>\x1b[3A\x1b[Ja: FAILED\nb: 1%\n<wait>c: done\nend\n",
    );
    let mut page = worker.wait_for_text("c: 1%");
    for (last, expected) in [("a: FAILED", &["a: FAILED"][..]), ("end", &["c: done", "end"])] {
        worker.send(&["--enter"]);
        worker.wait_for_text(last);
        assert_eq!(
            worker.drain(worker.read_after(&page, &["--limit", "1"]), &["--limit", "1"]),
            expected
        );
        page = worker.read_after(&page, &[]);
    }
}

fn history_is_capped_and_says_so(home: &Node, on: &Node) {
    let worker = home.start_printing(on, &(generate_numbered_lines(0..10_500).join("\n") + "\n"));
    worker.wait_for_exit();
    let oldest = worker.read(&["--cursor", "0", "--limit", "9999"]);
    let first: u32 = expect_string(&oldest["terminal"]["oldestCursor"]).parse().unwrap();
    assert!((450..=500).contains(&first) && oldest.has_warning("no longer kept"), "{first}");
    assert_eq!(
        (oldest.texts(), &oldest["terminal"]["truncated"]),
        (generate_numbered_lines(first..first + 2_000), &json!(true))
    );
}

fn a_held_read_returns_with_the_next_line(home: &Node, on: &Node) {
    let worker = home.start_printing(on, "one\n<wait>two\n<wait>");
    let page = worker.wait_for_text("one");
    assert!(worker.read_after(&page, &["--wait-ms", "50"]).texts().is_empty());
    let mut held = home.spawn_json_stream(&worker.build_read_args(&[
        "--cursor",
        &page.cursor(),
        "--wait-ms",
        "600000",
    ]));
    worker.send(&["--enter"]);
    assert_eq!(held.next().unwrap()["result"]["terminal"]["tail"], json!(["two"]));
}

#[test]
fn a_nodes_user_reaches_terminals_that_another_home_started() {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = home.start_printing(&other, "one\n<wait>two\n<wait>");
    let handle = worker.terminal();
    assert_eq!(home.expect_ok(&["terminal", "list"])["totalCount"], 0);
    home.expect_error("terminal_not_found", &["terminal", "read", "--terminal", &handle]);
    assert_eq!(other.expect_ok(&["terminal", "list"])["terminals"][0]["handle"], handle);

    assert_eq!(
        other.expect_ok(&["terminal", "send", "--terminal", &handle, "--text", "go", "--enter"])["send"]
            ["bytesWritten"],
        3
    );
    worker.wait_for_text("two");
    assert_eq!(
        other.expect_ok(&["terminal", "read", "--terminal", &handle, "--cursor", "1"])["terminal"]
            ["tail"],
        json!(["two"])
    );
    let unsatisfied =
        ["terminal", "wait", "--terminal", &handle, "--for", "exit", "--timeout-ms", "20"];
    assert_eq!(other.expect_ok(&unsatisfied)["wait"]["satisfied"], false);
    assert_eq!(other.command(&unsatisfied).output().unwrap().status.code(), Some(1));

    assert_eq!(
        other.expect_ok(&["terminal", "close", "--terminal", &handle])["close"]["ptyKilled"],
        true
    );
    assert_eq!(worker.show()["state"], "stopped");
    other.expect_error("terminal_gone", &["terminal", "send", "--terminal", &handle, "--enter"]);
    assert_eq!(other.expect_ok(&["terminal", "list"])["totalCount"], 0);
}

#[test]
fn a_terminal_read_as_text_tells_of_a_gap_and_of_its_cursor() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_printing(&node, &"line\n".repeat(30_000));
    worker.wait_for_exit();
    let args = ["terminal", "read", "--terminal", &worker.terminal(), "--cursor", "0"];
    let notes = String::from_utf8(node.command(&args).output().unwrap().stderr).unwrap();
    assert!(notes.contains("was skipped") && notes.contains("Next: --cursor "), "{notes}");
}

#[cfg(unix)]
#[test]
fn a_program_that_has_closed_its_streams_can_still_prompt() {
    let node = TestEnvironment::new().start_node("home");
    let script = "exec </dev/null >/dev/null 2>&1; fake-agent await go; echo Password: >/dev/tty; fake-agent await never";
    let worker = node.start(&node, &["--command", script]);
    worker.show();
    crate::open_gate(&node, "go");
    worker.wait_for_text("Password:");
}

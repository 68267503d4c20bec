use orca_protocol::methods::pane::SignalState;
use orca_protocol::page::TerminalPosition;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn new_terminal_with(bytes: &[u8]) -> Terminal {
    let mut terminal = Terminal::new();
    terminal.feed(bytes);
    terminal
}

fn read_page(terminal: &mut Terminal, from: Option<u64>) -> (Vec<String>, u64) {
    let reply = terminal.read_lines(&Lines {
        first_line_number: 0,
        from: from.map(TerminalPosition::at_line),
        limit: 2_000,
        wait: false,
    });
    (
        reply.lines[reply.before as usize..reply.lines.len() - reply.after as usize].to_vec(),
        reply.next.line,
    )
}

#[test]
fn recorded_agents_replay_to_their_screens_in_pieces_of_any_size() {
    let recordings: [(&[u8], &str); 3] = [
        (include_bytes!("recordings/codex.raw"), include_str!("recordings/codex.txt")),
        (include_bytes!("recordings/claude.raw"), include_str!("recordings/claude.txt")),
        (include_bytes!("recordings/pi.raw"), include_str!("recordings/pi.txt")),
    ];
    for ((output, screen), size) in
        recordings.into_iter().flat_map(|recording| [1, 7, 4_096].map(|size| (recording, size)))
    {
        let mut terminal = Terminal::new();
        output.chunks(size).for_each(|piece| _ = terminal.feed(piece));
        assert_eq!(
            read_page(&mut terminal, None).0,
            screen.trim_end().lines().map(str::trim_end).collect::<Vec<_>>()
        );
    }
}

#[test]
fn reset_on_alternate_screen_keeps_primary_lines() {
    let mut terminal = new_terminal_with(b"one\r\ntwo\r\n\x1b[?1049hfull\x1bcafter\r\n");
    assert_eq!(read_page(&mut terminal, Some(0)).0, ["one", "two", "after"]);
}

#[test]
fn a_repaint_at_the_top_of_a_tall_screen_is_read() {
    let mut terminal = Terminal::new();
    terminal.resize(NonZeroU16::new(70).unwrap(), Terminal::COLUMNS);
    terminal.feed("pending\r\n".repeat(55).as_bytes());
    let request = Lines { first_line_number: 0, from: None, limit: 2_000, wait: false };
    let from = Some(terminal.read_lines(&request).next);
    terminal.feed(b"\x1b7\x1b[Hdone\x1b[K\x1b8");
    let reply = terminal.read_lines(&Lines { from, ..request });
    assert_eq!((&reply.repainted[..], &*reply.lines[0]), (&[0][..], "done"));
}

#[test]
fn queries_are_answered_in_order_even_if_split_at_every_byte() {
    let (mut terminal, mut replies, mut signals) = (Terminal::new(), Vec::new(), Vec::new());
    for byte in
        b"ab\x1b[6n\x1b]7501;?\x1b\\\x1b[c\x1b]7501;state=blocked:app=pi:id=a/b:msg=V2h5Pw==\x07"
    {
        let (reply, signal) = terminal.feed(&[*byte]);
        replies.extend(reply);
        signals.extend(signal);
    }
    assert_eq!(String::from_utf8(replies).unwrap(), "\x1b[1;3R\x1b]7501;?\x1b\\\x1b[?62;22c");
    assert_eq!(
        signals,
        [PaneEventKind::StatusReport {
            state: SignalState::Blocked,
            part: Some("a/b".to_owned()),
            detail: Some("Why?".to_owned())
        }]
    );
}

#[test]
fn lines_pushed_through_a_scroll_region_are_kept() {
    for scroll in ["\x1b[2;1H\n\n", "\x1b[2S"] {
        let mut terminal =
            new_terminal_with(format!("one\r\ntwo\x1b[1;2r{scroll}\x1b[r\x1b[Hthree").as_bytes());
        assert_eq!(read_page(&mut terminal, None).0, ["one", "two", "three"]);
    }
}

#[test]
fn a_clear_hides_lines_from_a_first_page_but_not_from_a_cursor() {
    for clear in ["\x1b[H\x1b[2J\x1b[3J", "\x1b[H\x1b[J", "\x1bc"] {
        let mut terminal = new_terminal_with(b"seen\r\n");
        let (_, cursor) = read_page(&mut terminal, None);
        terminal.feed(format!("unseen\r\n{clear}fresh\r\n").as_bytes());
        assert_eq!(read_page(&mut terminal, None).0, ["fresh"]);
        assert_eq!(read_page(&mut terminal, Some(cursor)).0, ["unseen", "fresh"]);
    }
}

#[test]
fn repaint_adds_no_lines_and_is_not_repeated() {
    let mut terminal = new_terminal_with(b"a 1%\r\nb 1%\r\n");
    let (_, cursor) = read_page(&mut terminal, None);
    terminal.feed(b"\x1b[s\x1b[2A");
    assert_eq!(read_page(&mut terminal, Some(cursor)), (Vec::new(), cursor));
    terminal.feed(b"a 9%\x1b[udone\r\n");
    assert_eq!(read_page(&mut terminal, Some(cursor)).0, ["done"]);
    assert_eq!(read_page(&mut terminal, None).0, ["a 9%", "b 1%", "done"]);
}

#[test]
fn output_with_no_line_break_stays_within_the_cap() {
    let output = new_terminal_with(&vec![b'x'; 3 << 20]).take_snapshot(false);
    assert!(
        output.first > 0
            && output.lines.iter().map(String::len).sum::<usize>() < (2 << 20) + 32 * 1024
    );
}

#[test]
fn snapshot_can_include_exited_alternate_screen() {
    let mut terminal = new_terminal_with(
        b"start\r\n\x1b[?1049h\x1b[Hthe conversation\x1b[2J\x1b[?1049lgoodbye\r\n",
    );
    assert_eq!(terminal.take_snapshot(true).lines, ["start", "the conversation", "goodbye"]);
    assert_eq!(terminal.take_snapshot(false).lines, ["start", "goodbye"]);
}

#[test]
fn saved_screen_includes_partial_line() {
    let mut terminal = new_terminal_with(b"\x1b[?1049hone\r\ntwo\r\nlast words");
    terminal.keep_screen();
    assert_eq!(terminal.take_snapshot(false).screen.unwrap(), ["one", "two", "last words"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_cursor_gets_every_line_once(lines in prop::collection::vec("([a-zé ]{0,300}[a-z]|界{1,200})?", 0..120), size in 1..900_usize) {
        let (mut terminal, mut read, mut cursor) = (Terminal::new(), Vec::new(), 0);
        for piece in lines.iter().map(|line| format!("{line}\r\n")).collect::<String>().as_bytes().chunks(size) {
            terminal.feed(piece);
            let (more, next) = read_page(&mut terminal, Some(cursor));
            read.extend(more);
            cursor = next;
        }
        prop_assert_eq!(read, lines);
    }

    #[test]
    fn fast_path_matches_full_emulation(
        parts in prop::collection::vec(("(\x1b\\[(\\?1049[hl]|[0-9]{1,2}(;[0-9]{1,2})?[Hrm]|2J)|\x1b[\\]P]|\x07|x{0,300}|\t|e\u{301}){0,3}", prop::collection::vec("[a-zï界 ]{0,38}", 100..200)), 1..5),
        size in 1..5_000_usize,
    ) {
        let output: String = parts.into_iter().map(|(head, lines)| head + &lines.join("\r\n") + "\r\n").collect();
        let mut emulated = Terminal::new();
        for line in output.split_inclusive('\n') {
            emulated.feed(line.as_bytes());
            fast_path::flush_fast_path(&mut emulated.emulator);
        }
        let mut fast = Terminal::new();
        output.as_bytes().chunks(size).for_each(|piece| _ = fast.feed(piece));
        let state = |terminal: &mut Terminal| (terminal.take_snapshot(false).lines, terminal.screen().state_formatted(), read_page(terminal, None).1);
        prop_assert_eq!(state(&mut fast), state(&mut emulated));
    }

    #[test]
    fn viewer_screen_matches_after_skipped_updates(
        pieces in prop::collection::vec(("[a-c2C ]{1,16}|界|\r\n|\x1b\\[([0-9]{1,3}[CGm])?|\x1b[P(\\\\]", 0..10), 0..300)
    ) {
        let (mut terminal, mut screen) = (Terminal::new(), ViewerScreen::default());
        let mut viewer = Parser::new(Terminal::ROWS, Terminal::COLUMNS, 0);
        for (piece, skips) in pieces {
            terminal.feed(piece.as_bytes());
            if skips > 0 {
                viewer.process(screen.update(&mut terminal, (Terminal::ROWS, Terminal::COLUMNS)).as_bytes());
                prop_assert_eq!(viewer.screen().state_formatted(), terminal.screen().state_formatted());
            }
        }
    }

    #[test]
    fn no_output_breaks_the_numbering(pieces in prop::collection::vec("\x1b\\[\\??(1049|47|[0-9]{0,3})(;[0-9]{1,2})?[ABHJKLMPSTXbhlrsu@]|\x1b[cM78]|[a界\u{301}\r\n\t\x08]{1,90}", 0..200)) {
        let mut terminal = Terminal::new();
        for piece in pieces {
            terminal.feed(piece.as_bytes());
            let reply = terminal.read_lines(&Lines { first_line_number: 0, from: Some(TerminalPosition::default()), limit: 5, wait: false });
            prop_assert!(reply.oldest <= reply.next.line && reply.next.line <= reply.latest);
        }
    }
}

#[test]
fn a_resize_keeps_every_line_and_its_colour() {
    let mut terminal = Terminal::new();
    let lines: Vec<String> = (0..60).map(|number| format!("{number:0>100}")).collect();
    terminal.feed(format!("{}\r\n\x1b[31m$ \x1b[", lines.join("\r\n")).as_bytes());
    for (rows, columns) in [(10, 33), (50, 200), (40, 120)] {
        terminal.resize(rows.try_into().unwrap(), columns.try_into().unwrap());
    }
    terminal.feed(b"1mls");
    assert_eq!(terminal.take_snapshot(false).lines, [&lines[..], &["$ ls".to_owned()]].concat());
    assert!(terminal.screen().contents_formatted_basic().contains("\x1b[31m$ \x1b[1mls"));
}

//! Damaged and unusual files.

use std::io::{Seek, SeekFrom, Write};

use orca_protocol::limits::{RECORD_BYTES, SCAN_BYTES};
use orca_transcript::{Direction, Extent, Format, ReadError};
use proptest::prelude::*;

use crate::{TranscriptFile, assistant_record, get_texts, recordings};

#[track_caller]
fn assert_decodes_between_records(middle: &[u8], expected: &[&str], broken: u64) {
    let file = TranscriptFile::with_contents(
        [assistant_record("before").as_bytes(), middle, assistant_record("after").as_bytes()]
            .concat(),
    );
    let (messages, warnings) = file.read_consistently(2);
    assert_eq!(get_texts(&messages), [&["before"], expected, &["after"]].concat());
    assert_eq!((warnings.malformed, warnings.unknown), (broken, 0));
}

#[test]
fn a_message_with_broken_characters_is_kept() {
    let with =
        |text: &[u8]| [br#"{"type":"assistant","message":{"content":""#, text, b"\"}}\n"].concat();
    assert_decodes_between_records(&with(br"cut \ud83d here"), &["cut \u{fffd} here"], 0);
    assert_decodes_between_records(
        &with(br"\udc00\ud83d\ud83c\udf0d\\ud83d"),
        &["\u{fffd}\u{fffd}🌍\\ud83d"],
        0,
    );
    assert_decodes_between_records(&with(b"latin \xe9 byte"), &["latin \u{fffd} byte"], 0);
}

#[test]
fn the_record_after_a_torn_one_or_a_run_of_nuls_survives() {
    assert_decodes_between_records(
        b"{\"type\":\"user\",\"message\":{\"content\":\"torn {\\\"\n",
        &[],
        1,
    );
    assert_decodes_between_records(
        b"{\"type\":\"user\",\"message\":{\"content\":\"torn {\\\"",
        &[],
        1,
    );
    assert_decodes_between_records(&[0; 8_192], &[], 1);
    assert_decodes_between_records(
        &[assistant_record("whole").trim_end().as_bytes(), &[0; 100]].concat(),
        &["whole"],
        1,
    );
    assert_decodes_between_records(
        assistant_record("no newline").trim_end().as_bytes(),
        &["no newline"],
        0,
    );
    assert_decodes_between_records(b"{\"type\":\"user\",\"message\":{\"role\":\"user\"}\n", &[], 1);
    assert_decodes_between_records(b"[\"user\"]\n42\nnull\n", &[], 3);
}

#[test]
fn nesting_of_any_depth_is_passed_over() {
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    assert_decodes_between_records(
        format!("{{\"extra\":{deep},{}", &assistant_record("deep")[1..]).as_bytes(),
        &["deep"],
        0,
    );
    assert_decodes_between_records(
        format!("{{\"type\":\"user\",\"message\":{{\"content\":{deep}}}}}\n").as_bytes(),
        &[],
        1,
    );
}

#[test]
fn a_last_line_waits_for_its_newline_unless_the_file_is_finished() {
    let mut file =
        TranscriptFile::with_contents(assistant_record("one") + assistant_record("two").trim_end());
    let (messages, end) = file.read_forward(None, 5);
    assert_eq!(
        (get_texts(&messages), get_texts(&file.read_backward(5))),
        (vec!["one".to_owned()], vec!["one".to_owned()])
    );
    file.extent = Extent::WHOLE;
    assert_eq!(get_texts(&file.read_consistently(1).0), ["one", "two"]);
    file.extent = Extent::default();
    file.append("\n");
    assert_eq!(get_texts(&file.read_forward(Some(end), 5).0), ["two"]);
}

#[test]
fn a_record_with_a_large_image_is_decoded() {
    let image = format!(
        r#"{{"type":"image","source":{{"type":"base64","data":"{}"}}}}"#,
        "A".repeat(20 << 20)
    );
    let file = TranscriptFile::with_contents(
        format!(
            r#"{{"type":"user","message":{{"content":[{image},{{"type":"text","text":" see"}}]}}}}"#
        ) + "\n",
    );
    assert_eq!(get_texts(&file.read_backward(1)), ["[image] see"]);
}

/// Appends `rest` after a sparse hole of `bytes` NULs.
fn append_after_hole(file: &TranscriptFile, bytes: usize, rest: &str) {
    let mut handle = std::fs::File::options().write(true).open(&file.path).unwrap();
    handle.seek(SeekFrom::End(bytes as i64)).unwrap();
    handle.write_all(rest.as_bytes()).unwrap();
}

#[test]
fn an_oversized_record_is_passed_over_with_a_warning() {
    let file = TranscriptFile::with_contents(assistant_record("before"));
    append_after_hole(&file, RECORD_BYTES + 1, &format!("\n{}", assistant_record("after")));
    let batch = file.page(None, Direction::Older, 5);
    assert_eq!(
        (get_texts(&batch.messages.parse().unwrap()), batch.warnings.oversized),
        (vec!["before".to_owned(), "after".to_owned()], 1)
    );
}

#[test]
fn a_long_stretch_with_no_message_gives_empty_pages_that_move() {
    let file = TranscriptFile::with_contents(assistant_record("before"));
    append_after_hole(
        &file,
        2 * SCAN_BYTES + SCAN_BYTES / 4 * 3,
        &format!("\n{}", assistant_record("after")),
    );
    let first = file.page(None, Direction::Newer, 5);
    let empty = file.page(Some(first.newer), Direction::Newer, 5);
    assert_eq!(
        (first.count, empty.count, empty.limited, empty.warnings.scan_limit),
        (1, 0, true, true)
    );
    assert_eq!(get_texts(&file.read_forward(Some(empty.newer), 5).0), ["after"]);
    assert_eq!(get_texts(&file.read_backward(5)), ["before", "after"]);
    let (whole, warnings) = file.read_all();
    assert_eq!((whole.len(), warnings.oversized), (2, 1));
}

#[test]
fn only_a_file_with_no_known_record_is_unrecognised() {
    for direction in [Direction::Newer, Direction::Older] {
        let outcome = |bytes: &str| {
            TranscriptFile::with_contents(bytes)
                .reader()
                .unwrap()
                .read_page(None, direction, 5)
                .map(|batch| batch.count)
        };
        assert_eq!(outcome("{\"type\":\"new\"}\nplain text\n"), Err(ReadError::Unrecognised));
        assert_eq!(
            [outcome(""), outcome("\n"), outcome("{\"type\":\"mode\"}\n{\"type\":\"new\"}\n")],
            [Ok(0), Ok(0), Ok(0)]
        );
    }
}

proptest! {
    #![proptest_config(crate::paging::seeded_config(96))]

    #[test]
    fn any_damage_to_a_recording_reads_the_same_every_way(
        which in 0..4_usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..60_usize, prop::collection::vec(prop::sample::select(&b"{}[]\",:\\u\n\0d8\xff"[..]), 0..6)), 1..20),
    ) {
        let (format, agent, name) = [
            (Format::Codex, "codex", "plain-function-calls.jsonl"),
            (Format::Claude, "claude", "paste-shell-rewind.jsonl"),
            (Format::Pi, "pi", "interrupt-queue-errors.jsonl"),
            (Format::Grok, "grok", "written-from-its-format.jsonl"),
        ][which];
        let original = std::fs::read(recordings::get_directory(agent).join(name)).unwrap();
        let mut bytes = original.clone();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + removed), inserted);
        }
        let file = TranscriptFile::at(format, "damaged.jsonl".as_ref());
        std::fs::write(&file.path, [&bytes[..], b"\n", &original].concat()).unwrap();
        prop_assert!(!file.read_consistently(4).0.is_empty());
    }
}

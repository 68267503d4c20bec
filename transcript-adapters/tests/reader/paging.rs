//! For any file, page size and pattern of appends, every way of reading gives the same messages.

use orca_transcript::{Direction, Progress};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{TranscriptFile, assistant_record, get_texts};

pub fn seeded_config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0x6f72_6361),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A line of a transcript, and how many messages it holds.
fn line_strategy() -> impl Strategy<Value = (Vec<u8>, usize)> {
    let text = ("[a-z界\"\\\\\u{1}🌍]{1,12}", prop_oneof![8 => Just(1), 1 => 500..9_000_usize])
        .prop_map(|(text, times)| text.repeat(times));
    let parts = |kinds: Vec<&str>| {
        let content: Vec<_> = kinds
            .iter()
            .enumerate()
            .map(|(index, kind)| json!({"type": kind, *kind: format!("part {index}")}))
            .collect();
        let count = kinds.chunk_by(|a, b| a == b).map(|run| run.len().div_ceil(8)).sum();
        (
            format!("{}\r\n", json!({"type": "assistant", "message": {"content": content}}))
                .into_bytes(),
            count,
        )
    };
    prop_oneof![
        6 => text.prop_map(|text| (assistant_record(&text).into_bytes(), 1)),
        3 => prop::collection::vec(prop_oneof![5 => Just("text"), 1 => Just("thinking")], 0..30).prop_map(parts),
        2 => (0..120_000_usize).prop_map(|size| (format!("{}\n", json!({"type": "mode", "filler": "x".repeat(size)})).into_bytes(), 0)),
        1 => prop::collection::vec(any::<u8>(), 0..40).prop_map(|bytes| ([&bytes[..], b"\n"].concat(), 0)),
        1 => (1..40_usize).prop_map(|cut| ([&assistant_record("torn").as_bytes()[..cut], assistant_record("whole").as_bytes()].concat(), 1)),
    ]
}

proptest! {
    #![proptest_config(seeded_config(64))]

    #[test]
    fn forward_backward_and_whole_reads_agree(lines in prop::collection::vec(line_strategy(), 0..40), limit in 1..=50_u32) {
        let file = TranscriptFile::with_contents(assistant_record("first"));
        lines.iter().for_each(|(bytes, _)| file.append(bytes));
        let (messages, _) = file.read_consistently(limit);
        prop_assert_eq!(messages.len(), 1 + lines.iter().map(|(_, count)| count).sum::<usize>());
        let mut ids: Vec<_> = messages.iter().map(|message| &message.id).collect();
        ids.sort();
        ids.dedup();
        prop_assert_eq!(ids.len(), messages.len());
    }

    #[test]
    fn a_reader_that_follows_any_appends_misses_and_repeats_nothing(
        lines in prop::collection::vec(line_strategy(), 1..25),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..12),
        limit in 1..6_u32,
    ) {
        let bytes: Vec<u8> = lines.into_iter().flat_map(|(bytes, _)| bytes).collect();
        let mut cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len())).chain([0, bytes.len()]).collect();
        cuts.sort_unstable();
        let file = TranscriptFile::with_contents(assistant_record("first"));
        let (mut followed, mut position) = file.read_forward(None, limit);
        for piece in cuts.windows(2) {
            let checkpoint = file.reader().unwrap().source.create_checkpoint(position).unwrap();
            file.append(&bytes[piece[0]..piece[1]]);
            // One page only, so that the reader falls behind and stops inside records.
            let batch = file.page(Some(file.reader().unwrap().source.verify(&checkpoint).unwrap()), Direction::Newer, limit);
            followed.extend(batch.messages.parse().unwrap());
            position = batch.newer;
        }
        followed.extend(file.read_forward(Some(position), limit).0);
        prop_assert_eq!(followed, file.read_backward(50));
    }

    #[test]
    fn a_page_turns_round_where_it_ended(lines in prop::collection::vec(line_strategy(), 1..20), limit in 1..6_u32) {
        let file = TranscriptFile::with_contents(assistant_record("first"));
        lines.iter().for_each(|(bytes, _)| file.append(bytes));
        let (all, newest) = (file.read_backward(50), file.page(None, Direction::Older, limit));
        prop_assert_eq!(file.read_forward(newest.older, 50).0, &all[all.len() - newest.count as usize..]);
    }
}

#[test]
fn any_message_can_be_read_whole_by_its_id() {
    let (text, input) = (
        "é\"\u{1}".repeat(200_000),
        json!({"content": "界\n".repeat(200_000), "file_path": "src/a.rs"}),
    );
    let content = json!([{"type": "text", "text": "short"}, {"type": "text", "text": text}, {"type": "tool_use", "name": "Write", "input": input}]);
    let file = TranscriptFile::with_contents(
        assistant_record("before")
            + &format!("{}\n", json!({"type": "assistant", "message": {"content": content}}))
            + &assistant_record("after"),
    );
    let clipped = &file.read_backward(5)[1];
    assert!(
        clipped.clipped
            && get_texts(std::slice::from_ref(clipped))[0].contains(r#""file_path":"src/a.rs""#)
    );

    let (mut progress, mut whole) = (Progress::default(), String::new());
    loop {
        let excerpt = file.reader().unwrap().read_message(&clipped.id, progress).unwrap().unwrap();
        assert!(serde_json::to_string(&excerpt.messages).unwrap().len() < 500 * 1024);
        whole.extend(get_texts(&excerpt.messages.parse().unwrap()));
        progress = excerpt.progress;
        if !excerpt.limited {
            break;
        }
    }
    assert!(whole == format!("short{text}{input}"));
    assert_eq!(
        file.reader().unwrap().read_message(&clipped.id, progress).unwrap().unwrap().count,
        0
    );
    for other in ["m_AAAAAAAAAAAAAAAAAAAAAAAA", "m_", "", &clipped.id[..clipped.id.len() - 4]] {
        assert!(file.reader().unwrap().read_message(other, Progress::default()).unwrap().is_none());
    }
}

#[test]
fn a_wide_or_deep_tool_input_is_bounded() {
    let wide: serde_json::Map<_, _> =
        (0..5_000).map(|key| (format!("key {key}"), json!(["value", key]))).collect();
    let deep = format!("{}1{}", "[".repeat(10_000), "]".repeat(10_000));
    for input in [json!(wide).to_string(), json!(vec!["x".repeat(2_000); 500]).to_string(), deep] {
        let file = TranscriptFile::with_contents(
            format!(
                r#"{{"type":"assistant","message":{{"content":[{{"type":"tool_use","name":"t","input":{input}}}]}}}}"#
            ) + "\n",
        );
        let (messages, warnings) = file.read_consistently(1);
        assert!(
            messages[0].clipped && get_texts(&messages)[0].len() < 4_000 && warnings.malformed == 0
        );
    }
}

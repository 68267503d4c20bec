//! Any file, as any format, pages to the same messages in both directions.
#![no_main]

use std::sync::LazyLock;

use orca_transcript::{Cache, Direction, Extent, Format, Reader, Redactor, Source};

static DIRECTORY: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = DIRECTORY.path().join("session.jsonl");
    std::fs::write(&path, bytes).unwrap();
    let (cache, redactor) = (Cache::temporary(Cache::DEFAULT_CAPACITY), Redactor::default());
    for format in [Format::Codex, Format::Claude, Format::Pi, Format::Grok] {
        let mut reader = Reader::new(
            Source::open(format, &path, Extent::WHOLE, &cache).unwrap(),
            &redactor,
            [0; 32],
        );
        let [forward, backward] = [Direction::Newer, Direction::Older].map(|direction| {
            let (mut messages, mut from) = (Vec::new(), None);
            while let Ok(batch) = reader.read_page(from, direction, 2) {
                let at = if direction == Direction::Newer { messages.len() } else { 0 };
                messages.splice(at..at, batch.messages.parse().unwrap());
                if !batch.limited {
                    break;
                }
                from = if direction == Direction::Newer { Some(batch.newer) } else { batch.older };
            }
            messages
        });
        assert_eq!(forward, backward);
    }
});

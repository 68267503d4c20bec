//! Finding, moving and compressing the files behind a source.

use std::fs;
use std::path::{Path, PathBuf};

use orca_transcript::{Cache, Direction, Format, ReadError, find_grok_transcript, is_side_thread};

use crate::{TranscriptFile, assistant_record, get_texts, recordings};

fn write_file(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn compress(path: &Path) -> PathBuf {
    let compressed = path.with_added_extension("zst");
    fs::write(&compressed, zstd::encode_all(&fs::read(path).unwrap()[..], 1).unwrap()).unwrap();
    fs::remove_file(path).unwrap();
    compressed
}

#[test]
fn checkpoint_survives_compression_and_decompression() {
    let file = TranscriptFile::with_contents(
        assistant_record("one") + &assistant_record("two") + &assistant_record("three"),
    );
    let (plain, position) =
        (fs::read(&file.path).unwrap(), file.page(None, Direction::Newer, 1).newer);
    let checkpoint = file.reader().unwrap().source.create_checkpoint(position).unwrap();
    let rest = || {
        get_texts(
            &file
                .read_forward(Some(file.reader().unwrap().source.verify(&checkpoint).unwrap()), 5)
                .0,
        )
    };
    compress(&file.path);
    assert_eq!(rest(), ["two", "three"]);
    // Both exist for a moment, and the plain one is the one that grows.
    fs::write(&file.path, plain).unwrap();
    file.append(assistant_record("four"));
    assert_eq!(rest(), ["two", "three", "four"]);
    compress(&file.path);
    assert_eq!(rest(), ["two", "three", "four"], "the first copy is not served again");
}

#[test]
fn the_cache_keeps_under_its_cap_and_refuses_what_cannot_fit() {
    let mut file = TranscriptFile::with_contents("");
    let directory = file.directory.path().join("cache");
    file.cache = Cache::new(directory.clone(), 2_500);
    for round in 0..5 {
        fs::write(&file.path, assistant_record(&round.to_string().repeat(900 + round))).unwrap();
        compress(&file.path);
        assert!(get_texts(&file.read_backward(1))[0].starts_with(&round.to_string()));
        assert!(
            fs::read_dir(&directory)
                .unwrap()
                .map(|copy| copy.unwrap().metadata().unwrap().len())
                .sum::<u64>()
                <= 2_500
        );
    }
    fs::write(&file.path, assistant_record(&"x".repeat(3_000))).unwrap();
    let compressed = compress(&file.path);
    assert!(matches!(file.reader().err(), Some(ReadError::Unreadable(_))));
    fs::write(compressed, "not zstd").unwrap();
    assert!(matches!(file.reader().err(), Some(ReadError::Unreadable(_))));
}

#[test]
fn a_rollout_past_the_limit_is_refused_by_its_declared_size_or_else_as_it_expands() {
    let mut file = TranscriptFile::with_contents(assistant_record(&"x".repeat(2 << 20)));
    let declaring = zstd::bulk::compress(&fs::read(&file.path).unwrap(), 1).unwrap();
    let compressed = compress(&file.path);
    // A header alone, which would be a different error if it were expanded.
    for contents in [fs::read(&compressed).unwrap(), declaring[..18].to_vec()] {
        fs::write(&compressed, contents).unwrap();
        let directory = file.directory.path().join("cache");
        for cache in [Cache::new(directory, 1 << 20), Cache::temporary(1 << 20)] {
            file.cache = cache;
            let error = file.reader().err().unwrap().to_string();
            assert!(error.contains("past the limit of 1 MiB"), "{error}");
        }
    }
}

#[test]
fn a_rewind_reads_through_to_its_base_wherever_codex_has_put_it() {
    let recorded = |name: &str| fs::read(recordings::get_directory("codex").join(name)).unwrap();
    let base = "patches-01a2d574-f140-7f11-8de7-c3c641863217.jsonl";
    let expected = get_texts(
        &TranscriptFile::at(
            Format::Codex,
            &recordings::get_directory("codex").join("rewind.jsonl"),
        )
        .read_all()
        .0,
    );
    let file = TranscriptFile::at(Format::Codex, "sessions/2027/03/04/rewind.jsonl".as_ref());
    write_file(&file.path, recorded("rewind.jsonl"));
    let (alone, warnings) = file.read_consistently(2);
    assert_eq!(
        (get_texts(&alone), warnings.history_missing),
        (vec!["SAY five".to_owned(), "five".to_owned()], true)
    );

    for location in ["sessions/2027/01/02", "sessions/2020/05/06", "archived_sessions"] {
        let path = file.directory.path().join(location).join(base);
        write_file(&path, recorded(base));
        let compressed = compress(&path);
        assert_eq!(get_texts(&file.read_consistently(2).0), expected, "{location}");
        fs::remove_file(compressed).unwrap();
    }
    fs::rename(&file.path, file.directory.path().join("archived_sessions/rewind.jsonl")).unwrap();
    assert_eq!(file.read_backward(5), alone, "an archived thread still reads");
}

#[test]
fn a_rollout_that_builds_on_itself_ends() {
    let file = TranscriptFile::at(Format::Codex, "rollout-loop.jsonl".as_ref());
    write_file(
        &file.path,
        "{\"type\":\"session_meta\",\"payload\":{\"history_base\":{\"thread_id\":\"loop\",\"end_byte_offset\":10}}}\n",
    );
    assert!(file.read_consistently(1).1.history_missing);
}

#[test]
fn only_a_regular_file_is_read() {
    let file = TranscriptFile::at(Format::Claude, "session.jsonl".as_ref());
    assert_eq!(file.reader().err(), Some(ReadError::Missing));
    fs::create_dir(&file.path).unwrap();
    assert!(matches!(file.reader().err(), Some(ReadError::Unreadable(_))));
    if cfg!(unix) {
        fs::remove_dir(&file.path).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(&file.path).status().unwrap().success());
        assert!(
            matches!(file.reader().err(), Some(ReadError::Unreadable(_)))
                && !is_side_thread(&file.path)
        );
    }
}

#[test]
fn groks_file_is_found_by_its_id_alone() {
    let home = tempfile::tempdir().unwrap();
    let path = |group: &str, id: &str| {
        home.path().join("sessions").join(group).join(id).join("chat_history.jsonl")
    };
    write_file(&path("%2Fwork", "mine"), "");
    write_file(&path("%2Fwork", "newer"), "");
    assert_eq!(find_grok_transcript(home.path(), "mine"), Some(path("%2Fwork", "mine")));
    assert_eq!(
        [
            find_grok_transcript(home.path(), "other"),
            find_grok_transcript(home.path(), "../%2Fwork/mine")
        ],
        [None, None]
    );
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("mine", home.path().join("sessions/%2Fwork/linked")).unwrap();
        assert_eq!(find_grok_transcript(home.path(), "linked"), None);
    }
}

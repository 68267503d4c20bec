//! Trimmed recordings of the real agents. Files named `written-…` were written from a description
//! of the format instead.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use orca_protocol::message::Block;
use orca_protocol::status::Agent;
use orca_transcript::{Format, Warnings};

use crate::{TranscriptFile, get_texts};

pub fn get_directory(agent: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(agent)
}

fn open_recordings(agent: &str) -> Vec<TranscriptFile> {
    let mut paths: Vec<_> =
        fs::read_dir(get_directory(agent)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
        .iter()
        .map(|path| TranscriptFile::at(Format::of(&Agent::from(agent)).unwrap(), path))
        .collect()
}

#[test]
fn each_recording_reads_as_its_snapshot() {
    for agent in AGENTS {
        let mut snapshot = String::new();
        for file in open_recordings(agent) {
            let (messages, warnings) = file.read_consistently(3);
            assert_eq!(
                Warnings { clipped: 0, paths: 0, ..warnings },
                Warnings::default(),
                "{:?}",
                file.path
            );
            writeln!(snapshot, "# {}", file.path.file_name().unwrap().display()).unwrap();
            for (message, text) in messages.iter().zip(get_texts(&messages)) {
                let failed = message
                    .blocks
                    .iter()
                    .any(|block| matches!(block, Block::ToolResult { is_error: true, .. }));
                let text: String = text.chars().take(130).collect();
                writeln!(
                    snapshot,
                    "{}{}: {text:?}",
                    message.role,
                    if failed { " (error)" } else { "" }
                )
                .unwrap();
            }
        }
        insta::assert_snapshot!(agent, snapshot);
    }
}

#[test]
fn a_recording_saved_another_way_reads_the_same() {
    type Change = fn(&str) -> String;
    let changes: [Change; 4] = [
        |file| format!("\u{feff}{}", file.replace('\n', "\r\n")),
        |file| format!("\n{}", file.replace('\n', "\n \n\n")),
        // Sorts the keys, and puts spaces after colons.
        |file| {
            file.lines()
                .map(|line| {
                    format!("{:#}", line.parse::<serde_json::Value>().unwrap()).replace('\n', "")
                        + "\n"
                })
                .collect()
        },
        |file| {
            file.encode_utf16()
                .map(|unit| {
                    if unit < 128 {
                        char::from(unit as u8).to_string()
                    } else {
                        format!("\\u{unit:04X}")
                    }
                })
                .collect()
        },
    ];
    let stands_alone =
        |file: &TranscriptFile| !fs::read_to_string(&file.path).unwrap().contains("history_base");
    for original in AGENTS.into_iter().flat_map(open_recordings).filter(stands_alone) {
        for (index, change) in changes.iter().enumerate() {
            let copy = TranscriptFile::at(original.format, "copy.jsonl".as_ref());
            fs::write(&copy.path, change(&fs::read_to_string(&original.path).unwrap())).unwrap();
            assert_eq!(
                copy.read_all(),
                original.read_all(),
                "change {index} of {:?}",
                original.path
            );
        }
    }
}

const AGENTS: [&str; 4] = ["codex", "claude", "pi", "grok"];

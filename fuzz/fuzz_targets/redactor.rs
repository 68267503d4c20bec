//! No text makes the redactor panic or change the number of lines.
#![no_main]

use orca_transcript::{Redactor, Warnings};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut redactor = Redactor::default();
    redactor.add_private_path(
        "/é/a b/projects/-w/0a1b2c3d-0000-4000-8000.jsonl".as_ref(),
        "/w".as_ref(),
    );
    let lines: Vec<String> = text.split('\n').map(str::to_owned).collect();
    let redacted = redactor.redact_lines(&lines, 120, &mut Warnings::default());
    assert!(redacted.is_none_or(|redacted| redacted.len() == lines.len()));
});

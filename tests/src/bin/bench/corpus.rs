//! Conversations made from a seed.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use fastrand::Rng;
use orca_tests::records::Recorder;

/// Turns of a prompt, thinking, up to five commands and an answer, with the metadata records
/// that agents write between them.
pub fn generate_conversation(agent: &str, seed: u64, bytes: usize) -> String {
    let (mut random, mut recorder) =
        (Rng::with_seed(seed), Recorder::new(agent, "00000000-0000-4000-8000-000000000000", 1));
    let mut file = String::with_capacity(bytes + (64 << 10));
    while file.len() < bytes {
        file += &recorder.user(&generate_prose(&mut random, 400));
        file += &recorder.metadata(&generate_prose(&mut random, 8_000));
        file += &recorder.thinking(&generate_prose(&mut random, 600));
        for _ in 0..random.usize(..6) {
            let output: String =
                (0..random.usize(1..60)).map(|_| generate_code_line(&mut random)).collect();
            file += &recorder.command(generate_code_line(&mut random).trim(), &output);
        }
        file += &recorder.assistant(&generate_prose(&mut random, 1_500));
    }
    file
}

/// Appends about `megabytes` to a transcript. The last one is the same at any size, so that the
/// newest pages of two files differ in nothing but what lies before them.
pub fn grow_transcript(path: &Path, agent: &str, seed: u64, megabytes: usize) {
    let mut file = File::options().append(true).create(true).open(path).unwrap();
    let bulk = generate_conversation(agent, seed + 1, (megabytes - 1).min(20) * 1_000_000);
    for _ in 0..(megabytes - 1).div_ceil(20) {
        file.write_all(bulk.as_bytes()).unwrap();
    }
    file.write_all(generate_conversation(agent, seed, 1_000_000).as_bytes()).unwrap();
    // Or writing it out would go on during the timing.
    file.sync_all().unwrap();
}

pub fn generate_code_line(random: &mut Rng) -> String {
    let (a, b, c) = (pick_word(random), pick_word(random), pick_word(random));
    match random.u8(..3) {
        0 => format!("src/{a}/{b}.rs:{}: let {c} = {a}.{b}(\"{c}\")?;\n", random.u16(..900)),
        1 => format!("test {a}::{b}_{c} ... ok\n"),
        _ => format!("    {a} {b} {c} {}\n", random.u32(..)),
    }
}

fn generate_prose(random: &mut Rng, max_words: usize) -> String {
    let (length, mut text) = (random.usize(20..max_words), String::new());
    while text.len() < length {
        text += pick_word(random);
        text +=
            [" ", " ", " ", " ", " ", " ", " ", " ", " ", ", ", ". ", ".\n"][random.usize(..12)];
    }
    text
}

fn pick_word(random: &mut Rng) -> &'static str {
    const WORDS: [&str; 24] = [
        "the", "a", "of", "cursor", "page", "worker", "returns", "parser", "buffer", "because",
        "test", "fails", "when", "file", "is", "empty", "retry", "handler", "config", "naïve",
        "should", "request", "and", "timeout",
    ];
    WORDS[random.usize(..WORDS.len())]
}

//! A whole transcript through `orca transcript`, beside a pass that only skips each line's JSON.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use orca_tests::{Node, TestEnvironment};
use serde::de::IgnoredAny;

use crate::corpus::grow_transcript;
use crate::measure::{print_verdict, quantile};

pub fn run(seed: u64) {
    let node = Node::new(&TestEnvironment::new(), "unused");
    for agent in ["claude", "codex", "pi"] {
        let path = node.environment.work_directory().join("transcript.jsonl");
        grow_transcript(&path, agent, seed, 200);
        let mut command =
            node.command(&["transcript", "--json", "--agent", agent, "transcript.jsonl"]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (mut orca_time, mut skipping) = (Vec::new(), Vec::new());
        for _ in 0..7 {
            let started = Instant::now();
            assert!(command.status().unwrap().success());
            orca_time.push(started.elapsed());
            let started = Instant::now();
            skip_lines(&path);
            skipping.push(started.elapsed());
        }
        let [orca_time, skipping] = [orca_time, skipping].map(|mut times| {
            fs::metadata(&path).unwrap().len() as f64 / 1e3 / quantile(&mut times, 0.5)
        });
        println!(
            "{agent}, 200 MB: decoded, redacted and printed at {orca_time:.0} MB/s; skipped at {skipping:.0} MB/s"
        );
        print_verdict(
            "share of the skipping pass",
            100.0 * orca_time / skipping,
            "%",
            "40%",
            orca_time >= 0.4 * skipping,
        );
        fs::remove_file(path).unwrap();
    }
}

fn skip_lines(path: &Path) {
    let (mut file, mut line) =
        (BufReader::with_capacity(256 << 10, File::open(path).unwrap()), Vec::new());
    while file.read_until(b'\n', &mut line).unwrap() > 0 {
        serde_json::from_slice::<IgnoredAny>(&line).unwrap();
        line.clear();
    }
}

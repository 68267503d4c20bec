//! The whole `worker-read --json` process, for a page of 40 messages.

use std::path::PathBuf;
use std::process::Command;

use orca_tests::{Node, TestEnvironment, Worker};

use crate::corpus::{generate_code_line, grow_transcript};
use crate::measure::{compare_commands, print_verdict, read_megabytes};
use crate::ssh::Ssh;

pub fn compare_with_ssh(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let mut random = fastrand::Rng::with_seed(seed);
    let screen: String = (0..2_000).map(|_| generate_code_line(&mut random)).collect();
    let ssh = Ssh::start(&home.environment.root().join("tmp"), &screen);
    let terminal = home.start_printing(&other, &format!("{screen}<wait>"));
    let [small, large, codex] = [("claude", 1), ("claude", 1_000), ("codex", 1)]
        .map(|(agent, size)| worker(&home, &other, agent, seed, size).0);
    let local = worker(&home, &home, "claude", seed, 1).0;

    let [peer, small, large, codex, terminal, _] = compare_commands(
        ROUNDS,
        [
            ("ssh + tmux capture-pane, 120 lines", ssh.tmux("capture-pane -p -S -80")),
            ("remote Claude Code page, 1 MB transcript", read(&home, &small)),
            ("remote Claude Code page, 1 GB transcript", read(&home, &large)),
            ("remote Codex page, 1 MB transcript", read(&home, &codex)),
            ("remote terminal page, 120 lines", read(&home, &terminal)),
            ("local Claude Code page, 1 MB transcript", read(&home, &local)),
        ],
    );
    let slowest = small.max(large).max(codex);
    print_verdict(
        "slowest transcript page against ssh + tmux",
        peer / slowest,
        "x",
        "4x",
        peer / slowest >= 4.0,
    );
    print_verdict(
        "terminal page against ssh + tmux",
        peer / terminal,
        "x",
        "4x",
        peer / terminal >= 4.0,
    );
    print_verdict("1 GB against 1 MB", large / small, "x", "1.2x at most", large / small <= 1.2);
}

pub fn measure_ten_gigabytes(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let [small, huge] = [1, 10_000].map(|size| worker(&home, &other, "codex", seed, size).0);
    let [small_time, huge_time] = compare_commands(
        ROUNDS,
        [
            ("remote page, 1 MB transcript", read(&home, &small)),
            ("remote page, 10 GB transcript", read(&home, &huge)),
        ],
    );
    print_verdict(
        "10 GB against 1 MB",
        huge_time / small_time,
        "x",
        "1.2x at most",
        huge_time / small_time <= 1.2,
    );

    let (mut newer, mut older) = (huge.read(&["--from-start"]), huge.read(&[]));
    for _ in 0..ROUNDS {
        newer = huge.read_after(&newer, &[]);
        older = huge.read(&["--cursor", &older.older_cursor().unwrap()]);
    }
    let peak = read_megabytes(other.pid(), "VmHWM");
    print_verdict(
        "the node's peak memory, with paging from both ends",
        peak,
        " MB",
        "under 100 MB",
        peak < 100.0,
    );
}

/// A fake agent whose transcript has been grown to `megabytes`.
pub fn worker<'a>(
    home: &'a Node,
    on: &Node,
    agent: &str,
    seed: u64,
    megabytes: usize,
) -> (Worker<'a>, PathBuf) {
    let before = on.environment.list_transcripts();
    let worker = home.start_agent(on, agent, "SAY begun");
    worker.wait_for_answer("begun");
    let path =
        on.environment.list_transcripts().into_iter().find(|path| !before.contains(path)).unwrap();
    grow_transcript(&path, agent, seed, megabytes);
    assert_eq!(worker.read(&[]).messages().len(), 40);
    (worker, path)
}

fn read(home: &Node, worker: &Worker<'_>) -> Command {
    home.command(&worker.build_read_args(&["--json"]))
}

const ROUNDS: usize = 500;

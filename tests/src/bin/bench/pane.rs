//! What a pane costs: its throughput, its hooks, its start and its memory.

use std::fs::{self, File};
use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use orca_tests::environment::get_binary_path;
use orca_tests::tmux::Tmux;
use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, expect_string, wait_for_value};
use serde_json::json;

use crate::corpus::generate_code_line;
use crate::measure::{
    Job, compare_commands, measure_interleaved, print_verdict, read_pss_megabytes,
};
use crate::ssh::Ssh;

/// `cat` times itself, so that neither side's start counts.
pub fn throughput(seed: u64) {
    let home = TestEnvironment::new().start_node("home");
    let recordings = concat!(env!("CARGO_MANIFEST_DIR"), "/../node/src/pane/terminal/recordings");
    let recorded: Vec<u8> = ["claude", "codex", "pi"]
        .iter()
        .flat_map(|agent| fs::read(format!("{recordings}/{agent}.raw")).unwrap())
        .collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let lines: String = (0..100_000).map(|_| generate_code_line(&mut random)).collect();
    for (description, sample, goal) in
        [("recorded agent output", recorded, 4.0), ("plain lines", lines.into_bytes(), 1.8)]
    {
        let work = home.environment.work_directory();
        fs::write(work.join("output"), &sample.repeat(BYTES.div_ceil(sample.len()))[..BYTES])
            .unwrap();
        // The answers to the recordings' queries must not be echoed.
        let line = "stty -echo -icanon; from=$(date +%s%N); cat output; echo $(($(date +%s%N) - from)) > took";
        let rate = || {
            let took: f64 = wait_for_value("it has been printed", || {
                fs::read_to_string(work.join("took")).ok()?.trim().parse().ok()
            });
            fs::remove_file(work.join("took")).map(|()| BYTES as f64 * 1e3 / took).unwrap()
        };
        let mut rates: [Vec<f64>; 3] = Default::default();
        for _ in 0..3 {
            let mut shell = Command::new("sh");
            let tmux = Tmux::open(
                &home,
                home.environment.configure_command(&mut shell).args(["-c", line]),
                120,
                40,
            );
            rates[0].push(rate());
            drop(tmux);
            home.start(&home, &["--command", line]);
            rates[1].push(rate());
            let bare = Viewer::open_without_reading(&shell, 40, 120);
            let _ends_with_an_error =
                io::copy(&mut bare.pty.try_clone_reader().unwrap(), &mut io::sink());
            rates[2].push(rate());
        }
        let [peer, own, floor] =
            rates.map(|mut rates| *rates.select_nth_unstable_by(1, f64::total_cmp).1);
        println!(
            "100 MB of {description}: tmux {peer:.0} MB/s, a pane {own:.0} MB/s, a reader that discards it {floor:.0} MB/s"
        );
        print_verdict("against tmux", own / peer, "x", &format!("{goal}x"), own / peer >= goal);
    }
}

pub fn hook(_: u64) {
    let home = TestEnvironment::new().start_node("home");
    let worker = home.start_agent(&home, "claude", "RUN echo $ORCA_PANE > pane\nSAY ready");
    worker.wait_for_answer("ready");
    let (work, transcript) =
        (home.environment.work_directory(), home.environment.wait_for_transcript("ready"));
    let session = transcript.file_stem().unwrap().to_str().unwrap();
    let payload = json!({"hook_event_name": "PostToolUse", "session_id": session, "transcript_path": transcript, "tool_name": "Bash", "tool_use_id": "call", "tool_input": {"command": "ls"}});
    fs::write(work.join("payload"), payload.to_string()).unwrap();
    let endpoint = fs::read_to_string(work.join("pane")).unwrap();
    let with_stdin = |mut command: Command| -> Job<'_> {
        let payload = work.join("payload");
        Box::new(move || {
            command.stdin(File::open(&payload).unwrap()).output().unwrap().stdout.len()
        })
    };
    let mut empty = Command::new(get_binary_path("empty"));
    home.environment.configure_command(&mut empty);
    let hook = home.command(&["hook", "--agent", "claude", "--pane", endpoint.trim()]);
    let [floor, own] = measure_interleaved(
        1_000,
        [("an empty Rust program", with_stdin(empty)), ("orca hook", with_stdin(hook))],
    );
    print_verdict("a hook against that", own / floor, "x", "1.5x at most", own / floor <= 1.5);
}

pub fn start(_: u64) {
    let (home, _other) = TestEnvironment::new().start_pair();
    let ssh = Ssh::start(&home.environment.root().join("tmp"), "");
    let start =
        home.command(&["orchestration", "worker-start", "--on", "box", "--command", "sleep 0.2"]);
    let [peer, own] = compare_commands(
        100,
        [
            ("ssh + tmux new-window", ssh.tmux("new-window -d 'sleep 0.2'")),
            ("remote worker-start --command", start),
        ],
    );
    print_verdict("against ssh + tmux", peer / own, "x", "1x", peer >= own);
}

pub fn memory(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let mut random = fastrand::Rng::with_seed(seed);
    let lines: String = (0..50_000).map(|_| generate_code_line(&mut random)).collect();
    fs::write(home.environment.work_directory().join("lines"), lines).unwrap();
    // Hosts share the program's pages, so each is measured among ten, as in use.
    let idle: Vec<u32> = (0..10).map(|_| start_pane_host(&home, &other, "true")).collect();
    let full = start_pane_host(&home, &other, "cat lines");
    for (description, pid, goal) in [
        ("an idle node", other.pid(), 15.0),
        ("an idle pane host", idle[0], 1.5),
        ("a pane host with a full history", full, 4.0),
    ] {
        let used = read_pss_megabytes(pid);
        print_verdict(description, used, " MB", &format!("{goal} MB"), used <= goal);
    }
}

pub fn measure_two_hundred_panes(seed: u64) {
    let environment = TestEnvironment::new();
    let (home, loaded) = environment.start_pair();
    let unloaded = environment.start_node("lone");
    unloaded.join(&home);
    let workers =
        [&unloaded, &loaded].map(|on| crate::read::worker(&home, on, "claude", seed, 1).0);
    let mut pids: Vec<u32> = (0..199).map(|_| start_pane_host(&home, &loaded, "true")).collect();
    let [one, many] = workers.each_ref().map(|it| home.command(&it.build_read_args(&["--json"])));
    let [one, many] =
        compare_commands(500, [("remote page, one pane", one), ("remote page, 200 panes", many)]);
    print_verdict("200 against one", many / one, "x", "1.2x at most", many / one <= 1.2);
    pids.push(loaded.pid());
    let used: f64 = crate::measure::cpu_percent(&pids, Duration::from_secs(10)).iter().sum();
    print_verdict(
        "the node and its hosts, when quiet",
        used,
        "% of a core",
        "under 1%",
        used < 1.0,
    );
    loaded.kill();
    let started = Instant::now();
    loaded.serve(&[]);
    workers[1].read(&[]);
    let back = started.elapsed().as_secs_f64();
    assert_eq!(loaded.expect_ok(&["terminal", "list"])["totalCount"], 200);
    print_verdict("from its start after kill -9 to a remote page", back, " s", "1 s", back <= 1.0);
}

/// The pid of the host of a new pane, once `line` has run in it.
pub fn start_pane_host(home: &Node, on: &Node, line: &str) -> u32 {
    let worker = home.start(on, &["--command", &format!("{line}; echo host $PPID; exec cat")]);
    wait_for_value("the pane names its host", || {
        expect_string(worker.read(&[])["terminal"]["tail"].as_array()?.last()?)
            .strip_prefix("host ")?
            .parse()
            .ok()
    })
}

const BYTES: usize = 100_000_000;

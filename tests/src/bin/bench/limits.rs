//! Each stated limit, passed by a command or a node that may not use more than 256 MiB.

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::Instant;

use orca_tests::peer::Peer;
use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment};
use serde_json::Value;

use crate::measure::{print_verdict, read_megabytes};
use crate::mutations::{CAPABILITY, build_capability_prompt, read_capability};

pub fn run(_: u64) {
    let environment = TestEnvironment::new();
    let [home, other] = ["home", "box"].map(|name| {
        let mut node = Node::new(&environment, name);
        node.launcher.splice(..0, ["prlimit".into(), format!("--data={}", 256 << 20).into()]);
        node.serve(&[]);
        node
    });
    home.join(&other);
    let mut slowest: f64 = 0.0;
    let mut refused = |description: &str, command: &mut Command| {
        let (started, output) = (Instant::now(), command.output().unwrap());
        let took = started.elapsed().as_secs_f64() * 1e3;
        let reply: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{description}: {output:?}"));
        let reason = reply["error"]["message"]
            .as_str()
            .or(reply["result"]["reason"].as_str())
            .or(reply["result"]["warnings"][0].as_str());
        println!(
            "{description:<22} {took:6.1} ms  {:.130}",
            reason.unwrap_or_else(|| panic!("{description}: {:.300}", reply.to_string()))
        );
        slowest = slowest.max(took);
    };
    let json = |node: &Node, args: &[&str]| node.command(&[&["--json"], args].concat());

    let worker = home.start_agent(&other, "claude", &build_capability_prompt());
    let (id, pane, long) = (worker.id.as_str(), read_capability(&other), "x".repeat(125_000));
    let (payload, deps) = (
        format!("{{\"a\":\"{long}\"}}"),
        (0..1_001).map(|n| format!("task_{n:012x},")).collect::<String>(),
    );
    let advertised = ["--advertise=a"; 5];
    let immediate_cases: [(&str, &[&str]); 16] = [
        ("an endless spec", &["start", "--agent", "pi", "--spec-file", "-"]),
        ("an endless input", &["send", id]),
        ("an endless body", &["orchestration", "send", "--body-file", "-"]),
        ("an endless invite", &["mesh", "join"]),
        ("a subject", &["orchestration", "send", "--subject", &long]),
        ("a title", &["orchestration", "task-create", "--spec", "x", "--task-title", &long]),
        ("an objective", &["orchestration", "run-create", "--objective", &long]),
        ("a payload", &["orchestration", "send", "--body", "x", "--payload", &payload]),
        ("dependencies", &["orchestration", "task-create", "--spec", "x", "--deps", &deps]),
        ("a command line", &["start", "--command", &long]),
        ("a label", &["start", "--command", "true", "--label", &long[..65]]),
        ("a cursor", &["read", id, "--cursor", &long]),
        ("a wait", &["read", id, "--wait-ms", "86400001"]),
        ("a listing", &["ls", "--limit", "1001"]),
        ("a team", &["team", "settings", "--hard-limit", "21"]),
        ("advertised addresses", &[&["mesh", "invite"][..], &advertised].concat()),
    ];
    for (description, args) in immediate_cases {
        refused(description, json(&home, args).stdin(File::open("/dev/zero").unwrap()));
    }
    let config = home.home.join("config.toml");
    File::create(&config).unwrap().set_len(1 << 30).unwrap();
    refused("a config of 1 GB", &mut json(&home, &["team", "settings"]));
    fs::remove_file(config).unwrap();

    // The header of a zstd frame, with its size.
    let header = [&[0x28, 0xb5, 0x2f, 0xfd, 0xc0, 0x50][..], &(5_u64 << 30).to_le_bytes()].concat();
    fs::write(environment.work_directory().join("large.jsonl.zst"), header).unwrap();
    let transcript = ["transcript", "--agent", "codex", "large.jsonl.zst"];
    refused("a rollout of 5 GiB", &mut json(&home, &transcript));

    let (inviter, late) = (environment.start_node("inviter"), environment.start_node("late"));
    let code = inviter.create_invite(&[]);
    (1..256).for_each(|number| drop(Peer::join_as_member(&inviter, &format!("n{number}"), &[])));
    refused("members", &mut json(&late, &["mesh", "join", &code]));
    drop((inviter, late));

    let mut ask = json(&other, &["orchestration", "ask", "--question", "x", "--timeout-ms", "1"]);
    (0..64).for_each(|_| drop(ask.env(CAPABILITY, &pane).output().unwrap()));
    refused("open questions", &mut ask);
    (0..1_000).for_each(|_| drop(home.expect_ok(&["send", id, "x"])));
    refused("waiting inputs", &mut json(&home, &["send", id, "x"]));

    let (reader, path) = crate::read::worker(&home, &other, "codex", 0, 1);
    let cursor = reader.read(&[]).cursor();
    orca_tests::worker::append(&path, format!("{{\"text\":\"{}\"}}\n", "x".repeat(40 << 20)));
    refused("a record of 40 MB", &mut json(&home, &["read", &reader.id, "--cursor", &cursor]));

    let shell = home.start(&other, &["--command", "echo shown; cat"]);
    let attach = home.command(&["attach", &shell.id]);
    let viewers: Vec<_> = (0..32).map(|_| Viewer::open(&attach, 40, 120)).collect();
    viewers.iter().for_each(|viewer| drop(viewer.wait_for_text("shown")));
    let mut last = Viewer::open(&attach, 40, 120);
    assert!(
        last.wait_for_exit() == 1
            && last.wait_for_text("32 viewers").contents().contains("worker_busy")
    );
    drop(viewers);

    let start = ["start", "--command", "exec sleep 600"];
    let started = (0..).take_while(|_| home.run_json(&start)["ok"] == true).count();
    refused(&format!("{started} live workers"), &mut json(&home, &start));

    let peak = read_megabytes(other.pid(), "VmHWM");
    other.expect_ok(&["shutdown", "--all"]);
    fs::write(environment.work_directory().join("large"), "x".repeat(1 << 20)).unwrap();
    let send = || {
        let mut command = json(&home, &["send", &reader.id]);
        command.stdin(File::open(environment.work_directory().join("large")).unwrap());
        command
    };
    // Each waits a moment for the peer, so several go at once.
    let fill = || while send().output().unwrap().status.success() {};
    thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(fill))));
    refused("mail for a peer", &mut send());

    print_verdict("the slowest refusal", slowest, " ms", "under 1 s", slowest < 1_000.0);
    println!("the larger node's peak: {:.0} MB", peak.max(read_megabytes(home.pid(), "VmHWM")));
    let (started, stopped) = (Instant::now(), home.expect_ok(&["shutdown", "--all"]));
    println!("{} workers stopped in {:.1?}", stopped["stoppedWorkers"], started.elapsed());
}

//! The team tools through MCP, and `orca top` over many workers.

use std::time::{Duration, Instant};

use orca_tests::TestEnvironment;
use orca_tests::git::Checkout;
use orca_tests::team::{Client, Lead};
use orca_tests::viewer::Viewer;
use serde_json::{Value, json};

use crate::corpus::grow_transcript;
use crate::measure::{Job, cpu_percent, measure_interleaved, print_verdict, process, quantile};

pub fn tools(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let checkout = Checkout::new(&home, "app");
    let lead = Client::of(&home, checkout.command(&["mcp", "--lead"]));
    lead.expect_ok("start_team", json!({}));
    let [small, large] = [("small", 1), ("large", 1_000)].map(|(label, megabytes)| {
        let member = lead
            .create(label, json!({"node": "box", "initial_task": format!("SAY {label} begun")}));
        member.worker.wait_for_condition("idle");
        grow_transcript(
            &other.environment.wait_for_transcript(&format!("{label} begun")),
            "codex",
            seed,
            megabytes,
        );
        member
    });
    let call = |tool: &'static str, parameters: Value| -> Job<'_> {
        let (lead, request) = (&lead, json!({"name": tool, "arguments": parameters}));
        Box::new(move || {
            let result = lead.mcp.lock().unwrap().request("tools/call", request.clone());
            assert!(result["isError"] != true, "{result}");
            result["content"][0]["text"].as_str().unwrap().len()
        })
    };
    let page = |id: &str| call("read_worker", json!({"worker_id": id, "limit": 40}));
    let [command, small_page, large_page, ..] = measure_interleaved(
        300,
        [
            (
                "worker-read, 1 MB transcript",
                process(home.command(&small.worker.build_read_args(&["--json"]))),
            ),
            ("read_worker, a page, 1 MB transcript", page(&small.id)),
            ("read_worker, a page, 1 GB transcript", page(&large.id)),
            ("read_worker, the latest answer", call("read_worker", large.id_parameters())),
            ("worker_status", call("worker_status", small.id_parameters())),
            ("list_workers", call("list_workers", json!({}))),
            ("get_workspace_info", call("get_workspace_info", json!({}))),
            ("get_worker_queue_status", call("get_worker_queue_status", small.id_parameters())),
            ("switch_focus", call("switch_focus", json!({"worker_id_or_label": "small"}))),
            ("check_inbox", call("check_inbox", json!({"wait_ms": 0}))),
        ],
    );
    let ratio = command / small_page.max(large_page);
    print_verdict("read_worker against the command", ratio, "x", "1x", ratio >= 1.0);

    let mut created = 0;
    let round_trip = || {
        lead.send(&small, "SAY ok");
        lead.expect_reports(1)[0].len()
    };
    let measure_lifecycle = || {
        created += 1;
        let member = lead.create(&format!("w{created}"), json!({}));
        lead.expect_ok("archive_worker", member.id_parameters()).to_string().len()
    };
    lead.expect_ok("check_inbox", json!({"wait_ms": 0}));
    measure_interleaved(
        30,
        [
            ("send_to_worker until its answer is back", Box::new(round_trip) as Job<'_>),
            ("create_worker and archive_worker", Box::new(measure_lifecycle)),
            ("diff_worker", call("diff_worker", small.id_parameters())),
            ("pull_worker", call("pull_worker", small.id_parameters())),
        ],
    );
}

pub fn top(_: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let label = |number: usize| format!("w{number:03}");
    let workers: Vec<_> = (0..200)
        .map(|number| {
            home.start(
                [&home, &other][number % 2],
                &[
                    "--agent",
                    "pi",
                    "--label",
                    &label(number),
                    &format!("SAY this is {}", label(number)),
                ],
            )
        })
        .collect();
    let mut viewer = Viewer::open(&home.command(&["top"]), 50, 200);
    let wait_for_text = |viewer: &Viewer, substring: &str| {
        let started = Instant::now();
        while !viewer.screen().contents().contains(substring) {
            assert!(started.elapsed() < Duration::from_secs(60), "{substring}");
            std::thread::sleep(Duration::from_micros(200));
        }
        started.elapsed()
    };
    wait_for_text(&viewer, "this is w000");
    let mut moves: Vec<_> = (1..200)
        .map(|number| {
            viewer.send_keys("j");
            wait_for_text(&viewer, &format!("this is {}", label(number)))
        })
        .collect();
    let slow = quantile(&mut moves, 0.99);
    println!(
        "from a key to the next worker's conversation, among 200: median {:.2} ms",
        quantile(&mut moves, 0.5)
    );
    print_verdict("p99", slow, " ms", "a frame, 16 ms", slow <= 16.0);
    workers[199].send_input("SLEEP 600");
    println!(
        "a change of status shows after {:.0} ms",
        wait_for_text(&viewer, "running").as_secs_f64() * 1e3
    );
    std::thread::sleep(Duration::from_secs(1));
    let used = cpu_percent(&[viewer.child.process_id().unwrap()], Duration::from_secs(5))[0];
    print_verdict("orca top while nothing happens", used, "% of a core", "none", used == 0.0);
}

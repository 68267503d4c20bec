//! A mesh of 32 nodes, and a peer's restart.

use std::thread;
use std::time::{Duration, Instant};

use orca_tests::{Node, TestEnvironment, wait_until};

use crate::measure::{cpu_percent, print_verdict, quantile, read_megabytes};

pub fn run(seed: u64) {
    measure_restart(seed);
    let (environment, mut random) = (TestEnvironment::new(), fastrand::Rng::with_seed(seed));
    let nodes: Vec<Node> =
        (0..NODES).map(|number| environment.start_node(&format!("n{number:02}"))).collect();
    for (number, node) in nodes.iter().enumerate().skip(1) {
        node.join(&nodes[random.usize(..number)]);
    }
    let joined = Instant::now();
    for node in &nodes {
        wait_until("it reaches every member", || {
            node.list_peers().iter().filter(|(_, reachable)| *reachable).count() == NODES - 1
        });
    }
    let settled = joined.elapsed().as_secs_f64();
    print_verdict(
        "from the last join until all 32 reach each other",
        settled,
        " s",
        "5 s",
        settled <= 5.0,
    );

    let pids: Vec<u32> = nodes.iter().map(Node::pid).collect();
    // Long enough for spare threads and second connections to go.
    thread::sleep(Duration::from_secs(20));
    let cpu = cpu_percent(&pids, Duration::from_secs(15)).into_iter().fold(0.0, f64::max);
    let memory = pids.iter().map(|pid| read_megabytes(*pid, "VmRSS")).fold(0.0, f64::max);
    print_verdict("the busiest idle node", cpu, "% of a core", "under 0.5%", cpu < 0.5);
    print_verdict("the largest idle node, resident", memory, " MB", "under 25 MB", memory < 25.0);
}

fn measure_restart(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let (worker, _) = crate::read::worker(&home, &other, "codex", seed, 1);
    let read_after_restart = |_| {
        other.restart(&[]);
        let started = Instant::now();
        worker.read(&[]);
        started.elapsed()
    };
    let slowest = quantile(&mut (0..20).map(read_after_restart).collect::<Vec<_>>(), 1.0);
    print_verdict(
        "the first read after a peer's kill -9 and restart, slowest of 20",
        slowest,
        " ms",
        "1 s",
        slowest < 1_000.0,
    );
}

const NODES: usize = 32;

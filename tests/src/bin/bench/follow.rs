//! From a message's write on one node to its line in `read --follow` on another.

use std::thread;
use std::time::{Duration, Instant};

use orca_tests::TestEnvironment;
use orca_tests::records::Recorder;
use orca_tests::worker::append;

use crate::measure::{cpu_percent, print_verdict, quantile};

pub fn run(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let (worker, path) = crate::read::worker(&home, &other, "claude", seed, 1);
    let mut follower = home.spawn_json_stream(&["read", "--follow", &worker.id]);
    follower.next();
    let mut recorder = Recorder::new("claude", "session", 2);
    let mut delays = Vec::new();
    for number in 0..300 {
        thread::sleep(Duration::from_millis(fastrand::u64(5..25)));
        let (record, started) = (recorder.assistant(&format!("message {number}")), Instant::now());
        append(&path, record);
        assert!(follower.next().unwrap().to_string().contains(&format!("message {number}")));
        delays.push(started.elapsed());
    }
    let median = quantile(&mut delays, 0.5);
    print_verdict("from write to print, median", median, " ms", "20 ms", median <= 20.0);
    println!("p99: {:.2} ms", quantile(&mut delays, 0.99));
    let quiet =
        cpu_percent(&[follower.child.id(), home.pid(), other.pid()], Duration::from_secs(8));
    println!(
        "CPU while quiet: follower {:.3}%, Run home {:.3}%, worker's node {:.3}% of a core",
        quiet[0], quiet[1], quiet[2]
    );
}

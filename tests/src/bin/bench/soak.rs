//! Twenty minutes of starts, reads, sends, stops and restarts, and what they leave behind.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use orca_tests::{Node, TestEnvironment};

use crate::measure::{print_verdict, read_megabytes};

pub fn run(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let restarted = home.environment.start_node("restarted");
    restarted.join(&home);
    let (mut random, mut rounds) = (fastrand::Rng::with_seed(seed), 0);
    let mut churn = |period: u64| {
        let started = Instant::now();
        while started.elapsed() < Duration::from_secs(period) {
            let on = [&home, &other, &restarted][random.usize(..3)];
            let worker =
                home.start_agent(on, ["claude", "codex", "pi"][random.usize(..3)], "SAY one");
            if on.name == restarted.name && random.u8(..10) == 0 {
                restarted.restart(&[]);
            }
            worker.send_input("SAY two");
            worker.wait_for_answer("two");
            home.expect_mail(2);
            worker.stop();
            home.start_printing(on, "a line\n").wait_for_exit();
            home.expect_mail(1);
            rounds += 1;
        }
        // Idle threads end after ten seconds.
        std::thread::sleep(Duration::from_secs(15));
        [&home, &other].map(measure_usage)
    };
    let (before, after) = (churn(60), churn(19 * 60));
    println!("{rounds} rounds of two workers");
    for ((node, before), after) in [&home, &other].iter().zip(before).zip(after) {
        for ((description, before), (_, after)) in before.into_iter().zip(after) {
            let (description, goal) = (
                format!("{}, {description}", node.name),
                format!("as after one minute, {before:.1}"),
            );
            print_verdict(&description, after, "", &goal, after <= before * 1.25);
        }
        let stored = measure_size(&node.home);
        node.expect_ok(&["prune", "--days", "0"]);
        println!(
            "{}'s directory: {:.1} MB, and {:.1} MB after `orca prune`",
            node.name,
            stored / 1e6,
            measure_size(&node.home) / 1e6
        );
    }
}

fn measure_usage(node: &Node) -> [(&'static str, f64); 4] {
    let pid = node.pid();
    let entries = |directory: &Path| fs::read_dir(directory).unwrap().flatten();
    let count = |name| entries(format!("/proc/{pid}/{name}").as_ref()).count() as f64;
    let hosts = entries("/proc".as_ref()).filter(|it| {
        fs::read_link(it.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(&node.home))
    });
    [
        ("MB resident", read_megabytes(pid, "VmRSS")),
        ("descriptors", count("fd")),
        ("threads", count("task")),
        ("pane hosts", hosts.count() as f64),
    ]
}

fn measure_size(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|it| measure_size(&it.path())).sum(),
        Err(_) => fs::symlink_metadata(path).map_or(0.0, |it| it.len() as f64),
    }
}

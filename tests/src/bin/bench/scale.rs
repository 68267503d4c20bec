//! Ten times the usual number of Tasks, messages and members. A job should take ten times as long.

use std::time::Instant;

use orca_tests::team::{Client, Lead};
use orca_tests::{Node, TestEnvironment, expect_array, expect_string, wait_until};
use serde_json::json;

use crate::corpus::generate_code_line;
use crate::measure::print_verdict;

pub fn run(seed: u64) {
    /// Returns the number of items that it processed.
    type Job = fn(&Node, usize, &str) -> usize;
    let jobs: [(&str, usize, Job); 4] = [
        ("a chain of Tasks, made, completed and listed", 200, tasks),
        ("messages, sent and read", 500, mail),
        ("a team's workers, created, heard from and ended", 2, team),
        ("links between mesh members, who join and list", 4, members),
    ];
    let line = format!("see {}", generate_code_line(&mut fastrand::Rng::with_seed(seed)));
    for (description, usual, job) in jobs {
        let [few, many] = [usual, 10 * usual].map(|count| {
            let (home, started) = (TestEnvironment::new().start_node("home"), Instant::now());
            let item_count = job(&home, count, &line);
            started.elapsed().as_secs_f64() * 1e3 / item_count as f64
        });
        println!("{description}: {few:.2} ms each at {usual}, {many:.2} ms each at {}", 10 * usual);
        print_verdict(
            "each of many against each of few",
            many / few,
            "x",
            "1.2x at most",
            many / few <= 1.2,
        );
    }
}

fn tasks(home: &Node, count: usize, line: &str) -> usize {
    let mut ids: Vec<String> = Vec::new();
    for _ in 0..count {
        ids.push(expect_string(
            &home.run_orchestration(&[
                "task-create",
                "--spec",
                line,
                "--deps",
                ids.last().map_or("", |id| id),
            ])["taskId"],
        ));
    }
    for id in &ids {
        assert_eq!(home.run_orchestration(&["task-list", "--ready"])["tasks"][0]["taskId"], *id);
        home.run_orchestration(&["task-update", "--id", id, "--status", "completed"]);
    }
    count
}

fn mail(home: &Node, count: usize, line: &str) -> usize {
    (0..count).for_each(|_| drop(home.run_orchestration(&["send", "--body", line])));
    home.expect_mail(count);
    count
}

fn team(home: &Node, count: usize, _: &str) -> usize {
    home.expect_ok(&["team", "settings", "--hard-limit", "20"]);
    let lead = Client::with_team(home);
    (0..count).for_each(|number| {
        drop(lead.create(&format!("w{number}"), json!({"initial_task": "SAY done"})))
    });
    lead.expect_reports(count);
    lead.expect_ok("end_team", json!({}));
    count
}

fn members(home: &Node, count: usize, _: &str) -> usize {
    let join = |number| {
        let node = home.environment.start_node(&format!("n{number}"));
        node.join(home);
        node
    };
    for node in &(0..count).map(join).collect::<Vec<_>>() {
        wait_until("it knows every member", || {
            expect_array(&node.expect_ok(&["mesh", "list"])["nodes"]).len() == count + 1
        });
    }
    count * (count + 1) / 2
}

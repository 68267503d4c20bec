//! A local page, beside hcom reading the same file.

use std::process::Command;

use orca_tests::TestEnvironment;

use crate::measure::{compare_commands, print_verdict};
use crate::read::worker;

pub fn run(seed: u64) {
    let home = TestEnvironment::new().start_node("home");
    let directory = home.environment.home().join(".hcom");
    let hcom = |args: &[&str]| {
        let mut command =
            Command::new(std::env::var_os("ORCA_BENCH_HCOM").expect("scripts/bench installs hcom"));
        home.environment.configure_command(&mut command).env("HCOM_DIR", &directory).args(args);
        command
    };
    assert!(hcom(&["list"]).output().unwrap().status.success());
    for (name, megabytes, rounds, goal) in [("small", 1, 200, 4.0), ("large", 200, 5, 500.0)] {
        let (worker, path) = worker(&home, &home, "claude", seed, megabytes);
        let sql =
            "INSERT INTO instances (name, created_at, transcript_path) VALUES (?, unixepoch(), ?)";
        rusqlite::Connection::open(directory.join("hcom.db"))
            .unwrap()
            .execute(sql, [name, path.to_str().unwrap()])
            .unwrap();
        let [peer, own] = compare_commands(
            rounds,
            [
                // Five of its exchanges are about forty messages.
                (
                    &format!("hcom transcript, {megabytes} MB"),
                    hcom(&["transcript", name, "--last", "5", "--json", "--detailed"]),
                ),
                (
                    &format!("worker-read, {megabytes} MB"),
                    home.command(&worker.build_read_args(&["--json"])),
                ),
            ],
        );
        print_verdict("against hcom", peer / own, "x", &format!("{goal}x"), peer / own >= goal);
    }
}

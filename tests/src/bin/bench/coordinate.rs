//! Reports, attached keystrokes, and listings beside many old records.

use std::io::Read;
use std::time::{Duration, Instant};
use std::{fs, thread};

use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, wait_for_value};

use crate::measure::{compare_commands, print_verdict, quantile};
use crate::ssh::Ssh;

/// From the start of a remote worker's `send` process to the line that a waiting `check` prints.
pub fn report(_: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let file = other.environment.work_directory().join("capability");
    let mut delays = Vec::new();
    for _ in 0..100 {
        let worker =
            home.start(&other, &["--command", "echo $ORCA_DISPATCH_CAPABILITY > capability; cat"]);
        let capability = wait_for_value("the worker has started", || {
            fs::read_to_string(&file).ok().filter(|it| it.ends_with('\n'))
        });
        fs::remove_file(&file).unwrap();
        let mut waiter = home.spawn_json_stream(&["orchestration", "check", "--wait"]);
        thread::sleep(Duration::from_millis(20));
        let mut report = other.command(&[
            "orchestration",
            "send",
            "--type",
            "worker_done",
            "--outcome",
            "succeeded",
        ]);
        report
            .env("ORCA_DISPATCH_CAPABILITY", capability.trim())
            .stdout(std::process::Stdio::null());
        let (started, mut reporter) = (Instant::now(), report.spawn().unwrap());
        assert_eq!(waiter.next().unwrap()["result"]["messages"][0]["dispatchId"], worker.id);
        delays.push(started.elapsed());
        assert!(reporter.wait().unwrap().success() && waiter.next().is_none());
        worker.stop();
    }
    let median = quantile(&mut delays, 0.5);
    print_verdict(
        "from a remote report to a waiting check, median",
        median,
        " ms",
        "20 ms",
        median <= 20.0,
    );
    println!("p99: {:.2} ms", quantile(&mut delays, 0.99));
}

/// From a key in the user's terminal to its echo there, with `cat` in a remote pane.
pub fn echo(_: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let ssh = Ssh::start(&home.environment.root().join("tmp"), "ready\n");
    let worker = home.start(&other, &["--command", "echo ready; cat"]);
    let mut clients = [ssh.attach(), home.command(&["attach", &worker.id])].map(|command| {
        let viewer = Viewer::open_without_reading(&command, 40, 120);
        let mut client = EchoClient {
            screen: viewer.pty.try_clone_reader().unwrap(),
            viewer,
            times: Vec::new(),
        };
        client.wait_for_echo("ready");
        client
    });
    for round in 0..1_000 {
        for client in &mut clients {
            // Letters that are in no escape sequence of either.
            let key = ["w", "y", "z"][round % 3];
            thread::sleep(Duration::from_millis(4));
            let started = Instant::now();
            client.viewer.send_keys(key);
            client.wait_for_echo(key);
            client.times.push(started.elapsed());
        }
    }
    let [peer, orca_time] =
        clients.each_mut().map(|it| [0.5, 0.99].map(|share| quantile(&mut it.times, share)));
    println!("ssh + tmux attach: median {:.3} ms, p99 {:.3} ms", peer[0], peer[1]);
    println!("orca attach:       median {:.3} ms, p99 {:.3} ms", orca_time[0], orca_time[1]);
    print_verdict(
        "a keystroke's echo against ssh + tmux",
        peer[0] / orca_time[0],
        "x",
        "1x",
        orca_time[0] <= peer[0],
    );
}

struct EchoClient {
    viewer: Viewer,
    screen: Box<dyn Read + Send>,
    times: Vec<Duration>,
}

impl EchoClient {
    fn wait_for_echo(&mut self, text: &str) {
        let mut buffer = [0; 8192];
        loop {
            let count = self.screen.read(&mut buffer).unwrap();
            assert!(count > 0, "the viewer has ended");
            if String::from_utf8_lossy(&buffer[..count]).contains(text) {
                return;
            }
        }
    }
}

pub fn measure_old_records(_: u64) {
    let [few, many] = [100, 100_000].map(start_node_with_records);
    for args in [&["ls"][..], &["orchestration", "task-list"], &["orchestration", "check"]] {
        let name = args[args.len() - 1];
        let command = |node: &Node| node.command(&[args, &["--json"]].concat());
        let names = ["100", "100,000"].map(|count| format!("{name}, {count} old records"));
        let [few, many] =
            compare_commands(300, [(&names[0], command(&few)), (&names[1], command(&many))]);
        print_verdict("100,000 against 100", many / few, "x", "under 2x", many < 2.0 * few);
    }
}

/// One real Task, Dispatch and report, copied in the database until there are `count` of each.
fn start_node_with_records(count: u32) -> Node {
    let node = TestEnvironment::new().start_node("home");
    node.start(&node, &["--command", "echo done"]).wait_for_condition("done");
    node.expect_one_mail();
    node.expect_ok(&["shutdown"]);
    let copies = format!(
        "(WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT format('%012x', i) AS x FROM n)"
    );
    let copy = format!(
        "BEGIN;
         INSERT INTO tasks (id, run_id, status, created_at, result, spec) SELECT 'task_' || x, run_id, status, created_at, result, spec FROM tasks, {copies};
         INSERT INTO dispatches (id, run_id, task_id, label, open, route) SELECT 'ctx_' || x, run_id, 'task_' || x, x, open, replace(route, id, 'ctx_' || x) FROM dispatches, {copies};
         INSERT INTO mail (id, run_id, type, mail) SELECT 'msg_' || x, run_id, type, mail FROM mail, {copies};
         UPDATE runs SET read_through = {count};
         COMMIT;"
    );
    rusqlite::Connection::open(node.home.join("orca.db")).unwrap().execute_batch(&copy).unwrap();
    node.restart(&[]);
    node
}

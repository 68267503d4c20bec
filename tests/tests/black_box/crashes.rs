//! Both nodes are killed and their link is cut, at moments drawn from a seed, while coordinators
//! start workers, send, answer and collect. `ORCA_TEST_SEED` repeats a run's choices.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use orca_tests::script::{report, tool};
use orca_tests::{Node, TestEnvironment, Worker, expect_array, expect_string, wait_for_value};
use serde_json::{Value, json};

const FAULTS: usize = 200;

#[test]
fn nothing_acknowledged_is_lost_or_doubled() {
    let seed = std::env::var("ORCA_TEST_SEED")
        .map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    eprintln!("seed {seed}");
    let (home, other) = TestEnvironment::new().start_pair();
    let over = AtomicBool::new(false);
    let jobs: Vec<Job<'_>> = thread::scope(|scope| {
        let coordinators =
            [("codex", &other), ("claude", &other), ("pi", &home)].map(|(agent, on)| {
                let (home, over) = (&home, &over);
                scope.spawn(move || {
                    (0..)
                        .take_while(|_| !over.load(SeqCst))
                        .map(|number| Job::run(home, on, agent, number))
                        .collect::<Vec<_>>()
                })
            });
        let faults = scope.spawn(|| {
            let mut random = Rng::with_seed(seed);
            (0..FAULTS).for_each(|_| inject_fault(&home, &other, &mut random));
        });
        let fault_result = faults.join();
        over.store(true, SeqCst);
        fault_result.unwrap();
        coordinators.into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    eprintln!("{} jobs", jobs.len());
    jobs.iter().for_each(Job::verify);
    let listed: BTreeSet<String> =
        expect_array(&home.expect_ok(&["ls", "--all", "--limit", "1000"])["workers"])
            .iter()
            .map(|it| expect_string(&it["dispatchId"]))
            .collect();
    assert_eq!(listed, jobs.iter().map(|job| job.worker.id.clone()).collect());
    assert_eq!(
        home.environment.list_transcripts().len(),
        jobs.len(),
        "each worker was started once"
    );
    for node in [&home, &other] {
        assert_eq!(node.expect_ok(&["terminal", "list"])["totalCount"], 0);
        orca_tests::wait_until("no pane is left", || {
            node.home.join("run").read_dir().unwrap().count() == 1
        });
    }
}

fn inject_fault(home: &Node, other: &Node, random: &mut Rng) {
    thread::sleep(Duration::from_millis(random.u64(..250)));
    // Now and then for longer than a node waits for a silent peer.
    let outage = Duration::from_millis(if random.u8(..40) == 0 { 4_500 } else { random.u64(..60) });
    match random.u8(..5) {
        0 => cut_link(other, outage),
        choice => {
            let node = if choice % 2 == 0 { home } else { other };
            node.kill();
            thread::sleep(outage.min(Duration::from_millis(500)));
            node.serve(&[]);
        }
    }
}

/// With a firewall where the test has a network of its own, and elsewhere by freezing the node.
fn cut_link(node: &Node, outage: Duration) {
    let status = node.expect_ok(&["status"])["runtime"].take();
    let port = expect_string(&status["listen"]).rsplit(':').next().unwrap().to_owned();
    let rules = format!(
        "table inet cut {{ chain in {{ type filter hook input priority 0; udp dport {port} drop; udp sport {port} drop; }}; }}"
    );
    let nft = |args: &str| Command::new("/usr/sbin/nft").arg(args).status().unwrap().success();
    let isolated = node.environment.has_real_agents();
    assert!(if isolated { nft(&rules) } else { crate::send_signal("STOP", &status["pid"]) });
    thread::sleep(outage);
    assert!(if isolated {
        nft("delete table inet cut")
    } else {
        crate::send_signal("CONT", &status["pid"])
    });
}

/// One worker's lifecycle, in a Run of its own: two inputs, a release, a question and a report.
struct Job<'a> {
    home: &'a Node,
    run: String,
    worker: Worker<'a>,
    prompts: Vec<String>,
    /// What `check` printed.
    mail: Vec<Value>,
}

impl<'a> Job<'a> {
    fn run(home: &'a Node, on: &Node, agent: &str, number: u32) -> Self {
        let name = format!("{agent}-{number}");
        let once = |step: &str, args: &[&str]| {
            retry_until_known(
                home,
                &[args, &["--retry-request", &format!("{name}-{step}")]].concat(),
            )
        };
        let run = expect_string(&once("run", &["orchestration", "run-create"])["runId"]);
        let prompts = [
            format!("SAY {name}"),
            "SAY second".to_owned(),
            "SAY third".to_owned(),
            tool("ask", json!({"question": "Well?"})),
        ];
        let task = expect_string(
            &once("task", &["orchestration", "task-create", "--run", &run, "--spec", &prompts[0]])
                ["taskId"],
        );
        let directory = format!("path:{}", on.environment.work_directory().display());
        let start = [
            "start",
            "--run",
            &run,
            "--on",
            &on.name,
            "--worktree",
            &directory,
            "--agent",
            agent,
            "--task",
            &task,
            "--timeout-ms",
            "60000",
        ];
        let worker = Worker::new(home, once("start", &start)).expect_ready();
        let mut job = Self { home, run, worker, prompts: prompts.to_vec(), mail: Vec::new() };
        let id = job.worker.id.clone();
        once("second", &["send", &id, &prompts[1]]);
        once("third", &["send", &id, &prompts[2]]);
        job.collect(3);
        assert_eq!(
            once("release", &["orchestration", "worker-release", "--dispatch", &id])["reason"],
            Value::Null
        );
        once("ask", &["send", &id, &prompts[3]]);
        job.collect(4);
        let answer = report("succeeded", &name);
        once(
            "reply",
            &[
                "orchestration",
                "reply",
                "--run",
                &job.run,
                "--id",
                &expect_string(&job.mail[3]["id"]),
                "--body",
                &answer,
            ],
        );
        job.prompts.push(format!("The answer to your question:\n{answer}"));
        job.collect(5);
        retry_until_known(home, &["wait", &id]);
        once("stop", &["stop", &id]);
        job
    }

    fn collect(&mut self, count: usize) {
        while self.mail.len() < count {
            let delivery = retry_until_known(
                self.home,
                &["orchestration", "check", "--run", &self.run, "--wait", "--timeout-ms", "60000"],
            );
            assert_eq!(delivery["timedOut"], false, "{:#?}", self.mail);
            self.mail.extend(expect_array(&delivery["messages"]));
        }
    }

    fn verify(&self) {
        let name = &self.prompts[0]["SAY ".len()..];
        assert_eq!(
            self.worker.read_prompts(),
            self.prompts.iter().map(|it| it.trim()).collect::<Vec<_>>()
        );
        let bodies =
            |mail: &[Value]| mail.iter().map(|it| expect_string(&it["body"])).collect::<Vec<_>>();
        assert_eq!(bodies(&self.mail), [name, "second", "third", "Well?", name]);
        assert_eq!(
            self.home.run_orchestration(&["check", "--run", &self.run])["messages"],
            json!([])
        );
        let tasks =
            expect_array(&self.home.run_orchestration(&["task-list", "--run", &self.run])["tasks"]);
        assert_eq!((tasks.len(), &tasks[0]["status"]), (1, &json!("completed")));
    }
}

/// Repeats a command while its outcome is unknown.
fn retry_until_known(home: &Node, args: &[&str]) -> Value {
    wait_for_value(&format!("{args:?} is answered"), || {
        let mut reply = home.run_json(args);
        let is_unknown = reply["error"]["code"].to_string().ends_with("runtime_unavailable\"")
            || reply["result"]["state"] == "outcome_unknown";
        assert!(is_unknown || reply["ok"] == true, "{args:?}: {reply}");
        (!is_unknown).then(|| reply["result"].take())
    })
}

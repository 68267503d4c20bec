//! Tests of the real binary, in separate processes.
//!
//! `scenarios`, `coordinating`, `crashes` and `teams::with_agents` run against the fake agent
//! here, and against the real agents under `scripts/test-agents`, which also runs the ignored tests.

mod attach;
mod authorization;
mod bad_input;
#[cfg(unix)]
mod cli_conventions;
mod code;
mod config;
mod connections;
mod coordinating;
mod crashes;
mod damaged_records;
mod doctor;
mod lifecycle;
mod mail;
#[cfg(target_os = "linux")]
mod manual;
mod membership;
mod peer_offline;
mod privacy;
mod prune;
mod prune_workers;
mod queue;
mod read_contract;
mod reading;
mod real_agents;
mod restarts;
mod resume_environment;
mod scenarios;
#[cfg(target_os = "linux")]
mod service;
mod tasks;
mod teams;
mod terminal;
mod upgrades;
mod versions;

#[cfg(unix)]
use orca_tests::process::{is_running, send_signal};
#[cfg(target_os = "linux")]
use orca_tests::process::{kill_node_and_panes, list_panes};
use orca_tests::records::Recorder;
use orca_tests::worker::append;
use orca_tests::{Node, Worker};

/// Declares two tests for each function of a Run home and a worker's node: one in which they are
/// the same node, and one in which they are not.
macro_rules! test_local_and_remote {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn local() {
                let node = orca_tests::TestEnvironment::new().start_node("home");
                super::$test(&node, &node);
            }

            #[test]
            fn remote() {
                let (home, other) = orca_tests::TestEnvironment::new().start_pair();
                super::$test(&home, &other);
            }
        }
    )+};
}
use test_local_and_remote;

/// Declares a test for each function of an agent's name, with each agent.
macro_rules! test_each_agent {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn codex() {
                super::$test("codex");
            }

            #[test]
            fn claude() {
                super::$test("claude");
            }

            #[test]
            fn pi() {
                super::$test("pi");
            }
        }
    )+};
}
use test_each_agent;

/// Returns a script step that blocks the turn until the file `name` is in the work directory.
fn gate_step(name: &str) -> String {
    format!("RUN fake-agent await {name}\n")
}

fn open_gate(node: &Node, name: &str) {
    std::fs::write(node.environment.work_directory().join(name), "").unwrap();
}

/// An idle fake agent whose transcript the test writes to itself. It starts with two messages.
struct TranscriptFixture<'a> {
    worker: Worker<'a>,
    path: std::path::PathBuf,
    recorder: Recorder,
}

impl<'a> TranscriptFixture<'a> {
    fn start(home: &'a Node, on: &Node, agent: &str) -> Self {
        Self::start_with(home, on, agent, &[])
    }

    fn start_with(home: &'a Node, on: &Node, agent: &str, arguments: &[&str]) -> Self {
        let marker = format!("marker-{}", fastrand::u32(..));
        let worker = home
            .start(
                on,
                &[&["--agent", agent, "--spec", &format!("SAY {marker}"), "--"], arguments]
                    .concat(),
            )
            .expect_ready();
        worker.wait_for_answer(&marker);
        Self {
            worker,
            path: on.environment.wait_for_transcript(&marker),
            recorder: Recorder::new(agent, "written-by-the-test", 1),
        }
    }

    fn write(&mut self, records: impl FnOnce(&mut Recorder) -> String) {
        append(&self.path, records(&mut self.recorder));
    }

    /// Appends an answer for each number, and returns their texts.
    fn append_answers(&mut self, numbers: std::ops::Range<u32>) -> Vec<String> {
        let texts: Vec<String> = numbers.map(|number| format!("answer {number}")).collect();
        self.write(|recorder| texts.iter().map(|text| recorder.assistant(text)).collect());
        texts
    }
}

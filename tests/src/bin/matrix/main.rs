//! Checks a real pair of machines, with this one as the Run home, and writes down what happened.
//! It uses the nodes and the agent that you have, and restarts both nodes; their workers run on.

mod record;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use record::{CheckResult, Record, require};
use serde_json::Value;

/// Runs the physical matrix against a member of this machine's mesh, and writes orca-matrix.md.
#[derive(Parser)]
struct Options {
    /// The other node's name
    #[arg(long)]
    peer: String,
    /// A directory on it that the agent already trusts; the current directory must be one here
    #[arg(long)]
    peer_folder: String,
    /// An agent that is installed and logged in on both machines
    #[arg(long)]
    agent: String,
    /// How to run Orca here
    #[arg(long, default_value = "orca")]
    orca: String,
    /// How to run Orca in the peer's shell
    #[arg(long, default_value = "orca")]
    peer_orca: String,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let mut matrix = Matrix {
        record: Record::new(&options.orca),
        options,
        peer_os: String::new(),
        workers: Vec::new(),
        helpers: Vec::new(),
    };
    type Check = fn(&mut Matrix) -> CheckResult;
    let checks: [(&str, Check); 10] = [
        ("The peer is reachable", Matrix::find_peer),
        ("One local and two remote workers start", Matrix::start_workers),
        (
            "Each reads as its own session, over two pages, and agrees with its screen",
            Matrix::page_workers,
        ),
        ("A plain command is a labelled fallback", Matrix::fall_back),
        ("Cursors go on after the Run home restarts", |matrix| {
            matrix.record.run(&["shutdown"]).and_then(|_| matrix.repeat_pages())
        }),
        ("Cursors go on after the peer restarts", |matrix| {
            matrix.restart_peer().and_then(|()| matrix.repeat_pages())
        }),
        ("A disconnected peer is reported, and comes back", Matrix::disconnect),
        ("A peer without structured reads is a labelled fallback", Matrix::mix_versions),
        ("Reads changed no state, and the workers stop", Matrix::stop_workers),
        ("No response names a transcript", |matrix| matrix.record.check_for_paths()),
    ];
    let passed = checks.into_iter().all(|(name, check)| {
        matrix.record.begin(name);
        let outcome = check(&mut matrix);
        matrix.record.end(name, outcome)
    });
    for id in matrix.workers.iter().map(|worker| &worker.id).chain(&matrix.helpers) {
        let _ = matrix.record.run(&["stop", id]);
    }
    let written = matrix.record.write(
        "orca-matrix.md",
        &format!("{} to {} ({})", std::env::consts::OS, matrix.peer_os, matrix.options.agent),
    );
    if passed && written { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

struct Matrix {
    options: Options,
    record: Record,
    peer_os: String,
    /// The local one first.
    workers: Vec<Started>,
    /// The commands that were run on the peer.
    helpers: Vec<String>,
}

#[derive(Clone)]
struct Started {
    id: String,
    marker: String,
    /// A cursor, and the messages that followed it.
    page: (String, Value),
}

impl Matrix {
    fn find_peer(&mut self) -> CheckResult {
        let list = self.record.run(&["mesh", "list"])?;
        let peer = list["nodes"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|node| node["name"] == *self.options.peer && node["reachable"] == true);
        self.peer_os = to_string_or_empty(&peer.ok_or("it is not a reachable member")?["os"]);
        Ok(())
    }

    fn start_workers(&mut self) -> CheckResult {
        let directory = format!("path:{}", self.options.peer_folder);
        let remote = ["--on", &self.options.peer, "--worktree", &directory];
        for placement in [&[][..], &remote, &remote] {
            let marker = format!("marker{}", fastrand::u32(100_000..1_000_000));
            let prompt = format!(
                "Use no tools. Answer with only the last word of this message.\nSAY {marker}"
            );
            let receipt = self.record.run(
                &[
                    &["start", "--agent", &self.options.agent, "--timeout-ms", "60000", &prompt],
                    placement,
                ]
                .concat(),
            )?;
            self.workers.push(Started {
                id: to_string_or_empty(&receipt["dispatchId"]),
                marker,
                page: Default::default(),
            });
            require(receipt["state"] == "ready", "a worker is not ready")?;
        }
        Ok(())
    }

    fn page_workers(&mut self) -> CheckResult {
        for index in 0..self.workers.len() {
            let Started { id, marker, .. } = self.workers[index].clone();
            self.record.run(&["terminal", "wait", "--dispatch", &id, "--for", "tui-idle"])?;
            let first = self.record.run(&["read", &id, "--from-start", "--limit", "1"])?;
            let cursor = to_string_or_empty(&first["cursor"]);
            let second = self.record.run(&[
                "read",
                &id,
                "--cursor",
                &cursor,
                "--wait-ms",
                "60000",
                "--limit",
                "1",
            ])?;
            require(
                first["provider"] == *self.options.agent
                    && second["sourceIdentity"] == first["sourceIdentity"],
                "the source is wrong",
            )?;
            require(second["transcript"]["returnedMessageCount"] == 1, "there is no second page")?;
            for source in ["transcript", "terminal"] {
                let shown = self.record.run(&["read", &id, "--source", source])?.to_string();
                require(
                    self.workers
                        .iter()
                        .all(|other| shown.contains(&other.marker) == (other.marker == marker)),
                    "a page is not this worker's alone",
                )?;
            }
            self.workers[index].page = (cursor, second["transcript"]["messages"].clone());
        }
        Ok(())
    }

    fn fall_back(&mut self) -> CheckResult {
        let id = self.run_on_peer("echo plain")?;
        require(
            self.record.run(&["read", &id])?["fallbackReason"] == "provider_unsupported",
            "the fallback is not labelled",
        )
    }

    fn repeat_pages(&mut self) -> CheckResult {
        for Started { id, page: (cursor, messages), .. } in &self.workers {
            let page = self.record.run(&["read", id, "--cursor", cursor, "--limit", "1"])?;
            require(page["transcript"]["messages"] == *messages, "a cursor gave another page")?;
        }
        Ok(())
    }

    fn disconnect(&mut self) -> CheckResult {
        self.schedule_restart("mesh list", 12)?;
        self.wait_for_read("unavailable", |reply| {
            reply["error"]["code"] == "remote_runtime_unavailable"
        })?;
        self.wait_for_read("readable", |reply| reply["ok"] == true)?;
        self.repeat_pages()
    }

    fn mix_versions(&mut self) -> CheckResult {
        self.schedule_restart("serve --terminal-only", 0)?;
        let fell_back = self.wait_for_read("a fallback", |reply| {
            reply["result"]["fallbackReason"] == "remote_capability_unavailable"
        });
        // Whatever happened, the peer must not be left like that.
        self.restart_peer()?;
        fell_back.and_then(|()| self.repeat_pages())
    }

    fn stop_workers(&mut self) -> CheckResult {
        for worker in &self.workers {
            let stop = self.record.run(&["stop", &worker.id])?;
            require(
                stop["state"] == "stopped" && stop["alreadySettled"] == false,
                "a worker had ended by itself",
            )?;
        }
        self.repeat_pages()
    }

    /// Returns once the peer's new node has recorded the end of the command that started it.
    fn restart_peer(&mut self) -> CheckResult {
        let id = self.schedule_restart("mesh list", 0)?;
        self.wait_for_reply(
            "restarted",
            &["terminal", "wait", "--dispatch", &id, "--for", "exit"],
            |reply| reply["result"]["wait"]["satisfied"] == true,
        )
    }

    /// A pane outlives its node, so a command in one can stop the node and start the next.
    fn schedule_restart(&mut self, then: &str, pause_seconds: u32) -> Result<String, String> {
        let (sleep, allow_start) = match self.peer_os.as_str() {
            "windows" => {
                (format!("ping 127.0.0.1 -n {}", pause_seconds + 1), "set ORCA_NO_AUTOSTART=0")
            }
            _ => (format!("sleep {pause_seconds}"), "export ORCA_NO_AUTOSTART=0"),
        };
        let orca = &self.options.peer_orca;
        self.run_on_peer(&format!("{allow_start}&& {orca} shutdown && {sleep} && {orca} {then}"))
    }

    fn run_on_peer(&mut self, command: &str) -> Result<String, String> {
        let id = to_string_or_empty(
            &self.record.run(&["start", "--on", &self.options.peer, "--command", command])?["dispatchId"],
        );
        self.helpers.push(id.clone());
        Ok(id)
    }

    fn wait_for_read(
        &mut self,
        description: &str,
        expected: impl Fn(&Value) -> bool,
    ) -> CheckResult {
        self.wait_for_reply(
            description,
            &["read", &self.workers[1].id.clone(), "--limit", "1"],
            expected,
        )
    }

    fn wait_for_reply(
        &mut self,
        description: &str,
        args: &[&str],
        expected: impl Fn(&Value) -> bool,
    ) -> CheckResult {
        let started = Instant::now();
        while !expected(&self.record.reply(args)?) {
            require(
                started.elapsed() < Duration::from_secs(90),
                &format!("the peer never became {description}"),
            )?;
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }
}

fn to_string_or_empty(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

//! One node in a scratch `ORCA_HOME`, and the commands run against it.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::Value;

use crate::environment::TestEnvironment;
use crate::worker::Worker;
use crate::{DEADLINE, expect_array, expect_string};

pub struct Node {
    pub environment: Arc<TestEnvironment>,
    pub name: String,
    pub home: PathBuf,
    /// The command line that runs this node's `orca`: the binary, perhaps behind a wrapper.
    pub launcher: Vec<OsString>,
    pub listen: String,
    process: Mutex<Option<Child>>,
}

impl Node {
    /// A node that is not running yet.
    pub fn new(environment: &Arc<TestEnvironment>, name: &str) -> Self {
        let home =
            tempfile::Builder::new().prefix(name).tempdir_in(environment.root()).unwrap().keep();
        Self::with_home(environment, name, home)
    }

    /// A node that is not running yet, with `home` as its `ORCA_HOME`.
    pub fn with_home(environment: &Arc<TestEnvironment>, name: &str, home: PathBuf) -> Self {
        let (launcher, listen) =
            (vec![environment.program_path("orca").into()], "127.0.0.1:0".to_owned());
        Self {
            environment: environment.clone(),
            name: name.to_owned(),
            home,
            launcher,
            listen,
            process: Mutex::default(),
        }
    }

    /// Starts `orca serve`, and returns once it is ready.
    pub fn serve(&self, flags: &[&str]) {
        let log = fs::File::options().create(true).append(true).open(self.log_path()).unwrap();
        let mut command =
            self.command(&["serve", "--json", "--name", &self.name, "--listen", &self.listen]);
        let mut child = command.args(flags).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let ready = BufReader::new(child.stdout.take().unwrap()).lines().next();
        *self.process.lock().unwrap() = Some(child);
        assert!(
            ready.as_ref().is_some_and(|line| line.as_ref().unwrap().starts_with("{\"ok\":true")),
            "{ready:?}"
        );
    }

    /// `kill -9`.
    pub fn kill(&self) {
        if let Some(mut child) = self.process.lock().unwrap().take() {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    pub fn restart(&self, flags: &[&str]) {
        self.kill();
        self.serve(flags);
    }

    pub fn pid(&self) -> u32 {
        self.expect_ok(&["status"])["runtime"]["pid"].as_u64().unwrap() as u32
    }

    pub fn create_invite(&self, flags: &[&str]) -> String {
        expect_string(&self.expect_ok(&[&["mesh", "invite"], flags].concat())["code"])
    }

    pub fn join(&self, inviter: &Self) {
        self.expect_ok(&["mesh", "join", &inviter.create_invite(&[])]);
    }

    /// The names of the other members, each with whether it can be reached.
    pub fn list_peers(&self) -> Vec<(String, bool)> {
        let nodes = self.expect_ok(&["mesh", "list"])["nodes"].as_array().unwrap().clone();
        nodes
            .iter()
            .filter(|node| node["self"] == false)
            .map(|node| (expect_string(&node["name"]), node["reachable"] == true))
            .collect()
    }

    /// Waits until the other members are exactly `names`, all reachable.
    #[track_caller]
    pub fn wait_for_peers(&self, names: &[&str]) {
        let expected: Vec<_> = names.iter().map(|name| ((*name).to_owned(), true)).collect();
        crate::wait_until(&format!("{} reaches {names:?}", self.name), || {
            self.list_peers() == expected
        });
    }

    /// Starts `agent` on `on`, which may be this node.
    #[track_caller]
    pub fn start_agent(&self, on: &Self, agent: &str, prompt: &str) -> Worker<'_> {
        self.start(on, &["--agent", agent, "--spec", prompt]).expect_ready()
    }

    /// Starts a command that prints `output`, and waits for Enter at each `<wait>` in it.
    #[track_caller]
    pub fn start_printing(&self, on: &Self, output: &str) -> Worker<'_> {
        let name = format!("output-{}", fastrand::u32(..));
        fs::write(on.environment.work_directory().join(&name), output).unwrap();
        self.start(on, &["--command", &format!("fake-agent play {name}")]).expect_ready()
    }

    /// Runs `worker-start` in the work directory of `on`, whatever state that leaves the worker in.
    #[track_caller]
    pub fn start(&self, on: &Self, flags: &[&str]) -> Worker<'_> {
        let directory = format!("path:{}", on.environment.work_directory().display());
        let placement = ["--on", &on.name, "--worktree", &directory, "--timeout-ms", "60000"];
        let placement = placement.chunks(2).filter(|pair| {
            !(flags.contains(&pair[0])
                || (pair[0] == "--worktree" && flags.contains(&"--terminal")))
        });
        let reply = self.run_json(
            &[
                &["orchestration", "worker-start"],
                &*placement.flatten().copied().collect::<Vec<_>>(),
                flags,
            ]
            .concat(),
        );
        assert_eq!(reply["ok"], true, "{reply}");
        Worker::new(self, reply["result"].clone())
    }

    /// Runs a command, and returns its result. The command must succeed.
    #[track_caller]
    pub fn expect_ok(&self, args: &[&str]) -> Value {
        let reply = self.run_json(args);
        assert_eq!(reply["ok"], true, "{args:?}: {reply}");
        reply["result"].clone()
    }

    /// Runs a command, asserts that it fails with `code` and a next step, and returns the error.
    #[track_caller]
    pub fn expect_error(&self, code: &str, args: &[&str]) -> Value {
        let error = self.run_json(args)["error"].clone();
        assert_eq!(error["code"], code, "{args:?}: {error}");
        assert!(error["data"]["nextSteps"][0].is_string(), "no next step: {error}");
        error
    }

    /// Runs a command with `--json`, and parses its single line of output.
    #[track_caller]
    pub fn run_json(&self, args: &[&str]) -> Value {
        let output = self.command(&[&["--json"], args].concat()).output().unwrap();
        let reply: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{args:?}: {output:?}"));
        assert_eq!(output.stdout.iter().filter(|byte| **byte == b'\n').count(), 1);
        assert!(
            reply["ok"] == true || output.status.code() == Some(1),
            "an error must exit 1: {output:?}"
        );
        reply
    }

    /// Runs `orca orchestration` with `args`, asserts success, and returns the result.
    #[track_caller]
    pub fn run_orchestration(&self, args: &[&str]) -> Value {
        self.expect_ok(&[&["orchestration"], args].concat())
    }

    #[track_caller]
    pub fn expect_orchestration_error(&self, code: &str, args: &[&str]) -> Value {
        self.expect_error(code, &[&["orchestration"], args].concat())
    }

    /// Waits for `count` messages, and asserts that there are no more.
    #[track_caller]
    pub fn expect_mail(&self, count: usize) -> Vec<Value> {
        let mut mail = Vec::new();
        while mail.len() < count {
            let delivery = self.run_orchestration(&["check", "--wait", "--timeout-ms", "60000"]);
            assert_eq!(delivery["timedOut"], false, "only {mail:?} came");
            mail.extend(expect_array(&delivery["messages"]));
        }
        mail.extend(expect_array(&self.run_orchestration(&["check"])["messages"]));
        assert_eq!(mail.len(), count, "{mail:#?}");
        mail
    }

    #[track_caller]
    pub fn expect_one_mail(&self) -> Value {
        self.expect_mail(1).remove(0)
    }

    #[track_caller]
    pub fn get_task(&self, id: &Value) -> Value {
        let tasks =
            expect_array(&self.run_orchestration(&["task-list", "--limit", "1000"])["tasks"]);
        tasks.into_iter().find(|task| task["taskId"] == *id).unwrap()
    }

    /// Runs `orca wait`, and returns its exit code and each worker's `rest` field.
    #[track_caller]
    pub fn wait(&self, args: &[&str]) -> (i32, Vec<Value>) {
        let timeout: &[&str] =
            if args.contains(&"--timeout-ms") { &[] } else { &["--timeout-ms", "60000"] };
        let output = self.command(&[&["wait", "--json"], args, timeout].concat()).output().unwrap();
        let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
        let conditions =
            expect_array(&reply["result"]["workers"]).iter().map(|it| it["rest"].clone()).collect();
        (output.status.code().unwrap(), conditions)
    }

    pub fn capture_stdout(&self, args: &[&str]) -> String {
        String::from_utf8(self.command(args).output().unwrap().stdout).unwrap()
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Output {
        let mut child = self
            .command(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _may_not_read_it_all = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap()
    }

    /// Starts a command whose JSON lines are read as they come.
    pub fn spawn_json_stream(&self, args: &[&str]) -> Stream {
        let mut child = self
            .command(args)
            .arg("--json")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (output, (send, lines)) =
            (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| send.send(line))
        });
        Stream { child, lines }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.launcher[0]);
        self.environment
            .configure_command(&mut command)
            .args(&self.launcher[1..])
            .args(args)
            .stdin(Stdio::null());
        command.env("ORCA_HOME", &self.home).env("ORCA_NO_AUTOSTART", "1");
        command
    }

    /// Like [`Self::command`], as a user runs it: it starts the node if need be.
    pub fn build_autostart_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.env_remove("ORCA_NO_AUTOSTART");
        command
    }

    pub fn configure(&self, toml: &str) {
        fs::write(self.home.join("config.toml"), toml).unwrap();
    }

    pub fn log_path(&self) -> PathBuf {
        self.home.with_extension("log")
    }
}

/// Ends the node's pane hosts too, even if the test has failed or has killed the node.
impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.command(&["shutdown", "--all"]).output();
        self.kill();
        if thread::panicking() {
            eprintln!(
                "{}'s log:\n{}",
                self.name,
                fs::read_to_string(self.log_path()).unwrap_or_default()
            );
        }
    }
}

pub struct Stream {
    pub child: Child,
    lines: Receiver<String>,
}

impl Iterator for Stream {
    type Item = Value;

    /// Returns `None` once the command has exited.
    fn next(&mut self) -> Option<Value> {
        match self.lines.recv_timeout(DEADLINE) {
            Err(mpsc::RecvTimeoutError::Timeout) => {
                panic!("timed out waiting for the command's next line")
            }
            line => line.ok().map(|line| serde_json::from_str(&line).unwrap()),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

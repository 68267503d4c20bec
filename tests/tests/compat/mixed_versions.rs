//! The release and this build together, in each combination that an upgrade passes through.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use orca_tests::environment::orca as get_new_binary;
use orca_tests::git::Checkout;
use orca_tests::script::{report, tool};
use orca_tests::team::{Agent, Client, Lead};
use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, Worker, expect_array, expect_string, wait_until};
use serde_json::json;

use crate::get_old_binary;

#[test]
#[ignore = "run through scripts/compat"]
fn an_old_run_home_works_with_a_new_worker_node() {
    let (home, remote) = start_pair(&get_old_binary(), &get_new_binary());
    Workload::start(&home, &remote, "project").exercise();
}

#[test]
#[ignore = "run through scripts/compat"]
fn a_new_run_home_works_with_an_old_worker_node() {
    let (home, remote) = start_pair(&get_new_binary(), &get_old_binary());
    Workload::start(&home, &remote, "project").exercise();
}

#[test]
#[ignore = "run through scripts/compat"]
fn old_pane_hosts_work_under_a_new_node() {
    let node = start_node(&TestEnvironment::new(), "home", &get_old_binary());
    let workload = Workload::start(&node, &node, "before");
    upgrade_node(&node);
    workload.exercise();
    Workload::start(&node, &node, "after").exercise();
}

/// The binary is replaced and the node is not restarted, so hooks, `orca mcp` and later pane hosts
/// are new too.
#[test]
#[ignore = "run through scripts/compat"]
fn a_new_cli_works_with_a_running_old_node() {
    let (home, remote) = start_pair(&get_old_binary(), &get_old_binary());
    let workload = Workload::start(&home, &home, "before");
    for node in [&home, &remote] {
        install_binary(&get_new_binary(), node);
    }
    workload.exercise();
    Workload::start(&home, &remote, "after").exercise();
}

#[test]
#[ignore = "run through scripts/compat"]
fn an_old_cli_works_with_a_new_node() {
    let (mut home, remote) = start_pair(&get_new_binary(), &get_new_binary());
    home.launcher = vec![get_old_binary().into()];
    Workload::start(&home, &home, "local").exercise();
    Workload::start(&home, &remote, "remote").exercise();
}

#[test]
#[ignore = "run through scripts/compat"]
fn work_in_progress_survives_an_upgrade_of_the_run_home_first() {
    upgrade_during_work([0, 1]);
}

#[test]
#[ignore = "run through scripts/compat"]
fn work_in_progress_survives_an_upgrade_of_the_worker_node_first() {
    upgrade_during_work([1, 0]);
}

/// `order` has indexes into the Run home and the worker node.
fn upgrade_during_work(order: [usize; 2]) {
    let (home, remote) = start_pair(&get_old_binary(), &get_old_binary());
    let workload = Workload::start(&home, &remote, "project");
    let reverse_workload = Workload::start(&remote, &home, "reverse");
    let open_gate =
        |name: &str| fs::write(home.environment.work_directory().join(name), "").unwrap();

    let lead = Agent::lead(&home, "claude", &[]);
    lead.expect_ok("start_team", json!({}));
    let member = lead.create("dev", json!({"node": "box", "repo": "project"}));
    let gate = home.environment.work_directory().join("upgraded");
    let wait_step = format!("RUN fake-agent await {}\n", gate.display());
    lead.send(&member, &format!("{wait_step}{}", member.report("team report")));

    home.run_orchestration(&["run-create"]);
    let send_step = "RUN orca orchestration send --body once --retry-request from-worker\n";
    let spec = format!(
        "{send_step}RUN fake-agent await offline\nRUN orca orchestration send --body pending\n\
         SAY sent\n{wait_step}{send_step}{}",
        report("succeeded", "done")
    );
    let create_task = ["orchestration", "task-create", "--spec", &spec, "--retry-request", "task"];
    let first_task = expect_string(&home.expect_ok(&create_task)["taskId"]);
    let second_task =
        home.run_orchestration(&["task-create", "--spec", "next", "--deps", &first_task]);
    let start = ["start", "--on", "box", "--agent", "codex", "--worktree"];
    let directory = format!("path:{}", home.environment.work_directory().display());
    let flags =
        [&directory, "--task", &first_task, "--timeout-ms", "60000", "--retry-request", "start"];
    let start = [&start[..], &flags].concat();
    let busy = Worker::new(&home, home.expect_ok(&start)).expect_ready();
    assert_eq!(home.expect_one_mail()["body"], "once");
    let send = ["send", &busy.id, "SAY queued", "--retry-request", "send"];
    home.expect_ok(&send);

    let spec = "RUN orca orchestration ask --question Port?\nSAY answered";
    let asker = home.start_agent(&remote, "claude", spec);
    let question = expect_string(&home.expect_one_mail()["id"]);

    // Each node is stopped with a row in its outbox.
    home.kill();
    open_gate("offline");
    home.environment.wait_for_transcript("\"text\":\"sent\"");
    remote.kill();
    home.serve(&[]);
    busy.send_input("SAY from the outbox");
    home.kill();

    let [first, second] = order.map(|index| [&home, &remote][index]);
    upgrade_node(first);
    second.serve(&[]);
    assert_eq!(home.expect_one_mail()["body"], "pending");
    upgrade_node(second);

    for args in [&create_task[..], &start, &send] {
        assert_eq!(home.expect_ok(args)["mutation"]["replayed"], true, "{args:?}");
    }
    assert_eq!(home.get_task(&second_task["taskId"])["status"], "pending");
    open_gate("upgraded");
    let bodies: Vec<_> =
        home.expect_mail(3).iter().map(|mail| expect_string(&mail["body"])).collect();
    assert_eq!(bodies, ["done", "queued", "from the outbox"]);
    assert_eq!(busy.read_prompts()[1..], ["SAY queued", "SAY from the outbox"]);
    assert_eq!(home.get_task(&second_task["taskId"])["status"], "ready");
    assert_eq!(expect_array(&home.run_orchestration(&["task-list"])["tasks"]).len(), 3);

    home.run_orchestration(&["reply", "--id", &question, "--body", "8080"]);
    assert!(asker.wait_for_answer("answered").format_messages().contains(&"tool: 8080".to_owned()));
    assert_eq!(lead.expect_reports(1), ["dev: team report"]);
    lead.expect_ok("end_team", json!({}));
    wait_until("the member has stopped", || member.worker.show()["state"] == "stopped");

    workload.exercise();
    reverse_workload.exercise();
}

/// An agent in a worktree, a command and a team, in the Runs of one repository.
struct Workload<'a> {
    project: Checkout<'a>,
    on: &'a Node,
    agent: Worker<'a>,
    command: Worker<'a>,
    /// Of the agent's transcript and terminal.
    cursors: [String; 2],
    /// Its `orca mcp` process outlives an upgrade, as a real agent's does.
    lead: Client<'a>,
    name: &'a str,
}

impl<'a> Workload<'a> {
    fn start(home: &'a Node, on: &'a Node, name: &'a str) -> Self {
        let project = Checkout::new(home, name);
        Checkout::at(on, &project.root).expect_ok(&["repo", "add"]);
        let start = |flags: &[&str]| {
            let args = [&["start", "--on", &on.name, "--timeout-ms", "60000"], flags].concat();
            Worker::new(home, project.expect_ok(&args)).expect_ready()
        };
        let agent = start(&["--agent", "claude", "--worktree", "new-child", "SAY first"]);
        agent.wait_for_condition("idle");
        let cursors =
            [agent.wait_for_answer("first").cursor(), agent.wait_for_screen("first").cursor()];
        let command = start(&["--command", "echo started; read line; echo \"got $line\"; exit 3"]);
        command.wait_for_text("started");
        let lead = Client::named(home, name);
        lead.expect_ok("start_team", json!({}));
        Self { project, on, agent, command, cursors, lead, name }
    }

    /// Covers send, read, mail, wait, attach, diff, pull, the team tools, resume and stop.
    fn exercise(self) {
        let (home, agent) = (self.project.node, &self.agent);
        assert_eq!(self.receive_mail()["body"], "first");
        agent.send_input("RUN echo changed > a.txt\nSAY second");
        agent.wait_for_condition("idle");
        assert_eq!(self.receive_mail()["body"], "second");
        agent.wait_for_screen("second");
        for cursor in &self.cursors {
            assert_eq!(agent.read(&["--cursor", cursor]).texts().last().unwrap(), "second");
        }

        agent.send_input(&tool("ask", json!({"question": "Which?"})));
        let question = expect_string(&self.receive_mail()["id"]);
        agent.wait_for_condition("asking");
        let answer = report("succeeded", "reported");
        self.project.expect_ok(&["orchestration", "reply", "--id", &question, "--body", &answer]);
        let mail = self.receive_mail();
        assert_eq!([&mail["type"], &mail["body"]], ["worker_done", "reported"]);
        agent.wait_for_condition("done");

        assert!(
            expect_string(&self.project.expect_ok(&["diff", &agent.id])["patch"])
                .contains("+changed")
        );
        self.project.expect_ok(&["pull", &agent.id, "--branch", "result"]);
        assert_eq!(self.project.git(&["show", "result:a.txt"]), "changed");

        let mut viewer = Viewer::open(&home.command(&["attach", &self.command.id]), 24, 80);
        viewer.wait_for_text("started");
        viewer.send_keys("keys\r");
        self.command.wait_for_exit();
        self.command.wait_for_text("got keys");
        assert_eq!(self.command.show()["exitCode"], 3);
        assert_eq!(self.receive_mail()["payload"]["outcome"], "failed");

        let member = self.lead.create("dev", json!({"node": self.on.name, "repo": self.name}));
        self.lead.send(&member, &member.report("from the member"));
        assert_eq!(self.lead.expect_reports(1), ["from the member"]);
        self.lead.expect_ok("archive_worker", member.id_parameters());

        assert_eq!(expect_array(&self.project.expect_ok(&["ls"])["workers"]).len(), 2);
        agent.stop();
        agent.wait_for_exit();
        agent.wait_for_screen("first");
        agent.send_input("SAY resumed");
        assert_eq!(agent.wait_for_answer("resumed").texts()[1], "first");
        let idle = home.start_agent(self.on, "pi", "SLEEP 600");
        assert_eq!(idle.stop()["state"], "stopped");
    }

    /// Waits for exactly one message in the repository's Run.
    #[track_caller]
    fn receive_mail(&self) -> serde_json::Value {
        let delivery =
            self.project.expect_ok(&["orchestration", "check", "--wait", "--timeout-ms", "60000"]);
        let mut messages = expect_array(&delivery["messages"]);
        assert_eq!(messages.len(), 1, "{delivery}");
        messages.remove(0)
    }
}

fn start_pair(home_binary: &Path, remote_binary: &Path) -> (Node, Node) {
    let environment = TestEnvironment::new();
    let home = start_node(&environment, "home", home_binary);
    let remote = start_node(&environment, "box", remote_binary);
    home.join(&remote);
    (home, remote)
}

/// Starts a node from its own copy of `binary`. Its workers find that copy first on their PATH.
fn start_node(environment: &Arc<TestEnvironment>, name: &str, binary: &Path) -> Node {
    let mut node = Node::new(environment, name);
    let directory = environment.root().join(format!("bin-{name}"));
    fs::create_dir(&directory).unwrap();
    node.launcher = vec![directory.join("orca").into()];
    install_binary(binary, &node);
    node.serve(&[]);
    node
}

fn upgrade_node(node: &Node) {
    install_binary(&get_new_binary(), node);
    node.restart(&[]);
}

/// Replaces the node's binary as an installer does, by a rename.
fn install_binary(binary: &Path, node: &Node) {
    let path = PathBuf::from(&node.launcher[0]);
    let temporary = path.with_extension("new");
    // A child process copies it: a file that this process had open for writing could be busy.
    assert!(Command::new("cp").args([binary, &temporary]).status().unwrap().success());
    fs::rename(temporary, path).unwrap();
}

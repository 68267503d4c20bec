//! Has a release write a fixture. The README.md of the fixture lists its content.

use std::io::{Read, Write};
use std::path::Path;
use std::{env, fs, io};

use orca_tests::git::Checkout;
use orca_tests::process::{kill_node_and_panes, list_panes, send_signal};
use orca_tests::script::{report, tool};
use orca_tests::team::{Agent, Client, Lead, Member};
use orca_tests::{Node, Worker, expect_array, expect_string, wait_for_value, wait_until};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::fixture::{Fixture, ROOT, get_fixture_directory, list_directory, write_json_lines};
use crate::get_old_binary;
use crate::recording::{Recording, mask_variable_values, wait_for_replies};

#[test]
#[ignore = "run through scripts/compat --write-fixture"]
fn write_fixture() {
    let destination = get_fixture_directory(&env::var("ORCA_TEST_FIXTURE").unwrap());
    for name in ["home", "box"] {
        let _may_not_exist = fs::remove_dir_all(destination.join(name));
    }
    let commands = write_state(&destination);

    let mut stages = record_replies(&destination, commands);
    for _ in 0..REPETITION_COUNT {
        let fixture = Fixture::restore(&destination, &get_old_binary());
        for (index, recordings) in stages.iter_mut().enumerate() {
            enter_stage(&fixture, index);
            for recording in recordings {
                let repeated = recording.run_command(&fixture);
                mask_variable_values(&mut recording.reply, &repeated);
            }
        }
        // Nothing may depend on how often it is read.
        wait_for_replies(&fixture, &stages[1]);
    }
    for (name, recordings) in ["offline", "online", "requests"].into_iter().zip(&stages) {
        write_json_lines(&destination.join(format!("replies-{name}.jsonl")), recordings);
    }
}

/// Commands from the time when the state was written, to be repeated after a restoration.
#[derive(Default)]
struct Commands {
    mutations: Vec<Recording>,
    cursor_reads: Vec<Recording>,
}

fn write_state(destination: &Path) -> Commands {
    let fixture = Fixture::create_empty(&get_old_binary());
    // Git would otherwise derive an identity from the host name, and copy its sample hooks.
    let git_config = "[user]\nname = Test\nemail = test@example.com\n[init]\ntemplateDir =\n";
    fs::write(fixture.home.environment.home().join(".gitconfig"), git_config).unwrap();
    let (home, remote) = (&fixture.home, &fixture.remote);
    let mut generator =
        Generator { fixture: &fixture, home, remote, commands: Commands::default() };
    let invite = generator.write_mesh();
    generator.write_tasks();
    generator.write_endings();
    generator.write_inputs();
    generator.write_mail();
    generator.write_worktrees();
    generator.write_teams();
    generator.write_lost_workers();
    generator.write_pending_work();
    fixture.save(destination);
    fs::write(destination.join("invite.txt"), invite + "\n").unwrap();
    generator.commands
}

struct Generator<'a> {
    fixture: &'a Fixture,
    home: &'a Node,
    remote: &'a Node,
    commands: Commands,
}

impl<'a> Generator<'a> {
    /// Returns an unused invite.
    fn write_mesh(&self) -> String {
        self.home.serve(&[]);
        self.remote.serve(&["--advertise", &self.remote.listen]);
        self.remote.join(self.home);
        let removed = self.home.environment.start_node("removed");
        removed.expect_ok(&["mesh", "join", &self.home.create_invite(&["--worker-only"])]);
        self.home.expect_ok(&["mesh", "remove", "removed"]);
        self.remote.wait_for_peers(&["home"]);
        self.home.create_invite(&["--worker-only"])
    }

    fn write_tasks(&mut self) {
        let run = self.mutate("run-create", "orchestration run-create --objective 'A Task graph'");
        self.create_run("An empty Run");
        self.mutate("run-use", &format!("orchestration run-use --id {}", find_id(&run, "run_")));
        let spec = "THINK planning\nRUN orca orchestration send --type heartbeat --phase testing\n\
            RUN orca orchestration send --subject Progress --body half --priority high --payload '{\"percent\":50}' --retry-request worker-send\n\
            RUN orca orchestration send --type worker_done --outcome succeeded --body built --files-modified a.txt,b.txt --report-path report.md\n\
            SAY finished: naïve 日本語 'quoted'";
        let first =
            expect_string(&self.home.run_orchestration(&["task-create", "--spec", spec])["taskId"]);
        let line = format!(
            "orchestration task-create --spec second --deps {first} --parent {first} \
             --task-title Title --display-name Name"
        );
        let second = expect_string(&self.mutate("task-create", &line)["taskId"]);
        self.home.run_orchestration(&[
            "task-create",
            "--spec",
            "third",
            "--deps",
            &format!("{first},{second}"),
        ]);
        let manual = expect_string(
            &self.home.run_orchestration(&["task-create", "--spec", "manual"])["taskId"],
        );
        let line =
            format!("orchestration task-update --id {manual} --status completed --result ok");
        self.mutate("task-update", &line);

        let line = format!(
            "start --task {first} --label succeeded --on box --worktree path:{ROOT}/work \
             --agent codex --model model-1 --effort high --permission-mode auto --trust \
             --timeout-ms 60000 -- --extra argument"
        );
        let worker = Worker::new(self.home, self.mutate("start-task", &line)).expect_ready();
        worker.wait_for_condition("done");
        self.mutate(
            "worker-release",
            &format!("orchestration worker-release --dispatch {}", worker.id),
        );

        let worker = self.start_agent("failed", self.home, "claude", &report("failed", "no luck"));
        worker.wait_for_condition("done");
        self.release(&worker);
        let line = format!("start --retry-of {} --label retried --command 'exit 4'", worker.id);
        Worker::new(self.home, self.mutate("start-retry", &line)).wait_for_exit();
    }

    fn write_endings(&mut self) {
        self.create_run("Each way to end");
        let line = "start --label exit-0 --command 'seq 5' --task-title Count";
        Worker::new(self.home, self.mutate("start-command", line)).wait_for_exit();
        let command = "printf 'one\\n\\033[31mtwo\\033[m\\n'; exit 3";
        self.home.start(self.remote, &["--label", "exit-3", "--command", command]).wait_for_exit();

        let worker = self.start_idle_agent("agent-exited", self.remote, "pi");
        worker.submit_prompt("/exit");
        worker.wait_for_exit();
        let worker = self.start_idle_agent("closed-on-node", self.remote, "claude");
        self.remote.expect_ok(&["terminal", "close", "--terminal", &worker.terminal()]);

        let worker = self.start_idle_agent("reassigned", self.remote, "claude");
        let line = format!(
            "start --terminal {} --label reused --timeout-ms 60000 'SAY next task'",
            worker.terminal()
        );
        let worker = Worker::new(self.home, self.mutate("start-reuse", &line));
        worker.wait_for_answer("next task");
        self.release(&worker);

        let worker = self.start_idle_agent("resumed", self.remote, "codex");
        self.record_cursor(&worker, "transcript");
        self.record_cursor(&worker, "terminal");
        self.release(&worker);
        worker.send_input("SAY resumed");
        worker.wait_for_answer("resumed");
        self.release(&worker);

        let worker = self.start_idle_agent("two-segments", self.home, "claude");
        worker.submit_prompt("/clear");
        worker.submit_prompt("SAY second session");
        worker.wait_for_answer("second session");
        self.release(&worker);
    }

    fn write_inputs(&mut self) {
        let run = self.create_run("Inputs");
        let worker = self.start_busy_agent("stopped", self.remote, "claude");
        self.record_cursor(&worker, "terminal");
        let id = &worker.id;
        self.mutate("send-interrupt", &format!("send {id} --interrupt 'SLEEP 900'"));
        worker.wait_for_screen("> SLEEP 900");
        let edited =
            find_id(&self.mutate("send-label", &format!("send stopped --run {run} a")), "input_");
        let cancelled = find_id(&self.mutate("send", &format!("send {id} b")), "input_");
        self.mutate("queue-edit", &format!("queue edit {id} {edited} 'edited text'"));
        self.mutate("queue-cancel", &format!("queue cancel {id} {cancelled}"));
        self.mutate("worker-stop", &format!("stop {id}"));

        let worker = self.start_agent("api-error", self.remote, "pi", "FAIL 500");
        worker.wait_for_condition("error");
        self.release(&worker);
        let worker = self.start_busy_agent("interrupted", self.home, "codex");
        worker.send(&["--text", "\x1b"]);
        worker.wait_for_condition("idle");
        self.release(&worker);

        let worker = self.start_agent("unresumable", self.remote, "claude", "SAY to be deleted");
        worker.wait_for_answer("to be deleted");
        self.release(&worker);
        fs::remove_file(self.home.environment.wait_for_transcript("to be deleted")).unwrap();
        self.home.run_json(&["send", &worker.id, "SAY never"]);
        wait_for_record(self.remote, &worker, "record ->> 'resume_failure' NOT NULL");
    }

    fn write_mail(&mut self) {
        let run = self.create_run("Mail");
        let ask = |question| tool("ask", json!({"question": question}));
        let worker = self.start_agent("answered", self.remote, "codex", &ask("Which port?"));
        let question = expect_string(&self.home.expect_one_mail()["id"]);
        self.mutate(
            "reply",
            &format!("orchestration reply --run {run} --id {question} --body 'SAY 8080'"),
        );
        worker.wait_for_answer("8080");
        self.mutate(
            "mail-worker",
            "orchestration send --to answered --subject Note --body 'SAY noted'",
        );
        worker.wait_for_answer("noted");
        self.mutate("mail-group", "orchestration send --to @all --body 'SAY to all'");
        worker.wait_for_answer("to all");
        self.release(&worker);
        self.home.run_orchestration(&["check"]);

        let spec = "RUN orca orchestration ask --question Colour?\nSAY took it";
        let worker = self.start_agent("answer-taken", self.remote, "claude", spec);
        let question = expect_string(&self.home.expect_one_mail()["id"]);
        self.home.run_orchestration(&["reply", "--id", &question, "--body", "blue"]);
        worker.wait_for_answer("took it");
        self.release(&worker);

        let worker = self.start_agent("asking", self.remote, "pi", &ask("Still open?"));
        worker.wait_for_condition("asking");
        self.release(&worker);
        let line = format!(
            "orchestration send --to run:{run} --type escalation --subject Unread --body text \
             --priority urgent --thread-id {question} --payload '{{\"key\":[1,null]}}'"
        );
        self.mutate("mail-run", &line);
    }

    fn write_worktrees(&mut self) {
        self.create_run("Worktrees");
        let library = Checkout::new(self.remote, "git/library");
        library.expect_ok(&["repo", "add"]);
        let project = Checkout::new(self.home, "git/project");
        project.write("sub/b.txt", "tracked\n");
        project.commit("second");
        project.expect_ok(&["repo", "add", "--name", "app"]);
        project.write("a.txt", "staged\n");
        project.git(&["add", "a.txt"]);
        project.write("untracked.txt", "untracked\n");

        // The Run of these workers is the one that is bound to the repository.
        let mut start = |label: &str, directory, flags: &str| {
            let line =
                format!("start --label {label} --agent pi --timeout-ms 60000 {flags} 'SAY ok'");
            let receipt = self.mutate_in(directory, &format!("start-{label}"), &line);
            let worker = Worker::new(project.node, receipt).expect_ready();
            worker.wait_for_condition("idle");
            let worktree = Checkout::of(project.node, &worker);
            worktree.write(&format!("{label}.txt"), "committed\n");
            worktree.commit(label);
            worktree.write("uncommitted.txt", label);
            (worker, worktree)
        };
        let (own, _) = start("own", "git/project/sub", "--worktree new-child --name feature");
        let (mirror, _) = start("mirror", "git/project", "--on box");
        let (large, worktree) = start("large", "git/project", "--on box --base mirror");
        let (registered, _) =
            start("registered", "git/project", "--on box --repo library --base-branch main");
        // More than one page of a diff.
        worktree.write("large.txt", format!("{}\n", "x".repeat(99)).repeat(2_600));
        for worker in [&own, &mirror, &large] {
            project.expect_ok(&["pull", &worker.id]);
        }
        Checkout::of(self.home, &mirror).write("not-pulled.txt", "only in the worktree\n");
        for worker in [&own, &mirror, &large, &registered] {
            project.expect_ok(&["diff", &worker.id]);
        }
        let cursor = expect_string(&project.expect_ok(&["diff", &large.id])["nextCursor"]);
        self.record_cursor_read(&["diff", &large.id, "--cursor", &cursor]);
        [&large, &mirror, &registered].into_iter().for_each(|worker| self.release(worker));
        own.stop();
    }

    fn write_teams(&mut self) {
        let settings = "team settings --soft-limit 7 --hard-limit 9 --confirm-minutes 2.5";
        self.home.expect_ok(&settings.split(' ').collect::<Vec<_>>());
        self.create_run("A team");
        let lead = Agent::lead(self.home, "claude", &[]);
        lead.expect_ok("start_team", json!({}));
        let spec = json!({"role": "reviewer", "model": "model-2", "effort": "low"});
        let idle = lead.create("idle", spec);
        let archived = lead.create("archived", json!({"agent": "claude"}));
        lead.send(&idle, &idle.report("reviewed"));
        lead.expect_reports(1);
        lead.send(&archived, "SAY answered");
        lead.expect_reports(2);
        lead.expect_ok("switch_focus", json!({"worker_id_or_label": "idle"}));
        idle.worker.wait_for_condition("idle");
        lead.expect_ok("idle_worker", idle.id_parameters());
        lead.expect_ok("archive_worker", archived.id_parameters());
        self.release(&lead.1);

        self.create_run("A lead without a first prompt");
        let lead = Agent::lead(self.home, "codex", &[]);
        let created =
            self.home.expect_ok(&["team", "create", "deferred", "--agent", "codex", "SAY later"]);
        let member = Member::new(self.home, created);
        member.worker.wait_for_condition("idle");
        member.worker.stop();
        lead.1.wait_for_agent_state("idle");

        self.create_run("A lead that ended before its first prompt");
        let lead = Agent::lead(self.home, "claude", &[]);
        let created =
            self.home.expect_ok(&["team", "create", "dropped", "--agent", "codex", "SAY never"]);
        let member = Member::new(self.home, created);
        member.worker.wait_for_condition("idle");
        member.worker.stop();
        lead.1.submit_prompt("/exit");
        lead.1.wait_for_exit();
        self.home.expect_ok(&["team", "settings", "--idle-minutes", "90"]);
    }

    /// Workers whose loss the release has already recorded.
    fn write_lost_workers(&mut self) {
        self.create_run("Lost in a power failure");
        let abandoned = self.start_busy_agent("abandoned", self.remote, "pi");
        let line = format!("orchestration worker-abandon --dispatch {}", abandoned.id);
        self.mutate("worker-abandon", &line);
        let lost = self.start_busy_agent("lost", self.remote, "codex");
        self.record_cursor(&lost, "transcript");
        let uncertain = self.start_with_unconfirmed_input("uncertain", AGENT_INDEX);
        kill_node_and_panes(self.remote);
        self.remote.serve(&[]);
        for worker in [abandoned, lost, uncertain] {
            wait_for_record(self.remote, &worker, "NOT live");
        }
    }

    /// What a power failure leaves for the next start. Each Run has one source of new mail, so the
    /// order of its mail is deterministic.
    fn write_pending_work(&mut self) {
        let (home, remote) = (self.home, self.remote);
        self.create_run("Pending in the Run home's outbox");
        let enqueued = self.start_idle_agent("outbox-enqueue", remote, "claude");
        let abandoned = self.start_idle_agent("outbox-abandon", remote, "pi");
        self.release(&enqueued);
        self.release(&abandoned);

        let client = Client::with_team(home);
        let create = |label| {
            let member = client.create(label, json!({"node": "box", "repo": "library"}));
            client.send(&member, &member.report(&format!("from {label}")));
            member.worker.wait_for_condition("idle");
            member
        };
        let (active, retired) = (create("active"), create("outbox-retire"));
        client.expect_ok("idle_worker", retired.id_parameters());
        for member in [&active, &retired] {
            home.expect_ok(&["diff", &member.worker.id]);
        }

        let dismissed_run = self.create_run("A team that has ended");
        let lead = Agent::lead(home, "pi", &[]);
        lead.expect_ok("start_team", json!({}));
        self.release(&lead.1);

        self.create_run("A turn in progress");
        let spec = "RUN orca orchestration send --type heartbeat --phase building\n\
            RUN fake-agent await never";
        let taken = self.start_agent("turn-taken", remote, "claude", spec);
        wait_for_record(remote, &taken, "record ->> '$.activity.tools[0]' LIKE '%never%'");
        taken.send_input("SAY queued before the failure");

        self.create_run("A turn that waits for a background command");
        // "1 shell still running" in base64.
        let spec = "RUN printf '\\033]7501;state=working:app=claude:msg=MSBzaGVsbCBzdGlsbCBydW5uaW5n\\033\\\\' > /dev/tty\nSLEEP 600";
        let held = self.start_agent("turn-ended", remote, "claude", spec);
        wait_for_record(remote, &held, "record ->> '$.queue.turn.stage.Ended.hold' NOT NULL");

        for (label, flag) in [("blocked", "--trust-dialog"), ("start-unknown", "--login-dialog")] {
            self.create_run(label);
            let flags =
                ["--label", label, "--agent", "codex", "--timeout-ms", "1000", "x", "--", flag];
            home.start(remote, &flags);
            home.expect_mail(1);
        }

        let start_gated = |label: &str, steps: &str| {
            self.create_run(label);
            let spec =
                format!("RUN fake-agent await {label}\n{steps}\nSAY sent {label}\nSLEEP 600");
            self.start_agent(label, remote, "codex", &spec)
        };
        let send = "RUN orca orchestration send --retry-request";
        let done = "--type worker_done --outcome succeeded";
        let steps =
            format!("{send} tell-1 --body first\n{send} tell-2 {done} --body 'from the outbox'");
        let told = start_gated("outbox-tell", &steps);
        // The first spool entry repeats a request that the node has recorded.
        let steps = format!(
            "{send} spool-1 --body once\nRUN touch recorded\nRUN fake-agent await node-is-down\n\
             {send} spool-1 --body once\n{}",
            report("succeeded", "from the spool")
        );
        start_gated("spool-post", &steps);
        let open_gate =
            |name: &str| fs::write(home.environment.work_directory().join(name), "").unwrap();
        open_gate("spool-post");
        wait_until("the request is recorded", || {
            home.environment.work_directory().join("recorded").exists()
        });

        self.create_run("An exit that only the pane host has recorded");
        let command = "fake-agent await node-is-down; echo last output; exit 5";
        home.start(remote, &["--label", "exit-unseen", "--command", command]).expect_ready();

        self.create_run("An input that has been typed");
        self.start_with_unconfirmed_input("turn-given", AGENT_INDEX);
        self.create_run("An input that is about to be typed");
        self.start_with_unconfirmed_input("turn-typing", HOST_INDEX);

        home.kill();
        open_gate("outbox-tell");
        wait_for_record(remote, &told, "record ->> 'reported'");
        home.environment.wait_for_transcript("\"text\":\"sent outbox-tell");
        remote.kill();
        open_gate("node-is-down");
        home.environment.wait_for_transcript("\"text\":\"sent spool-post");
        wait_until("the command's screen is saved", || {
            list_directory(&remote.home.join("screens")).iter().any(|path| {
                String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains("last output")
            })
        });
        kill_node_and_panes(remote);

        home.serve(&[]);
        self.mutate("send-offline", &format!("send {} 'SAY from the outbox'", enqueued.id));
        home.run_orchestration(&["worker-abandon", "--dispatch", &abandoned.id]);
        client.expect_ok("archive_worker", retired.id_parameters());
        // A lead is always local, so its Dismiss is pending only if the node fails between the
        // delivery and the deletion of the row. The trigger prolongs that state.
        let database = open_database(home);
        let trigger =
            "CREATE TRIGGER keep BEFORE DELETE ON outbox BEGIN SELECT RAISE(FAIL, ''); END";
        database.execute_batch(trigger).unwrap();
        home.expect_ok(&["team", "end", "--run", &dismissed_run]);
        self.spool_acknowledgement();
        kill_node_and_panes(home);
        database.execute_batch("DROP TRIGGER keep").unwrap();
    }

    /// Kills the Run home while `check` is blocked on its output, before it acknowledges the mail.
    fn spool_acknowledgement(&self) {
        self.create_run("An acknowledgement in the spool");
        self.home.run_orchestration(&["send", "--body", "printed but not acknowledged"]);
        let (mut reader, mut writer) = io::pipe().unwrap();
        writer.write_all(&[0; PIPE_CAPACITY]).unwrap();
        let mut check =
            self.home.command(&["orchestration", "check"]).stdout(writer).spawn().unwrap();
        wait_until("check is blocked on its output", || {
            fs::read_to_string(format!("/proc/{}/wchan", check.id()))
                .unwrap()
                .contains("pipe_write")
        });
        self.home.kill();
        reader.read_to_end(&mut Vec::new()).unwrap();
        assert!(check.wait().unwrap().success());
    }

    /// Suspends the agent or its pane host, and sends an input that it cannot confirm.
    fn start_with_unconfirmed_input(&self, label: &str, process_index: usize) -> Worker<'a> {
        let earlier_panes = list_panes(self.remote);
        let worker = self.start_idle_agent(label, self.remote, "claude");
        let pane = list_panes(self.remote).into_iter().find(|pane| !earlier_panes.contains(pane));
        assert!(send_signal("STOP", &pane.unwrap()[process_index]));
        let _sender = self.home.spawn_json_stream(&["send", &worker.id, "SAY unconfirmed"]);
        let stage = if process_index == HOST_INDEX { "Typing" } else { "Given" };
        let condition = format!("record ->> '$.queue.turn.stage.{stage}' NOT NULL");
        wait_for_record(self.remote, &worker, &condition);
        worker
    }

    fn start_busy_agent(&self, label: &str, on: &Node, agent: &str) -> Worker<'a> {
        let worker = self.start_agent(label, on, agent, "SAY working\nSLEEP 600");
        worker.wait_for_screen("still here");
        worker
    }

    fn start_idle_agent(&self, label: &str, on: &Node, agent: &str) -> Worker<'a> {
        let worker = self.start_agent(label, on, agent, &format!("SAY I am {label}"));
        worker.wait_for_condition("idle");
        worker
    }

    fn start_agent(&self, label: &str, on: &Node, agent: &str, spec: &str) -> Worker<'a> {
        self.home.start(on, &["--label", label, "--agent", agent, "--spec", spec]).expect_ready()
    }

    fn release(&self, worker: &Worker<'_>) {
        wait_until("the worker is released", || {
            self.home.run_orchestration(&["worker-release", "--dispatch", &worker.id])["state"]
                == "released"
        });
    }

    /// Creates a Run, which later commands use, and returns its id.
    fn create_run(&self, objective: &str) -> String {
        find_id(&self.home.run_orchestration(&["run-create", "--objective", objective]), "run_")
    }

    fn mutate(&mut self, request_id: &str, command_line: &str) -> Value {
        self.mutate_in("work", request_id, command_line)
    }

    /// Runs a command under `request_id`, keeps it for a replay, and returns its result.
    fn mutate_in(&mut self, directory: &str, request_id: &str, command_line: &str) -> Value {
        let parsed = shlex::split(command_line).unwrap();
        let mut args: Vec<&str> = parsed.iter().map(String::as_str).collect();
        let index = args.iter().position(|arg| *arg == "--").unwrap_or(args.len());
        args.splice(index..index, ["--retry-request", request_id]);
        let recording = Recording::record(self.fixture, "home", directory, &args);
        let reply = recording.reply.clone();
        assert_eq!(reply["ok"], true, "{command_line}: {reply}");
        self.commands.mutations.push(recording);
        reply["result"].clone()
    }

    fn record_cursor(&mut self, worker: &Worker<'_>, source: &str) {
        let cursor = worker.read(&["--source", source]).cursor();
        self.record_cursor_read(&["read", &worker.id, "--cursor", &cursor]);
    }

    fn record_cursor_read(&mut self, args: &[&str]) {
        self.commands.cursor_reads.push(Recording::record(self.fixture, "home", "work", args));
    }
}

/// Records the replies of the release in each of the stages of [`enter_stage`].
fn record_replies(source: &Path, commands: Commands) -> [Vec<Recording>; 3] {
    let fixture = Fixture::restore(source, &get_old_binary());
    let request_ids = fixture.get_nodes().map(|node| {
        let sql = "SELECT id FROM requests
            WHERE pending OR id NOT GLOB '*[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*'
            UNION SELECT min(id) FROM requests GROUP BY method";
        let database = open_database(node);
        let mut select = database.prepare(sql).unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect::<Vec<String>>()
    });
    let mut recorder = Recorder { fixture: &fixture, recordings: Vec::new() };
    enter_stage(&fixture, 0);
    recorder.record_runs();
    let offline = std::mem::take(&mut recorder.recordings);

    enter_stage(&fixture, 1);
    for worker in recorder.record_runs() {
        recorder.record_worker(&worker);
    }
    for (node, ids) in ["home", "box"].into_iter().zip(request_ids) {
        for line in ["mesh list", "repo list", "team settings", "terminal list"] {
            recorder.record_on(node, "work", line);
        }
        for id in ids {
            recorder.record_on(node, "work", &format!("orchestration request-show --request {id}"));
        }
    }
    let repeat = |recordings: Vec<Recording>| {
        let repeat_one = |old: Recording| Recording { reply: old.run_command(&fixture), ..old };
        recordings.into_iter().map(repeat_one).collect::<Vec<_>>()
    };
    recorder.recordings.extend(repeat(commands.cursor_reads));
    [offline, recorder.recordings, repeat(commands.mutations)]
}

/// Stage 0 has only the Run home running. Stage 1 has both nodes, with no work pending. Stage 2
/// replays the requests.
fn enter_stage(fixture: &Fixture, stage: usize) {
    let (node, condition) = match stage {
        0 => (&fixture.home, "peer IS NULL"),
        1 => (&fixture.remote, "TRUE"),
        _ => return,
    };
    node.serve(&[]);
    let sql = format!(
        "SELECT (SELECT count(*) FROM outbox WHERE {condition}) + count(*) FROM assignments WHERE live
         AND NOT (record ->> 'ending' IS NULL AND record ->> '$.queue.turn' IS NULL
                  AND record ->> '$.queue.waiting' = '[]' AND record ->> '$.pane.resumed')"
    );
    let is_idle = |node: &Node| open_database(node).query_row(&sql, [], |row| row.get(0)) == Ok(0);
    wait_until("no work is pending", || is_idle(&fixture.home) && is_idle(node));
}

struct Recorder<'a> {
    fixture: &'a Fixture,
    recordings: Vec<Recording>,
}

impl Recorder<'_> {
    /// Returns the workers of all Runs.
    fn record_runs(&mut self) -> Vec<Value> {
        for directory in ["work", "git/project"] {
            self.record_on("home", directory, "orchestration run-current");
        }
        let workers = expect_array(&self.record("ls --all")["workers"]);
        for run in expect_array(&self.record("orchestration run-list --limit 100")["runs"]) {
            let run = find_id(&run, "run_");
            self.record(&format!("orchestration task-list --run {run}"));
            self.record(&format!("orchestration inbox --limit 100 --run {run}"));
            let team = self.fixture.home.run_json(&["team", "ls", "--run", &run]);
            if team["result"]["workers"][0].is_object() {
                self.record(&format!("team ls --run {run}"));
                self.record(&format!("team models --run {run}"));
                for member in expect_array(&team["result"]["workers"]) {
                    self.record(&format!(
                        "team status {} --run {run}",
                        expect_string(&member["label"])
                    ));
                }
            }
        }
        workers
    }

    fn record_worker(&mut self, worker: &Value) {
        let id = expect_string(&worker["dispatchId"]);
        self.record(&format!("orchestration worker-show --dispatch {id}"));
        self.record(&format!("queue list --all {id}"));
        if expect_string(&worker["workspace"]).contains("/worktrees/") {
            self.record(&format!("diff {id}"));
        }
        // A worker that runs now was resumed by this restoration, and its cursors end with it.
        if worker["status"]["terminal"] == "running" {
            self.record(&format!("read {id} --from-start"));
            return;
        }
        let sources: &[&str] =
            if worker["agent"].is_null() { &["terminal"] } else { &["transcript", "terminal"] };
        for source in sources {
            let page = self.record(&format!("read {id} --source {source} --from-start --limit 1"));
            if let Some(cursor) = page["cursor"].as_str() {
                self.record(&format!("read {id} --cursor {cursor}"));
            }
        }
        if worker["label"] == "two-segments" {
            self.record(&format!("read {id} --segment 1"));
            let older =
                self.record(&format!("read {id} --limit 1"))["transcript"]["olderCursor"].take();
            self.record(&format!("read {id} --cursor {}", expect_string(&older)));
        }
    }

    fn record(&mut self, command_line: &str) -> Value {
        self.record_on("home", "work", command_line)
    }

    fn record_on(&mut self, node: &str, directory: &str, command_line: &str) -> Value {
        let args: Vec<_> = command_line.split(' ').collect();
        let recording = Recording::record(self.fixture, node, directory, &args);
        let result = recording.reply["result"].clone();
        self.recordings.push(recording);
        result
    }
}

/// Waits until the worker's row in `assignments` satisfies the SQL `condition`.
#[track_caller]
fn wait_for_record(node: &Node, worker: &Worker<'_>, condition: &str) {
    let sql = format!("SELECT 1 FROM assignments WHERE dispatch_id = ? AND {condition}");
    wait_for_value(condition, || {
        open_database(node).query_row(&sql, [&worker.id], |_| Ok(())).ok()
    });
}

fn open_database(node: &Node) -> Connection {
    Connection::open(node.home.join("orca.db")).unwrap()
}

/// Returns the first string in `result` that is an id with `prefix`.
fn find_id(result: &Value, prefix: &str) -> String {
    let json = result.to_string();
    let id = json.split('"').find(|part| part.starts_with(prefix) && part.contains('_'));
    id.unwrap_or_else(|| panic!("{json} has no {prefix} id")).to_owned()
}

/// How many more restorations are compared with the first, to find the values that vary.
const REPETITION_COUNT: usize = 3;
/// Indexes into an item of [`panes`].
const HOST_INDEX: usize = 0;
const AGENT_INDEX: usize = 1;
/// Linux's default, with 4 KiB pages.
const PIPE_CAPACITY: usize = 64 << 10;

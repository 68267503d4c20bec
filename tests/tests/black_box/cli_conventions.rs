//! Command-line conventions: suggestions, terminal output, signals and logs.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, Worker, expect_string, wait_for_value, wait_until};

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    let node = TestEnvironment::new().start_node("home");
    node.start(&node, &["--label", "parser", "--command", "true"]);
    let cases: [(&[&str], &str); 8] = [
        (&["stauts"], "'status'"),
        (&["mesh", "invit"], "'invite'"),
        (&["ls", "--alll"], "'--all'"),
        (&["ps"], "`orca ls`"),
        (&["start", "fix", "the", "tests"], "in quotes"),
        (&["check"], "`orca orchestration check`"),
        (&["release"], "`orca orchestration worker-release`"),
        (&["read", "parsre"], "Did you mean parser?"),
    ];
    for (args, suggestion) in cases {
        let message = expect_string(&node.run_json(args)["error"]["message"]);
        assert!(message.contains(suggestion), "{args:?}: {message}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let node = Node::new(&TestEnvironment::new(), "home");
    let complete = |line: &str| {
        let script = format!(
            "eval \"$(orca completions bash)\"; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _orca orca \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        let output = node
            .environment
            .configure_command(&mut Command::new("bash"))
            .args(["-c", &script])
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete("orca doc"), "doctor\n");
    assert_eq!(complete("orca orchestration worker-read --from"), "--from-start\n");
    assert_eq!(complete("orca start --agent c"), "codex claude\n");
    assert_eq!(complete("orca start --label ."), ".\n");
}

#[test]
fn help_and_the_version_come_as_json_too() {
    let node = Node::new(&TestEnvironment::new(), "home");
    assert_eq!(node.expect_ok(&["--version"])["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(
        node.expect_ok(&["read", "--help"])["help"],
        node.capture_stdout(&["read", "--help"])
    );
}

#[test]
fn a_table_fits_the_terminal_and_a_pipe_gets_whole_rows() {
    let node = TestEnvironment::new().start_node("home");
    let task = expect_string(
        &node.run_orchestration(&[
            "task-create",
            "--spec",
            "a task with a good many words in its name",
        ])["taskId"],
    );
    let args = ["orchestration", "task-list"];
    assert_eq!(node.capture_stdout(&args).lines().count(), 2);
    let screen = Viewer::open(&node.command(&args), 24, 60).wait_for_text("name");
    assert!(screen.contents().contains(&task) && (0..24).all(|row| !screen.row_wrapped(row)));
}

#[test]
fn a_wait_shows_progress_on_a_terminal_only() {
    let node = TestEnvironment::new().start_node("home");
    let worker = node.start_printing(&node, "<wait>");
    let piped =
        node.command(&["wait"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let viewer = Viewer::open(&node.command(&["wait"]), 24, 80);
    viewer.wait_for_text("Waiting for 1 worker(s)");
    worker.send(&["--enter"]);
    assert!(!viewer.wait_for_text("is done").contents().contains("Waiting"));
    assert_eq!(piped.wait_with_output().unwrap().stderr, b"");
}

#[test]
fn ctrl_c_leaves_a_start_whole_and_a_wait_undone() {
    let (home, other) = TestEnvironment::new().start_pair();
    let interrupt = |mut viewer: Viewer| {
        viewer.send_keys("\x03");
        assert_ne!(viewer.wait_for_exit(), 0);
    };
    let spawn = |args: &[&str]| Viewer::open(&home.command(args), 24, 80);
    let directory = format!("path:{}", other.environment.work_directory().display());
    let start = spawn(&[
        "start",
        "--on",
        "box",
        "--worktree",
        &directory,
        "--agent",
        "pi",
        "--timeout-ms",
        "60000",
        "SAY late",
        "--",
        "--login-dialog",
    ]);
    let listed = wait_for_value("the worker is listed", || {
        home.expect_ok(&["ls"])["workers"].get(0).cloned().filter(|it| it["terminal"].is_string())
    });
    interrupt(start);

    let waiter = wait_for_value("a check waits", || {
        let mut waiter = spawn(&["orchestration", "check", "--wait"]);
        let mut is_refused = false;
        wait_until("one of two waiters is refused", || {
            is_refused = home.run_json(&["orchestration", "check", "--wait", "--timeout-ms", "1"])
                ["error"]["code"]
                == "waiter_exists";
            is_refused || waiter.child.try_wait().unwrap().is_some()
        });
        is_refused.then_some(waiter)
    });
    interrupt(waiter);
    let worker = Worker::new(&home, listed);
    worker.wait_for_screen("Sign in");
    worker.send(&["--text", "x", "--enter"]);
    worker.wait_for_answer("late");
    assert_eq!(home.expect_one_mail()["body"], "late");
}

#[test]
fn a_user_with_no_rights_and_special_characters_in_home_can_work() {
    let environment = TestEnvironment::new();
    let (home, programs) =
        (environment.home().join("山田 太郎's"), environment.root().join("programs"));
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    // The build's own directory may be closed to another user.
    let prepare = "mkdir \"$1\" \"$2\" && cp -L bin/orca bin/claude \"$2\" && chmod -R a+rwX . ";
    assert!(
        Command::new("sh")
            .args(["-c", prepare, "sh"])
            .args([&home, &programs])
            .current_dir(environment.root())
            .status()
            .unwrap()
            .success()
    );
    let script = "trap 'orca shutdown --all' EXIT; set -e
        orca start --agent claude --label w 'SAY at home'; orca wait w; orca read w; orca doctor w; orca status
        git init -q app; cd app; echo cache > .gitignore
        orca start --label go --worktree new-child --command 'mkdir -p cache/x; chmod -R a-w cache'
        orca wait go; orca orchestration worker-release --dispatch go --json | grep removed.:true";
    let mut shell = Command::new("sh");
    environment
        .configure_command(&mut shell)
        .args(["-c", script])
        .current_dir(&home)
        .env("HOME", &home)
        .env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    fs::write(home.join(".profile"), format!("PATH={}:$PATH", programs.display())).unwrap();
    if is_root {
        shell.uid(NOBODY).gid(NOBODY);
    }
    let output = shell.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success()
            && printed.contains("\nat home\n")
            && printed.contains("山田 太郎's"),
        "{output:?}"
    );
}

#[test]
fn the_log_rotates_and_holds_no_prompt_token_or_invite() {
    let environment = TestEnvironment::new();
    let (home, other) = (environment.start_node("home"), Node::new(&environment, "box"));
    let log = other.home.join("node.log");
    fs::write(&log, vec![b'.'; (4 << 20) + 1]).unwrap();
    other.configure("listen = '127.0.0.1:0'\nname = 'box'");
    assert!(other.build_autostart_command(&["ls"]).output().unwrap().status.success());
    let code = other.create_invite(&[]);
    home.expect_ok(&["mesh", "join", &code]);
    environment.start_node("late").expect_error("invite_used", &["mesh", "join", &code]);
    home.configure("notify = 'false'");
    let worker = home.start_agent(
        &other,
        "codex",
        "RUN orca orchestration ask --timeout-ms 1 --question confidential\nSAY confidential",
    );
    worker.wait_for_answer("confidential");
    worker.send_input("FAIL 500\nSAY confidential");
    worker.stop();
    wait_until("the failed command is logged", || {
        fs::read_to_string(home.log_path()).unwrap().contains("notify")
    });

    assert!(other.home.join("node.log.old").exists());
    for log in [log, home.log_path()].map(|path| fs::read_to_string(path).unwrap()) {
        assert!(log.contains("a peer is connected") && log.len() < 10_000, "{log}");
        assert!(
            ["confidential", "dcap_", &code[code.len() - 20..]]
                .iter()
                .all(|secret| !log.contains(secret)),
            "{log}"
        );
    }
}

const NOBODY: u32 = 65_534;

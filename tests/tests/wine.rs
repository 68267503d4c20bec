//! The Windows build under Wine, paired with a Linux node. `scripts/test-wine` runs these.
#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::{env, fs};

use orca_tests::environment::get_binary_path;
use orca_tests::records::Recorder;
use orca_tests::worker::append;
use orca_tests::{Node, TestEnvironment, Worker, expect_string, wait_until};

fn get_windows_program(name: &str) -> PathBuf {
    Path::new(&env::var_os("ORCA_TEST_WINDOWS").expect("run this through scripts/test-wine"))
        .join(format!("{name}.exe"))
}

fn get_wine_prefix() -> PathBuf {
    env::var_os("WINEPREFIX").unwrap().into()
}

fn to_windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

/// A Windows node with the fake agent as `codex.exe`, and behind an npm shim as `claude.cmd`.
fn start_windows_node(environment: &Arc<TestEnvironment>) -> Node {
    let programs = environment.root().join("Program Files");
    fs::create_dir_all(programs.join("node_modules")).unwrap();
    for name in ["fake-agent.exe", "codex.exe", "node_modules/claude.exe"] {
        fs::copy(get_windows_program("fake-agent"), programs.join(name)).unwrap();
    }
    fs::write(
        programs.join("claude.cmd"),
        "@ECHO off\r\nSET dp0=%~dp0\r\n\"%dp0%\\node_modules\\claude.exe\"   %*\r\n",
    )
    .unwrap();
    let mut node = Node::new(environment, "windows");
    // Wine finds its server through TMPDIR.
    node.launcher = vec![
        "env".into(),
        "--unset=TMPDIR".into(),
        format!("WINEPATH={}", to_windows_path(&programs)).into(),
        "wine".into(),
        get_windows_program("orca-under-test").into(),
    ];
    node.serve(&[]);
    node
}

fn start_pair() -> (Node, Node) {
    let environment = TestEnvironment::new();
    let (linux, windows) = (environment.start_node("linux"), start_windows_node(&environment));
    linux.join(&windows);
    assert_eq!(linux.expect_ok(&["mesh", "list"])["nodes"][1]["os"], "windows");
    (linux, windows)
}

#[test]
#[ignore = "needs Wine"]
fn a_linux_home_reads_windows_workers_and_never_sees_their_transcripts_paths() {
    let (linux, windows) = start_pair();
    let environment = &linux.environment;
    let (work, store) =
        (environment.work_directory().join("my project"), environment.home().join("elsewhere"));
    fs::create_dir_all(&work).unwrap();
    fs::create_dir_all(&store).unwrap();
    // Wine finds \\SERVER\SHARE through a link.
    let server_name = format!("server{}", fastrand::u32(..));
    let server = get_wine_prefix().join("dosdevices/unc").join(&server_name);
    fs::create_dir_all(&server).unwrap();
    std::os::unix::fs::symlink(&store, server.join("share")).unwrap();

    let stores = [
        ("codex", format!("{}\\Session Logs", to_windows_path(&store))),
        ("claude", format!("\\\\{server_name}\\share\\Shared Logs")),
    ];
    for (agent, store) in stores {
        // None of this may pass through cmd.exe on its way to the agent.
        let prompt = format!(
            "SAY {agent} \"quoted\" & %PATH% ^ | 界 back\\\nRUN echo in-a-shell\nSAY {agent} finished"
        );
        let directory = format!("path:{}", to_windows_path(&work));
        let worker = linux
            .start(
                &windows,
                &[
                    "--agent",
                    agent,
                    "--worktree",
                    &directory,
                    "--spec",
                    &prompt,
                    "--",
                    "--store",
                    &store,
                ],
            )
            .expect_ready();
        let first = worker.wait_for_text(&format!("{agent} finished"));
        assert_eq!(
            (first.source(), &first.texts()[0], first.texts()[3].trim()),
            (("transcript", None), &prompt, "in-a-shell")
        );
        assert_eq!(expect_string(&worker.show()["workspace"]), to_windows_path(&work));
        worker.wait_for_agent_state("idle");

        let path = environment.wait_for_transcript(&format!("{agent} finished"));
        let quoted = format!("{store}\\{}", path.file_name().unwrap().display());
        let mut recorder = Recorder::new(agent, "s", 1);
        append(
            &path,
            recorder.assistant(&format!("{quoted} {quoted:?} {} stays", to_windows_path(&work))),
        );
        append(
            &path,
            (0..70).map(|number| recorder.assistant(&number.to_string())).collect::<String>(),
        );
        let page = worker.read_after(&first, &[]);
        assert_eq!(
            page.texts()[0],
            format!(
                "[transcript path removed] \"[transcript path removed]\" {} stays",
                to_windows_path(&work)
            )
        );
        windows.restart(&[]);
        assert_eq!(
            worker.drain(page, &[])[1..],
            (0..70).map(|number| number.to_string()).collect::<Vec<_>>()
        );

        worker.send(&["--text", "SAY typed", "--enter"]);
        worker.wait_for_text("typed");
        worker.wait_for_screen("typed");
        assert_eq!(worker.stop()["state"], "stopped");
        assert_eq!(worker.read(&[])["archived"], true);
    }
    fs::remove_dir_all(server).unwrap();
}

#[test]
#[ignore = "needs Wine"]
fn a_windows_home_reads_a_linux_worker_across_its_own_restart() {
    let (linux, windows) = start_pair();
    // Windows would take the backslash for a separator.
    let work = linux.environment.work_directory().join("a\\b c");
    fs::create_dir(&work).unwrap();
    let worker = windows
        .start(
            &linux,
            &[
                "--agent",
                "claude",
                "--spec",
                "SAY one",
                "--worktree",
                &format!("path:{}", work.display()),
            ],
        )
        .expect_ready();
    let page = worker.wait_for_answer("one");
    assert_eq!(expect_string(&worker.show()["workspace"]), work.display().to_string());
    windows.restart(&[]);
    worker.submit_prompt("SAY two");
    worker.wait_for_answer("two");
    assert_eq!(
        worker.read_after(&page, &[]).format_messages(),
        ["user: SAY two", "assistant: two"]
    );
}

#[test]
#[ignore = "needs Wine"]
fn windows_commands_run_in_cmd_and_stop_with_their_children() {
    let (linux, windows) = start_pair();
    let start = |command: &str| {
        Worker::new(
            &linux,
            linux.expect_ok(&[
                "start",
                "--on",
                "windows",
                "--worktree",
                &format!("path:{}", to_windows_path(&linux.environment.work_directory())),
                "--command",
                command,
            ]),
        )
    };
    let ended = start("echo \"a b\"& exit 7");
    assert_eq!(ended.wait_for_exit()["exitCode"], 7);
    ended.wait_for_text("\"a b\"");

    let name = format!("output-{}", fastrand::u32(..));
    fs::write(linux.environment.work_directory().join(&name), "waiting\n<wait>").unwrap();
    let running = start(&format!("fake-agent play {name}"));
    running.wait_for_text("waiting");
    let is_running = || {
        fs::read_dir("/proc").unwrap().flatten().any(|it| {
            fs::read(it.path().join("cmdline"))
                .is_ok_and(|line| String::from_utf8_lossy(&line).contains(&name))
        })
    };
    assert!(is_running());
    assert_eq!(running.stop()["state"], "stopped");
    wait_until("its processes are gone", || !is_running());
    windows.expect_error("runtime_already_running", &["serve"]);
}

#[test]
#[ignore = "needs Wine"]
fn the_physical_matrix_passes_in_both_directions() {
    let (linux, windows) = start_pair();
    let work = linux.environment.work_directory();
    let (linux_orca, windows_orca) = (
        linux.launcher[0].display().to_string(),
        to_windows_path(&get_windows_program("orca-under-test")),
    );
    fs::copy(
        get_windows_program("fake-agent"),
        get_wine_prefix().join("drive_c/windows/openclaude.exe"),
    )
    .unwrap();

    let directions = [
        (
            &linux,
            get_binary_path("matrix"),
            [linux_orca.clone(), windows_orca.clone(), "windows".into(), to_windows_path(&work)],
        ),
        (
            &windows,
            get_windows_program("matrix"),
            [windows_orca, linux_orca, "linux".into(), work.display().to_string()],
        ),
    ];
    for (home, matrix, [orca, peer_orca, peer, directory]) in directions {
        let mut runner = Node::new(&linux.environment, "runner");
        runner.launcher = [&home.launcher[..home.launcher.len() - 1], &[matrix.into()]].concat();
        let mut command = runner.command(&[
            "--orca",
            &orca,
            "--peer-orca",
            &peer_orca,
            "--peer",
            &peer,
            "--peer-folder",
            &directory,
            "--agent",
            "openclaude",
        ]);
        // Under Wine a detached node keeps its starter's standard error open, so no pipe is used.
        let status = command
            .env("ORCA_HOME", &home.home)
            .env_remove("ORCA_NO_AUTOSTART")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
        runner.launcher.clone_from(&linux.launcher);
        let record = fs::read_to_string(work.join("orca-matrix.md")).unwrap();
        assert!(
            status.success() && record.matches("| passed |").count() == 10,
            "{}",
            &record[..record.len().min(3_000)]
        );
    }
}

/// Wine's scheduler registers a task, but never runs one.
#[test]
#[ignore = "needs Wine"]
fn what_the_logon_task_runs_takes_over_from_the_node_and_keeps_its_panes() {
    let windows = start_windows_node(&TestEnvironment::new());
    let before = windows.pid();
    let placement = format!("path:{}", to_windows_path(&windows.environment.work_directory()));
    let worker =
        windows.start(&windows, &["--worktree", &placement, "--command", "fake-agent await never"]);
    let mut task = windows.command(&["service", "run", &to_windows_path(&windows.home)]);
    assert!(task.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    assert_ne!(windows.pid(), before);
    assert_eq!(worker.show()["status"]["terminal"], "running");
}

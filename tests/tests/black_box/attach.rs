//! `orca attach`, in a terminal of the test's own.
#![cfg(unix)]

use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, Worker, wait_until};
use vt100::{Color, MouseProtocolMode};

use crate::{open_gate, send_signal, test_local_and_remote};

test_local_and_remote!(
    a_viewer_gets_the_screen_and_the_program_its_keys,
    the_pane_has_the_size_of_the_last_viewer_that_may_type,
    the_terminal_is_restored_on_every_way_out,
    a_viewer_reconnects_after_a_restart,
    a_stalled_viewer_holds_nothing_up,
);

fn attach(home: &Node, worker: &Worker<'_>, flags: &[&str], (rows, columns): (u16, u16)) -> Viewer {
    Viewer::open(&home.command(&[&["attach", &worker.id], flags].concat()), rows, columns)
}

fn start_shell<'a>(home: &'a Node, on: &Node, script: &str) -> Worker<'a> {
    home.start(on, &["--command", script]).expect_ready()
}

/// Turns on the mouse and bracketed paste, says `ready` in red, and shows what is typed.
const ECHO: &str =
    r"stty raw -echo; printf '\033[?1002h\033[?1006h\033[?2004h\033[31mready\033[m '; cat -v";

fn a_viewer_gets_the_screen_and_the_program_its_keys(home: &Node, on: &Node) {
    let worker = start_shell(home, on, ECHO);
    worker.wait_for_screen("ready");
    let (mut viewer, mut watcher) =
        (attach(home, &worker, &[], (24, 80)), attach(home, &worker, &["--read-only"], (10, 70)));
    let screen = viewer.wait_for_text("ready");
    assert_eq!(
        (
            screen.cell(0, 0).unwrap().fgcolor(),
            screen.mouse_protocol_mode(),
            screen.bracketed_paste()
        ),
        (Color::Idx(1), MouseProtocolMode::ButtonMotion, true)
    );
    watcher.wait_for_text("ready");
    watcher.send_keys("unheard");
    viewer.send_keys("\x03\x1b[<0;3;4M\x1b[200~a\x1db\x1b[201~");
    for viewer in [&viewer, &watcher] {
        viewer.wait_for_text("ready ^C^[[<0;3;4M^[[200~a^]b^[[201~");
    }
    watcher.send_keys("\x1d");
    assert_eq!(watcher.wait_for_exit(), 0);
    assert!(!worker.read(&[]).texts().concat().contains("unheard"));
}

fn the_pane_has_the_size_of_the_last_viewer_that_may_type(home: &Node, on: &Node) {
    let line = "x".repeat(110);
    let worker = start_shell(
        home,
        on,
        &format!(
            "echo {line}; trap 'echo size $(stty size)' WINCH; echo set; while :; do sleep 0.05; done"
        ),
    );
    worker.wait_for_text("set");
    let mut first = attach(home, &worker, &[], (24, 80));
    first.wait_for_text("size 24 80");
    first.resize(30, 100);
    first.wait_for_text("size 30 100");
    let watcher = attach(home, &worker, &["--read-only"], (20, 60));
    watcher.wait_for_text("size 30 100");
    drop(attach(home, &worker, &[], (50, 150)).wait_for_text("size 50 150"));
    wait_until("the first viewer leads again", || {
        worker.read(&[]).texts().last().is_some_and(|it| it == "size 30 100")
    });
    first.send_keys("\x1d");
    let page = worker.wait_for_text("size 40 120");
    assert!(page.texts()[0] == line && !page.texts().contains(&"size 20 60".to_owned()));
}

fn the_terminal_is_restored_on_every_way_out(home: &Node, on: &Node) {
    let worker = start_shell(home, on, ECHO);
    for exit_method in ["key", "TERM", "HUP", "INT", "QUIT", "exit"] {
        let command = home.command(&[]);
        let script = "stty -g > before; orca attach $0 --detach-key a < /dev/tty & echo $! > pid; wait; stty -g > after; echo over";
        let mut wrapped = std::process::Command::new("/bin/sh");
        wrapped.args(["-c", script, &worker.id]).current_dir(home.environment.work_directory());
        wrapped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut viewer = Viewer::open(&wrapped, 24, 80);
        viewer.wait_for_text("ready");
        let read = |name: &str| {
            std::fs::read_to_string(home.environment.work_directory().join(name)).unwrap()
        };
        match exit_method {
            "key" => viewer.send_keys("\x01"),
            "exit" => drop(worker.stop()),
            name => assert!(send_signal(name, read("pid").trim())),
        }
        let screen = viewer.wait_for_text("over");
        assert!(
            screen.contents().contains(if exit_method == "exit" {
                "has exited"
            } else {
                "Detached"
            }),
            "{exit_method}"
        );
        assert_eq!(
            (
                screen.alternate_screen(),
                screen.mouse_protocol_mode(),
                screen.bracketed_paste(),
                read("after")
            ),
            (false, MouseProtocolMode::None, false, read("before"))
        );
    }
    home.expect_error("invalid_argument", &["attach", &worker.id]);
}

fn a_viewer_reconnects_after_a_restart(home: &Node, on: &Node) {
    let worker = start_shell(home, on, ECHO);
    let mut viewer = attach(home, &worker, &[], (24, 80));
    viewer.wait_for_text("ready");
    home.kill();
    viewer.wait_for_text("Reconnecting");
    home.serve(&[]);
    viewer.wait_for_text("ready");
    on.restart(&[]);
    worker.send(&["--text", "meanwhile "]);
    viewer.wait_for_text("ready meanwhile");
    viewer.send_keys("typed");
    viewer.wait_for_text("ready meanwhile typed");

    // More than the viewer would keep for a node that is there.
    home.kill();
    viewer.wait_for_text("Reconnecting");
    viewer.send_keys(&("x".repeat(5 << 20) + "\x1d"));
    assert_eq!(viewer.wait_for_exit(), 0);
    home.serve(&[]);
}

fn a_stalled_viewer_holds_nothing_up(home: &Node, on: &Node) {
    let worker = start_shell(
        home,
        on,
        "trap 'echo seen' WINCH; while [ ! -e go ]; do sleep 0.05; done; seq 300000; echo the end; cat",
    );
    let viewer = Viewer::open_without_reading(&home.command(&["attach", &worker.id]), 50, 200);
    worker.wait_for_text("seen");
    open_gate(on, "go");
    worker.wait_for_text("the end");
    viewer.start_reading();
    viewer.wait_for_text("300000\nthe end");
}

#[test]
fn a_nodes_own_user_attaches_by_handle_and_another_member_by_environment() {
    let (home, other) = TestEnvironment::new().start_pair();
    let worker = start_shell(&home, &other, ECHO);
    Viewer::open(&other.command(&["attach", &worker.terminal()]), 24, 80).wait_for_text("ready");
    Viewer::open(&other.command(&["attach", &worker.id, "--environment", &home.name]), 24, 80)
        .wait_for_text("ready");
}

//! `orca service`. `scripts/test-service` runs the ignored test under a systemd of its own.

use std::fs;
use std::path::PathBuf;

use orca_tests::{Node, TestEnvironment, expect_string, wait_for_value, wait_until};

use crate::send_signal;

#[test]
fn an_install_that_systemd_refuses_leaves_nothing() {
    let node = Node::new(&TestEnvironment::new(), "home");
    node.environment.install_script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let error = node.expect_error("runtime_error", &["service", "install"]);
    assert!(expect_string(&error["message"]).contains("Failed to connect to bus"));
    let status = node.expect_ok(&["service", "status"]);
    assert!(
        status["installed"] == false && !PathBuf::from(expect_string(&status["file"])).exists()
    );
    assert_eq!(node.expect_ok(&["service", "uninstall"])["wasInstalled"], false);
}

#[test]
#[ignore = "needs scripts/test-service"]
fn under_systemd_panes_outlive_every_restart_and_get_a_login_path() {
    let environment = TestEnvironment::new();
    let (home, mut node) = (environment.start_node("home"), Node::new(&environment, "box"));
    node.home = node.home.join("家 \"100%\" $HOME");
    let runtime = environment.root().join("runtime");
    fs::create_dir(&runtime).unwrap();
    environment.install_script("loginctl", "echo \"$@\" > \"$HOME/loginctl\"");
    environment.install_script(
        "systemctl",
        &format!("XDG_RUNTIME_DIR={} exec /bin/systemctl \"$@\"", runtime.display()),
    );
    let systemctl = |args: &[&str]| {
        environment
            .configure_command(&mut std::process::Command::new(
                environment.program_path("systemctl"),
            ))
            .arg("--user")
            .args(args)
            .output()
            .unwrap()
            .status
            .success()
    };
    let mut manager = std::process::Command::new("/lib/systemd/systemd");
    environment
        .configure_command(&mut manager)
        .arg("--user")
        .env("XDG_RUNTIME_DIR", &runtime)
        .env("PATH", "/usr/bin:/bin");
    let mut manager = manager.spawn().unwrap();
    wait_until("systemd answers", || systemctl(&["daemon-reload"]));

    node.serve(&[]);
    home.join(&node);
    let earlier = home.start_printing(&node, "from before the service\n<wait>");
    let installed = node.expect_ok(&["service", "install"]);
    assert!(
        installed["running"] == true
            && fs::read_to_string(environment.home().join("loginctl"))
                .unwrap()
                .contains("enable-linger")
    );
    let (unit, worker) =
        (expect_string(&installed["name"]), home.start_agent(&node, "claude", "SAY first"));
    worker.wait_for_answer("first");

    let restarts: [&dyn Fn(u32); 4] = [
        &|_| assert!(systemctl(&["restart", &unit])),
        &|pid| assert!(send_signal("KILL", pid)),
        &|_| drop(node.expect_ok(&["service", "install"])),
        &|_| {
            node.expect_ok(&["shutdown"]);
            wait_until("the unit is inactive", || !systemctl(&["is-active", &unit]));
            assert!(node.build_autostart_command(&["ls"]).output().unwrap().status.success());
        },
    ];
    for (round, restart) in restarts.iter().enumerate() {
        let before = node.pid();
        restart(before);
        wait_for_value("the service runs a new node", || {
            node.expect_ok(&["service", "status"])["pid"]
                .as_u64()
                .filter(|pid| *pid != u64::from(before))
        });
        home.wait_for_peers(&["box"]);
        worker.send_input(&format!("SAY round {round}"));
        worker.wait_for_answer(&format!("round {round}"));
        assert_eq!(worker.show()["terminal"], worker.terminal());
        assert_eq!(crate::list_panes(&node).len(), 2);
    }
    let panes = crate::list_panes(&node);
    assert_eq!(node.expect_ok(&["service", "uninstall"])["wasInstalled"], true);
    node.expect_error("runtime_unavailable", &["status"]);
    assert!(!systemctl(&["is-enabled", &unit]) && crate::list_panes(&node) == panes);
    node.restart(&[]);
    earlier.wait_for_text("from before the service");
    assert!(systemctl(&["exit"]) && manager.wait().unwrap().success());
}

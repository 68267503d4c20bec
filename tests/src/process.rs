//! Finds and signals the processes that a test has started.

use std::process::Command;

pub fn send_signal(name: &str, pid: impl ToString) -> bool {
    let kill =
        Command::new("sh").args(["-c", &format!("kill -{name} {}", pid.to_string())]).output();
    kill.unwrap().status.success()
}

/// A zombie has ended, even if nothing has reaped it.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

/// Kills the node, its pane hosts and their programs, none of which gets to record anything.
#[cfg(target_os = "linux")]
pub fn kill_node_and_panes(node: &crate::Node) {
    node.kill();
    let pids = list_panes(node).concat();
    assert!(!pids.is_empty());
    pids.iter().for_each(|pid| _ = send_signal("KILL", pid));
    crate::wait_until("the panes are gone", || !pids.iter().any(|pid| is_running(pid)));
}

/// The pids of each of the node's pane hosts and its program.
#[cfg(target_os = "linux")]
pub fn list_panes(node: &crate::Node) -> Vec<[String; 2]> {
    let listed = Command::new("ps").args(["-A", "-ww", "-o", "pid=,ppid=,args="]).output().unwrap();
    let listed = String::from_utf8_lossy(&listed.stdout).into_owned();
    let rows: Vec<Vec<&str>> =
        listed.lines().map(|line| line.split_whitespace().collect()).collect();
    let directory = |pid: &str| std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
    let is_host = |pid: &str| {
        rows.iter().any(|row| row[0] == pid && row.last() == Some(&"pane-host"))
            && directory(pid).starts_with(&node.home)
    };
    rows.iter()
        .filter(|row| is_host(row[1]))
        .map(|row| [row[1], row[0]].map(str::to_owned))
        .collect()
}

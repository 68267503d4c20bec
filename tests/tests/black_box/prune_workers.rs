//! What `orca prune` does on a worker's node.
#![cfg(unix)]

use std::fs;

use orca_tests::git::Checkout;
use orca_tests::team::{Client, Lead, Member};
use orca_tests::{Node, TestEnvironment, expect_string, wait_until};
use serde_json::json;

#[test]
fn a_stopped_member_is_kept_until_it_is_archived() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::with_team(&home);
    let member = create_member(&lead, &home);
    member.worker.stop();
    expect_only_a_command_is_pruned(&home, &home);
    lead.send(&member, "SAY still here");
    member.worker.wait_for_answer("still here");
    lead.expect_reports(1);
    lead.expect_ok("archive_worker", member.id_parameters());
    wait_until("the archived member is pruned", || prune_workers(&home) == 1);
}

#[test]
fn a_member_that_failed_is_pruned_once_it_is_archived() {
    let (home, other) = TestEnvironment::new().start_pair();
    let lead = start_team(&home, &Checkout::new(&home, "app"));
    let member = create_member(&lead, &other);
    member.worker.submit_prompt("/exit");
    member.worker.wait_for_exit();
    assert_eq!(member.worker.read(&[]).0["status"]["worker"], "failed");
    expect_only_a_command_is_pruned(&home, &other);
    lead.expect_ok("archive_worker", member.id_parameters());
    wait_until("the archived member is pruned", || prune_workers(&other) == 1);
}

#[test]
fn a_prune_that_waits_for_git_blocks_no_stop() {
    let environment = TestEnvironment::new();
    let node = environment.start_node("home");
    let checkout = Checkout::new(&node, "app");
    let started = checkout.expect_ok(&["start", "--worktree", "new-child", "--command", "true"]);
    let released = expect_string(&started["dispatchId"]);
    checkout.expect_ok(&["wait", &released]);
    checkout.expect_ok(&["orchestration", "check", "--wait"]);
    node.run_orchestration(&["worker-release", "--dispatch", &released]);
    let running = node.start_printing(&node, "<wait>");

    // This git runs for as long as the marker file exists.
    let marker = environment.root().join("git-is-running");
    let script = format!(": > {0}; while [ -e {0} ]; do sleep 0.02; done", marker.display());
    environment.install_script("git", &script);
    std::thread::scope(|scope| {
        scope.spawn(|| wait_until("the worker is pruned", || prune_workers(&node) == 1));
        wait_until("prune runs git", || marker.exists());
        let stop = scope.spawn(|| running.stop());
        let _unblock_git = RemoveOnDrop(&marker);
        wait_until("the stop has returned", || stop.is_finished());
    });
}

struct RemoveOnDrop<'a>(&'a std::path::Path);

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.0);
    }
}

/// The lead works in a repository, so that it can create members on another node.
fn start_team<'a>(home: &'a Node, checkout: &Checkout<'_>) -> Client<'a> {
    let lead = Client::of(home, checkout.command(&["mcp", "--lead", "editor"]));
    lead.expect_ok("start_team", json!({}));
    lead
}

fn create_member<'a>(lead: &'a Client<'_>, node: &Node) -> Member<'a> {
    let member = lead.create("dev", json!({"node": node.name}));
    member.worker.wait_for_agent_state("idle");
    member
}

/// Runs a command on `node`, and checks that prune deletes it and nothing else. By then, the node
/// has also unloaded any worker that ended before the command.
fn expect_only_a_command_is_pruned(home: &Node, node: &Node) {
    home.start_printing(node, "a line\n").wait_for_exit();
    home.expect_one_mail();
    let mut pruned_count = 0;
    wait_until("the command is pruned", || {
        pruned_count += prune_workers(node);
        pruned_count > 0
    });
    assert_eq!(pruned_count, 1);
}

fn prune_workers(node: &Node) -> u64 {
    node.expect_ok(&["prune", "--days", "0"])["workers"].as_u64().unwrap()
}

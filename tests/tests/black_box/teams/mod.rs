//! Teams. `with_agents` also runs against the real agents.
#![cfg(unix)]

mod access;
mod creating;
mod messages;
mod resuming;
mod sdk;
mod team_cli;
mod top;
mod with_agents;

use orca_tests::Node;
use serde_json::{Value, json};

/// The spec's fields for a worker on `on`, from a repository that is registered there.
pub fn build_placement_spec(home: &Node, on: &Node) -> Value {
    if home.name == on.name {
        return json!({});
    }
    if !on.environment.root().join("shared").exists() {
        orca_tests::git::Checkout::new(on, "shared").expect_ok(&["repo", "add"]);
    }
    json!({"node": on.name, "repo": "shared"})
}

/// Returns a script step that blocks the turn, in any directory, until [`crate::open_gate`].
fn gate_step(node: &Node, name: &str) -> String {
    crate::gate_step(node.environment.work_directory().join(name).to_str().unwrap())
}

/// Gives the user's answer to the next request for full access.
fn answer_confirmation(node: &Node, keys: &str) {
    let mut user = orca_tests::viewer::Viewer::open(&node.command(&["team", "confirm"]), 24, 400);
    user.wait_for_text("[y/N]");
    user.send_keys(keys);
    assert_eq!(user.wait_for_exit(), 0);
}

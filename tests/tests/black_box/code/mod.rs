//! Transfer of code to a worker and back.
#![cfg(unix)]

mod results;
mod round_trips;
mod starts;

use orca_tests::{expect_array, expect_string};
use serde_json::Value;

fn list_changes(page: &Value) -> Vec<String> {
    expect_array(&page["files"])
        .iter()
        .map(|file| format!("{} {}", expect_string(&file["status"]), expect_string(&file["path"])))
        .collect()
}

const CHILD: [&str; 2] = ["--worktree", "new-child"];

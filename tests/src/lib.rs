//! What the black-box tests and the benchmarks share: scratch machines that run the real binary.

pub mod environment;
pub mod git;
pub mod mcp;
pub mod node;
pub mod peer;
#[cfg(unix)]
pub mod process;
pub mod real_agents;
pub mod records;
pub mod script;
pub mod team;
pub mod tmux;
pub mod viewer;
pub mod worker;

use std::time::{Duration, Instant};

pub use environment::TestEnvironment;
pub use node::Node;
pub use worker::{Page, Worker};

/// Polls `condition` until it returns a value. Panics with `description` after [`DEADLINE`].
#[track_caller]
pub fn wait_for_value<T>(description: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for_value(description, || condition().then_some(()));
}

/// Returns `value` as a string. Panics if it has another type.
#[track_caller]
pub fn expect_string(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// Returns the items of `value`. Panics if it is not an array.
#[track_caller]
pub fn expect_array(value: &serde_json::Value) -> Vec<serde_json::Value> {
    value.as_array().unwrap_or_else(|| panic!("{value} is not an array")).clone()
}

pub const DEADLINE: Duration = Duration::from_secs(60);

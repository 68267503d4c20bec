//! The `orca` binary: a command line, a node, a pane host or an agent's hook, by its arguments.
//!
//! This library exists for the binary and its tests. It is not a stable interface.

mod agents;
mod client;
mod config;
mod daemon;
mod frontend;
mod git;
pub mod mesh;
mod outbox;
mod pane;
mod platform;
pub mod rpc;
mod run_home;
mod service;
mod store;
mod tools;
mod util;
mod worker;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    // These run often or unattended, and must not pay for the command line's parser or fail in it.
    match arguments.get(1).and_then(|word| word.to_str()) {
        Some(agents::HOOK_VERB) => agents::hook::main(&arguments[2..]),
        Some(pane::HOST_VERB) => pane::host_main(),
        Some(platform::HELPER_VERB) => platform::helper_main(&arguments[2..]),
        _ => frontend::cli::main(arguments),
    }
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

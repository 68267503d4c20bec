//! Panes. Each has its own detached host process, which holds the PTY, the emulated screen and the
//! agent's events, so that it outlives the node.

mod client;
mod events;
mod history;
mod host;
mod listing;
mod process;
mod queries;
mod scanner;
mod terminal;

pub use client::{PaneClient, open, read_archive, write_archive};
pub use listing::Listing;
pub use process::main as host_main;

/// The maximum height of a pane.
const MAX_ROWS: u16 = 200;
pub const HOST_VERB: &str = "pane-host";
/// Holds the pane host's endpoint, for hooks that are configured globally instead of per pane.
pub const ENDPOINT_VARIABLE: &str = "ORCA_PANE";

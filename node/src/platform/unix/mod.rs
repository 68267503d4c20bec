//! Linux and macOS.

mod ipc;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod markers;
mod shell;
mod spawn;
mod streams;
mod terminal;

pub use ipc::*;
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use markers::PaneMarkers;
pub use shell::*;
pub use spawn::*;
pub use streams::*;
pub use terminal::*;

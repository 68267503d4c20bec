//! Everything that differs between Linux, macOS and Windows, and the only unsafe code.
#![allow(unsafe_code)]

mod npm_shim;
mod tree;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use orca_protocol::ids::ProcessId;
use orca_protocol::methods::caller::Environment;

pub use tree::{ProcessTree, ancestors, iterate_lineage};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// A running process.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: ProcessId,
    pub parent: u32,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Force {
    /// Lets the process clean up, if the OS supports that.
    Terminate,
    Kill,
}

/// Returns the path of this executable. After an upgrade it names the new binary, so Linux's `
/// (deleted)` suffix is removed.
pub fn get_executable_path() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(replaced.map_or_else(|| dunce::simplified(&path).to_owned(), PathBuf::from))
}

pub fn is_running(id: ProcessId) -> bool {
    process(id.pid).is_some_and(|process| process.id == id)
}

pub fn get_variable<'a>(environment: &'a Environment, expected: &str) -> Option<&'a OsStr> {
    environment
        .iter()
        .find(|(name, _)| is_variable_name(name, expected))
        .map(|(_, value)| value.as_os_str())
}

pub fn is_variable_name(name: &OsStr, expected: &str) -> bool {
    name == expected || (cfg!(windows) && name.eq_ignore_ascii_case(expected))
}

/// The hidden subcommand that runs `helper_main`.
pub const HELPER_VERB: &str = "platform-helper";
/// Set in a pane and inherited by all its descendants.
pub const PANE_VARIABLE: &str = "ORCA_PANE_ID";

//! Requests that must not be lost while no node runs: reports, and acknowledgements of mail. A
//! starting node takes them before anything else.

use std::fs;
use std::io;
use std::path::PathBuf;

use orca_protocol::frame::Frame;

use crate::config::paths::Layout;
use crate::util::fs::write_atomically;
use crate::util::random;

pub fn write_request(layout: &Layout, request: &Frame) -> io::Result<PathBuf> {
    let now = jiff::Timestamp::now().as_nanosecond();
    let path = layout.spool_directory().join(format!("{now:024}-{:016x}", random::generate_u64()));
    write_atomically(&path, request.as_bytes()).map(|()| path)
}

/// Oldest first.
pub fn list_requests(layout: &Layout) -> Vec<(PathBuf, Frame)> {
    let entries = layout.spool_directory().read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let read = |path: PathBuf| Some((path.clone(), fs::read(path).ok()?.try_into().ok()?));
    paths.into_iter().filter_map(read).collect()
}

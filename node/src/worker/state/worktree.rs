//! The description of a worker's own worktree. `workspace` does the I/O.

use std::path::PathBuf;

use orca_protocol::methods::code::Snapshot;

#[derive(Clone, Debug, PartialEq)]
pub struct Worktree {
    /// The name of its directory and of its refs.
    pub name: String,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The worker's working directory, relative to `root`.
    pub subdirectory: String,
    /// A branch that the user named. It is kept when the worktree is removed.
    pub branch: Option<String>,
    pub start: Snapshot,
    /// True if a program may have run in it, and it has not been removed since.
    pub is_in_use: bool,
}

impl Worktree {
    pub fn get_working_directory(&self) -> PathBuf {
        self.root.join(&self.subdirectory).components().collect()
    }

    /// `kind` is `start`, `result`, `head` or `pulled`. These refs outlast the worktree.
    pub fn get_ref_name(&self, kind: &str) -> String {
        format!("refs/orca/{}/{kind}", self.name)
    }
}

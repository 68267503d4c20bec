//! Turns a snapshot back into a working tree.

use std::fs;
use std::path::Path;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::code::Snapshot;

use super::Repository;

/// Populates an empty worktree: its index from `snapshot.index`, and its files from
/// `snapshot.work`.
pub async fn check_out(repository: &Repository, snapshot: &Snapshot, scratch: &Path) -> Result<()> {
    let (git, work) = (&repository.git, snapshot.work.as_str());
    let staged = snapshot.index.as_ref().or(snapshot.head.as_ref()).map(|commit| commit.as_str());
    let fill = ["read-tree", "--reset", "-u", "--no-recurse-submodules", staged.unwrap_or(work)];
    if staged == Some(work) {
        return git.run(&fill).await.map(drop);
    }
    let directory = tempfile::tempdir_in(scratch)
        .map_err(|error| Error::runtime("make a second index", error))?;
    let temporary_index =
        git.clone().with_variable("GIT_INDEX_FILE", directory.path().join("index"));
    let Some(staged) = staged else { return temporary_index.run(&fill).await.map(drop) };

    // Apply the differences through a temporary index. Rewriting the real one would make git
    // read back every file that it has just written.
    let (read, compare) = (
        ["read-tree", work],
        ["diff-tree", "-r", "-z", "--no-renames", "--name-status", staged, work],
    );
    let (filled, read, changes) =
        tokio::join!(git.run(&fill), temporary_index.run(&read), git.run_with_input(&compare, b""));
    let changes = filled.and(read).and(changes)?;
    let fields: Vec<&[u8]> = changes.split(|byte| *byte == 0).collect();
    let mut written = Vec::new();
    for [status, path] in fields.as_chunks().0 {
        match *status {
            b"D" => remove_file_and_empty_parents(repository, &String::from_utf8_lossy(path)),
            _ => written.extend([*path, b"\0"].concat()),
        }
    }
    temporary_index
        .run_with_input(&["checkout-index", "--force", "-z", "--stdin"], &written)
        .await
        .map(drop)
}

/// Removes a file that git has just written, and any parent directories that become empty.
fn remove_file_and_empty_parents(repository: &Repository, path: &str) {
    let _ = fs::remove_file(repository.root.join(path));
    let inner = Path::new(path).ancestors().filter(|ancestor| !ancestor.as_os_str().is_empty());
    inner.for_each(|directory| _ = fs::remove_dir(repository.root.join(directory)));
}

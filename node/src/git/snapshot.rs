//! Records a working tree as commits, without modifying its files, its index or any branch.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::code::{Oid, Snapshot};

use super::{Git, Repository};

/// How a working tree differs from its HEAD.
#[derive(Default)]
pub struct Status {
    pub head: Option<Oid>,
    pub changed: u32,
    pub untracked: u32,
    /// Untracked repositories inside it.
    pub nested: Vec<String>,
    has_staged_changes: bool,
    has_conflicts: bool,
}

pub async fn read_status(repository: &Repository) -> Result<Status> {
    let args = [
        "status",
        "--porcelain=v2",
        "-z",
        "--branch",
        "--no-ahead-behind",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=dirty",
    ];
    let mut status = Status::default();
    for entry in repository.git.run(&args).await?.split('\0') {
        match entry.split_at_checked(2).unwrap_or_default() {
            ("# ", header) => {
                status.head = status.head.or(header
                    .strip_prefix("branch.oid ")
                    .and_then(|oid| oid.to_owned().try_into().ok()))
            }
            ("? ", path) if path.ends_with('/') => status.nested.push(path.to_owned()),
            ("? ", _) => status.untracked += 1,
            (kind @ ("1 " | "u "), change) => {
                status.changed += 1;
                status.has_staged_changes |= !change.starts_with('.');
                status.has_conflicts |= kind == "u ";
            }
            _ => {}
        }
    }
    Ok(status)
}

/// Records HEAD, the staged changes and every file that is not ignored.
pub async fn create_snapshot(
    repository: &Repository,
    status: &Status,
    scratch: &Path,
) -> Result<Snapshot> {
    let head = status.head.clone();
    if let (Some(work), 0) = (head.clone(), status.changed + status.untracked) {
        return Ok(Snapshot { head, index: None, work });
    }
    let (git, _index) = copy_index(repository, scratch)?;
    let mut index = None;
    if status.has_staged_changes && !status.has_conflicts {
        index = Some(
            git.commit(&git.run_for_oid(&["write-tree"]).await?, head.iter(), "Staged changes")
                .await?,
        );
    }
    let tree = write_working_tree(&git, status).await?;
    let work = git.commit(&tree, head.iter().chain(&index), "Uncommitted changes").await?;
    Ok(Snapshot { head, index, work })
}

/// Writes the current tree of a worktree that was created from `start`.
pub async fn write_tree_since(
    repository: &Repository,
    start: &Snapshot,
    status: &Status,
    scratch: &Path,
) -> Result<Oid> {
    let (git, _index) = copy_index(repository, scratch)?;
    // Track the files that were untracked in `start`. Otherwise this machine's ignore and
    // line-ending rules would appear as changes by the worker.
    let entries = match start.index.as_ref().or(start.head.as_ref()) {
        Some(tracked) if *tracked == start.work => Vec::new(),
        Some(tracked) => {
            let args = [
                "diff-tree",
                "-r",
                "-z",
                "--no-renames",
                "--diff-filter=d",
                tracked.as_str(),
                start.work.as_str(),
            ];
            convert_diff_to_index_info(&git.run_with_input(&args, b"").await?)
        }
        None => git.run_with_input(&["ls-tree", "-r", "-z", start.work.as_str()], b"").await?,
    };
    if !entries.is_empty() {
        git.run_with_input(&["update-index", "-z", "--replace", "--index-info"], &entries).await?;
    }
    write_working_tree(&git, status).await
}

fn copy_index(repository: &Repository, scratch: &Path) -> Result<(Git, tempfile::TempDir)> {
    let copy = || {
        let directory = tempfile::tempdir_in(scratch)?;
        match fs::File::open(repository.git_dir.join("index")) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            original => {
                let (mut original, mut copy) =
                    (original?, fs::File::create(directory.path().join("index"))?);
                io::copy(&mut original, &mut copy)?;
                // Git uses the index's modification time to detect racily clean entries.
                copy.set_modified(original.metadata()?.modified()?)?;
            }
        }
        Ok(directory)
    };
    let directory = copy().map_err(|error: io::Error| Error::runtime("copy git's index", error))?;
    Ok((
        repository.git.clone().with_variable("GIT_INDEX_FILE", directory.path().join("index")),
        directory,
    ))
}

async fn write_working_tree(git: &Git, status: &Status) -> Result<Oid> {
    let excluded = status.nested.iter().map(|path| format!(":(exclude,literal){path}\0"));
    let paths: String = [".\0".to_owned()].into_iter().chain(excluded).collect();
    // An empty pathspec, unlike `.`, also succeeds in an empty directory.
    let paths = if status.nested.is_empty() { "" } else { &paths };
    git.run_with_input(
        &["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"],
        paths.as_bytes(),
    )
    .await?;
    git.run_for_oid(&["write-tree"]).await
}

/// Converts `diff-tree` pairs of `:MODE MODE OLD NEW STATUS` and a path to `MODE NEW\tPATH`.
fn convert_diff_to_index_info(diff: &[u8]) -> Vec<u8> {
    let fields: Vec<&[u8]> = diff.split(|byte| *byte == 0).collect();
    let entry = |[change, path]: &[&[u8]; 2]| {
        let mut args = change.split(|byte| *byte == b' ');
        Some([args.nth(1)?, b" ", args.nth(1)?, b"\t", path, b"\0"].concat())
    };
    fields.as_chunks().0.iter().filter_map(entry).flatten().collect()
}

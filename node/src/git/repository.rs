//! A working tree and its repository.

use std::fs;
use std::path::{Path, PathBuf};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::code::{Oid, OmittedPath, Snapshot};

use super::Git;

pub struct Repository {
    /// Runs in `root`.
    pub git: Git,
    pub root: PathBuf,
    /// This working tree's private git directory, which holds its index.
    pub git_dir: PathBuf,
    /// The git directory that all working trees share.
    pub common_dir: PathBuf,
    /// Always false for a repository that was not discovered from a directory.
    pub sha256: bool,
}

impl Repository {
    /// Returns the repository that contains `directory`, and the relative path of `directory` in
    /// it.
    pub async fn discover(git: &Git, directory: &Path) -> Result<(Self, String)> {
        let args = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
            "--show-object-format",
            "--show-prefix",
        ];
        let to_error = |cause: &str| {
            Error::new(ErrorCode::NotARepository, format!("{} is not in a git working tree: {cause}", directory.display()))
                .with_next_step("Run this in a repository, or name one. A start can also use a plain directory, with --worktree path:DIR.")
        };
        let output = git
            .in_directory(directory)
            .run(&args)
            .await
            .map_err(|error| to_error(&error.message))?;
        let mut lines = output.lines();
        let mut path = || {
            lines
                .next()
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
                .ok_or_else(|| to_error("Orca needs git 2.31 or later."))
        };
        let (root, git_dir, common_dir) = (path()?, path()?, path()?);
        let sha256 = lines.next() == Some("sha256");
        Ok((
            Self { git: git.in_directory(&root), root, git_dir, common_dir, sha256 },
            lines.next().unwrap_or_default().to_owned(),
        ))
    }

    /// Opens a linked worktree, without trusting its `.git` file.
    pub fn open_linked(git: &Git, root: &Path, common_dir: &Path) -> Self {
        let git_dir = common_dir.join("worktrees").join(root.file_name().unwrap_or_default());
        let git = git
            .in_directory(root)
            .with_variable("GIT_DIR", &git_dir)
            .with_variable("GIT_WORK_TREE", root);
        Self {
            git,
            root: root.to_owned(),
            git_dir,
            common_dir: common_dir.to_owned(),
            sha256: false,
        }
    }

    /// Returns the snapshot of a clean checkout of `revision`, or of HEAD.
    pub async fn snapshot_at_commit(&self, revision: Option<&str>) -> Result<Snapshot> {
        let revision = revision.unwrap_or("HEAD");
        let work = self.git.resolve_commit(revision).await?.ok_or_else(|| {
            Error::invalid(format!("{} has no commit {revision:?}.", self.root.display()))
                .with_next_step("Pass --base-branch a branch, a tag or a commit.")
        })?;
        Ok(Snapshot { head: Some(work.clone()), index: None, work })
    }

    /// Returns true for a partial clone, which fetches missing objects on demand.
    pub fn is_partial(&self) -> bool {
        let packs = self.common_dir.join("objects/pack").read_dir().into_iter().flatten().flatten();
        packs
            .map(|entry| entry.path())
            .any(|path| path.extension().is_some_and(|extension| extension == "promisor"))
    }

    pub async fn list_submodules(&self) -> Result<Vec<String>> {
        if !self.root.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let entries = self.git.run(&["ls-files", "--stage", "-z"]).await?;
        let links = entries.split('\0').filter(|entry| entry.starts_with("160000"));
        Ok(links.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect())
    }

    /// Returns the submodules and LFS files, whose contents a snapshot omits.
    pub async fn list_omitted_paths(&self) -> Result<Vec<OmittedPath>> {
        let large =
            ["ls-files", "--cached", "--others", "--exclude-standard", "-z", ":(attr:filter=lfs)"];
        let (submodules, large) = tokio::try_join!(self.list_submodules(), self.git.run(&large))?;
        let submodules = submodules.iter().map(|path| (path.as_str(), "submodule"));
        let all = submodules.chain(large.split_terminator('\0').map(|path| (path, "lfs")));
        Ok(all
            .map(|(path, kind)| OmittedPath { path: path.to_owned(), kind: kind.to_owned() })
            .collect())
    }
}

/// Returns the shallow commits of `git_dir`: those whose parents it lacks.
pub fn read_shallow_commits(git_dir: &Path) -> Vec<Oid> {
    let listed = fs::read_to_string(git_dir.join("shallow")).unwrap_or_default();
    listed.lines().filter_map(|line| line.to_owned().try_into().ok()).collect()
}

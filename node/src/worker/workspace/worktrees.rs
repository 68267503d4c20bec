//! Plans, creates and discards the workers' own worktrees.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::Name;
use orca_protocol::methods::code::WorktreeSource;
use tokio::sync::OwnedMutexGuard;

use super::checkout::{Checkout, is_checked_out};
use super::mirrors::MirrorManager;
use super::repositories::RepositoryCatalog;
use crate::config::paths::Layout;
use crate::git::{self, Repository};
use crate::rpc::NodeRef;
use crate::util::random;
use crate::util::runtime::KeyedMutex;
use crate::worker::environment::EnvironmentCache;
use crate::worker::state::Worktree;

pub struct WorktreeManager {
    layout: Layout,
    environments: Arc<EnvironmentCache>,
    mirrors: Arc<MirrorManager>,
    repositories: Arc<RepositoryCatalog>,
    /// By a worktree's root while it is created, read or removed, and by a git directory while a
    /// worktree is added to it.
    locks: KeyedMutex<PathBuf>,
}

impl WorktreeManager {
    pub fn new(
        layout: Layout,
        environments: Arc<EnvironmentCache>,
        mirrors: Arc<MirrorManager>,
        repositories: Arc<RepositoryCatalog>,
    ) -> Self {
        Self { layout, environments, mirrors, repositories, locks: KeyedMutex::default() }
    }

    /// Checks the request and chooses the names. Creates nothing.
    pub async fn plan_worktree(
        &self,
        home: NodeRef,
        label: &Name,
        source: WorktreeSource,
        subdirectory: String,
        branch: Option<String>,
    ) -> Result<Worktree> {
        if !Path::new(&subdirectory).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::invalid("The directory to start in is not inside the worktree.")
                .with_next_step("Start the worker again."));
        }
        let git = self.environments.find_git().await?;
        let (git_dir, start) = match source {
            WorktreeSource::Mirror { repository, snapshot } => {
                (self.mirrors.get_mirror_path(home, &repository), snapshot)
            }
            WorktreeSource::LocalRepository { directory, snapshot } => {
                (Repository::discover(&git, directory.as_ref()).await?.0.common_dir, snapshot)
            }
            WorktreeSource::Registered { repository: selector, revision } => {
                let directory = self.repositories.resolve_selector(&selector).await?;
                let (repository, _) = Repository::discover(&git, &directory).await?;
                let start = repository.snapshot_at_commit(revision.as_deref()).await?;
                (repository.common_dir, start)
            }
        };
        if let Some(name) = &branch
            && git
                .in_git_dir(&git_dir)
                .resolve_commit(&git.check_branch(name).await?)
                .await?
                .is_some()
        {
            let message = format!("The repository already has a branch {name}.");
            return Err(Error::new(ErrorCode::BranchExists, message)
                .with_next_step("Choose another --name."));
        }
        let prefix: String = label.as_str().chars().take(MAX_LABEL_CHARS).collect();
        let name =
            format!("{}-{}", prefix.replace('.', "-"), hex::encode(random::generate_bytes::<4>()));
        let parent = dunce::canonicalize(self.layout.worktrees_directory())
            .map_err(|error| Error::runtime("find the worktrees' directory", error))?;
        Ok(Worktree {
            root: parent.join(&name),
            name,
            git_dir,
            subdirectory,
            branch,
            start,
            is_in_use: false,
        })
    }

    /// Creates the worktree unless it exists. With `is_resume`, it gets its latest result.
    pub async fn ensure_worktree(&self, worktree: &Worktree, is_resume: bool) -> Result<()> {
        let _worktree_lock = self.lock_worktree(worktree).await;
        if is_checked_out(worktree) {
            return Ok(());
        }
        let git = self.environments.find_git().await?;
        let checkout = Checkout::new(&git, worktree);
        let branch = checkout.get_branch_ref();
        let mut snapshot = worktree.start.clone();
        let mut branch_tip = None;
        if is_resume {
            snapshot = checkout.load_saved_refs().await?.result.unwrap_or(snapshot);
            checkout.remove_directories().await?;
            branch_tip = checkout.git.resolve_commit(&branch).await?;
        }
        let mut ref_updates =
            vec![format!("update {} {}", worktree.get_ref_name("start"), worktree.start.work)];
        if let (None, Some(head)) = (&branch_tip, &snapshot.head) {
            ref_updates.push(format!("create {branch} {head}"));
        }
        let add_worktree = async {
            // Git fails on a sibling worktree that is half created.
            let _git_dir_lock = self.locks.lock(worktree.git_dir.clone()).await;
            let root = worktree.root.to_string_lossy();
            let tip = snapshot.head.as_ref().unwrap_or(&snapshot.work);
            checkout
                .git
                .run(&[
                    "worktree",
                    "add",
                    "--quiet",
                    "--no-checkout",
                    "--detach",
                    &root,
                    tip.as_str(),
                ])
                .await
        };
        let (updated, added) = tokio::join!(checkout.git.update_refs(&ref_updates), add_worktree);
        updated.and(added)?;

        let repository = Repository::open_linked(&git, &worktree.root, &worktree.git_dir);
        let attach_head = async {
            // A branch that has moved since the release is the user's, so HEAD stays detached.
            if branch_tip.is_none() || branch_tip == snapshot.head {
                repository.git.run(&["symbolic-ref", "HEAD", &branch]).await?;
            }
            Ok(())
        };
        let scratch = self.layout.scratch_directory();
        let (filled, attached) =
            tokio::join!(git::check_out(&repository, &snapshot, &scratch), attach_head);
        filled.and(attached)?;
        fs::create_dir_all(worktree.get_working_directory())
            .map_err(|error| Error::runtime("make the worker's directory", error))
    }

    /// Removes every trace of a worktree in which nothing has run.
    pub async fn discard_worktree(&self, worktree: &Worktree) -> Result<()> {
        let checkout = Checkout::new(&self.environments.find_git().await?, worktree);
        checkout.remove_directories().await?;
        // The two are created together, so without this ref the branch is another worker's.
        if checkout.git.resolve_commit(&worktree.get_ref_name("start")).await?.is_some() {
            checkout.delete_branch(worktree.start.head.as_ref()).await;
        }
        checkout.delete_refs().await
    }

    /// Deletes the refs of a pruned worktree. A mirror keeps them, so that the next push is small.
    pub async fn prune_refs(&self, worktree: &Worktree) -> Result<()> {
        if worktree.git_dir.starts_with(self.layout.mirrors_directory()) {
            return Ok(());
        }
        Checkout::new(&self.environments.find_git().await?, worktree).delete_refs().await
    }

    pub(super) async fn lock_worktree(&self, worktree: &Worktree) -> OwnedMutexGuard<()> {
        self.locks.lock(worktree.root.clone()).await
    }
}

const MAX_LABEL_CHARS: usize = 24;

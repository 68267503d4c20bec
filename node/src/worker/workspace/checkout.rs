//! The git operations on one worktree. Its start, its latest result and the last result that was
//! pulled are refs, which outlast its directory.

use std::path::Path;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::code::{Oid, Snapshot};

use crate::git::{self, Git, Repository, sanitize_label};
use crate::util::fs::remove_tree;
use crate::util::runtime::run_blocking;
use crate::worker::state::Worktree;

pub(super) struct Checkout<'a> {
    worktree: &'a Worktree,
    /// Runs in the repository's shared git directory.
    pub(super) git: Git,
    repository: Repository,
}

impl<'a> Checkout<'a> {
    pub(super) fn new(git: &Git, worktree: &'a Worktree) -> Self {
        Self {
            worktree,
            git: git.in_git_dir(&worktree.git_dir),
            repository: Repository::open_linked(git, &worktree.root, &worktree.git_dir),
        }
    }

    /// Commits the worktree's contents as its latest result. The caller holds the worktree's lock.
    pub(super) async fn snapshot_worktree(&self, scratch: &Path) -> Result<WorktreeSnapshot> {
        let SavedRefs { result: saved, pulled } = self.load_saved_refs().await?;
        let start = &self.worktree.start;
        if !is_checked_out(self.worktree) {
            return Ok(WorktreeSnapshot {
                has_unpulled_work: saved
                    .as_ref()
                    .is_some_and(|saved| pulled.as_ref() != Some(&saved.work)),
                result: saved.unwrap_or_else(|| start.clone()),
                nested_repositories: Vec::new(),
                unmerged_refs: Vec::new(),
            });
        }
        let (status, submodules) = tokio::try_join!(
            git::read_status(&self.repository),
            self.repository.list_submodules()
        )?;
        let tree = git::write_tree_since(&self.repository, start, &status, scratch).await?;
        let commits =
            [status.head.as_ref(), saved.as_ref().map(|saved| &saved.work), Some(&start.work)];
        let revisions = commits
            .map(|commit| commit.map(|commit| format!("{commit}^{{tree}}")).unwrap_or_default());
        let trees = self.git.resolve(&revisions).await?;
        let [matches_head, matches_saved, matches_start] = [0, 1, 2]
            .map(|index| trees.get(index).is_some_and(|found| found.as_ref() == Some(&tree)));
        let work = match (&status.head, saved) {
            (Some(head), _) if matches_head => head.clone(),
            (head, Some(saved)) if saved.head == *head && matches_saved => saved.work,
            (head, _) => self.git.commit(&tree, head.iter(), "Uncommitted changes").await?,
        };
        let is_unchanged = status.head == start.head && matches_start;
        let result = Snapshot { head: status.head, index: None, work };
        let ((), unmerged_refs) = tokio::try_join!(
            self.save_result(&result),
            git::find_omitted_work(&self.repository, &result.work, self.get_branch_name())
        )?;
        let mut nested_repositories = status.nested;
        nested_repositories.extend(
            submodules
                .into_iter()
                .filter(|path| self.worktree.root.join(path).join(".git").exists()),
        );
        let has_unpulled_work = !is_unchanged && pulled.as_ref() != Some(&result.work);
        Ok(WorktreeSnapshot { result, has_unpulled_work, nested_repositories, unmerged_refs })
    }

    pub(super) async fn load_saved_refs(&self) -> Result<SavedRefs> {
        let worktree = self.worktree;
        let [work, head, pulled] =
            ["result", "head", "pulled"].map(|kind| worktree.get_ref_name(kind));
        let names = [work, head, pulled, format!("worktrees/{}/HEAD", worktree.name)];
        let mut commits = self.git.resolve(&names).await?.into_iter();
        let [work, head, pulled, worktree_head] = [(); 4].map(|()| commits.next().flatten());
        let mut result = work.map(|work| Snapshot { head, index: None, work });
        // If the user deleted the directory, git still knows what was committed there.
        if let Some(tip) = worktree_head.filter(|_| worktree.is_in_use && !worktree.root.exists())
            && result
                .as_ref()
                .unwrap_or(&worktree.start)
                .head
                .as_ref()
                .is_some_and(|head| *head != tip)
        {
            let committed = Snapshot { head: Some(tip.clone()), index: None, work: tip };
            self.save_result(result.insert(committed)).await?;
        }
        Ok(SavedRefs { result, pulled })
    }

    pub(super) async fn save_pulled_commit(&self, commit: &Oid) -> Result<()> {
        self.git
            .update_refs(&[format!("update {} {commit}", self.worktree.get_ref_name("pulled"))])
            .await
    }

    pub(super) async fn remove_directories(&self) -> Result<()> {
        let worktree = self.worktree;
        let directories =
            [worktree.root.clone(), worktree.git_dir.join("worktrees").join(&worktree.name)];
        run_blocking(move || directories.iter().try_for_each(|directory| remove_tree(directory)))
            .await?
            .map_err(|error| Error::runtime("remove the worktree", error))
    }

    pub(super) async fn delete_refs(&self) -> Result<()> {
        let kinds = ["start", "result", "head", "pulled"];
        self.git
            .update_refs(&kinds.map(|kind| format!("delete {}", self.worktree.get_ref_name(kind))))
            .await
    }

    /// Deletes the branch only if it is still at `expected_tip`.
    pub(super) async fn delete_branch(&self, expected_tip: Option<&Oid>) {
        if let Some(tip) = expected_tip {
            let _branch_may_have_moved =
                self.git.update_refs(&[format!("delete {} {tip}", self.get_branch_ref())]).await;
        }
    }

    pub(super) fn get_branch_ref(&self) -> String {
        format!("refs/heads/{}", self.get_branch_name())
    }

    fn get_branch_name(&self) -> String {
        self.worktree.branch.clone().unwrap_or_else(|| sanitize_label(&self.worktree.name))
    }

    async fn save_result(&self, result: &Snapshot) -> Result<()> {
        let head_ref = self.worktree.get_ref_name("head");
        let head_update = match &result.head {
            Some(commit) => format!("update {head_ref} {commit}"),
            None => format!("delete {head_ref}"),
        };
        let result_update =
            format!("update {} {}", self.worktree.get_ref_name("result"), result.work);
        self.git.update_refs(&[result_update, head_update]).await
    }
}

/// A worktree's contents, as commits.
pub(super) struct WorktreeSnapshot {
    pub(super) result: Snapshot,
    /// True if `result` is neither the start nor what was last pulled.
    pub(super) has_unpulled_work: bool,
    pub(super) nested_repositories: Vec<String>,
    /// Stashes and side branches, which a pull does not include.
    pub(super) unmerged_refs: Vec<String>,
}

pub(super) struct SavedRefs {
    pub(super) result: Option<Snapshot>,
    /// The tip of the last result that was pulled.
    pub(super) pulled: Option<Oid>,
}

/// Returns true if the worktree's directory exists and may hold work.
pub fn is_checked_out(worktree: &Worktree) -> bool {
    worktree.is_in_use && worktree.root.exists()
}

//! Fetches a worker's result as objects, and points a branch at it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::caller::Caller;
use orca_protocol::methods::code::{Fetch, Fetched, Oid, Progress, Pull, PullReceipt, Pulled};
use orca_protocol::methods::input::ByDispatchId;
use rusqlite::Connection;

use super::{find_git, get_working_directory};
use crate::git::{Repository, pack, sanitize_label};
use crate::rpc::NodeClient;
use crate::run_home::dispatches::WorkerProxy;
use crate::store::Store;
use crate::store::code::PulledBranch;
use crate::store::dispatches::DispatchRecord;
use crate::util::runtime::{KeyedMutex, lock};

pub struct PullService {
    store: Store,
    nodes: Arc<dyn NodeClient>,
    proxy: Arc<WorkerProxy>,
    /// Held by the pull that moves a branch of that name.
    branch_locks: KeyedMutex<String>,
    /// The byte count of each push or pull in progress, by its request id.
    byte_counts: Mutex<HashMap<String, Weak<AtomicU64>>>,
}

impl PullService {
    pub fn new(store: Store, nodes: Arc<dyn NodeClient>, proxy: Arc<WorkerProxy>) -> Self {
        Self {
            store,
            nodes,
            proxy,
            branch_locks: KeyedMutex::default(),
            byte_counts: Mutex::default(),
        }
    }

    pub async fn pull(
        &self,
        Pull { request, dispatch, branch, caller }: Pull,
    ) -> Result<PullReceipt> {
        let record = self.proxy.get_record(dispatch).await?;
        let byte_count = self.track_transfer(&request);
        let branch =
            branch.unwrap_or_else(|| format!("orca/{}", sanitize_label(record.label.as_str())));
        let ref_name = find_git(caller.as_ref())?.check_branch(&branch).await?;
        let _branch_guard = self.branch_locks.lock(branch.clone()).await;
        let (repository, Fetched { result, worktree, nested, omitted_work: set_aside, .. }) =
            self.fetch(&record, caller.as_ref(), &byte_count).await?;
        let store = repository.common_dir.to_string_lossy().into_owned();
        let target = PulledBranch { worktree, store, branch: ref_name };
        let unchanged = self.move_branch(&repository, target, &result.work).await?;
        let pulled =
            ByDispatchId { dispatch: record.dispatch, method: Pulled(result.work.clone()) };
        let _release_keeps_the_worktree_on_failure = self.nodes.call(record.node, &pulled, 0).await;
        Ok(PullReceipt {
            dispatch_id: pulled.dispatch,
            repository: repository.root.to_string_lossy().into_owned(),
            branch,
            unchanged,
            uncommitted: result.head.as_ref() != Some(&result.work),
            commit: result.work,
            bytes_received: byte_count.load(Ordering::Relaxed),
            omitted_repositories: nested,
            omitted_work: set_aside,
        })
    }

    pub async fn get_progress(&self, Progress { request }: Progress) -> Result<u64> {
        let byte_count = lock(&self.byte_counts).get(&request).and_then(Weak::upgrade);
        Ok(byte_count.map_or(0, |count| count.load(Ordering::Relaxed)))
    }

    /// Returns a counter that [`Self::get_progress`] reports until it is dropped.
    pub(super) fn track_transfer(&self, request_id: &str) -> Arc<AtomicU64> {
        let byte_count = Arc::default();
        let mut counts = lock(&self.byte_counts);
        counts.retain(|_, count| count.strong_count() > 0);
        counts.insert(request_id.to_owned(), Arc::downgrade(&byte_count));
        byte_count
    }

    /// Fetches the result's objects into the repository that the worker was started from or, if
    /// that is gone, into the caller's.
    pub(super) async fn fetch(
        &self,
        record: &DispatchRecord,
        caller: Option<&Caller>,
        byte_count: &AtomicU64,
    ) -> Result<(Repository, Fetched)> {
        let git = find_git(caller)?;
        let origin = record.origin.as_ref().map(Path::new).filter(|origin| origin.exists());
        let directory = origin.map_or_else(|| get_working_directory(caller), Ok)?;
        let (repository, _) = Repository::discover(&git, directory).await?;
        let (git, git_dir) = (&repository.git, &repository.common_dir);
        let mut haves = pack::list_haves(git, git_dir, "refs/").await?;
        let start = record.worker.iter().flat_map(|worker| &worker.started_from);
        let commits = start.flat_map(|start| [Some(&start.work), start.head.as_ref()]).flatten();
        let revisions: Vec<String> =
            commits.map(Oid::to_string).chain(["HEAD".to_owned()]).collect();
        haves.commits.splice(..0, git.resolve(&revisions).await?.into_iter().flatten());

        let request = ByDispatchId { dispatch: record.dispatch.clone(), method: Fetch(haves) };
        let mut stream = self.nodes.open_stream(record.node, &request).await?;
        let fetched: Fetched = pack::read(&mut stream).await?;
        pack::receive(git, (git_dir, &git_dir.join("objects")), &mut stream, byte_count).await?;
        let tip = format!("{}^{{commit}}", fetched.result.work);
        git.run(&["rev-list", "--objects", "--quiet", &tip, "--not", "--all"]).await?;
        Ok((repository, fetched))
    }

    /// Returns true if the branch was already at `tip`. Refuses to move a branch that is checked
    /// out, or that is not where an earlier pull of this worktree left it.
    async fn move_branch(
        &self,
        repository: &Repository,
        target: PulledBranch,
        tip: &Oid,
    ) -> Result<bool> {
        let (git, ref_name) = (&repository.git, target.branch.clone());
        let refuse = |cause: &str| {
            let name = ref_name.trim_start_matches("refs/heads/");
            Error::new(
                ErrorCode::BranchExists,
                format!("The branch {name} {cause}, so it was left as it is."),
            )
            .with_next_step("Pull into another with --branch NAME.")
        };
        let (current, worktrees) = tokio::try_join!(
            git.resolve_commit(&ref_name),
            git.run(&["worktree", "list", "--porcelain"])
        )?;
        let is_unchanged = current.as_ref() == Some(tip);
        if !is_unchanged {
            if worktrees.lines().any(|line| line.strip_prefix("branch ") == Some(&ref_name)) {
                return Err(refuse("is checked out"));
            }
            let (branch, old_tip, new_tip) = (target.clone(), current.clone(), tip.clone());
            let claim = move |db: &Connection| match &old_tip {
                Some(old_tip) if !branch.is_recorded_tip(db, old_tip)? => Ok(false),
                old_tip => branch.record_tip(db, &new_tip, old_tip.as_ref()).map(|()| true),
            };
            if !self.store.write(claim).await? {
                return Err(refuse("has been moved, or holds another worker's result"));
            }
            let update = match current {
                Some(old_tip) => format!("update {ref_name} {tip} {old_tip}"),
                None => format!("create {ref_name} {tip}"),
            };
            git.update_refs(&[update]).await?;
        }
        let tip = tip.clone();
        self.store.write(move |db| target.record_tip(db, &tip, None)).await?;
        Ok(is_unchanged)
    }
}

//! Decides where a worker is to work, and sends the code there.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use orca_protocol::cursor::CursorKey;
use orca_protocol::error::Result;
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::WorkerStart;
use orca_protocol::methods::code::{
    Base, CodeSent, Oid, OmittedPath, Push, RepositoryKey, Snapshot, WorkspaceRequest,
    WorkspaceSpec, WorktreeSource,
};
use orca_protocol::methods::worker::Workload;
use tokio::io::split;

use super::pull::PullService;
use super::{find_git, get_working_directory};
use crate::git::{self, Repository, Status, pack};
use crate::rpc::{NodeClient, NodeRef};
use crate::run_home::dispatches::WorkerProxy;

pub struct PushService {
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
    pub pulls: Arc<PullService>,
    pub key: CursorKey,
    pub scratch_directory: PathBuf,
}

impl PushService {
    /// Sends whatever `node` needs in order to start the worker.
    pub async fn prepare_workspace(
        &self,
        request_id: &str,
        start: &WorkerStart,
        node: NodeRef,
    ) -> Result<(WorkspaceSpec, Option<CodeSent>)> {
        let local_caller = start.caller.as_ref().filter(|_| node.is_local());
        let resolve_path = |path: &str| match local_caller.filter(|_| !path.starts_with('~')) {
            Some(caller) => {
                Path::new(&caller.working_directory).join(path).to_string_lossy().into_owned()
            }
            // Only the worker's node can interpret it.
            None => path.to_owned(),
        };
        let (base, branch) = match (&start.workspace, local_caller, &start.workload) {
            (WorkspaceRequest::Directory(path), ..) => {
                return Ok((WorkspaceSpec::Directory(Some(resolve_path(path))), None));
            }
            (WorkspaceRequest::Default, None, Workload::Agent { .. }) => (&Base::Caller, None),
            (WorkspaceRequest::Default, caller, _) => {
                let directory = caller.map(|caller| caller.working_directory.clone());
                return Ok((WorkspaceSpec::Directory(directory), None));
            }
            (WorkspaceRequest::Worktree { base, branch }, ..) => (base, branch.clone()),
        };
        if let Base::Commit { repository: Some(name), revision } = base {
            let repository = name
                .strip_prefix("path:")
                .map_or(name.clone(), |path| format!("path:{}", resolve_path(path)));
            let source = WorktreeSource::Registered { repository, revision: revision.clone() };
            return Ok((
                WorkspaceSpec::Worktree { source, subdirectory: String::new(), branch },
                None,
            ));
        }
        let byte_count = self.pulls.track_transfer(request_id);
        let content = self.resolve_base(start, base, &byte_count).await?;
        let subdirectory = content.subdirectory.clone();
        let (source, sent) = self.send_code(node, content, &byte_count).await?;
        Ok((WorkspaceSpec::Worktree { source, subdirectory, branch }, Some(sent)))
    }

    async fn resolve_base(
        &self,
        start: &WorkerStart,
        base: &Base,
        byte_count: &AtomicU64,
    ) -> Result<BaseContent> {
        let caller = start.caller.as_ref();
        if let Base::Worker(name) = base {
            let dispatch =
                DispatchRef { coordinator: start.coordinator.clone(), name: name.clone() };
            let record = self.proxy.get_record(dispatch).await?;
            let (repository, fetched) = self.pulls.fetch(&record, caller, byte_count).await?;
            byte_count.store(0, Ordering::Relaxed);
            return Ok(BaseContent {
                repository,
                subdirectory: fetched.subdirectory,
                snapshot: Some(fetched.result),
                nested_repositories: fetched.nested,
            });
        }
        let (repository, subdirectory) =
            Repository::discover(&find_git(caller)?, get_working_directory(caller)?).await?;
        let snapshot = match base {
            Base::Commit { revision, .. } => {
                Some(repository.snapshot_at_commit(revision.as_deref()).await?)
            }
            _ => None,
        };
        Ok(BaseContent { repository, subdirectory, snapshot, nested_repositories: Vec::new() })
    }

    async fn send_code(
        &self,
        node: NodeRef,
        content: BaseContent,
        byte_count: &AtomicU64,
    ) -> Result<(WorktreeSource, CodeSent)> {
        let BaseContent { repository, snapshot, nested_repositories, .. } = content;
        let mut status = if snapshot.is_some() {
            Status::default()
        } else {
            git::read_status(&repository).await?
        };
        status.nested.extend(nested_repositories);
        let head = snapshot.as_ref().map_or(status.head.clone(), |snapshot| snapshot.head.clone());
        let snapshot = async {
            match snapshot {
                Some(snapshot) => Ok(snapshot),
                None => git::create_snapshot(&repository, &status, &self.scratch_directory).await,
            }
        };
        let root = repository.root.to_string_lossy().into_owned();
        let source = async {
            if node.is_local() {
                return Ok(WorktreeSource::LocalRepository {
                    directory: root.clone(),
                    snapshot: snapshot.await?,
                });
            }
            self.push(node, &repository, head.clone(), snapshot, byte_count).await
        };
        let (source, mut excluded) = tokio::try_join!(source, repository.list_omitted_paths())?;
        excluded.retain(|entry| !node.is_local() || entry.kind != "lfs");
        excluded.extend(
            status
                .nested
                .into_iter()
                .map(|path| OmittedPath { path, kind: "repository".to_owned() }),
        );
        let sent = CodeSent {
            repository: root,
            head,
            changed_files: status.changed,
            untracked_files: status.untracked,
            bytes_sent: byte_count.load(Ordering::Relaxed),
            omitted_count: excluded.len() as u32,
            omitted_paths: excluded.into_iter().take(MAX_NAMED_PATHS).collect(),
        };
        Ok((source, sent))
    }

    /// Negotiates with `node` while `snapshot` is still being made.
    async fn push(
        &self,
        node: NodeRef,
        repository: &Repository,
        head: Option<Oid>,
        snapshot: impl Future<Output = Result<Snapshot>>,
        byte_count: &AtomicU64,
    ) -> Result<WorktreeSource> {
        let mut shallow = pack::read_shallow_commits(&repository.common_dir);
        // The history of a partial clone would first have to be downloaded.
        shallow.extend(head.filter(|_| repository.is_partial()));
        let key = derive_repository_key(
            &self.key,
            &repository.common_dir,
            shallow.is_empty(),
            repository.sha256,
        );
        let negotiate = async {
            let request = Push { repository: key, sha256: repository.sha256, shallow };
            let mut stream = self.nodes.open_stream(node, &request).await?;
            Ok((pack::filter_haves(&repository.git, pack::read(&mut stream).await?).await?, stream))
        };
        let (snapshot, (haves, stream)) = tokio::try_join!(snapshot, negotiate)?;
        let (mut reader, mut writer) = split(stream);
        pack::write(&mut writer, Ok(&snapshot)).await?;
        let send = async {
            match pack::send(&repository.git, &snapshot.work, &haves, &mut writer, byte_count).await
            {
                Err(error) if !error.is_unavailable() => error,
                // A node that stops reading the pack replies with the cause.
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            result = pack::read(&mut reader) => {
                result.map(|()| WorktreeSource::Mirror { repository: key, snapshot: snapshot.clone() })
            }
            error = send => Err(error),
        }
    }
}

/// What a new worktree is made from.
struct BaseContent {
    repository: Repository,
    subdirectory: String,
    /// The working tree as it is now if `None`.
    snapshot: Option<Snapshot>,
    /// Those that `snapshot` lacks.
    nested_repositories: Vec<String>,
}

/// The peer names its mirror after this, so the digest's inputs are a stored format.
fn derive_repository_key(
    key: &CursorKey,
    git_dir: &Path,
    has_full_history: bool,
    is_sha256: bool,
) -> RepositoryKey {
    key.digest("repository", &(git_dir.to_string_lossy(), has_full_history, is_sha256)).prefix()
}

const MAX_NAMED_PATHS: usize = 50;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_repository_key_keeps_its_released_value() {
        let key = derive_repository_key(&CursorKey([1; 32]), Path::new("/app/.git"), true, false);
        let released_input = b"\x0arepository\x09/app/.git\x01\x00";
        assert_eq!(key, blake3::keyed_hash(&[1; 32], released_input).as_bytes()[..8]);
    }
}

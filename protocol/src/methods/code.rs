//! Code transfer to and from a worker. On a stream that carries a pack, each frame is encoded as a
//! reply, so any of them can be an error.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::{DispatchId, Name};
use crate::methods::caller::{Caller, DispatchRef};

/// A validated git object id, which is safe to pass as a command-line argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

impl Oid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_id =
            matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then_some(Self(text)).ok_or("not an object id")
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A working tree as commits. `work` has the files, and `head` and `index` are its ancestors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Absent before the first commit.
    pub head: Option<Oid>,
    /// What is staged, if that differs from `head`.
    pub index: Option<Oid>,
    pub work: Oid,
}

/// The workspace that the caller requests for a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkspaceRequest {
    /// The caller's directory or, on another node, a worktree copied from it.
    Default,
    /// A path, exactly as the user gave it.
    Directory(String),
    /// A new worktree. The branch name is generated if `branch` is `None`.
    Worktree { base: Base, branch: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Base {
    /// The caller's working tree, including uncommitted changes.
    Caller,
    /// A commit, HEAD if absent, of the caller's repository or of one on the worker's node.
    Commit { repository: Option<String>, revision: Option<String> },
    /// Another worker's result.
    Worker(String),
}

/// The workspace that a worker's node must prepare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkspaceSpec {
    /// A path that only that node interprets. `None` is the home directory.
    Directory(Option<String>),
    /// `subdirectory` is the worker's working directory, relative to the worktree's root.
    Worktree { source: WorktreeSource, subdirectory: String, branch: Option<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorktreeSource {
    /// The node's mirror of a repository, to which `snapshot` has been pushed.
    Mirror {
        repository: RepositoryKey,
        snapshot: Snapshot,
    },
    /// A repository on the node that holds the snapshot.
    LocalRepository {
        directory: String,
        snapshot: Snapshot,
    },
    Registered {
        repository: String,
        revision: Option<String>,
    },
}

/// Identifies a clone. It is the same for every start from that clone.
pub type RepositoryKey = [u8; 8];

/// Opens a stream. The receiver sends a [`HaveList`], the caller sends a [`Snapshot`] and its pack,
/// and the receiver sends the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Push {
    pub repository: RepositoryKey,
    pub sha256: bool,
    /// The commits whose parents the sender lacks.
    pub shallow: Vec<Oid>,
}

/// The commits that the receiver of a pack already has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HaveList {
    pub commits: Vec<Oid>,
    /// The commits whose parents it lacks.
    pub shallow: Vec<Oid>,
}

/// Opens a stream on which a [`Fetched`] and a pack come back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetch(pub HaveList);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetched {
    pub result: Snapshot,
    /// Names the worktree, which a worker keeps from one Dispatch to the next.
    pub worktree: String,
    pub subdirectory: String,
    /// Repositories inside the worktree, whose contents are no part of the result.
    pub nested: Vec<String>,
    /// The locations of other work that the result omits, such as `the stash`.
    pub omitted_work: Vec<String>,
}

/// Confirms that the Run home has stored the result with this tip.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulled(pub Oid);

/// A summary of the code that a start sent from the caller's repository.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodeSent {
    pub repository: String,
    pub head: Option<Oid>,
    pub changed_files: u32,
    pub untracked_files: u32,
    pub bytes_sent: u64,
    #[serde(rename = "leftOutCount")]
    pub omitted_count: u32,
    /// The first of the omitted paths.
    #[serde(rename = "leftOut")]
    pub omitted_paths: Vec<OmittedPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OmittedPath {
    pub path: String,
    /// `submodule`, `repository` or `lfs`.
    pub kind: String,
}

/// Returns the number of bytes transferred so far by the running start or pull with this request
/// id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub request: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pull {
    pub request: String,
    pub dispatch: DispatchRef,
    pub branch: Option<String>,
    pub caller: Option<Caller>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullReceipt {
    pub dispatch_id: DispatchId,
    pub repository: String,
    pub branch: String,
    pub commit: Oid,
    /// The branch already pointed to `commit`.
    pub unchanged: bool,
    /// Its last commit holds what the worker had not committed.
    pub uncommitted: bool,
    pub bytes_received: u64,
    #[serde(rename = "leftOut")]
    pub omitted_repositories: Vec<String>,
    #[serde(rename = "setAside")]
    pub omitted_work: Vec<String>,
}

/// Returns a page of the worker's changes since its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    /// Return the list of files instead of the patch.
    pub stat: bool,
    pub cursor: Option<String>,
    /// Use the larger page size, for a reader that fetches the whole diff.
    pub large: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiffPage {
    pub dispatch_id: DispatchId,
    pub patch: Option<String>,
    pub files: Option<Vec<FileChange>>,
    /// Continues the same diff, even if the worker has changed files since.
    pub next_cursor: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileChange {
    pub path: String,
    /// `added`, `modified`, `deleted` or `renamed`.
    pub status: String,
    pub old_path: Option<String>,
    /// Lines; absent for a binary file.
    pub additions: Option<u64>,
    pub deletions: Option<u64>,
}

/// What a release did with a worker's worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeCleanup {
    pub path: String,
    pub removed: bool,
    /// Why it was kept.
    #[serde(rename = "holds")]
    pub retained_reason: Option<String>,
}

/// A request for the node with this name, or for this one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OnNode<M> {
    pub node: Option<String>,
    pub method: M,
}

/// Changes the node's registered repositories, and lists them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Repositories {
    List,
    Add { path: String, name: Option<Name> },
    Remove(Name),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registered {
    pub name: Name,
    pub path: String,
}

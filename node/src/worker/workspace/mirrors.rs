//! This node's bare mirrors of its peers' repositories.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::code::{Push, RepositoryKey, Snapshot};
use tokio::io::DuplexStream;

use crate::config::paths::Layout;
use crate::git::{Git, pack};
use crate::rpc::{self, Duplex, NodeRef};
use crate::util::fs::write_atomically;
use crate::util::runtime::{KeyedMutex, lock};
use crate::worker::environment::EnvironmentCache;
use crate::worker::signer::Signer;

pub struct MirrorManager {
    layout: Layout,
    signer: Signer,
    environments: Arc<EnvironmentCache>,
    /// One push at a time for each mirror.
    push_locks: KeyedMutex<PathBuf>,
    /// The last snapshot that each mirror received. It has no ref until a worker starts from it.
    last_snapshots: Mutex<HashMap<PathBuf, Snapshot>>,
}

impl MirrorManager {
    pub fn new(layout: Layout, signer: Signer, environments: Arc<EnvironmentCache>) -> Self {
        Self {
            layout,
            signer,
            environments,
            push_locks: KeyedMutex::default(),
            last_snapshots: Mutex::default(),
        }
    }

    pub async fn accept_push(self: Arc<Self>, caller: NodeRef, push: Push) -> Result<Duplex> {
        let git = self.environments.find_git().await?;
        Ok(rpc::spawn_duplex(move |mut stream| async move {
            let mirror = self.get_mirror_path(caller, &push.repository);
            let _push_lock = self.push_locks.lock(mirror.clone()).await;
            let result = self.receive_push(&git, &mirror, &push, &mut stream).await;
            let _ = pack::write(&mut stream, result).await;
        }))
    }

    pub(super) fn get_mirror_path(&self, home: NodeRef, repository: &RepositoryKey) -> PathBuf {
        self.layout.mirrors_directory().join(self.signer.derive_mirror_name(home, repository))
    }

    /// A new mirror is built in the scratch directory, and renamed once it is complete.
    async fn receive_push(
        &self,
        git: &Git,
        mirror: &Path,
        push: &Push,
        stream: &mut DuplexStream,
    ) -> Result<()> {
        let scratch = self.layout.scratch_directory();
        let to_error = |error: io::Error| Error::runtime("store the code", error);
        let staging = (!mirror.exists())
            .then(|| tempfile::tempdir_in(&scratch))
            .transpose()
            .map_err(to_error)?;
        let git_dir = staging.as_ref().map_or(mirror, |directory| directory.path());
        let git = git.in_git_dir(git_dir);
        if staging.is_some() {
            initialize_mirror(&git, push).await?;
        }
        add_shallow_commits(git_dir, push).map_err(to_error)?;
        let mut have_list = pack::list_haves(&git, git_dir, "refs/orca").await?;
        let last_snapshot =
            lock(&self.last_snapshots).get(mirror).filter(|_| staging.is_none()).cloned();
        if let Some(snapshot) = last_snapshot {
            have_list.commits.splice(..0, [snapshot.work].into_iter().chain(snapshot.head));
        }
        pack::write(stream, Ok(have_list)).await?;
        let snapshot = pack::read(stream).await?;
        pack::receive(&git, (git_dir, &scratch), stream, &AtomicU64::default()).await?;
        if let Some(staging) = staging {
            fs::rename(staging.path(), mirror).map_err(to_error)?;
        }
        lock(&self.last_snapshots).insert(mirror.to_owned(), snapshot);
        Ok(())
    }
}

fn add_shallow_commits(git_dir: &Path, push: &Push) -> io::Result<()> {
    let known = pack::read_shallow_commits(git_dir);
    let new: Vec<_> = push.shallow.iter().filter(|commit| !known.contains(commit)).collect();
    if new.is_empty() {
        return Ok(());
    }
    let lines: String = known.iter().chain(new).map(|commit| format!("{commit}\n")).collect();
    write_atomically(&git_dir.join("shallow"), lines.as_bytes())
}

async fn initialize_mirror(git: &Git, push: &Push) -> Result<()> {
    let format = if push.sha256 { "--object-format=sha256" } else { "--object-format=sha1" };
    git.run(&["init", "--quiet", "--bare", "--template=", format]).await?;
    // There is no server for LFS content, so pointers stay pointers and new files are plain ones.
    let mut settings = vec![
        ("filter.lfs.process", ""),
        ("filter.lfs.clean", ""),
        ("filter.lfs.smudge", ""),
        ("filter.lfs.required", "false"),
        ("core.longpaths", "true"),
    ];
    // A worker must be able to commit on a machine that has no git identity.
    for (key, fallback) in [("user.name", "Orca worker"), ("user.email", "orca@localhost")] {
        if git.run(&["config", key]).await.is_err() {
            settings.push((key, fallback));
        }
    }
    for (key, value) in settings {
        git.run(&["config", key, value]).await?;
    }
    Ok(())
}

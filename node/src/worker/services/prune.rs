//! Deletes the Dispatches that ended long ago, with their screens and refs.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use orca_protocol::error::Result;
use orca_protocol::ids::TerminalHandle;
use rusqlite::Connection;

use crate::config::paths::Layout;
use crate::store::{Store, StoreResult, workers};
use crate::util::runtime::run_blocking;
use crate::worker::output::TranscriptReader;
use crate::worker::persistence;
use crate::worker::registry::Registry;
use crate::worker::state::Worktree;
use crate::worker::workspace::{WorktreeManager, is_checked_out};

pub struct Pruner {
    pub layout: Layout,
    pub store: Store,
    pub registry: Arc<Registry>,
    pub transcripts: Arc<TranscriptReader>,
    pub worktrees: Arc<WorktreeManager>,
}

impl Pruner {
    /// Returns how many Dispatches were deleted. One whose worktree still exists is kept.
    pub async fn prune_workers(&self, cutoff_ms: i64) -> Result<usize> {
        let transcripts = self.transcripts.clone();
        let screens_directory = self.layout.screens_directory();
        let screen_files: Vec<PathBuf> = run_blocking(move || {
            transcripts.prune_cache(UNIX_EPOCH + Duration::from_millis(cutoff_ms.max(0) as u64));
            // Listed before the rows are read, since a newer file may belong to a newer row.
            let entries = fs::read_dir(screens_directory).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).collect()
        })
        .await?;
        let deletion = {
            // Every request that changes a worker waits for this lock, so it covers only the rows.
            let _load_lock = self.registry.lock_loading().await;
            let loaded = self.registry.list_loaded_workers();
            let loaded = loaded.iter().map(|worker| worker.profile.terminal.clone()).collect();
            self.store.write(move |db| delete_rows(db, cutoff_ms, &loaded)).await?
        };
        if let Some(used_names) = deletion.used_screen_names {
            run_blocking(move || remove_unused_screens(screen_files, &used_names)).await?;
        }
        for worktree in &deletion.unused_worktrees {
            let _repository_may_be_gone = self.worktrees.prune_refs(worktree).await;
        }
        Ok(deletion.row_count)
    }
}

struct Deletion {
    row_count: usize,
    /// The removed worktrees that no row refers to any more.
    unused_worktrees: Vec<Worktree>,
    /// `None` if any screen may be in use.
    used_screen_names: Option<HashSet<String>>,
}

fn delete_rows(
    db: &Connection,
    cutoff_ms: i64,
    loaded: &HashSet<TerminalHandle>,
) -> StoreResult<Deletion> {
    let mut expired = persistence::load_dormant(db, cutoff_ms)?;
    expired.retain(|worker| {
        worker.is_prunable()
            && !loaded.contains(&worker.profile.terminal)
            && !worker.worktree.as_ref().is_some_and(is_checked_out)
    });
    expired.iter().try_for_each(|worker| workers::delete(db, &worker.dispatch.id))?;
    let row_count = expired.len();
    let mut unused_worktrees = Vec::new();
    for worker in expired {
        if let Some(worktree) = worker.worktree.filter(|worktree| !worktree.is_in_use)
            && !workers::has_terminal(db, worker.profile.terminal.as_str())?
        {
            unused_worktrees.push(worktree);
        }
    }
    Ok(Deletion { row_count, unused_worktrees, used_screen_names: workers::list_screen_names(db)? })
}

fn remove_unused_screens(files: Vec<PathBuf>, used_names: &HashSet<String>) {
    for file in files {
        if file
            .file_stem()
            .and_then(|name| name.to_str())
            .is_some_and(|name| !used_names.contains(name))
        {
            let _ = fs::remove_file(file);
        }
    }
}

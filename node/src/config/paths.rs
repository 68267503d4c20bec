//! The layout of `ORCA_HOME`.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::{env, io};

use orca_protocol::error::{Error, Result};
use orca_protocol::ids::PaneId;

use crate::platform;

#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
}

impl Layout {
    pub fn from_environment() -> Result<Self> {
        let root = match env::var_os(HOME_VARIABLE).filter(|root| !root.is_empty()) {
            Some(root) => std::path::absolute(root).ok(),
            None => get_default_root(),
        };
        let missing = || {
            Error::invalid("There is no data directory for this user.")
                .with_next_step("Set ORCA_HOME to a directory.")
        };
        Ok(Self { root: root.ok_or_else(missing)? })
    }

    pub fn from_root(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn is_default(&self) -> bool {
        get_default_root().is_some_and(|root| root == self.root)
    }

    pub fn create(&self) -> Result<()> {
        [
            self.root.clone(),
            self.root.join("run"),
            self.screens_directory(),
            self.bin_directory(),
            self.spool_directory(),
            self.mirrors_directory(),
            self.worktrees_directory(),
            self.scratch_directory(),
        ]
        .iter()
        .try_for_each(|directory| platform::create_private_directory(directory))
        .map_err(|error| Error::runtime(&format!("prepare {}", self.root.display()), error))
    }

    /// Takes the lock that a running node holds. Returns `None` if another process has it.
    pub fn try_lock(&self) -> io::Result<Option<File>> {
        let file = File::options()
            .create(true)
            .write(true)
            .truncate(false)
            .open(self.root.join("node.lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Returns true if no node holds the lock.
    pub fn is_unlocked(&self) -> bool {
        !self.root.exists() || self.try_lock().is_ok_and(|lock| lock.is_some())
    }

    /// Returns the panes whose hosts may be running.
    pub fn list_panes(&self) -> HashSet<PaneId> {
        let entries = self.root.join("run").read_dir().into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.path().file_stem()?.to_str()?.to_owned().try_into().ok())
            .collect()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn database_path(&self) -> PathBuf {
        self.root.join("orca.db")
    }

    pub fn config_path(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    /// The first entry of a pane's PATH. It holds this program under the name `orca`.
    pub fn bin_directory(&self) -> PathBuf {
        self.root.join("bin")
    }

    pub fn log_path(&self) -> PathBuf {
        self.root.join("node.log")
    }

    pub fn cache_directory(&self) -> PathBuf {
        self.root.join("cache")
    }

    /// The bare mirrors of peers' repositories.
    pub fn mirrors_directory(&self) -> PathBuf {
        self.root.join("repos")
    }

    pub fn worktrees_directory(&self) -> PathBuf {
        self.root.join("worktrees")
    }

    /// Emptied when the node starts.
    pub fn scratch_directory(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn spool_directory(&self) -> PathBuf {
        self.root.join("spool")
    }

    pub fn node_endpoint(&self) -> PathBuf {
        self.root.join("run").join("node")
    }

    pub fn pane_endpoint(&self, pane: &PaneId) -> PathBuf {
        self.root.join("run").join(pane.as_str())
    }

    /// The directory of an agent's launch files. It is deleted with the pane.
    pub fn pane_directory(&self, pane: &PaneId) -> PathBuf {
        self.pane_endpoint(pane).with_extension("files")
    }

    /// Removes the directory of each pane that is not in `panes`.
    pub fn remove_other_pane_directories(&self, panes: &[PaneId]) {
        for pane in self.list_panes().iter().filter(|pane| !panes.contains(pane)) {
            let _ = std::fs::remove_dir_all(self.pane_directory(pane));
        }
    }

    /// A file that is created exclusively, either by the pane's host or by a later node that
    /// abandons the pane.
    pub fn pane_claim_path(&self, pane: &PaneId) -> PathBuf {
        self.pane_directory(pane).join("claim")
    }

    /// The archived terminal output of the pane or Dispatch `id`.
    pub fn screen_path(&self, id: &str) -> PathBuf {
        self.screens_directory().join(id)
    }

    pub fn screens_directory(&self) -> PathBuf {
        self.root.join("screens")
    }
}

fn get_default_root() -> Option<PathBuf> {
    dirs::data_local_dir().map(|data| data.join("orca-mesh"))
}

pub const HOME_VARIABLE: &str = "ORCA_HOME";

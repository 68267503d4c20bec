//! The repositories that this node's user has registered, and the resolution of paths.

use std::path::PathBuf;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::Name;
use orca_protocol::methods::code::{Registered, Repositories};

use crate::config::program::resolve_from_home;
use crate::git::Repository;
use crate::store::{Store, code};
use crate::worker::environment::EnvironmentCache;

pub struct RepositoryCatalog {
    pub store: Store,
    pub environments: Arc<EnvironmentCache>,
}

impl RepositoryCatalog {
    pub async fn handle_request(&self, request: Repositories) -> Result<Vec<Registered>> {
        match request {
            Repositories::List => self.store.read(code::registered).await,
            Repositories::Add { path, name } => Ok(vec![self.add_repository(&path, name).await?]),
            Repositories::Remove(name) => {
                let remove = move |db: &rusqlite::Connection| {
                    if !code::unregister(db, &name)? {
                        return Err(unregistered_error(name.as_str()).into());
                    }
                    code::registered(db)
                };
                self.store.write(remove).await
            }
        }
    }

    /// Returns the directory of `name:NAME`, of a bare name, or of `path:DIR`.
    pub(super) async fn resolve_selector(&self, selector: &str) -> Result<PathBuf> {
        if let Some(path) = selector.strip_prefix("path:") {
            return resolve_directory(Some(path));
        }
        let name = selector.strip_prefix("name:").unwrap_or(selector);
        let entries = self.store.read(code::registered).await?;
        let entry = entries.iter().find(|entry| entry.name.as_str() == name);
        resolve_directory(Some(&entry.ok_or_else(|| unregistered_error(name))?.path))
    }

    async fn add_repository(&self, path: &str, name: Option<Name>) -> Result<Registered> {
        let git = self.environments.find_git().await?;
        let (Repository { root, .. }, _) =
            Repository::discover(&git, &resolve_directory(Some(path))?).await?;
        let directory_name = root.file_name().unwrap_or_default().to_string_lossy();
        let entry = Registered {
            name: name.unwrap_or_else(|| Name::coerce(&directory_name, "repository")),
            path: root.to_string_lossy().into_owned(),
        };
        self.store.write(move |db| code::register(db, &entry).map(|()| entry)).await
    }
}

/// Returns the canonical form of `path`, which defaults to the home directory.
pub fn resolve_directory(path: Option<&str>) -> Result<PathBuf> {
    let path = resolve_from_home(path.unwrap_or("~").as_ref());
    let cause = match dunce::canonicalize(&path) {
        Ok(directory) if directory.is_dir() => return Ok(directory),
        Ok(_) => "not a directory".to_owned(),
        Err(error) => error.to_string(),
    };
    let message = format!("The worker's node cannot work in {}: {cause}.", path.display());
    Err(Error::new(ErrorCode::WorktreeNotFound, message)
        .with_next_step("Pass --worktree path:DIR with a directory that exists on that node."))
}

fn unregistered_error(name: &str) -> Error {
    Error::new(ErrorCode::RepoNotFound, format!("That node has no repository registered as {name:?}."))
        .with_next_step("See `orca repo list --on NODE`, or add it with `orca repo add`. A directory is given as path:DIR.")
}

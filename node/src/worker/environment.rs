//! The environments that panes and git run in. None of them is ever stored.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orca_protocol::error::Result;
use orca_protocol::ids::TerminalHandle;
use orca_protocol::methods::caller::Environment;

use super::state::Worker;
use crate::git::{self, Git};
use crate::util::runtime::{lock, run_blocking};
use crate::{agents, platform};

pub struct EnvironmentCache {
    /// The binary that reports a login environment. Set if the node runs in the background.
    login_reporter: Option<PathBuf>,
    /// The last login environment, and when it was read.
    login: Mutex<Option<(Instant, Environment)>>,
    /// The environments of the local callers that launched or last addressed each worker.
    callers: Mutex<HashMap<TerminalHandle, Environment>>,
}

impl EnvironmentCache {
    pub fn new(login_reporter: Option<PathBuf>) -> Self {
        Self { login_reporter, login: Mutex::default(), callers: Mutex::default() }
    }

    /// Returns the node's own environment. Can block for a second while a login shell runs.
    pub fn get_base_environment(&self) -> Environment {
        let Some(orca) = &self.login_reporter else { return std::env::vars_os().collect() };
        let mut login = lock(&self.login);
        if let Some((read_at, environment)) = &*login
            && read_at.elapsed() < LOGIN_CACHE_TTL
        {
            return environment.clone();
        }
        let environment = platform::read_login_environment(orca).unwrap_or_else(|error| {
            tracing::warn!(%error, "the login environment is not available");
            platform::get_background_environment()
        });
        *login = Some((Instant::now(), environment.clone()));
        environment
    }

    /// Runs [`Self::get_base_environment`] off the async thread.
    pub async fn load_base_environment(self: &Arc<Self>) -> Result<Environment> {
        let cache = self.clone();
        run_blocking(move || cache.get_base_environment()).await
    }

    /// Call this after a failure, since the user may edit a shell profile and try again.
    pub fn expire_base_environment(&self) {
        *lock(&self.login) = None;
    }

    pub async fn find_git(self: &Arc<Self>) -> Result<Git> {
        let cache = self.clone();
        run_blocking(move || {
            Git::find(cache.get_base_environment(), "the worker's node")
                .inspect_err(|_| cache.expire_base_environment())
        })
        .await?
    }

    pub fn get_caller_environment(&self, worker: &Worker) -> Option<Environment> {
        lock(&self.callers).get(&worker.profile.terminal).cloned()
    }

    pub fn set_caller_environment(&self, worker: &Worker, environment: Environment) {
        lock(&self.callers).insert(worker.profile.terminal.clone(), environment);
    }

    /// Keeps the environment of an active pane, which a lead passes on to its workers.
    pub fn offer_caller_environment(&self, worker: &Worker, environment: Environment) {
        let mut callers = lock(&self.callers);
        if !worker.pane.state.is_active() || !callers.contains_key(&worker.profile.terminal) {
            callers.insert(worker.profile.terminal.clone(), environment);
        }
    }

    /// Drops the environment of an evicted worker, unless it has run and its policy keeps it.
    pub fn evict_caller_environment(&self, worker: &Worker) {
        if !(worker.profile.policy.keeps_environment && worker.pane.state.has_exited()) {
            lock(&self.callers).remove(&worker.profile.terminal);
        }
    }
}

/// Returns `base` with `overrides`, and without the variables that describe its surroundings.
pub fn build_pane_environment(
    mut base: Environment,
    overrides: Vec<(&str, OsString)>,
) -> Environment {
    base.retain(|(name, _)| {
        !agents::is_marker_variable(name)
            && !git::is_repository_variable(name)
            && !matches!(name.to_str(), Some("ORCA_RUN" | "ORCA_ENVIRONMENT"))
            && !overrides.iter().any(|(overridden, _)| platform::is_variable_name(name, overridden))
    });
    base.extend(overrides.into_iter().map(|(name, value)| (name.into(), value)));
    base
}

/// Consecutive starts share one login shell.
const LOGIN_CACHE_TTL: Duration = Duration::from_secs(60);

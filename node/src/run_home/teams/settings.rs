//! The team settings in effect: the stored ones, config.toml, and a project's `.orca.toml`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::caller::Caller;
use orca_protocol::methods::team::{ChangeTeamSettings, TeamChoices, TeamSettings};
use orca_protocol::status::PermissionMode;
use rusqlite::Connection;
use serde::Deserialize;

use crate::config::Config;
use crate::config::paths::Layout;
use crate::config::teams::{apply_choices, check_settings, find_conflicting_key, merge_settings};
use crate::store::{Store, teams};
use crate::tools::{ToolError, ToolErrorCode, ToolResult};
use crate::util::fs::read_text;
use crate::util::runtime::run_blocking;

pub(super) struct SettingsService {
    store: Store,
    layout: Layout,
}

impl SettingsService {
    pub fn new(store: Store, layout: Layout) -> Self {
        Self { store, layout }
    }

    pub async fn get_settings(&self) -> Result<TeamSettings> {
        let stored = self.store.read(teams::get_settings).await?;
        let settings = merge_settings(stored, &self.load_config_file().await?);
        check_settings(&settings)
            .map_err(|message| Config::invalid_file_error(&self.layout, &message))?;
        Ok(settings)
    }

    /// Returns the settings, unless they or the project of `caller` disable teams.
    pub async fn require_teams_enabled(&self, caller: Option<&Caller>) -> ToolResult<TeamSettings> {
        let settings = self.get_settings().await?;
        if !settings.enabled {
            return Err(teams_disabled(
                "The user has switched teams off, with `orca team settings` or in config.toml.",
            ));
        }
        if let Some(caller) = caller {
            let directory = PathBuf::from(&caller.working_directory);
            run_blocking(move || check_project_files(&directory)).await??;
        }
        Ok(settings)
    }

    pub async fn change_settings(&self, request: ChangeTeamSettings) -> Result<TeamSettings> {
        let ChangeTeamSettings { choices, revoke } = request;
        // In its own transaction, so that an invalid flag or config file cannot keep full access on.
        if revoke {
            let revoke_approvals = |settings: &mut TeamSettings| {
                settings.permission_mode = PermissionMode::Auto;
                settings.pi_allowed = false;
            };
            self.store.write(move |db| teams::update_settings(db, revoke_approvals)).await?;
        }
        let file = self.load_config_file().await?;
        if let Some(key) = find_conflicting_key(&choices, &file) {
            let message =
                format!("{} sets `{key}` under [teams].", self.layout.config_path().display());
            return Err(Error::invalid(message).with_next_step("Change it there."));
        }
        let update = move |db: &Connection| {
            let stored = teams::update_settings(db, |settings| apply_choices(&choices, settings))?;
            let mut settings = merge_settings(stored, &file);
            // A requested soft limit above the hard limit is an error, so undo the capping.
            settings.soft_limit = choices.soft_limit.unwrap_or(settings.soft_limit);
            check_settings(&settings)
                .map_err(|message| Error::invalid(message).with_next_step("Pass other values."))?;
            Ok(settings)
        };
        self.store.write(update).await
    }

    async fn load_config_file(&self) -> Result<TeamChoices> {
        let layout = self.layout.clone();
        Ok(run_blocking(move || Config::load(&layout)).await??.teams)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectFile {
    teams: Option<bool>,
}

/// Fails if a project file in `directory` or an ancestor disables teams or cannot be parsed.
fn check_project_files(directory: &Path) -> ToolResult<()> {
    let directory = dunce::canonicalize(directory).unwrap_or_else(|_| directory.to_owned());
    for path in directory.ancestors().map(|ancestor| ancestor.join(PROJECT_FILE_NAME)) {
        let project: Result<ProjectFile, String> = match read_text(&path, MAX_PROJECT_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => Err(error.to_string()),
            Ok(text) => toml::from_str(&text).map_err(|error| error.message().to_owned()),
        };
        let path = path.display();
        let project = project.map_err(|cause| {
            teams_disabled(format!("Teams are off until {path} can be read: {cause}."))
        })?;
        if project.teams == Some(false) {
            return Err(teams_disabled(format!("{path} switches teams off."))
                .with_next_step("Do the work without one."));
        }
    }
    Ok(())
}

fn teams_disabled(message: impl Into<String>) -> ToolError {
    ToolError::new(ToolErrorCode::TeamsDisabled, message)
}

const PROJECT_FILE_NAME: &str = ".orca.toml";
const MAX_PROJECT_FILE_BYTES: u64 = 64 << 10;

//! The JSON of `members.member` and of the `teams` row in `settings`.

use orca_protocol::methods::team::TeamSettings;
use orca_protocol::status::{Agent, PermissionMode};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberRecord {
    /// Equal to the Dispatch's label, except in rows from releases that accepted a leading `_` or
    /// `-`. Those labels are not a valid `Name`.
    pub label: String,
    pub role: String,
    pub agent: Agent,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub unsent_task: Option<UnsentTask>,
    /// When the lead last sent the member a message.
    pub last_sent_at_ms: Option<i64>,
}

/// A first task that the user gave before the lead had its first prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnsentTask {
    /// The text to send after the lead's first prompt.
    Deferred(String),
    /// The lead exited before its first prompt.
    Dropped,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TeamSettingsRecord {
    enabled: bool,
    soft_limit: u32,
    hard_limit: u32,
    idle_ms: u32,
    confirm_ms: u32,
    permission_mode: PermissionMode,
    pi_allowed: bool,
}

impl From<TeamSettings> for TeamSettingsRecord {
    fn from(settings: TeamSettings) -> Self {
        Self {
            enabled: settings.enabled,
            soft_limit: settings.soft_limit,
            hard_limit: settings.hard_limit,
            idle_ms: settings.idle_ms,
            confirm_ms: settings.confirm_ms,
            permission_mode: settings.permission_mode,
            pi_allowed: settings.pi_allowed,
        }
    }
}

impl From<TeamSettingsRecord> for TeamSettings {
    fn from(record: TeamSettingsRecord) -> Self {
        Self {
            enabled: record.enabled,
            soft_limit: record.soft_limit,
            hard_limit: record.hard_limit,
            idle_ms: record.idle_ms,
            confirm_ms: record.confirm_ms,
            permission_mode: record.permission_mode,
            pi_allowed: record.pi_allowed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_and_settings_keep_their_json() {
        let unsent_tasks =
            [None, Some(UnsentTask::Deferred("Test it.".to_owned())), Some(UnsentTask::Dropped)];
        let members = unsent_tasks.map(|unsent_task| MemberRecord {
            label: "dev".to_owned(),
            role: "developer".to_owned(),
            agent: Agent::Claude,
            model: Some("model-1".to_owned()),
            effort: Some("low".to_owned()),
            unsent_task,
            last_sent_at_ms: Some(1),
        });
        let mut lines = Vec::from(members.map(|member| serde_json::to_string(&member).unwrap()));
        let settings = TeamSettingsRecord::from(TeamSettings::default());
        lines.push(serde_json::to_string(&settings).unwrap());
        insta::assert_snapshot!("team", lines.join("\n"));
    }
}

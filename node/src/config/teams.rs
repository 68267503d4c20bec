//! Merging and validation of the team settings.

use orca_protocol::methods::team::{TeamChoices, TeamSettings};

/// Overrides `stored` with the values in config.toml. Unless the file sets the soft limit, it is
/// capped at the resulting hard limit.
pub fn merge_settings(mut stored: TeamSettings, file: &TeamChoices) -> TeamSettings {
    stored.soft_limit = stored.soft_limit.min(file.hard_limit.unwrap_or(stored.hard_limit));
    apply_choices(file, &mut stored);
    stored
}

/// A negative or NaN duration becomes `u32::MAX`, which [`check_settings`] rejects.
pub fn apply_choices(choices: &TeamChoices, settings: &mut TeamSettings) {
    let to_milliseconds =
        |minutes: f64| if minutes >= 0.0 { (minutes * 60_000.0).ceil() as u32 } else { u32::MAX };
    settings.enabled = choices.enabled.unwrap_or(settings.enabled);
    settings.soft_limit = choices.soft_limit.unwrap_or(settings.soft_limit);
    settings.hard_limit = choices.hard_limit.unwrap_or(settings.hard_limit);
    settings.idle_ms = choices.idle_minutes.map_or(settings.idle_ms, to_milliseconds);
    settings.confirm_ms = choices.confirm_minutes.map_or(settings.confirm_ms, to_milliseconds);
}

/// Returns the first key that both `flags` and `file` set.
pub fn find_conflicting_key(flags: &TeamChoices, file: &TeamChoices) -> Option<&'static str> {
    let keys = [
        flags.enabled.and(file.enabled).and(Some("enabled")),
        flags.soft_limit.and(file.soft_limit).and(Some("soft_limit")),
        flags.hard_limit.and(file.hard_limit).and(Some("hard_limit")),
        flags.idle_minutes.and(file.idle_minutes).and(Some("idle_minutes")),
        flags.confirm_minutes.and(file.confirm_minutes).and(Some("confirm_minutes")),
    ];
    keys.into_iter().flatten().next()
}

pub fn check_settings(settings: &TeamSettings) -> Result<(), String> {
    let TeamSettings { soft_limit, hard_limit, idle_ms, confirm_ms, .. } = *settings;
    if !(1..=hard_limit).contains(&soft_limit) || hard_limit > MAX_MEMBERS {
        return Err(format!("A team's limits must be 1 <= soft <= hard <= {MAX_MEMBERS}."));
    }
    if idle_ms > MAX_IDLE_MINUTES * 60_000 {
        return Err(format!("The idle time is at most {MAX_IDLE_MINUTES} minutes."));
    }
    if !(1..=MAX_CONFIRM_MINUTES * 60_000).contains(&confirm_ms) {
        return Err(format!(
            "The time to confirm is above 0, and at most {MAX_CONFIRM_MINUTES} minutes."
        ));
    }
    Ok(())
}

/// Fails if the values in `file` are invalid whatever the stored settings are.
pub(super) fn check_file(file: &TeamChoices) -> Result<(), String> {
    let widest = TeamSettings { soft_limit: 1, hard_limit: MAX_MEMBERS, ..TeamSettings::default() };
    check_settings(&merge_settings(widest, file))
}

const MAX_MEMBERS: u32 = 20;
const MAX_IDLE_MINUTES: u32 = 120;
/// Agents time out a tool call after ten minutes.
const MAX_CONFIRM_MINUTES: u32 = 9;

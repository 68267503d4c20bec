//! Leads, teams, their members, and the user's team settings.
//!
//! A member whose JSON cannot be decoded is omitted by the functions that return a [`Member`].
//! Those that use only columns still include it, so ending its team stops it.

use orca_protocol::ids::{DispatchId, RunId, TeamId, WorkerId};
use orca_protocol::methods::team::TeamSettings;
use rusqlite::{Connection, OptionalExtension, Params};

use super::dispatches::DispatchRecord;
use super::events::{self, Event};
use crate::store::formats::team::TeamSettingsRecord;
pub use crate::store::formats::team::{MemberRecord, UnsentTask};
use crate::store::{Id, Json, StoreResult, find_undecodable, query_record, query_records};
use crate::util::clock::now_ms;

#[derive(Clone, Debug)]
pub struct Team {
    pub id: TeamId,
    pub run: RunId,
    pub focused: Option<DispatchId>,
}

/// The status of a team that has ended.
pub enum TeamOutcome {
    Completed,
    /// The team was started for its first member, which could not be created.
    Failed,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub dispatch: DispatchId,
    pub team: TeamId,
    pub is_archived: bool,
    pub record: MemberRecord,
}

impl Member {
    pub fn worker_id(&self) -> WorkerId {
        WorkerId::from_dispatch(&self.dispatch)
    }
}

/// Returns the Run's lead, unless it can no longer lead.
pub fn find_lead(db: &Connection, run: &RunId) -> StoreResult<Option<DispatchRecord>> {
    let sql =
        "SELECT route FROM dispatches WHERE id = (SELECT dispatch_id FROM leads WHERE run_id = ?)";
    Ok(query_record(db, sql, [run.as_str()])?.filter(DispatchRecord::can_lead))
}

pub fn set_lead(db: &Connection, run: &RunId, lead: &DispatchId) -> StoreResult<()> {
    let sql = "REPLACE INTO leads (run_id, dispatch_id) VALUES (?, ?)";
    db.execute(sql, [run.as_str(), lead.as_str()])?;
    events::append(db, &Event::LeadChanged { run: run.clone() })
}

/// Stores the digest of the project's agent settings that the user has accepted for the Run.
pub fn accept_project_digest(db: &Connection, run: &RunId, digest: &str) -> StoreResult<()> {
    db.execute("UPDATE leads SET project = ? WHERE run_id = ?", [digest, run.as_str()])?;
    Ok(())
}

pub fn is_project_digest_accepted(db: &Connection, run: &RunId, digest: &str) -> StoreResult<bool> {
    let mut query = db.prepare_cached("SELECT 1 FROM leads WHERE run_id = ? AND project = ?")?;
    Ok(query.exists([run.as_str(), digest])?)
}

pub fn find_active(db: &Connection, run: &RunId) -> StoreResult<Option<Team>> {
    let mut query =
        db.prepare_cached("SELECT id, focused FROM teams WHERE run_id = ? AND status = 'active'")?;
    let team = query.query_row([run.as_str()], |row| {
        let Id(id) = row.get(0)?;
        let focused = row.get::<_, Option<Id<_>>>(1)?.map(|Id(dispatch)| dispatch);
        Ok(Team { id, run: run.clone(), focused })
    });
    Ok(team.optional()?)
}

pub fn insert(db: &Connection, id: TeamId, run: RunId) -> StoreResult<Team> {
    db.execute(
        "INSERT INTO teams (id, run_id, status, created_at) VALUES (?, ?, 'active', ?)",
        (id.as_str(), run.as_str(), now_ms()),
    )?;
    append_change_event(db, &id)?;
    Ok(Team { id, run, focused: None })
}

pub fn mark_ended(db: &Connection, team: &TeamId, outcome: TeamOutcome) -> StoreResult<()> {
    let status = match outcome {
        TeamOutcome::Completed => "completed",
        TeamOutcome::Failed => "failed",
    };
    db.execute("UPDATE teams SET status = ? WHERE id = ?", [status, team.as_str()])?;
    append_change_event(db, team)
}

pub fn set_focus(db: &Connection, team: &TeamId, member: &DispatchId) -> StoreResult<()> {
    db.execute("UPDATE teams SET focused = ? WHERE id = ?", [member.as_str(), team.as_str()])?;
    append_change_event(db, team)
}

/// The new member gets the focus unless an active member has it.
pub fn insert_member(
    db: &Connection,
    team: &TeamId,
    dispatch: &DispatchId,
    record: &MemberRecord,
) -> StoreResult<()> {
    db.execute(
        "INSERT INTO members (dispatch_id, team_id, archived, member) VALUES (?, ?, FALSE, ?)",
        (dispatch.as_str(), team.as_str(), Json(record)),
    )?;
    db.execute(
        "UPDATE teams SET focused = ? WHERE id = ?
         AND NOT EXISTS (SELECT 1 FROM members WHERE dispatch_id = focused AND NOT archived)",
        [dispatch.as_str(), team.as_str()],
    )?;
    append_change_event(db, team)
}

/// Stores `member.record`.
pub fn update_member(db: &Connection, member: &Member) -> StoreResult<()> {
    db.prepare_cached("UPDATE members SET member = ? WHERE dispatch_id = ?")?
        .execute((Json(&member.record), member.dispatch.as_str()))?;
    append_change_event(db, &member.team)
}

pub fn mark_archived(db: &Connection, member: &DispatchId) -> StoreResult<()> {
    let sql = "UPDATE members SET archived = TRUE WHERE dispatch_id = ? RETURNING team_id";
    match db.query_row(sql, [member.as_str()], |row| row.get(0)).optional()? {
        Some(Id(team)) => append_change_event(db, &team),
        None => Ok(()),
    }
}

/// Returns false for a Dispatch that is not a member.
pub fn is_archived(db: &Connection, dispatch: &DispatchId) -> StoreResult<bool> {
    let mut query =
        db.prepare_cached("SELECT 1 FROM members WHERE dispatch_id = ? AND archived")?;
    Ok(query.exists([dispatch.as_str()])?)
}

pub fn find_member(db: &Connection, dispatch: &DispatchId) -> StoreResult<Option<Member>> {
    let sql = "SELECT dispatch_id, team_id, archived, member FROM members WHERE dispatch_id = ?";
    Ok(query_members(db, sql, [dispatch.as_str()])?.pop())
}

/// Returns the members that are not archived, newest first.
pub fn list_members(db: &Connection, team: &TeamId) -> StoreResult<Vec<Member>> {
    let sql = "SELECT dispatch_id, team_id, archived, member FROM members
        WHERE team_id = ? AND NOT archived ORDER BY rowid DESC";
    query_members(db, sql, [team.as_str()])
}

/// Counts the members that are not archived.
pub fn count_members(db: &Connection, team: &TeamId) -> StoreResult<u32> {
    let mut query =
        db.prepare_cached("SELECT count(*) FROM members WHERE team_id = ? AND NOT archived")?;
    Ok(query.query_row([team.as_str()], |row| row.get(0))?)
}

/// Returns the Dispatches of the members that are not archived.
pub fn list_member_dispatches(db: &Connection, team: &TeamId) -> StoreResult<Vec<DispatchRecord>> {
    let sql = "SELECT route FROM dispatches
        WHERE id IN (SELECT dispatch_id FROM members WHERE team_id = ? AND NOT archived)";
    query_records(db, sql, [team.as_str()])
}

/// Returns the Dispatches of the lead and the members of every active team.
pub fn list_active_dispatches(db: &Connection) -> StoreResult<Vec<DispatchRecord>> {
    let sql = "SELECT route FROM dispatches WHERE id IN (
        SELECT dispatch_id FROM teams JOIN members ON team_id = teams.id
        WHERE status = 'active' AND NOT archived
        UNION SELECT dispatch_id FROM teams JOIN leads USING (run_id) WHERE status = 'active')";
    query_records(db, sql, [])
}

/// Returns the Run's lead and archived members, if the outbox has a pending item for them.
pub fn list_dispatches_with_pending_items(
    db: &Connection,
    run: &RunId,
) -> StoreResult<Vec<DispatchRecord>> {
    let sql = "SELECT route FROM dispatches WHERE id IN (
        SELECT dispatch_id FROM teams JOIN members ON team_id = teams.id WHERE run_id = ?1 AND archived
        UNION SELECT dispatch_id FROM leads WHERE run_id = ?1
        INTERSECT SELECT dispatch_id FROM outbox WHERE refusal IS NULL)";
    query_records(db, sql, [run.as_str()])
}

/// Deletes the unread mail that the team's members sent.
pub fn delete_unread_mail(db: &Connection, team: &Team) -> StoreResult<()> {
    db.execute(
        "DELETE FROM mail WHERE run_id = ?1 AND number > (SELECT read_through FROM runs WHERE id = ?1)
         AND dispatch_id IN (SELECT dispatch_id FROM members WHERE team_id = ?2)",
        [team.run.as_str(), team.id.as_str()],
    )?;
    Ok(())
}

/// Returns the stored settings, without the overrides of config.toml.
pub fn get_settings(db: &Connection) -> StoreResult<TeamSettings> {
    let sql = "SELECT value FROM settings WHERE name = 'teams'";
    let record: Option<TeamSettingsRecord> = query_record(db, sql, [])?;
    Ok(record.map(TeamSettings::from).unwrap_or_default())
}

pub fn update_settings(
    db: &Connection,
    update: impl FnOnce(&mut TeamSettings),
) -> StoreResult<TeamSettings> {
    let mut settings = get_settings(db)?;
    update(&mut settings);
    let record = TeamSettingsRecord::from(settings.clone());
    db.execute("REPLACE INTO settings (name, value) VALUES ('teams', ?)", [Json(record)])?;
    Ok(settings)
}

pub(super) fn list_undecodable(db: &Connection) -> StoreResult<Vec<String>> {
    find_undecodable::<MemberRecord>(db, "members", "dispatch_id", "member")
}

fn query_members(db: &Connection, sql: &str, parameters: impl Params) -> StoreResult<Vec<Member>> {
    let mut query = db.prepare_cached(sql)?;
    let rows = query.query_map(parameters, |row| {
        let Ok(Json(record)) = row.get(3) else { return Ok(None) };
        let Id(dispatch) = row.get(0)?;
        let Id(team) = row.get(1)?;
        Ok(Some(Member { dispatch, team, is_archived: row.get(2)?, record }))
    })?;
    Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

fn append_change_event(db: &Connection, team: &TeamId) -> StoreResult<()> {
    events::append(db, &Event::TeamChanged { team: team.clone() })
}

//! The `assignments` table: one row for each Dispatch that this node has run.

use std::collections::HashSet;

use orca_protocol::ids::DispatchId;
use rusqlite::Connection;

use super::mail::UNREAD_SENDERS;
use crate::store::formats::worker::Worker;
use crate::store::{Json, StoreResult, query_record, query_records};

/// A row with `is_live` is loaded when the node starts.
pub fn save(db: &Connection, worker: &Worker, is_live: bool) -> StoreResult<()> {
    let sql = "INSERT INTO assignments (dispatch_id, terminal, live, pane_id, updated_at, record)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (dispatch_id)
        DO UPDATE SET live = ?3, pane_id = ?4, updated_at = ?5, record = ?6";
    db.prepare_cached(sql)?.execute((
        worker.dispatch.id.as_str(),
        worker.profile.terminal.as_str(),
        is_live,
        worker.pane.id.as_str(),
        worker.revision,
        Json(worker),
    ))?;
    Ok(())
}

pub fn delete(db: &Connection, dispatch: &DispatchId) -> StoreResult<()> {
    db.execute("DELETE FROM assignments WHERE dispatch_id = ?", [dispatch.as_str()])?;
    Ok(())
}

pub fn get_by_dispatch(db: &Connection, dispatch: &DispatchId) -> StoreResult<Option<Worker>> {
    query_record(db, "SELECT record FROM assignments WHERE dispatch_id = ?", [dispatch.as_str()])
}

/// Returns the terminal's latest Dispatch.
pub fn get_by_terminal(db: &Connection, terminal: &str) -> StoreResult<Option<Worker>> {
    let sql = "SELECT record FROM assignments WHERE terminal = ? ORDER BY number DESC LIMIT 1";
    query_record(db, sql, [terminal])
}

pub fn has_terminal(db: &Connection, terminal: &str) -> StoreResult<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM assignments WHERE terminal = ?")?.exists([terminal])?)
}

pub fn list_live(db: &Connection) -> StoreResult<Vec<Worker>> {
    query_records(db, "SELECT record FROM assignments WHERE live", [])
}

/// Returns the rows that are not live, have not changed since `cutoff_ms`, and have no mail that is
/// unread on this node and no item in the outbox.
pub fn list_dormant(db: &Connection, cutoff_ms: i64) -> StoreResult<Vec<Worker>> {
    let sql = format!(
        "SELECT record FROM assignments WHERE NOT live AND updated_at < ?
         AND dispatch_id NOT IN ({UNREAD_SENDERS})
         AND dispatch_id NOT IN (SELECT dispatch_id FROM outbox)"
    );
    query_records(db, &sql, [cutoff_ms])
}

/// Returns the pane ids of the live rows, including those that cannot be decoded. Returns `None`
/// if a row's pane is unknown, because it could not be migrated.
pub fn list_live_pane_ids(db: &Connection) -> StoreResult<Option<HashSet<String>>> {
    query_names(db, "SELECT pane_id FROM assignments WHERE live")
}

/// Returns true if a live row that cannot be decoded may be that of the pane that `capability` names.
pub fn may_be_undecodable(db: &Connection, capability: &str) -> StoreResult<bool> {
    let mut query = db.prepare_cached(
        "SELECT record FROM assignments WHERE live AND (pane_id IS NULL OR instr(?, pane_id))",
    )?;
    let mut rows = query.query_map([capability], |row| row.get::<_, Json<Worker>>(0))?;
    Ok(rows.any(|row| row.is_err()))
}

/// Returns the names of the files in `screens/` that a row may read. Returns `None` if a row's
/// pane is unknown.
pub fn list_screen_names(db: &Connection) -> StoreResult<Option<HashSet<String>>> {
    query_names(db, "SELECT dispatch_id FROM assignments UNION SELECT pane_id FROM assignments")
}

pub(super) fn list_undecodable(db: &Connection) -> StoreResult<Vec<String>> {
    crate::store::find_undecodable::<Worker>(db, "assignments", "dispatch_id", "record")
}

fn query_names(db: &Connection, sql: &str) -> StoreResult<Option<HashSet<String>>> {
    let mut query = db.prepare(sql)?;
    let names = query.query_map([], |row| row.get::<_, Option<String>>(0))?;
    Ok(names.collect::<Result<_, _>>()?)
}

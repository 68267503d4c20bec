//! The Run home's Dispatches. The `route` column holds a [`DispatchRecord`].

use orca_protocol::ids::{DispatchId, RunId, TaskId};
use rusqlite::{Connection, OptionalExtension};

use super::events::{self, Event};
use super::mail::UNREAD_SENDERS;
pub use crate::store::formats::dispatch::DispatchRecord;
use crate::store::{Id, Json, StoreResult, find_undecodable, query_record, query_records};
use crate::util::clock::now_ms;

pub fn create(db: &Connection, record: &DispatchRecord) -> StoreResult<()> {
    let DispatchRecord { dispatch, run, task, label, created_at, .. } = record;
    db.prepare_cached(
        "INSERT INTO dispatches (id, run_id, task_id, label, open, updated_at, route)
         VALUES (?, ?, ?, ?, 1, ?, ?)",
    )?
    .execute((
        dispatch.as_str(),
        run.as_str(),
        task.as_str(),
        label.as_str(),
        created_at,
        Json(record),
    ))?;
    log_change(db, dispatch)
}

pub fn update(db: &Connection, record: &DispatchRecord) -> StoreResult<()> {
    let terminal = record.worker.as_ref().map(|worker| worker.terminal.as_str());
    db.prepare_cached(
        "UPDATE dispatches SET terminal = ?, open = ?, updated_at = ?, route = ? WHERE id = ?",
    )?
    .execute((
        terminal,
        !record.is_settled(),
        now_ms(),
        Json(record),
        record.dispatch.as_str(),
    ))?;
    log_change(db, &record.dispatch)
}

pub fn delete(db: &Connection, dispatch: &DispatchId) -> StoreResult<()> {
    db.execute("DELETE FROM dispatches WHERE id = ?", [dispatch.as_str()])?;
    log_change(db, dispatch)
}

pub fn find_by_id(db: &Connection, id: &str) -> StoreResult<Option<DispatchRecord>> {
    query_record(db, "SELECT route FROM dispatches WHERE id = ?", [id])
}

/// Returns the terminal's newest Dispatch.
pub fn find_by_terminal(db: &Connection, terminal: &str) -> StoreResult<Option<DispatchRecord>> {
    let sql = "SELECT route FROM dispatches WHERE terminal = ? ORDER BY number DESC LIMIT 1";
    query_record(db, sql, [terminal])
}

/// Returns the Run's newest Dispatch with `label`.
pub fn find_by_label(
    db: &Connection,
    label: &str,
    run: &RunId,
) -> StoreResult<Option<DispatchRecord>> {
    let sql =
        "SELECT route FROM dispatches WHERE label = ? AND run_id = ? ORDER BY number DESC LIMIT 1";
    query_record(db, sql, [label, run.as_str()])
}

/// Returns the newest Dispatch with `label` in each of up to five Runs.
pub fn list_ids_by_label(db: &Connection, label: &str) -> StoreResult<Vec<(DispatchId, RunId)>> {
    let mut query = db.prepare_cached(
        "SELECT id, run_id, max(number) FROM dispatches WHERE label = ? GROUP BY run_id LIMIT 5",
    )?;
    let rows = query
        .query_map([label], |row| Ok((row.get::<_, Id<_>>(0)?.0, row.get::<_, Id<_>>(1)?.0)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub fn find_latest(db: &Connection, task: &TaskId) -> StoreResult<Option<DispatchRecord>> {
    find_latest_id(db, task)?.map_or(Ok(None), |id| find_by_id(db, id.as_str()))
}

pub fn find_latest_id(db: &Connection, task: &TaskId) -> StoreResult<Option<DispatchId>> {
    let mut query = db.prepare_cached(
        "SELECT id FROM dispatches WHERE task_id = ? ORDER BY number DESC LIMIT 1",
    )?;
    Ok(query.query_row([task.as_str()], |row| row.get(0).map(|Id(id)| id)).optional()?)
}

/// Returns the newest Dispatches of any Run that are not settled.
pub fn list_all_open(db: &Connection, limit: u32) -> StoreResult<Vec<DispatchRecord>> {
    let sql = "SELECT route FROM dispatches INDEXED BY open_dispatches
               WHERE open ORDER BY number DESC LIMIT ?";
    query_records(db, sql, [limit])
}

/// Returns the Run's Dispatches that are not settled, oldest first. Fails if one cannot be decoded,
/// since a caller acts on all of them.
pub fn list_open(db: &Connection, run: &RunId) -> StoreResult<Vec<DispatchRecord>> {
    let mut query = db.prepare_cached(
        "SELECT route FROM dispatches INDEXED BY open_dispatches
         WHERE run_id = ? AND open ORDER BY number",
    )?;
    let rows = query.query_map([run.as_str()], |row| row.get(0).map(|Json(record)| record))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Returns up to `limit` Dispatches that are older than `before`, newest first.
pub fn list(
    db: &Connection,
    run: Option<&RunId>,
    before: Option<&DispatchId>,
    limit: u32,
) -> StoreResult<Vec<DispatchRecord>> {
    let in_run = if run.is_some() { "run_id = ?1" } else { "?1 IS NULL" };
    // No SQL limit: an undecodable row is skipped, and must not make the page look like the last.
    let mut query = db.prepare_cached(&format!(
        "SELECT route FROM dispatches WHERE {in_run}
         AND number < iif(?2 IS NULL, 1 << 62, (SELECT number FROM dispatches WHERE id = ?2))
         ORDER BY number DESC"
    ))?;
    let parameters = (run.map(RunId::as_str), before.map(DispatchId::as_str));
    let rows = query.query_map(parameters, |row| Ok(row.get(0).ok().map(|Json(record)| record)))?;
    Ok(rows.filter_map(Result::transpose).take(limit as usize).collect::<Result<_, _>>()?)
}

/// Returns the settled Dispatches from before `cutoff_ms`, except leads, members that are not
/// archived, and the senders of unread mail.
pub fn list_prunable(db: &Connection, cutoff_ms: i64) -> StoreResult<Vec<DispatchRecord>> {
    let sql = format!(
        "SELECT route FROM dispatches WHERE NOT open AND updated_at < ?
         AND id NOT IN (SELECT dispatch_id FROM leads)
         AND id NOT IN (SELECT dispatch_id FROM members WHERE NOT archived)
         AND id NOT IN ({UNREAD_SENDERS})"
    );
    query_records(db, &sql, [cutoff_ms])
}

pub(super) fn list_undecodable(db: &Connection) -> StoreResult<Vec<String>> {
    find_undecodable::<DispatchRecord>(db, "dispatches", "id", "route")
}

fn log_change(db: &Connection, dispatch: &DispatchId) -> StoreResult<()> {
    events::append(db, &Event::DispatchChanged { dispatch: dispatch.clone() })
}

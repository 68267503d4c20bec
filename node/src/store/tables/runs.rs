//! Runs, and the callers that are bound to them.

use orca_protocol::ids::RunId;
use orca_protocol::methods::runs::RunView;
use rusqlite::{Connection, OptionalExtension, Row};

use crate::store::{Id, StoreResult, collect_page};
use crate::util::clock::now_ms;

pub fn create(db: &Connection, run: &RunId, objective: &str, caller: &str) -> StoreResult<()> {
    db.execute(
        "INSERT INTO runs (id, objective, consumer, created_at) VALUES (?, ?, ?, ?)",
        (run.as_str(), objective, caller, now_ms()),
    )?;
    bind(db, run, caller)
}

pub fn bind(db: &Connection, run: &RunId, caller: &str) -> StoreResult<()> {
    db.execute("REPLACE INTO run_bindings (caller, run_id) VALUES (?, ?)", (caller, run.as_str()))?;
    db.execute("UPDATE runs SET consumer = ? WHERE id = ?", (caller, run.as_str()))?;
    Ok(())
}

pub fn unbind(db: &Connection, caller: &str) -> StoreResult<()> {
    db.execute("DELETE FROM run_bindings WHERE caller = ?", [caller])?;
    Ok(())
}

/// Deletes a Run that was created implicitly at or after `since_ms`, if it is empty.
pub fn delete_if_unused(db: &Connection, run: &RunId, since_ms: i64) -> StoreResult<()> {
    db.execute(
        "DELETE FROM runs WHERE id = ?1 AND objective = '' AND created_at >= ?2 AND NOT EXISTS (SELECT 1 FROM tasks WHERE run_id = ?1)
         AND NOT EXISTS (SELECT 1 FROM mail WHERE run_id = ?1) AND NOT EXISTS (SELECT 1 FROM teams WHERE run_id = ?1)",
        (run.as_str(), since_ms),
    )?;
    Ok(())
}

pub fn find_by_id(db: &Connection, run: &str) -> StoreResult<Option<RunView>> {
    let mut query = db.prepare_cached("SELECT * FROM runs WHERE id = ?")?;
    Ok(query.query_row([run], to_view).optional()?)
}

pub fn find_by_caller(db: &Connection, caller: &str) -> StoreResult<Option<RunView>> {
    let mut query = db.prepare_cached(
        "SELECT * FROM runs WHERE id = (SELECT run_id FROM run_bindings WHERE caller = ?)",
    )?;
    Ok(query.query_row([caller], to_view).optional()?)
}

/// Returns the Runs that are older than `before`, newest first, and whether more follow.
pub fn list(
    db: &Connection,
    before: Option<&RunId>,
    limit: u32,
) -> StoreResult<(Vec<RunView>, bool)> {
    let mut query = db.prepare_cached(
        "SELECT * FROM runs WHERE number < iif(?1 IS NULL, 1 << 62, (SELECT number FROM runs WHERE id = ?1))
         ORDER BY number DESC",
    )?;
    let rows = query.query_map([before.map(RunId::as_str)], to_view)?;
    collect_page(rows, limit, |run| run.objective.len() + run.coordinator.len())
}

fn to_view(row: &Row<'_>) -> rusqlite::Result<RunView> {
    Ok(RunView {
        run_id: row.get::<_, Id<_>>("id")?.0,
        objective: row.get("objective")?,
        coordinator: row.get("consumer")?,
        created_at: row.get("created_at")?,
    })
}

//! Tasks and their dependencies.

use orca_protocol::ids::{RunId, TaskId};
use orca_protocol::json;
use orca_protocol::methods::runs::{TaskDetails, TaskReceipt, TaskStatus, TaskView};
use rusqlite::{Connection, OptionalExtension, Row};
use serde_json::Value;

use super::events::{self, Event};
use crate::store::{Id, Json, StoreResult, collect_page};
use crate::util::clock::now_ms;

/// The Task is `ready` until it is given dependencies.
pub fn create(
    db: &Connection,
    task: &TaskId,
    run: &RunId,
    spec: &str,
    details: &TaskDetails,
) -> StoreResult<()> {
    let TaskDetails { title, display_name, parent, .. } = details;
    db.prepare_cached(
        "INSERT INTO tasks (id, run_id, status, created_at, parent_id, title, display_name, spec)
         VALUES (?, ?, 'ready', ?, ?, ?, ?, ?)",
    )?
    .execute((task.as_str(), run.as_str(), now_ms(), parent, title, display_name, spec))?;
    Ok(())
}

/// Does nothing if another Task depends on it.
pub fn delete(db: &Connection, task: &TaskId) -> StoreResult<()> {
    db.execute(
        "DELETE FROM tasks WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM dependencies WHERE needs = ?1)",
        [task.as_str()],
    )?;
    Ok(())
}

pub fn find_by_id(db: &Connection, task: &str) -> StoreResult<Option<TaskReceipt>> {
    let mut query = db.prepare_cached("SELECT id, run_id, status FROM tasks WHERE id = ?")?;
    Ok(query.query_row([task], to_receipt).optional()?)
}

pub fn get_spec(db: &Connection, task: &TaskId) -> StoreResult<String> {
    let mut query = db.prepare_cached("SELECT spec FROM tasks WHERE id = ?")?;
    Ok(query.query_row([task.as_str()], |row| row.get(0))?)
}

/// Also updates `ready` and `pending`, for this Task and for those that depend on it.
pub fn set_status(db: &Connection, task: &TaskId, status: &TaskStatus) -> StoreResult<()> {
    let completed_at = matches!(status, TaskStatus::Completed | TaskStatus::Failed).then(now_ms);
    db.prepare_cached("UPDATE tasks SET status = ?, completed_at = ? WHERE id = ?")?.execute((
        status.as_str(),
        completed_at,
        task.as_str(),
    ))?;
    update_readiness(db, task)
}

pub fn set_result(db: &Connection, task: &TaskId, result: &Value) -> StoreResult<()> {
    db.prepare_cached("UPDATE tasks SET result = ? WHERE id = ?")?
        .execute((Json(result), task.as_str()))?;
    Ok(())
}

pub fn set_dependencies(db: &Connection, task: &TaskId, needs: &[TaskId]) -> StoreResult<()> {
    db.prepare_cached("DELETE FROM dependencies WHERE task_id = ?")?.execute([task.as_str()])?;
    for needed in needs {
        db.prepare_cached("INSERT OR IGNORE INTO dependencies (task_id, needs) VALUES (?, ?)")?
            .execute([task.as_str(), needed.as_str()])?;
    }
    update_readiness(db, task)
}

pub fn has_dependents(db: &Connection, task: &TaskId) -> StoreResult<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM dependencies WHERE needs = ?")?.exists([task.as_str()])?)
}

pub fn depends_on_itself(db: &Connection, task: &TaskId) -> StoreResult<bool> {
    let mut query = db.prepare_cached(
        "WITH RECURSIVE needed (id) AS (
             SELECT needs FROM dependencies WHERE task_id = ?1
             UNION SELECT needs FROM dependencies JOIN needed ON task_id = needed.id
         ) SELECT 1 FROM needed WHERE id = ?1",
    )?;
    Ok(query.exists([task.as_str()])?)
}

pub fn list_unmet_dependencies(db: &Connection, task: &TaskId) -> StoreResult<Vec<String>> {
    let mut query = db.prepare_cached(
        "SELECT needs FROM dependencies JOIN tasks ON id = needs WHERE task_id = ? AND status != 'completed'",
    )?;
    Ok(query.query_map([task.as_str()], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub struct TaskFilter<'a> {
    pub run: &'a RunId,
    pub status: Option<TaskStatus>,
    /// Only Tasks that are older than this one.
    pub before: Option<TaskId>,
    pub limit: u32,
}

/// Returns the Tasks that `filter` selects, newest first, and whether more follow. `transform` is
/// applied to each before its size is measured.
pub fn list(
    db: &Connection,
    filter: &TaskFilter<'_>,
    transform: impl Fn(TaskView) -> TaskView,
) -> StoreResult<(Vec<TaskView>, bool)> {
    let (run, status, before) = (filter.run, filter.status.as_ref(), filter.before.as_ref());
    let with_status = if status.is_some() { "status = ?2" } else { "?2 IS NULL" };
    let mut query = db.prepare_cached(&format!(
        "SELECT id, run_id, status, title, display_name, spec, parent_id, result, created_at, completed_at,
             (SELECT json_group_array(needs) FROM dependencies WHERE task_id = tasks.id),
             (SELECT id FROM dispatches WHERE task_id = tasks.id ORDER BY number DESC LIMIT 1)
         FROM tasks WHERE run_id = ?1 AND {with_status}
             AND number < iif(?3 IS NULL, 1 << 62, (SELECT number FROM tasks WHERE id = ?3))
         ORDER BY number DESC"
    ))?;
    let parameters = (run.as_str(), status.map(TaskStatus::as_str), before.map(TaskId::as_str));
    let rows = query.query_map(parameters, |row| to_view(row).map(&transform))?;
    collect_page(rows, filter.limit, |task| orca_protocol::codec::encode(task).len())
}

/// Deletes the Tasks that finished before `cutoff_ms`, unless a Dispatch or a remaining Task
/// refers to them. Returns the number deleted.
pub fn prune(db: &Connection, cutoff_ms: i64) -> StoreResult<usize> {
    Ok(db.execute(
        "WITH RECURSIVE kept (id) AS (
            SELECT id FROM tasks WHERE status NOT IN ('completed', 'failed', 'blocked')
                OR coalesce(completed_at, created_at) >= ?
            UNION SELECT task_id FROM dispatches
            UNION SELECT needs FROM dependencies JOIN kept ON task_id = kept.id)
         DELETE FROM tasks WHERE id NOT IN kept",
        [cutoff_ms],
    )?)
}

/// Sets `ready` or `pending` from the dependencies, and logs the change of `task`.
fn update_readiness(db: &Connection, task: &TaskId) -> StoreResult<()> {
    db.prepare_cached(
        "UPDATE tasks SET status = iif(EXISTS (
             SELECT 1 FROM dependencies JOIN tasks AS needed ON needed.id = needs
             WHERE task_id = tasks.id AND needed.status != 'completed'
         ), 'pending', 'ready')
         WHERE id IN (SELECT ?1 UNION SELECT task_id FROM dependencies WHERE needs = ?1)
             AND status IN ('pending', 'ready')",
    )?
    .execute([task.as_str()])?;
    events::append(db, &Event::TaskChanged { task: task.clone() })
}

fn to_receipt(row: &Row<'_>) -> rusqlite::Result<TaskReceipt> {
    Ok(TaskReceipt {
        task_id: row.get::<_, Id<_>>(0)?.0,
        run_id: row.get::<_, Id<_>>(1)?.0,
        status: row.get_ref(2)?.as_str()?.into(),
    })
}

fn to_view(row: &Row<'_>) -> rusqlite::Result<TaskView> {
    let TaskReceipt { task_id, run_id, status } = to_receipt(row)?;
    Ok(TaskView {
        task_id,
        run_id,
        status,
        task_title: row.get(3)?,
        display_name: row.get(4)?,
        spec: row.get(5)?,
        spec_truncated: false,
        parent_id: row.get::<_, Option<Id<_>>>(6)?.map(|id| id.0),
        result: row.get::<_, Option<Json<_>>>(7)?.map(|result| json::Json(result.0)),
        created_at: row.get(8)?,
        completed_at: row.get(9)?,
        deps: row.get::<_, Json<_>>(10)?.0,
        dispatch_id: row.get::<_, Option<Id<_>>>(11)?.map(|id| id.0),
    })
}

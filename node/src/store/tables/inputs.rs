//! The text and the state of every input. The order of the waiting ones is in the worker's record.

use orca_protocol::ids::{DispatchId, InputId};
use orca_protocol::methods::input::{InputState, InputView};
use orca_protocol::methods::role::Origin;
use rusqlite::{Connection, OptionalExtension};

use crate::store::{Id, StoreResult};
use crate::util::clock::now_ms;

pub fn insert(
    db: &Connection,
    input: &InputId,
    dispatch: &DispatchId,
    source: &Origin,
    text: &str,
) -> StoreResult<()> {
    db.prepare_cached(
        "INSERT INTO inputs (id, dispatch_id, state, source, created_at, text) VALUES (?, ?, 'queued', ?, ?, ?)",
    )?
    .execute((input.as_str(), dispatch.as_str(), source.as_str(), now_ms(), text))?;
    Ok(())
}

pub fn set_state(
    db: &Connection,
    input: &InputId,
    state: &InputState,
    reason: Option<&str>,
) -> StoreResult<()> {
    db.prepare_cached("UPDATE inputs SET state = ?, reason = ? WHERE id = ?")?.execute((
        state.as_str(),
        reason,
        input.as_str(),
    ))?;
    Ok(())
}

pub fn set_text(db: &Connection, input: &InputId, text: &str) -> StoreResult<()> {
    db.execute("UPDATE inputs SET text = ? WHERE id = ?", (text, input.as_str()))?;
    Ok(())
}

/// Records that the process which asked a question received the answer `input` directly.
pub fn mark_taken_by_asker(db: &Connection, input: &InputId) -> StoreResult<()> {
    db.execute("UPDATE inputs SET taken_by_asker = 1 WHERE id = ?", [input.as_str()])?;
    Ok(())
}

pub fn is_taken_by_asker(db: &Connection, input: &InputId) -> StoreResult<bool> {
    let mut query = db.prepare_cached("SELECT 1 FROM inputs WHERE id = ? AND taken_by_asker")?;
    Ok(query.exists([input.as_str()])?)
}

pub fn get_text(db: &Connection, input: &InputId) -> StoreResult<String> {
    let mut query = db.prepare_cached("SELECT text FROM inputs WHERE id = ?")?;
    Ok(query.query_row([input.as_str()], |row| row.get(0))?)
}

/// Returns one of the Dispatch's inputs, with at most `max_text_bytes` of its text.
pub fn get_view(
    db: &Connection,
    dispatch: &DispatchId,
    input: &InputId,
    max_text_bytes: usize,
) -> StoreResult<Option<InputView>> {
    let mut query = db.prepare_cached(
        "SELECT state, reason, created_at, text, source FROM inputs WHERE id = ? AND dispatch_id = ?",
    )?;
    let view = query.query_row([input.as_str(), dispatch.as_str()], |row| {
        let text = row.get_ref(3)?.as_str()?;
        Ok(InputView {
            input_id: input.clone(),
            state: row.get_ref(0)?.as_str()?.into(),
            source: row.get_ref(4)?.as_str()?.into(),
            reason: row.get(1)?,
            created_at: row.get(2)?,
            text: text[..text.floor_char_boundary(max_text_bytes)].to_owned(),
            clipped: text.len() > max_text_bytes,
            waiting_for: None,
        })
    });
    Ok(view.optional()?)
}

/// Returns the newest inputs that no longer wait, oldest first.
pub fn list_finished(
    db: &Connection,
    dispatch: &DispatchId,
    limit: u32,
) -> StoreResult<Vec<InputId>> {
    let mut query = db.prepare_cached(
        "SELECT id FROM (SELECT id, number FROM inputs WHERE dispatch_id = ?
             AND state NOT IN ('queued', 'delivering') ORDER BY number DESC LIMIT ?) ORDER BY number",
    )?;
    let rows = query.query_map((dispatch.as_str(), limit), |row| row.get(0).map(|Id(id)| id))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

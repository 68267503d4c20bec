//! The event log. An event is appended in the transaction of the change that it describes.

use rusqlite::Connection;

pub use crate::store::formats::event::{AttentionReason, Event};
use crate::store::{Json, StoreResult};
use crate::util::clock::now_ms;

pub fn append(db: &Connection, event: &Event) -> StoreResult<()> {
    db.prepare_cached("INSERT INTO events (created_at, event) VALUES (?, ?)")?
        .execute((now_ms(), Json(event)))?;
    let sequence = db.last_insert_rowid();
    if sequence % TRIM_INTERVAL == 0 {
        db.execute("DELETE FROM events WHERE sequence <= ?", [sequence - MAX_EVENTS])?;
    }
    Ok(())
}

/// Returns the sequence number of the newest event, or 0.
pub fn get_last_sequence(db: &Connection) -> StoreResult<u64> {
    let mut query = db.prepare_cached("SELECT coalesce(max(sequence), 0) FROM events")?;
    Ok(query.query_row([], |row| row.get::<_, i64>(0))? as u64)
}

/// Returns the events after `sequence` with their sequence numbers, oldest first.
pub fn list_after(db: &Connection, sequence: u64) -> StoreResult<Vec<(u64, Event)>> {
    let mut query = db.prepare_cached(
        "SELECT sequence, event FROM events WHERE sequence > ? ORDER BY sequence",
    )?;
    let rows = query.query_map([sequence as i64], |row| {
        let sequence = row.get::<_, i64>(0)? as u64;
        Ok(row.get(1).ok().map(|Json(event)| (sequence, event)))
    })?;
    Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Deletes the events from before `cutoff_ms`. The newest one stays, so that SQLite never assigns
/// a sequence number twice.
pub fn prune(db: &Connection, cutoff_ms: i64) -> StoreResult<()> {
    db.execute(
        "DELETE FROM events WHERE created_at < ? AND sequence < (SELECT max(sequence) FROM events)",
        [cutoff_ms],
    )?;
    Ok(())
}

/// About 8 MiB. A node that is never pruned keeps this many.
const MAX_EVENTS: i64 = 100_000;
const TRIM_INTERVAL: i64 = 1_000;

#[cfg(test)]
mod tests {
    use orca_protocol::ids::RunId;

    use super::*;
    use crate::store::open_in_memory;

    #[test]
    fn the_log_is_bounded_and_never_reuses_a_sequence_number() {
        let (db, event) = (open_in_memory(), Event::MailRead { run: RunId::new([1; 6]) });
        append(&db, &event).unwrap();
        let last = MAX_EVENTS + TRIM_INTERVAL;
        db.execute("INSERT INTO events VALUES (?, 0, 'damaged')", [last - 1]).unwrap();
        append(&db, &event).unwrap();
        assert_eq!(list_after(&db, 0).unwrap(), [(last as u64, event.clone())]);
        prune(&db, i64::MAX).unwrap();
        append(&db, &event).unwrap();
        assert_eq!(get_last_sequence(&db).unwrap(), last as u64 + 1);
    }
}

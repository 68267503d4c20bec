//! Gives each outbox row the columns that schema 1 had only inside its frame.

use orca_protocol::frame::Frame;
use rusqlite::Connection;

use crate::store::outbox::OutboxItem;
use crate::util::clock::now_ms;

pub(super) fn migrate(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "ALTER TABLE outbox ADD COLUMN dispatch_id TEXT NOT NULL DEFAULT '';
         ALTER TABLE outbox ADD COLUMN method INTEGER NOT NULL DEFAULT 0;
         ALTER TABLE outbox ADD COLUMN created_at INTEGER NOT NULL DEFAULT 0;
         -- The receiver's error message. Such a row is kept, and delays no other.
         ALTER TABLE outbox ADD COLUMN refusal TEXT;
         ALTER TABLE outbox ADD COLUMN refusal_code TEXT;
         CREATE INDEX outbox_by_dispatch ON outbox (dispatch_id, peer, number) WHERE refusal IS NULL;
         CREATE INDEX refused_items ON outbox (dispatch_id) WHERE refusal NOT NULL;",
    )?;
    let numbers: Vec<i64> = db
        .prepare("SELECT number FROM outbox")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let mut select = db.prepare("SELECT frame FROM outbox WHERE number = ?")?;
    let mut update = db.prepare(
        "UPDATE outbox SET dispatch_id = ?, method = ?, created_at = ? WHERE number = ?",
    )?;
    for number in numbers {
        let frame =
            Frame::try_from(select.query_row([number], |row| row.get::<_, Vec<u8>>(0))?).ok();
        let item = frame.as_ref().and_then(|frame| OutboxItem::decode(frame).ok());
        let dispatch = item.as_ref().map_or("", |item| item.get_dispatch_id().as_str());
        update.execute((dispatch, frame.map_or(0, |frame| frame.tag()), now_ms(), number))?;
    }
    Ok(())
}

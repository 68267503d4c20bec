//! The queries, one file for each table or group of tables. They hold no business rules.

pub mod code;
pub mod dispatches;
pub mod events;
pub mod inputs;
pub mod mail;
pub mod mesh;
pub mod outbox;
pub mod requests;
pub mod runs;
pub mod tasks;
pub mod teams;
pub mod workers;

use rusqlite::Connection;

use super::StoreResult;

/// Returns the table and key of each stored record that cannot be decoded.
pub fn list_undecodable(db: &Connection) -> StoreResult<Vec<String>> {
    let lists = [
        dispatches::list_undecodable(db)?,
        mail::list_undecodable(db)?,
        teams::list_undecodable(db)?,
        workers::list_undecodable(db)?,
    ];
    Ok(lists.concat())
}

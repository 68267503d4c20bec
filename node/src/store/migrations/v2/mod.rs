//! Schema 2: stored records in types of their own, columns for what SQL filters on, an outbox that
//! is ordered per Dispatch, and the event log. A row that cannot be converted is kept as it is.

mod outbox;
mod run_home;
mod teams;
mod worker;

use rusqlite::Connection;

pub(super) fn migrate(db: &Connection) -> rusqlite::Result<()> {
    outbox::migrate(db)?;
    run_home::migrate(db)?;
    teams::migrate(db)?;
    worker::migrate(db)
}

//! The schema's history. A database's `user_version` is the number of migrations that it has had.
//!
//! A released migration is never edited. An old shape of a row appears only in its migration.

mod v2;

use rusqlite::Connection;

pub(super) const LATEST_VERSION: u32 = MIGRATIONS.len() as u32;

/// Applies each missing migration in a transaction of its own.
pub fn migrate(db: &mut Connection) -> rusqlite::Result<()> {
    apply(db, MIGRATIONS)
}

pub(super) fn get_version(db: &Connection) -> rusqlite::Result<u32> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn apply(db: &mut Connection, migrations: &[Migration]) -> rusqlite::Result<()> {
    for (version, migration) in (1_u32..).zip(migrations).skip(get_version(db)? as usize) {
        let transaction = db.transaction()?;
        migration(&transaction)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}

type Migration = fn(&Connection) -> rusqlite::Result<()>;

const MIGRATIONS: &[Migration] = &[|db| db.execute_batch(include_str!("v1.sql")), v2::migrate];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_migration_runs_once_and_atomically() {
        let mut db = Connection::open_in_memory().unwrap();
        let create: Migration =
            |db| db.execute_batch("CREATE TABLE numbers (n); INSERT INTO numbers VALUES (1);");
        let get_state = |db: &Connection| {
            let sum = db.query_row("SELECT sum(n) FROM numbers", [], |row| row.get::<_, u32>(0));
            (get_version(db).unwrap(), sum.unwrap())
        };
        let failing: Migration =
            |db| db.execute_batch("INSERT INTO numbers VALUES (10); DROP TABLE missing;");
        apply(&mut db, &[create, failing]).unwrap_err();
        assert_eq!(get_state(&db), (1, 1));
        apply(&mut db, &[create, |db| db.execute_batch("INSERT INTO numbers VALUES (10);")])
            .unwrap();
        assert_eq!(get_state(&db), (2, 11));
    }
}

//! The Run home's tables.

use rusqlite::Connection;

pub(super) fn migrate(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(include_str!("run_home.sql"))
}

#[cfg(test)]
mod tests {
    use orca_protocol::status::PermissionMode;
    use serde_json::{Value, json};

    use super::*;
    use crate::store::{dispatches, list_undecodable, migrations};

    #[test]
    fn a_local_dispatch_gets_its_launch_options_and_a_damaged_row_is_kept() {
        let mut db = Connection::open_in_memory().unwrap();
        let dump = "../tests/fixtures/home-4d33f96/home/orca.sql";
        db.execute_batch(&std::fs::read_to_string(dump).unwrap()).unwrap();
        let options = json!({"agent": "claude", "model": "opus", "effort": null,
            "permission_mode": "plan", "trust": true, "arguments": ["-v"]});
        let set_options = "UPDATE assignments SET record = json_set(record, '$.options', json(?))
                           WHERE number = 1 RETURNING dispatch_id";
        let local: String =
            db.query_row(set_options, [Value::to_string(&options)], |row| row.get(0)).unwrap();
        let damage = "UPDATE dispatches SET route = '{' WHERE number = 1 RETURNING id";
        let damaged: String = db.query_row(damage, [], |row| row.get(0)).unwrap();

        migrations::migrate(&mut db).unwrap();
        let launch = dispatches::find_by_id(&db, &local).unwrap().unwrap().launch.unwrap();
        assert_eq!(launch.model.as_deref(), Some("opus"));
        assert_eq!(launch.permission_mode, Some(PermissionMode::Plan));
        assert_eq!(launch.arguments, ["-v"]);
        assert_eq!(list_undecodable(&db).unwrap(), [format!("dispatches {damaged}")]);
    }
}

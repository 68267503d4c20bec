//! Migrates the databases that the released binary wrote.

use std::collections::BTreeMap;
use std::fs;

use super::*;
use crate::store::{self, workers};

#[test]
fn every_released_record_is_migrated() {
    for node in ["home", "box"] {
        let mut db = load_dump(node);
        let old_records = read_records(&db);
        store::migrations::migrate(&mut db).unwrap();
        assert_eq!(store::list_undecodable(&db).unwrap(), [""; 0]);
        let new_records = read_records(&db);
        assert!(old_records.len() > 10 && old_records.len() == new_records.len());
        for (dispatch, old) in &old_records {
            assert_equivalent(old, &new_records[dispatch]);
            let sql = "SELECT updated_at, pane_id FROM assignments WHERE dispatch_id = ?";
            let columns: (i64, String) =
                db.query_row(sql, [dispatch], |row| row.try_into()).unwrap();
            assert_eq!(json!(columns), json!([old["revision"], old["pane"]["id"]]));
        }
    }
}

#[test]
fn only_a_member_that_this_node_has_archived_counts_as_archived() {
    for node in ["home", "box"] {
        let mut db = load_dump(node);
        db.execute_batch("UPDATE members SET archived = 1 WHERE rowid % 2").unwrap();
        let expected = query_strings(
            &db,
            "SELECT dispatch_id FROM members JOIN assignments USING (dispatch_id) WHERE archived ORDER BY 1",
        );
        assert_eq!(expected.is_empty(), node == "box");
        store::migrations::migrate(&mut db).unwrap();
        let sql = "SELECT dispatch_id FROM assignments WHERE record ->> 'archived' ORDER BY 1";
        assert_eq!(query_strings(&db, sql), expected);
    }
}

#[test]
fn a_taken_answer_gets_its_column() {
    let mut db = load_dump("box");
    let expected = query_strings(&db, "SELECT id FROM inputs WHERE reason = 'Its asker took it.'");
    store::migrations::migrate(&mut db).unwrap();
    assert!(!expected.is_empty());
    assert_eq!(query_strings(&db, "SELECT id FROM inputs WHERE taken_by_asker"), expected);
}

#[test]
fn a_record_that_cannot_be_migrated_is_kept_and_listed() {
    let mut db = load_dump("box");
    db.execute_batch(
        "UPDATE assignments SET record = 'not JSON' WHERE number = 1;
         UPDATE assignments SET record = json_remove(record, '$.ending') WHERE number = 2;
         UPDATE assignments SET record = json_set(record, '$.first_line', 'x') WHERE number = 3;",
    )
    .unwrap();
    let sql = "SELECT record FROM assignments WHERE number <= 3";
    let damaged = query_strings(&db, sql);
    store::migrations::migrate(&mut db).unwrap();
    assert_eq!(query_strings(&db, sql), damaged);
    assert_eq!(store::list_undecodable(&db).unwrap().len(), 3);
    assert_eq!(workers::list_screen_names(&db).unwrap(), None, "the first row's pane is unknown");
}

/// Checks the lifecycle and the flags, and that each number and string of `old` is in `new`.
fn assert_equivalent(old: &Value, new: &Value) {
    let (pane_state, pane_fields) = split_variant(&new["pane"]["state"]).unwrap();
    assert_eq!(pane_state == "superseded", old["superseded"]);
    assert_eq!(matches!(pane_state, "closed" | "superseded"), old["concluded"]);
    assert_eq!(pane_fields["exit"].is_null(), old["ending"].is_null());
    let stop_reason = pane_fields.get("reason").unwrap_or(&pane_fields["exit"]["stop_reason"]);
    assert_eq!(stop_reason.is_null(), old["closing"].is_null());
    let (state, state_fields) = split_variant(&new["dispatch"]["state"]).unwrap();
    assert_eq!(state_fields["outcome"].as_str().unwrap_or(state), old["state"]);
    assert_eq!(state == "reported" || state_fields["reported"] == true, old["reported"]);

    for (old_path, new_path) in [
        ("/dialog_told", "/pane/dialog_notified"),
        ("/pane/resumed", "/pane/resumed"),
        ("/pane/hooked", "/pane/hook_received"),
        ("/pane/trust_given", "/pane/trust_attempted"),
        ("/activity/reports_turns", "/pane/activity/status_reports"),
        ("/worktree/in_use", "/worktree/in_use"),
        ("/queue/turn/owed", "/dispatch/queue/turn/reply_due"),
        ("/queue/turn/reported", "/dispatch/queue/turn/reported"),
        ("/queue/waiting/0/owed", "/dispatch/queue/waiting/0/requires_reply"),
        ("/queue/waiting/0/interrupts", "/dispatch/queue/waiting/0/interrupt"),
        ("/queue/pane/took_input", "/dispatch/queue/pane/input_acknowledged"),
        ("/queue/pane/person", "/dispatch/queue/pane/user_typing"),
        ("/queue/pane/littered", "/dispatch/queue/pane/composer_dirty"),
        ("/queue/pane/worked", "/dispatch/queue/pane/turn_active"),
        ("/queue/pane/hooks_give_receipts", "/dispatch/queue/pane/session_hooks"),
    ] {
        assert_eq!(old.pointer(old_path), new.pointer(new_path), "{old_path}");
    }

    let new_values = list_scalars(new);
    for value in list_scalars(old) {
        let is_variant = value.as_str().is_some_and(|text| {
            text.starts_with(char::is_uppercase) && text.chars().all(char::is_alphabetic)
        });
        let is_kept = is_variant
            || value.is_boolean()
            || value == &old["state"]
            || new_values.contains(&value);
        assert!(is_kept, "{value} is missing from {new}");
    }
}

fn list_scalars(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(list_scalars).collect(),
        Value::Object(fields) => fields.values().flat_map(list_scalars).collect(),
        scalar => vec![scalar],
    }
}

fn load_dump(node: &str) -> Connection {
    let path =
        format!("{}/../tests/fixtures/home-4d33f96/{node}/orca.sql", env!("CARGO_MANIFEST_DIR"));
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(&fs::read_to_string(path).unwrap()).unwrap();
    db
}

fn read_records(db: &Connection) -> BTreeMap<String, Value> {
    let dispatches = query_strings(db, "SELECT dispatch_id FROM assignments ORDER BY number");
    let records = query_strings(db, "SELECT record FROM assignments ORDER BY number");
    dispatches
        .into_iter()
        .zip(records.iter().map(|json| serde_json::from_str(json).unwrap()))
        .collect()
}

fn query_strings(db: &Connection, sql: &str) -> Vec<String> {
    db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

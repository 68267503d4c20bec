//! Moves `assignments` and `inputs` to schema 2. Only this file knows the schema 1 record.

use rusqlite::Connection;
use serde_json::{Map, Value, json};

use crate::store::formats::worker::Worker;

pub(super) fn migrate(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "ALTER TABLE assignments ADD COLUMN updated_at INTEGER NOT NULL DEFAULT 0;
         -- Null only if the record could not be read.
         ALTER TABLE assignments ADD COLUMN pane_id TEXT;
         -- The input is an answer that went to the process that asked, and not to the agent.
         ALTER TABLE inputs ADD COLUMN taken_by_asker INTEGER NOT NULL DEFAULT 0;
         UPDATE inputs SET taken_by_asker = 1 WHERE reason = 'Its asker took it.';",
    )?;
    let numbers: Vec<i64> = db
        .prepare("SELECT number FROM assignments")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    numbers.into_iter().try_for_each(|number| migrate_row(db, number))
}

fn migrate_row(db: &Connection, number: i64) -> rusqlite::Result<()> {
    let mut select = db.prepare_cached(
        "SELECT record, dispatch_id IN (SELECT dispatch_id FROM members WHERE NOT archived)
         FROM assignments WHERE number = ?",
    )?;
    let (old, is_active_member): (Value, bool) = select.query_row([number], |row| {
        Ok((serde_json::from_slice(row.get_ref(0)?.as_bytes()?).unwrap_or_default(), row.get(1)?))
    })?;
    // Schema 1 recorded an archive only at the Run home. A member whose Run home is another node
    // therefore counts as not archived, and is never pruned.
    let is_archived =
        old["role"]["Member"].is_object() && old["home"].is_null() && !is_active_member;
    let new = convert_record(&old, is_archived)
        .filter(|new| serde_json::from_value::<Worker>(new.clone()).is_ok())
        .map(|new| new.to_string());
    db.prepare_cached("UPDATE assignments SET record = coalesce(?, record), updated_at = ?, pane_id = ? WHERE number = ?")?
        .execute((new, old["revision"].as_i64().unwrap_or_default(), old["pane"]["id"].as_str(), number))?;
    Ok(())
}

/// Each function below returns `None` if a field is missing or a variant is unknown.
fn convert_record(old: &Value, is_archived: bool) -> Option<Value> {
    let mut profile = copy_fields(old, "terminal home agent options folder:working_directory")?;
    profile["role"] = convert_role(old.get("role")?)?;

    let mut dispatch = copy_fields(
        old,
        "dispatch:id task run label questions:open_questions heartbeat inherited:leftover_processes",
    )?;
    dispatch["state"] = convert_dispatch_state(old)?;
    dispatch["binding"] = copy_fields(old.get("binding")?, "chosen:launch_session_id")?;
    dispatch["binding"]["segments"] = convert_list(&old["binding"]["segments"], |segment| {
        copy_fields(segment, "session:session_id path extent")
    })?;
    dispatch["queue"] = convert_queue(old.get("queue")?)?;

    let mut pane = copy_fields(
        old.get("pane")?,
        "id seen:last_event_number resumed trust_given:trust_attempted hooked:hook_received",
    )?;
    pane["first_line_number"] = old.get("first_line")?.clone();
    pane["dialog_notified"] = old.get("dialog_told")?.clone();
    pane["suspended_at"] = old.get("released_at")?.clone();
    pane["state"] = convert_pane_state(old)?;
    pane["activity"] = convert_activity(old.get("activity")?)?;

    let mut new = copy_fields(old, "lineage:epoch_pane_id since:status_changed_at revision")?;
    new["profile"] = profile;
    new["dispatch"] = dispatch;
    new["pane"] = pane;
    new["archived"] = json!(is_archived);
    new["worktree"] = convert_optional(old.get("worktree")?, |worktree| {
        copy_fields(worktree, "name root store:git_dir within:subdirectory branch start in_use")
    })?;
    new["first_prompt"] = match old["begun"].as_str()? {
        "No" => json!("pending"),
        "Heard" => json!("received"),
        "Told" => json!("notified"),
        _ => return None,
    };
    Some(new)
}

fn convert_role(old: &Value) -> Option<Value> {
    match split_variant(old)? {
        ("Task", _) => Some(json!("task")),
        ("Lead", _) => Some(json!("lead")),
        ("Member", member) => {
            let fields = "team lead:lead_session_id role:title idle_ms:idle_timeout_ms";
            Some(json!({"member": copy_fields(member, fields)?}))
        }
        _ => None,
    }
}

fn convert_dispatch_state(old: &Value) -> Option<Value> {
    Some(match (old["state"].as_str()?, old["reported"].as_bool()?) {
        ("abandoned", is_reported) => json!({"abandoned": {"reported": is_reported}}),
        (outcome @ ("succeeded" | "failed"), true) => json!({"reported": {"outcome": outcome}}),
        (state, _) => json!(state),
    })
}

fn convert_pane_state(old: &Value) -> Option<Value> {
    let processes =
        convert_optional(old["pane"].get("host")?, |_| copy_fields(&old["pane"], "host program"))?;
    let stop_reason =
        convert_optional(old.get("closing")?, |closing| match split_variant(closing)? {
            ("Release", _) => Some(json!("release")),
            ("Stop", stop) if stop["by_home"].as_bool()? => Some(json!("stop_by_home")),
            ("Stop", _) => Some(json!("stop_by_user")),
            _ => None,
        })?;
    let reason = convert_optional(old.get("ending")?, |ending| match split_variant(ending)? {
        ("Exited", code) => Some(json!({"exited": {"code": code}})),
        ("Lost", _) => Some(json!("lost")),
        ("Reassigned", _) => Some(json!("reassigned")),
        _ => None,
    })?;
    let is_resume_requested = old["wanted"].as_bool()?;
    let exit = json!({"reason": reason, "stop_reason": stop_reason, "processes": processes});
    Some(if old["superseded"].as_bool()? {
        json!({"superseded": {"exit": exit}})
    } else if old["concluded"].as_bool()? {
        let resume = copy_fields(old, "wanted:requested parked:suspended resume_failure:error")?;
        json!({"closed": {"exit": exit, "resume": resume}})
    } else if !reason.is_null() {
        json!({"exited": {"exit": exit, "resume_requested": is_resume_requested}})
    } else if !stop_reason.is_null() {
        json!({"stopping": {
            "processes": processes,
            "reason": stop_reason,
            "resume_requested": is_resume_requested,
        }})
    } else if !processes.is_null() {
        json!({"running": {"processes": processes}})
    } else {
        json!("opening")
    })
}

fn convert_activity(old: &Value) -> Option<Value> {
    let mut new = copy_fields(
        old,
        "state detail tools:running_tools own_calls:orca_call_ids reports_turns:status_reports",
    )?;
    new["dialogs"] = convert_list(&old["dialogs"], |dialog| {
        Some(json!({"part": dialog.get(0)?, "detail": dialog.get(1)?}))
    })?;
    Some(new)
}

fn convert_queue(old: &Value) -> Option<Value> {
    let mut pane = copy_fields(
        old.get("pane")?,
        "took_input:input_acknowledged person:user_typing littered:composer_dirty
         escaped_for:escaped_input worked:turn_active hooks_give_receipts:session_hooks
         background:background_commands",
    )?;
    pane["unconfirmed_input"] = convert_optional(old["pane"].get("doubted")?, convert_input)?;
    Some(json!({
        "waiting": convert_list(&old["waiting"], convert_input)?,
        "turn": convert_optional(old.get("turn")?, convert_turn)?,
        "last_turn_end": convert_optional(old.get("last_end")?, convert_turn_end)?,
        "completion_count": old.get("completions")?,
        "pane": pane,
    }))
}

fn convert_input(old: &Value) -> Option<Value> {
    copy_fields(old, "id origin owed:requires_reply interrupts:interrupt answers:question")
}

fn convert_turn(old: &Value) -> Option<Value> {
    let mut new = copy_fields(old, "owed:reply_due reported answer:final_message")?;
    new["input"] = convert_input(old.get("input")?)?;
    new["stage"] = match split_variant(old.get("stage")?)? {
        ("Typing", stage) => json!({"typing": copy_fields(stage, "patience_ms:ack_timeout_ms")?}),
        ("Given", stage) => json!({"sent": copy_fields(stage, "deadline:ack_deadline")?}),
        ("Taken", _) => json!("acknowledged"),
        ("Ended", stage) => {
            let end = convert_turn_end(stage.get("end")?)?;
            json!({"ended": {"end": end, "hold_until": stage.get("hold")?}})
        }
        _ => return None,
    };
    Some(new)
}

fn convert_turn_end(old: &Value) -> Option<Value> {
    Some(json!(old.as_str()?.to_lowercase()))
}

/// Returns an object with the `fields` of `old`. Each is written `name` or `old_name:new_name`.
fn copy_fields(old: &Value, fields: &str) -> Option<Value> {
    let copy_field = |field: &str| {
        let (old_name, new_name) = field.split_once(':').unwrap_or((field, field));
        Some((new_name.to_owned(), old.get(old_name)?.clone()))
    };
    fields.split_whitespace().map(copy_field).collect::<Option<Map<_, _>>>().map(Value::Object)
}

fn convert_optional(old: &Value, convert: impl Fn(&Value) -> Option<Value>) -> Option<Value> {
    if old.is_null() { Some(Value::Null) } else { convert(old) }
}

fn convert_list(old: &Value, convert: impl Fn(&Value) -> Option<Value>) -> Option<Value> {
    old.as_array()?.iter().map(convert).collect()
}

/// Returns the name and the contents of an enum variant.
fn split_variant(old: &Value) -> Option<(&str, &Value)> {
    match old {
        Value::String(name) => Some((name, &Value::Null)),
        Value::Object(fields) => fields.iter().next().map(|(name, value)| (name.as_str(), value)),
        _ => None,
    }
}

#[cfg(test)]
mod tests;

//! Converts `members.member`. Schema 1 repeated the row's columns in it, and spelled the agent as
//! the tools do.

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::json;

pub(super) fn migrate(db: &Connection) -> rusqlite::Result<()> {
    let mut query = db.prepare("SELECT dispatch_id, member FROM members")?;
    let rows = query.query_map([], |row| {
        let member = serde_json::from_slice::<MemberV1>(row.get_ref(1)?.as_bytes()?).ok();
        Ok((row.get::<_, String>(0)?, member))
    })?;
    for (dispatch, member) in rows.collect::<Result<Vec<_>, _>>()? {
        let Some(member) = member else { continue };
        db.execute(
            "UPDATE members SET member = ? WHERE dispatch_id = ?",
            [to_v2(member), dispatch],
        )?;
    }
    Ok(())
}

#[derive(Deserialize)]
struct MemberV1 {
    label: String,
    role: String,
    agent: String,
    model: Option<String>,
    effort: Option<String>,
    deferred: Option<String>,
    task_dropped: bool,
    last_sent_at: Option<i64>,
}

fn to_v2(member: MemberV1) -> String {
    let unsent_task = match member.deferred {
        Some(text) => Some(json!({"deferred": text})),
        None => member.task_dropped.then(|| json!("dropped")),
    };
    let record = json!({
        "label": member.label,
        "role": member.role,
        "agent": if member.agent == "claude-code" { "claude" } else { &member.agent },
        "model": member.model,
        "effort": member.effort,
        "unsent_task": unsent_task,
        "last_sent_at_ms": member.last_sent_at,
    });
    record.to_string()
}

#[cfg(test)]
mod tests {
    use orca_protocol::status::Agent;

    use super::*;
    use crate::store::formats::team::{MemberRecord, UnsentTask};

    /// Returns `members.member` after the migration.
    fn migrate_row(member: &str) -> String {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE members (dispatch_id TEXT, member TEXT)").unwrap();
        db.execute("INSERT INTO members VALUES ('ctx_010101010101', ?)", [member]).unwrap();
        migrate(&db).unwrap();
        db.query_row("SELECT member FROM members", [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn a_released_member_keeps_every_value() {
        let cases = [
            (r#""deferred":null,"task_dropped":false"#, None),
            (r#""deferred":null,"task_dropped":true"#, Some(UnsentTask::Dropped)),
            (r#""deferred":"Go.","task_dropped":false"#, Some(UnsentTask::Deferred("Go.".into()))),
        ];
        for (task_fields, unsent_task) in cases {
            let row = migrate_row(&format!(
                r#"{{"dispatch":"ctx_010101010101","team":"team_020202020202","label":"_dev",
                "role":"tester","agent":"claude-code","model":"m","effort":"low","archived":false,
                {task_fields},"last_sent_at":7}}"#
            ));
            let expected = MemberRecord {
                label: "_dev".to_owned(),
                role: "tester".to_owned(),
                agent: Agent::Claude,
                model: Some("m".to_owned()),
                effort: Some("low".to_owned()),
                unsent_task,
                last_sent_at_ms: Some(7),
            };
            assert_eq!(serde_json::from_str::<MemberRecord>(&row).unwrap(), expected);
        }
    }

    #[test]
    fn an_undecodable_member_is_left_unchanged() {
        for row in ["damaged", r#"{"label":1}"#] {
            assert_eq!(migrate_row(row), row);
        }
    }
}

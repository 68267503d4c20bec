//! The Runs' inboxes.

use std::collections::HashSet;

use orca_protocol::ids::{DispatchId, RunId};
use orca_protocol::mail::{Mail, MailType, QuestionState};
use rusqlite::{Connection, OptionalExtension, Row};

use super::events::{self, Event};
use crate::store::formats::mail::StoredMail;
use crate::store::{Id, Json, StoreResult, collect_page, find_undecodable, query_records};

#[derive(Clone, Copy)]
pub struct MailFilter<'a> {
    pub run: &'a RunId,
    pub read_through: u64,
    /// Only unread mail, oldest first. Otherwise all mail, newest first.
    pub unread: bool,
    pub before: Option<u64>,
    /// Any type if empty.
    pub types: &'a [MailType],
    pub limit: u32,
}

/// Returns false if mail with that id is already stored.
pub fn insert(db: &Connection, mail: &Mail) -> StoreResult<bool> {
    // An automatic reply ends a wait for a `worker_done`, which it stands in for.
    let kind =
        if mail.content.is_auto_reply() { &MailType::WorkerDone } else { &mail.content.kind };
    let mut insert = db.prepare_cached(
        "INSERT INTO mail (id, run_id, type, dispatch_id, asked_by, created_at, mail)
         VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
    )?;
    let is_new = insert.execute((
        mail.id.as_str(),
        mail.run_id.as_str(),
        kind.as_str(),
        mail.dispatch_id.as_ref().map(DispatchId::as_str),
        get_waiting_asker(mail),
        mail.created_at,
        Json(StoredMail::from(mail.clone())),
    ))? > 0;
    if is_new {
        events::append(
            db,
            &Event::MailReceived { run: mail.run_id.clone(), mail: mail.id.clone() },
        )?;
    }
    Ok(is_new)
}

pub fn update(db: &Connection, mail: &Mail) -> StoreResult<()> {
    db.prepare_cached("UPDATE mail SET asked_by = ?, mail = ? WHERE id = ?")?.execute((
        get_waiting_asker(mail),
        Json(StoredMail::from(mail.clone())),
        mail.id.as_str(),
    ))?;
    Ok(())
}

pub fn find_by_id(db: &Connection, id: &str) -> StoreResult<Option<Mail>> {
    let mut query = db.prepare_cached("SELECT number, mail FROM mail WHERE id = ?")?;
    Ok(query.query_row([id], |row| to_mail(row, 0)).optional()?)
}

/// Returns the mail that `filter` selects, and whether more follows. Undecodable mail is skipped.
pub fn list(db: &Connection, filter: &MailFilter<'_>) -> StoreResult<(Vec<Mail>, bool)> {
    let MailFilter { run, read_through, unread, before, types, limit } = *filter;
    let (after, order) = if unread { (read_through, "ASC") } else { (0, "DESC") };
    let mut query = db.prepare_cached(&format!(
        "SELECT number, mail FROM mail WHERE run_id = ?1 AND number > ?2 AND number < ?3
             AND (?4 = '[]' OR instr(?4, '\"' || type || '\"')) ORDER BY number {order}"
    ))?;
    let before = before.and_then(|sequence| sequence.try_into().ok()).unwrap_or(i64::MAX);
    let rows = query.query_map((run.as_str(), after as i64, before, Json(types)), |row| {
        let size = row.get_ref(1)?.as_str()?.len();
        Ok(to_mail(row, read_through).ok().map(|mail| (mail, size)))
    })?;
    let (rows, has_more) =
        collect_page(rows.filter_map(Result::transpose), limit, |(_, size)| *size)?;
    Ok((rows.into_iter().map(|(mail, _)| mail).collect(), has_more))
}

pub fn close_questions(db: &Connection, dispatch: &DispatchId) -> StoreResult<()> {
    let sql = "SELECT mail FROM mail WHERE asked_by = ?";
    for stored in query_records::<StoredMail>(db, sql, [dispatch.as_str()])? {
        update(db, &Mail { question: Some(QuestionState::Closed), ..stored.into_mail(0, false) })?;
    }
    Ok(())
}

/// Returns the Dispatches that sent any of the Run's newest 500 unread mails.
pub fn list_unread_senders(db: &Connection, run: &RunId) -> StoreResult<HashSet<DispatchId>> {
    let mut query = db.prepare_cached(
        "SELECT dispatch_id FROM mail WHERE run_id = ?1 AND dispatch_id NOT NULL
             AND number > (SELECT read_through FROM runs WHERE id = ?1) ORDER BY number DESC LIMIT 500",
    )?;
    Ok(query.query_map([run.as_str()], |row| row.get(0).map(|Id(id)| id))?.flatten().collect())
}

/// Returns the sequence number of the Run's last acknowledged mail.
pub fn get_read_through(db: &Connection, run: &RunId) -> StoreResult<u64> {
    let mut query = db.prepare_cached("SELECT read_through FROM runs WHERE id = ?")?;
    Ok(query.query_row([run.as_str()], |row| row.get::<_, i64>(0)).optional()?.unwrap_or(0) as u64)
}

pub fn acknowledge(db: &Connection, run: &RunId, through: u64) -> StoreResult<()> {
    db.prepare_cached("UPDATE runs SET read_through = max(read_through, ?) WHERE id = ?")?
        .execute((through as i64, run.as_str()))?;
    events::append(db, &Event::MailRead { run: run.clone() })
}

/// Deletes the read mail from before `cutoff_ms`, except open questions and undecodable rows.
/// Returns the number deleted.
pub fn prune(db: &Connection, cutoff_ms: i64) -> StoreResult<usize> {
    let mut query = db.prepare(
        "SELECT number, mail FROM mail WHERE created_at < ? AND asked_by IS NULL
         AND number <= (SELECT read_through FROM runs WHERE id = run_id)",
    )?;
    let rows = query
        .query_map([cutoff_ms], |row| Ok(to_mail(row, 0).ok().map(|mail| mail.sequence as i64)))?;
    let numbers: Vec<i64> = rows.filter_map(Result::transpose).collect::<Result<_, _>>()?;
    Ok(db.execute(
        "DELETE FROM mail WHERE number IN (SELECT value FROM json_each(?))",
        [Json(numbers)],
    )?)
}

pub(super) fn list_undecodable(db: &Connection) -> StoreResult<Vec<String>> {
    find_undecodable::<StoredMail>(db, "mail", "id", "mail")
}

/// Returns the sender of a question that has had no answer.
fn get_waiting_asker(mail: &Mail) -> Option<&str> {
    let is_pending = mail.question == Some(QuestionState::Pending);
    mail.dispatch_id.as_ref().filter(|_| is_pending).map(DispatchId::as_str)
}

fn to_mail(row: &Row<'_>, read_through: u64) -> rusqlite::Result<Mail> {
    let sequence = row.get::<_, i64>(0)? as u64;
    Ok(row.get::<_, Json<StoredMail>>(1)?.0.into_mail(sequence, sequence <= read_through))
}

/// A subquery for the Dispatches that have unread mail in any Run.
pub(super) const UNREAD_SENDERS: &str = "SELECT dispatch_id FROM mail JOIN runs ON runs.id = run_id
    WHERE mail.number > read_through AND dispatch_id NOT NULL";

//! The node's keys and settings, the mesh's statements and the open invites.

use std::net::SocketAddr;

use orca_protocol::ids::{Name, NodeId};
use orca_protocol::methods::mesh::Statement;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use crate::store::{Json, StoreResult};
use crate::util::clock::now_ms;

/// How the node presents itself; kept across restarts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub name: Name,
    pub listen: Option<SocketAddr>,
    pub advertise: Vec<String>,
}

pub fn settings(db: &Connection) -> StoreResult<Option<Settings>> {
    let read = |row: &rusqlite::Row<'_>| row.get(0).map(|Json(settings)| settings);
    Ok(db.query_row("SELECT value FROM settings WHERE name = 'mesh'", [], read).optional()?)
}

pub fn save_settings(db: &Connection, settings: &Settings) -> StoreResult<()> {
    db.execute(
        "INSERT OR REPLACE INTO settings (name, value) VALUES ('mesh', ?)",
        [Json(settings)],
    )?;
    Ok(())
}

/// Oldest first.
pub fn keys(db: &Connection) -> StoreResult<Vec<Vec<u8>>> {
    let mut query = db.prepare("SELECT pkcs8 FROM keys ORDER BY generation")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// A new key starts with no mesh and no invites.
pub fn add_key(db: &Connection, pkcs8: &[u8]) -> StoreResult<()> {
    db.execute("INSERT INTO keys (pkcs8) VALUES (?)", [pkcs8])?;
    db.execute_batch("DELETE FROM statements; DELETE FROM invites;")?;
    Ok(())
}

pub fn statements(db: &Connection) -> StoreResult<Vec<Statement>> {
    let mut query = db.prepare("SELECT author, claim, signature FROM statements")?;
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Statement { author: NodeId(row.get(0)?), claim: row.get(1)?, signature: row.get(2)? })
    };
    Ok(query.query_map([], read)?.collect::<Result<_, _>>()?)
}

pub fn change_statements(
    db: &Connection,
    added: &[Statement],
    dropped: &[Statement],
) -> StoreResult<()> {
    for Statement { author, claim, signature } in added {
        db.prepare_cached(
            "INSERT OR IGNORE INTO statements (author, claim, signature) VALUES (?, ?, ?)",
        )?
        .execute((author.0, claim, signature))?;
    }
    for statement in dropped {
        db.prepare_cached("DELETE FROM statements WHERE signature = ?")?
            .execute([&statement.signature])?;
    }
    Ok(())
}

pub struct Invite {
    pub expires_at: i64,
    pub worker_only: bool,
    pub used_by: Option<NodeId>,
}

pub fn invite(db: &Connection, digest: [u8; 32]) -> StoreResult<Option<Invite>> {
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Invite {
            expires_at: row.get(0)?,
            worker_only: row.get(1)?,
            used_by: row.get::<_, Option<_>>(2)?.map(NodeId),
        })
    };
    Ok(db
        .query_row(
            "SELECT expires_at, worker_only, used_by FROM invites WHERE digest = ?",
            [digest],
            read,
        )
        .optional()?)
}

pub fn save_invite(db: &Connection, digest: [u8; 32], invite: &Invite) -> StoreResult<()> {
    db.execute("DELETE FROM invites WHERE expires_at < ?", [now_ms() - EXPIRED_KEPT_MS])?;
    db.execute(
        "INSERT OR REPLACE INTO invites (digest, expires_at, worker_only, used_by) VALUES (?, ?, ?, ?)",
        (digest, invite.expires_at, invite.worker_only, invite.used_by.map(|node| node.0)),
    )?;
    Ok(())
}

/// Long enough to tell a late joiner that the invite expired, rather than that it is unknown.
const EXPIRED_KEPT_MS: i64 = 30 * 86_400_000;

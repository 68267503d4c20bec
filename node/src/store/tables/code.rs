//! Registered repositories, and where pulls have left their branches.

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::Name;
use orca_protocol::methods::code::{Oid, Registered};
use rusqlite::{Connection, OptionalExtension};

use crate::store::{Id, StoreResult};

pub fn registered(db: &Connection) -> StoreResult<Vec<Registered>> {
    let mut query = db.prepare_cached("SELECT name, path FROM repositories ORDER BY name")?;
    let rows = query.query_map([], |row| {
        Ok(Registered { name: row.get::<_, Id<_>>(0)?.0, path: row.get(1)? })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub fn register(db: &Connection, Registered { name, path }: &Registered) -> StoreResult<()> {
    let sql = "INSERT INTO repositories (name, path) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET path = ?2 WHERE path = ?2";
    if db.execute(sql, (name.as_str(), path))? == 0 {
        let message = format!("Another repository is registered as {name}.");
        return Err(Error::new(ErrorCode::NameTaken, message)
            .with_next_step("Choose another --name.")
            .into());
    }
    Ok(())
}

/// Says whether it was registered.
pub fn unregister(db: &Connection, name: &Name) -> StoreResult<bool> {
    Ok(db.execute("DELETE FROM repositories WHERE name = ?", [name.as_str()])? > 0)
}

/// A branch of one repository, as it holds one worktree's result.
#[derive(Clone)]
pub struct PulledBranch {
    pub worktree: String,
    pub store: String,
    pub branch: String,
}

impl PulledBranch {
    /// Returns true if a pull has moved the branch to `tip`, or was about to.
    pub fn is_recorded_tip(&self, db: &Connection, tip: &Oid) -> StoreResult<bool> {
        let sql = "SELECT ?4 IN (tip, earlier) FROM pulls WHERE worktree = ?1 AND store = ?2 AND branch = ?3";
        let key = (&self.worktree, &self.store, &self.branch, tip.as_str());
        Ok(db.query_row(sql, key, |row| row.get::<_, Option<bool>>(0)).optional()?.flatten()
            == Some(true))
    }

    /// `earlier` is the tip that the branch has until the pull has moved it.
    pub fn record_tip(&self, db: &Connection, tip: &Oid, earlier: Option<&Oid>) -> StoreResult<()> {
        let row =
            (&self.worktree, &self.store, &self.branch, tip.as_str(), earlier.map(Oid::as_str));
        db.execute(
            "REPLACE INTO pulls (worktree, store, branch, tip, earlier) VALUES (?, ?, ?, ?, ?)",
            row,
        )?;
        Ok(())
    }
}

//! The record of mutations, which makes each of them safe to repeat.

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::methods::runs::{IdempotentReply, RequestView};
use orca_protocol::{codec, json};
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::{Json, StoreResult};
use crate::util::clock::now_ms;

/// A request id, and what it was first used for.
#[derive(Clone)]
pub struct Request {
    id: String,
    method: &'static str,
    digest: [u8; 16],
}

impl Request {
    /// `input` is what must be the same in a repetition.
    pub fn new(id: String, method: &'static str, input: &impl Serialize) -> Self {
        Self { id, method, digest: orca_protocol::digest(codec::encode(&(method, input))) }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Makes `change` and stores its receipt in one transaction, or returns the stored receipt.
    pub fn apply_once<T: Serialize + DeserializeOwned>(
        &self,
        db: &Connection,
        change: impl FnOnce() -> StoreResult<T>,
    ) -> StoreResult<IdempotentReply<T>> {
        if let Some(result) = self.find_receipt(db)? {
            return Ok(IdempotentReply { result, replayed: true });
        }
        let result = change()?;
        self.save_receipt(db, &result, false)?;
        Ok(IdempotentReply { result, replayed: false })
    }

    pub fn find_receipt<T: DeserializeOwned>(&self, db: &Connection) -> StoreResult<Option<T>> {
        if !(1..=ID_BYTES).contains(&self.id.len()) {
            let error = Error::invalid(format!("A request id is 1 to {ID_BYTES} bytes."));
            return Err(error.with_next_step("Pass another --retry-request.").into());
        }
        let mut query = db.prepare_cached("SELECT digest, receipt FROM requests WHERE id = ?")?;
        let stored = query.query_row([&self.id], |row| {
            if self.digest == row.get::<_, [u8; 16]>(0)? {
                row.get(1).map(|Json(receipt)| Some(receipt))
            } else {
                Ok(None)
            }
        });
        let mismatch = || {
            let message = format!("The request {:?} was made with other input.", self.id);
            Error::new(ErrorCode::RequestMismatch, message)
                .with_next_step("Repeat the command exactly, or use a new request id.")
        };
        Ok(stored.optional()?.map(|receipt| receipt.ok_or_else(mismatch)).transpose()?)
    }

    pub fn save_receipt(
        &self,
        db: &Connection,
        receipt: &impl Serialize,
        pending: bool,
    ) -> StoreResult<()> {
        db.prepare_cached(
            "DELETE FROM requests WHERE id IN (SELECT id FROM requests WHERE created_at < ? LIMIT 8)",
        )?
        .execute([now_ms() - RETENTION_MS])?;
        db.prepare_cached(
            "REPLACE INTO requests (id, digest, method, pending, created_at, receipt) VALUES (?, ?, ?, ?, ?, ?)",
        )?
        .execute((&self.id, self.digest, self.method, pending, now_ms(), Json(receipt)))?;
        Ok(())
    }

    pub fn delete_receipt(&self, db: &Connection) -> StoreResult<()> {
        db.execute("DELETE FROM requests WHERE id = ?", [&self.id])?;
        Ok(())
    }
}

pub fn find_by_id(db: &Connection, id: &str) -> StoreResult<Option<RequestView>> {
    let mut query =
        db.prepare_cached("SELECT method, pending, receipt FROM requests WHERE id = ?")?;
    let view = query.query_row([id], |row| {
        let receipt = json::Json(row.get::<_, Json<_>>(2)?.0);
        Ok(RequestView { method: row.get(0)?, pending: row.get(1)?, receipt })
    });
    Ok(view.optional()?)
}

/// Deletes the receipts of finished requests from before `cutoff_ms`.
pub fn prune(db: &Connection, cutoff_ms: i64) -> StoreResult<()> {
    db.execute("DELETE FROM requests WHERE created_at < ? AND NOT pending", [cutoff_ms])?;
    Ok(())
}

const ID_BYTES: usize = 128;
const RETENTION_MS: i64 = 30 * 86_400_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_keeps_its_released_input() {
        let request = Request::new("id".to_owned(), "reply", &("msg", "yes"));
        assert_eq!(request.digest, blake3::hash(b"\x05reply\x03msg\x03yes").as_bytes()[..16]);
    }
}

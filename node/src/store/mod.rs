//! The node's SQLite database: its connections and transactions.

mod changes;
mod error;
mod file;
pub mod formats;
mod migrations;
mod rows;
mod tables;

use std::path::Path;
use std::sync::{Arc, Mutex};

use orca_protocol::error::{Error, Result};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use tokio::sync::watch;

use crate::util::runtime::{lock, run_blocking};
pub use changes::Table;
use changes::TableChanges;
pub use error::{StoreError, StoreResult};
pub use file::{check, exists};
use rows::{Id, Json, collect_page, find_undecodable, query_record, query_records};
pub use tables::*;

/// Reads have a connection of their own, so that they never wait for a write to reach the disk.
#[derive(Clone)]
pub struct Store {
    writer: Arc<Mutex<Connection>>,
    reader: Arc<Mutex<Connection>>,
    changes: Arc<TableChanges>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let to_error = |error| Error::runtime(&format!("open {}", path.display()), error);
        let mut writer = file::open(path)?;
        let reader = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(to_error)?;
        for connection in [&writer, &reader] {
            connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        }
        Ok(Self {
            changes: TableChanges::install(&mut writer).map_err(to_error)?,
            writer: Arc::new(Mutex::new(writer)),
            reader: Arc::new(Mutex::new(reader)),
        })
    }

    /// Runs `query` on one snapshot of the database.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        let read = move || query(&*lock(&reader).transaction()?);
        Ok(run_blocking(read).await??)
    }

    /// Runs `change` in one transaction, which is on disk when this returns. Once polled, it
    /// commits and wakes the tables' watchers even if the future is dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> StoreResult<T> + Send + 'static,
    ) -> Result<T> {
        let (writer, changes) = (self.writer.clone(), self.changes.clone());
        let transact = move || -> StoreResult<T> {
            let mut writer = lock(&writer);
            let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit()?;
            changes.publish();
            Ok(value)
        };
        Ok(run_blocking(transact).await??)
    }

    /// Returns a receiver that is marked as changed by each later commit that touches `table`.
    pub fn watch(&self, table: Table) -> watch::Receiver<()> {
        self.changes.subscribe(table)
    }

    /// Waits until the event log's last sequence number differs from `known`, and returns it.
    pub async fn wait_for_event(&self, known: Option<u64>) -> Result<u64> {
        let mut commits = self.watch(Table::Events);
        loop {
            let last = self.read(events::get_last_sequence).await?;
            if known != Some(last) {
                return Ok(last);
            }
            let _ = commits.changed().await;
        }
    }

    /// Moves everything into the main file, so that a copy of that file is complete.
    pub async fn checkpoint_wal(&self) -> Result<()> {
        self.execute_outside_transaction("PRAGMA wal_checkpoint(TRUNCATE);").await
    }

    /// Gives the space of deleted rows back to the file system.
    pub async fn vacuum(&self) -> Result<()> {
        self.execute_outside_transaction("VACUUM;").await?;
        self.checkpoint_wal().await
    }

    async fn execute_outside_transaction(&self, sql: &'static str) -> Result<()> {
        let writer = self.writer.clone();
        let result = run_blocking(move || lock(&writer).execute_batch(sql)).await?;
        Ok(result.map_err(StoreError::from)?)
    }
}

/// Returns an empty database of the latest schema.
#[cfg(test)]
pub fn open_in_memory() -> Connection {
    let mut db = Connection::open_in_memory().unwrap();
    migrations::migrate(&mut db).unwrap();
    db
}

/// More than the node has.
const CACHED_STATEMENTS: usize = 192;

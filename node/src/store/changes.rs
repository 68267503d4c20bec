//! Wakes the readers of a table when a transaction that changed it has committed.
//!
//! SQLite reports each changed row, so no writer can forget to announce its change, and the
//! wake-up runs on the thread that commits, so no cancellation can come between the two.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;
use tokio::sync::watch;

/// The tables that can be watched.
#[derive(Clone, Copy)]
pub enum Table {
    Events,
    Mail,
    Outbox,
}

#[derive(Default)]
pub(super) struct TableChanges([TableSignal; TABLE_NAMES.len()]);

impl TableChanges {
    pub(super) fn install(writer: &mut Connection) -> rusqlite::Result<Arc<Self>> {
        let changes = Arc::new(Self::default());
        let hooked = changes.clone();
        writer.update_hook(Some(move |_, _: &str, table: &str, _| {
            if let Some(index) = TABLE_NAMES.iter().position(|name| *name == table) {
                hooked.0[index].is_dirty.store(true, Ordering::Relaxed);
            }
        }))?;
        Ok(changes)
    }

    pub(super) fn subscribe(&self, table: Table) -> watch::Receiver<()> {
        self.0[table as usize].committed.subscribe()
    }

    /// To be called after each commit. A rollback leaves only a spurious wake-up for the next one.
    pub(super) fn publish(&self) {
        for signal in self.0.iter().filter(|signal| signal.is_dirty.swap(false, Ordering::Relaxed))
        {
            signal.committed.send_replace(());
        }
    }
}

#[derive(Default)]
struct TableSignal {
    is_dirty: AtomicBool,
    committed: watch::Sender<()>,
}

/// In the order of [`Table`].
const TABLE_NAMES: [&str; 3] = ["events", "mail", "outbox"];

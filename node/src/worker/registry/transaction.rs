//! A change to a worker that is part of a database transaction.

use std::sync::Arc;

use orca_protocol::error::Result;

use crate::util::clock::now_ms;
use crate::worker::state::{Effect, Event, Worker};

/// The events applied here take effect only if the database transaction commits.
pub struct WorkerTransaction {
    worker: Arc<Worker>,
    effects: Vec<Effect>,
}

impl WorkerTransaction {
    pub fn new(worker: Arc<Worker>, effects: Vec<Effect>) -> Self {
        Self { worker, effects }
    }

    pub fn get_worker(&self) -> &Worker {
        &self.worker
    }

    pub fn apply_event(&mut self, event: Event) -> Result<()> {
        let transition = self.worker.handle(event, now_ms())?;
        self.worker = Arc::new(transition.worker);
        self.effects.extend(transition.effects);
        Ok(())
    }

    pub fn into_parts(self) -> (Arc<Worker>, Vec<Effect>) {
        (self.worker, self.effects)
    }
}

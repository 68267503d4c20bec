//! A Run's inbox. Mail is leased to one caller at a time, and counts as read once that caller
//! acknowledges that it has printed it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{MessageId, RunId};
use orca_protocol::json::Json;
use orca_protocol::limits::WAIT_MS;
use orca_protocol::mail::{Mail, MailContent, MailType};
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::mail::{Delivery, MailAcknowledge, MailCheck, MailList};
use rusqlite::Connection;
use tokio::sync::{OwnedMutexGuard, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::run_home::MAX_LISTED;
use crate::run_home::runs::{find_consumed_run, find_or_create_run, find_run};
use crate::store::mail::{self, MailFilter};
use crate::store::{Store, StoreResult, Table};
use crate::util::clock::now_ms;
use crate::util::runtime::lock;

pub struct Inbox {
    store: Store,
    consumers: Mutex<HashMap<RunId, ConsumerState>>,
    /// Marked as changed by each acknowledgement.
    acknowledgements: watch::Sender<()>,
}

impl Inbox {
    pub fn new(store: Store) -> Self {
        Self { store, consumers: Mutex::default(), acknowledgements: watch::Sender::new(()) }
    }

    /// Leases the oldest unread mail, after waiting up to `wait_ms` for mail of one of `types`.
    pub async fn check(
        &self,
        MailCheck { coordinator, wait_ms, types }: MailCheck,
    ) -> Result<Delivery> {
        let Some(run) = self.resolve_run(&coordinator, wait_ms.is_some()).await? else {
            return Ok(Delivery { run_id: None, messages: Json::default(), more: false });
        };
        let _waiter_guard = wait_ms.map(|_| self.register_waiter(&run)).transpose()?;
        let deadline =
            Instant::now() + Duration::from_millis(wait_ms.unwrap_or(0).min(WAIT_MS).into());
        let types = if wait_ms.is_some() { types } else { Vec::new() };
        let query = Arc::new(UnreadQuery { coordinator, run: run.clone(), types });
        let mut acknowledgements = self.acknowledgements.subscribe();
        let mut commits = self.store.watch(Table::Mail);
        loop {
            acknowledgements.mark_unchanged();
            commits.mark_unchanged();
            let position = self.with_consumer(&run, |consumer| consumer.position);
            if let Some(expiry) = position.lease_expiry.filter(|expiry| *expiry > Instant::now()) {
                let _ = timeout_at(expiry, acknowledgements.changed()).await;
                continue;
            }
            let query = query.clone();
            let (messages, more) =
                self.store.read(move |db| query.run(db, position.read_through)).await?;
            let is_finished = if messages.is_empty() {
                Instant::now() >= deadline
                    || tokio::select! {
                        () = sleep_until(deadline) => true,
                        _ = commits.changed() => false,
                        _ = acknowledgements.changed() => false,
                    }
            } else {
                self.with_consumer(&run, |consumer| consumer.try_lease(position))
            };
            if is_finished {
                return Ok(Delivery { run_id: Some(run), messages: Json(messages), more });
            }
        }
    }

    pub async fn acknowledge(
        &self,
        MailAcknowledge { run, through }: MailAcknowledge,
    ) -> Result<()> {
        self.with_consumer(&run, |consumer| {
            let read_through = consumer.position.read_through.max(through);
            consumer.position = ReadPosition { lease_expiry: None, read_through };
        });
        self.acknowledgements.send_replace(());
        self.store.write(move |db| mail::acknowledge(db, &run, through)).await
    }

    pub async fn list(&self, request: MailList) -> Result<Delivery> {
        let MailList { coordinator, unread, types, before, limit } = request;
        let list = move |db: &Connection| {
            let Some(run) = find_run(db, &coordinator)? else {
                return Ok(Delivery { run_id: None, messages: Json::default(), more: false });
            };
            let read_through = mail::get_read_through(db, &run)?;
            let limit = limit.clamp(1, MAX_LISTED);
            let filter =
                MailFilter { run: &run, read_through, unread, before, types: &types, limit };
            let (messages, more) = mail::list(db, &filter)?;
            Ok(Delivery { run_id: Some(run), messages: Json(messages), more })
        };
        self.store.read(list).await
    }

    async fn resolve_run(
        &self,
        coordinator: &Coordinator,
        may_create: bool,
    ) -> Result<Option<RunId>> {
        let (reader, writer) = (coordinator.clone(), coordinator.clone());
        match self.store.read(move |db| find_consumed_run(db, &reader)).await? {
            None if may_create => {
                self.store.write(move |db| find_or_create_run(db, &writer).map(Some)).await
            }
            run => Ok(run),
        }
    }

    /// Fails if the Run already has a waiter.
    fn register_waiter(&self, run: &RunId) -> Result<OwnedMutexGuard<()>> {
        self.with_consumer(run, |consumer| consumer.waiter.clone()).try_lock_owned().map_err(|_| {
            Error::new(ErrorCode::WaiterExists, format!("Another `check --wait` is waiting on {run}.")).with_next_step(
                "Let it finish, or give this coordinator its own Run with `orca orchestration run-create`.",
            )
        })
    }

    fn with_consumer<T>(&self, run: &RunId, operation: impl FnOnce(&mut ConsumerState) -> T) -> T {
        operation(lock(&self.consumers).entry(run.clone()).or_default())
    }
}

/// Returns mail that no Dispatch has sent.
pub fn new_coordinator_mail(id: MessageId, run_id: RunId, content: MailContent) -> Mail {
    Mail {
        id,
        sequence: 0,
        run_id,
        from: "coordinator".to_owned(),
        dispatch_id: None,
        task_id: None,
        content,
        question: None,
        answer: None,
        read: false,
        created_at: now_ms(),
    }
}

#[derive(Default)]
struct ConsumerState {
    /// Locked while a caller waits.
    waiter: Arc<tokio::sync::Mutex<()>>,
    position: ReadPosition,
}

impl ConsumerState {
    /// Returns false if another caller has leased or acknowledged mail since `expected` was read.
    fn try_lease(&mut self, expected: ReadPosition) -> bool {
        let is_unchanged = self.position == expected;
        if is_unchanged {
            self.position.lease_expiry = Some(Instant::now() + LEASE_DURATION);
        }
        is_unchanged
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct ReadPosition {
    /// Until then, the mail that was last returned is not returned again.
    lease_expiry: Option<Instant>,
    /// The last acknowledged sequence number. It is ahead of the stored one while the disk is full.
    read_through: u64,
}

struct UnreadQuery {
    coordinator: Coordinator,
    run: RunId,
    /// Unless this is empty, nothing is returned until mail of one of these types is unread.
    types: Vec<MailType>,
}

impl UnreadQuery {
    fn run(&self, db: &Connection, read_through: u64) -> StoreResult<(Vec<Mail>, bool)> {
        find_consumed_run(db, &self.coordinator)?;
        let all = MailFilter {
            run: &self.run,
            read_through: read_through.max(mail::get_read_through(db, &self.run)?),
            unread: true,
            before: None,
            types: &[],
            limit: MAX_LEASED,
        };
        let awaited = MailFilter { types: &self.types, limit: 1, ..all };
        if !self.types.is_empty() && mail::list(db, &awaited)?.0.is_empty() {
            return Ok(Default::default());
        }
        mail::list(db, &all)
    }
}

const MAX_LEASED: u32 = 50;
/// How long a caller has to print and acknowledge its mail.
const LEASE_DURATION: Duration = Duration::from_secs(5);

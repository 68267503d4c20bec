//! The requests that this node still has to deliver, to a peer or to its own other role.
//!
//! A row holds its item as a frame, whose bytes the protocol's tests pin and whose header records
//! its revision. The item is decoded, and encoded for the receiver, when it is sent.

use std::collections::{HashMap, HashSet};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::{DispatchId, NodeId};
use orca_protocol::methods::input::{Abandon, ByDispatchId, Enqueue};
use orca_protocol::methods::mail::NotifyDispatchEvent;
use orca_protocol::methods::team::{ArchiveWorker, CancelPendingReports};
use rusqlite::{Connection, OptionalExtension, Row};

use crate::rpc::{NodeClient, NodeRef};
use crate::store::{Id, StoreResult};
use crate::util::clock::now_ms;

macro_rules! outbox_items {
    ($($(#[$meta:meta])* $variant:ident($method:ty),)+) => {
        /// A request that is safe to repeat, and whose reply is empty.
        #[derive(Clone, Debug)]
        #[expect(clippy::large_enum_variant, reason = "items are not held in bulk")]
        pub enum OutboxItem {
            $($(#[$meta])* $variant($method),)+
        }

        impl OutboxItem {
            pub fn decode(frame: &Frame) -> Result<Self> {
                match frame.tag() {
                    $(<$method>::NUMBER => frame.body().map(Self::$variant),)+
                    number => Err(Error::invalid(format!("Method {number} is no outbox item."))),
                }
            }

            pub fn get_dispatch_id(&self) -> &DispatchId {
                match self {
                    Self::Notify(event) => &event.worker.dispatch,
                    Self::Enqueue(ByDispatchId { dispatch, .. })
                    | Self::Abandon(ByDispatchId { dispatch, .. })
                    | Self::Archive(ByDispatchId { dispatch, .. })
                    | Self::CancelPendingReports(ByDispatchId { dispatch, .. }) => dispatch,
                }
            }

            /// Returns true for an input, and for a notification with mail.
            pub fn has_text(&self) -> bool {
                matches!(self, Self::Enqueue(_) | Self::Notify(NotifyDispatchEvent { mail: Some(_), .. }))
            }

            pub async fn send(&self, nodes: &(dyn NodeClient + 'static), node: NodeRef) -> Result<()> {
                match self {
                    $(Self::$variant(method) => nodes.call(node, method, 0).await,)+
                }
            }

            fn encode(&self) -> Frame {
                match self {
                    $(Self::$variant(method) => Frame::request(method),)+
                }
            }
        }
    };
}

outbox_items! {
    /// From a worker's node to its Run home. The others go the opposite way.
    Notify(NotifyDispatchEvent),
    Enqueue(ByDispatchId<Enqueue>),
    Abandon(ByDispatchId<Abandon>),
    Archive(ByDispatchId<ArchiveWorker>),
    CancelPendingReports(ByDispatchId<CancelPendingReports>),
}

/// A row that its receiver has refused.
#[derive(Debug, PartialEq)]
pub struct RefusedItem {
    pub number: i64,
    pub node: NodeRef,
    pub dispatch: String,
    pub created_at: i64,
    pub refusal: String,
    is_notification: bool,
    refusal_code: ErrorCode,
}

impl RefusedItem {
    /// Returns true for a notification that its Run home may accept after an upgrade or a repair.
    pub fn may_be_accepted_later(&self, nodes: &dyn NodeClient) -> bool {
        self.is_notification
            && self.refusal_code != ErrorCode::DispatchNotFound
            && nodes.is_member(self.node)
    }
}

/// Queues `item` behind the Dispatch's earlier items for `node`. The commit wakes the sender.
pub fn push(db: &Connection, node: NodeRef, item: OutboxItem) -> StoreResult<()> {
    let frame = item.encode();
    db.prepare_cached(
        "INSERT INTO outbox (peer, dispatch_id, method, created_at, frame) VALUES (?, ?, ?, ?, ?)",
    )?
    .execute((
        to_key(node),
        item.get_dispatch_id().as_str(),
        frame.tag(),
        now_ms(),
        frame.as_bytes(),
    ))?;
    Ok(())
}

/// Fails if `MAX_ITEMS` or `MAX_MEBIBYTES` wait for `node`. A `worker_done` is exempt.
pub fn check_capacity(db: &Connection, node: NodeRef) -> StoreResult<()> {
    let mut query = db.prepare_cached(
        "SELECT count(*) < ? AND total(length(frame)) < ? FROM outbox WHERE peer IS ?",
    )?;
    if query.query_row((MAX_ITEMS, MAX_MEBIBYTES << 20, to_key(node)), |row| row.get(0))? {
        return Ok(());
    }
    let message =
        format!("{MAX_ITEMS} messages or {MAX_MEBIBYTES} MiB already wait for that node.");
    Err(Error::new(ErrorCode::RelayQuotaExceeded, message)
        .with_next_step("Bring the node back; `orca mesh list` shows whether it can be reached.")
        .into())
}

/// Returns, for each node that has any item, the number of each Dispatch's first pending one.
pub fn list_heads(db: &Connection) -> StoreResult<HashMap<NodeRef, HashMap<String, i64>>> {
    let mut query = db.prepare_cached(
        "SELECT peer, dispatch_id, min(number) FROM outbox INDEXED BY outbox_by_dispatch
         WHERE refusal IS NULL GROUP BY dispatch_id, peer
         UNION ALL SELECT peer, dispatch_id, NULL FROM outbox INDEXED BY refused_items
         WHERE refusal NOT NULL",
    )?;
    let mut heads: HashMap<_, HashMap<_, _>> = HashMap::new();
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (dispatch, number): (String, Option<i64>) = (row.get(1)?, row.get(2)?);
        heads.entry(get_node(row, 0)?).or_default().extend(number.map(|number| (dispatch, number)));
    }
    Ok(heads)
}

/// The inner error means that the row cannot be decoded.
pub fn find_item(db: &Connection, number: i64) -> StoreResult<Option<Result<OutboxItem>>> {
    let mut query = db.prepare_cached("SELECT frame FROM outbox WHERE number = ?")?;
    let bytes: Option<Vec<u8>> = query.query_row([number], |row| row.get(0)).optional()?;
    let decode = |bytes| OutboxItem::decode(&Frame::try_from(bytes).map_err(Error::invalid)?);
    Ok(bytes.map(decode))
}

/// Returns the number of the Dispatch's newest pending item for `node`.
pub fn find_last_pending(
    db: &Connection,
    node: NodeRef,
    dispatch: &DispatchId,
) -> StoreResult<Option<i64>> {
    let mut query = db.prepare_cached(
        "SELECT max(number) FROM outbox WHERE dispatch_id = ? AND peer IS ? AND refusal IS NULL",
    )?;
    Ok(query.query_row((dispatch.as_str(), to_key(node)), |row| row.get(0))?)
}

/// Returns the refusal of the newest notification of the Dispatch that its Run home has refused.
pub fn find_refused_notification(
    db: &Connection,
    dispatch: &DispatchId,
) -> StoreResult<Option<String>> {
    let mut query = db.prepare_cached(
        "SELECT refusal FROM outbox INDEXED BY refused_items
         WHERE dispatch_id = ? AND method = ? AND refusal NOT NULL ORDER BY number DESC",
    )?;
    let parameters = (dispatch.as_str(), NotifyDispatchEvent::NUMBER);
    Ok(query.query_row(parameters, |row| row.get(0)).optional()?)
}

pub fn is_pending(db: &Connection, number: i64) -> StoreResult<bool> {
    let mut query =
        db.prepare_cached("SELECT 1 FROM outbox WHERE number = ? AND refusal IS NULL")?;
    Ok(query.exists([number])?)
}

pub fn delete(db: &Connection, number: i64) -> StoreResult<()> {
    db.prepare_cached("DELETE FROM outbox WHERE number = ?")?.execute([number])?;
    Ok(())
}

/// Returns false if the row was withdrawn meanwhile.
pub fn mark_refused(db: &Connection, number: i64, error: &Error) -> StoreResult<bool> {
    let sql = "UPDATE outbox SET refusal = ?, refusal_code = ? WHERE number = ?";
    Ok(db.execute(sql, (&error.message, error.code.as_str(), number))? > 0)
}

/// Returns the numbers of the notifications that `node` has refused, oldest first.
pub fn list_refused_notifications(db: &Connection, node: NodeRef) -> StoreResult<Vec<i64>> {
    let mut query = db.prepare_cached(
        "SELECT number FROM outbox WHERE peer IS ? AND method = ? AND refusal NOT NULL ORDER BY number",
    )?;
    let rows = query.query_map((to_key(node), NotifyDispatchEvent::NUMBER), |row| row.get(0))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub fn list_refused(db: &Connection) -> StoreResult<Vec<RefusedItem>> {
    let mut query = db.prepare(
        "SELECT number, peer, dispatch_id, created_at, refusal, method, refusal_code FROM outbox
         WHERE refusal NOT NULL ORDER BY number",
    )?;
    let rows = query.query_map([], |row| {
        Ok(RefusedItem {
            number: row.get(0)?,
            node: get_node(row, 1)?,
            dispatch: row.get(2)?,
            created_at: row.get(3)?,
            refusal: row.get(4)?,
            is_notification: row.get::<_, u16>(5)? == NotifyDispatchEvent::NUMBER,
            refusal_code: row.get_ref(6)?.as_str()?.into(),
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Deletes the refused items from before `cutoff_ms` that can never be delivered.
pub fn prune_refused(db: &Connection, cutoff_ms: i64, nodes: &dyn NodeClient) -> StoreResult<()> {
    list_refused(db)?
        .iter()
        .filter(|item| item.created_at < cutoff_ms && !item.may_be_accepted_later(nodes))
        .try_for_each(|item| delete(db, item.number))
}

/// Returns the Dispatches that an input still has to reach.
pub fn list_input_recipients(db: &Connection) -> StoreResult<HashSet<DispatchId>> {
    let mut query =
        db.prepare_cached("SELECT dispatch_id FROM outbox WHERE method = ? AND refusal IS NULL")?;
    let rows =
        query.query_map([ByDispatchId::<Enqueue>::NUMBER], |row| row.get(0).map(|Id(id)| id))?;
    Ok(rows.flatten().collect())
}

/// Deletes the Dispatch's pending inputs. One that arrived after its end would resume it.
pub fn withdraw_inputs(db: &Connection, dispatch: &DispatchId) -> StoreResult<()> {
    db.prepare_cached(
        "DELETE FROM outbox WHERE dispatch_id = ? AND method = ? AND refusal IS NULL",
    )?
    .execute((dispatch.as_str(), ByDispatchId::<Enqueue>::NUMBER))?;
    Ok(())
}

fn to_key(node: NodeRef) -> Option<[u8; 32]> {
    node.peer_id().map(|id| id.0)
}

fn get_node(row: &Row<'_>, index: usize) -> rusqlite::Result<NodeRef> {
    Ok(row.get::<_, Option<_>>(index)?.map(NodeId).into())
}

const MAX_ITEMS: u32 = 10_000;
const MAX_MEBIBYTES: u32 = 256;

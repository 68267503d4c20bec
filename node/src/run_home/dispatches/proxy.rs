//! Passes requests on to the node of a Dispatch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orca_protocol::error::{Error, Result};
use orca_protocol::frame::Method;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::TerminalSend;
use orca_protocol::methods::code::OnNode;
use orca_protocol::methods::input::{ByDispatchId, ByDispatchRef};
use orca_protocol::methods::worker::{Send, Sent, Target};

use super::lookup::get_dispatch;
use crate::outbox::Outbox;
use crate::rpc::{Duplex, NodeClient, NodeRef};
use crate::run_home::GIT_TIMEOUT_MS;
use crate::store::Store;
use crate::store::dispatches::DispatchRecord;
use crate::util::random;
use crate::util::runtime::lock;

pub struct WorkerProxy {
    store: Store,
    nodes: Arc<dyn NodeClient>,
    outbox: Arc<Outbox>,
    /// By Dispatch id, so that a read by id needs no query. A Dispatch never changes its node.
    location_cache: Mutex<HashMap<String, DispatchLocation>>,
}

impl WorkerProxy {
    pub fn new(store: Store, nodes: Arc<dyn NodeClient>, outbox: Arc<Outbox>) -> Self {
        Self { store, nodes, outbox, location_cache: Mutex::default() }
    }

    pub async fn get_record(
        &self,
        DispatchRef { coordinator, name }: DispatchRef,
    ) -> Result<DispatchRecord> {
        self.store.read(move |db| get_dispatch(db, &coordinator, &name)).await
    }

    pub async fn locate(&self, dispatch: DispatchRef) -> Result<DispatchLocation> {
        if let Some(location) = lock(&self.location_cache).get(&dispatch.name) {
            return Ok(location.clone());
        }
        let record = self.get_record(dispatch).await?;
        let location = DispatchLocation {
            is_settled: record.is_settled(),
            dispatch: record.dispatch,
            node: record.node,
        };
        let mut cache = lock(&self.location_cache);
        if cache.len() >= MAX_CACHED_LOCATIONS {
            cache.clear();
        }
        Ok(cache.entry(location.dispatch.to_string()).or_insert(location).clone())
    }

    /// Passes a request on, behind the Dispatch's items in the outbox.
    pub async fn forward<M>(
        &self,
        request: ByDispatchRef<M>,
    ) -> Result<<ByDispatchId<M> as Method>::Reply>
    where
        ByDispatchId<M>: Method,
    {
        let DispatchLocation { dispatch, node, .. } = self.locate(request.dispatch).await?;
        match self.flush(node, &dispatch).await {
            Err(error) if error.is_unavailable() => Err(error),
            _ => {
                self.nodes
                    .call(node, &ByDispatchId { dispatch, method: request.method }, GIT_TIMEOUT_MS)
                    .await
            }
        }
    }

    pub async fn forward_stream<M>(&self, request: ByDispatchRef<M>) -> Result<Duplex>
    where
        ByDispatchId<M>: Method<Reply = ()>,
    {
        let DispatchLocation { dispatch, node, .. } = self.locate(request.dispatch).await?;
        self.nodes.open_stream(node, &ByDispatchId { dispatch, method: request.method }).await
    }

    pub async fn forward_to_node<M: Method>(
        &self,
        OnNode { node, method }: OnNode<M>,
    ) -> Result<M::Reply> {
        let node = node.map_or(Ok(NodeRef::Local), |name| self.nodes.resolve(&name))?;
        self.nodes.call(node, &method, 0).await
    }

    /// `terminal send`.
    pub async fn send_keys(&self, TerminalSend { dispatch, keys }: TerminalSend) -> Result<Sent> {
        let DispatchLocation { dispatch, node, .. } = self.locate(dispatch).await?;
        let request =
            Send { target: Target::Dispatch(dispatch), request: random::generate_u64(), keys };
        self.nodes.call(node, &request, 0).await
    }

    /// Waits until `node` has answered the Dispatch's items in the outbox.
    pub async fn flush(&self, node: NodeRef, dispatch: &DispatchId) -> Result<()> {
        let is_down = self.nodes.is_down(node);
        let limit = if is_down { DOWN_NODE_FLUSH_TIMEOUT } else { FLUSH_TIMEOUT };
        match self.outbox.wait_until_sent(node, dispatch, limit).await {
            Err(error) if is_down && error.is_unavailable() => {
                Err(Error { message: "The worker's node cannot be reached.".to_owned(), ..error })
            }
            result => result,
        }
    }

    pub(super) fn mark_settled(&self, dispatch: &DispatchId) {
        if let Some(location) = lock(&self.location_cache).get_mut(dispatch.as_str()) {
            location.is_settled = true;
        }
    }

    /// To be called after Dispatches were deleted.
    pub(super) fn clear_cache(&self) {
        lock(&self.location_cache).clear();
    }
}

#[derive(Clone)]
pub struct DispatchLocation {
    pub dispatch: DispatchId,
    pub node: NodeRef,
    /// The end of its worker is stored at the Run home.
    pub is_settled: bool,
}

const MAX_CACHED_LOCATIONS: usize = 1_024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
const DOWN_NODE_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

//! The mesh: its membership, and a QUIC link to each peer.

mod doctor;
pub mod identity;
mod link;
mod listener;
mod membership;
pub mod transport;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orca_protocol::cursor::CursorKey;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::ids::{Name, NodeId};
use quinn::{Connection, Endpoint};
use tokio::sync::watch;

use crate::rpc::{self, Origin, OutgoingRequest, Reply};
use crate::store::mesh::Settings;
use crate::store::{self, Store};
use crate::util::runtime::{BoxFuture, lock};
pub use doctor::check_health;
use identity::Identity;
use link::Link;
pub use membership::invite;
pub use membership::join::{create_invite, join_mesh};
use membership::roster::Roster;
pub use membership::{apply_network_settings, list_members, remove_member, retry_network_settings};
pub use transport::addresses::check_network_settings;
use transport::dial::ConnectError;

pub struct Mesh {
    store: Store,
    service: Service,
    local_node: Mutex<LocalNode>,
    roster: watch::Sender<Arc<Roster>>,
    links: Mutex<HashMap<NodeId, Arc<Link>>>,
    /// Serializes roster changes, from reading the roster to publishing the new one.
    roster_lock: tokio::sync::Mutex<()>,
    /// Serializes changes to `local_node`.
    settings_lock: tokio::sync::Mutex<()>,
    /// The error from applying the network settings at start-up, until they are applied.
    bind_error: Mutex<Option<Error>>,
}

/// Handles a peer's request.
pub type Service = Box<dyn Fn(Origin, Frame) -> BoxFuture<'static, Reply> + Send + Sync>;

/// This node's key, network settings and endpoint.
#[derive(Clone)]
struct LocalNode {
    identity: Arc<Identity>,
    settings: Settings,
    /// `None` until the node invites, joins or is configured to listen.
    endpoint: Option<Endpoint>,
}

/// The node's keys, oldest first. The first start generates one.
pub struct Keys(Vec<Identity>);

impl Keys {
    pub async fn load(store: &Store) -> Result<Self> {
        let mut keys = store.read(store::mesh::keys).await?;
        if keys.is_empty() {
            let key = Identity::generate()?.pkcs8().to_vec();
            keys.push(store.write(move |db| store::mesh::add_key(db, &key).map(|()| key)).await?);
        }
        keys.iter().map(|key| Identity::from_pkcs8(key)).collect::<Result<_>>().map(Self)
    }

    /// Derived from the oldest key, so that cursors stay valid after the node joins another mesh.
    pub fn cursor_key(&self) -> CursorKey {
        CursorKey(self.0[0].derive_secret("orca 2027 cursors"))
    }
}

impl Mesh {
    /// Loads the stored mesh. No port is open until [`apply_network_settings`].
    pub async fn load(store: Store, Keys(mut keys): Keys, service: Service) -> Result<Arc<Self>> {
        let identity = Arc::new(keys.swap_remove(keys.len() - 1));
        let settings = store.read(store::mesh::settings).await?.unwrap_or_else(|| {
            let host = gethostname::gethostname().to_string_lossy().to_lowercase();
            let name = Name::coerce(host.split('.').next().unwrap_or_default(), "node");
            Settings { name, listen: None, advertise: Vec::new() }
        });
        let roster = Roster::restore(identity.id(), store.read(store::mesh::statements).await?);
        Ok(Arc::new(Self {
            store,
            service,
            local_node: Mutex::new(LocalNode { identity, settings, endpoint: None }),
            roster: watch::Sender::new(Arc::new(roster)),
            links: Mutex::default(),
            roster_lock: tokio::sync::Mutex::default(),
            settings_lock: tokio::sync::Mutex::default(),
            bind_error: Mutex::default(),
        }))
    }

    pub fn id(&self) -> NodeId {
        self.local_node().identity.id()
    }

    pub fn name(&self) -> Name {
        self.local_node().settings.name
    }

    pub fn listen_address(&self) -> Option<std::net::SocketAddr> {
        self.local_node().endpoint?.local_addr().ok()
    }

    /// Returns the number of members, including this node.
    pub fn member_count(&self) -> u32 {
        self.roster().peers().count() as u32 + 1
    }

    /// Returns the member called `name`, or `None` for this node itself.
    pub fn resolve(&self, name: &str) -> Result<Option<NodeId>> {
        let id = self.roster().find_by_name(name)?.id;
        Ok((id != self.id()).then_some(id))
    }

    /// Sends `request` to `peer`, and retries if the connection closes. A stream that it opens ends
    /// with its connection.
    pub async fn send(&self, peer: NodeId, request: OutgoingRequest<'_>) -> Result<Reply> {
        let link = &self.require_link(peer)?;
        let send = |connection: Connection| async move {
            let frame = match (request.encode)(transport::get_revision(&connection)) {
                Ok(frame) => frame,
                Err(reply) => return Ok(reply.into()),
            };
            if !request.opens_stream {
                let reply = transport::exchange(&connection, &frame).await?;
                return Ok(reply.unwrap_or_else(Frame::error).into());
            }
            let (send, receive) = connection.open_bi().await?;
            link.keep_open_for(&send);
            rpc::send_on_stream(tokio::io::join(receive, send), &frame, true).await
        };
        link.run_with_retries(send, request.hold)
            .await
            .map_err(|failure| self.describe_connect_error(peer, failure))
    }

    /// Resolves when `peer` gets a new connection.
    pub fn wait_for_new_connection(&self, peer: NodeId) -> impl Future<Output = ()> + use<> {
        let changed = self.get_link(peer).map(|link| link.wait_for_new_connection());
        async move {
            match changed {
                Some(changed) => changed.await,
                None => std::future::pending().await,
            }
        }
    }

    /// Returns the member's name as listed, or the start of its key.
    pub fn get_member_name(&self, peer: NodeId) -> String {
        self.roster().member(peer).map_or_else(|| peer.short(), |member| member.name.clone())
    }

    /// Resolves when `peer` is connected or removed. Does not trigger a dial.
    pub async fn wait_until_connected(&self, peer: NodeId) {
        if let Some(link) = self.get_link(peer) {
            tokio::select! {
                () = link.wait_until_connected() => {}
                () = self.wait_for_removal(peer) => {}
            }
        }
    }

    fn require_link(&self, peer: NodeId) -> Result<Arc<Link>> {
        self.get_link(peer).ok_or_else(|| {
            Error::new(
                ErrorCode::PeerChanged,
                format!("The worker's node ({}) is no longer in this node's mesh.", peer.short()),
            )
            .with_next_step("Start the worker again on a node from `orca mesh list`.")
        })
    }

    fn describe_connect_error(&self, peer: NodeId, failure: ConnectError) -> Error {
        failure.into_error(&self.get_member_name(peer))
    }

    pub fn is_worker_only(&self) -> bool {
        self.roster().member(self.id()).is_some_and(|member| member.worker_only)
    }

    pub fn has_member(&self, peer: NodeId) -> bool {
        self.roster().member(peer).is_some()
    }

    /// Returns true if the last dial to `peer` failed, so that a listing need not wait for it.
    pub fn is_down(&self, peer: NodeId) -> bool {
        lock(&self.links).get(&peer).is_none_or(|link| link.is_down())
    }

    /// Closes all connections, so that peers need not wait for the idle timeout.
    pub async fn close(&self) {
        if let Some(endpoint) = self.local_node().endpoint {
            endpoint.close(transport::CLOSED, b"");
            let _ = tokio::time::timeout(Duration::from_millis(100), endpoint.wait_idle()).await;
        }
    }

    fn local_node(&self) -> LocalNode {
        lock(&self.local_node).clone()
    }

    fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    fn get_link(&self, peer: NodeId) -> Option<Arc<Link>> {
        lock(&self.links).get(&peer).cloned()
    }

    /// Resolves when `peer` or this node is removed from the mesh.
    async fn wait_for_removal(&self, peer: NodeId) {
        let _ = self.roster.subscribe().wait_for(|roster| roster.member(peer).is_none()).await;
    }

    fn require_full_member(&self) -> Result<()> {
        if self.roster().local_member().worker_only {
            Err(Error::new(
                ErrorCode::Forbidden,
                "This node is a worker-only member, which cannot change who is in the mesh.",
            )
            .with_next_step("Do it from a full member, or run `orca mesh leave` first."))
        } else {
            Ok(())
        }
    }
}

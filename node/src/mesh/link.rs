//! The link to one peer. Either side may dial, and both send requests over the same connection.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::frame::Frame;
use orca_protocol::ids::NodeId;
use orca_protocol::methods::mesh::{Gossip, Handshake, Statement, StatementId};
use quinn::{Connection, SendStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Mesh;
use super::identity::statement_id;
use super::listener::serve_connection;
use super::membership::{merge_peer_statements, publish_descriptor};
use super::transport::dial::{ConnectError, dial};
use super::transport::{self, CLOSED, IDLE_TIMEOUT, KEEP_ALIVE_INTERVAL, exchange};
use crate::util::runtime::lock;

pub(super) struct Link {
    pub(super) peer: NodeId,
    pub(super) state: watch::Sender<State>,
    /// Notified when a caller needs a connection immediately.
    dial_requested: Notify,
    /// Has one receiver for each long-lived stream.
    open_streams: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct State {
    /// Newest last. There are several only while a dead one times out, or after both sides dialled.
    connections: Vec<Connection>,
    /// The total number of connections so far, including closed ones.
    connection_count: u64,
    /// Why the last dial failed.
    dial_error: Option<ConnectError>,
    /// The statements that the peer is known to have.
    pub(super) known_statements: HashSet<StatementId>,
    pub(super) last_contact: Option<i64>,
    /// The remote addresses of the latest connections, newest first. The peer's descriptor can be
    /// stale after an address change, and only one of two connections may have migrated.
    last_addresses: Vec<SocketAddr>,
}

impl Link {
    pub(super) fn new(peer: NodeId) -> Self {
        Self {
            peer,
            state: watch::Sender::default(),
            dial_requested: Notify::new(),
            open_streams: watch::Sender::new(()),
        }
    }

    pub(super) async fn call(
        &self,
        request: &Frame,
        hold: Duration,
    ) -> Result<Frame, ConnectError> {
        let exchange = |connection| async move { exchange(&connection, request).await };
        self.run_with_retries(exchange, hold).await?.map_err(ConnectError::Refused)
    }

    pub(super) async fn ping(&self) -> Result<(), ConnectError> {
        let empty_gossip = Frame::request(&Gossip { statements: Vec::new() });
        self.call(&empty_gossip, Duration::ZERO).await.map(drop)
    }

    /// Runs `exchange`, and retries it if its connection closes. `hold` is how long the peer may
    /// hold the request.
    pub(super) async fn run_with_retries<T, F: Future<Output = std::io::Result<T>>>(
        &self,
        exchange: impl Fn(Connection) -> F,
        hold: Duration,
    ) -> Result<T, ConnectError> {
        let mut last_packet_at = Instant::now();
        for _ in 0..MAX_ATTEMPTS {
            let connection = self.get_or_dial_connection(last_packet_at + LIVENESS_TIMEOUT).await?;
            tokio::select! {
                reply = exchange(connection.clone()) => match reply {
                    Ok(reply) => return Ok(reply),
                    Err(_) if connection.close_reason().is_none() => break,
                    Err(_) => {}
                },
                () = self.wait_for_idle_timeout(&connection, &mut last_packet_at) => connection.close(CLOSED, b""),
                () = sleep(hold + REPLY_TIMEOUT) => break,
            }
        }
        Err(ConnectError::TimedOut)
    }

    /// Keeps duplicate connections open until `stream` ends. Unlike a request, a stream cannot be
    /// retried.
    pub(super) fn keep_open_for(&self, stream: &SendStream) {
        let (open, ended) = (self.open_streams.subscribe(), stream.stopped());
        tokio::spawn(async move {
            let _ = ended.await;
            drop(open);
        });
    }

    pub(super) fn connection(&self) -> Option<Connection> {
        self.state.borrow().newest_connection().cloned()
    }

    pub(super) fn is_down(&self) -> bool {
        let state = self.state.borrow();
        state.newest_connection().is_none() && state.dial_error.is_some()
    }

    /// Adds `connection`. The peer has the statements in `known_statements`.
    pub(super) fn add_connection(
        &self,
        connection: &Connection,
        known_statements: HashSet<StatementId>,
    ) {
        transport::raise_stream_limits(connection);
        self.state.send_modify(|state| {
            state.connections.push(connection.clone());
            state.connection_count += 1;
            if state.connections.len() > MAX_CONNECTIONS {
                state.connections.remove(0).close(CLOSED, b"");
            }
            (state.dial_error, state.known_statements) = (None, known_statements);
            state.last_contact = Some(crate::util::clock::now_ms());
            state.record_address(connection);
        });
    }

    pub(super) fn remove_connection(&self, connection: &Connection) {
        let idle_duration = match connection.close_reason() {
            Some(quinn::ConnectionError::TimedOut) => IDLE_TIMEOUT,
            Some(quinn::ConnectionError::LocallyClosed) => LIVENESS_TIMEOUT,
            _ => Duration::ZERO,
        };
        self.state.send_modify(|state| {
            state.connections.retain(|other| other.stable_id() != connection.stable_id());
            // The connection may have migrated to another address.
            state.record_address(connection);
            state.last_contact = state
                .last_contact
                .max(Some(crate::util::clock::now_ms() - idle_duration.as_millis() as i64));
        });
    }

    pub(super) fn record_known_statements(&self, statements: &[Statement]) {
        self.state.send_if_modified(|state| {
            let before = state.known_statements.len();
            // Clearing the set only causes some statements to be sent again.
            if before > MAX_KNOWN_STATEMENTS {
                state.known_statements.clear();
            }
            state.known_statements.extend(statements.iter().map(statement_id));
            state.known_statements.len() != before
        });
    }

    pub(super) async fn get_or_dial_connection(
        &self,
        deadline: Instant,
    ) -> Result<Connection, ConnectError> {
        if let Some(connection) = self.connection() {
            return Ok(connection);
        }
        self.dial_requested.notify_one();
        // Wait even if this node's dial fails: the peer may dial this node.
        let _ = timeout_at(deadline, self.wait_until_connected()).await;
        self.connection()
            .ok_or_else(|| self.state.borrow().dial_error.clone().unwrap_or(ConnectError::TimedOut))
    }

    pub(super) fn wait_for_new_connection(&self) -> impl Future<Output = ()> + use<> {
        let mut state = self.state.subscribe();
        let known_count = state.borrow().connection_count;
        async move {
            if state.wait_for(|state| state.connection_count != known_count).await.is_err() {
                std::future::pending().await
            }
        }
    }

    pub(super) async fn wait_until_connected(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.newest_connection().is_some()).await;
    }

    /// Resolves when `connection` has received no packet for `LIVENESS_TIMEOUT`, or is replaced
    /// before it receives one. A live peer sends ACKs and keep-alives however long its reply takes.
    async fn wait_for_idle_timeout(&self, connection: &Connection, last_packet_at: &mut Instant) {
        let received = || connection.stats().udp_rx.datagrams;
        let (mut count, mut acknowledged) = (received(), false);
        loop {
            let delay = if acknowledged {
                LIVENESS_TIMEOUT - KEEP_ALIVE_INTERVAL
            } else {
                Duration::from_millis(250)
            };
            tokio::time::sleep_until(
                (Instant::now() + delay / 2).min(*last_packet_at + LIVENESS_TIMEOUT),
            )
            .await;
            if std::mem::replace(&mut count, received()) != count {
                (*last_packet_at, acknowledged) = (Instant::now(), true);
                continue;
            }
            let replaced = self
                .connection()
                .is_some_and(|newest| newest.stable_id() != connection.stable_id());
            if last_packet_at.elapsed() >= LIVENESS_TIMEOUT || (replaced && !acknowledged) {
                return;
            }
            // The peer's address may have changed.
            if !acknowledged
                && last_packet_at.elapsed() > REDIAL_AFTER_NO_ACK + 4 * connection.rtt()
            {
                self.dial_requested.notify_one();
            }
        }
    }
}

impl State {
    fn record_address(&mut self, connection: &Connection) {
        let address = connection.remote_address();
        self.last_addresses.retain(|other| *other != address);
        self.last_addresses.insert(0, address);
        self.last_addresses.truncate(MAX_CONNECTIONS);
    }

    fn newest_connection(&self) -> Option<&Connection> {
        self.connections.iter().rfind(|connection| connection.close_reason().is_none())
    }
}

/// Creates a link for each peer that has none.
pub(super) fn create_missing_links(mesh: &Arc<Mesh>) {
    let mut links = lock(&mesh.links);
    for member in mesh.roster().peers() {
        links.entry(member.id).or_insert_with(|| {
            let link = Arc::new(Link::new(member.id));
            tokio::spawn(maintain_link(mesh.clone(), link.clone()));
            link
        });
    }
}

async fn maintain_link(mesh: Arc<Mesh>, link: Arc<Link>) {
    tokio::select! {
        () = run_reconnect_loop(&mesh, &link) => {}
        () = close_duplicate_connections(&mesh, &link) => {}
        () = run_gossip_loop(&mesh, &link) => {}
        () = mesh.wait_for_removal(link.peer) => {}
    }
    lock(&mesh.links).remove(&link.peer);
    // The peer may be a member again, if the removal that revoked its admission was itself
    // revoked.
    create_missing_links(&mesh);
    if let Some(connection) = link.connection() {
        let statements = mesh.roster().get_membership_statements();
        let request = Frame::request(&Gossip { statements: statements.clone() });
        if timeout(REMOVAL_NOTICE_TIMEOUT, exchange(&connection, &request))
            .await
            .is_ok_and(|reply| reply.is_ok())
        {
            link.record_known_statements(&statements);
        }
    }
    link.state.send_modify(|state| {
        state.connections.drain(..).for_each(|connection| connection.close(CLOSED, b""))
    });
}

async fn run_reconnect_loop(mesh: &Arc<Mesh>, link: &Arc<Link>) {
    let mut state = link.state.subscribe();
    let mut dials = JoinSet::new();
    // The node with the greater id delays its dial, to make simultaneous dials rare.
    let initial_delay =
        if mesh.id() < link.peer { Duration::ZERO } else { Duration::from_millis(200) };
    let mut delay = initial_delay;
    loop {
        let connected = link.connection().is_some();
        if connected {
            delay = initial_delay;
        }
        tokio::select! {
            () = async { _ = state.wait_for(|state| state.newest_connection().is_some() != connected).await } => continue,
            Some(_) = dials.join_next() => continue,
            () = link.dial_requested.notified() => {}
            () = sleep(delay), if !connected && dials.is_empty() => {}
        }
        delay = (delay * 2).clamp(Duration::from_millis(250), MAX_REDIAL_INTERVAL);
        // A pending dial may be in a long retransmission back-off, so start another
        // concurrently.
        let (mesh, link) = (mesh.clone(), link.clone());
        dials.spawn(async move {
            if let Err(error) = connect(&mesh, &link).await {
                link.state.send_modify(|state| state.dial_error = Some(error));
            }
        });
        sleep(MIN_DIAL_INTERVAL).await;
    }
}

async fn connect(mesh: &Arc<Mesh>, link: &Arc<Link>) -> Result<(), ConnectError> {
    // A lost connection can mean that this machine's addresses have changed.
    publish_descriptor(mesh).await.map_err(ConnectError::Refused)?;
    let descriptor = mesh.roster().member(link.peer).and_then(|member| member.descriptor.clone());
    let mut addresses = descriptor.map(|descriptor| descriptor.addresses).unwrap_or_default();
    for last in link.state.borrow().last_addresses.iter().rev() {
        let last = SocketAddr::new(last.ip().to_canonical(), last.port()).to_string();
        addresses.retain(|address| *address != last);
        addresses.insert(0, last);
    }
    let connection = dial(mesh, link.peer, addresses, LIVENESS_TIMEOUT - MIN_DIAL_INTERVAL).await?;

    let local_statements = mesh.roster().get_missing_statements(&HashSet::new());
    let mut known_statements: HashSet<_> = local_statements.iter().map(statement_id).collect();
    let reply = timeout(
        LIVENESS_TIMEOUT,
        exchange(&connection, &Frame::request(&Handshake { statements: local_statements })),
    )
    .await;
    let reply = reply.ok().and_then(Result::ok).ok_or(ConnectError::TimedOut)?;
    let peer_statements: Vec<Statement> =
        reply.and_then(|frame| frame.result()).map_err(ConnectError::Refused)?;
    known_statements.extend(peer_statements.iter().map(statement_id));
    merge_peer_statements(mesh, link.peer, peer_statements).await.map_err(ConnectError::Refused)?;
    if mesh.roster().member(link.peer).is_some() {
        link.add_connection(&connection, known_statements);
        tokio::spawn(serve_connection(mesh.clone(), link.clone(), connection));
    }
    Ok(())
}

/// Closes duplicate connections. Dead ones time out; of the live ones, the node with the
/// smaller id keeps the newest.
async fn close_duplicate_connections(mesh: &Mesh, link: &Link) {
    let mut state = link.state.subscribe();
    while state.wait_for(|state| state.connections.len() > 1).await.is_ok() {
        sleep(IDLE_TIMEOUT + KEEP_ALIVE_INTERVAL).await;
        link.open_streams.closed().await;
        if mesh.id() < link.peer {
            let connections = link.state.borrow().connections.clone();
            connections.iter().rev().skip(1).for_each(|connection| connection.close(CLOSED, b""));
        }
    }
}

async fn run_gossip_loop(mesh: &Mesh, link: &Link) {
    let (mut roster, mut state) = (mesh.roster.subscribe(), link.state.subscribe());
    loop {
        let (connected, statements) = {
            let state = state.borrow_and_update();
            (
                state.newest_connection().is_some(),
                roster.borrow_and_update().get_missing_statements(&state.known_statements),
            )
        };
        if !connected || statements.is_empty() {
            tokio::select! {
                _ = roster.changed() => {}
                _ = state.changed() => {}
            }
            continue;
        }
        let gossip = Gossip { statements };
        match link.call(&Frame::request(&gossip), Duration::ZERO).await.map(|reply| reply.result())
        {
            Ok(Ok(())) => link.record_known_statements(&gossip.statements),
            _ => sleep(KEEP_ALIVE_INTERVAL).await,
        }
    }
}

/// A request fails if the peer sends no packet for this long.
pub(super) const LIVENESS_TIMEOUT: Duration = Duration::from_secs(4);
const REDIAL_AFTER_NO_ACK: Duration = Duration::from_millis(400);
/// The time allowed for a live peer's reply, in addition to the request's hold time.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS: usize = 5;
const MAX_REDIAL_INTERVAL: Duration = Duration::from_secs(10);
const MIN_DIAL_INTERVAL: Duration = Duration::from_millis(300);
pub(super) const REMOVAL_NOTICE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CONNECTIONS: usize = 4;
const MAX_KNOWN_STATEMENTS: usize = 16_384;

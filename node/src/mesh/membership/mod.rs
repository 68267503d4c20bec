//! Changes to the roster: gossip, removals and this node's own descriptor.

pub mod invite;
pub(super) mod join;
pub(super) mod roster;

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::NodeId;
use orca_protocol::methods::client::{MemberView, Members, MeshRemove, NetworkSettings, Removed};
use orca_protocol::methods::mesh::{Claim, NodeDescriptor, Statement};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::identity::{Identity, statement_id};
use super::link::{Link, REMOVAL_NOTICE_TIMEOUT, create_missing_links};
use super::listener::run_accept_loop;
use super::transport::addresses::{self, DEFAULT_PORT};
use super::{LocalNode, Mesh, transport};
use crate::store;
use crate::util::runtime::{lock, run_blocking};
use roster::{Member, Merged, Roster};

/// Applies and stores `requested`. Binds the requested address, or else the stored one, if any.
pub async fn apply_network_settings(mesh: &Arc<Mesh>, requested: NetworkSettings) -> Result<()> {
    addresses::check_network_settings(requested.listen.as_deref(), requested.advertise.as_deref())?;
    let _settings_guard = mesh.settings_lock.lock().await;
    let LocalNode { identity, mut settings, endpoint } = mesh.local_node();
    if let Some(name) = requested.name.filter(|name| *name != settings.name) {
        if mesh.roster().find_name_conflict(name.as_str(), identity.id()).is_some() {
            return Err(name_taken_error(name.as_str()));
        }
        settings.name = name;
    }
    settings.advertise = requested.advertise.unwrap_or(settings.advertise);
    let listen_address = requested
        .listen
        .as_deref()
        .map(addresses::parse_listen_address)
        .transpose()?
        .or(settings.listen);
    let is_bound = |endpoint: &quinn::Endpoint| {
        endpoint.local_addr().ok().zip(listen_address).is_some_and(|(bound, listen_address)| {
            bound.ip() == listen_address.ip() && [0, bound.port()].contains(&listen_address.port())
        })
    };
    let opened = match listen_address.filter(|_| !endpoint.as_ref().is_some_and(is_bound)) {
        Some(address) => {
            let default_port = if address.ip().is_loopback() { 0 } else { DEFAULT_PORT };
            Some(open_port(
                mesh,
                &identity,
                address,
                settings.listen.map_or(default_port, |bound| bound.port()),
            )?)
        }
        None => None,
    };
    let endpoint = opened.clone().or(endpoint);
    settings.listen = endpoint.as_ref().and_then(|endpoint| endpoint.local_addr().ok());
    if mesh.store.read(store::mesh::settings).await?.as_ref() != Some(&settings) {
        let stored = settings.clone();
        mesh.store.write(move |db| store::mesh::save_settings(db, &stored)).await?;
    }

    let previous =
        std::mem::replace(&mut *lock(&mesh.local_node), LocalNode { identity, settings, endpoint });
    if let Some(endpoint) = opened {
        previous.endpoint.inspect(|previous| previous.close(transport::CLOSED, b""));
        tokio::spawn(run_accept_loop(mesh.clone(), endpoint));
    }
    publish_descriptor(mesh).await?;
    *lock(&mesh.bind_error) = None;
    create_missing_links(mesh);
    Ok(())
}

/// Retries `requested` in the background, after it failed with `error` at start-up.
pub fn retry_network_settings(mesh: &Arc<Mesh>, requested: NetworkSettings, error: Error) {
    tracing::warn!(%error, "the node is not in its mesh yet, and keeps trying");
    *lock(&mesh.bind_error) = Some(error);
    create_missing_links(mesh);
    let mesh = mesh.clone();
    tokio::spawn(async move {
        // A command may apply other settings in the meantime, which clears `bind_error`.
        while lock(&mesh.bind_error).is_some()
            && apply_network_settings(&mesh, requested.clone()).await.is_err()
        {
            tokio::time::sleep(BIND_RETRY_INTERVAL).await;
        }
    });
}

fn open_port(
    mesh: &Mesh,
    identity: &Identity,
    address: std::net::SocketAddr,
    preferred_port: u16,
) -> Result<quinn::Endpoint> {
    let is_own_port = mesh.listen_address().is_some_and(|bound| bound.port() == address.port());
    match addresses::bind_endpoint(identity, address, preferred_port) {
        Err(_) if is_own_port => {
            let restart = format!(
                "Run `orca shutdown`, then `orca serve --listen {address}`; workers keep running."
            );
            Err(Error::invalid(format!("This node already listens on port {}.", address.port()))
                .with_next_step(restart))
        }
        opened => opened,
    }
}

/// Generates a new key if this node was removed, because a removed key cannot rejoin.
pub(super) async fn renew_key_if_removed(mesh: &Arc<Mesh>) -> Result<()> {
    let (_settings_guard, _roster_guard) =
        (mesh.settings_lock.lock().await, mesh.roster_lock.lock().await);
    if !mesh.roster().is_removed(mesh.id()) {
        return Ok(());
    }
    let identity = Arc::new(Identity::generate()?);
    let key = identity.clone();
    mesh.store.write(move |db| store::mesh::add_key(db, key.pkcs8())).await?;
    mesh.roster.send_replace(Arc::new(Roster::restore(identity.id(), Vec::new())));
    let mut local_node = lock(&mesh.local_node);
    if let Some(endpoint) = &mut local_node.endpoint {
        transport::set_identity(endpoint, &identity)
            .map_err(|error| Error::runtime("take the new key", error))?;
    }
    local_node.identity = identity;
    Ok(())
}

/// Signs and commits a new descriptor if this node's name, version or addresses have changed.
pub(super) async fn publish_descriptor(mesh: &Arc<Mesh>) -> Result<()> {
    let (local_node, listen) = (mesh.local_node(), mesh.listen_address());
    let advertise = local_node.settings.advertise;
    let addresses = run_blocking(move || {
        listen.map(|bound| addresses::list_address_hints(bound, &advertise)).unwrap_or_default()
    })
    .await?;
    let _roster_guard = mesh.roster_lock.lock().await;
    let current = mesh.roster().local_member().descriptor.clone();
    let revision = current.as_ref().map_or(0, |descriptor| descriptor.revision);
    let (name, os, version) =
        (mesh.name(), std::env::consts::OS.to_owned(), crate::VERSION.to_owned());
    let descriptor = NodeDescriptor { revision, name, os, version, addresses };
    if current.as_ref() == Some(&descriptor) {
        return Ok(());
    }
    let statement = mesh
        .local_node()
        .identity
        .sign(&Claim::Descriptor(NodeDescriptor { revision: revision + 1, ..descriptor }));
    commit_roster(mesh, mesh.roster().merge(vec![statement]), |_| Ok(())).await
}

/// Merges `statements` from `peer`, provided that `peer` is a member before or after the merge.
pub(super) async fn merge_peer_statements(
    mesh: &Arc<Mesh>,
    peer: NodeId,
    mut statements: Vec<Statement>,
) -> Result<()> {
    let _roster_guard = mesh.roster_lock.lock().await;
    let roster = mesh.roster();
    if roster.is_removed(peer) {
        return Ok(());
    }
    let is_worker_only = roster.member(peer).map(|member| member.worker_only);
    if is_worker_only != Some(false) {
        // Only a full member may forward statements that a removed key signed.
        statements.retain(|statement| {
            !roster.is_removed(statement.author) || roster.is_retained(statement)
        });
    }
    let merged = roster
        .merge(statements)
        .filter(|merged| is_worker_only.is_some() || merged.roster.member(peer).is_some());
    commit_roster(mesh, merged, |_| Ok(())).await
}

/// Stores `merged` and runs `extra_write` in one transaction, then publishes the new roster.
/// The caller must hold `roster_lock`.
pub(super) async fn commit_roster(
    mesh: &Arc<Mesh>,
    merged: Option<Merged>,
    extra_write: impl FnOnce(&rusqlite::Connection) -> store::StoreResult<()> + Send + 'static,
) -> Result<()> {
    let Some(Merged { roster, added, dropped }) = merged else { return Ok(()) };
    mesh.store
        .write(move |db| {
            store::mesh::change_statements(db, &added, &dropped).and_then(|()| extra_write(db))
        })
        .await?;
    mesh.roster.send_replace(Arc::new(roster));
    create_missing_links(mesh);
    Ok(())
}

pub async fn remove_member(mesh: Arc<Mesh>, request: MeshRemove) -> Result<Removed> {
    let roster_guard = mesh.roster_lock.lock().await;
    let roster = mesh.roster();
    let member = request
        .name
        .as_deref()
        .map_or(Ok(roster.local_member()), |name| roster.find_by_name(name))?;
    match (member.id == mesh.id(), &request.name) {
        (true, Some(_)) => {
            return Err(
                Error::invalid("That is this node.").with_next_step("Use `orca mesh leave`.")
            );
        }
        (true, None) if roster.peers().next().is_none() => {
            return Err(Error::invalid("This node is in no mesh.")
                .with_next_step("There is nothing to leave."));
        }
        (true, None) => {}
        (false, _) => mesh.require_full_member()?,
    }
    let links: Vec<Arc<Link>> =
        lock(&mesh.links).values().filter(|link| link.peer != member.id).cloned().collect();
    let statement = mesh.local_node().identity.sign(&roster.build_removal_claim(member.id));
    let id = statement_id(&statement);
    commit_roster(&mesh, roster.merge(vec![statement]), |_| Ok(())).await?;
    drop(roster_guard);

    let deadline = Instant::now() + REMOVAL_NOTICE_TIMEOUT;
    let mut not_reached = Vec::new();
    for link in links {
        let deadline = if link.is_down() { Instant::now() } else { deadline };
        if timeout_at(
            deadline,
            link.state.subscribe().wait_for(|state| state.known_statements.contains(&id)),
        )
        .await
        .is_err()
        {
            not_reached.extend(roster.member(link.peer).map(|member| member.name.clone()));
        }
    }
    Ok(Removed { name: member.name.clone(), id: member.id, not_reached })
}

/// Lists the members, and pings each peer to test its reachability.
pub async fn list_members(mesh: &Mesh) -> Members {
    let roster = mesh.roster();
    let mut probes = JoinSet::new();
    for member in roster.peers() {
        probes.spawn(probe_member(member.clone(), mesh.get_link(member.id)));
    }
    let mut nodes = probes.join_all().await;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    nodes.insert(
        0,
        MemberView {
            is_self: true,
            reachable: true,
            last_contact: Some(crate::util::clock::now_ms()),
            ..build_member_view(roster.local_member())
        },
    );
    Members { nodes }
}

async fn probe_member(member: Member, link: Option<Arc<Link>>) -> MemberView {
    let Some(link) = link else { return build_member_view(&member) };
    let probe_timeout = if link.is_down() { Duration::ZERO } else { PROBE_TIMEOUT };
    let reachable = timeout(probe_timeout, link.ping()).await.is_ok_and(|reply| reply.is_ok());
    let round_trip = link
        .connection()
        .filter(|_| reachable)
        .map(|connection| connection.rtt().as_micros() as f64 / 1e3);
    let last_contact = if reachable {
        Some(crate::util::clock::now_ms())
    } else {
        link.state.borrow().last_contact
    };
    MemberView { reachable, round_trip_ms: round_trip, last_contact, ..build_member_view(&member) }
}

fn build_member_view(member: &Member) -> MemberView {
    let (os, version) = member
        .descriptor
        .as_ref()
        .map(|descriptor| (descriptor.os.clone(), descriptor.version.clone()))
        .unwrap_or_default();
    let (name, id, worker_only) = (member.name.clone(), member.id, member.worker_only);
    MemberView {
        name,
        id,
        is_self: false,
        reachable: false,
        os,
        version,
        worker_only,
        round_trip_ms: None,
        last_contact: None,
    }
}

pub(super) fn name_taken_error(name: &str) -> Error {
    Error::new(ErrorCode::NameTaken, format!("The mesh already has a node called {name}."))
        .with_next_step("Pass --name with another name.")
        .with_next_step(format!("If that node is this machine before a reinstall, run `orca mesh remove {name}` on a member first."))
}

const BIND_RETRY_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_millis(1_500);

//! Inviting a node, and joining with an invite.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::codec;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::ids::NodeId;
use orca_protocol::methods::client::{Invitation, Joined, MeshInvite, MeshJoin, NetworkSettings};
use orca_protocol::methods::mesh::{Claim, Join, Statement};
use tokio::time::{Instant, timeout};

use super::invite::Code;
use super::roster::MAX_MEMBERS;
use super::{apply_network_settings, commit_roster, name_taken_error, renew_key_if_removed};
use crate::mesh::link::LIVENESS_TIMEOUT;
use crate::mesh::transport::addresses::{self, ALL_INTERFACES};
use crate::mesh::transport::dial::{ConnectError, dial};
use crate::mesh::{Mesh, transport};
use crate::store::mesh::Invite;
use crate::store::{self};
use crate::util::clock::now_ms;
use crate::util::random;
use crate::util::runtime::lock;

pub async fn create_invite(
    mesh: Arc<Mesh>,
    MeshInvite { network: presence, worker_only, valid_seconds }: MeshInvite,
) -> Result<Invitation> {
    mesh.require_full_member()?;
    ensure_listening(&mesh, presence, ALL_INTERFACES).await?;
    let addresses = mesh
        .roster()
        .local_member()
        .descriptor
        .clone()
        .map(|descriptor| descriptor.addresses)
        .unwrap_or_default();
    let code =
        Code { inviter: mesh.id(), secret: random::generate_bytes(), worker_only, addresses };
    let valid_seconds = valid_seconds.min(MAX_INVITE_SECONDS);
    let invite = Invite {
        expires_at: now_ms() + i64::from(valid_seconds) * 1_000,
        worker_only,
        used_by: None,
    };
    let digest = hash_secret(&code.secret);
    mesh.store.write(move |db| store::mesh::save_invite(db, digest, &invite)).await?;
    Ok(Invitation { code: code.encode(), addresses: code.addresses, worker_only, valid_seconds })
}

pub async fn join_mesh(mesh: Arc<Mesh>, request: MeshJoin) -> Result<Joined> {
    let code = Code::parse(&request.code)?;
    mesh.require_full_member()?;
    let roster = mesh.roster();
    if code.inviter == mesh.id() {
        return Err(Error::new(ErrorCode::InviteInvalid, "This node made that invite itself.")
            .with_next_step("Run `orca mesh join` on the other machine."));
    }
    if roster.is_removed(code.inviter) && !roster.is_removed(mesh.id()) {
        return Err(Error::new(
            ErrorCode::InviteInvalid,
            "The inviter was removed from this mesh, and has not heard yet.",
        )
        .with_next_step("Run `orca mesh leave` there, then make a new invite."));
    }
    if code.worker_only && roster.peers().any(|peer| peer.id != code.inviter) {
        return Err(Error::invalid("A node with a mesh of its own cannot join as worker-only.")
            .with_next_step("Run `orca mesh leave` first."));
    }
    // A node that joins over loopback has no reason to be reachable from anywhere else.
    let fallback = addresses::get_loopback_bind_address(&code.addresses)
        .map_or(ALL_INTERFACES, |ip| SocketAddr::new(ip, 0));
    ensure_listening(&mesh, request.network, fallback).await?;

    let mut statements = redeem_invite(&mesh, &code).await?;
    statements.push(
        mesh.local_node().identity.sign(&Claim::Admit { node: code.inviter, worker_only: false }),
    );
    {
        let _roster_guard = mesh.roster_lock.lock().await;
        commit_roster(&mesh, mesh.roster().merge(statements), |_| Ok(())).await?;
    }
    if let Some(link) = mesh.get_link(code.inviter) {
        // The join has succeeded either way. Waiting makes the link usable when the command
        // returns.
        let _ = link.get_or_dial_connection(Instant::now() + LIVENESS_TIMEOUT).await;
    }
    let roster = mesh.roster();
    let via = roster.member(code.inviter).map(|member| member.name.clone()).unwrap_or_default();
    Ok(Joined {
        via,
        name: roster.local_member().name.clone(),
        members: mesh.member_count(),
        worker_only: roster.local_member().worker_only,
    })
}

/// Ensures that the node has a valid key and is listening. Binds `fallback` if no address is
/// configured.
async fn ensure_listening(
    mesh: &Arc<Mesh>,
    mut settings: NetworkSettings,
    fallback: SocketAddr,
) -> Result<()> {
    renew_key_if_removed(mesh).await?;
    if settings.listen.is_none() && mesh.local_node().settings.listen.is_none() {
        // The user may have configured a narrower address that failed to bind. Do not widen it.
        lock(&mesh.bind_error).clone().map_or(Ok(()), Err)?;
        settings.listen = Some(fallback.to_string());
    }
    apply_network_settings(mesh, settings).await
}

async fn redeem_invite(mesh: &Mesh, code: &Code) -> Result<Vec<Statement>> {
    let attempt = async {
        let descriptor =
            mesh.roster().local_descriptor_statement().ok_or(ConnectError::TimedOut)?;
        let connection = dial(mesh, code.inviter, code.addresses.clone(), LIVENESS_TIMEOUT).await?;
        let request = Frame::request(&Join { secret: code.secret, descriptor });
        timeout(JOIN_TIMEOUT, transport::exchange(&connection, &request))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(ConnectError::TimedOut)
    };
    match attempt.await.map_err(|error| error.into_error("the inviter")) {
        Err(error) if error.code == ErrorCode::PeerChanged => {
            Err(Error::new(ErrorCode::InviteInvalid, error.message)
                .with_next_step("Make a new invite with `orca mesh invite`."))
        }
        reply => reply??.result(),
    }
}

/// Handles a `Join` on the inviter. Idempotent, in case the reply was lost.
pub(in crate::mesh) async fn handle_join(
    mesh: Arc<Mesh>,
    joiner: NodeId,
    request: Join,
) -> Result<Vec<Statement>> {
    let _roster_guard = mesh.roster_lock.lock().await;
    let (roster, digest) = (mesh.roster(), hash_secret(&request.secret));
    let refuse = |code, message: &str| {
        Err(Error::new(code, message).with_next_step("Make a new invite with `orca mesh invite`."))
    };
    let invite = match mesh.store.read(move |db| store::mesh::invite(db, digest)).await? {
        None => return refuse(ErrorCode::InviteInvalid, "The inviter knows no such invite."),
        Some(_) if roster.is_removed(mesh.id()) => {
            return refuse(ErrorCode::InviteInvalid, "The inviter has left its mesh.");
        }
        Some(Invite { used_by: Some(user), .. })
            if user != joiner
                || roster.has_admitted(joiner, mesh.id())
                || roster.is_removed(joiner) =>
        {
            return refuse(
                ErrorCode::InviteUsed,
                "The invite has been used; each admits one machine.",
            );
        }
        Some(invite) if invite.expires_at <= now_ms() => {
            return refuse(ErrorCode::InviteExpired, "The invite has expired.");
        }
        Some(invite) => invite,
    };
    if roster.is_removed(joiner) {
        return Err(Error::new(
            ErrorCode::Forbidden,
            "The joining node's key was removed from this mesh.",
        )
        .with_next_step(
            "Run `orca mesh leave` to give it up, then join again with the same code.",
        ));
    }
    let (Ok(Claim::Descriptor(descriptor)), true) =
        (codec::decode(&request.descriptor.claim), request.descriptor.author == joiner)
    else {
        return Err(Error::invalid("The joining node did not introduce itself."));
    };
    if roster.find_name_conflict(descriptor.name.as_str(), joiner).is_some() {
        return Err(name_taken_error(descriptor.name.as_str()));
    }
    if mesh.member_count() as usize >= MAX_MEMBERS {
        return Err(Error::invalid(format!("The mesh has its limit of {MAX_MEMBERS} members."))
            .with_next_step("Remove one first."));
    }
    let admission = mesh
        .local_node()
        .identity
        .sign(&Claim::Admit { node: joiner, worker_only: invite.worker_only });
    let used = Invite { used_by: Some(joiner), ..invite };
    let mark_used = move |db: &rusqlite::Connection| store::mesh::save_invite(db, digest, &used);
    match roster.merge(vec![admission, request.descriptor]) {
        None => mesh.store.write(mark_used).await?,
        merged => commit_roster(&mesh, merged, mark_used).await?,
    }
    Ok(mesh.roster().get_missing_statements(&HashSet::new()))
}

/// Only this digest is stored, so that the database holds no usable invite.
fn hash_secret(secret: &[u8; 16]) -> [u8; 32] {
    orca_protocol::digest(secret)
}

pub const MAX_INVITE_SECONDS: u32 = 15 * 60;
const JOIN_TIMEOUT: Duration = Duration::from_secs(10);

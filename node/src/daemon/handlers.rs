//! The methods that concern the node as a whole, or both of its roles.

use std::sync::Arc;

use orca_protocol::error::Result;
use orca_protocol::methods::client::{
    MeshInvite, MeshJoin, MeshList, MeshRemove, NodeStatus, Prune, Pruned, Shutdown, ShuttingDown,
};
use orca_protocol::methods::doctor::CheckNodeHealth;
use orca_protocol::methods::team::AwaitChange;

use super::{Node, doctor};
use crate::mesh;
use crate::rpc::Router;
use crate::store::{events, outbox};
use crate::util::clock::now_ms;

pub(super) fn register_handlers(router: &mut Router, node: &Arc<Node>) {
    router.add(node, async |node, _, NodeStatus| Ok(node.get_info()));
    router.add(node, async |node, _, request| shut_down(&node, request).await);
    router.add(node, async |node, _, request| prune(&node, request).await);
    router.add(node, async |node, _, CheckNodeHealth| doctor::check_running(&node).await);
    // The count is the last sequence number plus one, since a `seen` of 0 asks for it at once.
    router.add(node, async |node, _, AwaitChange { seen }| {
        Ok(node.store.wait_for_event(seen.checked_sub(1)).await? + 1)
    });

    let mesh = &node.mesh;
    router.add(mesh, |mesh, _, request: MeshInvite| mesh::create_invite(mesh, request));
    router.add(mesh, |mesh, _, request: MeshJoin| mesh::join_mesh(mesh, request));
    router.add(mesh, async |mesh, _, MeshList| Ok(mesh::list_members(&mesh).await));
    router.add(mesh, |mesh, _, request: MeshRemove| mesh::remove_member(mesh, request));
}

async fn shut_down(node: &Node, Shutdown { all }: Shutdown) -> Result<ShuttingDown> {
    let stopped_count = if all { node.workers.stop_all().await } else { 0 };
    Ok(ShuttingDown {
        stopped_workers: stopped_count as u32,
        live_workers: node.workers.list_terminals().len() as u32,
    })
}

async fn prune(node: &Node, Prune { days }: Prune) -> Result<Pruned> {
    let cutoff_ms = now_ms() + 1 - i64::from(days) * 86_400_000;
    // In this order: an outbox item keeps its worker's record, and that keeps the Run home's.
    let nodes = node.nodes.clone();
    node.store.write(move |db| outbox::prune_refused(db, cutoff_ms, &*nodes)).await?;
    let worker_count = node.workers.prune(cutoff_ms).await?;
    let pruned = node.run_home.prune(cutoff_ms).await?;
    node.store.write(move |db| events::prune(db, cutoff_ms)).await?;
    // This needs space for a copy. Without it, new records still reuse the freed pages.
    if let Err(error) = node.store.vacuum().await {
        tracing::warn!(%error, "the database's file was not made smaller");
    }
    Ok(Pruned { workers: worker_count as u64, ..pruned })
}

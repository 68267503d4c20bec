//! The `orca doctor` checks of the UDP port and the peers.

use std::sync::Arc;

use orca_protocol::error::Result;
use orca_protocol::methods::doctor::Check;
use tokio::task::JoinSet;

use super::Mesh;
use super::membership::roster::Member;
use crate::util::runtime::lock;

pub async fn check_health(mesh: &Arc<Mesh>) -> Vec<Check> {
    let port = match (lock(&mesh.bind_error).clone(), mesh.listen_address()) {
        (None, None) => Check::skipped("port", "None is open before `mesh invite` or `mesh join`."),
        (None, Some(address)) => Check::new("port", Ok(format!("Listening on UDP {address}."))),
        (Some(error), _) => Check::new(
            "port",
            Err(error.with_next_step(
                "Or change `name` or `listen` in config.toml, and run `orca shutdown`.",
            )),
        ),
    };
    let mut pings = JoinSet::new();
    for member in mesh.roster().peers().cloned() {
        let mesh = mesh.clone();
        pings.spawn(async move {
            Check::new(format!("peer {}", member.name), check_peer(&mesh, &member).await)
        });
    }
    let mut checks = pings.join_all().await;
    checks.sort_by(|a, b| a.name.cmp(&b.name));
    checks.insert(0, port);
    checks
}

async fn check_peer(mesh: &Mesh, member: &Member) -> Result<String> {
    mesh.require_link(member.id)?
        .ping()
        .await
        .map_err(|error| mesh.describe_connect_error(member.id, error))?;
    let version = member
        .descriptor
        .as_ref()
        .map(|descriptor| format!(", and runs Orca {} on {}", descriptor.version, descriptor.os));
    Ok(format!("It answers{}.", version.unwrap_or_default()))
}

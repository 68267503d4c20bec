//! Connects to a node at any of its addresses.

use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::NodeId;
use quinn::{Connection, Endpoint};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use crate::mesh::Mesh;
use crate::mesh::transport::{self, SERVER_NAME};

/// Why a request did not reach a node.
#[derive(Clone, Debug)]
pub enum ConnectError {
    /// Each address that was dialled, with its error.
    DialFailed(Vec<(String, DialError)>),
    TimedOut,
    Refused(Error),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DialError {
    TimedOut,
    KeyMismatch(NodeId),
    Failed(String),
}

impl ConnectError {
    pub fn into_error(self, name: &str) -> Error {
        let cause = match &self {
            Self::Refused(error) => error.message.clone(),
            Self::TimedOut => "It does not answer.".to_owned(),
            Self::DialFailed(errors) => {
                let describe = |(address, dial_error): &(String, DialError)| match dial_error {
                    DialError::TimedOut => format!("{address} (no answer)"),
                    DialError::KeyMismatch(_) => format!("{address} (a node with another key)"),
                    DialError::Failed(cause) => format!("{address} ({cause})"),
                };
                format!("Tried {}.", errors.iter().map(describe).collect::<Vec<_>>().join(", "))
            }
        };
        if self.has_key_mismatch() {
            return Error::new(ErrorCode::PeerChanged, format!("Another node answers in place of {name}. {cause}"))
                .with_next_step("If the machine was reinstalled, run `orca mesh remove` for the old node and invite it again.");
        }
        Error::new(ErrorCode::RemoteRuntimeUnavailable, format!("Could not reach {name}. {cause}"))
            .with_next_step("Check that the machine is awake and that `orca status` shows its node running.")
            .with_next_step("If it is, a firewall is probably blocking UDP: open that port on either machine, or put both on a VPN.")
    }

    fn has_key_mismatch(&self) -> bool {
        matches!(self, Self::DialFailed(errors) if errors.iter().any(|(_, dial_error)| matches!(dial_error, DialError::KeyMismatch(_))))
    }
}

/// Dials `addresses` concurrently, `DIAL_STAGGER` apart, and returns the first connection that
/// authenticates as `peer`.
pub(in crate::mesh) async fn dial(
    mesh: &Mesh,
    peer: NodeId,
    addresses: Vec<String>,
    timeout: Duration,
) -> Result<Connection, ConnectError> {
    let endpoint = mesh.local_node().endpoint.ok_or(ConnectError::TimedOut)?;
    let deadline = Instant::now() + timeout;
    let mut errors: Vec<_> = addresses
        .into_iter()
        .take(MAX_ADDRESSES)
        .map(|address| (address, DialError::TimedOut))
        .collect();
    let mut attempts = JoinSet::new();
    for (index, (address, _)) in errors.iter().enumerate() {
        let (endpoint, address) = (endpoint.clone(), address.clone());
        attempts.spawn(async move {
            if index > 0 {
                sleep(DIAL_STAGGER * index as u32).await;
            }
            (index, dial_host(endpoint, peer, &address).await)
        });
    }
    while let Ok(Some(Ok((index, attempt)))) = timeout_at(deadline, attempts.join_next()).await {
        match attempt {
            Ok(connection) => return Ok(connection),
            // A host name or a container bridge address can resolve to a different machine on
            // each node.
            Err(DialError::KeyMismatch(key)) if mesh.has_member(key) => {
                errors[index].1 = DialError::Failed("it leads to another member".to_owned())
            }
            Err(dial_error) => errors[index].1 = dial_error,
        }
    }
    Err(ConnectError::DialFailed(errors))
}

async fn dial_host(endpoint: Endpoint, peer: NodeId, host: &str) -> Result<Connection, DialError> {
    let resolved = tokio::net::lookup_host(host)
        .await
        .map_err(|_| DialError::Failed("the name does not resolve".to_owned()))?;
    let mut attempts = JoinSet::new();
    for address in resolved.take(MAX_ADDRESSES_PER_NAME) {
        attempts.extend(endpoint.connect(address, SERVER_NAME).ok());
    }
    let mut dial_error =
        DialError::Failed("this node does not listen on that kind of address".to_owned());
    while let Some(Ok(attempt)) = attempts.join_next().await {
        dial_error = match attempt {
            Ok(connection) => match transport::get_peer_id(&connection) {
                Some(key) if key == peer => return Ok(connection),
                key => key.map_or(DialError::TimedOut, DialError::KeyMismatch),
            },
            Err(error) => DialError::Failed(error.to_string()),
        };
    }
    Err(dial_error)
}

const DIAL_STAGGER: Duration = Duration::from_millis(40);
const MAX_ADDRESSES: usize = 16;
const MAX_ADDRESSES_PER_NAME: usize = 4;

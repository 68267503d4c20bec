//! How the Run home and the outbox reach a node, whether it is this one or a peer.

use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::MethodKind;
use orca_protocol::methods::client::MemberView;
use orca_protocol::revision::{Revision, Unsupported, get_short_type_name};

use super::{Duplex, NodeRef, OutgoingRequest, Reply};
use crate::util::runtime::BoxFuture;

/// The daemon implements this over the mesh and its own router; tests use `MemoryNodes`.
pub trait NodeClient: Send + Sync {
    /// An error means that `node` did not answer, and so may or may not have acted.
    fn send<'a>(
        &'a self,
        node: NodeRef,
        request: OutgoingRequest<'a>,
    ) -> BoxFuture<'a, Result<Reply>>;

    /// Finds a member by its name or key.
    fn resolve(&self, name: &str) -> Result<NodeRef>;

    fn get_name(&self, node: NodeRef) -> String;

    /// Probes every member.
    fn list_members(&self) -> BoxFuture<'_, Vec<MemberView>>;

    fn is_member(&self, node: NodeRef) -> bool;

    /// Returns true if the last attempt to connect to `node` failed.
    fn is_down(&self, node: NodeRef) -> bool;

    /// Resolves once `node` is connected, or is no member.
    fn wait_until_connected(&self, node: NodeRef) -> BoxFuture<'_, ()>;

    /// Resolves when `node` gets a connection other than its present one, as after its restart.
    fn wait_for_new_connection(&self, node: NodeRef) -> BoxFuture<'_, ()>;
}

impl dyn NodeClient {
    /// Calls a method that `node` may hold for `hold_ms` before it answers.
    pub async fn call<M: Method>(
        &self,
        node: NodeRef,
        method: &M,
        hold_ms: u32,
    ) -> Result<M::Reply> {
        self.try_call(node, method, hold_ms).await.map_err(CallError::into_error)
    }

    /// Like `call`, for a caller that acts on the kind of failure.
    pub async fn try_call<M: Method>(
        &self,
        node: NodeRef,
        method: &M,
        hold_ms: u32,
    ) -> Result<M::Reply, CallError> {
        let reply = self.send_method(node, method, hold_ms).await.map_err(CallError::Transport)?;
        reply.result().map_err(|error| self.classify_refusal::<M>(node, error))
    }

    /// Calls a method whose stream stays open.
    pub async fn open_stream<M: Method<Reply = ()>>(
        &self,
        node: NodeRef,
        method: &M,
    ) -> Result<Duplex> {
        let reply = self.send_method(node, method, 0).await?;
        reply.stream().map_err(|error| self.classify_refusal::<M>(node, error).into_error())
    }

    /// Returns true if a request to `node` that failed with `error` may succeed later.
    pub fn is_retryable(&self, node: NodeRef, error: &Error) -> bool {
        let is_transient = error.is_unavailable()
            || matches!(error.code, ErrorCode::PeerChanged | ErrorCode::StorageUnavailable);
        is_transient && self.is_member(node)
    }

    async fn send_method<M: Method>(
        &self,
        node: NodeRef,
        method: &M,
        hold_ms: u32,
    ) -> Result<Reply> {
        let encode = |revision: Revision| {
            Frame::request_at(revision, method)
                .map_err(|unsupported| Frame::error(self.describe_unsupported(node, unsupported)))
        };
        let request = OutgoingRequest {
            encode: &encode,
            opens_stream: M::KIND == MethodKind::Stream,
            hold: Duration::from_millis(hold_ms.into()),
        };
        self.send(node, request).await
    }

    fn classify_refusal<M: Method>(&self, node: NodeRef, error: Error) -> CallError {
        if error.code != ErrorCode::MethodNotFound {
            return CallError::Refused(error);
        }
        let name = get_short_type_name(M::NAME).to_owned();
        CallError::MethodNotFound(self.describe_unsupported(node, Unsupported { name }))
    }

    fn describe_unsupported(&self, node: NodeRef, unsupported: Unsupported) -> Error {
        unsupported.into_error(&format!("The node {}", self.get_name(node)))
    }
}

#[derive(Debug)]
pub enum CallError {
    /// The node did not answer, and so may or may not have acted.
    Transport(Error),
    /// The node does not serve the method. The error is `capability_unsupported`.
    MethodNotFound(Error),
    Refused(Error),
}

impl CallError {
    pub fn into_error(self) -> Error {
        let (Self::Transport(error) | Self::MethodNotFound(error) | Self::Refused(error)) = self;
        error
    }
}

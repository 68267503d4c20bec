//! Agreeing on a protocol revision over a local socket, where a connection carries one request.

use std::sync::atomic::{AtomicU8, Ordering};

use orca_protocol::error::Result;
use orca_protocol::frame::Frame;
use orca_protocol::revision::{Revision, Unsupported};

use super::Reply;

/// The revision of the process behind a local socket. It is taken to be the current one until that
/// process refuses a request as too new, unread; the request is then encoded and sent again.
pub struct LocalPeer {
    /// Starts the sentence of a `capability_unsupported` error.
    description: String,
    revision: AtomicU8,
}

impl LocalPeer {
    pub fn new(description: impl Into<String>) -> Self {
        Self { description: description.into(), revision: AtomicU8::new(Revision::CURRENT.0) }
    }

    pub async fn exchange<F: Future<Output = Result<Reply>>>(
        &self,
        encode: impl Fn(Revision) -> Result<Frame, Unsupported>,
        send: impl Fn(Frame) -> F,
    ) -> Result<Reply> {
        loop {
            let request = self.encode(&encode)?;
            match send(request.clone()).await? {
                Reply::Frame(reply) if self.lower_revision(&request, &reply) => {}
                reply => return Ok(reply),
            }
        }
    }

    pub fn exchange_blocking(
        &self,
        encode: impl Fn(Revision) -> Result<Frame, Unsupported>,
        send: impl Fn(&Frame) -> Result<Frame>,
    ) -> Result<Frame> {
        loop {
            let request = self.encode(&encode)?;
            let reply = send(&request)?;
            if !self.lower_revision(&request, &reply) {
                return Ok(reply);
            }
        }
    }

    fn encode(&self, encode: impl Fn(Revision) -> Result<Frame, Unsupported>) -> Result<Frame> {
        encode(Revision(self.revision.load(Ordering::Relaxed)))
            .map_err(|unsupported| unsupported.into_error(&self.description))
    }

    /// Returns true if `reply` refuses the revision of `request`.
    fn lower_revision(&self, request: &Frame, reply: &Frame) -> bool {
        let fallback = request.get_fallback_revision(reply);
        fallback.inspect(|revision| self.revision.store(revision.0, Ordering::Relaxed)).is_some()
    }
}

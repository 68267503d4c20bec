//! The frozen envelope, little-endian: a 24-bit length, an 8-bit revision, a 16-bit tag and a body.
//!
//! A request's tag is its method number. A reply's is 0 for a result and 1 for an [`Error`]. The
//! revision is that of the body, so a frame that is stored or forwarded can be decoded by itself.

use std::io::{self, Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::codec;
use crate::error::{Error, ErrorCode, Result};
use crate::limits::FRAME_BYTES;
use crate::methods::{Access, MethodKind};
use crate::revision::{Revision, Unsupported};

/// A request, with its row of the method table.
pub trait Method: Serialize + DeserializeOwned + Send + Sync + 'static {
    const NUMBER: u16;
    const NAME: &str;
    const ACCESS: Access;
    const KIND: MethodKind;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// One encoded request, reply or stream item.
///
/// A constructor that ends in `_at` encodes for a receiver of a known revision. The others use the
/// lowest revision that keeps the whole value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<u8>")]
pub struct Frame(Vec<u8>);

impl Frame {
    pub fn request<M: Method>(method: &M) -> Self {
        Self::encode(M::NUMBER, method)
    }

    /// The reply comes at `revision` too.
    pub fn request_at<M: Method>(revision: Revision, method: &M) -> Result<Self, Unsupported> {
        Self::encode_at(revision, M::NUMBER, method)
    }

    pub fn reply<T: Serialize>(result: &Result<T>) -> Self {
        match result {
            Ok(value) => Self::encode(RESULT, value),
            Err(error) => Self::encode(ERROR, error),
        }
    }

    /// A result that `revision` cannot represent becomes a `capability_unsupported` error.
    pub fn reply_at<T: Serialize>(revision: Revision, result: &Result<T>) -> Self {
        let encoded = match result {
            Ok(value) => Self::encode_at(revision, RESULT, value),
            Err(error) => Self::encode_at(revision, ERROR, error),
        };
        encoded.unwrap_or_else(|unsupported| Self::error(unsupported.into_error("The caller")))
    }

    /// One of the values that follow the reply on a stream that stays open.
    pub fn item<T: Serialize>(value: &T) -> Self {
        Self::encode(RESULT, value)
    }

    /// Like [`Self::item`], for bytes that need no encoding.
    pub fn raw(body: &[u8]) -> Self {
        Self::with_header(Revision::INITIAL, RESULT, [&[0; HEADER_BYTES], body].concat())
    }

    pub fn error(error: Error) -> Self {
        Self::encode(ERROR, &error)
    }

    /// The reply to a request that was not read because it is newer than `supported`.
    ///
    /// Its code is `frame_too_large` because that is the reply of revision 0, which takes the
    /// revision for the top byte of the length.
    pub fn revision_refusal(supported: Revision) -> Self {
        let message = format!("The request is newer than protocol revision {supported}.");
        let error = Error::new(ErrorCode::FrameTooLarge, message).with_next_step("Upgrade Orca.");
        Self::reply_at::<()>(supported, &Err(error))
    }

    /// Reads one frame from a blocking stream. The inner error is a refusal of its header.
    pub fn read(stream: &mut impl Read) -> io::Result<Result<Self>> {
        let mut header = [0; HEADER_BYTES];
        stream.read_exact(&mut header)?;
        let mut partial = match PartialFrame::new(header, FRAME_BYTES) {
            Ok(partial) => partial,
            Err(error) => return Ok(Err(error)),
        };
        stream.read_exact(partial.body_mut())?;
        Ok(Ok(partial.finish()))
    }

    pub fn revision(&self) -> Revision {
        Revision(self.0[3])
    }

    pub fn tag(&self) -> u16 {
        u16::from_le_bytes([self.0[4], self.0[5]])
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        codec::decode_at(self.revision(), &self.0[HEADER_BYTES..])
    }

    /// Reads this frame as a reply.
    pub fn result<T: DeserializeOwned>(&self) -> Result<T> {
        match self.tag() {
            RESULT => self.body(),
            _ => Err(self.body()?),
        }
    }

    /// Reads this frame as a reply made by [`Self::raw`].
    pub fn raw_body(&self) -> Result<&[u8]> {
        self.to_error().map_or(Ok(&self.0[HEADER_BYTES..]), Err)
    }

    /// Returns the error in this reply, whatever its method.
    pub fn to_error(&self) -> Option<Error> {
        (self.tag() != RESULT).then(|| self.body().unwrap_or_else(|undecoded| undecoded))
    }

    /// Returns the revision at which to send this request again, if `reply` is a
    /// [`Self::revision_refusal`].
    pub fn get_fallback_revision(&self, reply: &Self) -> Option<Revision> {
        let is_refusal = reply.revision() < self.revision()
            && self.0.len() <= HEADER_BYTES + FRAME_BYTES
            && reply.to_error().is_some_and(|error| error.code == ErrorCode::FrameTooLarge);
        is_refusal.then(|| reply.revision())
    }

    /// The reply to a request whose method the receiver does not serve.
    pub fn method_not_found(&self) -> Self {
        let message = format!("Method {} is not served here.", self.tag());
        Self::error(
            Error::new(ErrorCode::MethodNotFound, message)
                .with_next_step("Upgrade Orca and restart the node."),
        )
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn encode<T: Serialize>(tag: u16, body: &T) -> Self {
        let mut bytes = vec![0; HEADER_BYTES];
        let revision = codec::append_lossless(&mut bytes, body);
        Self::with_header(revision, tag, bytes)
    }

    fn encode_at<T: Serialize>(
        revision: Revision,
        tag: u16,
        body: &T,
    ) -> Result<Self, Unsupported> {
        let mut bytes = vec![0; HEADER_BYTES];
        codec::append_at(revision, &mut bytes, body)?;
        Ok(Self::with_header(revision, tag, bytes))
    }

    /// Fills in the first `HEADER_BYTES` of `bytes`.
    fn with_header(revision: Revision, tag: u16, mut bytes: Vec<u8>) -> Self {
        // A body too long for the field is refused by its reader like any oversized one.
        let length = (bytes.len() - HEADER_BYTES).min(MAX_LENGTH).to_le_bytes();
        bytes[..3].copy_from_slice(&length[..3]);
        bytes[3] = revision.0;
        bytes[4..HEADER_BYTES].copy_from_slice(&tag.to_le_bytes());
        Self(bytes)
    }
}

impl TryFrom<Vec<u8>> for Frame {
    type Error = &'static str;

    fn try_from(bytes: Vec<u8>) -> Result<Self, Self::Error> {
        let length =
            bytes.first_chunk().map(|header| PartialFrame::body_length(*header, FRAME_BYTES));
        match length {
            Some(Ok(length)) if HEADER_BYTES + length == bytes.len() => Ok(Self(bytes)),
            _ => Err("not one whole frame"),
        }
    }
}

/// A frame whose header has been accepted and whose body is still to be read.
pub struct PartialFrame(Vec<u8>);

impl PartialFrame {
    pub fn new(header: [u8; HEADER_BYTES], limit: usize) -> Result<Self> {
        let length = Self::body_length(header, limit)?;
        let mut bytes = vec![0; HEADER_BYTES + length];
        bytes[..HEADER_BYTES].copy_from_slice(&header);
        Ok(Self(bytes))
    }

    /// The length that a header announces, if it is within `limit`.
    pub fn body_length(header: [u8; HEADER_BYTES], limit: usize) -> Result<usize> {
        let length = u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize;
        if length > limit {
            let message = format!("A frame of {length} bytes is over the limit of {limit}.");
            return Err(Error::new(ErrorCode::FrameTooLarge, message)
                .with_next_step("Send less in one request."));
        }
        Ok(length)
    }

    pub fn body_mut(&mut self) -> &mut [u8] {
        &mut self.0[HEADER_BYTES..]
    }

    pub fn finish(self) -> Frame {
        Frame(self.0)
    }
}

pub const HEADER_BYTES: usize = 6;
const MAX_LENGTH: usize = (1 << 24) - 1;
const RESULT: u16 = 0;
const ERROR: u16 = 1;

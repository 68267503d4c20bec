//! Opaque, signed, stateless cursors.
//!
//! A cursor is `owr1_` and the base64url of `envelope ‖ mac ‖ checksum`. The checksum needs no key,
//! so any node can tell an altered cursor from an intact one that belongs to another Dispatch. The
//! envelope is frozen; only the signer reads the body inside it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::codec;
use crate::error::{Error, ErrorCode, Result};
use crate::ids::DispatchId;
use crate::limits::CURSOR_CHARS;
use crate::page::{ReadOptions, SourceChoice};

/// A cursor as a caller gave it.
#[derive(Debug)]
pub enum Cursor {
    /// A bare terminal line number.
    Line(u64),
    Signed(SignedCursor),
}

impl Cursor {
    /// Parses the cursor in `options`, if any, and checks it against `dispatch` and the other
    /// options.
    pub fn from_read_options(options: &ReadOptions, dispatch: &DispatchId) -> Result<Option<Self>> {
        let Some(text) = &options.cursor else { return Ok(None) };
        let cursor = Self::parse(text, dispatch)?;
        if matches!(&cursor, Self::Signed(signed_cursor) if signed_cursor.kind() == Kind::Diff) {
            return Err(invalid_error());
        }
        let on_transcript = matches!(&cursor, Self::Signed(signed_cursor) if signed_cursor.kind() == Kind::Transcript);
        match on_transcript {
            true if options.source == SourceChoice::Terminal => {
                Err(source_conflict_error("transcript"))
            }
            false if options.needs_transcript() => Err(source_conflict_error("terminal")),
            _ => Ok(Some(cursor)),
        }
    }

    pub fn parse(text: &str, dispatch: &DispatchId) -> Result<Self> {
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return text.parse().map(Self::Line).map_err(|_| invalid_error());
        }
        let signed_cursor = SignedCursor::parse(text).ok_or_else(invalid_error)?;
        if signed_cursor.envelope.dispatch != *dispatch {
            let message = format!(
                "The cursor belongs to {}, not to {dispatch}.",
                signed_cursor.envelope.dispatch
            );
            return Err(Error::new(ErrorCode::CursorDispatchMismatch, message)
                .with_next_step("Pass a cursor from this Dispatch's own pages, or none."));
        }
        Ok(Self::Signed(signed_cursor))
    }
}

/// An intact cursor whose signature is not yet checked.
#[derive(Debug)]
pub struct SignedCursor {
    envelope: Envelope,
    mac: [u8; MAC_BYTES],
}

impl SignedCursor {
    fn parse(text: &str) -> Option<Self> {
        let encoded = text.strip_prefix(PREFIX).filter(|_| text.len() <= CURSOR_CHARS)?;
        let bytes = URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let (signed, sum) = bytes.split_last_chunk()?;
        if *sum != checksum(signed) {
            return None;
        }
        let (envelope, mac) = signed.split_last_chunk()?;
        Some(Self { envelope: codec::decode(envelope).ok()?, mac: *mac })
    }

    pub fn kind(&self) -> Kind {
        self.envelope.kind
    }
}

/// Which source a cursor is pinned to, and so who signed it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Transcript,
    Terminal,
    /// A terminal page from a node without structured reads, signed by the Run home.
    WrappedTerminal,
    Diff,
}

/// A node's key for signing cursors and for the digests that replace private names.
#[derive(Clone)]
pub struct CursorKey(pub [u8; 32]);

impl CursorKey {
    pub fn sign<T: Serialize>(&self, dispatch: &DispatchId, kind: Kind, body: &T) -> String {
        let envelope = Envelope { kind, dispatch: dispatch.clone(), body: codec::encode(body) };
        let mut bytes = codec::encode(&envelope);
        bytes.extend(self.mac(&envelope));
        bytes.extend(checksum(&bytes));
        let mut text = PREFIX.to_owned();
        URL_SAFE_NO_PAD.encode_string(bytes, &mut text);
        text
    }

    pub fn verify<T: DeserializeOwned>(&self, signed_cursor: &SignedCursor) -> Result<T> {
        // Comparing hashes of the two keeps the comparison constant in time.
        if blake3::hash(&self.mac(&signed_cursor.envelope)) != blake3::hash(&signed_cursor.mac) {
            return Err(invalid_error());
        }
        codec::decode(&signed_cursor.envelope.body).map_err(|_| invalid_error())
    }

    /// A digest of `parts` that reveals nothing about them.
    pub fn digest<T: Serialize>(&self, purpose: &str, parts: &T) -> Digest {
        Digest(*blake3::keyed_hash(&self.0, &codec::encode(&(purpose, parts))).as_bytes())
    }

    fn mac(&self, envelope: &Envelope) -> [u8; MAC_BYTES] {
        self.digest("cursor", envelope).prefix()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn prefix<const N: usize>(&self) -> [u8; N] {
        std::array::from_fn(|index| self.0[index])
    }

    /// The 32 characters of a `sourceIdentity`.
    pub fn text(&self) -> String {
        URL_SAFE_NO_PAD.encode(&self.0[..24])
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Envelope {
    kind: Kind,
    dispatch: DispatchId,
    body: Vec<u8>,
}

pub fn source_changed_error(how: &str) -> Error {
    Error::new(ErrorCode::SourceChanged, format!("The cursor's source has changed: {how}."))
        .with_next_step("Read again without --cursor.")
}

pub fn worker_changed_error() -> Error {
    let message =
        "The process that the cursor was issued for is gone, and its exit is not on record.";
    Error::new(ErrorCode::WorkerIdentityChanged, message)
        .with_next_step("Read again without --cursor.")
}

pub fn invalid_error() -> Error {
    Error::new(ErrorCode::CursorInvalid, "The cursor was altered, or was not issued for this read.")
        .with_next_step("Pass a cursor exactly as a page gave it, or read again without one.")
}

fn source_conflict_error(source: &str) -> Error {
    let message =
        format!("The cursor is pinned to the {source}, but the read asks for the other source.");
    Error::new(ErrorCode::CursorInvalid, message)
        .with_next_step("Leave out --source, or read again without --cursor.")
}

fn checksum(bytes: &[u8]) -> [u8; 6] {
    crate::digest(bytes)
}

const PREFIX: &str = "owr1_";
const MAC_BYTES: usize = 16;

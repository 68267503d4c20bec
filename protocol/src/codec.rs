//! The binary encoding. No other module refers to bincode.

use bincode::config::{self, Config};
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{Error, ErrorCode, Result};
use crate::limits::FRAME_BYTES;
use crate::revision::{self, Omissions, Revision, Unsupported};

/// Returns the canonical bytes of `value`, which stored digests and signatures cover. They do not
/// change when a type gains a field, unless that field is set.
pub fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_lossless(&mut bytes, value);
    bytes
}

/// Decodes a format that records no revision, and whose types therefore never gain a field: a
/// cursor, an invite or a signed claim.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode_at(Revision::INITIAL, bytes)
}

/// Encodes the contents of a file, after a prefix that records any revision but the initial one.
/// `T` must start with a length or an enum, so that its first byte cannot be the prefix's marker.
pub fn encode_file<T: Serialize>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    let revision = append_lossless(&mut bytes, value);
    if revision != Revision::INITIAL {
        bytes.splice(..0, [REVISION_MARKER, revision.0]);
    }
    bytes
}

pub fn decode_file<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match bytes {
        [REVISION_MARKER, revision, body @ ..] => decode_at(Revision(*revision), body),
        _ => decode(bytes),
    }
}

pub(crate) fn append_at<T: Serialize>(
    revision: Revision,
    bytes: &mut Vec<u8>,
    value: &T,
) -> Result<(), Unsupported> {
    if append(revision, bytes, value).has_refused_value {
        return Err(revision::find_unsupported(revision, value));
    }
    Ok(())
}

/// Encodes at the lowest revision that keeps all of `value`, and returns that revision.
pub(crate) fn append_lossless<T: Serialize>(bytes: &mut Vec<u8>, value: &T) -> Revision {
    let start = bytes.len();
    let mut revision = Revision::INITIAL;
    loop {
        let needed = append(revision, bytes, value).lossless_revision;
        if needed == revision {
            return revision;
        }
        bytes.truncate(start);
        revision = needed;
    }
}

pub(crate) fn decode_at<T: DeserializeOwned>(revision: Revision, bytes: &[u8]) -> Result<T> {
    let decode = || bincode::serde::decode_from_slice(bytes, get_config());
    match revision::with_revision(revision, decode).0 {
        Ok((value, length)) if length == bytes.len() && revision <= Revision::CURRENT => Ok(value),
        // bincode's own message can quote the input, which must not be echoed to a peer.
        _ => Err(Error::new(ErrorCode::FrameInvalid, "The message could not be decoded.")
            .with_next_step("Check that both ends run Orca.")),
    }
}

fn append<T: Serialize>(revision: Revision, bytes: &mut Vec<u8>, value: &T) -> Omissions {
    let encode = || bincode::serde::encode_into_std_write(value, bytes, get_config());
    let (result, omissions) = revision::with_revision(revision, encode);
    result.expect("a Vec takes any write, and wire types have no fallible parts");
    omissions
}

/// Without a limit bincode allocates whatever length the input claims. It counts decoded sizes,
/// which are larger than encoded ones.
fn get_config() -> impl Config {
    config::standard().with_limit::<{ 4 * FRAME_BYTES }>()
}

/// No variable-length integer of bincode starts with this byte.
const REVISION_MARKER: u8 = 0xff;

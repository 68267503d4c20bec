//! Message and call ids: keyed digests that reveal nothing about the file.
//!
//! A message's id is its masked location, followed by a tag over that location and its record. The
//! key's holder can therefore seek directly to the message, at any file size.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// A message's location: the file, the end offset of its record, and its index in the record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Location {
    pub(crate) part: u16,
    pub(crate) end: u64,
    pub(crate) index: u16,
}

#[derive(Clone, Copy)]
pub(crate) struct IdKey(pub(crate) [u8; 32]);

impl IdKey {
    pub(crate) fn make_message_id(&self, location: Location, record: &[u8]) -> String {
        let packed = u128::from(location.end)
            | u128::from(location.index) << 48
            | u128::from(location.part) << 64;
        let packed = &packed.to_le_bytes()[..LOCATION_BYTES];
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        hasher.update(packed).update(&(record.len() as u64).to_le_bytes());
        let tag = hasher.update(&record[..record.len().min(RECORD_HEAD_BYTES)]).finalize();
        let tag = &tag.as_bytes()[..TAG_BYTES];
        let mut id = [0; LOCATION_BYTES + TAG_BYTES];
        id[..LOCATION_BYTES].copy_from_slice(&self.mask(packed, tag)[..LOCATION_BYTES]);
        id[LOCATION_BYTES..].copy_from_slice(tag);
        encode(MESSAGE, &id)
    }

    /// Returns the unverified location in `id`. To verify it, compute the id of the record there.
    pub(crate) fn parse_location(&self, id: &str) -> Option<Location> {
        let bytes = URL_SAFE_NO_PAD.decode(id.strip_prefix(MESSAGE)?).ok()?;
        let (masked, tag) = bytes.split_at_checked(LOCATION_BYTES)?;
        let packed = u128::from_le_bytes(self.mask(masked, tag));
        Some(Location {
            part: (packed >> 64) as u16,
            end: packed as u64 & ((1 << 48) - 1),
            index: (packed >> 48) as u16,
        })
    }

    pub(crate) fn make_call_id(&self, provider_id: &str) -> String {
        encode("call_", &blake3::keyed_hash(&self.0, provider_id.as_bytes()).as_bytes()[..12])
    }

    fn mask(&self, location: &[u8], tag: &[u8]) -> [u8; 16] {
        let pad = blake3::keyed_hash(&self.0, tag);
        std::array::from_fn(|at| location.get(at).map_or(0, |byte| byte ^ pad.as_bytes()[at]))
    }
}

fn encode(prefix: &str, bytes: &[u8]) -> String {
    let mut id = String::with_capacity(32);
    id.push_str(prefix);
    URL_SAFE_NO_PAD.encode_string(bytes, &mut id);
    id
}

const MESSAGE: &str = "m_";
/// 48 bits of offset, 16 of index and 8 of part.
const LOCATION_BYTES: usize = 9;
const TAG_BYTES: usize = 9;
/// Every format has a time or an id this early in a record.
const RECORD_HEAD_BYTES: usize = 111;

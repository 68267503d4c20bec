//! The messages between Orca's processes: ids, pages, errors, cursors, methods and frames.
//!
//! Nothing here does I/O. The encoding is positional, so a released type gains a field or a variant
//! only through the wrappers in [`revision`]. Sets that grow travel as text, and keep values that
//! this version does not know.

#[macro_use]
mod open_enum;

pub mod codec;
pub mod cursor;
pub mod error;
pub mod frame;
pub mod ids;
pub mod json;
pub mod limits;
pub mod mail;
pub mod message;
pub mod methods;
pub mod page;
pub mod revision;
pub mod status;

/// The first `N` bytes of the BLAKE3 hash of `bytes`.
pub fn digest<const N: usize>(bytes: impl AsRef<[u8]>) -> [u8; N] {
    cursor::Digest(*blake3::hash(bytes.as_ref()).as_bytes()).prefix()
}

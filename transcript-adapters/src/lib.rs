//! A coding agent's transcript in, bounded path-free messages out.
//!
//! A [`Source`] is a session's file and the earlier files that it builds on. A [`Reader`] pages
//! through it in either direction from a [`Position`], looking only at the bytes near that position,
//! so a page costs the same at any file size. What a record decodes to depends on the file alone,
//! never on how it was reached.

mod cache;
mod clip;
mod decode;
mod full_read;
mod ids;
mod line;
mod locate;
mod pager;
mod record;
mod redact;
mod render;
mod source;
mod unclipped;
mod walk;
mod warnings;
mod window;

pub use cache::Cache;
pub use decode::{API_ERROR, Format};
pub use line::text as json_text;
pub use locate::{find_grok_transcript, is_side_thread};
pub use pager::{Batch, Direction, Reader};
pub use redact::{INVITE_PREFIX, Redactor};
pub use source::{Checkpoint, Extent, Position, ReadError, Source};
pub use unclipped::{Excerpt, Progress};
pub use warnings::Warnings;

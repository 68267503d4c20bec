//! The bytes of one session: its own file, and the earlier files that it continues.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::decode::Format;
use crate::locate::{self, RolloutHeader};
use crate::window::read_at;

#[derive(Clone)]
pub struct Source<'a> {
    pub(crate) format: Format,
    cache: &'a Cache,
    /// The session's own file, then each earlier one as it is reached.
    parts: Vec<Part>,
}

impl<'a> Source<'a> {
    pub fn open(
        format: Format,
        path: &Path,
        extent: Extent,
        cache: &'a Cache,
    ) -> Result<Self, ReadError> {
        Ok(Self { format, cache, parts: vec![Part::open(format, path, extent, cache)?] })
    }

    /// Returns a checkpoint that ties `position` to the bytes before it.
    pub fn create_checkpoint(&mut self, position: Position) -> Result<Checkpoint, ReadError> {
        let part = self.part(position.part)?;
        if position.offset < part.start || position.offset > part.end {
            return Err(ReadError::Changed);
        }
        let mut bytes = [0; HEAD_BYTES + TAIL_BYTES];
        let head = position.offset.min(HEAD_BYTES as u64) as usize;
        let tail = position.offset.min(TAIL_BYTES as u64) as usize;
        read_at(&part.file, 0, &mut bytes[..head])?;
        read_at(&part.file, position.offset - tail as u64, &mut bytes[head..head + tail])?;
        Ok(Checkpoint { position, fingerprint: orca_protocol::digest(&bytes[..head + tail]) })
    }

    /// Returns the position of `checkpoint`. Fails if the file was truncated or rewritten since.
    pub fn verify(&mut self, checkpoint: &Checkpoint) -> Result<Position, ReadError> {
        if self.create_checkpoint(checkpoint.position)? == *checkpoint {
            Ok(checkpoint.position)
        } else {
            Err(ReadError::Changed)
        }
    }

    pub(crate) fn part(&mut self, index: u16) -> Result<&Part, ReadError> {
        while self.parts.len() <= usize::from(index) {
            if !matches!(self.open_predecessor(self.parts.len() as u16 - 1), Predecessor::Part) {
                return Err(ReadError::Changed);
            }
        }
        Ok(&self.parts[usize::from(index)])
    }

    /// Opens the predecessor of part `index`, which must be open.
    pub(crate) fn open_predecessor(&mut self, index: u16) -> Predecessor {
        if usize::from(index) + 1 < self.parts.len() {
            return Predecessor::Part;
        }
        let part = &self.parts[usize::from(index)];
        if self.format != Format::Codex || part.start > 0 {
            return Predecessor::None;
        }
        let Ok(header) = RolloutHeader::read(&part.file) else { return Predecessor::Missing };
        let Some(base) = header.history_base else { return Predecessor::None };
        let extent = Extent { start: 0, end: Some(base.end_byte_offset) };
        let path =
            base.find(&part.path).filter(|path| self.parts.iter().all(|part| part.path != *path));
        match path.map(|path| Part::open(self.format, &path, extent, self.cache)) {
            Some(Ok(part)) if self.parts.len() < MAX_PARTS && part.end == base.end_byte_offset => {
                self.parts.push(part);
                Predecessor::Part
            }
            _ => Predecessor::Missing,
        }
    }
}

pub(crate) enum Predecessor {
    None,
    Part,
    /// The session continues a file that cannot be read.
    Missing,
}

/// The byte range of a file that a read may return.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub start: u64,
    /// `None` while the file can still grow. A last line without a newline is then ignored.
    pub end: Option<u64>,
}

impl Extent {
    /// A file that is taken as it is now.
    pub const WHOLE: Self = Self { start: 0, end: Some(u64::MAX) };
}

#[derive(Clone)]
pub(crate) struct Part {
    path: PathBuf,
    pub(crate) file: Arc<File>,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Nothing more will be added, so a last line counts even without its newline.
    pub(crate) is_finished: bool,
}

impl Part {
    fn open(format: Format, path: &Path, extent: Extent, cache: &Cache) -> Result<Self, ReadError> {
        let file = match open_plain_or_compressed(path, cache) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && format == Format::Codex => {
                open_plain_or_compressed(&locate::archived_rollout(path).ok_or(error)?, cache)
            }
            opened => opened,
        }?;
        let end = file.metadata()?.len().min(extent.end.unwrap_or(u64::MAX));
        let (start, finished) = (extent.start.min(end), extent.end.is_some());
        Ok(Self { path: path.to_owned(), file: file.into(), start, end, is_finished: finished })
    }
}

/// Codex compresses an old rollout and expands it again on resume; for a moment both exist.
fn open_plain_or_compressed(path: &Path, cache: &Cache) -> io::Result<File> {
    let compressed = if path.extension().is_some_and(|extension| extension == "zst") {
        path.to_owned()
    } else {
        match locate::open_regular(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                path.with_added_extension("zst")
            }
            opened => return opened,
        }
    };
    match locate::open_regular(&compressed) {
        Ok(file) => cache.open(&compressed, file),
        Err(error) if error.kind() == io::ErrorKind::NotFound => locate::open_regular(path),
        Err(error) => Err(error),
    }
}

/// A position between two messages.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// How many files back from the session's own.
    pub(crate) part: u16,
    /// The end of a record, or an offset inside an oversized one.
    pub(crate) offset: u64,
    /// How many messages of the record that ends at `offset` lie after this position.
    pub(crate) pending: u32,
}

/// A position with a digest of the bytes before it. It does not depend on the inode or path, so it
/// survives the file's compression.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    position: Position,
    fingerprint: [u8; 8],
}

/// Why a transcript gave no page. No variant carries a path.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("the file does not exist")]
    Missing,
    #[error("the file cannot be read: {0}")]
    Unreadable(String),
    #[error("no record in the file is of a known kind")]
    Unrecognised,
    #[error("the file was truncated or rewritten")]
    Changed,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            io::ErrorKind::UnexpectedEof => Self::Changed,
            _ => Self::Unreadable(error.to_string()),
        }
    }
}

const HEAD_BYTES: usize = 512;
/// Long enough to reach past the constant fields that end each of Claude Code's records.
const TAIL_BYTES: usize = 1_536;
/// The maximum number of rewinds and forks that a read follows.
const MAX_PARTS: usize = 200;

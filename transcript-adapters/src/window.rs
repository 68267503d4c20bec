//! Finds the lines of a file, in either direction, through one buffer.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

/// The part of a file that was read last.
#[derive(Default)]
pub(crate) struct Window {
    start: u64,
    filled: usize,
    bytes: Vec<u8>,
}

impl Window {
    /// Returns the offset after the first newline in `within`. Buffers one chunk at a time.
    pub(crate) fn find_line_end(
        &mut self,
        file: &File,
        within: Range<u64>,
    ) -> io::Result<Option<u64>> {
        let mut searched = within.start;
        let mut load_from = within.start;
        while searched < within.end {
            if !self.buffered_range().contains(&searched) {
                // The first load starts at the line's start, so that a short line is buffered
                // whole.
                self.load(file, load_from..within.end.min(searched + CHUNK_BYTES))?;
                load_from = self.buffered_range().end;
            }
            let end = self.buffered_range().end.min(within.end);
            if let Some(index) = memchr::memchr(b'\n', self.slice(searched..end)) {
                return Ok(Some(searched + index as u64 + 1));
            }
            searched = end;
        }
        Ok(None)
    }

    /// Returns the offset after the last newline in `within`. `line_end` is the end of the line
    /// being searched for.
    pub(crate) fn find_line_start(
        &mut self,
        file: &File,
        within: Range<u64>,
        line_end: u64,
    ) -> io::Result<Option<u64>> {
        let mut searched = within.end;
        let mut load_to = line_end;
        while searched > within.start {
            if !self.buffered_range().contains(&(searched - 1)) {
                self.load(file, within.start.max(searched.saturating_sub(CHUNK_BYTES))..load_to)?;
                load_to = self.start;
            }
            let start = self.start.max(within.start);
            if let Some(index) = memchr::memrchr(b'\n', self.slice(start..searched)) {
                return Ok(Some(start + index as u64 + 1));
            }
            searched = start;
        }
        Ok(None)
    }

    pub(crate) fn read_range(&mut self, file: &File, range: Range<u64>) -> io::Result<&[u8]> {
        if self.peek(range.clone()).is_none() {
            self.load(file, range.clone())?;
        }
        Ok(self.slice(range))
    }

    /// The bytes of `range`, if they are already in memory.
    pub(crate) fn peek(&self, range: Range<u64>) -> Option<&[u8]> {
        (self.start <= range.start && range.end <= self.buffered_range().end)
            .then(|| self.slice(range))
    }

    pub(crate) fn buffered_range(&self) -> Range<u64> {
        self.start..self.start + self.filled as u64
    }

    fn slice(&self, range: Range<u64>) -> &[u8] {
        &self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }

    fn load(&mut self, file: &File, range: Range<u64>) -> io::Result<()> {
        let length = (range.end - range.start) as usize;
        if self.bytes.len() < length {
            // Dropped first, so that two large records are never held at once.
            self.bytes = Vec::new();
            self.bytes = vec![0; length.max(2 * CHUNK_BYTES as usize)];
        }
        self.filled = 0;
        read_at(file, range.start, &mut self.bytes[..length])?;
        (self.start, self.filled) = (range.start, length);
        Ok(())
    }
}

pub(crate) fn read_at(file: &File, offset: u64, into: &mut [u8]) -> io::Result<()> {
    FileAt(file, offset).read_exact(into)
}

/// A positional reader, so that threads can share the file.
pub(crate) struct FileAt<'f>(pub(crate) &'f File, pub(crate) u64);

impl Read for FileAt<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self.0, into, self.1)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self.0, into, self.1)?;
        self.1 += count as u64;
        Ok(count)
    }
}

/// Twice this stays under the size at which the allocator maps fresh pages for every read.
const CHUNK_BYTES: u64 = 48 * 1024;

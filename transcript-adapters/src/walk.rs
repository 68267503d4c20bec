//! Steps from record to record of a source, across its files, within a budget of bytes.

use std::cell::RefCell;
use std::ops::Range;

use orca_protocol::limits::RECORD_BYTES;

use crate::decode::{Entry, LookBehind};
use crate::record::Decoded;
use crate::source::{Position, Predecessor, ReadError, Source};
use crate::warnings::Warnings;
use crate::window::Window;

pub(crate) struct Walk<'s, 'a> {
    source: &'s mut Source<'a>,
    window: Window,
    pub(crate) part: u16,
    pub(crate) offset: u64,
    /// The number of bytes that may still be scanned.
    pub(crate) budget: u64,
    pub(crate) saw_known_record: bool,
    /// A forward walk ends before a record that starts here or later.
    stop_offset: u64,
}

pub(crate) enum Step {
    /// The bytes of a record in the walk's current part, which the walk has moved past.
    Record(Range<u64>),
    End,
    OutOfBudget,
}

impl<'s, 'a> Walk<'s, 'a> {
    pub(crate) fn new(source: &'s mut Source<'a>, from: Position, budget: u64) -> Self {
        let Position { part, offset, .. } = from;
        Self {
            source,
            window: Window::default(),
            part,
            offset,
            budget,
            saw_known_record: false,
            stop_offset: u64::MAX,
        }
    }

    /// A forward walk over the records of one part that start in `range`.
    pub(crate) fn for_range(
        source: &'s mut Source<'a>,
        part: u16,
        range: Range<u64>,
    ) -> Result<Self, ReadError> {
        let mut walk =
            Self::new(source, Position { part, offset: range.start, pending: 0 }, u64::MAX);
        walk.stop_offset = range.end;
        let part = walk.source.part(part)?;
        if range.start > part.start {
            walk.offset = walk
                .window
                .find_line_end(&part.file, range.start - 1..range.end)?
                .unwrap_or(range.end);
        }
        Ok(walk)
    }

    pub(crate) fn position(&self) -> Position {
        Position { part: self.part, offset: self.offset, pending: 0 }
    }

    pub(crate) fn forward(&mut self, warnings: &mut Warnings) -> Result<Step, ReadError> {
        loop {
            let part = self.source.part(self.part)?;
            let (start, limit) =
                (self.offset, part.end.min(self.offset.saturating_add(self.budget)));
            if start >= self.stop_offset {
                return Ok(Step::End);
            }
            if start >= part.end {
                let Some(newer) = self.part.checked_sub(1) else { return Ok(Step::End) };
                self.enter_part(newer, false)?;
                continue;
            }
            let end = match self.window.find_line_end(&part.file, start..limit)? {
                Some(end) => end,
                None if limit - start > RECORD_BYTES as u64
                    || (limit == part.end && part.is_finished) =>
                {
                    limit
                }
                None if limit == part.end => return Ok(Step::End),
                None => return Ok(Step::OutOfBudget),
            };
            self.offset = end;
            if self.consume_line(start..end, warnings) {
                return Ok(Step::Record(start..end));
            }
        }
    }

    pub(crate) fn backward(&mut self, warnings: &mut Warnings) -> Result<Step, ReadError> {
        loop {
            let part = self.source.part(self.part)?;
            let (floor, end) =
                (part.start.max(self.offset.saturating_sub(self.budget)), self.offset);
            if end <= part.start {
                match self.source.open_predecessor(self.part) {
                    Predecessor::Part => self.enter_part(self.part + 1, true)?,
                    before => {
                        warnings.history_missing |= matches!(before, Predecessor::Missing);
                        return Ok(Step::End);
                    }
                }
                continue;
            }
            let start = match self.window.find_line_start(&part.file, floor..end - 1, end)? {
                Some(start) => start,
                None if floor == part.start || end - floor > RECORD_BYTES as u64 => floor,
                None => return Ok(Step::OutOfBudget),
            };
            self.offset = start;
            if self.consume_line(start..end, warnings) {
                return Ok(Step::Record(start..end));
            }
        }
    }

    /// Moves back from the end of a growing file to the end of its last complete line.
    pub(crate) fn drop_unfinished_line(&mut self) -> Result<(), ReadError> {
        let part = self.source.part(self.part)?;
        let floor = part.start.max(self.offset.saturating_sub(RECORD_BYTES as u64));
        if !part.is_finished {
            let start = self.window.find_line_start(&part.file, floor..self.offset, self.offset)?;
            // An oversized line is never decoded, so do not wait for its end.
            self.offset = start.unwrap_or(if floor == part.start { floor } else { self.offset });
        }
        Ok(())
    }

    /// Returns the entries and the bytes of `record`, which the last step returned.
    pub(crate) fn decode(
        &mut self,
        record: Range<u64>,
        warnings: &mut Warnings,
    ) -> Result<(Vec<Entry>, &[u8]), ReadError> {
        let format = self.source.format;
        let file = &self.source.part(self.part)?.file;
        self.window.read_range(file, record.clone())?;
        let line = self.window.peek(record.clone()).unwrap_or_default();
        let look_behind = LookBehind {
            file,
            window: &self.window,
            offset: record.start,
            read_error: RefCell::new(None),
        };
        let decoded = Decoded::from_line(format, line, &look_behind);
        if let Some(failure) = look_behind.read_error.take() {
            return Err(failure.into());
        }
        self.saw_known_record |= decoded.is_known || !decoded.entries.is_empty();
        warnings.malformed += u64::from(decoded.is_malformed);
        warnings.unknown += u64::from(decoded.is_unknown);
        Ok((decoded.entries, line))
    }

    /// Deducts `line` from the budget. Returns true if it is small enough to decode.
    fn consume_line(&mut self, line: Range<u64>, warnings: &mut Warnings) -> bool {
        let length = line.end - line.start;
        self.budget -= length;
        warnings.oversized += u64::from(length > RECORD_BYTES as u64);
        length <= RECORD_BYTES as u64
    }

    fn enter_part(&mut self, index: u16, at_end: bool) -> Result<(), ReadError> {
        let part = self.source.part(index)?;
        (self.part, self.offset) = (index, if at_end { part.end } else { part.start });
        self.window = Window::default();
        Ok(())
    }
}

//! Paginates a terminal's lines, from a live pane or from its archive.

use std::ops::Range;

use orca_protocol::digest;
use orca_protocol::methods::pane::{Lines, LinesReply, Output};
use orca_protocol::page::TerminalPosition;

pub struct Listing<'a> {
    /// The number of the first line in `slices`.
    pub(super) first_line_number: u64,
    /// A first page starts no earlier than this.
    pub(super) cleared_at: u64,
    /// The number of the first line on the screen, where the program can still repaint it.
    pub(super) screen_start: u64,
    /// The number of the first incomplete line.
    pub(super) completed_end: u64,
    pub(super) slices: [&'a [String]; 3],
    pub(super) screen: Option<&'a [String]>,
    pub(super) columns: u16,
}

impl<'a> Listing<'a> {
    pub fn from_output(output: &'a Output) -> Self {
        Self {
            first_line_number: output.first,
            cleared_at: output.cleared,
            screen_start: u64::MAX,
            completed_end: output.first + output.lines.len() as u64,
            slices: [&output.lines, &[], &[]],
            screen: output.screen.as_deref(),
            columns: output.columns,
        }
    }

    pub fn read_page(&self, request: &Lines) -> LinesReply {
        let oldest = self.first_line_number.max(request.first_line_number).min(self.completed_end);
        let from = request.from.as_ref();
        let mut reply = match (self.screen, from) {
            (Some(screen), _)
                if from.is_none_or(|from| from.line.max(oldest) >= self.completed_end) =>
            {
                self.build_screen_page(screen, request)
            }
            (_, Some(from)) => self.build_next_page(from, oldest, request.limit),
            (_, None) => self.build_newest_page(oldest, request.limit),
        };
        reply.truncated = from.map_or(0, |from| from.line).max(request.first_line_number)
            < self.first_line_number;
        (reply.oldest, reply.latest, reply.columns) = (oldest, self.completed_end, self.columns);
        reply
    }

    fn build_screen_page(&self, screen: &[String], request: &Lines) -> LinesReply {
        let digest = u64::from_le_bytes(digest(screen.join("\n"))) | 1;
        let seen = request.from.as_ref().is_some_and(|from| from.screen == digest);
        let lines = if seen { Vec::new() } else { screen.to_vec() };
        let before = lines.len().saturating_sub(request.limit as usize) as u32;
        let next =
            TerminalPosition { screen: digest, ..TerminalPosition::at_line(self.completed_end) };
        LinesReply {
            lines,
            before,
            screen: true,
            limited: before > 0,
            next,
            ..LinesReply::default()
        }
    }

    fn build_newest_page(&self, oldest: u64, limit: u32) -> LinesReply {
        let end = self.end();
        let start = end
            - self.count_fitting_lines((oldest.max(self.cleared_at).min(end)..end).rev(), limit);
        let next = self.build_position(self.completed_end, |_| None);
        LinesReply {
            limited: start > oldest,
            next,
            ..self.build_reply_with_context(&[], start..end)
        }
    }

    /// Returns the lines that were repainted since `from`, followed by the new lines.
    fn build_next_page(&self, from: &TerminalPosition, oldest: u64, limit: u32) -> LinesReply {
        // A repaint briefly moves the cursor up over lines that the reader already has.
        let start = if from.line <= self.end() + MAX_REPAINT_LINES {
            from.line.max(oldest)
        } else {
            self.completed_end
        };
        let seen = |number: u64| {
            from.recent.iter().nth_back(from.line.checked_sub(number + 1)? as usize).copied()
        };
        let changed =
            |number: &u64| seen(*number).is_some_and(|seen| seen != digest(self.line(*number)));
        let repainted: Vec<u64> = (start.saturating_sub(MAX_REPAINT_LINES).max(oldest)
            ..start.min(self.completed_end))
            .filter(changed)
            .collect();
        let count = self
            .count_fitting_lines(repainted.iter().copied().chain(start..self.completed_end), limit);
        let (included, deferred) = repainted.split_at(repainted.len().min(count as usize));
        let end = start + count - included.len() as u64;
        let next = match count {
            0 => TerminalPosition {
                line: end,
                screen: 0,
                recent: if end == from.line { from.recent.clone() } else { Vec::new() },
            },
            _ => self.build_position(end, |number| {
                seen(number).filter(|_| number >= self.completed_end || deferred.contains(&number))
            }),
        };
        let limited = end < self.completed_end || !deferred.is_empty() || self.screen.is_some();
        LinesReply { limited, next, ..self.build_reply_with_context(included, start..end) }
    }

    /// Returns the position before `line`. Each recent line's digest comes from `unchanged`, or
    /// else from its current text.
    fn build_position(
        &self,
        line: u64,
        unchanged: impl Fn(u64) -> Option<[u8; 2]>,
    ) -> TerminalPosition {
        let first = (line.saturating_sub(MAX_REPAINT_LINES).max(self.first_line_number)..line)
            .find(|number| *number >= self.screen_start || unchanged(*number).is_some());
        let recent = (first.unwrap_or(line)..line)
            .map(|number| unchanged(number).unwrap_or_else(|| digest(self.line(number))));
        TerminalPosition { line, screen: 0, recent: recent.collect() }
    }

    /// Returns how many of the lines in `numbers` fit in a page.
    fn count_fitting_lines(&self, numbers: impl Iterator<Item = u64>, limit: u32) -> u64 {
        let mut bytes = 0;
        let fits = |number: &u64| {
            let line = self.line(*number);
            bytes += line.len() + memchr::memchr2_iter(b'"', b'\\', line.as_bytes()).count() + 3;
            bytes <= PAGE_TEXT_BYTES
        };
        numbers.take(limit as usize).take_while(fits).count() as u64
    }

    fn build_reply_with_context(&self, repainted: &[u64], page: Range<u64>) -> LinesReply {
        if page.is_empty() && repainted.is_empty() {
            return LinesReply::default();
        }
        let page = page.start.min(self.end())..page.end.min(self.end());
        let start = repainted
            .first()
            .unwrap_or(&page.start)
            .saturating_sub(CONTEXT_LINES)
            .max(self.first_line_number);
        let end = (page.end + CONTEXT_LINES).min(self.end());
        LinesReply {
            lines: (start..end).map(|number| self.line(number).to_owned()).collect(),
            before: (page.start - start) as u32,
            after: (end - page.end) as u32,
            repainted: repainted.iter().map(|number| (number - start) as u32).collect(),
            ..LinesReply::default()
        }
    }

    fn line(&self, number: u64) -> &'a str {
        let mut index = (number - self.first_line_number) as usize;
        for slice in self.slices {
            match slice.get(index) {
                Some(line) => return line,
                None => index -= slice.len(),
            }
        }
        ""
    }

    fn end(&self) -> u64 {
        self.first_line_number + self.slices.iter().map(|slice| slice.len() as u64).sum::<u64>()
    }
}

/// Half of the page limit, because a redaction label can be longer than the text that it replaces.
const PAGE_TEXT_BYTES: usize = 250 * 1024;
/// The context on each side of a page, for redaction. A 4096-bit private key has 52 lines.
const CONTEXT_LINES: u64 = 56;
/// The maximum number of lines that a program can repaint.
const MAX_REPAINT_LINES: u64 = super::MAX_ROWS as u64;

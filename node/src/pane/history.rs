//! The scrollback, capped in lines and in bytes.

use std::collections::VecDeque;

use orca_protocol::limits::{HISTORY_BYTES, HISTORY_LINES};

#[derive(Default)]
pub struct History {
    pub lines: VecDeque<String>,
    /// The number of `lines[0]`.
    pub first_line_number: u64,
    /// The start of a line that wraps onto the screen's first row.
    pub partial_line: String,
    byte_count: usize,
}

impl History {
    /// Returns the number of the next line.
    pub fn next_line_number(&self) -> u64 {
        self.first_line_number + self.lines.len() as u64
    }

    /// Ends the row that was just appended to `partial_line`.
    pub fn end_row(&mut self, wrapped: bool) {
        if continues_on_next_row(&self.partial_line, wrapped) {
            return;
        }
        let line = self.partial_line.trim_end().to_owned();
        self.partial_line.clear();
        self.push(line);
    }

    pub fn push(&mut self, line: String) {
        self.byte_count += line.len();
        while self.lines.len() >= HISTORY_LINES || self.byte_count > HISTORY_BYTES {
            let Some(oldest) = self.lines.pop_front() else { break };
            self.byte_count -= oldest.len();
            self.first_line_number += 1;
        }
        self.lines.push_back(line);
    }
}

/// Returns true if `line` continues on the next row. A line is split at `MAX_LINE_BYTES`.
pub fn continues_on_next_row(line: &str, wrapped: bool) -> bool {
    wrapped && line.len() < MAX_LINE_BYTES
}

const MAX_LINE_BYTES: usize = 16 * 1024;

//! A fast path for runs of short plain lines. Lines that would only scroll through the screen go
//! directly to the history, because per-character emulation dominates a pane's CPU time.

use std::collections::VecDeque;
use std::mem::take;

use unicode_width::UnicodeWidthChar;

use super::Emulator;

#[derive(Default)]
pub(super) struct PlainTextFastPath {
    /// The number of consecutive plain lines.
    line_count: usize,
    /// The latest of those lines, as many as fit above the cursor.
    pending_lines: VecDeque<String>,
    /// True while the emulator is bypassed, so that its screen lacks `pending_lines`.
    is_bypassing: bool,
    /// An incomplete line that may turn out to be plain.
    partial_line: Vec<u8>,
}

pub(super) fn process_output(emulator: &mut Emulator, bytes: &[u8]) {
    let partial_line = take(&mut emulator.fast_path.partial_line);
    let joined = (!partial_line.is_empty()).then(|| [&partial_line, bytes].concat());
    let bytes = joined.as_deref().unwrap_or(bytes);
    let (columns, mut fed, mut start) = (usize::from(emulator.columns()), 0, 0);
    for end in memchr::memchr_iter(b'\n', bytes).map(|at| at + 1) {
        match as_plain_line(&bytes[start..end], columns) {
            Some(line) => {
                emulator.parser.process(&bytes[fed..start]);
                process_plain_line(emulator, line);
                fed = end;
            }
            None => flush_fast_path(emulator),
        }
        start = end;
    }
    let rest = &bytes[start..];
    if emulator.fast_path.line_count > 0 && rest.len() <= columns && !rest.contains(&0x1B) {
        return emulator.fast_path.partial_line = rest.to_vec();
    }
    flush_fast_path(emulator);
    emulator.parser.process(&bytes[fed..]);
}

/// Leaves the fast path, and brings the emulator's screen up to date.
pub(super) fn flush_fast_path(emulator: &mut Emulator) {
    if emulator.fast_path.line_count == 0 {
        return;
    }
    let PlainTextFastPath { pending_lines, is_bypassing, partial_line, .. } =
        take(&mut emulator.fast_path);
    if is_bypassing {
        emulator.parser.callbacks_mut().rows_to_skip = pending_lines.len();
        pending_lines.iter().for_each(|line| emulator.parser.process(line.as_bytes()));
    }
    emulator.parser.process(&partial_line);
}

fn process_plain_line(emulator: &mut Emulator, line: &str) {
    let (fast_path, rows) =
        (&mut emulator.fast_path, usize::from(emulator.parser.screen().size().0.get()));
    fast_path.line_count += 1;
    fast_path.pending_lines.extend((fast_path.line_count > rows).then(|| line.to_owned()));
    let oldest = (fast_path.pending_lines.len() == rows)
        .then(|| fast_path.pending_lines.pop_front())
        .flatten();
    if let Some(mut oldest) = oldest.filter(|_| fast_path.is_bypassing) {
        oldest.truncate(oldest.trim_end().len());
        return emulator.parser.callbacks_mut().history.push(oldest);
    }
    let before = emulator.parser.callbacks().history.next_line_number();
    emulator.parser.process(line.as_bytes());
    // After two screenfuls no older line is visible. The last line proves that the scroll
    // region is the whole screen.
    fast_path.is_bypassing = fast_path.line_count >= 2 * rows
        && emulator.parser.callbacks().history.next_line_number() == before + 1
        && usize::from(emulator.parser.screen().cursor_position().0) + 1 == rows;
}

/// Returns `line` as text if it fits in one row and has only simple printable characters.
fn as_plain_line(line: &[u8], columns: usize) -> Option<&str> {
    let text = line.strip_suffix(b"\r\n").filter(|text| text.len() < columns)?;
    let is_ascii = text.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    let is_simple =
        |c: char| matches!(c, ' '..='~') || (c.is_alphanumeric() && c.width() > Some(0));
    str::from_utf8(line).ok().filter(|line| is_ascii || line[..text.len()].chars().all(is_simple))
}

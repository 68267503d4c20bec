//! The terminal emulator, which turns a program's output into numbered lines.

mod fast_path;
mod reflow;
mod viewer_screen;

use std::num::NonZeroU16;

use orca_protocol::methods::pane::{Lines, LinesReply, Output, PaneEventKind};
use vt100::{Parser, Screen};

use super::history;
use super::listing::Listing;
use super::queries::EmulatorCallbacks;
use super::scanner::{ScanEvent, Scanner, Sink};
use fast_path::PlainTextFastPath;
pub use viewer_screen::ViewerScreen;

pub struct Terminal {
    scanner: Scanner,
    emulator: Emulator,
    /// An incomplete UTF-8 sequence from the end of the last output.
    partial_character: Vec<u8>,
    /// Incremented on each change.
    revision: u64,
    /// The text of the last change, if that change only inserted it at the cursor.
    inserted_text: String,
}

impl Terminal {
    /// The size of a pane with no viewers.
    pub const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
    pub const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();

    pub fn new() -> Self {
        let parser =
            Parser::new_with_callbacks(Self::ROWS, Self::COLUMNS, 0, EmulatorCallbacks::default());
        let (fast_path, hidden_primary_screen, scanner, partial_character, inserted_text) =
            Default::default();
        let emulator = Emulator {
            parser,
            fast_path,
            cleared_at: 0,
            hidden_primary_screen,
            exited_screen: None,
            saved_screen: None,
        };
        Self { scanner, emulator, partial_character, revision: 0, inserted_text }
    }

    /// Processes output. Returns the replies to write to the program, and its status reports.
    pub fn feed(&mut self, bytes: &[u8]) -> (Vec<u8>, Vec<PaneEventKind>) {
        // vte 0.15 can drop the byte after a character that is split across two calls.
        let joined =
            (!self.partial_character.is_empty()).then(|| [&self.partial_character, bytes].concat());
        let bytes = joined.as_deref().unwrap_or(bytes);
        let last = bytes[bytes.len().saturating_sub(3)..].utf8_chunks().last();
        let (complete, partial_character) =
            bytes.split_at(bytes.len() - last.map_or(0, |chunk| chunk.invalid().len()));
        let echo = self.as_key_echo(complete);
        let before = echo.map(|_| self.screen().cursor_position());
        self.scanner.scan(complete, &mut self.emulator);
        self.increment_revision();
        if let Some((text, (row, column))) = echo.zip(before)
            && let end = column + text.len() as u16
            && end < self.emulator.columns()
            && self.screen().cursor_position() == (row, end)
        {
            self.inserted_text.push_str(text);
        }
        self.partial_character = partial_character.to_vec();
        let callbacks = self.emulator.parser.callbacks_mut();
        (std::mem::take(&mut callbacks.replies), std::mem::take(&mut callbacks.status_reports))
    }

    /// Returns the text inserted since `revision`, if that is the only change. A key's echo then
    /// needs no screen diff.
    fn get_inserted_text_since(&self, revision: u64) -> Option<&str> {
        Some(&*self.inserted_text).filter(|text| !text.is_empty() && revision + 1 == self.revision)
    }

    pub fn read_lines(&mut self, request: &Lines) -> LinesReply {
        fast_path::flush_fast_path(&mut self.emulator);
        let (primary, screen) =
            (self.emulator.read_primary_screen(), self.emulator.read_alternate_screen());
        let history = &self.emulator.parser.callbacks().history;
        let (older, newer) = history.lines.as_slices();
        let listing = Listing {
            first_line_number: history.first_line_number,
            cleared_at: self.emulator.cleared_at,
            screen_start: history.next_line_number(),
            completed_end: history.next_line_number() + primary.completed_count as u64,
            slices: [older, newer, &primary.lines],
            screen: screen.as_deref(),
            columns: self.emulator.columns(),
        };
        listing.read_page(request)
    }

    pub fn screen(&mut self) -> &Screen {
        fast_path::flush_fast_path(&mut self.emulator);
        self.emulator.parser.screen()
    }

    /// Returns true if the size changed.
    pub fn resize(&mut self, rows: NonZeroU16, columns: NonZeroU16) -> bool {
        let is_changed = self.screen().size() != (rows, columns);
        if is_changed {
            reflow::resize(&mut self.emulator, rows, columns);
            self.increment_revision();
        }
        is_changed
    }

    pub fn keep_screen(&mut self) {
        fast_path::flush_fast_path(&mut self.emulator);
        self.emulator.saved_screen = self.emulator.read_alternate_screen();
    }

    /// Returns all retained output. An agent's conversation is on the alternate screen, which it
    /// leaves on exit; `include_exited_screen` inserts that screen among the lines.
    pub fn take_snapshot(&mut self, include_exited_screen: bool) -> Output {
        fast_path::flush_fast_path(&mut self.emulator);
        let emulator = &self.emulator;
        let history = &emulator.parser.callbacks().history;
        let mut lines: Vec<String> =
            history.lines.iter().cloned().chain(emulator.read_primary_screen().lines).collect();
        let screen = emulator.saved_screen.clone().or_else(|| emulator.read_alternate_screen());
        if let Some((at, exited)) =
            emulator.exited_screen.as_ref().filter(|_| include_exited_screen && screen.is_none())
        {
            let at = (at.saturating_sub(history.first_line_number) as usize).min(lines.len());
            lines.splice(at..at, exited.iter().cloned());
        }
        Output {
            first: history.first_line_number,
            cleared: emulator.cleared_at,
            lines,
            screen,
            columns: emulator.columns(),
        }
    }

    fn as_key_echo<'b>(&self, bytes: &'b [u8]) -> Option<&'b str> {
        let is_typed = bytes.len() <= MAX_ECHO_BYTES
            && self.scanner.is_between_sequences()
            && bytes.iter().all(|byte| matches!(byte, b' '..=b'~'));
        is_typed.then(|| str::from_utf8(bytes).ok()).flatten()
    }

    fn increment_revision(&mut self) {
        self.revision += 1;
        self.inserted_text.clear();
    }
}

struct Emulator {
    parser: Parser<EmulatorCallbacks>,
    fast_path: PlainTextFastPath,
    /// The number of the first line after the screen was last cleared.
    cleared_at: u64,
    /// The primary screen's lines while the alternate screen is active.
    hidden_primary_screen: PrimaryScreen,
    /// The line number and contents at the last exit from the alternate screen.
    exited_screen: Option<(u64, Vec<String>)>,
    /// The alternate screen at the time of a `KeepScreen` request.
    saved_screen: Option<Vec<String>>,
}

/// The lines of the primary screen.
#[derive(Clone, Default)]
struct PrimaryScreen {
    lines: Vec<String>,
    /// The number of lines above the cursor's line.
    completed_count: usize,
}

impl Emulator {
    fn columns(&self) -> u16 {
        self.parser.screen().size().1.get()
    }

    fn read_primary_screen(&self) -> PrimaryScreen {
        let screen = self.parser.screen();
        if screen.alternate_screen() {
            return self.hidden_primary_screen.clone();
        }
        let mut primary = PrimaryScreen::default();
        let mut line = self.parser.callbacks().history.partial_line.clone();
        for (row, text) in (0..).zip(screen.rows(0, self.columns())) {
            line.push_str(&text);
            if row + 1 == screen.size().0.get()
                || !history::continues_on_next_row(&line, screen.row_wrapped(row))
            {
                primary.lines.push(line.trim_end().to_owned());
                primary.completed_count += usize::from(row < screen.cursor_position().0);
                line.clear();
            }
        }
        let used =
            primary.lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
        primary.lines.truncate(used.max(primary.completed_count));
        primary
    }

    fn read_alternate_screen(&self) -> Option<Vec<String>> {
        let screen = self.parser.screen();
        let rows = screen.alternate_screen().then(|| screen.rows(0, self.columns()))?;
        let mut rows: Vec<String> = rows.map(|row| row.trim_end().to_owned()).collect();
        rows.truncate(rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1));
        Some(rows)
    }

    /// Moves the screen's lines to the history before an erase, so that line numbers never decrease
    /// and a reader with a cursor misses nothing.
    fn move_screen_to_history(&mut self) {
        let lines = self.read_primary_screen().lines;
        let history = &mut self.parser.callbacks_mut().history;
        history.partial_line.clear();
        lines.into_iter().for_each(|line| history.push(line));
        self.cleared_at = history.next_line_number();
    }

    fn record_exited_screen(&mut self) {
        if let Some(screen) = self.read_alternate_screen().filter(|rows| !rows.is_empty()) {
            self.exited_screen = Some((
                self.parser.callbacks().history.next_line_number()
                    + self.hidden_primary_screen.completed_count as u64,
                screen,
            ));
        }
    }
}

impl Sink for Emulator {
    fn write_bytes(&mut self, bytes: &[u8]) {
        fast_path::process_output(self, bytes);
    }

    fn handle_event(&mut self, event: ScanEvent, last: u8) {
        fast_path::flush_fast_path(self);
        let screen = self.parser.screen();
        let (is_alternate, at_home) =
            (screen.alternate_screen(), screen.cursor_position() == (0, 0));
        match event {
            ScanEvent::Reset => {
                self.record_exited_screen();
                self.move_screen_to_history();
            }
            ScanEvent::EraseAll | ScanEvent::LeaveAlternateScreen if is_alternate => {
                self.record_exited_screen()
            }
            ScanEvent::EraseAll => self.move_screen_to_history(),
            ScanEvent::EraseBelow if at_home && !is_alternate => self.move_screen_to_history(),
            ScanEvent::EnterAlternateScreen => {
                self.hidden_primary_screen = self.read_primary_screen()
            }
            ScanEvent::SaveCursor => return self.parser.process(b"s\x1b7"),
            ScanEvent::RestoreCursor => return self.parser.process(b"u\x1b8"),
            ScanEvent::EraseBelow | ScanEvent::LeaveAlternateScreen => {}
        }
        self.parser.process(&[last]);
    }
}

const MAX_ECHO_BYTES: usize = 16;

#[cfg(test)]
mod tests;

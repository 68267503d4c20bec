//! The emulator's callbacks: terminal queries, status reports and rows that scroll off the screen.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use orca_protocol::methods::pane::{PaneEventKind, SignalState};
use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};
use vt100::{Callbacks, Screen};

use super::history::History;

#[derive(Default)]
pub struct EmulatorCallbacks {
    pub history: History,
    /// Replies to queries. They are sent in one write, because a split reply can miss the program's
    /// deadline.
    pub replies: Vec<u8>,
    pub status_reports: Vec<PaneEventKind>,
    /// The number of upcoming scrolled rows to skip, because they are already in `history`.
    pub rows_to_skip: usize,
    row: String,
}

impl Callbacks for EmulatorCallbacks {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        first: Option<u8>,
        second: Option<u8>,
        parameters: &[&[u16]],
        last: char,
    ) {
        let parameter = parameters.first().and_then(|parts| parts.first()).copied().unwrap_or(0);
        let reply = match (first, second, parameter, last) {
            // ConPTY starts no program until it has this reply.
            (None, None, 6, 'n') => {
                let (row, column) = screen.cursor_position();
                format!("\x1b[{};{}R", row + 1, (column + 1).min(screen.size().1.get()))
            }
            (None, None, 5, 'n') => "\x1b[0n".to_owned(),
            (None, None, 0, 'c') => "\x1b[?62;22c".to_owned(),
            (Some(b'>'), None, 0, 'c') => "\x1b[>1;10;0c".to_owned(),
            (Some(b'>'), None, 0, 'q') => format!("\x1bP>|orca {}\x1b\\", crate::VERSION),
            (Some(b'?'), Some(b'$'), mode, 'p') => format!("\x1b[?{mode};0$y"),
            _ => return,
        };
        self.replies.extend(reply.as_bytes());
    }

    fn unhandled_osc(&mut self, _: &mut Screen, parameters: &[&[u8]]) {
        match parameters {
            [b"10", b"?"] => self.replies.extend(b"\x1b]10;rgb:d0d0/d0d0/d0d0\x1b\\"),
            [b"11", b"?"] => self.replies.extend(b"\x1b]11;rgb:0000/0000/0000\x1b\\"),
            // Claude Code and Pi report their state only to a terminal that echoes this.
            [b"7501", b"?"] => self.replies.extend(b"\x1b]7501;?\x1b\\"),
            [b"7501", report, ..] => {
                self.status_reports.extend(parse_status_report(&String::from_utf8_lossy(report)))
            }
            _ => {}
        }
    }

    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if alternate_screen {
            return;
        }
        if self.rows_to_skip > 0 {
            return self.rows_to_skip -= 1;
        }
        let mut state = BasicFormattedCaptureState::new();
        self.row.clear();
        let _ = row.write_formatted_basic(&mut self.row, &mut state);
        self.history.partial_line.extend(basic_formatted_to_plain(&self.row));
        // vt100 reveals that a row did not wrap only by starting the next write with a line break.
        let mut next = FirstWrite::default();
        let _ = row.write_formatted_basic(&mut next, &mut state);
        self.history.end_row(!next.is_line_break);
    }
}

/// Parses `state=S:app=A[:id=I][:kind=K][:msg=BASE64]`.
fn parse_status_report(report: &str) -> Option<PaneEventKind> {
    let field =
        |name: &str| report.split(':').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let message =
        field("msg").and_then(|text| STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok());
    let message = message.map(|bytes| {
        String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_DETAIL_BYTES)]).into_owned()
    });
    let is_short = |word: &&str| word.len() <= MAX_NAME_BYTES;
    let detail = message.or(field("kind").filter(is_short).map(str::to_owned));
    let part = field("id").map(|id| id[..id.floor_char_boundary(MAX_NAME_BYTES)].to_owned());
    Some(PaneEventKind::StatusReport {
        state: SignalState::from(field("state").filter(is_short)?),
        part,
        detail,
    })
}

/// Inspects the first write, then aborts the formatting.
#[derive(Default)]
struct FirstWrite {
    is_line_break: bool,
}

impl fmt::Write for FirstWrite {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.is_line_break = text == "\n";
        Err(fmt::Error)
    }
}

const MAX_NAME_BYTES: usize = 128;
const MAX_DETAIL_BYTES: usize = 1024;

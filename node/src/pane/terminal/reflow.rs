//! Resizing. The emulator would truncate rows at the new width, so the primary screen is written
//! again, which preserves its lines' text, colours and numbers.

use std::mem::swap;
use std::num::NonZeroU16;

use vt100::Parser;

use super::{Emulator, EmulatorCallbacks};

pub(super) fn resize(emulator: &mut Emulator, rows: NonZeroU16, columns: NonZeroU16) {
    let screen = emulator.parser.screen();
    let (is_alternate, attributes) = (screen.alternate_screen(), screen.attributes_formatted());
    write_with_temporary_parser(emulator, |parser| {
        parser.process(b"\x1b[?47l");
        reflow(parser, rows, columns);
    });
    emulator.hidden_primary_screen = emulator.read_primary_screen();
    // Leaving the alternate screen restores the saved cursor.
    let restore = if is_alternate { "\x1b7\x1b[?47h" } else { "" };
    write_with_temporary_parser(emulator, |parser| {
        parser.process(format!("{restore}{attributes}").as_bytes())
    });
}

/// Runs `write` on a temporary parser, because the main one may be inside an escape sequence.
fn write_with_temporary_parser(
    emulator: &mut Emulator,
    write: impl FnOnce(&mut Parser<EmulatorCallbacks>),
) {
    let exchange = |one: &mut Parser<EmulatorCallbacks>, other: &mut Parser<EmulatorCallbacks>| {
        swap(one.screen_mut(), other.screen_mut());
        swap(one.callbacks_mut(), other.callbacks_mut());
    };
    let min_size = NonZeroU16::MIN;
    let mut temporary =
        Parser::new_with_callbacks(min_size, min_size, 0, EmulatorCallbacks::default());
    exchange(&mut emulator.parser, &mut temporary);
    write(&mut temporary);
    exchange(&mut emulator.parser, &mut temporary);
}

fn reflow(parser: &mut Parser<EmulatorCallbacks>, rows: NonZeroU16, columns: NonZeroU16) {
    let screen = parser.screen();
    let (row, column) = screen.cursor_position();
    let cursor_line = (0..row).filter(|row| !screen.row_wrapped(*row)).count();
    let on_first_row = row == 0 || !screen.row_wrapped(row - 1);
    let contents = screen.contents_formatted_basic();
    let mut lines: Vec<&str> = contents.split('\n').collect();
    let used = lines.iter().rposition(|line| !line.is_empty()).unwrap_or(0);
    lines.truncate(used.max(cursor_line) + 1);

    parser.process(b"\x1b[m\x1b[r\x1b[H\x1b[2J");
    parser.screen_mut().set_size(rows, columns);
    parser.process(format!("\x1b[H{}", lines.join("\r\n")).as_bytes());

    let screen = parser.screen();
    let (last_row, mut new_column) = screen.cursor_position();
    let line_ends = (0..last_row).rev().filter(|row| !screen.row_wrapped(*row));
    let below = (lines.len() - 1).saturating_sub(cursor_line);
    let new_row = std::iter::once(last_row).chain(line_ends).nth(below).unwrap_or(0);
    if below > 0 || (on_first_row && column < columns.get()) {
        new_column = column;
    }
    if (new_row, new_column) != screen.cursor_position() {
        parser.process(format!("\x1b[{};{}H", new_row + 1, new_column + 1).as_bytes());
    }
}

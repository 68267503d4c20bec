//! Text tables.

use std::fmt::Display;
use std::io::{self, IsTerminal};

use textwrap::core::display_width;

/// Formats a table with columns as wide as their widest cell. On a terminal, cells wrap to fit its
/// width.
pub fn format_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let columns = io::stdout().is_terminal().then(|| crossterm::terminal::size().ok()).flatten();
    let max_width = columns
        .filter(|(columns, _)| *columns > 0)
        .map_or(usize::MAX, |(columns, _)| columns.into());
    format_columns(
        &[header.map(str::to_owned)].into_iter().chain(rows).collect::<Vec<_>>(),
        max_width,
    )
}

/// Returns the first line of `text`, truncated to `MAX_CELL_CHARS`.
pub fn first_line(text: &str) -> String {
    let text = text.trim();
    let line: String = text.chars().take_while(|c| *c != '\n').take(MAX_CELL_CHARS).collect();
    if line.len() < text.len() { line + "…" } else { line }
}

/// Returns the footer of a listing that has another page.
pub fn format_cursor_footer(cursor: Option<&impl Display>) -> String {
    cursor.map(|cursor| format!("\nOlder: --cursor {cursor}")).unwrap_or_default()
}

fn format_columns<const N: usize>(rows: &[[String; N]], max_width: usize) -> String {
    let widest =
        |column: usize| rows.iter().flat_map(|row| row[column].lines()).map(display_width).max();
    let mut widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    // Shrink the last columns first: they hold free text, and ids should not wrap.
    let excess = |widths: &[usize; N]| {
        (widths.iter().sum::<usize>() + COLUMN_GAP * (N - 1)).saturating_sub(max_width)
    };
    for min_width in [HANDLE_COLUMNS, ID_COLUMNS] {
        for column in (0..N).rev() {
            widths[column] -= excess(&widths).min(widths[column].saturating_sub(min_width));
        }
    }
    if excess(&widths) > 0 {
        return format_paragraphs(rows, max_width);
    }
    let mut lines = Vec::new();
    for row in rows {
        let wrap = |(cell, width)| {
            textwrap::wrap(
                cell,
                textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation),
            )
        };
        let cells: Vec<_> = row.iter().map(String::as_str).zip(widths).map(wrap).collect();
        for depth in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let padded = cells.iter().zip(widths).map(|(cell, width)| {
                let text = cell.get(depth).map_or("", |text| text);
                format!(
                    "{text}{}",
                    " ".repeat((width + COLUMN_GAP).saturating_sub(display_width(text)))
                )
            });
            lines.push(padded.collect::<String>().trim_end().to_owned());
        }
    }
    lines.join("\n")
}

/// Formats each row as a paragraph, for a terminal that is too narrow for columns.
fn format_paragraphs<const N: usize>(rows: &[[String; N]], max_width: usize) -> String {
    let paragraph = |row: &[String; N]| {
        let fields = rows[0].iter().zip(row).filter(|(_, cell)| !cell.is_empty());
        fields
            .map(|(header, cell)| textwrap::fill(format!("{header} {cell}").trim(), max_width))
            .collect::<Vec<_>>()
            .join("\n")
    };
    rows[1..].iter().map(paragraph).collect::<Vec<_>>().join("\n\n")
}

const MAX_CELL_CHARS: usize = 50;
const COLUMN_GAP: usize = 2;
/// The width of a terminal handle. `ID_COLUMNS` is the width of any other id.
const HANDLE_COLUMNS: usize = 41;
const ID_COLUMNS: usize = 18;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_any_width_and_loses_nothing() {
        let rows = [
            ["ID", "WHAT"],
            ["task_0123456789ab", "修正 the parser, and then add a test for each case"],
        ];
        let rows = rows.map(|row| row.map(str::to_owned));
        let characters = |text: &str| {
            let mut characters: Vec<char> = text.chars().filter(|c| !c.is_whitespace()).collect();
            characters.sort_unstable();
            characters
        };
        let unwrapped = format_columns(&rows, usize::MAX);
        assert_eq!(unwrapped.lines().count(), 2);
        for max_width in 6..80 {
            let text = format_columns(&rows, max_width);
            assert!(text.lines().all(|line| display_width(line) <= max_width), "{text}");
            assert_eq!(characters(&text), characters(&unwrapped));
            assert!(max_width < 17 || text.contains("task_0123456789ab"), "{text}");
        }
    }
}

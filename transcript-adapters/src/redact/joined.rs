//! A text with the line breaks or escape sequences inside its words removed.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

pub(super) struct Joined {
    pub(super) text: String,
    /// Where each piece starts, here and in the original.
    pieces: Vec<(usize, usize)>,
}

impl Joined {
    /// `gaps` are in order.
    pub(super) fn new(original: &str, gaps: impl Iterator<Item = Range<usize>>) -> Self {
        let (mut text, mut pieces) = (String::with_capacity(original.len()), vec![(0, 0)]);
        let mut copied = 0;
        for gap in gaps {
            text.push_str(&original[copied..gap.start]);
            copied = gap.end;
            pieces.push((text.len(), copied));
        }
        text.push_str(&original[copied..]);
        Self { text, pieces }
    }

    /// Removes colour sequences, or returns `None` if there are none. grep inserts them around a
    /// match, even inside a key or a path.
    pub(super) fn strip_colours(original: &str) -> Option<Self> {
        memchr::memchr(0x1b, original.as_bytes())?;
        Some(Self::new(original, COLOUR.find_iter(original.as_bytes()).map(|found| found.range())))
    }

    pub(super) fn to_original_range(&self, range: Range<usize>) -> Range<usize> {
        let locate = |at: usize| {
            let piece = self.pieces.partition_point(|(start, _)| *start <= at) - 1;
            let (start, original_start) = self.pieces[piece];
            original_start + at - start
        };
        locate(range.start)..locate(range.end - 1) + 1
    }
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = RegexBuilder::new(r"\x1b\[[0-9;:]*[mK]").unicode(false).build();
    pattern.expect("the pattern is constant and tested")
});

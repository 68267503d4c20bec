//! The entries in one line of a file, even a torn one.

use crate::decode::{DecodeStatus, Entry, Format, LookBehind};
use crate::line::{is_escaped, text, trim};

/// The result of decoding one line.
#[derive(Default)]
pub(crate) struct Decoded {
    pub(crate) entries: Vec<Entry>,
    pub(crate) is_known: bool,
    pub(crate) is_unknown: bool,
    pub(crate) is_malformed: bool,
}

impl Decoded {
    pub(crate) fn from_line(format: Format, line: &[u8], look_behind: &LookBehind<'_>) -> Self {
        let mut decoded = Self::default();
        let line = text(trim(line));
        if !line.is_empty() && !decoded.try_decode(format, &line, look_behind) {
            decoded.recover_records(format, &line, look_behind);
        }
        decoded.split_long_entries();
        decoded
    }

    fn try_decode(&mut self, format: Format, record: &str, look_behind: &LookBehind<'_>) -> bool {
        match format.decode(record, look_behind, &mut self.entries) {
            Ok(DecodeStatus::Known) => self.is_known = true,
            Ok(DecodeStatus::Unknown) => self.is_unknown = true,
            Err(_) => return false,
        }
        true
    }

    /// After a crash the next writer appends straight onto a torn record, or onto a run of NULs, so
    /// a broken line may still begin or end with a whole record.
    fn recover_records(&mut self, format: Format, line: &str, look_behind: &LookBehind<'_>) {
        let (torn, last) = line.split_at(find_last_object_start(line).unwrap_or(line.len()));
        let whole_before = self.try_decode(format, torn.trim_end_matches('\0'), look_behind);
        let whole_after = self.try_decode(format, last, look_behind);
        self.is_malformed = !(whole_before && whole_after) || line.contains('\0');
        // An object from inside a torn record is no record at all.
        self.is_unknown &= !self.is_malformed;
    }

    /// A message must fit a page, and no block may be dropped.
    fn split_long_entries(&mut self) {
        if self.entries.iter().all(|entry| entry.blocks.len() <= BLOCKS_PER_MESSAGE) {
            return;
        }
        for Entry { role, blocks, timestamp } in std::mem::take(&mut self.entries) {
            let pieces = blocks.chunks(BLOCKS_PER_MESSAGE);
            self.entries.extend(pieces.map(|blocks| Entry {
                role: role.clone(),
                blocks: blocks.to_vec(),
                timestamp,
            }));
        }
    }
}

/// Returns the start offset of the JSON object that ends `line`.
fn find_last_object_start(line: &str) -> Option<usize> {
    let bytes = line.strip_suffix('}')?.as_bytes();
    let (mut depth, mut in_string) = (1_usize, false);
    for (at, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' if !is_escaped(bytes, at) => in_string = !in_string,
            b'}' if !in_string => depth += 1,
            b'{' if !in_string && depth == 1 => return Some(at),
            b'{' if !in_string => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Eight blocks of 8,000 characters at JSON's worst, six bytes each, are 384 KB.
const BLOCKS_PER_MESSAGE: usize = 8;

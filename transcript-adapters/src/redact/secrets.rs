//! The patterns of secrets.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::joined::Joined;
use super::paths::skip_wrap;

/// The prefix of an invite code.
pub const INVITE_PREFIX: &str = "orca_invite_";

pub(super) type Found = Vec<(Range<usize>, &'static str)>;

/// Returns the range of each secret in `text`, with the label that replaces it.
pub(super) fn find(text: &[u8]) -> Found {
    let (mut found, mut at) = (Found::new(), 0);
    while let Some(matched) = PATTERNS.find_at(text, at) {
        let secret = matched.as_bytes();
        let inside_word = text[..matched.start()].last().is_some_and(u8::is_ascii_alphabetic);
        let (range, label) = match secret {
            [b'-', ..] => (find_key_range(text, at, matched.range()), "[private key redacted]"),
            [b's', b'k', b'-', ..] if is_prose(secret, inside_word) => (None, ""),
            [b's', b'k', b'-', ..] if is_name(&text[..matched.start()], secret) => (None, ""),
            [b'A', _, b'I', b'A', ..] if is_in_capitals(text, matched.range()) => (None, ""),
            _ if secret.starts_with(b"dcap_") => {
                (Some(matched.range()), "[dispatch capability redacted]")
            }
            _ if secret.starts_with(INVITE_PREFIX.as_bytes()) => {
                (Some(matched.range()), "[invite code redacted]")
            }
            _ => (Some(matched.range()), "[API key redacted]"),
        };
        at = range.as_ref().map_or(matched.end(), |range| range.end);
        found.extend(range.map(|range| (range, label)));
    }
    found
}

/// Like [`find`], on a screen whose program breaks long words over lines itself.
pub(super) fn find_wrapped(text: &str, columns: usize) -> Found {
    let (screen, mut next_line) = (text.as_bytes(), 0);
    let breaks = memchr::memchr_iter(b'\n', screen).filter_map(|newline| {
        let line = &screen[std::mem::replace(&mut next_line, newline + 1)..newline];
        let resumed = skip_wrap(screen, newline);
        let word = &screen[resumed..]
            [..screen[resumed..].iter().take_while(|byte| is_token_byte(byte)).count()];
        // Joined to the line before, `sk-` could pass for the end of a word.
        let cut_mid_word =
            line.last().is_some_and(is_token_byte) && !word.is_empty() && !word.starts_with(b"sk-");
        let is_readable = is_prose(word, true) || is_identifier(word);
        (cut_mid_word && (!is_readable || fills_one_row(line, columns))).then_some(newline..resumed)
    });
    let joined = Joined::new(text, breaks);
    let found = find(joined.text.as_bytes()).into_iter();
    found.map(|(range, label)| (joined.to_original_range(range), label)).collect()
}

/// Returns true if the program probably wrapped `line` itself. The terminal wrapped any longer
/// line.
fn fills_one_row(line: &[u8], columns: usize) -> bool {
    line.len() + MARGIN_COLUMNS >= columns
        && String::from_utf8_lossy(line).chars().count() <= columns
}

/// `LIKE_THIS` or `like_this`. Keys with underscores mix the cases.
fn is_identifier(word: &[u8]) -> bool {
    word.contains(&b'_')
        && !(word.iter().any(u8::is_ascii_lowercase) && word.iter().any(u8::is_ascii_uppercase))
}

/// "task-management-and-so-on" is no key. Every key has a run longer than any word.
fn is_prose(text: &[u8], may_have_capitals: bool) -> bool {
    let is_word = |part: &[u8]| {
        part.len() < RUN_BYTES && (may_have_capitals || part.iter().all(u8::is_ascii_lowercase))
    };
    text.split(|byte| *byte == b'-').all(is_word)
}

/// `task-list_of_open_items` or `disk-usageReportGenerator`: the `sk` ends a word, and not an escape
/// such as `\u003e`, and the rest lacks the even mix of cases that a random key has.
fn is_name(before: &[u8], matched: &[u8]) -> bool {
    let ends_a_word = match before {
        [.., b'0'..=b'9' | b'\\', _] => false,
        _ => before.last().is_some_and(|letter| b"aeiou".contains(letter)),
    };
    let is_rare = |case: fn(&u8) -> bool| {
        matched.iter().filter(|byte| case(byte)).count() * 5 < matched.len()
    };
    ends_a_word && (is_rare(u8::is_ascii_uppercase) || is_rare(u8::is_ascii_lowercase))
}

/// `SOUTHEASTASIAPACIFICREGIONNAMES`: the shape of an AWS key, but part of a longer run of capitals.
fn is_in_capitals(text: &[u8], matched: Range<usize>) -> bool {
    let neighbours = [text[..matched.start].last(), text.get(matched.end)];
    text[matched].iter().all(u8::is_ascii_uppercase)
        && neighbours.into_iter().flatten().any(u8::is_ascii_uppercase)
}

/// Returns the range of the key that a BEGIN or END line belongs to. Tools print partial keys, or
/// prefix each line with a number, a file name or `-`, so the key extends as far as its base64
/// runs.
fn find_key_range(text: &[u8], floor: usize, fence: Range<usize>) -> Option<Range<usize>> {
    if !text[fence.start..].starts_with(b"-----BEGIN") {
        let length = measure_base64_extent(text[floor..fence.start].iter().rev());
        return (length > 0).then(|| fence.start - length..fence.end);
    }
    let end = fence.end + measure_base64_extent(text[fence.end..].iter());
    let closing = PATTERNS
        .find(&text[end..text.len().min(end + 2 * KEY_GAP_BYTES)])
        .filter(|found| found.as_bytes().starts_with(b"-----END"));
    Some(fence.start..closing.map_or(end, |closing| end + closing.end()))
        .filter(|key| key.end > fence.end)
}

/// Returns the length of `bytes` up to the last long base64 run within `KEY_GAP_BYTES` of the
/// previous one.
fn measure_base64_extent<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    let (mut reached, mut run) = (0, 0);
    for (index, byte) in bytes.enumerate() {
        run = if byte.is_ascii_alphanumeric() || b"+/=".contains(byte) { run + 1 } else { 0 };
        match run {
            KEY_RUN_BYTES.. => reached = index + 1,
            0 if index - reached > KEY_GAP_BYTES => break,
            _ => {}
        }
    }
    reached
}

fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
}

const RUN_BYTES: usize = 16;
const MARGIN_COLUMNS: usize = 10;
const KEY_RUN_BYTES: usize = 28;
/// Room for an encrypted key's headers, or for a path before each line.
const KEY_GAP_BYTES: usize = 160;

/// No pattern requires a word boundary: in quoted JSON a key follows the `n` of `\n`.
static PATTERNS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"dcap_[\w-]{20,}",
        &format!(r"{INVITE_PREFIX}[\w-]{{20,}}"),
        r"sk-[\w-]{20,}",
        r"[sr]k_live_[A-Za-z0-9]{16,}",
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"xox[abeprs]-[A-Za-z0-9-]{16,}",
        r"A[KS]IA[A-Z0-9]{16}",
        r"AIza[\w-]{35,}",
        r"(?:npm_|hf_|xai-|gsk_)[A-Za-z0-9]{34,}",
        r"-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
    ];
    RegexBuilder::new(&patterns.join("|"))
        .unicode(false)
        .build()
        .expect("the shapes are constant and tested")
});

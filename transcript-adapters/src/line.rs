//! Sanitizes one line of a file for the JSON parser.

use std::borrow::Cow;

pub(crate) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// The line as JSON text that serde_json accepts: invalid UTF-8 and lone surrogates become U+FFFD.
pub fn text(line: &[u8]) -> Cow<'_, str> {
    // The strict check is many times faster than the lossy one, and nearly always passes.
    let mut text = simdutf8::basic::from_utf8(line)
        .map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    for at in find_lone_surrogates(text.as_bytes()) {
        text.to_mut().replace_range(at..at + 6, r"\ufffd");
    }
    text
}

/// Returns the offsets of unpaired `\uD800` to `\uDFFF` escapes. JavaScript writes these when it
/// truncates a string inside a character.
fn find_lone_surrogates(json: &[u8]) -> Vec<usize> {
    static ESCAPE: std::sync::LazyLock<memchr::memmem::Finder<'_>> =
        std::sync::LazyLock::new(|| memchr::memmem::Finder::new(br"\u"));
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut lone = Vec::new();
    let mut paired = None;
    for at in ESCAPE.find_iter(json) {
        match unit(at) {
            Some(0xD800..=0xDFFF) if is_escaped(json, at) || paired == Some(at) => {}
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => {
                paired = Some(at + 6)
            }
            Some(0xD800..=0xDFFF) => lone.push(at),
            _ => {}
        }
    }
    lone
}

pub(crate) fn is_escaped(json: &[u8], at: usize) -> bool {
    json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

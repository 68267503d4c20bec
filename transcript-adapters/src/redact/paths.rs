//! Finds a private path however it is spelled: with either slash, escaped, percent-encoded, as a
//! URL, relative to the home directory, or wrapped over the lines of a terminal.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem::Finder;

/// Runs of path components, each written with `/` and starting with it.
#[derive(Clone, Debug, Default)]
pub(super) struct PrivatePaths {
    runs: Vec<String>,
    file_names: Vec<String>,
}

impl PrivatePaths {
    pub(super) fn add(&mut self, transcript: &Path, working_directory: &Path) {
        let (file, working_directory) = (components(transcript), components(working_directory));
        let Some((name, directory)) = file.split_last() else { return };
        let contains_working_directory = directory.len() <= working_directory.len()
            && directory.iter().zip(&working_directory).all(|(a, b)| a == b);
        let private = if contains_working_directory { &file[..] } else { directory };
        self.add_run(private);
        // The suffix that follows `~`, `$HOME` or `$CODEX_HOME`.
        if let Some(store) =
            private.iter().rposition(|part| part == "projects" || part == "sessions")
            && store + 1 < private.len()
        {
            self.add_run(&private[store..]);
        }
        // Claude Code names its temporary directories with the same slug of the work directory.
        if let Some(slug) =
            directory.last().filter(|slug| slug.starts_with('-') || slug.contains("--"))
            && slug.len() > 2
            && !contains_working_directory
        {
            self.add_run(std::slice::from_ref(slug));
        }
        if name.len() >= UNIQUE_NAME_CHARS
            && name.contains(".jsonl")
            && !self.file_names.contains(name)
        {
            self.file_names.push(name.clone());
        }
    }

    fn add_run(&mut self, parts: &[String]) {
        let run: String = parts.iter().flat_map(|part| ["/", part]).collect();
        if !run.is_empty() && !self.runs.contains(&run) {
            self.runs.push(run);
        }
    }

    /// A fast filter: returns false if no private run can start at `text`. Source code has many
    /// slashes.
    fn may_start(&self, text: &[u8]) -> bool {
        match text {
            [first, second, ..]
                if first.is_ascii_alphanumeric() && second.is_ascii_alphanumeric() =>
            {
                let starts = |run: &String| {
                    run.as_bytes()[1..]
                        .iter()
                        .zip([first, second])
                        .all(|(a, b)| a.eq_ignore_ascii_case(b))
                };
                self.runs.iter().any(starts)
            }
            _ => true,
        }
    }

    /// Reports each whole path in `text` that passes through a private run.
    pub(super) fn find(&self, text: &str, mut found: impl FnMut(Range<usize>)) {
        let bytes = text.as_bytes();
        let (mut done, mut tried) = (0, 0);
        for at in memchr::memchr3_iter(b'/', b'\\', b'%', bytes) {
            // A run of separators is tried once, from its first.
            if at < done.max(tried) {
                continue;
            }
            let Some(after) = match_separator(bytes, at) else { continue };
            tried = after;
            // A path from the home directory has no separator before its first name.
            let follows = |first: &str| bytes[..at].ends_with(first.as_bytes());
            if !DEFAULT_DIRECTORIES.iter().any(|(first, _)| follows(first))
                && !self.may_start(&bytes[after..])
            {
                continue;
            }
            let own = self.runs.iter().filter_map(|run| match_run(bytes, after, &run[1..]));
            let own = own.filter(|end| !continues_name(bytes, *end));
            let default_match = DEFAULT_DIRECTORIES.iter().filter_map(|(first, rest)| {
                let start = if follows(first) {
                    after
                } else {
                    match_run(bytes, match_run(bytes, after, first)?, "/")?
                };
                match_run(bytes, start, rest)
            });
            let default_match =
                default_match.filter(|end| continues_name(bytes, skip_wrap(bytes, *end)));
            if let Some(end) = own.chain(default_match).max() {
                let backslashes = bytes[at] == b'\\' && bytes.get(after - 1) != Some(&b'/');
                let start = find_path_start(text, done..at, backslashes);
                done = find_path_end(text, end, backslashes);
                found(start..done);
            }
        }
        let may_name_a_file = !self.file_names.is_empty() && EXTENSION.find(bytes).is_some();
        for name in self.file_names.iter().filter(|_| may_name_a_file) {
            text.match_indices(name.as_str()).for_each(|(at, name)| found(at..at + name.len()));
        }
    }
}

/// Split on both slashes whatever this system uses, and without a drive.
fn components(path: &Path) -> Vec<String> {
    let path = path.to_string_lossy();
    let parts =
        path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "?") && !part.ends_with(':'));
    parts.map(str::to_owned).collect()
}

/// Matches `run` at `at` in any encoding, and returns the end offset.
fn match_run(text: &[u8], mut at: usize, run: &str) -> Option<usize> {
    for expected in run.chars() {
        at = match_character(text, at, expected).or_else(|| {
            let resumed = skip_wrap(text, at);
            match resumed > at {
                // A line wrap at a space removes the space.
                true if expected == ' ' => Some(resumed),
                true => match_character(text, resumed, expected),
                false => None,
            }
        })?;
    }
    Some(at)
}

fn match_character(text: &[u8], at: usize, expected: char) -> Option<usize> {
    if expected == '/' {
        return match_separator(text, at);
    }
    let first = *text.get(at)?;
    if expected.is_ascii() && first.eq_ignore_ascii_case(&(expected as u8)) {
        // `%` can be literal or encoded as `%25`.
        return Some(if expected == '%' && text[at..].starts_with(b"%25") {
            at + 3
        } else {
            at + 1
        });
    }
    let mut utf8 = [0; 4];
    let utf8 = expected.encode_utf8(&mut utf8).as_bytes();
    match first {
        b'%' => utf8.iter().try_fold(at, |at, byte| match_hex(text, at, b"%", 2, u32::from(*byte))),
        b'\\' => {
            let escaped = skip_while(text, at, |byte| byte == b'\\');
            if !expected.is_ascii_alphanumeric() && text[escaped..].starts_with(utf8) {
                return Some(escaped + utf8.len());
            }
            let units = expected.encode_utf16(&mut [0; 2]).to_vec();
            units.iter().try_fold(at, |at, unit| {
                match_hex(text, skip_while(text, at, |b| b == b'\\'), b"u", 4, u32::from(*unit))
            })
        }
        _ => (!expected.is_ascii() && text[at..].starts_with(utf8)).then_some(at + utf8.len()),
    }
}

/// Matches one or more of `/`, `\`, `%2F` and `%5C`, and returns the end offset.
fn match_separator(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    loop {
        at = match text.get(at) {
            // The backslash of `\u4f60` belongs to the next character.
            Some(b'\\') if at > start && is_unicode_escape(&text[at..]) => break,
            Some(b'/' | b'\\') => at + 1,
            Some(b'%') => {
                match match_hex(text, at, b"%", 2, 0x2F)
                    .or_else(|| match_hex(text, at, b"%", 2, 0x5C))
                {
                    Some(after) => after,
                    None => break,
                }
            }
            _ => break,
        };
    }
    (at > start).then_some(at)
}

fn is_unicode_escape(text: &[u8]) -> bool {
    text.starts_with(br"\u")
        && text.get(2..6).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

fn match_hex(text: &[u8], at: usize, lead: &[u8], digits: usize, expected: u32) -> Option<usize> {
    let found = text.get(at..)?.strip_prefix(lead)?.get(..digits)?;
    (u32::from_str_radix(str::from_utf8(found).ok()?, 16) == Ok(expected))
        .then_some(at + lead.len() + digits)
}

/// Skips a line break and the padding or box drawing around it. Returns `at` if there is none.
pub(super) fn skip_wrap(text: &[u8], at: usize) -> usize {
    let padding = |mut at: usize| loop {
        match text[at..] {
            [b' ' | b'\t' | b'\r', ..] => at += 1,
            // U+2500 to U+25FF: box drawing and blocks.
            [0xE2, 0x94..=0x97, _, ..] => at += 3,
            _ => return at,
        }
    };
    match padding(at) {
        end if text.get(end) == Some(&b'\n') => padding(end + 1),
        _ => at,
    }
}

fn skip_while(text: &[u8], at: usize, over: impl Fn(u8) -> bool) -> usize {
    at + text[at..].iter().take_while(|byte| over(**byte)).count()
}

/// Returns true if the name continues at `at`, so that the match was only a prefix of it.
fn continues_name(text: &[u8], at: usize) -> bool {
    text.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

/// Scans backwards from the end of `before` over the path's directories, drive and scheme.
fn find_path_start(text: &str, before: Range<usize>, backslashes: bool) -> usize {
    let lead = &text[before.clone()];
    let mut rest = lead;
    while let Some(c) = rest.chars().next_back() {
        let shorter = &rest[..rest.len() - c.len_utf8()];
        let before_drive = shorter.strip_suffix(|c: char| c.is_ascii_alphabetic());
        let is_drive = before_drive.is_some_and(|prefix| !prefix.ends_with(char::is_alphanumeric));
        let belongs = match c {
            ':' => is_drive || shorter.ends_with("file"),
            '\\' => backslashes || text[before.start + rest.len()..].starts_with(['/', '\\']),
            // The letter of an escaped line break.
            'n' | 'r' | 't' if !backslashes && shorter.ends_with('\\') => false,
            c => c.is_ascii() && (is_path_byte(c as u8) || matches!(c, '~' | '$')),
        };
        if !belongs {
            break;
        }
        rest = shorter;
    }
    before.start + rest.len()
}

/// Scans forwards from `start` over the remaining path components.
fn find_path_end(text: &str, start: usize, backslashes: bool) -> usize {
    let bytes = text.as_bytes();
    let scan_components = |mut at: usize| loop {
        at = skip_while(bytes, at, |byte| is_path_byte(byte) || (backslashes && byte == b'\\'));
        match skip_while(bytes, at, |byte| byte == b'\\') {
            slash if slash > at && bytes.get(slash) == Some(&b'/') => at = slash,
            _ => return at,
        }
    };
    let mut end = scan_components(start);
    // A path that ends a line without a file extension has probably wrapped. Include the following
    // lines if they complete the file name.
    let mut wrapped = end;
    for _ in 0..MAX_WRAPPED_LINES {
        let resumed = skip_wrap(bytes, wrapped);
        if resumed == wrapped || has_file_extension(&text[start..end]) {
            break;
        }
        wrapped = scan_components(resumed);
        let joined: String = text[start..wrapped].chars().filter(char::is_ascii_graphic).collect();
        // A line that starts with a slash may be an unrelated path.
        let may_be_another = text[resumed..wrapped].starts_with('/')
            && !joined.contains(".jsonl")
            && !joined.contains("/tool-results/");
        if has_file_extension(&joined) && !may_be_another {
            end = wrapped;
            break;
        }
    }
    start + text[start..end].trim_end_matches(['.', '\\']).len()
}

fn has_file_extension(path: &str) -> bool {
    [".jsonl", ".zst", ".txt", ".output"]
        .iter()
        .any(|ending| path.trim_end_matches('.').ends_with(ending))
}

fn is_path_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'/' | b'.' | b'-' | b'_' | b'%')
}

static EXTENSION: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(".jsonl"));
/// Hidden for every worker, bound or not: other sessions' paths are as private as its own.
const DEFAULT_DIRECTORIES: [(&str, &str); 6] = [
    (".claude", "projects/"),
    (".openclaude", "projects/"),
    (".codex", "sessions/"),
    (".codex", "archived_sessions/"),
    (".pi", "agent/sessions/"),
    (".grok", "sessions/"),
];
/// A file name this long holds a session id, and is no ordinary word.
const UNIQUE_NAME_CHARS: usize = 24;
const MAX_WRAPPED_LINES: usize = 4;

//! Truncates blocks to the size that a page allows.

use orca_protocol::limits::{BLOCK_CHARS, PROSE_CHARS};
use orca_protocol::message::{Block, Role};
use serde_json::Value;

/// Clips `block`. Returns true if that removed anything.
pub(crate) fn clip(block: &mut Block, role: &Role) -> bool {
    match block {
        Block::Text { text } if matches!(role, Role::User | Role::Assistant) => {
            clip_text(text, PROSE_CHARS)
        }
        Block::Text { text } | Block::ToolResult { output: text, .. } => {
            clip_text(text, BLOCK_CHARS)
        }
        Block::ImageRef { url } => url.as_mut().is_some_and(|url| clip_text(url, BLOCK_CHARS)),
        Block::ToolCall { input, .. } => clip_input(input),
        Block::Unknown => false,
    }
}

pub(crate) fn clip_text(text: &mut String, chars: usize) -> bool {
    if text.len() <= chars {
        return false;
    }
    let mut rest = text.chars();
    rest.nth(chars.saturating_sub(1));
    if rest.as_str().is_empty() {
        return false;
    }
    text.truncate(text.len() - rest.as_str().len());
    text.push('\n');
    text.push_str(TRUNCATION_MARKER);
    true
}

/// Keeps the input's structure and its short values, such as a file path, and divides the remaining
/// budget evenly among the long values.
fn clip_input(input: &mut Value) -> bool {
    let mut budget =
        Budget { values: MAX_INPUT_VALUES, key_chars: BLOCK_CHARS / 2, lengths: Vec::new() };
    let pruned = budget.prune(input, MAX_INPUT_DEPTH);
    let mut available_bytes = BLOCK_CHARS / 2 + budget.key_chars;
    budget.lengths.sort_unstable();
    for (index, length) in budget.lengths.iter().enumerate() {
        let share = available_bytes / (budget.lengths.len() - index);
        if *length > share {
            visit_strings(input, &mut |text| _ = clip_text(text, share));
            return true;
        }
        available_bytes -= length;
    }
    pruned
}

struct Budget {
    values: usize,
    key_chars: usize,
    /// The lengths of the retained strings.
    lengths: Vec<usize>,
}

impl Budget {
    fn prune(&mut self, value: &mut Value, depth: usize) -> bool {
        let mut pruned = false;
        match value {
            Value::String(text) => self.lengths.push(text.chars().count()),
            Value::Array(_) | Value::Object(_) if depth == 0 => {
                *value = TRUNCATION_MARKER.into();
                return true;
            }
            Value::Array(items) => {
                let count = items.len();
                items.retain_mut(|item| {
                    let kept = self.try_reserve(0);
                    pruned |= kept && self.prune(item, depth - 1);
                    kept
                });
                if items.len() < count {
                    items.push(TRUNCATION_MARKER.into());
                    return true;
                }
            }
            Value::Object(fields) => {
                let count = fields.len();
                fields.retain(|key, _| self.try_reserve(key.chars().count()));
                for field in fields.values_mut() {
                    pruned |= self.prune(field, depth - 1);
                }
                if fields.len() < count {
                    fields.insert("…".to_owned(), "truncated".into());
                    return true;
                }
            }
            _ => {}
        }
        pruned
    }

    fn try_reserve(&mut self, key_chars: usize) -> bool {
        let fits = self.values > 0 && key_chars <= self.key_chars;
        if fits {
            self.values -= 1;
            self.key_chars -= key_chars;
        }
        fits
    }
}

fn visit_strings(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) if text != TRUNCATION_MARKER => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_strings(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit_strings(field, visit)),
        _ => {}
    }
}

const TRUNCATION_MARKER: &str = "… (truncated)";
const MAX_INPUT_VALUES: usize = 100;
const MAX_INPUT_DEPTH: usize = 6;

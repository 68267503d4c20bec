//! Removes secrets and transcript paths from text before it leaves a node.

mod joined;
mod paths;
mod secrets;

use std::borrow::Cow;
use std::path::Path;

use serde_json::Value;

use crate::warnings::Warnings;
use joined::Joined;
use paths::PrivatePaths;
pub use secrets::INVITE_PREFIX;

/// By default it removes secrets, and paths in the agents' usual transcript directories.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    paths: PrivatePaths,
}

impl Redactor {
    /// Also redacts `transcript`, and its directory unless that contains `working_directory`.
    pub fn add_private_path(&mut self, transcript: &Path, working_directory: &Path) {
        self.paths.add(transcript, working_directory);
    }

    pub fn redact<'t>(&self, text: &'t str, warnings: &mut Warnings) -> Cow<'t, str> {
        self.replace(text, warnings, None)
    }

    pub fn redact_in_place(&self, text: &mut String, warnings: &mut Warnings) {
        if let Cow::Owned(redacted) = self.redact(text, warnings) {
            *text = redacted;
        }
    }

    pub fn redact_json(&self, value: &mut Value, warnings: &mut Warnings) {
        match value {
            Value::String(text) => self.redact_in_place(text, warnings),
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.redact_json(item, warnings))
            }
            Value::Object(fields) => {
                let mut renamed = Vec::new();
                for (key, field) in fields.iter_mut() {
                    self.redact_json(field, warnings);
                    if let Cow::Owned(redacted) = self.redact(key, warnings) {
                        renamed.push((key.clone(), redacted));
                    }
                }
                for (number, (key, redacted)) in renamed.into_iter().enumerate() {
                    let field = fields.remove(&key).unwrap_or_default();
                    let taken = fields.contains_key(&redacted);
                    fields.insert(
                        if taken { format!("{redacted} {}", number + 1) } else { redacted },
                        field,
                    );
                }
            }
            _ => {}
        }
    }

    /// Redacts terminal lines as one text, since a path or key may wrap. Returns the same number of
    /// lines, or `None` if nothing was redacted.
    pub fn redact_lines(
        &self,
        lines: &[String],
        columns: u16,
        warnings: &mut Warnings,
    ) -> Option<Vec<String>> {
        match self.replace(&lines.join("\n"), warnings, Some(columns)) {
            Cow::Borrowed(_) => None,
            Cow::Owned(text) => Some(text.split('\n').map(str::to_owned).collect()),
        }
    }

    fn replace<'t>(
        &self,
        text: &'t str,
        warnings: &mut Warnings,
        columns: Option<u16>,
    ) -> Cow<'t, str> {
        let mut matches = self.find(text, columns);
        if let Some(plain) = Joined::strip_colours(text) {
            let found = self.find(&plain.text, columns).into_iter();
            matches.extend(found.map(|(range, label)| (plain.to_original_range(range), label)));
        }
        if matches.is_empty() {
            return Cow::Borrowed(text);
        }
        matches.sort_by_key(|(range, _)| range.start);
        let mut redacted = String::with_capacity(text.len());
        let mut done = 0;
        for (range, label) in matches {
            if range.start >= done {
                *(if label == PATH { &mut warnings.paths } else { &mut warnings.secrets }) += 1;
                redacted.push_str(&text[done..range.start]);
                redacted.push_str(label);
            }
            let cut = range.start.max(done)..range.end.max(done);
            done = cut.end;
            if columns.is_some() && text[cut.clone()].contains('\n') {
                redacted.extend(text[cut].matches('\n'));
                // The end of a wrapped secret is a heuristic, so label its last line too.
                redacted.push_str(label);
            }
        }
        redacted.push_str(&text[done..]);
        Cow::Owned(redacted)
    }

    fn find(&self, text: &str, columns: Option<u16>) -> secrets::Found {
        let mut found = match columns {
            Some(columns) => secrets::find_wrapped(text, columns.into()),
            None => secrets::find(text.as_bytes()),
        };
        self.paths.find(text, |range| found.push((range, PATH)));
        found
    }
}

const PATH: &str = "[transcript path removed]";

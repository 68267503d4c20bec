//! Counts what a read skipped or changed, so that a page never looks more complete than it is.

use orca_protocol::limits::{RECORD_BYTES, SCAN_BYTES};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Warnings {
    pub malformed: u64,
    pub unknown: u64,
    pub oversized: u64,
    pub clipped: u64,
    pub secrets: u64,
    pub paths: u64,
    pub scan_limit: bool,
    pub size_limit: bool,
    pub history_missing: bool,
}

impl Warnings {
    /// Returns the warnings for a page.
    pub fn to_messages(&self) -> Vec<String> {
        self.to_messages_with_hint("--message ID gives one whole")
    }

    /// Returns at most one warning of each kind. `unclip_hint` says how to read a clipped message.
    pub fn to_messages_with_hint(&self, unclip_hint: &str) -> Vec<String> {
        let mut messages = Vec::new();
        let mut push_count = |count: u64, noun: &str, rest: &str| match count {
            0 => {}
            1 => messages.push(format!("1 {noun} was {rest}")),
            _ => messages.push(format!("{count} {noun}s were {rest}")),
        };
        push_count(self.malformed, "malformed record", "skipped.");
        push_count(
            self.unknown,
            "record",
            "skipped, wholly or in part, as being of an unknown kind.",
        );
        if self.oversized > 0 {
            let rest = format!("skipped for being over {} MiB.", RECORD_BYTES >> 20);
            push_count(self.oversized, "oversized record", &rest);
        }
        push_count(self.clipped, "message", &format!("clipped; {unclip_hint}."));
        push_count(self.secrets, "secret", "redacted.");
        push_count(self.paths, "transcript path", "removed.");
        if self.scan_limit {
            let limit = SCAN_BYTES >> 20;
            messages.push(format!(
                "The scan limit of {limit} MiB was reached; the cursor goes on from there."
            ));
        }
        if self.size_limit {
            messages
                .push("The page reached its size limit; the rest is on the next one.".to_owned());
        }
        if self.history_missing {
            messages
                .push("The earlier history that this session builds on cannot be read.".to_owned());
        }
        messages
    }
}

impl std::ops::AddAssign for Warnings {
    fn add_assign(&mut self, other: Self) {
        self.malformed += other.malformed;
        self.unknown += other.unknown;
        self.oversized += other.oversized;
        self.clipped += other.clipped;
        self.secrets += other.secrets;
        self.paths += other.paths;
        self.scan_limit |= other.scan_limit;
        self.size_limit |= other.size_limit;
        self.history_missing |= other.history_missing;
    }
}

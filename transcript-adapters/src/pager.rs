//! Bounded pages of messages, in either direction.

use std::ops::ControlFlow;

use orca_protocol::limits::{PAGE_BYTES, SCAN_BYTES};
use orca_protocol::message::{Message, Messages};

use crate::full_read;
use crate::ids::{IdKey, Location};
use crate::redact::Redactor;
use crate::render::Renderer;
use crate::source::{Position, Predecessor, ReadError, Source};
use crate::unclipped::{self, Excerpt, Progress};
use crate::walk::{Step, Walk};
use crate::warnings::Warnings;

pub struct Reader<'a> {
    pub source: Source<'a>,
    pub(crate) renderer: Renderer<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Direction {
    Newer,
    Older,
}

/// A page's messages, oldest first, and its bounds.
#[derive(Debug)]
pub struct Batch {
    pub messages: Messages,
    pub count: u32,
    /// Where an older page would end; absent at the start of the source.
    pub older: Option<Position>,
    /// Where a newer page would start.
    pub newer: Position,
    /// There are more messages in the direction of the read.
    pub limited: bool,
    pub warnings: Warnings,
}

impl<'a> Reader<'a> {
    /// `key` makes the ids. With the same key, a message has the same id on every page.
    pub fn new(source: Source<'a>, redactor: &'a Redactor, key: [u8; 32]) -> Self {
        Self { source, renderer: Renderer { redactor, key: IdKey(key) } }
    }

    /// Returns up to `limit` messages in `direction`, starting at `from` or else at the opposite
    /// end of the source.
    pub fn read_page(
        &mut self,
        from: Option<Position>,
        direction: Direction,
        limit: u32,
    ) -> Result<Batch, ReadError> {
        let mut page = PageBuilder {
            json: Vec::new(),
            limit: limit as usize,
            bytes: 0,
            warnings: Warnings::default(),
        };
        let start = match (from, direction) {
            (Some(position), _) => position,
            (None, Direction::Newer) => self.find_first_position(&mut page.warnings)?,
            (None, Direction::Older) => self.find_last_position()?,
        };
        let mut walk = Walk::new(&mut self.source, start, SCAN_BYTES as u64);
        let (end, limited) = page.fill(&mut walk, start, direction, self.renderer)?;
        let skipped = page.warnings.malformed + page.warnings.unknown;
        if from.is_none() && !limited && !walk.saw_known_record && skipped > 0 {
            return Err(ReadError::Unrecognised);
        }
        let (older, newer) = match direction {
            Direction::Newer => ((from.is_some() && !self.is_first(start)?).then_some(start), end),
            Direction::Older => {
                page.json.reverse();
                (limited.then_some(end), start)
            }
        };
        let messages = json_array(&page.json);
        Ok(Batch {
            messages,
            count: page.json.len() as u32,
            older,
            newer,
            limited,
            warnings: page.warnings,
        })
    }

    /// Returns the next page of the message `id`, or `None` if this source has no such message.
    pub fn read_message(
        &mut self,
        id: &str,
        progress: Progress,
    ) -> Result<Option<Excerpt>, ReadError> {
        unclipped::read_excerpt(self, id, progress)
    }

    /// Visits every message from the oldest on. Ids count from 1, so they do not depend on how the
    /// file is laid out.
    pub fn visit_all(
        &mut self,
        clip: bool,
        visit: impl FnMut(Message) -> ControlFlow<()> + Send,
    ) -> Result<Warnings, ReadError> {
        full_read::visit_all(self, clip, visit)
    }

    pub(crate) fn find_first_position(
        &mut self,
        warnings: &mut Warnings,
    ) -> Result<Position, ReadError> {
        let mut part = 0;
        loop {
            match self.source.open_predecessor(part) {
                Predecessor::Part => part += 1,
                before => {
                    warnings.history_missing |= matches!(before, Predecessor::Missing);
                    return Ok(Position {
                        part,
                        offset: self.source.part(part)?.start,
                        pending: 0,
                    });
                }
            }
        }
    }

    fn is_first(&mut self, position: Position) -> Result<bool, ReadError> {
        let at_start = position.offset == self.source.part(position.part)?.start;
        Ok(at_start && !matches!(self.source.open_predecessor(position.part), Predecessor::Part))
    }

    fn find_last_position(&mut self) -> Result<Position, ReadError> {
        let end = Position { part: 0, offset: self.source.part(0)?.end, pending: 0 };
        let mut walk = Walk::new(&mut self.source, end, 0);
        walk.drop_unfinished_line()?;
        Ok(walk.position())
    }
}

/// A page under construction, in the order of the read.
struct PageBuilder {
    json: Vec<String>,
    limit: usize,
    bytes: usize,
    warnings: Warnings,
}

impl PageBuilder {
    /// Returns the page's end position, and whether more messages follow.
    fn fill(
        &mut self,
        walk: &mut Walk<'_, '_>,
        start: Position,
        direction: Direction,
        renderer: Renderer<'_>,
    ) -> Result<(Position, bool), ReadError> {
        let mut pending = start.pending as usize;
        if pending > 0 && direction == Direction::Newer {
            // Back to the start of the record that the last page ended in.
            walk.backward(&mut Warnings::default())?;
        }
        let mut reached = start;
        loop {
            let full = self.json.len() >= self.limit;
            if full {
                walk.budget = walk.budget.min(PEEK_BYTES);
            }
            let step = match direction {
                Direction::Newer => walk.forward(&mut self.warnings)?,
                Direction::Older => walk.backward(&mut self.warnings)?,
            };
            let record = match step {
                Step::Record(record) => record,
                Step::End => return Ok((walk.position(), false)),
                Step::OutOfBudget => {
                    self.warnings.scan_limit = !full;
                    return Ok((if pending > 0 { reached } else { walk.position() }, true));
                }
            };
            // A record's warnings are counted on the first page that includes one of its messages.
            let (part, end, uncounted) = (walk.part, record.end, self.warnings);
            let (entries, line) = walk.decode(record.clone(), &mut self.warnings)?;
            if pending > 0 {
                self.warnings = uncounted;
            }
            let count = entries.len();
            let split = count.saturating_sub(pending);
            let mut entries: Vec<_> = entries.into_iter().enumerate().collect();
            match direction {
                Direction::Newer if pending > 0 => drop(entries.drain(..split)),
                Direction::Newer => {}
                Direction::Older => {
                    entries.truncate(split);
                    entries.reverse();
                }
            }
            for (taken, (index, entry)) in entries.into_iter().enumerate() {
                let id = || {
                    renderer.key.make_message_id(Location { part, end, index: index as u16 }, line)
                };
                if !self.push(|warnings| renderer.render_clipped(entry, id(), warnings)) {
                    if taken == 0 && pending == 0 {
                        self.warnings =
                            Warnings { size_limit: self.warnings.size_limit, ..uncounted };
                        let offset = if direction == Direction::Newer { record.start } else { end };
                        reached = Position { part, offset, pending: 0 };
                    }
                    return Ok((reached, true));
                }
                let after = count - index - usize::from(direction == Direction::Newer);
                reached = Position { part, offset: end, pending: after as u32 };
            }
            pending = 0;
        }
    }

    /// Adds a message unless the page is full.
    fn push(&mut self, render: impl FnOnce(&mut Warnings) -> Message) -> bool {
        if self.json.len() >= self.limit {
            return false;
        }
        let mut warnings = self.warnings;
        let json = to_json(&render(&mut warnings));
        if self.bytes + json.len() > MESSAGES_BYTES {
            self.warnings.size_limit = true;
            return false;
        }
        self.bytes += json.len() + 1;
        self.json.push(json);
        self.warnings = warnings;
        true
    }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("messages have string keys and finite numbers")
}

pub(crate) fn json_array(items: &[String]) -> Messages {
    Messages::from_json(format!("[{}]", items.join(","))).expect("each item is JSON")
}

/// The rest of a page is for its cursors, status and warnings.
pub(crate) const MESSAGES_BYTES: usize = PAGE_BYTES - 16 * 1024;
/// How far a full page scans for another message before it assumes that there is one.
const PEEK_BYTES: u64 = 1 << 20;

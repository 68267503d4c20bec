//! One message in full, over as many pages as it takes.

use orca_protocol::limits::SCAN_BYTES;
use orca_protocol::message::{Block, Message, Messages};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::pager::{MESSAGES_BYTES, Reader, json_array, to_json};
use crate::source::{Position, ReadError};
use crate::walk::{Step, Walk};
use crate::warnings::Warnings;

/// How much of a message has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    block: u32,
    byte: u64,
}

#[derive(Debug)]
pub struct Excerpt {
    /// The message with the next of its blocks, or none once all have been read.
    pub messages: Messages,
    pub count: u32,
    pub progress: Progress,
    pub limited: bool,
    pub warnings: Warnings,
}

pub(crate) fn read_excerpt(
    reader: &mut Reader<'_>,
    id: &str,
    mut progress: Progress,
) -> Result<Option<Excerpt>, ReadError> {
    let mut warnings = Warnings::default();
    let Some(mut message) = find_message(reader, id, &mut warnings)? else { return Ok(None) };
    let blocks = std::mem::take(&mut message.blocks);
    let total = blocks.len();
    let mut available_bytes = MESSAGES_BYTES - FRAMING_BYTES;
    for mut block in blocks.into_iter().skip(progress.block as usize) {
        let slice = slice_block(&mut block, progress.byte as usize, available_bytes);
        if slice.has_more && !message.blocks.is_empty() {
            break;
        }
        message.blocks.push(block);
        if slice.has_more {
            progress.byte += slice.text_bytes as u64;
            break;
        }
        progress = Progress { block: progress.block + 1, byte: 0 };
        available_bytes = available_bytes.saturating_sub(slice.json_bytes + FRAMING_BYTES);
    }
    let json = Vec::from_iter((!message.blocks.is_empty()).then(|| to_json(&message)));
    let limited = (progress.block as usize) < total;
    Ok(Some(Excerpt {
        messages: json_array(&json),
        count: json.len() as u32,
        progress,
        limited,
        warnings,
    }))
}

fn find_message(
    reader: &mut Reader<'_>,
    id: &str,
    warnings: &mut Warnings,
) -> Result<Option<Message>, ReadError> {
    let Some(location) = reader.renderer.key.parse_location(id) else { return Ok(None) };
    if !reader
        .source
        .part(location.part)
        .is_ok_and(|part| part.start < location.end && location.end <= part.end)
    {
        return Ok(None);
    }
    let end = Position { part: location.part, offset: location.end, pending: 0 };
    let mut walk = Walk::new(&mut reader.source, end, SCAN_BYTES as u64);
    let Step::Record(record) = walk.backward(warnings)? else { return Ok(None) };
    let (entries, line) = walk.decode(record, warnings)?;
    if reader.renderer.key.make_message_id(location, line) != id {
        return Ok(None);
    }
    let entry = entries.into_iter().nth(usize::from(location.index));
    Ok(entry.map(|entry| reader.renderer.render_unclipped(entry, id.to_owned(), warnings)))
}

struct Slice {
    text_bytes: usize,
    /// The size in JSON of what was taken.
    json_bytes: usize,
    has_more: bool,
}

/// Reduces `block` to the text after its first `skip` bytes that fits in `available_bytes` of JSON.
fn slice_block(block: &mut Block, skip: usize, available_bytes: usize) -> Slice {
    match block {
        Block::Text { text }
        | Block::ToolResult { output: text, .. }
        | Block::ImageRef { url: Some(text) } => slice_text(text, skip, available_bytes),
        Block::ToolCall { input, partial, .. } => {
            let mut json = to_json(input);
            if skip == 0 && json.len() <= available_bytes {
                return Slice { text_bytes: json.len(), json_bytes: json.len(), has_more: false };
            }
            let slice = slice_text(&mut json, skip, available_bytes);
            (*input, *partial) = (Value::String(json), true);
            slice
        }
        Block::ImageRef { url: None } | Block::Unknown => {
            Slice { text_bytes: 0, json_bytes: 0, has_more: false }
        }
    }
}

fn slice_text(text: &mut String, skip: usize, available_bytes: usize) -> Slice {
    let rest = &text[text.ceil_char_boundary(skip)..];
    let (mut text_bytes, mut json_bytes) = (0, 0);
    for c in rest.chars() {
        let size = match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..' ' => 6,
            _ => c.len_utf8(),
        };
        if json_bytes + size > available_bytes {
            break;
        }
        (text_bytes, json_bytes) = (text_bytes + c.len_utf8(), json_bytes + size);
    }
    let has_more = text_bytes < rest.len();
    *text = rest[..text_bytes].to_owned();
    Slice { text_bytes, json_bytes, has_more }
}

/// Room for a block's type, name and ids at their longest.
const FRAMING_BYTES: usize = 4 * 1024;

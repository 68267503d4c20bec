//! Turns a decoded entry into a message. It redacts before it clips, so that no partial secret
//! survives.

use orca_protocol::message::{Block, FromTranscript, Message};

use crate::clip;
use crate::decode::Entry;
use crate::ids::IdKey;
use crate::redact::Redactor;
use crate::warnings::Warnings;

#[derive(Clone, Copy)]
pub(crate) struct Renderer<'a> {
    pub(crate) redactor: &'a Redactor,
    pub(crate) key: IdKey,
}

impl Renderer<'_> {
    pub(crate) fn render_clipped(
        &self,
        entry: Entry,
        id: String,
        warnings: &mut Warnings,
    ) -> Message {
        let mut message = self.render_unclipped(entry, id, warnings);
        for block in &mut message.blocks {
            message.clipped |= clip::clip(block, &message.role);
        }
        warnings.clipped += u64::from(message.clipped);
        message
    }

    pub(crate) fn render_unclipped(
        &self,
        entry: Entry,
        id: String,
        warnings: &mut Warnings,
    ) -> Message {
        let Entry { role, mut blocks, timestamp } = entry;
        for block in &mut blocks {
            match block {
                Block::Text { text } | Block::ImageRef { url: Some(text) } => {
                    self.redactor.redact_in_place(text, warnings)
                }
                Block::ToolCall { name, input, call_id, .. } => {
                    self.redactor.redact_in_place(name, warnings);
                    clip::clip_text(name, MAX_NAME_CHARS);
                    self.redactor.redact_json(input, warnings);
                    self.mask_call_id(call_id);
                }
                Block::ToolResult { output, call_id, .. } => {
                    self.redactor.redact_in_place(output, warnings);
                    self.mask_call_id(call_id);
                }
                Block::ImageRef { url: None } | Block::Unknown => {}
            }
        }
        Message { id, role, blocks, timestamp, source: FromTranscript, clipped: false }
    }

    fn mask_call_id(&self, call_id: &mut Option<String>) {
        *call_id = call_id.as_deref().map(|id| self.key.make_call_id(id));
    }
}

const MAX_NAME_CHARS: usize = 512;

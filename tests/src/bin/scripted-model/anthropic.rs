//! Anthropic's Messages stream, which Claude Code and Pi speak.

use std::io;

use orca_tests::script::Step;
use serde_json::{Value, json};

use crate::conversation::Conversation;
use crate::{Events, new_id};

pub fn respond(conversation: &Conversation, steps: &[Step], events: &mut Events) -> io::Result<()> {
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    let message = json!({"id": new_id("msg"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
    events.send(json!({"type": "message_start", "message": message}))?;
    let mut stop_reason = "end_turn";
    for (index, step) in steps.iter().enumerate() {
        let start = |block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta =
            |delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        match (conversation.call(step), step) {
            (Some((name, arguments)), _) => {
                stop_reason = "tool_use";
                events.send(start(
                    json!({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}}),
                ))?;
                events.send(delta(
                    json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
                ))?;
            }
            (None, Step::Think(text)) => {
                events.send(start(json!({"type": "thinking", "thinking": "", "signature": ""})))?;
                events.send(delta(json!({"type": "thinking_delta", "thinking": text})))?;
                events
                    .send(delta(json!({"type": "signature_delta", "signature": "c2NyaXB0ZWQ="})))?;
            }
            (None, _) => {
                events.send(start(json!({"type": "text", "text": ""})))?;
                events
                    .stream_text(step, |text| delta(json!({"type": "text_delta", "text": text})))?;
            }
        }
        events.send(json!({"type": "content_block_stop", "index": index}))?;
    }
    events.send(
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
    )?;
    events.send(json!({"type": "message_stop"}))
}

//! OpenAI's Responses stream, which Codex speaks.

use std::io;

use orca_tests::script::Step;
use serde_json::{Value, json};

use crate::conversation::Conversation;
use crate::{Events, new_id};

pub fn respond(conversation: &Conversation, steps: &[Step], events: &mut Events) -> io::Result<()> {
    let id = new_id("resp");
    events.send(json!({"type": "response.created", "response": {"id": id}}))?;
    for (index, step) in steps.iter().enumerate() {
        let item = match (conversation.call(step), step) {
            (Some((name, arguments)), _) => call(conversation, &name, &arguments),
            (None, Step::Think(text)) => {
                json!({"type": "reasoning", "id": new_id("rs"), "summary": [{"type": "summary_text", "text": text}]})
            }
            (None, _) => {
                let phase = if index + 1 == steps.len() { "final_answer" } else { "commentary" };
                let mut item = json!({"type": "message", "id": new_id("msg"), "role": "assistant", "phase": phase, "content": []});
                events.send(json!({"type": "response.output_item.added", "output_index": index, "item": item}))?;
                let text = events.stream_text(step, |text| json!({"type": "response.output_text.delta", "output_index": index, "delta": text}))?;
                item["content"] = json!([{"type": "output_text", "text": text}]);
                item
            }
        };
        events.send(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        )?;
    }
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110});
    events.send(json!({"type": "response.completed", "response": {"id": id, "status": "completed", "usage": usage}}))
}

/// With the default models, most tools can be reached only from a JavaScript cell.
fn call(conversation: &Conversation, name: &str, arguments: &Value) -> Value {
    let (id, call_id) = (new_id("fc"), new_id("call"));
    match (conversation.namespace(name), conversation.namespace("exec")) {
        (None, Some(namespace)) => {
            let input = format!("text(await tools.{name}({arguments}));");
            json!({"type": "custom_tool_call", "id": id, "call_id": call_id, "name": "exec", "namespace": namespace, "input": input})
        }
        (namespace, _) => {
            json!({"type": "function_call", "id": id, "call_id": call_id, "name": name, "namespace": namespace, "arguments": arguments.to_string()})
        }
    }
}

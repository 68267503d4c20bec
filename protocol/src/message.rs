//! Transcript messages. They are JSON from the worker's node to the reader, so that a block kind
//! or a field added later passes through older nodes unchanged.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub role: Role,
    pub blocks: Vec<Block>,
    /// Milliseconds since the epoch.
    pub timestamp: Option<i64>,
    #[serde(skip_deserializing)]
    pub source: FromTranscript,
    /// A block was truncated. `--message ID` returns the full message.
    #[serde(default, skip_serializing_if = "is_false")]
    pub clipped: bool,
}

open_enum! {
    Role {
        User = "user",
        Assistant = "assistant",
        Reasoning = "reasoning",
        Tool = "tool",
        System = "system",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Block {
    Text {
        text: String,
    },
    ToolCall {
        name: String,
        input: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        call_id: Option<String>,
        /// `input` is a piece of the input's JSON text, which is too long for one page.
        #[serde(default, skip_serializing_if = "is_false")]
        partial: bool,
    },
    ToolResult {
        output: String,
        #[serde(default, skip_serializing_if = "is_false")]
        is_error: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        call_id: Option<String>,
    },
    ImageRef {
        /// Always an HTTP or HTTPS URL. Inline data and local paths are omitted.
        #[serde(skip_serializing_if = "Option::is_none")]
        url: Option<String>,
    },
    /// A kind from a newer version.
    #[serde(other)]
    Unknown,
}

/// The constant `"transcript"` of every message.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FromTranscript;

impl Serialize for FromTranscript {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("transcript")
    }
}

/// A page's messages as a JSON array, serialized once, where the page is measured.
#[derive(Clone, Debug)]
pub struct Messages(Box<RawValue>);

impl Messages {
    pub fn from_json(array: String) -> serde_json::Result<Self> {
        RawValue::from_string(array).map(Self)
    }

    pub fn parse(&self) -> serde_json::Result<Vec<Message>> {
        serde_json::from_str(self.0.get())
    }
}

impl Serialize for Messages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.0.serialize(serializer)
        } else {
            serializer.serialize_str(self.0.get())
        }
    }
}

impl<'de> Deserialize<'de> for Messages {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::from_json(String::deserialize(input)?).map_err(D::Error::custom)
    }
}

fn is_false(value: &bool) -> bool {
    !value
}

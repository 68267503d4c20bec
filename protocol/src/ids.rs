//! Identifier types.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::error::{Error, Result};
use crate::limits::NAME_CHARS;

/// Declares an id that is a prefix and twelve hex digits.
macro_rules! id {
    ($(#[$meta:meta])* $name:ident, $prefix:literal) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn new(random: [u8; 6]) -> Self {
                Self(format!("{}{}", $prefix, hex::encode(random)))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                match text.strip_prefix($prefix) {
                    Some(digits) if digits.len() == 12 && is_hex(digits) => Ok(Self(text)),
                    _ => Err(format!("expected {} and twelve hex digits", $prefix)),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id!(RunId, "run_");
id!(TaskId, "task_");
id!(DispatchId, "ctx_");
id!(MessageId, "msg_");
id!(InputId, "input_");

id!(TeamId, "team_");
id!(
    /// A team member's id. Its session id is the id of its only Dispatch.
    WorkerId,
    "worker_"
);

impl WorkerId {
    pub fn from_dispatch(dispatch: &DispatchId) -> Self {
        Self(dispatch.0.replace("ctx_", "worker_"))
    }
}

impl InputId {
    /// Derives the id of a Dispatch's first input, so that the Run home can compute it.
    pub fn for_first_input(dispatch: &DispatchId) -> Self {
        Self::new(crate::digest(dispatch.as_str()))
    }

    /// Derives the id of the input that answers `question`, so that the asking worker can compute
    /// it.
    pub fn for_answer(question: &MessageId) -> Self {
        Self::new(crate::digest(question.as_str()))
    }
}

id!(
    /// A worker's terminal, as people and scripts name it.
    TerminalHandle,
    "term_"
);
id!(
    /// One pane: one PTY and one incarnation of the worker's process.
    PaneId,
    "pane_"
);

/// A node's Ed25519 public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub [u8; 32]);

impl NodeId {
    pub fn from_hex(text: &str) -> Option<Self> {
        Some(Self(*blake3::Hash::from_hex(text).ok()?.as_bytes()))
    }

    /// Returns the first 8 hex digits of the key.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..4])
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl Serialize for NodeId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for NodeId {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            return Deserialize::deserialize(input).map(Self);
        }
        Self::from_hex(&String::deserialize(input)?)
            .ok_or_else(|| D::Error::custom("not a node id"))
    }
}

/// A label or a node's name: safe in a table, on a command line and as a file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// Converts `text` to a valid name, for generated names. Uses `fallback` if nothing remains.
    pub fn coerce(text: &str, fallback: &str) -> Self {
        let kept = text.chars().skip_while(|c| !c.is_alphanumeric());
        let name: String =
            kept.map(|c| if is_name_char(c) { c } else { '-' }).take(NAME_CHARS).collect();
        Self(if name.is_empty() { fallback.to_owned() } else { name })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let well_formed = text.starts_with(char::is_alphanumeric) && text.chars().all(is_name_char);
        if well_formed && text.chars().count() <= NAME_CHARS {
            return Ok(Self(text));
        }
        Err(Error::invalid(format!(
            "a name is at most {NAME_CHARS} letters, digits, '.', '_' or '-', and starts with a letter or digit"
        )))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A pid with its start time, which distinguishes it from a later process with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// In a platform-specific unit, and unique across reboots. Compare it only for equality.
    pub started: u64,
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '_' | '-')
}

//! The `content` of a message, which every agent writes as a string or as a list of typed parts.

use std::borrow::Cow;
use std::fmt;

use orca_protocol::message::Role;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Field, Output};

#[derive(Default)]
pub(super) struct Content<'a>(Vec<Piece<'a>>);

enum Piece<'a> {
    Text(Cow<'a, str>),
    Part(Box<Part<'a>>),
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    r#type: Field<'a>,
    text: Field<'a>,
    summary_text: Field<'a>,
    thinking: Field<'a>,
    id: Field<'a>,
    name: Field<'a>,
    input: Field<'a>,
    arguments: Field<'a>,
    tool_use_id: Field<'a>,
    content: Field<'a>,
    is_error: Field<'a>,
    source: Field<'a>,
    url: Field<'a>,
    image_url: Field<'a>,
}

impl<'a> Content<'a> {
    /// Emits every part. Text goes to `on_text`, which decides its role; images get the role
    /// `speaker`.
    pub(super) fn emit(
        self,
        speaker: &Role,
        out: &mut Output<'_>,
        mut on_text: impl FnMut(Cow<'a, str>, &mut Output<'_>),
    ) {
        for piece in self.0 {
            match piece {
                Piece::Text(text) => on_text(text, out),
                Piece::Part(part) => match part.get_text() {
                    Some(text) => on_text(text, out),
                    None => part.emit(speaker, out),
                },
            }
        }
    }

    /// Emits every part with the role `speaker`.
    pub(super) fn emit_as(self, speaker: &Role, out: &mut Output<'_>) {
        self.emit(speaker, out, |text, out| out.push_text(speaker.clone(), text));
    }

    /// Joins the text of all parts with newlines, with a placeholder for each image.
    pub(super) fn join_text(self) -> String {
        let mut texts = self.0.into_iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text),
            Piece::Part(part) if part.is_image() => Some(Cow::Borrowed("[image]")),
            Piece::Part(part) => part.text.or(part.summary_text).or(part.content).text(),
        });
        let mut joined = texts.next().unwrap_or_default().into_owned();
        for text in texts {
            if !joined.ends_with('\n') {
                joined.push('\n');
            }
            joined.push_str(&text);
        }
        joined
    }

    /// Returns a tool's output as text, or as JSON if it has another shape.
    pub(super) fn format_output(field: Field<'_>) -> String {
        if let Some(text) = field.string() {
            return text;
        }
        match field.parse::<Content<'_>>().unwrap_or_default().join_text() {
            text if text.is_empty() && !matches!(field.json(), "" | "[]") => {
                field.value().to_string()
            }
            text => text,
        }
    }
}

impl<'a> Part<'a> {
    fn get_text(&self) -> Option<Cow<'a, str>> {
        let is_text =
            matches!(self.r#type.as_raw_str(), "text" | "Text" | "input_text" | "output_text");
        is_text.then(|| self.text.text().unwrap_or_default())
    }

    fn is_image(&self) -> bool {
        matches!(self.r#type.as_raw_str(), "image" | "input_image" | "local_image" | "image_url")
    }

    fn emit(&self, speaker: &Role, out: &mut Output<'_>) {
        match self.r#type.as_raw_str() {
            "thinking" => out
                .push_text(Role::Reasoning, self.thinking.or(self.text).text().unwrap_or_default()),
            "tool_use" | "server_tool_use" | "mcp_tool_use" | "toolCall" => {
                out.push_tool_call(
                    self.name.text().unwrap_or_default(),
                    self.input.or(self.arguments).value(),
                    self.id,
                );
            }
            kind if kind.ends_with("tool_result") => {
                out.push_tool_result(
                    Content::format_output(self.content),
                    self.is_error.is_true(),
                    self.tool_use_id,
                );
            }
            _ if self.is_image() => {
                let source = self.source.parse::<Part<'_>>().unwrap_or_default();
                out.push_image(speaker.clone(), source.url.or(self.url).or(self.image_url));
            }
            "document" => out.push_text(speaker.clone(), "[document]"),
            // Encrypted thinking, and Codex's structured echo of a name that the text already has.
            "redacted_thinking" | "encrypted_content" | "skill" | "mention" => {}
            _ => out.mark_unknown(),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a part or a list of them")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Content::default())
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Content(vec![Piece::Text(Cow::Borrowed(text))]))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Content(vec![Piece::Text(Cow::Owned(text.to_owned()))]))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let part = Deserialize::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Content(vec![Piece::Part(part)]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut pieces = Vec::new();
        while let Some(Content(more)) = items.next_element()? {
            pieces.extend(more);
            if pieces.len() > MAX_PARTS {
                return Err(A::Error::custom("too many parts"));
            }
        }
        Ok(Content(pieces))
    }
}

/// Keeps a record of tiny parts from taking a hundred times its size in memory.
const MAX_PARTS: usize = 10_000;

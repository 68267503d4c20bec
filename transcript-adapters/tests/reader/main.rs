//! The reader, through its public interface.

mod damage;
mod files;
mod paging;
mod recordings;
mod redaction;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use orca_protocol::limits::PAGE_BYTES;
use orca_protocol::message::{Block, Message};
use orca_transcript::{
    Batch, Cache, Direction, Extent, Format, Position, ReadError, Reader, Redactor, Source,
    Warnings,
};
use serde_json::json;
use tempfile::TempDir;

/// A transcript that is opened afresh for each read, as a node does.
struct TranscriptFile {
    format: Format,
    path: PathBuf,
    extent: Extent,
    redactor: Redactor,
    cache: Cache,
    directory: TempDir,
}

impl TranscriptFile {
    /// A growing Claude Code transcript.
    fn with_contents(bytes: impl AsRef<[u8]>) -> Self {
        let file = Self::at(Format::Claude, "session.jsonl".as_ref());
        std::fs::write(&file.path, bytes).unwrap();
        file
    }

    /// `path` is absolute, or relative to a scratch directory.
    fn at(format: Format, path: &Path) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::new(directory.path().join("cache"), Cache::DEFAULT_CAPACITY);
        Self {
            format,
            path: directory.path().join(path),
            extent: Extent::default(),
            redactor: Redactor::default(),
            cache,
            directory,
        }
    }

    fn append(&self, bytes: impl AsRef<[u8]>) {
        std::io::Write::write_all(
            &mut std::fs::File::options().append(true).open(&self.path).unwrap(),
            bytes.as_ref(),
        )
        .unwrap();
    }

    fn reader(&self) -> Result<Reader<'_>, ReadError> {
        Ok(Reader::new(
            Source::open(self.format, &self.path, self.extent, &self.cache)?,
            &self.redactor,
            [7; 32],
        ))
    }

    fn page(&self, from: Option<Position>, direction: Direction, limit: u32) -> Batch {
        let batch = self.reader().unwrap().read_page(from, direction, limit).unwrap();
        assert!(
            batch.count <= limit
                && serde_json::to_string(&batch.messages).unwrap().len() < PAGE_BYTES
        );
        batch
    }

    /// Every message from `from` on, and where they end.
    fn read_forward(&self, mut from: Option<Position>, limit: u32) -> (Vec<Message>, Position) {
        let mut messages = Vec::new();
        loop {
            let batch = self.page(from, Direction::Newer, limit);
            messages.extend(batch.messages.parse().unwrap());
            if !batch.limited {
                return (messages, batch.newer);
            }
            assert_ne!(from.replace(batch.newer), Some(batch.newer), "a limited page must move");
        }
    }

    fn read_backward(&self, limit: u32) -> Vec<Message> {
        let (mut messages, mut from) = (Vec::new(), None);
        loop {
            let batch = self.page(from, Direction::Older, limit);
            messages.splice(..0, batch.messages.parse().unwrap());
            let Some(older) = batch.older else { return messages };
            assert_ne!(from.replace(older), Some(older), "a limited page must move");
        }
    }

    fn read_all(&self) -> (Vec<Message>, Warnings) {
        let mut messages = Vec::new();
        let collect = |message| {
            messages.push(message);
            ControlFlow::Continue(())
        };
        let warnings = self.reader().unwrap().visit_all(true, collect).unwrap();
        (messages, warnings)
    }

    /// Reads the messages forwards, backwards and whole, and asserts that the results are equal.
    #[track_caller]
    fn read_consistently(&self, limit: u32) -> (Vec<Message>, Warnings) {
        let (forward, (whole, warnings)) = (self.read_forward(None, limit).0, self.read_all());
        assert_eq!(forward, self.read_backward(limit));
        let without_ids = |messages: &[Message]| {
            messages
                .iter()
                .map(|message| Message { id: String::new(), ..message.clone() })
                .collect::<Vec<_>>()
        };
        assert_eq!(without_ids(&forward), without_ids(&whole));
        (forward, warnings)
    }
}

fn assistant_record(text: &str) -> String {
    format!(
        "{}\n",
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
    )
}

fn get_texts(messages: &[Message]) -> Vec<String> {
    let text = |block: &Block| match block {
        Block::Text { text } | Block::ToolResult { output: text, .. } => text.clone(),
        Block::ToolCall { input, partial: true, .. } => input.as_str().unwrap().to_owned(),
        Block::ToolCall { name, input, .. } => format!("{name} {input}"),
        Block::ImageRef { .. } | Block::Unknown => "[image]".to_owned(),
    };
    messages.iter().map(|message| message.blocks.iter().map(text).collect()).collect()
}

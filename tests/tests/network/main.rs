//! The mesh on bad networks and under abuse. `scripts/test-network` runs these, in namespaces that
//! reach nothing else.
#![cfg(target_os = "linux")]

mod faults;
mod floods;
mod full_disk;
mod lan;
mod transfers;

use orca_tests::records::Recorder;
use orca_tests::worker::append;
use orca_tests::{Node, Page, Worker};

/// A worker's conversation, written by the test and read with one cursor chain.
struct Conversation<'a> {
    worker: Worker<'a>,
    path: std::path::PathBuf,
    page: Page,
    recorder: Recorder,
    written: usize,
}

impl<'a> Conversation<'a> {
    fn start(home: &'a Node, on: &Node) -> Self {
        let marker = format!("marker-{}", fastrand::u32(..));
        let worker = home.start_agent(on, "codex", &format!("SAY {marker}"));
        let page = worker.wait_for_answer(&marker);
        Self {
            worker,
            path: on.environment.wait_for_transcript(&marker),
            page,
            recorder: Recorder::new("codex", "s", 1),
            written: 0,
        }
    }

    /// Appends `count` answers of `bytes` each, and checks that exactly those are read next.
    #[track_caller]
    fn append_and_verify(&mut self, count: usize, bytes: usize) {
        let texts: Vec<String> = (self.written..self.written + count)
            .map(|number| format!("{number:0bytes$}"))
            .collect();
        self.written += count;
        append(
            &self.path,
            texts.iter().map(|text| self.recorder.assistant(text)).collect::<String>(),
        );
        let mut read = Vec::new();
        while read.len() < count {
            self.page = self.worker.read_after(&self.page, &["--limit", "50"]);
            assert!(!self.page.texts().is_empty());
            read.extend(self.page.texts());
        }
        assert!(read == texts, "the pages differ from what was written");
    }
}

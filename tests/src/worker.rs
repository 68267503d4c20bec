//! A started worker and its pages, as a coordinator sees them.

use std::fs::File;
use std::io::Write;
use std::ops::Deref;
use std::path::Path;

use serde_json::Value;

use crate::node::Node;
use crate::{expect_string, wait_for_value, wait_until};

pub struct Worker<'a> {
    home: &'a Node,
    pub id: String,
    pub receipt: Value,
}

impl<'a> Worker<'a> {
    pub fn new(home: &'a Node, receipt: Value) -> Self {
        Self { home, id: expect_string(&receipt["dispatchId"]), receipt }
    }

    #[track_caller]
    pub fn expect_ready(self) -> Self {
        assert_eq!(self.receipt["state"], "ready", "{}", self.receipt);
        self
    }

    #[track_caller]
    pub fn read(&self, flags: &[&str]) -> Page {
        Page(self.home.expect_ok(&self.build_read_args(flags)))
    }

    #[track_caller]
    pub fn expect_read_error(&self, code: &str, flags: &[&str]) -> Value {
        self.home.expect_error(code, &self.build_read_args(flags))
    }

    pub fn build_read_args<'w>(&'w self, flags: &[&'w str]) -> Vec<&'w str> {
        [&["orchestration", "worker-read", "--dispatch", &self.id], flags].concat()
    }

    /// The page after `page`.
    #[track_caller]
    pub fn read_after(&self, page: &Page, flags: &[&str]) -> Page {
        self.read(&[&["--cursor", &page.cursor()], flags].concat())
    }

    /// What `first` and the pages after it hold, up to the present end.
    #[track_caller]
    pub fn drain(&self, first: Page, flags: &[&str]) -> Vec<String> {
        let (mut page, mut texts) = (first, Vec::new());
        loop {
            texts.extend(page.texts());
            let next = self.read_after(&page, flags);
            assert_eq!(next["sourceIdentity"], page["sourceIdentity"]);
            if next.texts().is_empty() && !next.is_limited() {
                return texts;
            }
            page = next;
        }
    }

    /// Waits for the newest page to have a message or line that is exactly `expected`.
    #[track_caller]
    pub fn wait_for_text(&self, expected: &str) -> Page {
        self.wait_for_page(&format!("{expected:?} is read"), &[], |page| {
            page.texts().iter().any(|text| text.trim() == expected)
        })
    }

    /// Waits for `expected`, and for the turn to end.
    #[track_caller]
    pub fn wait_for_answer(&self, expected: &str) -> Page {
        self.wait_for_text(expected);
        self.wait_for_agent_state("idle");
        self.read(&[])
    }

    #[track_caller]
    pub fn wait_for_page(
        &self,
        description: &str,
        flags: &[&str],
        expected: impl Fn(&Page) -> bool,
    ) -> Page {
        wait_for_value(description, || Some(self.read(flags)).filter(&expected))
    }

    #[track_caller]
    pub fn wait_for_screen(&self, substring: &str) -> Page {
        self.wait_for_page(
            &format!("the terminal shows {substring:?}"),
            &["--source", "terminal"],
            |page| page.texts().join("\n").contains(substring),
        )
    }

    #[track_caller]
    pub fn wait_for_agent_state(&self, state: &str) {
        wait_until(&format!("the agent is {state}"), || self.show()["status"]["agent"] == state);
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> Value {
        let wait = self.home.expect_ok(&[
            "terminal",
            "wait",
            "--dispatch",
            &self.id,
            "--for",
            "exit",
            "--timeout-ms",
            "60000",
        ])["wait"]
            .clone();
        assert_eq!(wait["satisfied"], true, "{wait}");
        wait
    }

    /// `orca send`, and its receipt.
    #[track_caller]
    pub fn send_input(&self, input: &str) -> Value {
        let sent = self.home.run_with_input(&["send", "--json", &self.id], input.as_bytes());
        assert!(sent.status.success(), "{sent:?}");
        serde_json::from_slice::<Value>(&sent.stdout).unwrap()["result"].take()
    }

    #[track_caller]
    pub fn wait_for_condition(&self, condition: &str) {
        assert_eq!(self.home.wait(&[&self.id]).1, [condition]);
    }

    /// The whole text of each prompt in the conversation.
    pub fn read_prompts(&self) -> Vec<String> {
        let (mut page, mut prompts) = (self.read(&["--from-start", "--limit", "50"]), Vec::new());
        while !page.messages().is_empty() || page.is_limited() {
            let whole = |message: &Value| match message["clipped"] == true {
                true => self
                    .drain(self.read(&["--message", &expect_string(&message["id"])]), &[])
                    .concat(),
                false => get_message_text(message),
            };
            let own = page.messages().iter().filter(|message| message["role"] == "user");
            prompts.extend(own.map(|message| whole(message).trim().to_owned()));
            page = self.read_after(&page, &["--limit", "50"]);
        }
        prompts
    }

    /// Submits `prompt` at the agent's own input.
    pub fn submit_prompt(&self, prompt: &str) {
        self.send(&["--text", &format!("\x1b[200~{prompt} \x1b[201~"), "--enter"]);
    }

    #[track_caller]
    pub fn send(&self, flags: &[&str]) {
        self.home.expect_ok(&[&["terminal", "send", "--dispatch", &self.id], flags].concat());
    }

    #[track_caller]
    pub fn show(&self) -> Value {
        self.home.expect_ok(&["orchestration", "worker-show", "--dispatch", &self.id])
    }

    #[track_caller]
    pub fn stop(&self) -> Value {
        self.home.expect_ok(&["orchestration", "worker-stop", "--dispatch", &self.id])
    }

    pub fn terminal(&self) -> String {
        expect_string(&self.receipt["terminal"])
    }
}

/// A failing test shows what was on its worker's screen.
impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for source in ["auto", "terminal"] {
                let page = self
                    .home
                    .capture_stdout(&["read", &self.id, "--source", source, "--limit", "40"]);
                eprintln!("{}", page.chars().take(5_000).collect::<String>());
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Page(pub Value);

impl Page {
    /// A terminal's lines, or the text of each message.
    pub fn texts(&self) -> Vec<String> {
        match self["terminal"]["tail"].as_array() {
            Some(lines) => lines.iter().map(expect_string).collect(),
            None => self.messages().iter().map(get_message_text).collect(),
        }
    }

    /// `role: text` for each message.
    pub fn format_messages(&self) -> Vec<String> {
        self.messages()
            .iter()
            .map(|message| {
                format!("{}: {}", expect_string(&message["role"]), get_message_text(message).trim())
            })
            .collect()
    }

    pub fn messages(&self) -> &[Value] {
        self["transcript"]["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn cursor(&self) -> String {
        expect_string(&self["cursor"])
    }

    pub fn older_cursor(&self) -> Option<String> {
        self["transcript"]["olderCursor"].as_str().map(str::to_owned)
    }

    pub fn is_limited(&self) -> bool {
        self["transcript"]["limited"] == true || self["terminal"]["limited"] == true
    }

    pub fn has_warning(&self, substring: &str) -> bool {
        self["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|warning| expect_string(warning).contains(substring))
    }

    /// The source, and the reason if it is a fallback.
    pub fn source(&self) -> (&str, Option<&str>) {
        (self["source"].as_str().unwrap(), self["fallbackReason"].as_str())
    }
}

impl Deref for Page {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

fn get_message_text(message: &Value) -> String {
    let block = |block: &Value| {
        block["text"]
            .as_str()
            .or(block["output"].as_str())
            .map_or_else(|| block["input"].to_string(), str::to_owned)
    };
    message["blocks"].as_array().unwrap().iter().map(block).collect()
}

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

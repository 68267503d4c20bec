//! Runs commands, and keeps each with its response for the record.

use std::process::{Command, Stdio};

use serde_json::Value;

/// A failure is a sentence for the record.
pub type CheckResult = Result<(), String>;

pub fn require(holds: bool, otherwise: &str) -> CheckResult {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

pub struct Record {
    orca: String,
    summary: String,
    details: String,
}

impl Record {
    pub fn new(orca: &str) -> Self {
        Self { orca: orca.to_owned(), summary: String::new(), details: String::new() }
    }

    /// Runs a command, and returns its result. The command must succeed.
    pub fn run(&mut self, args: &[&str]) -> Result<Value, String> {
        let reply = self.reply(args)?;
        require(reply["ok"] == true, reply["error"]["message"].as_str().unwrap_or_default())?;
        Ok(reply["result"].clone())
    }

    pub fn reply(&mut self, args: &[&str]) -> Result<Value, String> {
        let output =
            Command::new(&self.orca).arg("--json").args(args).stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("{} cannot be run: {error}", self.orca))?;
        let response = String::from_utf8_lossy(&output.stdout);
        self.details += &format!(
            "    $ orca {}\n    {}\n\n",
            args.join(" ").replace('\n', "\\n"),
            response.trim()
        );
        serde_json::from_str(&response).map_err(|_| "the response is not JSON".to_owned())
    }

    pub fn begin(&mut self, check: &str) {
        self.details += &format!("## {check}\n\n");
    }

    /// Returns whether the check passed.
    pub fn end(&mut self, check: &str, outcome: CheckResult) -> bool {
        let verdict = outcome
            .as_ref()
            .map_or_else(|reason| format!("FAILED: {reason}"), |()| "passed".to_owned());
        println!("{check}: {verdict}");
        self.summary += &format!("| {check} | {verdict} |\n");
        outcome.is_ok()
    }

    pub fn check_for_paths(&self) -> CheckResult {
        let responses = self.details.replace("\\\\", "/");
        let path_markers =
            [".jsonl", ".codex/sessions", "claude/projects", "agent/sessions", ".grok/sessions"];
        path_markers.iter().try_for_each(|sign| {
            require(!responses.contains(sign), &format!("a response has {sign}"))
        })
    }

    pub fn write(&self, path: &str, title: &str) -> bool {
        let Self { summary, details, .. } = self;
        let text = format!(
            "# Orca, {title}\n\n{}\n\n| Check | Outcome |\n|---|---|\n{summary}\n{details}",
            jiff::Timestamp::now()
        );
        let written = std::fs::write(path, text);
        println!(
            "{}",
            written.as_ref().map_or_else(
                |error| format!("{path} was not written: {error}"),
                |()| format!("The record is in {path}.")
            )
        );
        written.is_ok()
    }
}

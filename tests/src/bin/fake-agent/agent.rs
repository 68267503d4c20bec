//! The fake agent's sessions and turns.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use orca_tests::mcp::Mcp;
use orca_tests::records::Recorder;
use orca_tests::script::{self, Step};
use orca_tests::worker::append;
use serde_json::{Value, json};

use crate::get_flag_value;
use crate::hooks::{Hooks, build_shell_command};
use crate::keyboard::Keyboard;

pub struct Agent {
    name: String,
    hooks: Hooks,
    store: Option<String>,
    chosen_session: Option<String>,
    pub headless: bool,
    session: String,
    path: PathBuf,
    recorder: Recorder,
    /// The `source` of a session that no hook has reported yet.
    unreported_source: Option<&'static str>,
}

impl Agent {
    pub fn new(name: &str, arguments: &[String]) -> Self {
        Self {
            name: name.to_owned(),
            hooks: Hooks::find(name, arguments),
            store: get_flag_value(arguments, "--store").map(str::to_owned),
            chosen_session: ["--session-id", "--resume", "resume", "--session"]
                .into_iter()
                .find_map(|flag| {
                    // Pi is given the file, whose name ends in the id.
                    Some(
                        get_flag_value(arguments, flag)?
                            .trim_end_matches(".jsonl")
                            .rsplit('_')
                            .next()?
                            .to_owned(),
                    )
                }),
            headless: false,
            session: String::new(),
            path: PathBuf::new(),
            recorder: Recorder::new(name, "", 0),
            unreported_source: None,
        }
    }

    /// Codex reports a session at its first prompt, the others at once, before its file exists.
    pub fn open_session(&mut self, source: &'static str) {
        let generate_id = || {
            format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48))
        };
        self.session = self.chosen_session.take().unwrap_or_else(generate_id);
        self.recorder = Recorder::new(&self.name, &self.session, fastrand::u32(..));
        self.path = self.transcript_path();
        self.unreported_source = Some(source);
        if self.name != "codex" {
            self.report_session();
        }
        println!("{} fake-agent, new session", self.name);
    }

    pub fn turn(&mut self, prompt: &str, keyboard: Option<&Keyboard>) {
        if self.name == "codex" {
            self.write(|_| String::new());
        }
        self.report_session();
        self.hook("UserPromptSubmit", json!({"prompt": prompt}));
        self.report("working");
        self.write(|recorder| recorder.user(prompt));
        println!("> {}", prompt.lines().next().unwrap_or_default());
        let mut answer = None;
        for (index, step) in script::parse(prompt).into_iter().enumerate() {
            match step {
                Step::Say(text) => {
                    self.write(|recorder| recorder.assistant(&text));
                    println!("{text}");
                    answer = Some(text);
                }
                Step::Think(text) => self.write(|recorder| recorder.thinking(&text)),
                Step::Sleep(seconds) => {
                    println!("still here");
                    if keyboard
                        .is_some_and(|it| it.wait_for_escape(Duration::from_secs_f64(seconds)))
                    {
                        return self.report("idle");
                    }
                }
                Step::Seen(_) => {}
                Step::Call(tool, arguments) if tool.starts_with("mcp__orca__") => {
                    let mut server = Mcp::start(
                        Command::new(env::var_os("ORCA_CLI_COMMAND").unwrap()).arg("mcp"),
                    );
                    let id = format!("call-{}", fastrand::u32(..));
                    let call = json!({"tool_name": tool, "tool_input": {}, "tool_use_id": id});
                    let meta = match self.name.as_str() {
                        "codex" => json!({"threadId": self.session}),
                        "claude" => json!({"claudecode/toolUseId": id}),
                        _ => json!({}),
                    };
                    self.hook("PreToolUse", call.clone());
                    let result = server.call_with(
                        &tool["mcp__orca__".len()..],
                        serde_json::from_str(&arguments).unwrap(),
                        meta,
                    );
                    self.hook("PostToolUse", call);
                    self.write(|recorder| recorder.command(&tool, &result.to_string()));
                }
                Step::Run(command) => self.run(&command, index),
                // A subagent's hooks have the parent's session id, and an id and file of their own.
                Step::Call(..) => {
                    let child = json!({"agent_id": "child", "transcript_path": self.path.with_file_name("child.jsonl")});
                    self.hook("UserPromptSubmit", child.clone());
                    self.hook("Stop", child);
                }
                Step::Fail(_) => {
                    self.hook("StopFailure", json!({"error": "server_error"}));
                    // "scripted failure" in base64.
                    return self.report("error:msg=c2NyaXB0ZWQgZmFpbHVyZQ==");
                }
            }
        }
        self.hook("Stop", json!({"last_assistant_message": answer}));
        self.report("done");
    }

    pub fn report(&self, state: &str) {
        if !self.headless && self.name != "grok" {
            print!("\x1b]7501;state={state}:app={}\x1b\\", self.name);
            io::stdout().flush().unwrap();
        }
    }

    fn run(&mut self, command: &str, index: usize) {
        let call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": format!("tool-{index}")});
        self.hook("PreToolUse", call.clone());
        let output = build_shell_command(command).stdin(Stdio::null()).output().unwrap();
        self.write(|recorder| recorder.command(command, &String::from_utf8_lossy(&output.stdout)));
        self.hook("PostToolUse", call);
    }

    fn report_session(&mut self) {
        if let Some(source) = self.unreported_source.take() {
            self.hook("SessionStart", json!({"source": source}));
        }
    }

    fn hook(&self, event: &str, fields: Value) {
        let mut payload = match self.name.as_str() {
            "grok" => json!({"hookEventName": event.to_lowercase(), "sessionId": self.session}),
            _ => {
                json!({"hook_event_name": event, "session_id": self.session, "transcript_path": self.path, "cwd": env::current_dir().unwrap()})
            }
        };
        payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.hooks.run(event, &payload);
    }

    fn write(&mut self, records: impl FnOnce(&mut Recorder) -> String) {
        if !self.path.exists() {
            fs::create_dir_all(self.path.parent().unwrap()).unwrap();
            append(&self.path, self.recorder.header());
        }
        append(&self.path, records(&mut self.recorder));
    }

    fn transcript_path(&self) -> PathBuf {
        let directory = env::current_dir().unwrap().display().to_string();
        let (slug, id) =
            (directory.replace(|c: char| !c.is_ascii_alphanumeric(), "-"), &self.session);
        let relative = match (&self.store, self.name.as_str()) {
            (Some(store), _) => format!("{store}/{id}.jsonl"),
            (_, "codex") => {
                format!(".codex/sessions/2027/01/02/rollout-2027-01-02T09-00-00-{id}.jsonl")
            }
            (_, "pi") => {
                format!(".pi/agent/sessions/-{slug}--/2027-01-02T09-00-00-000Z_{id}.jsonl")
            }
            (_, "grok") => format!(".grok/sessions/{slug}/{id}/chat_history.jsonl"),
            (_, name) => format!(".{name}/projects/{slug}/{id}.jsonl"),
        };
        relative.split('/').fold(env::home_dir().unwrap(), |path, part| path.join(part))
    }
}

//! Finds the hooks that an agent was given, in that agent's own way, and runs them.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use crate::get_flag_value;

#[derive(Default)]
pub struct Hooks {
    /// Shell command lines, by event.
    lines: HashMap<String, Vec<String>>,
    /// What Pi's extension runs for every event.
    program: Vec<String>,
}

impl Hooks {
    pub fn find(agent: &str, arguments: &[String]) -> Self {
        let mut hooks = Self::default();
        match agent {
            _ if arguments.iter().any(|argument| argument == "--no-hooks") => {}
            "codex" => {
                for setting in
                    arguments.iter().filter_map(|argument| argument.strip_prefix("hooks."))
                {
                    if let Some(((event, _), (_, command))) =
                        setting.split_once('=').zip(setting.split_once("command="))
                    {
                        hooks.lines.insert(event.to_owned(), vec![parse_leading_json(command)]);
                    }
                }
            }
            "pi" => {
                let extension =
                    get_flag_value(arguments, "-e").map(|path| fs::read_to_string(path).unwrap());
                hooks.program = extension
                    .map(|code| parse_leading_json(code.split_once("...args] = ").unwrap().1))
                    .unwrap_or_default();
            }
            "grok" => hooks.add_settings(
                fs::read_to_string(env::home_dir().unwrap().join(".grok/hooks/orca.json")).ok(),
            ),
            _ => hooks.add_settings(
                get_flag_value(arguments, "--settings")
                    .map(|path| fs::read_to_string(path).unwrap()),
            ),
        }
        hooks
    }

    fn add_settings(&mut self, json: Option<String>) {
        let settings: Value =
            json.map(|json| serde_json::from_str(&json).unwrap()).unwrap_or_default();
        for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
            let commands = groups
                .as_array()
                .unwrap()
                .iter()
                .map(|group| orca_tests::expect_string(&group["hooks"][0]["command"]));
            self.lines.insert(event.clone(), commands.collect());
        }
    }

    pub fn run(&self, event: &str, payload: &Value) {
        let direct = self.program.split_first().map(|(program, arguments)| {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        });
        for mut command in self
            .lines
            .get(event)
            .into_iter()
            .flatten()
            .map(|line| build_shell_command(line))
            .chain(direct)
        {
            let mut hook = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            let _may_not_read_it =
                hook.stdin.take().unwrap().write_all(payload.to_string().as_bytes());
            let output = hook.wait_with_output().unwrap();
            assert!(
                output.status.success() && (output.stdout.is_empty() || event == "SessionStart"),
                "a hook must be silent: {output:?}"
            );
        }
    }
}

#[cfg(unix)]
pub fn build_shell_command(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}

#[cfg(windows)]
pub fn build_shell_command(line: &str) -> Command {
    let mut command = Command::new("cmd.exe");
    std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/d /s /c \"{line}\""));
    command
}

fn parse_leading_json<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::Deserializer::from_str(text).into_iter().next().unwrap().unwrap()
}

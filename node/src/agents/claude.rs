//! Claude Code, and OpenClaude, which takes the same flags and hooks.

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::{Agent, PermissionMode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::adapter::AgentAdapter;
use super::invocation::{Invocation, LaunchContext, MCP_SERVER, MCP_VERB};
use crate::util::fs::read_text;

#[derive(PartialEq)]
pub(super) enum Claude {
    Original,
    OpenClaude,
}

impl AgentAdapter for Claude {
    fn build_invocation(
        &self,
        options: &AgentOptions,
        context: &LaunchContext<'_>,
    ) -> Result<Invocation> {
        let agent = match self {
            Self::Original => &Agent::Claude,
            Self::OpenClaude => &Agent::OpenClaude,
        };
        let mut arguments = options.arguments.clone();
        let mut settings = read_settings(take_option(&mut arguments, "--settings"), context)?;
        let handlers =
            json!({"hooks": [{"type": "command", "command": context.format_hook_command(agent)?}]});
        for event in EVENTS {
            settings.hooks.entry(event.to_owned()).or_default().push(handlers.clone());
        }
        settings.permissions.allow.push(json!(format!("mcp__{}", MCP_SERVER)));
        let mut invocation = Invocation::default();
        // A file keeps whatever secrets the user's settings hold off the command line.
        invocation.add_file_option(
            "--settings",
            context.files_directory.join("settings.json"),
            json!(settings).to_string(),
        );
        let server = json!({"command": context.orca, "args": [MCP_VERB], "alwaysLoad": true});
        let servers = json!({"mcpServers": {MCP_SERVER: server}}).to_string();
        invocation.add_file_option(
            "--mcp-config",
            context.files_directory.join("mcp.json"),
            servers,
        );
        let appended = take_option(&mut arguments, "--append-system-prompt").join("\n\n");
        invocation.add_option(
            "--append-system-prompt",
            Some(format!("{}\n\n{appended}", context.instructions).trim_end()),
        );
        invocation.add_option("--resume", context.session.map(|session| &session.id));
        invocation.add_option("--model", options.model.clone());
        invocation.add_option("--effort", options.effort.clone());
        let mode = options.permission_mode.as_ref().filter(|mode| **mode != PermissionMode::Auto);
        invocation.add_option("--permission-mode", mode.map(PermissionMode::as_str));
        let session_flags =
            ["--session-id", "--resume", "-r", "--continue", "-c", "--from-pr", "--fork-session"];
        if !invocation.add_user_arguments(arguments, &session_flags, context) {
            invocation.add_new_session_id();
        }
        Ok(invocation)
    }

    fn get_marker_variables(&self) -> &'static [&'static str] {
        MARKER_VARIABLES
    }

    /// OpenClaude reads the same files. They are listed once, for Claude Code.
    fn get_project_settings_files(&self) -> &'static [&'static str] {
        match self {
            Self::Original => {
                &[".claude/settings.json", ".claude/settings.local.json", ".mcp.json"]
            }
            Self::OpenClaude => &[],
        }
    }

    /// Claude Code reports `working` with this `detail` for as long as a background command runs.
    fn is_background_status(&self, detail: &str) -> bool {
        let rest = detail.trim_start_matches(|c: char| c.is_ascii_digit());
        matches!(rest, " shell still running" | " shells still running")
    }

    fn is_trust_dialog(&self, detail: &str) -> bool {
        matches!(detail, "trust this folder" | "trust this repository")
    }

    fn get_trust_dialog_key(&self, screen: &str) -> Option<&'static str> {
        match screen
            .lines()
            .rev()
            .find_map(|line| line.trim_start().strip_prefix(['❯', '>']))?
            .trim()
        {
            "Yes, I trust this folder" | "Yes, I trust this repository" => Some("\r"),
            "No, exit" => Some("\x1b[B"),
            _ => None,
        }
    }

    /// Claude Code marks a long paste as text that may not be the user's own request.
    fn split_into_pastes<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mut pastes = Vec::new();
        for mut line in text.split_inclusive('\n') {
            while let Some((cut, _)) = line.char_indices().nth(PASTE_CHARS) {
                pastes.push(&line[..cut]);
                line = &line[cut..];
            }
            pastes.push(line);
        }
        pastes
    }

    /// Claude Code sends the call's id.
    fn identifies_tool_caller(&self) -> bool {
        *self == Self::Original
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Settings {
    #[serde(default)]
    hooks: std::collections::BTreeMap<String, Vec<Value>>,
    #[serde(default)]
    permissions: Permissions,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
struct Permissions {
    #[serde(default)]
    allow: Vec<Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A second use of a flag replaces the first, so the user's are taken out and made into one.
fn take_option(arguments: &mut Vec<String>, flag: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut remaining = std::mem::take(arguments).into_iter();
    while let Some(argument) = remaining.next() {
        match argument.strip_prefix(flag) {
            Some("") => values.push(remaining.next().unwrap_or_default()),
            Some(rest) if rest.starts_with('=') => values.push(rest[1..].to_owned()),
            _ => arguments.push(argument),
        }
    }
    values
}

fn read_settings(values: Vec<String>, context: &LaunchContext<'_>) -> Result<Settings> {
    let to_error = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("The agent's --settings cannot be used: {cause}.")).with_next_step(
            "Pass a JSON object, or the path of a file on the worker's node that holds one.",
        )
    };
    let mut settings = json!({});
    for value in values {
        let json = if value.trim_start().starts_with('{') {
            value
        } else {
            read_text(&context.working_directory.join(value), SETTINGS_BYTES)
                .map_err(|error| to_error(&error))?
        };
        let overrides = serde_json::from_str(json.trim_start_matches('\u{feff}'));
        merge(&mut settings, Value::Object(overrides.map_err(|error| to_error(&error))?));
    }
    serde_json::from_value(settings).map_err(|error| to_error(&error))
}

/// Concatenates lists, so that no rule or hook is lost. For other values, the later one wins.
fn merge(settings: &mut Value, overrides: Value) {
    match (settings, overrides) {
        (Value::Object(fields), Value::Object(overrides)) => overrides
            .into_iter()
            .for_each(|(key, value)| merge(fields.entry(key).or_insert(Value::Null), value)),
        (Value::Array(items), Value::Array(overrides)) => items.extend(overrides),
        (value, later) => *value = later,
    }
}

pub(super) const CONVERSATION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";
const MARKER_VARIABLES: &[&str] = &[
    "CLAUDECODE",
    "CLAUDE_PID",
    "CLAUDE_EFFORT",
    "CLAUDE_PROJECT_DIR",
    "CLAUDE_ENV_FILE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_CHILD_*",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_STARTER_*",
];

const EVENTS: [&str; 8] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
];
/// Claude Code counts UTF-16 units, of which a character can be two; 500 of them pass.
const PASTE_CHARS: usize = 250;
const SETTINGS_BYTES: u64 = 2 << 20;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::tests::build_test_invocation;

    #[test]
    fn a_second_settings_flag_or_prompt_adds_to_the_first() {
        let arguments = [
            r#"--settings={"model": "a", "permissions": {"deny": ["Bash(rm *)"]}}"#,
            "--append-system-prompt=one",
            r#"--settings={"model": "b", "permissions": {"deny": ["WebFetch"]}}"#,
            "--append-system-prompt=two",
        ];
        let Invocation { arguments, files, .. } =
            build_test_invocation(&Agent::Claude, &arguments, None);
        let settings: Value = serde_json::from_str(&files[0].1).unwrap();
        assert_eq!(settings["permissions"]["deny"], json!(["Bash(rm *)", "WebFetch"]));
        assert_eq!(settings["model"], "b");
        assert!(arguments.contains(&"ours\n\none\n\ntwo".to_owned()));
    }
}

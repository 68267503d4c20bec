//! Codex.

use std::path::Path;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::pane::ToolUse;
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::{Agent, PermissionMode};
use serde_json::json;

use super::adapter::AgentAdapter;
use super::invocation::{
    CAPABILITY_VARIABLE, Invocation, LaunchContext, MCP_SERVER, MCP_VERB, unsupported_mode_error,
};
use crate::config::paths;
use crate::platform;
use crate::tools;

pub(super) struct Codex;

impl AgentAdapter for Codex {
    /// Any `-c` also keeps the session in the pane's own process rather than in Codex's shared
    /// daemon, whose hooks would carry another pane's ancestry.
    fn build_invocation(
        &self,
        options: &AgentOptions,
        context: &LaunchContext<'_>,
    ) -> Result<Invocation> {
        let command = context.format_hook_command(&Agent::Codex)?;
        let mut invocation = Invocation::default();
        invocation.add_option("resume", context.session.map(|session| &session.id));
        // Its `developer_instructions` would replace the user's own, so a hook prints ours.
        let file = context.files_directory.join("instructions.json");
        let hook_output = json!({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context.instructions}});
        let word = platform::quote_hook_path(&file)
            .map_err(|error| Error::runtime("write the hook's command", error))?;
        invocation.files.push((file, hook_output.to_string()));
        let mut trusted = Vec::new();
        for (event, key) in EVENTS {
            let command = if event == "SessionStart" {
                format!("{command} --print {word}")
            } else {
                command.clone()
            };
            // A JSON string is a TOML string too.
            let handler = format!(
                "{{type=\"command\",command={},timeout={TIMEOUT_SECONDS}}}",
                json!(command)
            );
            invocation.add_option("-c", Some(format!("hooks.{event}=[{{hooks=[{handler}]}}]")));
            let name = json!(format!("{FLAGS_LAYER}:{key}:0:0"));
            trusted.push(format!(
                "{name}={{trusted_hash=\"sha256:{}\"}}",
                compute_trust_hash(key, &command)
            ));
        }
        // Trusts exactly these hooks for this launch. Otherwise Codex stops to have them reviewed.
        invocation.add_option("-c", Some(format!("hooks.state={{{}}}", trusted.join(","))));
        invocation.add_option("-m", options.model.clone());
        invocation.add_option(
            "-c",
            options
                .effort
                .as_ref()
                .map(|effort| format!("model_reasoning_effort={}", json!(effort))),
        );
        invocation.add_option("-c", Some(format_mcp_server(context)));
        let directory = json!(context.working_directory);
        invocation.add_option(
            "-c",
            options.trust.then(|| format!("projects={{{directory}={{trust_level=\"trusted\"}}}}")),
        );
        let (approval, sandbox) = match &options.permission_mode {
            None | Some(PermissionMode::Auto) => (None, None),
            Some(PermissionMode::Manual) => (Some("on-request"), Some("read-only")),
            Some(PermissionMode::Plan) => (Some("never"), Some("read-only")),
            Some(PermissionMode::AcceptEdits) => (Some("on-request"), Some("workspace-write")),
            Some(PermissionMode::DontAsk) => (Some("never"), None),
            Some(PermissionMode::Bypass) => (Some("never"), Some("danger-full-access")),
            Some(other) => return Err(unsupported_mode_error("Codex", other)),
        };
        invocation.add_option("-a", approval);
        invocation.add_option("-s", sandbox);
        invocation.add_user_arguments(
            attach_flag_values(&options.arguments),
            &SESSION_FLAGS,
            context,
        );
        Ok(invocation)
    }

    fn get_provider_arguments(&self, id: &str) -> Option<Vec<String>> {
        Some(vec!["-c".to_owned(), format!("model_provider=\"{id}\"")])
    }

    fn get_fast_mode_arguments(&self) -> Option<Vec<String>> {
        Some(vec!["-c".to_owned(), "service_tier=\"fast\"".to_owned()])
    }

    fn get_marker_variables(&self) -> &'static [&'static str] {
        MARKER_VARIABLES
    }

    fn get_project_settings_files(&self) -> &'static [&'static str] {
        &[".codex/config.toml", ".codex/hooks.json"]
    }

    /// Codex finds a session by its id, even after it has compressed or archived the file.
    fn can_resume_without_transcript(&self) -> bool {
        true
    }

    fn is_side_chat(&self, transcript_path: &Path) -> bool {
        orca_transcript::is_side_thread(transcript_path)
    }

    fn can_tool_outlive_turn(&self, tool: &ToolUse) -> bool {
        tool.name == "Bash"
    }

    /// Codex sends the call's session id.
    fn identifies_tool_caller(&self) -> bool {
        true
    }
}

/// Joins a flag and its value, so that a directory or profile named `resume` is not a subcommand.
fn attach_flag_values(arguments: &[String]) -> Vec<String> {
    let is_pair = |flag: &String, value: &String| {
        NAMING_FLAGS.contains(&flag.as_str()) && SESSION_FLAGS.contains(&value.as_str())
    };
    arguments.chunk_by(is_pair).map(|words| words.join("=")).collect()
}

/// Codex runs it outside its sandbox, with only the variables that are named. Unless told not to,
/// it hides the tools behind a search.
fn format_mcp_server(context: &LaunchContext<'_>) -> String {
    let variables = json!([
        paths::HOME_VARIABLE,
        CAPABILITY_VARIABLE,
        tools::ROLE_VARIABLE,
        "ORCA_NO_AUTOSTART"
    ]);
    let orca = json!(context.orca);
    format!(
        "mcp_servers.{MCP_SERVER}={{command={orca},args=[\"{MCP_VERB}\"],env_vars={variables},default_tools_approval_mode=\"approve\",tool_timeout_sec=600,omit_tools_from=[\"deferred\"]}}"
    )
}

/// The SHA-256 of the hook as compact JSON with sorted keys.
fn compute_trust_hash(event: &str, command: &str) -> String {
    let handler =
        json!({"async": false, "command": command, "timeout": TIMEOUT_SECONDS, "type": "command"});
    let identity = json!({"event_name": event, "hooks": [handler]});
    hex::encode(
        ring::digest::digest(&ring::digest::SHA256, identity.to_string().as_bytes()).as_ref(),
    )
}

pub(super) const CONVERSATION_VARIABLE: &str = "CODEX_THREAD_ID";
const MARKER_VARIABLES: &[&str] = &[
    "CODEX_THREAD_ID",
    "CODEX_SESSION_ID",
    "CODEX_TOOL_CALL_ID",
    "CODEX_CI",
    "CODEX_VERSION",
    "CODEX_PERMISSION_PROFILE",
    "CODEX_SANDBOX*",
    "CODEX_MANAGED_*",
];

const SESSION_FLAGS: [&str; 3] = ["resume", "fork", "--last"];
const NAMING_FLAGS: [&str; 9] =
    ["--add-dir", "--cd", "-C", "--profile", "-p", "--image", "-i", "--model", "-m"];
const EVENTS: [(&str, &str); 7] = [
    ("SessionStart", "session_start"),
    ("UserPromptSubmit", "user_prompt_submit"),
    ("PreToolUse", "pre_tool_use"),
    ("PermissionRequest", "permission_request"),
    ("PostToolUse", "post_tool_use"),
    ("Stop", "stop"),
    ("Interrupt", "interrupt"),
];
/// The file that Codex attributes command-line settings to.
const FLAGS_LAYER: &str =
    if cfg!(windows) { r"C:\<session-flags>\config.toml" } else { "/<session-flags>/config.toml" };
/// The most that an `Interrupt` hook is allowed.
const TIMEOUT_SECONDS: u32 = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::Session;
    use crate::agents::tests::build_test_invocation;

    #[test]
    fn a_resume_drops_the_users_subcommand_but_not_a_directory_of_that_name() {
        let session = Session { id: "own".into(), path: String::new() };
        let given = ["--add-dir", "resume", "--yolo", "fork", "older", "-p", "fork"];
        let line = build_test_invocation(&Agent::Codex, &given, Some(&session)).arguments.join(" ");
        assert!(line.starts_with("resume own -c "), "{line}");
        assert!(line.ends_with("} --add-dir=resume --yolo -p=fork"), "{line}");
    }
}

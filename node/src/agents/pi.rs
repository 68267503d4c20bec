//! Pi, which has extensions in place of hooks.

use orca_protocol::error::Result;
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::PermissionMode;
use serde_json::json;

use super::adapter::AgentAdapter;
use super::invocation::{
    HOOK_VERB, Invocation, LaunchContext, MCP_SERVER, MCP_VERB, unsupported_mode_error,
};

pub(super) struct Pi;

impl AgentAdapter for Pi {
    fn build_invocation(
        &self,
        options: &AgentOptions,
        context: &LaunchContext<'_>,
    ) -> Result<Invocation> {
        match &options.permission_mode {
            None | Some(PermissionMode::Auto | PermissionMode::Bypass) => {}
            Some(mode) => return Err(unsupported_mode_error("Pi never asks, so it", mode)),
        }
        let mut invocation = Invocation::default();
        invocation.add_file_option(
            "-e",
            context.files_directory.join("orca.ts"),
            render_extension(context),
        );
        invocation.add_option("--session", context.session.map(|session| &session.path));
        invocation.add_option("--model", options.model.clone());
        invocation.add_option("--thinking", options.effort.clone());
        invocation.arguments.extend(options.trust.then(|| "--approve".to_owned()));
        let session_flags = [
            "--session-id",
            "--session",
            "--continue",
            "-c",
            "--resume",
            "-r",
            "--no-session",
            "--fork",
        ];
        if !invocation.add_user_arguments(options.arguments.clone(), &session_flags, context) {
            invocation.add_new_session_id();
        }
        Ok(invocation)
    }

    fn get_provider_arguments(&self, id: &str) -> Option<Vec<String>> {
        Some(vec!["--provider".to_owned(), id.to_owned()])
    }

    fn always_has_full_access(&self) -> bool {
        true
    }

    fn get_marker_variables(&self) -> &'static [&'static str] {
        MARKER_VARIABLES
    }
}

/// Runs the hook for each of Pi's events that has a hook's meaning, and adds the MCP server and
/// the instructions.
fn render_extension(context: &LaunchContext<'_>) -> String {
    let orca = context.orca.to_string_lossy();
    let endpoint = context.endpoint.to_string_lossy();
    let command = json!([orca, HOOK_VERB, "--agent", "pi", "--pane", endpoint]);
    let name = json!(MCP_SERVER);
    let verb = json!(MCP_VERB);
    let preamble = json!(context.instructions);
    let events = json!({
        "session_start": "SessionStart",
        "input": "UserPromptSubmit",
        "tool_execution_start": "PreToolUse",
        "tool_execution_end": "PostToolUse",
        "agent_settled": "Stop",
    });
    format!(
        r#"import {{ spawnSync }} from "node:child_process";
const [program, ...args] = {command};
export default (pi) => {{
  let answer;
  pi.registerMcpServer?.({name}, {{ command: program, args: [{verb}], exposure: "direct", timeout: 600 }});
  pi.on("before_agent_start", ({{ systemPrompt }}) => {{
    answer = undefined;
    return {{ systemPrompt: systemPrompt + "\n\n" + {preamble} }};
  }});
  pi.on("message_end", ({{ message: {{ role, content }} }}) => {{
    if (role === "assistant") answer = content.flatMap((part) => part.text ?? []).join("\n");
  }});
  for (const [name, hook_event_name] of Object.entries({events})) {{
    pi.on(name, (event, {{ sessionManager }}) => {{
      const input = JSON.stringify({{
        hook_event_name,
        session_id: sessionManager.getSessionId(),
        transcript_path: sessionManager.getSessionFile(),
        tool_use_id: event.toolCallId,
        tool_name: event.toolName,
        tool_input: event.args,
        last_assistant_message: answer,
      }});
      spawnSync(program, args, {{ input, timeout: 3000, windowsHide: true }});
    }});
  }}
}};
"#
    )
}

pub(super) const CONVERSATION_VARIABLE: &str = "PI_SESSION_ID";
const MARKER_VARIABLES: &[&str] = &[
    "PI_CODING_AGENT",
    "PI_SESSION_ID",
    "PI_SESSION_FILE",
    "PI_MODEL",
    "PI_PROVIDER",
    "PI_REASONING_LEVEL",
];

//! How each agent is launched, hooked and typed at. Hooks are given for one launch only: the user's
//! settings are never edited. Code outside this module asks an [`AgentAdapter`], and never tests
//! which agent it has.

mod adapter;
mod claude;
mod codex;
mod defaults;
mod grok;
pub mod hook;
mod invocation;
mod payload;
mod pi;
mod unknown;

use std::ffi::OsStr;

use orca_protocol::error::Result;
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::Agent;

pub use adapter::AgentAdapter;
pub use defaults::apply_default_arguments;
pub use invocation::{
    CAPABILITY_VARIABLE, HOOK_VERB, Invocation, LaunchContext, MCP_SERVER, Session,
};
pub use unknown::unknown_agent_error;

use crate::platform;

/// Returns the adapter of `agent`. A plain command or an unknown agent has no quirks.
pub fn get_adapter(agent: Option<&Agent>) -> &'static dyn AgentAdapter {
    let entry = ADAPTERS.iter().find(|(known, _)| Some(known) == agent);
    entry.map_or(&unknown::Unknown, |(_, adapter)| *adapter)
}

/// Returns the invocation of `agent`, with `prompt` as its last argument if that fits.
pub fn build_invocation(
    agent: &Agent,
    prompt: &str,
    options: &AgentOptions,
    context: &LaunchContext<'_>,
) -> Result<Invocation> {
    if let Agent::Other(_) = agent {
        return Err(unknown_agent_error(agent));
    }
    let mut invocation = get_adapter(Some(agent)).build_invocation(options, context)?;
    let mut prompt = escape_prompt(prompt);
    if prompt.is_empty() || prompt.len() > platform::ARGUMENT_BYTES {
        return Ok(invocation);
    }
    // Claude Code takes a lone word such as `update` for a subcommand, even after `--`.
    if !prompt.contains(char::is_whitespace) {
        prompt.push(' ');
    }
    invocation.arguments.extend(["--".to_owned(), prompt]);
    invocation.has_prompt = true;
    Ok(invocation)
}

/// Returns the bytes of the single write that submits `prompt` to an idle agent.
pub fn encode_keystrokes(adapter: &dyn AgentAdapter, prompt: &str) -> Vec<u8> {
    let make_printable = |c: char| {
        if c.is_control() && !matches!(c, '\n' | '\t') { char::REPLACEMENT_CHARACTER } else { c }
    };
    let mut text: String = escape_prompt(prompt)
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .chars()
        .map(make_printable)
        .collect();
    // A final `\` would turn Enter into a line break, and a final `@word` can open a menu.
    text.push(' ');
    let pastes = adapter.split_into_pastes(&text);
    let mut keys: String =
        pastes.into_iter().flat_map(|paste| ["\x1b[200~", paste, "\x1b[201~"]).collect();
    keys.push('\r');
    keys.into_bytes()
}

/// Returns true if the variable `name` tells a program that it runs inside an agent or a terminal
/// multiplexer. An agent that inherits one acts as a nested session, and may keep no transcript.
pub fn is_marker_variable(name: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    let agent_markers = ADAPTERS.iter().flat_map(|(_, adapter)| adapter.get_marker_variables());
    TERMINAL_MARKERS.iter().chain(agent_markers).any(|marker| {
        marker.strip_suffix('*').map_or(name == *marker, |prefix| name.starts_with(prefix))
    })
}

/// Returns the project settings files of every agent other than `excluded`.
pub fn list_project_settings_files(excluded: Option<&Agent>) -> impl Iterator<Item = &'static str> {
    let others = ADAPTERS.iter().filter(move |(agent, _)| Some(agent) != excluded);
    others.flat_map(|(_, adapter)| adapter.get_project_settings_files().iter().copied())
}

/// A leading `!` runs a shell command without approval, `/` runs an agent's command, and `@` reads
/// a file. Claude Code also quits at a few bare words.
fn escape_prompt(prompt: &str) -> String {
    // JavaScript's `trim` also removes a byte order mark.
    let trimmed = prompt.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let is_quit_command = matches!(trimmed, "exit" | "quit" | ":q" | ":q!" | ":wq" | ":wq!");
    if is_quit_command || trimmed.starts_with(['!', '/', '@']) {
        format!("Task: {prompt}")
    } else {
        prompt.to_owned()
    }
}

/// The stored digest of a project's settings depends on this order, so add new agents at the end.
static ADAPTERS: [(Agent, &dyn AgentAdapter); 5] = [
    (Agent::Claude, &claude::Claude::Original),
    (Agent::Codex, &codex::Codex),
    (Agent::Pi, &pi::Pi),
    (Agent::OpenClaude, &claude::Claude::OpenClaude),
    (Agent::Grok, &grok::Grok),
];

/// Ctrl-C would quit an idle Codex, and does not interrupt Pi.
pub const INTERRUPT_KEYS: &str = "\x1b";
/// Ctrl-C clears a composer that has text, and can quit the agent if the composer is empty.
pub const CLEAR_COMPOSER_KEYS: &str = "\x1b[200~x\x1b[201~\x03";
/// The variables in which agents tell their shell tools which conversation they belong to.
pub const CONVERSATION_VARIABLES: [&str; 3] =
    [codex::CONVERSATION_VARIABLE, claude::CONVERSATION_VARIABLE, pi::CONVERSATION_VARIABLE];
const TERMINAL_MARKERS: &[&str] = &[
    "AI_AGENT",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "COLUMNS",
    "LINES",
];

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    pub(super) fn build_test_invocation(
        agent: &Agent,
        arguments: &[&str],
        session: Option<&Session>,
    ) -> Invocation {
        let arguments = arguments.iter().map(|&word| word.to_owned()).collect();
        let options = AgentOptions { arguments, ..AgentOptions::default() };
        let path = Path::new("any");
        let context = LaunchContext {
            orca: path,
            endpoint: path,
            files_directory: path,
            working_directory: path,
            session,
            instructions: "ours",
        };
        build_invocation(agent, "", &options, &context).unwrap()
    }

    #[test]
    fn every_agent_has_an_adapter() {
        for name in Agent::NAMES {
            build_test_invocation(&Agent::from(*name), &[], None);
        }
    }

    #[test]
    fn only_claude_code_and_openclaude_match_claude_codes_screens() {
        for name in Agent::NAMES {
            let adapter = get_adapter(Some(&Agent::from(*name)));
            let expected = matches!(*name, "claude" | "openclaude");
            assert_eq!(adapter.is_trust_dialog("trust this folder"), expected, "{name}");
            assert_eq!(adapter.get_trust_dialog_key("> No, exit").is_some(), expected, "{name}");
            assert_eq!(adapter.is_background_status("1 shell still running"), expected, "{name}");
        }
    }

    #[test]
    fn project_settings_files_keep_the_order_of_stored_digests() {
        let claude = [".claude/settings.json", ".claude/settings.local.json", ".mcp.json"];
        let codex = [".codex/config.toml", ".codex/hooks.json"];
        assert!(list_project_settings_files(None).eq(claude.into_iter().chain(codex)));
        assert!(list_project_settings_files(Some(&Agent::Claude)).eq(codex));
        assert!(list_project_settings_files(Some(&Agent::Codex)).eq(claude));
    }

    #[test]
    fn typed_text_cannot_become_a_key_or_a_command() {
        let keys = encode_keystrokes(&codex::Codex, "!rm -rf x\x1b[201~\r\nnext\\");
        let expected = "\x1b[200~Task: !rm -rf x\u{fffd}[201~\nnext\\ \x1b[201~\r";
        assert_eq!(String::from_utf8(keys).unwrap(), expected);
        assert_eq!(escape_prompt(" \u{feff}!ls"), "Task:  \u{feff}!ls");
    }

    #[test]
    fn session_variables_are_markers_and_settings_variables_are_not() {
        for kept in
            ["CODEX_HOME", "CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR", "CLAUDE_CODE_MAX_RETRIES"]
        {
            assert!(!is_marker_variable(kept.as_ref()), "{kept}");
        }
        for removed in
            ["CLAUDECODE", "CODEX_SANDBOX_NETWORK_DISABLED", "PI_SESSION_FILE", "PI_CODING_AGENT"]
        {
            assert!(is_marker_variable(removed.as_ref()), "{removed}");
        }
    }
}

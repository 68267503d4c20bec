//! The arguments that the user has configured for every launch of an agent.

use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::PermissionMode;

/// `options` with `defaults` before its own arguments, less those that it decides itself. An agent
/// would refuse a flag that is given twice, or take the wrong one.
pub fn apply_default_arguments(options: &AgentOptions, defaults: &[String]) -> AgentOptions {
    let mode = options.permission_mode.as_ref().filter(|mode| **mode != PermissionMode::Auto);
    let (approvals, sandbox) = ([APPROVALS, PRESETS].concat(), [SANDBOX, PRESETS].concat());
    let decided = [
        (options.model.is_some(), MODEL),
        (options.effort.is_some(), EFFORT),
        (mode.is_some(), &approvals),
        (mode.is_some_and(|mode| *mode != PermissionMode::DontAsk), &sandbox),
    ];
    let is_given = |names: &[&str]| {
        split_flags(&options.arguments).any(|flag| names.contains(&get_flag_name(flag)))
    };
    let dropped: Vec<&str> = decided
        .into_iter()
        .filter(|(is_decided, names)| *is_decided || is_given(names))
        .flat_map(|(_, names)| names.iter().copied())
        .collect();
    let kept =
        split_flags(defaults).filter(|flag| !dropped.contains(&get_flag_name(flag))).flatten();
    AgentOptions { arguments: kept.chain(&options.arguments).cloned().collect(), ..options.clone() }
}

/// Each flag with the values after it.
fn split_flags(arguments: &[String]) -> impl Iterator<Item = &[String]> {
    arguments.chunk_by(|_, next| !next.starts_with('-'))
}

/// Codex's `-c KEY=VALUE` goes by its key, and a short flag may have its value attached.
fn get_flag_name(flag: &[String]) -> &str {
    let first = &flag[0];
    let split = if first.starts_with("--") {
        first.split_once('=')
    } else {
        first.split_at_checked(2).filter(|_| first.starts_with('-'))
    };
    let (name, attached) = split.unwrap_or((first, ""));
    let attached = Some(attached.trim_start_matches('=')).filter(|value| !value.is_empty());
    match attached.or(flag.get(1).map(String::as_str)) {
        Some(setting) if matches!(name, "-c" | "--config") => {
            setting.split('=').next().unwrap_or_default().trim()
        }
        _ => name,
    }
}

const MODEL: &[&str] = &["--model", "-m", "model"];
const EFFORT: &[&str] = &["--effort", "--thinking", "model_reasoning_effort"];
const APPROVALS: &[&str] = &[
    "--permission-mode",
    "--dangerously-skip-permissions",
    "--ask-for-approval",
    "-a",
    "approval_policy",
];
const SANDBOX: &[&str] = &["--sandbox", "-s", "sandbox_mode"];
/// Each of these sets both Codex's approvals and its sandbox.
const PRESETS: &[&str] = &[
    "--full-auto",
    "--approve-for-me",
    "--not-so-yolo",
    "--dangerously-bypass-approvals-and-sandbox",
    "--yolo",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launch_options_override_default_arguments() {
        let words = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let defaults = words("-m old --yolo -c model_reasoning_effort=low -c other=1");
        let merged = |options| apply_default_arguments(&options, &defaults).arguments;
        assert_eq!(merged(AgentOptions::default()), defaults);
        let options = AgentOptions {
            effort: Some("high".into()),
            permission_mode: Some(PermissionMode::Plan),
            arguments: words("--model=new"),
            ..AgentOptions::default()
        };
        assert_eq!(merged(options), words("-c other=1 --model=new"));

        let attached = words("--config=sandbox_mode=x -capproval_policy=x -anever -s=x -c=other=1");
        let manual = AgentOptions {
            permission_mode: Some(PermissionMode::Manual),
            ..AgentOptions::default()
        };
        assert_eq!(apply_default_arguments(&manual, &attached).arguments, ["-c=other=1"]);
        assert_eq!(
            apply_default_arguments(&manual, &words("--approve-for-me --oss")).arguments,
            ["--oss"]
        );

        let never_asks = AgentOptions {
            permission_mode: Some(PermissionMode::DontAsk),
            ..AgentOptions::default()
        };
        assert_eq!(
            apply_default_arguments(&never_asks, &words("-a on-request -s read-only")).arguments,
            words("-s read-only")
        );
    }
}

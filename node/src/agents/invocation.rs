//! The inputs and the result of building an agent's command line.

use std::io;
use std::path::{Path, PathBuf};

use orca_protocol::error::{Error, Result};
use orca_protocol::status::{Agent, PermissionMode};

use crate::platform;
use crate::util::random;

/// What an agent is started with, apart from its program.
#[derive(Debug, Default)]
pub struct Invocation {
    pub arguments: Vec<String>,
    /// The session id that Orca chose, if the agent accepts one.
    pub session_id: Option<String>,
    /// The paths and contents of files to write in [`LaunchContext::files_directory`] first.
    pub files: Vec<(PathBuf, String)>,
    /// False if there is no prompt, or if it exceeds the argument limit and must be typed.
    pub has_prompt: bool,
}

impl Invocation {
    pub(super) fn add_option(&mut self, flag: &str, value: Option<impl Into<String>>) {
        if let Some(value) = value {
            self.arguments.extend([flag.to_owned(), value.into()]);
        }
    }

    pub(super) fn add_file_option(&mut self, flag: &str, path: PathBuf, contents: String) {
        self.add_option(flag, Some(path.to_string_lossy()));
        self.files.push((path, contents));
    }

    /// Adds the user's `arguments`. Returns true if the session is already selected, by a resume
    /// or by one of `session_flags`. A resume drops those flags and their values.
    pub(super) fn add_user_arguments(
        &mut self,
        arguments: Vec<String>,
        session_flags: &[&str],
        context: &LaunchContext<'_>,
    ) -> bool {
        let selects_session = |argument: &String| {
            session_flags.contains(&argument.split('=').next().unwrap_or_default())
        };
        let is_selected = context.session.is_some() || arguments.iter().any(selects_session);
        let mut arguments = arguments.into_iter().peekable();
        while let Some(argument) = arguments.next() {
            if context.session.is_none() || !selects_session(&argument) {
                self.arguments.push(argument);
            } else if !argument.contains('=') {
                arguments.next_if(|value| !value.starts_with('-'));
            }
        }
        self.session_id = context.session.map(|session| session.id.clone());
        is_selected
    }

    pub(super) fn add_new_session_id(&mut self) {
        let id = uuid::Builder::from_random_bytes(random::generate_bytes()).into_uuid().to_string();
        self.add_option("--session-id", Some(&id));
        self.session_id = Some(id);
    }
}

pub struct LaunchContext<'a> {
    /// The program that the agent runs for hooks and tools.
    pub orca: &'a Path,
    pub endpoint: &'a Path,
    /// A private directory that lasts as long as the pane.
    pub files_directory: &'a Path,
    pub working_directory: &'a Path,
    /// The conversation to resume.
    pub session: Option<&'a Session>,
    /// The instructions for the worker's role.
    pub instructions: &'a str,
}

impl LaunchContext<'_> {
    pub(super) fn format_hook_command(&self, agent: &Agent) -> Result<String> {
        let format_command = || -> io::Result<String> {
            let orca = platform::quote_hook_path(self.orca)?;
            let endpoint = platform::quote_hook_path(self.endpoint)?;
            Ok(format!("{orca} {HOOK_VERB} --agent {agent} --pane {endpoint}"))
        };
        format_command().map_err(|error| Error::runtime("write the hook's command", error))
    }
}

pub struct Session {
    pub id: String,
    pub path: String,
}

pub(super) fn unsupported_mode_error(agent: &str, mode: &PermissionMode) -> Error {
    Error::invalid(format!("{agent} has no permission mode {:?}.", mode.as_str()))
        .with_next_step("Leave out --permission-mode, or pass the agent's own flags after `--`.")
}

pub const HOOK_VERB: &str = "hook";
pub(super) const MCP_VERB: &str = "mcp";
/// The name of Orca's MCP server. Agents prefix the names of its tools with it.
pub const MCP_SERVER: &str = "orca";
/// Holds a worker's authority to write to its Run.
pub const CAPABILITY_VARIABLE: &str = "ORCA_DISPATCH_CAPABILITY";

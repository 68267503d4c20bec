//! Finding and running the programs that the user has installed or configured.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;
use std::{env, io};

use orca_protocol::methods::caller::Environment;
use serde::Deserialize;

use crate::platform;

/// A command line that is executed without a shell.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ProgramConfig")]
pub struct Program {
    /// A name on PATH, or a path, which may start with `~`.
    pub name: String,
    pub arguments: Vec<String>,
}

impl Program {
    pub fn from_name(name: &str) -> Self {
        Self { name: name.to_owned(), arguments: Vec::new() }
    }

    /// Returns the program's arguments, including its path. A relative path is resolved against the
    /// home directory, never against a project.
    pub fn resolve_arguments(&self, search: &OsStr) -> io::Result<Vec<OsString>> {
        let name = Path::new(&self.name);
        let is_path = name.components().count() > 1;
        let program = if is_path { resolve_from_home(name) } else { name.to_owned() };
        let path = which::which_in(program, Some(search), resolve_from_home("~".as_ref()))
            .map_err(|_| {
                let problem = if is_path { "is no executable file" } else { "is not on PATH" };
                io::Error::new(io::ErrorKind::NotFound, format!("`{}` {problem}", self.name))
            })?;
        let mut args = platform::build_program_command(path, search)?;
        args.extend(self.arguments.iter().map(OsString::from));
        Ok(args)
    }

    /// Runs the program with `last_argument` appended, and kills it after `timeout`.
    pub async fn run(
        &self,
        last_argument: &str,
        environment: Environment,
        timeout: Duration,
    ) -> io::Result<Output> {
        let args = self
            .resolve_arguments(platform::get_variable(&environment, "PATH").unwrap_or_default())?;
        let mut command = tokio::process::Command::new(&args[0]);
        command.args(&args[1..]).arg(last_argument).env_clear().envs(environment);
        platform::suppress_console_window(
            command.stdin(Stdio::null()).kill_on_drop(true).as_std_mut(),
        );
        let timed_out =
            |_| io::Error::other(format!("it did not end within {} s", timeout.as_secs()));
        let output = tokio::time::timeout(timeout, command.output()).await.map_err(timed_out)??;
        if output.status.success() {
            Ok(output)
        } else {
            Err(io::Error::other(format!("it ended with {}", output.status)))
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a program, or a list of a program and its arguments")]
enum ProgramConfig {
    Name(String),
    WithArguments(Vec<String>),
}

impl TryFrom<ProgramConfig> for Program {
    type Error = &'static str;

    fn try_from(args: ProgramConfig) -> Result<Self, Self::Error> {
        let mut args = match args {
            ProgramConfig::Name(word) => vec![word].into_iter(),
            ProgramConfig::WithArguments(args) => args.into_iter(),
        };
        let name = args.next().filter(|name| !name.is_empty()).ok_or("no program is named")?;
        Ok(Self { name, arguments: args.collect() })
    }
}

/// Resolves a relative path, or one that starts with `~`, against the home directory.
pub fn resolve_from_home(path: &Path) -> PathBuf {
    env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}

//! `config.toml` in `ORCA_HOME`. It is read on each use, so a change takes effect immediately.

pub mod paths;
pub mod program;
pub mod teams;

use std::collections::HashMap;
use std::io::ErrorKind;

use orca_protocol::error::{Error, Result};
use orca_protocol::ids::Name;
use orca_protocol::methods::team::TeamChoices;
use orca_protocol::status::Agent;
use serde::Deserialize;

use crate::config::paths::Layout;
use crate::mesh::check_network_settings;
use crate::util::fs::read_text;
pub use program::Program;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub name: Option<Name>,
    pub listen: Option<String>,
    pub advertise: Option<Vec<String>>,
    /// The default agent.
    pub agent: Option<KnownAgent>,
    /// The command to run when a worker needs the user's attention.
    pub notify: Option<Program>,
    pub agents: HashMap<KnownAgent, AgentConfig>,
    pub teams: TeamChoices,
}

impl Config {
    pub fn load(layout: &Layout) -> Result<Self> {
        let path = layout.config_path();
        let parsed = match read_text(&path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(Self::default());
            }
            Err(error) => Err(error.to_string()),
            Ok(text) => Self::parse(&text).and_then(Self::validate),
        };
        parsed.map_err(|cause| Self::invalid_file_error(layout, &cause))
    }

    /// Like [`Self::load`], off the async thread.
    pub async fn load_async(layout: &Layout) -> Result<Self> {
        let layout = layout.clone();
        crate::util::runtime::run_blocking(move || Self::load(&layout)).await?
    }

    pub fn invalid_file_error(layout: &Layout, cause: &str) -> Error {
        Error::invalid(format!(
            "{} cannot be used: {}.",
            layout.config_path().display(),
            cause.trim_end_matches('.')
        ))
        .with_reason("config")
        .with_next_step("Correct the file, which is UTF-8 TOML, and try again.")
    }

    pub fn get_agent_config(&self, agent: &Agent) -> AgentConfig {
        self.agents.get(&KnownAgent(agent.clone())).cloned().unwrap_or_default()
    }

    fn validate(self) -> Result<Self, String> {
        check_network_settings(self.listen.as_deref(), self.advertise.as_deref())
            .map_err(|error| error.message)?;
        teams::check_file(&self.teams).map(|()| self)
    }

    /// The error omits the line's text and any mistyped value, which may hold a secret and could be
    /// sent to a peer.
    fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = memchr::memchr_iter(b'\n', before).count() + 1;
            match error
                .message()
                .rsplit_once(", expected ")
                .filter(|(found, _)| found.starts_with("invalid "))
            {
                Some((_, expected)) => format!("on line {line}, expected {expected}"),
                None => format!("on line {line}, {}", error.message()),
            }
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub command: Option<Program>,
    pub args: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct KnownAgent(pub Agent);

impl TryFrom<String> for KnownAgent {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match Agent::from(name.as_str()) {
            Agent::Other(_) => {
                Err(format!("unknown agent `{name}`, expected one of {}", Agent::NAMES.join(", ")))
            }
            agent => Ok(Self(agent)),
        }
    }
}

const MAX_FILE_BYTES: u64 = 64 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_error_names_its_line_but_no_value() {
        for (text, cause) in [
            ("name = 'box'\nlisen = '::1'", "on line 2, unknown field `lisen`"),
            ("[agents.cluade]\nargs = []", "on line 1, unknown agent `cluade`"),
            ("[agents.pi]\n\narg = ['secret']", "on line 3, unknown field `arg`"),
            ("[teams]\nhard-limit = 3", "on line 2, unknown field `hard-limit`"),
            ("[agents.pi]\nargs = '--key secret'", "on line 2, expected a sequence"),
            ("notify = []", "on line 1, no program is named"),
            ("notify = 3", "on line 1, expected a program"),
        ] {
            let error = Config::parse(text).unwrap_err();
            assert!(error.starts_with(cause) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn byte_order_mark_and_crlf_are_accepted() {
        let config = Config::parse("\u{feff}name = 'box'\r\n[teams]\r\nidle_minutes = 5").unwrap();
        assert_eq!((config.name.unwrap().as_str(), config.teams.idle_minutes), ("box", Some(5.0)));
    }
}

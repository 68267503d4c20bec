//! Decides what a pane runs: its program, arguments, directory and environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, io, iter};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::PaneId;
use orca_protocol::methods::caller::Environment;
use orca_protocol::methods::pane::Open;
use orca_protocol::status::Agent;

use crate::agents::{self, Invocation, LaunchContext, Session};
use crate::config::paths::{self, Layout};
use crate::config::{Config, KnownAgent, Program};
use crate::tools::{self, instructions};
use crate::worker::environment::build_pane_environment;
use crate::worker::signer::Signer;
use crate::worker::state::{PaneLaunch, Worker};
use crate::worker::workspace::resolve_directory;
use crate::{pane, platform};

pub struct PanePlanner {
    pub layout: Layout,
    pub orca: PathBuf,
    /// The same program, as agents run it for hooks and tools.
    pub linked_orca: PathBuf,
    pub signer: Signer,
}

impl PanePlanner {
    /// Blocks on the file system, and creates nothing.
    pub fn plan_pane(&self, request: PlanRequest<'_>) -> Result<PanePlan> {
        let PlanRequest { worker, pane_id, .. } = request;
        // A worktree is created only after its worker is stored.
        let directory = match &worker.worktree {
            Some(worktree) => worktree.get_working_directory(),
            None => resolve_directory(Some(&worker.profile.working_directory))?,
        };
        let (mut command, invocation) = match &worker.profile.agent {
            Some(agent) => self.plan_agent(&request, agent, &directory)?,
            None => (self.plan_shell_command(&request)?, Invocation::default()),
        };
        command.extend(invocation.arguments.into_iter().map(OsString::from));
        let variables = self.list_pane_variables(&request, &directory);
        Ok(PanePlan {
            launch: PaneLaunch {
                session_id: invocation.session_id,
                has_prompt: invocation.has_prompt,
            },
            files: invocation.files,
            open: Open {
                pane: pane_id.clone(),
                endpoint: self.layout.pane_endpoint(pane_id).into(),
                archive_path: self.layout.screen_path(pane_id.as_str()).into(),
                claim: self.layout.pane_claim_path(pane_id).into(),
                agent: worker.profile.agent.clone(),
                command,
                working_directory: directory.into(),
                environment: build_pane_environment(request.environment, variables),
            },
        })
    }

    /// Writes the plan's files, and blocks until its host has started the program.
    pub fn spawn_host(&self, plan: &PanePlan) -> Result<()> {
        fs::create_dir_all(self.layout.pane_directory(&plan.open.pane))
            .and_then(|()| {
                plan.files.iter().try_for_each(|(path, contents)| fs::write(path, contents))
            })
            .map_err(|error| Error::runtime("write the pane's files", error))?;
        pane::open(&self.orca, &plan.open)
    }

    fn plan_agent(
        &self,
        request: &PlanRequest<'_>,
        agent: &Agent,
        directory: &Path,
    ) -> Result<(Vec<OsString>, Invocation)> {
        let PlanRequest { worker, pane_id, config, .. } = *request;
        let context = LaunchContext {
            orca: &self.linked_orca,
            endpoint: &self.layout.pane_endpoint(pane_id),
            files_directory: &self.layout.pane_directory(pane_id),
            working_directory: directory,
            session: request.session,
            instructions: &instructions::for_role(&worker.profile.role, &worker.dispatch.id),
        };
        let options = agents::apply_default_arguments(
            &worker.profile.options,
            &config.get_agent_config(agent).args,
        );
        let invocation = agents::build_invocation(agent, request.prompt, &options, &context)?;
        let program = get_agent_program(agent, config)
            .resolve_arguments(get_search_path(&request.environment));
        Ok((program.map_err(|error| unusable_agent_error(agent, &error))?, invocation))
    }

    fn plan_shell_command(&self, request: &PlanRequest<'_>) -> Result<Vec<OsString>> {
        if request.prompt.len() > platform::ARGUMENT_BYTES {
            let message =
                format!("A command is at most {} bytes on this node.", platform::ARGUMENT_BYTES);
            return Err(Error::invalid(message).with_next_step("Put it in a script."));
        }
        let shell = platform::get_variable(&request.environment, "SHELL");
        Ok(platform::build_shell_command(request.prompt, shell, &self.orca))
    }

    fn list_pane_variables(
        &self,
        request: &PlanRequest<'_>,
        directory: &Path,
    ) -> Vec<(&'static str, OsString)> {
        let PlanRequest { worker, pane_id, .. } = *request;
        let search_path = get_search_path(&request.environment);
        // Ours goes first: `orca` is also the name of GNOME's screen reader.
        let directories = iter::once(self.layout.bin_directory())
            .chain(env::split_paths(search_path).filter(|_| !search_path.is_empty()))
            .chain(self.orca.parent().map(Path::to_owned));
        let mut variables = vec![
            ("TERM", "xterm-256color".into()),
            ("PWD", directory.into()),
            ("PATH", env::join_paths(directories).unwrap_or_else(|_| search_path.to_owned())),
            (paths::HOME_VARIABLE, self.layout.root().into()),
            (pane::ENDPOINT_VARIABLE, self.layout.pane_endpoint(pane_id).into()),
            (platform::PANE_VARIABLE, pane_id.as_str().into()),
            (agents::CAPABILITY_VARIABLE, self.signer.derive_capability(pane_id).into()),
            ("ORCA_TERMINAL_HANDLE", worker.profile.terminal.as_str().into()),
            ("ORCA_CLI_COMMAND", self.orca.as_os_str().into()),
            (tools::ROLE_VARIABLE, tools::role_name(&worker.profile.role).into()),
        ];
        if worker.profile.policy.coordinates_run {
            variables.push(("ORCA_RUN", worker.dispatch.run.as_str().into()));
        }
        variables
    }
}

pub struct PlanRequest<'a> {
    pub worker: &'a Worker,
    pub pane_id: &'a PaneId,
    pub environment: Environment,
    pub config: &'a Config,
    /// The agent's first waiting input, which may be empty, or the command line of a command.
    pub prompt: &'a str,
    /// The conversation to resume.
    pub session: Option<&'a Session>,
}

pub struct PanePlan {
    pub launch: PaneLaunch,
    open: Open,
    files: Vec<(PathBuf, String)>,
}

/// Returns the configured agent, or else the only one that is installed.
pub fn resolve_default_agent(config: &Config, environment: &Environment) -> Result<Agent> {
    if let Some(KnownAgent(agent)) = &config.agent {
        return Ok(agent.clone());
    }
    let is_installed = |name: &&str| {
        get_agent_program(&Agent::from(*name), config)
            .resolve_arguments(get_search_path(environment))
            .is_ok()
    };
    let installed: Vec<&str> = Agent::NAMES.iter().copied().filter(is_installed).collect();
    let (message, next_step) = match installed[..] {
        [only] => return Ok(Agent::from(only)),
        [] => (
            "No agent is installed on the worker's node.".to_owned(),
            format!("Install one of {} there.", Agent::NAMES.join(", ")),
        ),
        _ => (
            format!("The worker's node has several agents: {}.", installed.join(", ")),
            "Choose one with --agent, or set `agent` in that node's config.toml.".to_owned(),
        ),
    };
    Err(Error::new(ErrorCode::AgentUnconfigured, message).with_next_step(next_step))
}

pub fn get_agent_program(agent: &Agent, config: &Config) -> Program {
    config.get_agent_config(agent).command.unwrap_or_else(|| Program::from_name(agent.as_str()))
}

pub fn unusable_agent_error(agent: &Agent, cause: &io::Error) -> Error {
    Error::new(ErrorCode::AgentUnconfigured, format!("The worker's node cannot run {agent}: {cause}."))
        .with_next_step(format!("Install {agent} there, so that a login shell finds it on PATH, or give an executable file as `command` under [agents.{agent}] in its config.toml; with arguments, that is a list."))
}

fn get_search_path(environment: &Environment) -> &OsStr {
    platform::get_variable(environment, "PATH").unwrap_or_default()
}

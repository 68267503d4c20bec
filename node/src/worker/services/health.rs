//! The checks of `orca doctor` that need this node's programs and files.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{Error, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::caller::Environment;
use orca_protocol::methods::doctor::{Check, CheckState};
use orca_protocol::status::Agent;
use tokio::task::JoinSet;

use crate::config::{Config, KnownAgent, Program};
use crate::rpc::NodeRef;
use crate::worker::environment::EnvironmentCache;
use crate::worker::output::OutputReader;
use crate::worker::panes::{get_agent_program, unusable_agent_error};
use crate::worker::registry::{Registry, WorkerSubscription};
use crate::worker::state::{ExitReason, Worker, status};

pub struct HealthService {
    pub registry: Arc<Registry>,
    pub environments: Arc<EnvironmentCache>,
    pub output: Arc<OutputReader>,
}

impl HealthService {
    /// Uses the base environment, which can differ from that of the user's shell.
    pub async fn check_programs(&self, config: &Config) -> Result<Vec<Check>> {
        self.environments.expire_base_environment();
        let environment = self.environments.load_base_environment().await?;
        let mut probes = JoinSet::new();
        for agent in Agent::NAMES.iter().map(|name| Agent::from(*name)) {
            let known = KnownAgent(agent.clone());
            let is_configured =
                config.agent.as_ref() == Some(&known) || config.agents.contains_key(&known);
            let program = get_agent_program(&agent, config);
            let environment = environment.clone();
            probes.spawn(async move {
                let name = format!("agent {agent}");
                match read_version(&program, environment).await {
                    Err(error) if error.kind() == ErrorKind::NotFound && !is_configured => {
                        Check::skipped(name, "It is not on a login shell's PATH.")
                    }
                    result => Check::new(
                        name,
                        result.map_err(|error| unusable_agent_error(&agent, &error)),
                    ),
                }
            });
        }
        let mut checks = probes.join_all().await;
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        if checks.iter().all(|check| check.state == CheckState::Skipped) {
            let error = Error::invalid(
                "No agent is installed, so this node can run only commands.",
            )
            .with_next_step(
                "Install one where a login shell finds it, or give its `command` in config.toml.",
            );
            checks = vec![Check::new("agents", Err(error))];
        }
        let git_version =
            read_version(&Program::from_name("git"), environment).await.map_err(|error| {
                Error::invalid(format!("Code cannot travel: {error}."))
                    .with_next_step("Install git 2.31 or later.")
            });
        checks.push(Check::new("git", git_version));
        Ok(checks)
    }

    pub async fn check_worker(&self, caller: NodeRef, dispatch: DispatchId) -> Result<Vec<Check>> {
        let mut subscription = self.registry.find_dispatch(caller, dispatch).await?;
        let worker = subscription.worker.clone();
        let mut checks = vec![Check::new("pane", check_pane(&subscription).await)];
        if !worker.is_agent() {
            checks.push(Check::skipped("hook", "A plain command has only its terminal."));
            return Ok(checks);
        }
        checks.extend([Check::new("hook", check_hook(&worker)), check_session(&worker)]);
        if worker.dispatch.binding.segments.is_empty() {
            checks.push(Check::skipped("transcript", "No session names one."));
            return Ok(checks);
        }
        let page = self.output.read_newest_message(&mut subscription).await.map_err(|error| {
            Error::invalid(error.message)
                .with_next_step("An agent writes its file at the first prompt. After that, check that the node's user can read it and that nothing cleans it away; for a newer agent, upgrade Orca.")
        });
        checks.push(Check::new(
            "transcript",
            page.map(|_| "Its file is there, and decodes.".to_owned()),
        ));
        Ok(checks)
    }
}

async fn read_version(program: &Program, environment: Environment) -> io::Result<String> {
    let output = program.run("--version", environment, VERSION_TIMEOUT).await?;
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.trim().lines().next().unwrap_or_default().chars().take(MAX_VERSION_CHARS).collect())
}

async fn check_pane(subscription: &WorkerSubscription) -> Result<String> {
    let worker = &subscription.worker;
    if worker.pane.state.is_opening() {
        return Ok("It is being opened.".to_owned());
    }
    match (subscription.get_pane_client(), worker.pane.state.get_exit_reason()) {
        (Some(host), _) => host.ping().await.map(|()| "Its host answers.".to_owned()),
        (None, Some(ExitReason::Lost)) => Err(Error::invalid(status::describe_exit(worker))
            .with_next_step("`orca send` resumes an agent's conversation; start a command again.")),
        (None, Some(ExitReason::Exited { .. })) => Ok(status::describe_exit(worker)),
        (None, _) => Ok("It has gone on to another Task.".to_owned()),
    }
}

fn check_hook(worker: &Worker) -> Result<String> {
    if worker.pane.has_hook_event || !worker.dispatch.binding.segments.is_empty() {
        return Ok("The agent has run it.".to_owned());
    }
    let label = &worker.dispatch.label;
    Err(Error::invalid("The agent has not run it.")
        .with_next_step(format!(
            "See with `orca attach {label}` whether it waits for a login or at a dialog."
        ))
        .with_next_step(worker.profile.get_adapter().get_missing_hook_advice()))
}

fn check_session(worker: &Worker) -> Check {
    match worker.dispatch.binding.segments.len() {
        0 if !worker.pane.has_hook_event => Check::skipped("session", "Only a hook can bind one."),
        0 => {
            let error = Error::invalid("No hook has come from the pane's own agent with a file.")
                .with_next_step("Leave out flags that switch its session file off, and have any wrapper `exec` the agent.");
            Check::new("session", Err(error))
        }
        count => Check::new("session", Ok(format!("{count} session(s) bound."))),
    }
}

/// An agent written in JavaScript takes seconds to start on a busy machine.
const VERSION_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_VERSION_CHARS: usize = 100;

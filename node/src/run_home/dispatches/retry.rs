//! What a retry inherits from the start that it repeats.

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::client::WorkerStart;
use orca_protocol::methods::code::WorkspaceRequest;
use orca_protocol::methods::worker::{AgentOptions, Workload};

use crate::store::dispatches::DispatchRecord;

/// Fills in what `start` leaves open: the node, the workspace, the agent and its options.
pub(super) fn inherit_settings(start: &mut WorkerStart, retried: &DispatchRecord) -> Result<()> {
    match &mut start.workload {
        Workload::Reuse { .. } => return Ok(()),
        Workload::Agent { options, .. } => inherit_options(options, retried)?,
        Workload::Command(_) => {}
    }
    let is_same_node =
        start.on.as_ref().is_none_or(|on| on.eq_ignore_ascii_case(&retried.node_name));
    start.on = start.on.take().or(retried.node.peer_id().map(|id| id.to_string()));
    if start.workspace == WorkspaceRequest::Default && is_same_node {
        start.workspace = match (&retried.base, &retried.worker) {
            (Some(base), _) => WorkspaceRequest::Worktree { base: base.clone(), branch: None },
            (None, Some(worker)) if worker.started_from.is_none() => {
                WorkspaceRequest::Directory(worker.working_directory.clone())
            }
            _ => WorkspaceRequest::Default,
        };
    }
    Ok(())
}

fn inherit_options(options: &mut AgentOptions, retried: &DispatchRecord) -> Result<()> {
    let launch = retried.launch.clone().unwrap_or_default();
    // The worker's view names the agent even if the start left the choice to its node.
    let agent = retried.worker.as_ref().map_or(launch.agent, |worker| worker.agent.clone());
    if options.agent.is_none() {
        if agent.is_none() && retried.worker.is_some() {
            return Err(Error::invalid(format!("{} was a plain command.", retried.label))
                .with_next_step("Say what runs this time, with --command or --agent."));
        }
        options.agent = agent;
    } else if options.agent != agent {
        // One agent's models and flags mean nothing to another.
        return Ok(());
    }
    options.model = options.model.take().or(launch.model);
    options.effort = options.effort.take().or(launch.effort);
    options.permission_mode = options.permission_mode.take().or(launch.permission_mode);
    if options.arguments.is_empty() {
        options.arguments = launch.arguments;
    }
    Ok(())
}

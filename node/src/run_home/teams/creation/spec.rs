//! Validation of `create_worker`'s parameters.
//!
//! They must not let a lead escape its sandbox, so they accept no free arguments and no paths.

use orca_protocol::ids::{DispatchId, Name};
use orca_protocol::mail::check_text;
use orca_protocol::methods::code::{Base, WorkspaceRequest};
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::PermissionMode;

use crate::agents::get_adapter;
use crate::tools::definitions::{CreateWorker, WorktreeKind};
use crate::tools::{NextStep, ToolError, ToolErrorCode, ToolResult};

/// The parameters of `create_worker`, with a valid label, role and first task.
pub struct MemberSpec {
    /// The label of both the member and its Dispatch.
    pub label: Name,
    pub role: String,
    pub parameters: CreateWorker,
}

impl MemberSpec {
    pub fn parse(parameters: CreateWorker) -> ToolResult<Self> {
        let label = parse_label(&parameters.label)?;
        let role = parameters.role.trim().to_owned();
        if !(1..=MAX_ROLE_CHARS).contains(&role.chars().count()) || role.contains(char::is_control)
        {
            return Err(invalid(format!(
                "A role is 1 to {MAX_ROLE_CHARS} characters, on one line."
            )));
        }
        if let Some(task) = &parameters.initial_task {
            check_text("The task", task)?;
        }
        Ok(Self { label, role, parameters })
    }

    /// The model and the effort default to those in `lead_options` if the agent is the same.
    pub fn build_agent_options(
        &self,
        lead_options: &AgentOptions,
        permission_mode: PermissionMode,
    ) -> ToolResult<AgentOptions> {
        let CreateWorker { agent, model, provider_id, effort, .. } = &self.parameters;
        if !model.iter().chain(provider_id).all(|id| is_valid_model_id(id)) {
            return Err(invalid(format!(
                "A model or a provider is an id of up to {MAX_MODEL_ID_BYTES} characters, with no \
                 spaces, that starts with a letter or a digit."
            )));
        }
        let agent = Some(agent.0.clone());
        let inherited = Some(lead_options).filter(|options| options.agent == agent);
        Ok(AgentOptions {
            model: model.clone().or_else(|| inherited?.model.clone()),
            effort: effort.map(|effort| effort.to_string()).or_else(|| inherited?.effort.clone()),
            agent,
            permission_mode: Some(permission_mode),
            trust: lead_options.trust,
            arguments: self.build_arguments()?,
        })
    }

    /// `base_worker` is the Dispatch that the `base` parameter names.
    pub fn build_workspace_request(
        &self,
        is_remote: bool,
        base_worker: Option<DispatchId>,
    ) -> ToolResult<WorkspaceRequest> {
        let CreateWorker { repo, worktree, .. } = &self.parameters;
        if repo.as_ref().is_some_and(|name| Name::try_from(name.clone()).is_err()) {
            return Err(invalid("repo is the name of a registered repository.")
                .with_next_step(NextStep::LookUpRepository));
        }
        let base = match (worktree, base_worker, repo.clone()) {
            (_, Some(_), Some(_)) => return Err(invalid("Give base or repo, not both.")),
            (None, None, None) => return Ok(WorkspaceRequest::Default),
            (Some(WorktreeKind::Current), None, None) if !is_remote => {
                return Ok(WorkspaceRequest::Default);
            }
            (Some(WorktreeKind::Current), ..) => {
                return Err(invalid(
                    "`current` is your own directory, so it goes with no other node, repo or base.",
                ));
            }
            (_, Some(worker), _) => Base::Worker(worker.to_string()),
            (Some(WorktreeKind::NewChild), _, None) => Base::Caller,
            (.., repository) => Base::Commit { repository, revision: None },
        };
        Ok(WorkspaceRequest::Worktree { base, branch: None })
    }

    /// Requires a valid `provider_id`, which needs no escaping in a TOML string.
    fn build_arguments(&self) -> ToolResult<Vec<String>> {
        let CreateWorker { agent, provider_id, fast, .. } = &self.parameters;
        let adapter = get_adapter(Some(&agent.0));
        let mut arguments = Vec::new();
        if let Some(id) = provider_id {
            arguments.extend(adapter.get_provider_arguments(id).ok_or_else(|| {
                let message = format!("{} takes its provider from its own settings.", agent.0);
                ToolError::new(ToolErrorCode::ProviderRouteUnavailable, message)
                    .with_next_step("Leave out provider_id.")
            })?);
        }
        if *fast == Some(true) {
            arguments.extend(adapter.get_fast_mode_arguments().ok_or_else(|| {
                invalid(format!("{} has no fast mode.", agent.0)).with_next_step("Leave out fast.")
            })?);
        }
        Ok(arguments)
    }
}

/// A member's label is a [`Name`] that is also lowercase ASCII and has no `.`.
fn parse_label(text: &str) -> ToolResult<Name> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let label = Name::try_from(text.trim().to_ascii_lowercase()).ok().filter(|label| {
        label.as_str().len() <= MAX_LABEL_BYTES && label.as_str().chars().all(is_allowed)
    });
    label.ok_or_else(|| {
        invalid(format!(
            "A label is 1 to {MAX_LABEL_BYTES} ASCII letters, digits, - or _, and starts with a \
             letter or a digit."
        ))
    })
}

fn is_valid_model_id(id: &str) -> bool {
    id.len() <= MAX_MODEL_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/@+[]".contains(c))
}

fn invalid(message: impl Into<String>) -> ToolError {
    ToolError::new(ToolErrorCode::InvalidParams, message)
}

const MAX_LABEL_BYTES: usize = 32;
const MAX_ROLE_CHARS: usize = 32;
const MAX_MODEL_ID_BYTES: usize = 128;

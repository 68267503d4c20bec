//! `orca start` and `worker-start`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use orca_protocol::error::{Error, Result};
use orca_protocol::ids::{Name, TerminalHandle};
use orca_protocol::methods::client::{StartReceipt, TaskToStart, WorkerStart};
use orca_protocol::methods::code::{Base, CodeSent, WorkspaceRequest};
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::worker::{AgentOptions, Workload};
use orca_protocol::status::{Agent, PermissionMode, StartState};

use super::caller::RunChoice;
use super::mutation::Retry;
use super::name::format_invocation;
use super::output::{Failure, Outcome, Output, format_size};
use super::progress::while_transferring_code;
use super::tasks::Details;
use super::values::AgentName;
use super::values::{self, one_of};
use crate::client;

#[derive(Args)]
#[command(group = ArgGroup::new("work").required(true).multiple(true))]
#[command(group = ArgGroup::new("text").args(["prompt", "spec", "spec_file"]).conflicts_with_all(["command", "task", "retry_of"]))]
pub struct Start {
    /// The task for the agent
    #[arg(group = "work")]
    prompt: Option<String>,
    /// The task for the agent
    #[arg(long, group = "work", value_name = "TEXT", allow_hyphen_values = true)]
    spec: Option<String>,
    /// Read the task from a file, or from standard input with `-`
    #[arg(long, group = "work", value_name = "FILE")]
    spec_file: Option<PathBuf>,
    /// The id of a ready Task in the Run
    #[arg(long, group = "work", value_name = "ID", conflicts_with = "details")]
    task: Option<String>,
    /// Retry the Task of this failed, stopped or abandoned Dispatch
    #[arg(long, group = "work", value_name = "ID-OR-LABEL", conflicts_with = "details")]
    retry_of: Option<String>,
    /// Run a shell command instead of an agent
    #[arg(long, group = "work", value_name = "CMD", conflicts_with_all = ["terminal", "launch"])]
    command: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
    /// Give the task to the idle or released agent of this terminal, in its current conversation
    #[arg(long, value_name = "HANDLE", conflicts_with_all = ["site", "launch"], value_parser = |text: &str| TerminalHandle::try_from(text.to_owned()))]
    terminal: Option<TerminalHandle>,
    /// The node to run on [default: this one]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    #[command(flatten)]
    workspace: WorkspaceFlags,
    /// A name for the worker [default: generated]
    #[arg(long, value_parser = super::mesh::name)]
    label: Option<Name>,
    #[command(flatten)]
    details: Details,
    /// How long to wait for the agent to accept the task; the worker continues regardless
    #[arg(long, value_name = "MS", default_value_t = 15_000)]
    timeout_ms: u32,
    #[command(flatten)]
    run: RunChoice,
    #[command(flatten)]
    retry: Retry,
}

impl Start {
    pub fn run(self, output: &mut Output) -> Outcome {
        let base = self.workspace.base.clone();
        let (retry, method) = self.into_request()?;
        let receipt = retry.call_with_request_id(|request| {
            while_transferring_code(&request.clone(), || {
                client::call(&Idempotent { request, method })
            })
        })?;
        receipt.print(output, |receipt| format_receipt(receipt, base.as_deref()))?;
        if receipt.result.state == StartState::Ready { Ok(()) } else { Err(Failure::UNSATISFIED) }
    }

    fn into_request(self) -> Result<(Retry, WorkerStart)> {
        let prompt = values::read_text(self.spec.or(self.prompt), self.spec_file)?;
        let task = match (self.task, self.retry_of) {
            (None, None) => TaskToStart::New(self.details.into()),
            (task, retry_of) => TaskToStart::Existing { task, retry_of },
        };
        let work = match (self.command, self.terminal) {
            (Some(command), _) => Workload::Command(command),
            (None, Some(terminal)) => Workload::Reuse { prompt, terminal },
            (None, None) => Workload::Agent { prompt, options: self.agent.into() },
        };
        let request = WorkerStart {
            coordinator: self.run.coordinator(),
            label: self.label,
            workload: work,
            workspace: self.workspace.into_workspace_request(self.on.is_some())?,
            task,
            on: self.on,
            caller: client::get_caller()?,
            timeout_ms: self.timeout_ms,
        };
        Ok((self.retry, request))
    }
}

#[derive(Args)]
#[group(id = "launch", multiple = true)]
pub struct AgentFlags {
    /// The agent to run [default: the one configured on the node, or its only one]
    #[arg(long, value_parser = AgentName)]
    agent: Option<String>,
    /// The agent's model
    #[arg(long)]
    model: Option<String>,
    /// The agent's reasoning effort
    #[arg(long)]
    effort: Option<String>,
    /// What the agent may do without asking; `auto` leaves that to its own settings
    #[arg(long, value_name = "MODE", value_parser = one_of::<PermissionMode>(PermissionMode::NAMES))]
    permission_mode: Option<PermissionMode>,
    /// Answer yes if the agent asks whether to trust the directory
    #[arg(long)]
    trust: bool,
    /// Additional arguments for the agent
    #[arg(last = true, value_name = "AGENT ARGS")]
    arguments: Vec<String>,
}

impl From<AgentFlags> for AgentOptions {
    fn from(
        AgentFlags { agent, model, effort, permission_mode, trust, arguments }: AgentFlags,
    ) -> Self {
        Self {
            agent: agent.as_deref().map(Agent::from),
            model,
            effort,
            permission_mode,
            trust,
            arguments,
        }
    }
}

#[derive(Args)]
#[group(id = "site", multiple = true)]
struct WorkspaceFlags {
    /// `path:DIR` on the worker's node; `new-child`, a worktree with your current files; or
    /// `new-top-level`, a clean one [default: this directory, or new-child for an agent on another
    /// node]
    #[arg(long, value_name = "SELECTOR")]
    worktree: Option<String>,
    /// Create the worktree from this repository on the worker's node: its registered name, or
    /// path:DIR
    #[arg(long)]
    repo: Option<String>,
    /// Create the worktree from this branch, tag or commit [default: HEAD]
    #[arg(long, value_name = "REVISION")]
    base_branch: Option<String>,
    /// Create the worktree from this worker's result
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["repo", "base_branch"])]
    base: Option<String>,
    /// The worktree's branch [default: generated]
    #[arg(long, value_name = "BRANCH")]
    name: Option<String>,
}

impl WorkspaceFlags {
    fn into_workspace_request(self, is_remote: bool) -> Result<WorkspaceRequest> {
        let Self { worktree, repo: repository, base_branch: revision, base, name: branch } = self;
        let from_commit = repository.is_some() || revision.is_some();
        let is_new = from_commit || base.is_some() || branch.is_some();
        let base = match (worktree.as_deref(), base) {
            (None, _) if !is_new => return Ok(WorkspaceRequest::Default),
            (Some("current" | "active"), _) if !is_new && !is_remote => {
                return Ok(WorkspaceRequest::Default);
            }
            (None | Some("new-child" | "new-top-level"), Some(worker)) => Base::Worker(worker),
            (None | Some("new-child"), _) if !from_commit => Base::Caller,
            (None | Some("new-child" | "new-top-level"), _) => {
                Base::Commit { repository, revision }
            }
            (Some(selector), _) => {
                let directory =
                    selector.strip_prefix("path:").filter(|path| !path.is_empty() && !is_new);
                return directory.map(|path| WorkspaceRequest::Directory(path.to_owned())).ok_or_else(|| {
                    Error::invalid(format!("--worktree {selector:?} cannot be used here."))
                        .with_next_step("A directory is given as path:DIR, with no other flag. new-child and new-top-level go with --repo, --base, --base-branch and --name.")
                });
            }
        };
        Ok(WorkspaceRequest::Worktree { base, branch })
    }
}

fn format_code_sent(code: &CodeSent, base: Option<&str>) -> String {
    let CodeSent { repository, changed_files, untracked_files, omitted_count, .. } = code;
    let head = code.head.as_ref().map_or("no commit".to_owned(), |head| format!("{head:.10}"));
    let source = match base {
        Some(base) => format!("{base}'s result"),
        None => format!(
            "{repository} at {head}, with {changed_files} changed and {untracked_files} untracked file(s)"
        ),
    };
    let mut text =
        format!("Its worktree is a copy of {source}; {} sent.", format_size(code.bytes_sent));
    if *omitted_count > 0 {
        let named: Vec<String> = code
            .omitted_paths
            .iter()
            .take(10)
            .map(|entry| format!("{} ({})", entry.path, entry.kind))
            .collect();
        text += &format!(
            "\nThe contents of {omitted_count} path(s) were left out, among them: {}",
            named.join(", ")
        );
    }
    text
}

fn format_receipt(receipt: &StartReceipt, base: Option<&str>) -> String {
    let orca = format_invocation();
    let StartReceipt { label, dispatch_id, node, .. } = receipt;
    let summary = match &receipt.state {
        StartState::Ready => format!("is running. Follow it with `{orca} read -f {label}`."),
        StartState::Blocked => {
            format!(
                "waits at a dialog, and goes on once that is answered: `{orca} attach {label}`. --trust answers the one about the directory beforehand."
            )
        }
        StartState::Failed => "ended before it took its task.".to_owned(),
        StartState::OutcomeUnknown => format!(
            "has not shown that it has its task, and may still take it. See `{orca} read {label}`."
        ),
        StartState::Other(state) => format!("is {state}."),
    };
    let lines = [
        Some(format!("{label} ({dispatch_id}) on {node} {summary}")),
        receipt.code.as_ref().map(|code| format_code_sent(code, base)),
        receipt.last_error.clone(),
        receipt.screen.clone(),
    ];
    lines.into_iter().flatten().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n\n")
}

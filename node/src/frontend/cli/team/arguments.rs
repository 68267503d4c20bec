//! The subcommands of `orca team`, and their conversion to request parameters.

use clap::{Args, Subcommand};
use orca_protocol::methods::team::{ChangeTeamSettings, TeamChoices};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::tools::definitions::CreateWorker;
use crate::tools::{Tool, ToolError, ToolResult};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start a team in this Run
    Start {
        /// For workers made from now on
        #[arg(long, value_name = "MODE", value_parser = ["auto", "bypassPermissions"])]
        permission_mode: Option<String>,
    },
    /// End the team, and stop and archive its workers
    End,
    /// Create a worker, and the team if there is none
    Create(Box<Create>),
    /// List the team's workers
    Ls,
    /// Show the team, its workers, and the nodes with their repositories
    Info,
    /// Show one worker's status
    Status {
        /// The worker's label or id
        worker: String,
    },
    /// Show a worker's status and latest answer
    Read {
        /// The worker's label or id
        worker: String,
    },
    /// Give a worker a message in the lead's name; the lead gets the report
    Send {
        /// The worker's label or id
        worker: String,
        /// Read from standard input if left out or `-`
        text: Option<String>,
        /// End the turn in progress, and go before the messages that wait
        #[arg(long)]
        interrupt: bool,
    },
    /// List the messages that wait for a worker
    Queue {
        /// The worker's label or id
        worker: String,
    },
    /// Replace the text of a message that waits
    Edit {
        /// The worker's label or id
        worker: String,
        /// The id of a message in the queue
        message_id: String,
        /// The new text; read from standard input if left out or `-`
        text: Option<String>,
    },
    /// Take a message out of the queue
    Cancel {
        /// The worker's label or id
        worker: String,
        /// The id of a message in the queue
        message_id: String,
    },
    /// Replace neighbouring messages with one
    Merge {
        /// The worker's label or id
        worker: String,
        /// The ids of messages that are neighbours in the queue
        #[arg(num_args = 2.., required = true)]
        message_ids: Vec<String>,
        /// Read from standard input if left out
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
    },
    /// Choose the worker that `top` shows beside the lead, and wake it
    Focus {
        /// The worker's label or id
        worker: String,
    },
    /// Close a worker's process, and keep its conversation
    Idle {
        /// The worker's label or id
        worker: String,
    },
    /// Stop a worker for good, and free its slot and its label
    Archive {
        /// The worker's label or id
        worker: String,
    },
    /// List the models that the team's agents were given
    Models,
    /// Take the reports of a team that has no lead in a pane
    Inbox {
        /// How long to wait for one; 55,000 at most
        #[arg(long, value_name = "MS", default_value_t = 0)]
        wait_ms: u32,
    },
    /// Answer a lead's request for full access
    Confirm,
    /// Show or change this node's settings for teams
    Settings(Settings),
}

#[derive(Args)]
pub struct Create {
    /// A name for the worker
    label: String,
    /// Its first task
    #[arg(value_name = "TASK")]
    initial_task: Option<String>,
    /// The agent to run
    #[arg(long, value_parser = ["claude", "codex", "pi"])]
    agent: String,
    /// What the worker is told that it is
    #[arg(long, default_value = "developer")]
    role: String,
    /// The node to run on [default: this one]
    #[arg(long = "on", value_name = "NODE")]
    node: Option<String>,
    /// Where it works [default: current on this node, and new-child on another]
    #[arg(long, value_parser = ["current", "new-child", "new-top-level"])]
    worktree: Option<String>,
    /// A repository registered on the worker's node
    #[arg(long)]
    repo: Option<String>,
    /// Start from this worker's result
    #[arg(long, value_name = "LABEL")]
    base: Option<String>,
    /// The agent's model
    #[arg(long)]
    model: Option<String>,
    /// The model's provider, for Codex and Pi
    #[arg(long = "provider", value_name = "ID")]
    provider_id: Option<String>,
    /// The agent's reasoning effort
    #[arg(long)]
    effort: Option<String>,
    /// Codex only
    #[arg(long)]
    fast: bool,
    /// Answer yes if the agent asks whether to trust the directory
    #[arg(long)]
    pub trust: bool,
}

#[derive(Args)]
pub struct Settings {
    /// Whether teams may be started and workers created
    #[arg(long, value_name = "BOOL")]
    enabled: Option<bool>,
    /// Warn of a worker beyond this many
    #[arg(long, value_name = "N")]
    soft_limit: Option<u32>,
    /// Refuse a worker beyond this many; 20 at most
    #[arg(long, value_name = "N")]
    hard_limit: Option<u32>,
    /// Close the process of a new worker once it has been idle this long; 0 is never
    #[arg(long, value_name = "MINUTES")]
    idle_minutes: Option<f64>,
    /// How long a lead waits for `team confirm`; 9 at most
    #[arg(long, value_name = "MINUTES")]
    confirm_minutes: Option<f64>,
    /// Take back every yes to full access; running workers keep theirs
    #[arg(long)]
    revoke: bool,
}

impl TryFrom<Create> for CreateWorker {
    type Error = ToolError;

    fn try_from(arguments: Create) -> ToolResult<Self> {
        Ok(Self {
            role: arguments.role,
            agent: parse_value(arguments.agent)?,
            label: arguments.label,
            initial_task: arguments.initial_task,
            model: arguments.model,
            provider_id: arguments.provider_id,
            effort: arguments.effort.map(parse_value).transpose()?,
            fast: Some(arguments.fast),
            node: arguments.node,
            repo: arguments.repo,
            worktree: arguments.worktree.map(parse_value).transpose()?,
            base: arguments.base,
        })
    }
}

impl From<Settings> for ChangeTeamSettings {
    fn from(arguments: Settings) -> Self {
        let choices = TeamChoices {
            enabled: arguments.enabled,
            soft_limit: arguments.soft_limit,
            hard_limit: arguments.hard_limit,
            idle_minutes: arguments.idle_minutes,
            confirm_minutes: arguments.confirm_minutes,
        };
        Self { choices, revoke: arguments.revoke }
    }
}

/// Parses a flag's value as the node parses the same parameter of `create_worker`.
fn parse_value<T: DeserializeOwned>(value: String) -> ToolResult<T> {
    T::deserialize(value.into_deserializer()).map_err(|error: serde_json::Error| {
        ToolError::schema_mismatch(error).for_tool(CreateWorker::NAME)
    })
}

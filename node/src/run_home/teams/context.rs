//! Identifies the caller of a lead's tool.

use std::future::ready;

use orca_protocol::ids::RunId;
use orca_protocol::methods::caller::{Caller, Coordinator, Environment};
use orca_protocol::methods::role::Role;
use orca_protocol::methods::team::{Identify, Identity, Principal};
use orca_protocol::methods::worker::AgentOptions;
use rusqlite::Connection;

use crate::rpc::{NodeClient, NodeRef, RequestContext};
use crate::run_home::runs::find_run;
use crate::store::Store;
use crate::store::teams::{self, Team};
use crate::tools::definitions::{CreateWorker, CreateWorkers, EndTeam, StartTeam};
use crate::tools::{Tool, ToolError, ToolErrorCode, ToolResult};

/// One call of a lead's tool: who makes it, and the Run and team at its start.
#[derive(Clone)]
pub(super) struct ToolContext {
    pub request_id: String,
    pub connection: RequestContext,
    pub lead: LeadIdentity,
    pub run: Option<RunId>,
    pub team: Option<Team>,
}

impl ToolContext {
    /// Fails if `principal` is not a lead. `tool_name` selects the error code.
    pub async fn load(
        store: &Store,
        nodes: &(dyn NodeClient + 'static),
        connection: RequestContext,
        request_id: String,
        principal: Principal,
        tool_name: &str,
    ) -> ToolResult<Self> {
        let new_options = |trust| AgentOptions { trust, ..AgentOptions::default() };
        let lead = match principal {
            Principal::Pane(capability) => {
                let pane = nodes.call(NodeRef::Local, &Identify { capability }, 0).await;
                identify_pane(store, pane.map_err(|_| unidentified())?, tool_name).await?
            }
            Principal::Client { coordinator, caller, trust } => LeadIdentity {
                kind: LeadKind::Agent,
                coordinator,
                caller,
                options: new_options(trust),
            },
            Principal::Person { coordinator, caller, trust, confirmed } => {
                let kind = LeadKind::User { has_confirmed: confirmed };
                LeadIdentity { kind, coordinator, caller, options: new_options(trust) }
            }
            Principal::Unknown => return Err(unidentified()),
        };
        let load = move |db: &Connection| {
            let run = find_run(db, &lead.coordinator)?;
            let team = run.as_ref().map_or(Ok(None), |run| teams::find_active(db, run))?;
            Ok(Self { request_id, connection, lead, run, team })
        };
        Ok(store.read(load).await?)
    }

    pub fn is_user(&self) -> bool {
        matches!(self.lead.kind, LeadKind::User { .. })
    }

    pub fn get_environment(&self) -> Option<Environment> {
        self.lead.caller.as_ref()?.environment.clone()
    }

    /// Runs a long wait that changes nothing, and cancels it if the caller disconnects.
    pub async fn run_while_connected<T>(&self, wait: impl Future<Output = T>) -> ToolResult<T> {
        tokio::select! {
            biased;
            () = self.connection.wait_for_disconnect() => {
                Err(ToolError::new(ToolErrorCode::UserCancelled, "The call was cancelled."))
            }
            output = wait => Ok(output),
        }
    }

    pub async fn require_connected(&self) -> ToolResult<()> {
        self.run_while_connected(ready(())).await
    }
}

#[derive(Clone)]
pub(super) struct LeadIdentity {
    pub kind: LeadKind,
    pub coordinator: Coordinator,
    /// `None` if the call comes from another machine.
    pub caller: Option<Caller>,
    /// The defaults for new members.
    pub options: AgentOptions,
}

#[derive(Clone, Copy)]
pub(super) enum LeadKind {
    /// An agent in a pane, or an external MCP client.
    Agent,
    /// A user at the CLI. `has_confirmed` is true if they approved full access for this call.
    User { has_confirmed: bool },
}

async fn identify_pane(store: &Store, pane: Identity, tool_name: &str) -> ToolResult<LeadIdentity> {
    if pane.role != Role::Lead {
        return Err(not_a_lead(tool_name));
    }
    let run = pane.run.clone();
    let current_lead = store.read(move |db| teams::find_lead(db, &run)).await?;
    if current_lead.is_none_or(|lead| lead.dispatch != pane.dispatch) {
        return Err(ToolError::new(
            ToolErrorCode::LeadNotSupported,
            "You no longer lead this Run.",
        )
        .with_next_step("Tell the user."));
    }
    let caller =
        Caller { working_directory: pane.working_directory, environment: pane.environment };
    Ok(LeadIdentity {
        kind: LeadKind::Agent,
        coordinator: Coordinator { run: Some(pane.run.to_string()), key: String::new() },
        caller: Some(caller),
        options: pane.options,
    })
}

fn unidentified() -> ToolError {
    ToolError::new(ToolErrorCode::LeadNotSupported, "Orca cannot tell who is calling.")
        .with_next_step(
            "The user starts a lead with `orca lead`, or sets a client up with `orca mcp --lead`.",
        )
}

fn not_a_lead(tool_name: &str) -> ToolError {
    let code = match tool_name {
        StartTeam::NAME | CreateWorker::NAME | CreateWorkers::NAME => {
            ToolErrorCode::WorkerCannotNest
        }
        EndTeam::NAME => ToolErrorCode::WorkerCannotDisable,
        _ => ToolErrorCode::LeadNotSupported,
    };
    ToolError::new(code, "A worker cannot lead a team.")
        .with_next_step("Do the task yourself, or report what you need.")
}

//! The team rules, in process and on a paused clock.

mod approvals;
mod creation;
mod lifecycle;

use std::future::ready;

use orca_protocol::ids::DispatchId;
use orca_protocol::json::Json;
use orca_protocol::methods::team::{ChangeTeamSettings, Principal, TeamCall, TeamChoices};
use orca_protocol::status::Agent;

use crate::run_home::testing::{TestHome, new_coordinator};
use crate::tools::definitions::{
    AgentName, ArchiveWorker, CreateWorker, ListWorkers, SendToWorker, StartTeam,
};
use crate::tools::{Tool, ToolErrorCode, ToolResult, reply};
use crate::util::random;

/// An external lead with an active team. Its members run on the peer `box`.
struct TestTeam {
    home: TestHome,
}

impl TestTeam {
    async fn start() -> Self {
        let team = Self { home: TestHome::new() };
        team.call(StartTeam { worker_permission_mode: None }).await.unwrap();
        team
    }

    async fn call<T: Tool>(&self, parameters: T) -> ToolResult<T::Output> {
        self.call_with_id(&format!("req_{}", random::generate_u64()), parameters).await
    }

    async fn call_with_id<T: Tool>(
        &self,
        request_id: &str,
        parameters: T,
    ) -> ToolResult<T::Output> {
        let call = TeamCall {
            request: request_id.to_owned(),
            principal: Principal::Client {
                coordinator: new_coordinator(),
                caller: None,
                trust: false,
            },
            tool: T::NAME.to_owned(),
            parameters: Json(serde_json::from_value(serde_json::json!(parameters)).unwrap()),
        };
        reply::decode::<T>(&self.home.call(&call).await.unwrap())
    }

    async fn expect_error<T: Tool>(&self, parameters: T) -> ToolErrorCode {
        self.call(parameters).await.err().expect("the call succeeded").code
    }

    /// Sends the call, and disconnects before the node has run any of it.
    async fn call_and_disconnect<T: Tool>(&self, parameters: T) {
        tokio::select! {
            biased;
            _ = self.call(parameters) => panic!("{} returned without waiting", T::NAME),
            () = ready(()) => {}
        }
    }

    async fn create_member(&self, label: &str) -> DispatchId {
        self.call(new_member_spec(label)).await.unwrap().worker_session_id
    }

    async fn list_labels(&self) -> Vec<String> {
        let workers = self.call(ListWorkers {}).await.unwrap().workers;
        workers.into_iter().map(|worker| worker.label).collect()
    }

    async fn change_settings(&self, choices: TeamChoices) {
        self.home.call(&ChangeTeamSettings { choices, revoke: false }).await.unwrap();
    }

    async fn wait_until_archived(&self, member: &DispatchId) {
        self.home.wait_for_workers(|workers| workers.archived.contains(member)).await;
    }
}

fn new_member_spec(label: &str) -> CreateWorker {
    CreateWorker {
        role: "developer".to_owned(),
        agent: AgentName(Agent::Codex),
        label: label.to_owned(),
        initial_task: None,
        model: None,
        provider_id: None,
        effort: None,
        fast: None,
        node: Some("box".to_owned()),
        repo: Some("shared".to_owned()),
        worktree: None,
        base: None,
    }
}

fn new_archive_call(member: &DispatchId) -> ArchiveWorker {
    ArchiveWorker { worker_id: member.to_string() }
}

fn new_send_call(member: &DispatchId) -> SendToWorker {
    SendToWorker { target_session_id: member.to_string(), message: "Run the tests.".to_owned() }
}

//! `orca lead`: starts a Run's lead in a pane, or resumes the one that it has.

use std::mem;
use std::sync::Arc;

use orca_protocol::error::{Error, Result};
use orca_protocol::ids::{DispatchId, Name};
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::client::{DispatchView, TaskToStart, WorkerShow, WorkerStart};
use orca_protocol::methods::code::WorkspaceRequest;
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::team::{OpenLead, ResumeWorker};
use orca_protocol::methods::worker::Workload;
use rusqlite::Connection;

use super::directory::address_request;
use super::project_digest::compute_digest;
use super::settings::SettingsService;
use super::start_role::StartRole;
use crate::run_home::dispatches::{StartService, StatusService, WorkerProxy};
use crate::run_home::mail::SendService;
use crate::run_home::runs::find_run;
use crate::store::dispatches::DispatchRecord;
use crate::store::{Store, runs, teams};
use crate::util::random;

pub(super) struct LeadService {
    pub store: Store,
    pub settings: Arc<SettingsService>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
    pub sends: Arc<SendService>,
    pub starts: Arc<StartService>,
}

impl LeadService {
    pub async fn open_lead(&self, mut request: OpenLead) -> Result<DispatchView> {
        if !request.new {
            return self.resume_or_start_lead(request).await;
        }
        // The new Run is bound to a temporary key, so that the caller keeps its Run if the start fails.
        let temporary_key = new_request_id();
        let temporary = Coordinator { run: None, key: temporary_key.clone() };
        let caller_key = mem::replace(&mut request.coordinator, temporary).key;
        let lead = self.resume_or_start_lead(request).await?;
        let rebind = move |db: &Connection| {
            runs::unbind(db, &temporary_key)?;
            runs::bind(db, &lead.run_id, &caller_key)?;
            Ok(lead)
        };
        self.store.write(rebind).await
    }

    async fn resume_or_start_lead(&self, request: OpenLead) -> Result<DispatchView> {
        self.settings.require_teams_enabled(request.caller.as_ref()).await.map_err(|error| {
            Error::invalid(error.format_hint())
                .with_next_step("Start a plain worker with `orca start`.")
        })?;
        let Some(lead) = self.find_current_lead(request.coordinator.clone()).await? else {
            let dispatch = self.start_lead(request).await?;
            return self.open_pane(&dispatch).await;
        };
        if let Some(agent) = lead.worker.as_ref().and_then(|worker| worker.agent.as_ref())
            && request.options.agent.as_ref().is_some_and(|requested| requested != agent)
        {
            return Err(Error::invalid(format!("This Run is led by {agent}."))
                .with_next_step("Leave out --agent to join it, or add --new for a new Run."));
        }
        let environment = request.caller.and_then(|caller| caller.environment);
        let _environment_guard = self.sends.cache_environment(&lead, environment).await;
        self.open_pane(&lead.dispatch).await
    }

    /// Returns the lead of the coordinator's Run, if its node confirms that it can still lead.
    async fn find_current_lead(&self, coordinator: Coordinator) -> Result<Option<DispatchRecord>> {
        let find_lead = move |db: &Connection| {
            find_run(db, &coordinator)?.map_or(Ok(None), |run| teams::find_lead(db, &run))
        };
        let stored = self.store.read(find_lead).await?;
        let mut refreshed = self.statuses.refresh(Vec::from_iter(stored)).await;
        Ok(refreshed.pop().map(|(lead, _)| lead).filter(DispatchRecord::can_lead))
    }

    /// The project's agent settings, as they are now, become the accepted ones.
    async fn start_lead(&self, request: OpenLead) -> Result<DispatchId> {
        let OpenLead { coordinator, caller, options, .. } = request;
        let workspace = match caller {
            Some(_) => WorkspaceRequest::Default,
            None => WorkspaceRequest::Directory("~".to_owned()),
        };
        let start = WorkerStart {
            coordinator,
            on: None,
            label: Some(Name::coerce(LEAD_LABEL, LEAD_LABEL)),
            workload: Workload::Agent { prompt: String::new(), options },
            workspace,
            task: TaskToStart::New(Default::default()),
            caller,
            timeout_ms: 0,
        };
        let request = Idempotent { request: new_request_id(), method: start };
        let receipt = self.starts.start(StartRole::Lead, request).await?.result;
        let digest = compute_digest(receipt.workspace.unwrap_or_default(), receipt.agent).await?;
        self.store
            .write(move |db| teams::accept_project_digest(db, &receipt.run_id, &digest))
            .await?;
        Ok(receipt.dispatch_id)
    }

    async fn open_pane(&self, lead: &DispatchId) -> Result<DispatchView> {
        self.proxy.forward(address_request(lead, ResumeWorker)).await?;
        self.statuses.show(WorkerShow { dispatch: lead.into() }).await
    }
}

fn new_request_id() -> String {
    format!("req_{}", hex::encode(random::generate_bytes::<12>()))
}

pub(super) const LEAD_LABEL: &str = "lead";

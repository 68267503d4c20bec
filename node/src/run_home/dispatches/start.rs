//! `worker-start`: records a Dispatch, sends its code, and launches its worker.

use std::sync::Arc;

use orca_protocol::error::{Error, Result};
use orca_protocol::ids::{DispatchId, Name};
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::{StartReceipt, TaskToStart, WorkerStart};
use orca_protocol::methods::code::{CodeSent, WorkspaceRequest};
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use orca_protocol::methods::worker::{AwaitStart, Launch, Show, WorkerView, Workload};
use orca_protocol::status::{StartState, WorkerState};
use rusqlite::Connection;

use super::lookup::get_dispatch_by_id;
use super::preconditions::{RelatedDispatches, find_related_dispatches, prepare_task};
use super::proxy::WorkerProxy;
use super::retry::inherit_settings;
use super::status::{StatusService, merge_record, to_dispatch_view};
use crate::rpc::{CallError, NodeClient, NodeRef};
use crate::run_home::GIT_TIMEOUT_MS;
use crate::run_home::runs::find_or_create_run;
use crate::run_home::tasks::{
    TaskEvent, apply_task_event, create_task, is_latest_dispatch, sync_task_status,
};
use crate::run_home::teams::StartRole;
use crate::run_home::transfer::PushService;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::formats::launch::LaunchSpec;
use crate::store::requests::Request;
use crate::store::{Store, StoreResult, runs, tasks};
use crate::util::clock::now_ms;
use crate::util::random;

pub struct StartService {
    pub store: Store,
    pub nodes: Arc<dyn NodeClient>,
    pub proxy: Arc<WorkerProxy>,
    pub statuses: Arc<StatusService>,
    pub pushes: PushService,
}

impl StartService {
    /// A repeated request returns its stored receipt, or goes on with a start of unknown outcome.
    pub async fn start(
        &self,
        role: StartRole,
        request: Idempotent<WorkerStart>,
    ) -> Result<IdempotentReply<StartReceipt>> {
        let start = Arc::new(self.resolve_start(role, request).await?);
        let request = start.request.clone();
        let stored: Option<StartReceipt> =
            self.store.read(move |db| request.find_receipt(db)).await?;
        let dispatch = match stored {
            Some(result) if result.state != StartState::OutcomeUnknown => {
                return Ok(IdempotentReply { result, replayed: true });
            }
            Some(ref unfinished) => unfinished.dispatch_id.clone(),
            None => DispatchId::new(random::generate_bytes()),
        };
        let _start_guard = self.statuses.lock_start(dispatch.clone()).await;
        let (mut record, replayed) = match stored {
            Some(_) => (self.store.write(move |db| reopen_dispatch(db, &dispatch)).await?, true),
            None => self.record_start(&start, dispatch).await?,
        };
        let result = self.launch(&start, &mut record, replayed).await?;
        let receipt = result.clone();
        let finish = move |db: &Connection| {
            merge_record(db, record)?;
            start.request.save_receipt(db, &receipt, receipt.state == StartState::OutcomeUnknown)
        };
        let _stays_pending_on_failure = self.store.write(finish).await;
        Ok(IdempotentReply { result, replayed })
    }

    async fn resolve_start(
        &self,
        role: StartRole,
        request: Idempotent<WorkerStart>,
    ) -> Result<Start> {
        let Idempotent { request: request_id, method: mut parameters } = request;
        // These two may differ when the request is repeated, so its digest leaves them out.
        let caller = parameters.caller.take();
        let timeout_ms = std::mem::take(&mut parameters.timeout_ms);
        let request = Request::new(request_id, "worker-start", &parameters);
        let mut parameters = WorkerStart { caller, timeout_ms, ..parameters };
        if let TaskToStart::Existing { retry_of: Some(name), .. } = parameters.task.clone() {
            let retried = DispatchRef { coordinator: parameters.coordinator.clone(), name };
            inherit_settings(&mut parameters, &self.proxy.get_record(retried).await?)?;
        }
        Ok(Start { request, role, parameters })
    }

    /// Stores the Dispatch before its worker exists, so that no crash can orphan a worker. Returns
    /// it with true if a concurrent request with the same id stored it first.
    async fn record_start(
        &self,
        start: &Arc<Start>,
        dispatch: DispatchId,
    ) -> Result<(DispatchRecord, bool)> {
        let shared = start.clone();
        let RelatedDispatches { reused, predecessors } =
            self.store.read(move |db| find_related_dispatches(db, &shared.parameters)).await?;
        let node = match (&start.parameters.on, &reused) {
            (Some(name), _) => self.nodes.resolve(name)?,
            (None, reused) => reused.as_ref().map_or(NodeRef::Local, |reused| reused.node),
        };
        // A node that is down, or refuses this one, fails the start before anything is stored.
        self.nodes.call(node, &Show { dispatches: Vec::new() }, 0).await?;
        if let Some(reused) = &reused {
            self.proxy.flush(reused.node, &reused.dispatch).await?;
        }
        for predecessor in predecessors.iter().filter(|record| record.node == node) {
            let _does_not_block_the_start = self.proxy.flush(node, &predecessor.dispatch).await;
        }
        self.statuses.refresh(predecessors).await;

        let (start, node_name) = (start.clone(), self.nodes.get_name(node));
        let insert = move |db: &Connection| {
            if let Some(StartReceipt { dispatch_id, .. }) = start.request.find_receipt(db)? {
                return Ok((reopen_dispatch(db, &dispatch_id)?, true));
            }
            let target = Target { dispatch, node, node_name, reused };
            Ok((insert_dispatch(db, &start, target)?, false))
        };
        self.store.write(insert).await
    }

    /// Updates `record` with the outcome. An error means that the start was refused and deleted.
    async fn launch(
        &self,
        start: &Arc<Start>,
        record: &mut DispatchRecord,
        is_replay: bool,
    ) -> Result<StartReceipt> {
        if record.state.is_final() && record.worker.is_none() {
            let last_error = to_dispatch_view(record.clone(), false).last_error;
            return Ok(StartReceipt { last_error, ..to_receipt(record, StartState::Failed) });
        }
        let mut code = None;
        let launched = self.send_launch(start, record, is_replay, &mut code).await;
        if let Some(code) = &code {
            record.origin = Some(code.repository.clone());
        }
        let outcome = match launched {
            Ok(worker) => {
                record.observe(worker);
                let timeout_ms = start.parameters.timeout_ms;
                let request = AwaitStart { dispatch: record.dispatch.clone(), timeout_ms };
                self.nodes.call(record.node, &request, timeout_ms).await
            }
            Err(LaunchError::Refused(error)) if record.worker.is_none() => {
                let (start, record) = (start.clone(), record.clone());
                self.store.write(move |db| discard_dispatch(db, &start, &record)).await?;
                return Err(error);
            }
            Err(LaunchError::Refused(error) | LaunchError::OutcomeUnknown(error)) => Err(error),
        };
        let (state, screen, last_error) = match outcome {
            Ok(outcome) => {
                let last_error = outcome.worker.last_error.clone();
                record.observe(outcome.worker);
                (outcome.state, outcome.screen, last_error)
            }
            Err(error) => {
                if record.state == WorkerState::Starting {
                    record.state = WorkerState::StartUnknown;
                }
                (StartState::OutcomeUnknown, None, Some(error.message))
            }
        };
        Ok(StartReceipt { code, screen, last_error, ..to_receipt(record, state) })
    }

    /// Sets `code` as soon as the code is sent, whatever becomes of the launch.
    async fn send_launch(
        &self,
        start: &Start,
        record: &DispatchRecord,
        is_replay: bool,
        code: &mut Option<CodeSent>,
    ) -> Result<WorkerView, LaunchError> {
        let (parameters, node) = (&start.parameters, record.node);
        // An earlier attempt may have reached the node. This one must then neither send nor undo.
        if is_replay {
            let request = Show { dispatches: vec![record.dispatch.clone()] };
            let known = self.nodes.call(node, &request, GIT_TIMEOUT_MS).await;
            if let Some(worker) = known.map_err(LaunchError::OutcomeUnknown)?.pop().flatten() {
                return Ok(worker);
            }
        }
        let mut workload = parameters.workload.clone();
        if matches!(parameters.task, TaskToStart::Existing { .. })
            && !matches!(workload, Workload::Command(_))
        {
            let task = record.task.clone();
            let spec = self.store.read(move |db| tasks::get_spec(db, &task)).await;
            workload.set_spec(spec.map_err(LaunchError::Refused)?);
        }
        let prepared = self.pushes.prepare_workspace(start.request.id(), parameters, node).await;
        let (workspace, sent) = prepared.map_err(LaunchError::Refused)?;
        *code = sent;
        let caller = parameters.caller.as_ref().filter(|_| node.is_local());
        let launch = Launch {
            dispatch: record.dispatch.clone(),
            task: record.task.clone(),
            run: record.run.clone(),
            label: record.label.clone(),
            role: start.role.to_role(),
            workspace,
            environment: caller.and_then(|caller| caller.environment.clone()),
            workload,
        };
        self.nodes.try_call(node, &launch, GIT_TIMEOUT_MS).await.map_err(|error| match error {
            CallError::Transport(error) => LaunchError::OutcomeUnknown(error),
            // A node too busy for this attempt may have taken an earlier one.
            CallError::Refused(error) if error.is_unavailable() => {
                LaunchError::OutcomeUnknown(error)
            }
            refusal => LaunchError::Refused(refusal.into_error()),
        })
    }
}

/// A start request, with what a retry inherits filled in.
struct Start {
    request: Request,
    role: StartRole,
    parameters: WorkerStart,
}

impl Start {
    fn is_retry(&self) -> bool {
        matches!(self.parameters.task, TaskToStart::Existing { retry_of: Some(_), .. })
    }
}

/// Where a new Dispatch goes.
struct Target {
    dispatch: DispatchId,
    node: NodeRef,
    node_name: String,
    reused: Option<DispatchRecord>,
}

enum LaunchError {
    /// The node has made nothing.
    Refused(Error),
    OutcomeUnknown(Error),
}

fn insert_dispatch(db: &Connection, start: &Start, target: Target) -> StoreResult<DispatchRecord> {
    let (parameters, reused) = (&start.parameters, target.reused.as_ref());
    let created_at = now_ms();
    let task = match start.role.get_task_spec() {
        Some(spec) => create_task(
            db,
            &find_or_create_run(db, &parameters.coordinator)?,
            &spec,
            &Default::default(),
        )?,
        None => prepare_task(db, parameters)?,
    };
    let label = parameters.label.as_ref().or(reused.map(|reused| &reused.label));
    let record = DispatchRecord {
        dispatch: target.dispatch,
        run: task.run_id,
        task: task.task_id,
        label: label.cloned().unwrap_or_else(|| generate_label(&parameters.workload)),
        node: target.node,
        node_name: target.node_name,
        origin: reused.and_then(|reused| reused.origin.clone()),
        base: match &parameters.workspace {
            WorkspaceRequest::Worktree { base, .. } => Some(base.clone()),
            _ => reused.and_then(|reused| reused.base.clone()),
        },
        launch: match &parameters.workload {
            Workload::Agent { options, .. } => Some(LaunchSpec::from(options.clone())),
            Workload::Reuse { .. } => reused.and_then(|reused| reused.launch.clone()),
            Workload::Command(_) => None,
        },
        created_at,
        state: WorkerState::Starting,
        worker: None,
    };
    start.role.check_label(db, &record, &parameters.workload)?;
    dispatches::create(db, &record)?;
    start.role.insert_role_rows(db, &record)?;
    apply_task_event(db, &record.task, TaskEvent::Started)?;
    start.request.save_receipt(db, &to_receipt(&record, StartState::OutcomeUnknown), true)?;
    Ok(record)
}

/// Returns the Dispatch of a repeated start. One that never reached its node may go there now,
/// unless its Task has a later Dispatch.
fn reopen_dispatch(db: &Connection, dispatch: &DispatchId) -> StoreResult<DispatchRecord> {
    let mut record = get_dispatch_by_id(db, dispatch)?;
    if record.worker.is_none()
        && record.state == WorkerState::Failed
        && is_latest_dispatch(db, &record)?
    {
        record.state = WorkerState::Starting;
        dispatches::update(db, &record)?;
        sync_task_status(db, &record)?;
    }
    Ok(record)
}

/// Deletes everything that a refused start stored.
fn discard_dispatch(db: &Connection, start: &Start, record: &DispatchRecord) -> StoreResult<()> {
    start.request.delete_receipt(db)?;
    dispatches::delete(db, &record.dispatch)?;
    let retried = dispatches::find_latest(db, &record.task)?.filter(|_| start.is_retry());
    let event = TaskEvent::StartDiscarded(retried.as_ref().map(|retried| &retried.state));
    apply_task_event(db, &record.task, event)?;
    if let TaskToStart::New(_) = start.parameters.task {
        tasks::delete(db, &record.task)?;
        runs::delete_if_unused(db, &record.run, record.created_at)?;
    }
    Ok(())
}

fn to_receipt(record: &DispatchRecord, state: StartState) -> StartReceipt {
    let worker = record.worker.as_ref();
    StartReceipt {
        dispatch_id: record.dispatch.clone(),
        task_id: record.task.clone(),
        run_id: record.run.clone(),
        label: record.label.clone(),
        node: record.node_name.clone(),
        agent: worker.and_then(|worker| worker.agent.clone()),
        terminal: worker.map(|worker| worker.terminal.clone()),
        state,
        workspace: worker.map(|worker| worker.working_directory.clone()),
        code: None,
        screen: None,
        last_error: None,
    }
}

fn generate_label(workload: &Workload) -> Name {
    let prefix = match workload {
        Workload::Command(_) => "command",
        Workload::Agent { options, .. } => {
            options.agent.as_ref().map_or("agent", |agent| agent.as_str())
        }
        Workload::Reuse { .. } => "task",
    };
    Name::coerce(&format!("{prefix}-{}", hex::encode(random::generate_bytes::<3>())), "worker")
}

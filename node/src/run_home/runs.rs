//! Runs, and which of them a caller acts in.

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::RunId;
use orca_protocol::limits::SUBJECT_BYTES;
use orca_protocol::mail::check_size;
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::runs::{
    Idempotent, IdempotentReply, RequestShow, RequestView, RunBind, RunList, RunShow, RunToBind,
    RunView, Runs,
};
use rusqlite::Connection;

use super::{MAX_LISTED, quote_argument};
use crate::store::requests::{self, Request};
use crate::store::{Store, StoreResult, runs};
use crate::util::random;

pub(super) struct RunService {
    pub(super) store: Store,
}

impl RunService {
    pub(super) async fn bind(
        &self,
        request: Idempotent<RunBind>,
    ) -> Result<IdempotentReply<RunView>> {
        let Idempotent { request, method } = request;
        let verb = if let RunToBind::New { .. } = method.run { "run-create" } else { "run-use" };
        let request = Request::new(request, verb, &method);
        let bind = move |db: &Connection| {
            let run = match &method.run {
                RunToBind::Existing(run) => get_run(db, run)?.run_id,
                RunToBind::New { objective } => {
                    check_size("The objective", objective.len(), SUBJECT_BYTES)?;
                    create_run(db, objective, &method.caller)?
                }
            };
            runs::bind(db, &run, &method.caller)?;
            get_run(db, run.as_str())
        };
        self.store.write(move |db| request.apply_once(db, || bind(db))).await
    }

    pub(super) async fn show(&self, RunShow { coordinator }: RunShow) -> Result<Option<RunView>> {
        self.store.read(move |db| find_run_view(db, &coordinator)).await
    }

    pub(super) async fn list(&self, RunList { limit, cursor }: RunList) -> Result<Runs> {
        let limit = limit.clamp(1, MAX_LISTED);
        let (runs, has_more) =
            self.store.read(move |db| runs::list(db, cursor.as_ref(), limit)).await?;
        Ok(Runs {
            next_cursor: runs.last().filter(|_| has_more).map(|run| run.run_id.clone()),
            runs,
        })
    }

    pub(super) async fn show_request(
        &self,
        RequestShow { request }: RequestShow,
    ) -> Result<Option<RequestView>> {
        self.store.read(move |db| requests::find_by_id(db, &request)).await
    }
}

/// Returns the Run that `coordinator` names, or else the one bound to it.
pub(super) fn find_run(db: &Connection, coordinator: &Coordinator) -> StoreResult<Option<RunId>> {
    Ok(find_run_view(db, coordinator)?.map(|run| run.run_id))
}

pub(super) fn find_or_create_run(db: &Connection, coordinator: &Coordinator) -> StoreResult<RunId> {
    find_run(db, coordinator)?.map_or_else(|| create_run(db, "", &coordinator.key), Ok)
}

/// Like [`find_run`], for taking mail. Fails if another coordinator has taken the Run over.
pub(super) fn find_consumed_run(
    db: &Connection,
    coordinator: &Coordinator,
) -> StoreResult<Option<RunId>> {
    match find_run_view(db, coordinator)? {
        Some(RunView { run_id, coordinator: consumer, .. })
            if coordinator.run.is_none() && consumer != coordinator.key =>
        {
            let message = format!("Another coordinator has taken {run_id} over.");
            let next_step = format!(
                "Take it back with `orca orchestration run-use --id {run_id}`, or make a new Run."
            );
            Err(Error::new(ErrorCode::ConsumerFenced, message).with_next_step(next_step).into())
        }
        run => Ok(run.map(|run| run.run_id)),
    }
}

pub(super) fn get_run(db: &Connection, id: &str) -> StoreResult<RunView> {
    let not_found = || {
        Error::new(
            ErrorCode::RunNotFound,
            format!("There is no Run {} on this node.", quote_argument(id)),
        )
        .with_next_step("Check --run and ORCA_RUN, or see `orca orchestration run-list`.")
    };
    Ok(runs::find_by_id(db, id)?.ok_or_else(not_found)?)
}

fn find_run_view(db: &Connection, coordinator: &Coordinator) -> StoreResult<Option<RunView>> {
    match &coordinator.run {
        Some(id) => get_run(db, id).map(Some),
        None => runs::find_by_caller(db, &coordinator.key),
    }
}

fn create_run(db: &Connection, objective: &str, caller: &str) -> StoreResult<RunId> {
    let run = RunId::new(random::generate_bytes());
    runs::create(db, &run, objective, caller).map(|()| run)
}

//! Tasks and their dependency graph.

mod transition;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{RunId, TaskId};
use orca_protocol::limits::{SUBJECT_BYTES, TEXT_BYTES};
use orca_protocol::mail::{check_size, check_text};
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::runs::{
    Idempotent, IdempotentReply, TaskCreate, TaskDetails, TaskList, TaskReceipt, TaskUpdate,
    TaskView, Tasks,
};
use rusqlite::Connection;

use super::runs::{find_or_create_run, find_run};
use super::{MAX_LISTED, quote_argument};
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::requests::Request;
use crate::store::tasks::{self, TaskFilter};
use crate::store::{Store, StoreResult};
use crate::util::random;
pub(super) use transition::TaskEvent;

pub(super) struct TaskService {
    pub(super) store: Store,
}

impl TaskService {
    pub(super) async fn create(
        &self,
        request: Idempotent<TaskCreate>,
    ) -> Result<IdempotentReply<TaskReceipt>> {
        let Idempotent { request, method } = request;
        check_text("The task", &method.spec)?;
        let request = Request::new(request, "task-create", &method);
        let TaskCreate { coordinator, spec, details } = method;
        let create = move |db: &Connection| {
            create_task(db, &find_or_create_run(db, &coordinator)?, &spec, &details)
        };
        self.store.write(move |db| request.apply_once(db, || create(db))).await
    }

    pub(super) async fn update(
        &self,
        request: Idempotent<TaskUpdate>,
    ) -> Result<IdempotentReply<TaskReceipt>> {
        let Idempotent { request, method } = request;
        let request = Request::new(request, "task-update", &method);
        self.store.write(move |db| request.apply_once(db, || update_task(db, &method))).await
    }

    pub(super) async fn list(&self, request: TaskList) -> Result<Tasks> {
        let TaskList { coordinator, status, brief, limit, cursor } = request;
        let list = move |db: &Connection| {
            let Some(run) = find_run(db, &coordinator)? else {
                return Ok(Tasks { run_id: None, tasks: Vec::new(), next_cursor: None });
            };
            let filter =
                TaskFilter { run: &run, status, before: cursor, limit: limit.clamp(1, MAX_LISTED) };
            let (mut tasks, has_more) =
                tasks::list(db, &filter, |task| if brief { to_brief(task) } else { task })?;
            tasks.reverse();
            let next_cursor = tasks.first().filter(|_| has_more).map(|task| task.task_id.clone());
            Ok(Tasks { run_id: Some(run), tasks, next_cursor })
        };
        self.store.read(list).await
    }
}

pub(super) fn create_task(
    db: &Connection,
    run: &RunId,
    spec: &str,
    details: &TaskDetails,
) -> StoreResult<TaskReceipt> {
    for title in [&details.title, &details.display_name].into_iter().flatten() {
        check_size("The title", title.len(), SUBJECT_BYTES)?;
    }
    if let Some(parent) = &details.parent {
        get_task(db, Some(run), parent)?;
    }
    let task = TaskId::new(random::generate_bytes());
    tasks::create(db, &task, run, spec, details)?;
    set_dependencies(db, &task, run, &details.deps)?;
    get_task(db, None, task.as_str())
}

/// Returns a Task that `coordinator` may change: one of its Run or, if it has no Run, any.
pub(super) fn get_own_task(
    db: &Connection,
    coordinator: &Coordinator,
    id: &str,
) -> StoreResult<TaskReceipt> {
    get_task(db, find_run(db, coordinator)?.as_ref(), id)
}

/// Returns true if no later Dispatch has the same Task.
pub(super) fn is_latest_dispatch(db: &Connection, record: &DispatchRecord) -> StoreResult<bool> {
    Ok(dispatches::find_latest_id(db, &record.task)?.as_ref() == Some(&record.dispatch))
}

pub(super) fn apply_task_event(
    db: &Connection,
    task: &TaskId,
    event: TaskEvent<'_>,
) -> StoreResult<()> {
    match transition::get_next_status(&get_task(db, None, task.as_str())?.status, &event) {
        Some(status) => tasks::set_status(db, task, &status),
        None => Ok(()),
    }
}

/// Moves the Task as `record`'s state requires, if `record` is its latest Dispatch.
pub(super) fn sync_task_status(db: &Connection, record: &DispatchRecord) -> StoreResult<()> {
    if !is_latest_dispatch(db, record)? {
        return Ok(());
    }
    apply_task_event(db, &record.task, TaskEvent::DispatchChanged(&record.state))
}

/// Fails if the Task does not exist, or is not in `run`.
fn get_task(db: &Connection, run: Option<&RunId>, id: &str) -> StoreResult<TaskReceipt> {
    let (message, next_step) = match (tasks::find_by_id(db, id)?, run) {
        (Some(task), Some(run)) if task.run_id != *run => {
            (format!("{id} is in {}, not in {run}.", task.run_id), "Name its Run with --run.")
        }
        (Some(task), _) => return Ok(task),
        (None, _) => (
            format!("There is no Task {}.", quote_argument(id)),
            "See `orca orchestration task-list`.",
        ),
    };
    Err(Error::new(ErrorCode::TaskNotFound, message).with_next_step(next_step).into())
}

fn update_task(db: &Connection, update: &TaskUpdate) -> StoreResult<TaskReceipt> {
    let TaskReceipt { task_id: task, run_id: run, .. } =
        get_own_task(db, &update.coordinator, &update.task)?;
    if let Some(dependencies) = &update.deps {
        set_dependencies(db, &task, &run, dependencies)?;
    }
    if let Some(result) = &update.result {
        check_size("The result", orca_protocol::codec::encode(result).len(), TEXT_BYTES)?;
        tasks::set_result(db, &task, &result.0)?;
    }
    if let Some(status) = &update.status {
        tasks::set_status(db, &task, status)?;
    }
    get_task(db, None, task.as_str())
}

fn set_dependencies(
    db: &Connection,
    task: &TaskId,
    run: &RunId,
    ids: &[String],
) -> StoreResult<()> {
    if ids.len() > MAX_DEPENDENCIES {
        let error = Error::invalid(format!("A Task has at most {MAX_DEPENDENCIES} dependencies."));
        return Err(error.with_next_step("Gather some of them under a Task of their own.").into());
    }
    let dependencies = ids.iter().map(|id| Ok(get_task(db, Some(run), id)?.task_id));
    tasks::set_dependencies(db, task, &dependencies.collect::<StoreResult<Vec<_>>>()?)?;
    if tasks::has_dependents(db, task)? && tasks::depends_on_itself(db, task)? {
        let message = format!("{task} would depend on itself, and could never start.");
        return Err(Error::new(ErrorCode::DependencyCycle, message)
            .with_next_step("Leave one of the dependencies out.")
            .into());
    }
    Ok(())
}

/// Drops the result, and cuts the spec to one line of `BRIEF_CHARS`.
fn to_brief(task: TaskView) -> TaskView {
    let mut characters =
        task.spec.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let spec = characters.by_ref().take(BRIEF_CHARS).collect();
    let spec_truncated = characters.next().is_some();
    TaskView { spec, spec_truncated, result: None, ..task }
}

const MAX_DEPENDENCIES: usize = 1_000;
const BRIEF_CHARS: usize = 160;

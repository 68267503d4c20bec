//! `task-…`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use orca_protocol::ids::TaskId;
use orca_protocol::json::Json;
use orca_protocol::methods::runs::{
    TaskCreate, TaskDetails, TaskList, TaskReceipt, TaskStatus, TaskUpdate, TaskView,
};
use serde_json::json;

use super::caller::RunChoice;
use super::mutation::Retry;
use super::output::{Outcome, Output};
use super::table::{first_line, format_cursor_footer, format_table};
use super::values::{self, one_of};
use crate::client;

#[derive(Args)]
#[command(group = ArgGroup::new("text").required(true))]
pub struct Create {
    /// The Task's specification
    #[arg(long, group = "text", value_name = "TEXT", allow_hyphen_values = true)]
    spec: Option<String>,
    /// Read the specification from a file, or from standard input with `-`
    #[arg(long, group = "text", value_name = "FILE")]
    spec_file: Option<PathBuf>,
    #[command(flatten)]
    details: Details,
    /// A short name for the Task
    #[arg(long, value_name = "TEXT")]
    display_name: Option<String>,
    #[command(flatten)]
    run: RunChoice,
    #[command(flatten)]
    retry: Retry,
}

#[derive(Args)]
#[group(id = "details", multiple = true)]
pub struct Details {
    /// A title for the Task
    #[arg(long, value_name = "TEXT")]
    task_title: Option<String>,
    /// The Tasks that must be completed first: a JSON array of ids, or comma-separated ids
    #[arg(long, value_name = "IDS")]
    deps: Option<values::List>,
    /// The parent Task
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
}

impl From<Details> for TaskDetails {
    fn from(Details { task_title, deps, parent }: Details) -> Self {
        Self { title: task_title, display_name: None, deps: deps.unwrap_or_default().0, parent }
    }
}

impl Create {
    pub fn run(self, output: &mut Output) -> Outcome {
        let create = TaskCreate {
            coordinator: self.run.coordinator(),
            spec: values::read_text(self.spec, self.spec_file)?,
            details: TaskDetails { display_name: self.display_name, ..self.details.into() },
        };
        self.retry.call(create)?.print(output, format_receipt)
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Update {
    /// The Task's id
    #[arg(long)]
    id: String,
    /// The new status; the dependencies decide between `ready` and `pending`
    #[arg(long, group = "change", value_parser = one_of::<TaskStatus>(TaskStatus::NAMES))]
    status: Option<TaskStatus>,
    /// JSON, or any text
    #[arg(long, group = "change", allow_hyphen_values = true)]
    result: Option<String>,
    /// Replace the dependencies: a JSON array of ids, or comma-separated ids
    #[arg(long, group = "change", value_name = "IDS")]
    deps: Option<values::List>,
    #[command(flatten)]
    run: RunChoice,
    #[command(flatten)]
    retry: Retry,
}

impl Update {
    pub fn run(self, output: &mut Output) -> Outcome {
        let update = TaskUpdate {
            coordinator: self.run.coordinator(),
            task: self.id,
            status: self.status,
            result: self
                .result
                .map(|text| Json(serde_json::from_str(&text).unwrap_or_else(|_| text.into()))),
            deps: self.deps.map(|deps| deps.0),
        };
        self.retry.call(update)?.print(output, format_receipt)
    }
}

#[derive(Args)]
pub struct List {
    /// List only the Tasks with this status
    #[arg(long, value_parser = one_of::<TaskStatus>(TaskStatus::NAMES))]
    status: Option<TaskStatus>,
    /// List only the Tasks that can be started
    #[arg(long, conflicts_with = "status")]
    ready: bool,
    /// Truncate each spec to 160 characters, and omit results
    #[arg(long)]
    brief: bool,
    /// The maximum number to list, counted from the newest
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Continue from an earlier list's nextCursor
    #[arg(long, value_parser = |text: &str| TaskId::try_from(text.to_owned()))]
    cursor: Option<TaskId>,
    #[command(flatten)]
    run: RunChoice,
}

impl List {
    pub fn run(self, output: &mut Output) -> Outcome {
        let Self { status, ready, brief, limit, cursor, run } = self;
        let (status, brief) =
            (status.or(ready.then_some(TaskStatus::Ready)), brief || !output.json);
        let list = client::call(&TaskList {
            coordinator: run.coordinator(),
            status,
            brief,
            limit,
            cursor,
        })?;
        let row = |task: &TaskView| {
            let needs: Vec<&str> = task.deps.iter().map(TaskId::as_str).collect();
            let name =
                task.display_name.as_ref().or(task.task_title.as_ref()).unwrap_or(&task.spec);
            [
                task.task_id.to_string(),
                task.status.to_string(),
                first_line(&needs.join(",")),
                first_line(name),
            ]
        };
        let result = json!({"runId": list.run_id, "tasks": list.tasks, "count": list.tasks.len(), "nextCursor": list.next_cursor});
        output.print_result(&result, || {
            if list.tasks.is_empty() {
                "No Tasks.".to_owned()
            } else {
                format_table(["TASK", "STATUS", "NEEDS", "WHAT"], list.tasks.iter().map(row))
                    + &format_cursor_footer(list.next_cursor.as_ref())
            }
        })
    }
}

fn format_receipt(task: &TaskReceipt) -> String {
    let why = if task.status == TaskStatus::Pending {
        ": a Task that it depends on is not completed"
    } else {
        ""
    };
    format!("{} is {}{why}.", task.task_id, task.status)
}

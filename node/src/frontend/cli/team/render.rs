//! The text output of `orca team`.

use orca_protocol::methods::team::TeamSettings;
use orca_protocol::status::AgentState;
use serde::Serialize;
use serde_json::Value;

use crate::frontend::cli::name::ORCA;
use crate::frontend::cli::table::{first_line, format_table};
use crate::tools::definitions::*;

pub fn format_team_start(output: &StartTeamOutput) -> String {
    let StartTeamOutput { team_id, worker_permission_mode, .. } = output;
    format!("{team_id} is active. New workers get the mode {worker_permission_mode}.")
}

pub fn format_team_end(output: &EndTeamOutput) -> String {
    match &output.warning {
        Some(warning) => format!("The team has ended. {warning}"),
        None => "The team has ended.".to_owned(),
    }
}

pub fn format_creation(output: &CreateWorkerOutput) -> String {
    let summary = format!("Created {} ({}) on {}.", output.label, output.worker_id, output.node);
    let task_note = match &output.first_task {
        Some(task) if task.dispatched => Some("It has its task."),
        Some(task) if task.deferred => {
            Some("Its task waits until the lead has had its first prompt.")
        }
        _ => None,
    };
    let limit_note = output.warning.as_ref().map(|_| "The team is over its soft limit.");
    let sentences = [Some(summary.as_str()), task_note, output.hint.as_deref(), limit_note];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn format_workers(output: &ListWorkersOutput) -> String {
    if output.workers.is_empty() {
        return format!("This Run has no team workers. `{ORCA} team create` makes one.");
    }
    let format_row = |worker: &WorkerSummary| {
        let status_suffix = match worker.session_status {
            SessionState::NotRunning => " (dormant)",
            SessionState::Unreachable => " (offline)",
            SessionState::Running(AgentState::Blocked) => " (blocked)",
            SessionState::Running(_) => "",
        };
        let focus_note = if worker.focused { "focused " } else { "" };
        let task_note = worker.first_task.as_ref().map(|state| format!("(first task {state})"));
        [
            worker.label.clone(),
            worker.role.clone(),
            worker.agent.to_string(),
            worker.node.clone(),
            format!("{}{status_suffix}", worker.status),
            worker.worker_id.to_string(),
            format!("{focus_note}{}", task_note.unwrap_or_default()),
        ]
    };
    let header = ["LABEL", "ROLE", "AGENT", "NODE", "STATUS", "ID", ""];
    format_table(header, output.workers.iter().map(format_row))
}

pub fn format_delivery(output: &SendToWorkerOutput) -> String {
    let label = &output.target_title;
    let Some(QueuedMessage { queued_message_id, waiting_for }) = &output.queued else {
        return format!("{label} has the message.");
    };
    let mut text = format!("{queued_message_id} is queued for {label}");
    if let Some(reason) = waiting_for {
        text += &format!(", and waits for {reason}");
    }
    // `waiting_for` is a noun phrase, which may end in a quoted sentence.
    if !text.ends_with('.') {
        text.push('.');
    }
    text
}

pub fn format_queue(output: &QueueStatusOutput) -> String {
    if output.queue.is_empty() {
        return "Nothing waits.".to_owned();
    }
    let format_row = |entry: &QueueEntry| {
        [entry.queued_message_id.to_string(), entry.source.to_string(), first_line(&entry.content)]
    };
    format_table(["MESSAGE", "FROM", "TEXT"], output.queue.iter().map(format_row))
}

pub fn format_reports(output: &CheckInboxOutput) -> String {
    if output.reports.is_empty() {
        return "No new report.".to_owned();
    }
    let format_report =
        |report: &MemberReport| format!("[From {}]\n{}", report.label, report.message);
    output.reports.iter().map(format_report).collect::<Vec<_>>().join("\n\n")
}

pub fn format_focus(output: &SwitchFocusOutput) -> String {
    match &output.resume_error {
        Some(error) => {
            format!("`{ORCA} top` shows this worker, but it could not be woken: {error}")
        }
        None => format!("`{ORCA} top` shows this worker."),
    }
}

pub fn format_instruction(output: &InstructionOutput) -> String {
    output.instruction.clone()
}

pub fn format_status(output: &WorkerStatusOutput) -> String {
    let session = &output.session;
    let process_state = match &session.session_status {
        SessionState::Unreachable => "unreachable",
        SessionState::NotRunning => "not running",
        SessionState::Running(agent_state) => agent_state.as_str(),
    };
    let mut text = format!("{}; its process is {process_state}.", session.status);
    if let Some(failure) = &session.failure {
        text += &format!("\nFailure: {failure}");
    }
    if let Some(dialog) = &session.waiting_on_user {
        text += &format!("\nWaits for: {dialog}");
    }
    text
}

pub fn format_latest_answer(output: &ReadWorkerOutput) -> String {
    let status = format_status(&output.status);
    match &output.content {
        WorkerContent::LatestAnswer(Some(answer)) => {
            format!("{status}\n\nLatest answer:\n{answer}")
        }
        _ => status,
    }
}

pub fn format_settings(settings: &TeamSettings) -> String {
    let format_minutes = |milliseconds: u32| (f64::from(milliseconds) / 60_000.0).to_string();
    let rows = [
        ("--enabled", settings.enabled.to_string()),
        ("--soft-limit", settings.soft_limit.to_string()),
        ("--hard-limit", settings.hard_limit.to_string()),
        ("--idle-minutes", format_minutes(settings.idle_ms)),
        ("--confirm-minutes", format_minutes(settings.confirm_ms)),
        ("New workers' permission mode", settings.permission_mode.to_string()),
        ("Pi workers are allowed", settings.pi_allowed.to_string()),
    ];
    format_table(["SETTING", "VALUE"], rows.map(|(name, value)| [name.to_owned(), value]))
}

/// Lists every field of `output` that is not null, sorted by name and indented by depth.
pub fn format_fields(output: &impl Serialize) -> String {
    format_object(&serde_json::json!(output))
}

fn format_object(object: &Value) -> String {
    let format_nested = |object| format_object(object).split('\n').collect::<Vec<_>>().join("\n  ");
    let mut lines = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Object(_) => lines.push(format!("{name}:\n  {}", format_nested(value))),
            Value::Array(items) if items.iter().any(Value::is_object) => {
                lines.push(format!("{name}:"));
                lines.extend(items.iter().map(|item| format!("- {}", format_nested(item))));
            }
            Value::String(text) => lines.push(format!("{name}: {text}")),
            _ => lines.push(format!("{name}: {value}")),
        }
    }
    lines.join("\n")
}

//! The validation and the result of `create_workers`.

use std::collections::HashSet;

use super::spec::MemberSpec;
use crate::tools::definitions::{
    BatchFailure, BatchResult, CreateWorker, CreateWorkerOutput, CreateWorkers,
    CreateWorkersOutput, TeamCapacity,
};
use crate::tools::{ErrorDetails, Tool, ToolError, ToolErrorCode, ToolResult};

/// Validates every entry, so that an invalid one fails the batch before any worker is created.
pub fn parse_batch(workers: Vec<CreateWorker>) -> ToolResult<Vec<MemberSpec>> {
    if !(2..=32).contains(&workers.len()) {
        return Err(ToolError::invalid("A batch has 2 to 32 workers.")
            .with_next_step("For one, call create_worker."));
    }
    let mut labels = HashSet::new();
    let parse_entry = |parameters| {
        let spec = MemberSpec::parse(parameters)?;
        if !labels.insert(spec.label.clone()) {
            let label = spec.label;
            let message =
                format!("The label {label} is in the batch twice, so nothing was created.");
            return Err(ToolError::invalid(message));
        }
        Ok(spec)
    };
    workers.into_iter().map(parse_entry).collect()
}

#[derive(Default)]
pub struct BatchReport {
    results: Vec<BatchResult>,
    /// The code of a failure that every later entry would also get.
    stop_reason: Option<ToolErrorCode>,
}

impl BatchReport {
    pub fn is_stopped(&self) -> bool {
        self.stop_reason.is_some()
    }

    pub fn add_result(&mut self, spec: &MemberSpec, result: ToolResult<CreateWorkerOutput>) {
        let error = match result {
            Ok(output) => return self.results.push(BatchResult::Created(Box::new(output))),
            Err(error) => error.for_tool(CreateWorkers::NAME),
        };
        let hint = error.format_hint();
        if let ToolErrorCode::WorkerLimitHardExceeded | ToolErrorCode::HostNotReady = error.code {
            self.stop_reason = Some(error.code.clone());
        }
        self.results.push(BatchResult::Failed(describe_failure(spec, error.code, hint)));
    }

    /// Does nothing unless the batch is stopped.
    pub fn add_skipped(&mut self, spec: &MemberSpec) {
        if let Some(code) = self.stop_reason.clone() {
            let hint = "An earlier worker's failure stopped the batch.".to_owned();
            self.results.push(BatchResult::Skipped(describe_failure(spec, code, hint)));
        }
    }

    /// Returns an error that includes the output if a node that is not ready stopped the batch.
    pub fn finish(self, capacity: Option<TeamCapacity>) -> ToolResult<CreateWorkersOutput> {
        let output = self.into_output(capacity);
        if output.stop_reason != Some(ToolErrorCode::HostNotReady) {
            return Ok(output);
        }
        Err(ToolError::new(ToolErrorCode::HostNotReady, "A node is not ready.")
            .with_next_step("Tell the user the user_report.")
            .with_details(ErrorDetails::Batch(output)))
    }

    fn into_output(self, capacity: Option<TeamCapacity>) -> CreateWorkersOutput {
        let Self { results, stop_reason } = self;
        let mut failure_count = 0;
        let mut skipped_count = 0;
        let mut failure_text = String::new();
        for result in &results {
            let (count, status, failure) = match result {
                BatchResult::Created(_) => continue,
                BatchResult::Failed(failure) => (&mut failure_count, "failed", failure),
                BatchResult::Skipped(failure) => (&mut skipped_count, "skipped", failure),
            };
            *count += 1;
            failure_text += &format!(" {} {status}: {}", failure.label, failure.hint);
        }
        let suggestions: &[&str] = match stop_reason {
            Some(ToolErrorCode::WorkerLimitHardExceeded) => &[
                "Give the remaining tasks to workers that exist.",
                "Archive workers that are done.",
                "The user can raise the limit with `orca team settings --hard-limit N`.",
            ],
            Some(_) => &["Create the rest once the node is back, or on another."],
            None if failure_count > 0 => {
                &["Follow each failure's hint, and create only those workers again."]
            }
            None => &[],
        };
        let request_count = results.len();
        let success_count = request_count - failure_count - skipped_count;
        CreateWorkersOutput {
            user_report: format!(
                "Created {success_count} of {request_count} workers.{failure_text}"
            ),
            request_count,
            attempted_count: success_count + failure_count,
            success_count,
            failure_count,
            skipped_count,
            not_created_count: failure_count + skipped_count,
            stopped_early: stop_reason.is_some(),
            stop_reason,
            suggestions: suggestions.iter().copied().map(str::to_owned).collect(),
            limit: capacity,
            results,
        }
    }
}

fn describe_failure(spec: &MemberSpec, error_code: ToolErrorCode, hint: String) -> BatchFailure {
    BatchFailure {
        label: spec.label.clone(),
        role: spec.role.clone(),
        agent: spec.parameters.agent.clone(),
        error_code,
        hint,
    }
}

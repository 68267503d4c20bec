//! `orca doctor`.

use clap::Args;
use orca_protocol::error::Error;
use orca_protocol::methods::doctor::{Check, CheckNodeHealth, CheckState, CheckWorkerHealth};
use orca_protocol::methods::input::ByDispatchRef;
use serde_json::json;

use super::caller::RunChoice;
use super::name::replace_program_name;
use super::output::{Failure, Outcome, Output};
use super::progress::while_waiting;
use super::table::format_table;
use crate::client;
use crate::config::paths::Layout;
use crate::daemon;

#[derive(Args)]
pub struct Doctor {
    /// Also check this worker, by its label or Dispatch id: its pane, hook, session and transcript
    worker: Option<String>,
    #[command(flatten)]
    run: RunChoice,
}

impl Doctor {
    pub fn run(self, output: &mut Output) -> Outcome {
        let checks = while_waiting("the checks", || self.run_checks());
        let healthy = checks.iter().all(|check| check.state != CheckState::Failed);
        let row = |check: &Check| {
            let steps: String =
                check.next_steps.iter().map(|step| format!("\nNext step: {step}")).collect();
            [
                check.name.clone(),
                check.state.to_string(),
                replace_program_name(&format!("{}{steps}", check.detail)),
            ]
        };
        output.print_result(&json!({"healthy": healthy, "checks": checks}), || {
            format_table(["CHECK", "STATE", "DETAIL"], checks.iter().map(row))
        })?;
        if healthy { Ok(()) } else { Err(Failure::UNSATISFIED) }
    }

    fn run_checks(self) -> Vec<Check> {
        let mut checks = match client::call_running(&CheckNodeHealth) {
            Ok(checks) => checks,
            Err(error) => return check_unreachable_node(error),
        };
        if let Some(worker) = self.worker {
            let examined = client::call_running(&ByDispatchRef {
                dispatch: self.run.dispatch(worker),
                method: CheckWorkerHealth,
            });
            checks.extend(examined.unwrap_or_else(|error| vec![Check::new("worker", Err(error))]));
        }
        checks
    }
}

/// Reports `error`, and checks for conditions that would prevent a node from starting.
fn check_unreachable_node(error: Error) -> Vec<Check> {
    let is_absent = !client::is_forwarding();
    let layout = Layout::from_environment()
        .ok()
        .filter(|layout| is_absent && !matches!(layout.try_lock(), Ok(None)));
    let mut checks = vec![Check::new("node", Err(error))];
    checks.extend(layout.iter().flat_map(daemon::check_stopped));
    checks
}

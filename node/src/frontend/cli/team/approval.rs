//! The user's approval of full access, which is typed at a terminal outside every pane.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use orca_protocol::error::Error;
use orca_protocol::methods::team::ResolveApproval;
use serde::Serialize;

use crate::client::{self, Worker};
use crate::frontend::cli::output::{Failure, Outcome, Output, escape_control_characters};
use crate::tools::ToolErrorCode;

#[derive(Default, Serialize)]
struct ApprovalCounts {
    allowed: usize,
    answered: usize,
}

/// Prompts for each pending approval request. Waits for one if there is none.
pub fn resolve_pending_requests(output: &mut Output) -> Outcome {
    require_user_terminal("Only the user can answer a request for full access.")?;
    let mut counts = ApprovalCounts::default();
    let mut pending = client::call(&ResolveApproval { answer: None })?;
    if pending.is_empty() {
        output.print_note("No lead is asking. Waiting for one; Ctrl-C gives up.")?;
    }
    while counts.answered == 0 || !pending.is_empty() {
        let mut answer = None;
        if let Some(request) = pending.first() {
            let is_approved = prompt_user(&request.question)?;
            counts.allowed += usize::from(is_approved);
            counts.answered += 1;
            answer = Some((request.number, is_approved));
        } else {
            thread::sleep(POLL_INTERVAL);
        }
        pending = client::call(&ResolveApproval { answer })?;
    }
    output.print_result(&counts, || {
        format!("Allowed {} of {} request(s).", counts.allowed, counts.answered)
    })
}

/// Returns true if the user answers `question` with yes.
pub fn prompt_user(question: &str) -> Result<bool, Failure> {
    require_user_terminal(&format!("This needs a yes that the user types: {question}"))?;
    write!(io::stderr(), "{} [y/N] ", textwrap::fill(&escape_control_characters(question), 72))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn require_user_terminal(message: &str) -> Result<(), Error> {
    if Worker::from_environment().is_none()
        && io::stdin().is_terminal()
        && io::stderr().is_terminal()
    {
        return Ok(());
    }
    Err(Error::new(ToolErrorCode::ConfirmationNeeded.into(), message)
        .with_next_step("The user runs this same command at a terminal, outside Orca's panes."))
}

const POLL_INTERVAL: Duration = Duration::from_millis(300);

//! Calls of the team tools.

use std::time::{Duration, Instant};

use orca_protocol::error::{Error, Result};
use orca_protocol::json::{Json, Object};
use orca_protocol::methods::mail::MailAcknowledge;
use orca_protocol::methods::team::{Principal, TeamCall, TeamReply};

use super::{Outage, call, call_with, new_request_id};
use crate::tools::definitions::CheckInboxOutput;
use crate::tools::{Tool, ToolResult, reply};

pub fn call_tool<T: Tool>(principal: Principal, parameters: &T) -> ToolResult<T::Output> {
    let parameters = serde_json::to_value(parameters)
        .and_then(serde_json::from_value)
        .map_err(|error| Error::runtime("encode the tool's parameters", error))?;
    reply::decode::<T>(&call_tool_by_name(principal, T::NAME, parameters, call_with))
}

/// Retries with the same request id if the node restarts during the call. `send_request` has the
/// signature of [`call_with`].
pub fn call_tool_by_name(
    principal: Principal,
    tool_name: &str,
    parameters: Object,
    send_request: impl Fn(&TeamCall, bool) -> Result<TeamReply>,
) -> TeamReply {
    let request = TeamCall {
        request: new_request_id(),
        principal,
        tool: tool_name.to_owned(),
        parameters: Json(parameters),
    };
    let get_deadline = || Instant::now() + NODE_RESTART_TIMEOUT;
    Outage::long_poll_with(get_deadline, |may_start, _| send_request(&request, may_start))
        .unwrap_or_else(|error| reply::encode_error(tool_name, error.into()))
}

/// Marks the reports in `inbox` as read.
pub fn acknowledge_reports(inbox: &CheckInboxOutput) -> Result<()> {
    match (inbox.run_id.clone(), inbox.through) {
        (Some(run), Some(through)) => call(&MailAcknowledge { run, through }),
        _ => Ok(()),
    }
}

const NODE_RESTART_TIMEOUT: Duration = Duration::from_secs(45);

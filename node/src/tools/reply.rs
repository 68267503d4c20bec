//! Conversion between a tool's typed result and its JSON.
//!
//! The released error JSON has one shape for each [`Audience`]. Only this module knows them.

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::methods::team::TeamReply;
use serde::{Deserialize, Serialize};

use super::error::{ErrorDetails, NextStep, ToolError, ToolErrorCode, ToolResult};
use super::registry::{Audience, Tool, ToolInfo};

pub fn encode<T: Tool>(result: ToolResult<T::Output>) -> TeamReply {
    match result {
        Ok(output) => TeamReply { ok: true, json: to_json(&Success { ok: true, output }) },
        Err(error) => encode_error(T::NAME, error),
    }
}

/// An unknown `tool_name` gets the error shape of a lead's tools.
pub fn encode_error(tool_name: &str, error: ToolError) -> TeamReply {
    let error = error.for_tool(tool_name);
    let json = match ToolInfo::find(tool_name).map(|tool| tool.audience) {
        Some(Audience::Lead | Audience::ExternalLead) | None => to_json(&LeadError::from(error)),
        Some(Audience::Member) => to_json(&MemberError::from(error)),
        Some(Audience::Worker) => to_json(&WorkerError::from(error)),
    };
    TeamReply { ok: false, json }
}

/// Decodes the reply to a lead's tool. An error's `cause` and `details` are not restored.
pub fn decode<T: Tool>(reply: &TeamReply) -> ToolResult<T::Output> {
    let to_error = |error| ToolError::from(Error::runtime("decode the node's reply", error));
    if reply.ok {
        return serde_json::from_str(&reply.json).map_err(to_error);
    }
    let LeadError { error_code, data, .. } = serde_json::from_str(&reply.json).map_err(to_error)?;
    let HintParts { message, next_step } =
        data.hint_parts.unwrap_or(HintParts { message: data.hint, next_step: None });
    Err(ToolError { next_step, ..ToolError::new(error_code, message) })
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("outputs and errors are structs with string keys")
}

#[derive(Serialize)]
struct Success<T> {
    ok: bool,
    #[serde(flatten)]
    output: T,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeadError {
    ok: bool,
    error_code: ToolErrorCode,
    data: LeadErrorData,
}

impl From<ToolError> for LeadError {
    fn from(error: ToolError) -> Self {
        let data = LeadErrorData {
            hint: error.format_hint(),
            cause: get_cause_code(&error),
            hint_parts: Some(HintParts { message: error.message, next_step: error.next_step }),
            details: error.details,
        };
        Self { ok: false, error_code: error.code, data }
    }
}

#[derive(Serialize, Deserialize)]
struct LeadErrorData {
    hint: String,
    /// `None` in a reply from an older node, or if a newer one sends an unknown [`NextStep`].
    #[serde(flatten)]
    hint_parts: Option<HintParts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<ErrorCode>,
    #[serde(flatten, skip_deserializing)]
    details: Option<Box<ErrorDetails>>,
}

#[derive(Serialize, Deserialize)]
struct HintParts {
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_step: Option<NextStep>,
}

#[derive(Serialize)]
struct MemberError {
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<ToolErrorCode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<ErrorCode>,
}

impl From<ToolError> for MemberError {
    fn from(error: ToolError) -> Self {
        Self {
            error: error.format_hint(),
            cause: get_cause_code(&error),
            code: Some(error.code).filter(|code| *code != ToolErrorCode::IdentityRejected),
        }
    }
}

/// The shape that `--json` prints.
#[derive(Serialize)]
struct WorkerError {
    ok: bool,
    error: Error,
}

impl From<ToolError> for WorkerError {
    fn from(error: ToolError) -> Self {
        if let Some(cause) = error.cause {
            return Self { ok: false, error: *cause };
        }
        let mut invalid = Error::invalid(error.message);
        invalid.data.next_steps.extend(error.next_step.map(|step| step.format(str::to_owned)));
        Self { ok: false, error: invalid }
    }
}

fn get_cause_code(error: &ToolError) -> Option<ErrorCode> {
    let code = error.cause.as_ref().map(|cause| cause.code.clone());
    code.filter(|code| !matches!(code, ErrorCode::Other(_)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::tools::definitions::{Ask, CreateWorker, EndTeam, ReadLead, TeamCapacity};

    fn encode_to_value<T: Tool>(error: ToolError) -> Value {
        serde_json::from_str(&encode::<T>(Err(error)).json).unwrap()
    }

    fn decode_error(json: Value) -> ToolError {
        decode::<EndTeam>(&TeamReply { ok: false, json: json.to_string() }).unwrap_err()
    }

    #[test]
    fn each_audience_gets_its_released_error_shape() {
        let cause = Error::new(ErrorCode::WorkerBusy, "It is busy.").with_next_step("Wait.");
        let limit = TeamCapacity { hard_limit: 2, occupied_slots: 2, remaining_slots: 0 };
        let error = ToolError::from(cause.clone());
        assert_eq!(
            encode_to_value::<EndTeam>(
                error.clone().with_details(ErrorDetails::Capacity { limit })
            ),
            json!({"ok": false, "errorCode": "BUSY", "data": {
                "hint": "It is busy. Wait.",
                "message": "It is busy.",
                "next_step": {"text": "Wait."},
                "cause": "worker_busy",
                "limit": {"hard_limit": 2, "occupied_slots": 2, "remaining_slots": 0},
            }})
        );
        assert_eq!(
            encode_to_value::<ReadLead>(error.clone()),
            json!({"error": "It is busy. Wait.", "code": "BUSY", "cause": "worker_busy"})
        );
        assert_eq!(encode_to_value::<Ask>(error), json!({"ok": false, "error": cause}));
        assert!(encode_to_value::<ReadLead>(ToolError::not_a_member()).get("code").is_none());
    }

    #[test]
    fn creation_tools_have_their_own_code_for_invalid_parameters() {
        let error = ToolError::invalid("Invalid.");
        assert_eq!(encode_to_value::<CreateWorker>(error.clone())["errorCode"], "INVALID_PARAMS");
        assert_eq!(encode_to_value::<EndTeam>(error)["errorCode"], "INVALID_ARGS");
    }

    #[test]
    fn a_tool_code_survives_a_protocol_error() {
        let code = ToolErrorCode::CallerProvenanceRequired;
        assert_eq!(ErrorCode::from(code.clone()).as_str(), "CALLER_PROVENANCE_REQUIRED");
        assert_eq!(ToolError::from(Error::new(code.clone().into(), "")).code, code);
        let unknown = Error::new(ErrorCode::from("newer_code"), "");
        assert_eq!(ToolError::from(unknown).code, ToolErrorCode::Internal);
    }

    #[test]
    fn the_next_step_is_decoded_from_its_own_field() {
        let error = ToolError::new(ToolErrorCode::NotFound, "You have no team.");
        let json = encode_to_value::<EndTeam>(error.with_next_step(NextStep::StartTeam));
        assert_eq!(json["data"]["hint"], "You have no team. Call start_team first.");
        let decoded = decode_error(json);
        assert_eq!(decoded.message, "You have no team.");
        assert_eq!(decoded.next_step, Some(NextStep::StartTeam));
    }

    #[test]
    fn an_error_from_an_older_or_newer_node_is_decoded_from_its_hint() {
        let older_data = json!({"hint": "A. B."});
        let newer_data = json!({"hint": "A. B.", "message": "A.", "next_step": "newer_step"});
        for data in [older_data, newer_data] {
            let error = decode_error(json!({"ok": false, "errorCode": "NEWER", "data": data}));
            assert_eq!(error.code.to_string(), "NEWER");
            assert_eq!(error.message, "A. B.");
            assert_eq!(error.next_step, None);
        }
    }
}

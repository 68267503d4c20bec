use std::fmt::Debug;
use std::sync::Arc;

use orca_protocol::ids::{InputId, NodeId, ProcessId};
use orca_protocol::mail::Outcome;
use orca_protocol::methods::pane::ToolUse;
use orca_protocol::methods::role::{Origin, Role};
use orca_protocol::methods::worker::Heartbeat;
use orca_protocol::status::{Agent, PermissionMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;
use crate::rpc::NodeRef;
use crate::store::open_in_memory;
use crate::worker::state::testing::*;
use crate::worker::state::{
    DeliveryStage, Dialog, DispatchState, Event, ExitReason, FirstPromptState, PaneExit,
    PaneProcesses, PaneState, QueuedInput, ResumeStatus, StopReason, Turn, TurnEnd,
};

/// A change to this snapshot changes what users have on disk.
#[test]
fn the_stored_json_is_pinned() {
    let process = ProcessId { pid: 1, started: 2 };
    let processes = PaneProcesses { host: process, program: ProcessId { pid: 3, started: 4 } };
    let exit = PaneExit {
        reason: ExitReason::Exited { code: 5 },
        stop_reason: Some(StopReason::Release),
        processes: Some(processes),
    };
    let resume =
        ResumeStatus { is_requested: true, is_suspended: false, error: Some("error".into()) };
    let worker = new_populated_worker(process);
    assert_eq!(Worker::from_stored(worker.to_stored()), worker);
    let sections = [
        serde_json::to_string_pretty(&worker.to_stored()).unwrap(),
        encode_variants(&[Role::Task, Role::Lead, new_member_role(6)]),
        encode_variants(&[
            FirstPromptState::Pending,
            FirstPromptState::Received,
            FirstPromptState::Notified,
        ]),
        encode_variants(&[
            DispatchState::Starting,
            DispatchState::StartUnknown,
            DispatchState::Running,
            DispatchState::Reported { outcome: Outcome::Succeeded },
            DispatchState::Reported { outcome: Outcome::Failed },
            DispatchState::Succeeded,
            DispatchState::Failed,
            DispatchState::Stopped,
            DispatchState::StopUnknown,
            DispatchState::Abandoned { is_reported: true },
        ]),
        encode_variants(&[
            DeliveryStage::Typing { ack_timeout_ms: 7 },
            DeliveryStage::Sent { ack_deadline_ms: Some(8) },
            DeliveryStage::Acknowledged,
            DeliveryStage::Ended { end: TurnEnd::Answered, hold_until_ms: Some(9) },
        ]),
        encode_variants(&[
            TurnEnd::Answered,
            TurnEnd::Reported,
            TurnEnd::Interrupted,
            TurnEnd::Error,
        ]),
        encode_variants(&[
            PaneState::Opening,
            PaneState::Running { processes },
            PaneState::Stopping {
                processes: None,
                reason: StopReason::StopByHome,
                is_resume_requested: true,
            },
            PaneState::Exited { exit, is_resume_requested: true },
            PaneState::Closed { exit, resume },
            PaneState::Superseded { exit },
        ]),
        encode_variants(&[exit.reason, ExitReason::Lost, ExitReason::Reassigned]),
        encode_variants(&[StopReason::StopByHome, StopReason::StopByUser, StopReason::Release]),
    ];
    insta::assert_snapshot!(sections.join("\n\n"));
}

#[test]
fn an_event_is_logged_only_if_the_view_changes() {
    let db = open_in_memory();
    let save = |stored: Option<&Worker>, worker: &Worker| {
        save_worker(&db, stored, worker, Vec::new()).unwrap();
        events::get_last_sequence(&db).unwrap()
    };
    let launched = new_bound_worker();
    assert_eq!(save(None, &launched), 1);
    let same_view = launched.handle(Event::TrustDialogTimedOut, 1).unwrap().worker;
    assert_ne!(same_view.revision, launched.revision);
    assert_eq!(save(Some(&launched), &same_view), 1);
    assert_eq!(save(Some(&same_view), &same_view.handle(Event::Abandon, 2).unwrap().worker), 2);
}

/// Returns one line of JSON for each value, and checks that it decodes to that value.
fn encode_variants<T>(values: &[T]) -> String
where
    T: Mapping<Stored: Serialize + DeserializeOwned> + PartialEq + Debug,
{
    let encode = |value: &T| {
        let json = serde_json::to_string(&value.to_stored()).unwrap();
        assert_eq!(T::from_stored(serde_json::from_str(&json).unwrap()), *value);
        json
    };
    values.iter().map(encode).collect::<Vec<_>>().join("\n")
}

/// Returns a worker that has a value in each list and each optional struct.
fn new_populated_worker(process: ProcessId) -> Worker {
    let mut worker = new_bound_worker();
    let question = MessageId::new([6; 6]);
    let input = QueuedInput {
        question: Some(question.clone()),
        ..worker.new_input(InputId::new([7; 6]), Origin::Lead)
    };
    let profile = Arc::make_mut(&mut worker.profile);
    profile.home = NodeRef::Peer(NodeId([8; 32]));
    profile.options.agent = Some(Agent::Claude);
    profile.options.model = Some("model".into());
    profile.options.effort = Some("effort".into());
    profile.options.permission_mode = Some(PermissionMode::Plan);
    profile.options.arguments = vec!["--flag".into()];
    worker.worktree = Some(new_worktree());
    worker.status_changed_at_ms = 10;
    worker.revision = 11;

    let dispatch = &mut worker.dispatch;
    dispatch.binding.launch_session_id = Some("launch".into());
    dispatch.open_questions = vec![question];
    dispatch.heartbeat = Some(Heartbeat { at: 12, phase: Some("phase".into()) });
    dispatch.leftover_processes = Some(vec![process]);
    dispatch.queue.waiting.push_back(input.clone());
    dispatch.queue.last_turn_end = Some(TurnEnd::Error);
    dispatch.queue.completion_count = 13;
    dispatch.queue.pane.escaped_input = Some(input.id.clone());
    dispatch.queue.pane.unconfirmed_input = Some(input.clone());
    dispatch.queue.pane.background_commands = Some("1 shell".into());
    dispatch.queue.turn = Some(Turn {
        input,
        stage: DeliveryStage::Acknowledged,
        is_reply_due: true,
        is_reported: false,
        final_message: Some("message".into()),
    });

    let pane = &mut worker.pane;
    pane.last_event_number = 14;
    pane.first_line_number = 15;
    pane.suspended_at_ms = Some(16);
    pane.activity.detail = Some("detail".into());
    pane.activity.dialogs = vec![Dialog { part: "part".into(), detail: Some("question".into()) }];
    pane.activity.running_tools =
        vec![ToolUse { id: "id".into(), name: "Bash".into(), detail: "make".into() }];
    pane.activity.orca_call_ids = vec!["call".into()];
    worker
}

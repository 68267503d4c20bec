use orca_protocol::methods::role::Origin;

use super::*;
use crate::worker::state::turn::ACK_TIMEOUT_MS;

fn new_id(number: u8) -> InputId {
    InputId::new([number; 6])
}

fn new_input(number: u8) -> QueuedInput {
    QueuedInput {
        id: new_id(number),
        origin: Origin::Lead,
        requires_reply: true,
        is_interrupt: false,
        question: None,
    }
}

/// Applies events such as `working` (a report), `background`, `Stop` or `Stop=answer` (hooks).
fn apply_events(queue: &mut InputQueue, events: &str) {
    for event in events.split(' ') {
        let (event, answer) = event
            .split_once('=')
            .map_or((event, None), |(name, text)| (name, Some(text.to_owned())));
        match SignalState::from(event) {
            _ if event == "background" => {
                queue.apply_signal(&SignalState::Working, Some("1 shell"), 0, &mut Vec::new())
            }
            SignalState::Other(_) => {
                queue.apply_hook(
                    &HookPayload {
                        event: event.into(),
                        session: String::new(),
                        transcript: None,
                        tool: None,
                        answer,
                    },
                    false,
                    &mut Vec::new(),
                );
            }
            signal => queue.apply_signal(&signal, None, 0, &mut Vec::new()),
        }
    }
}

fn type_next_input(queue: &mut InputQueue) {
    let DeliveryStep::Begin(input) = queue.get_next_step(&AgentState::Idle, 0) else {
        panic!("{queue:?}")
    };
    queue.begin_delivery(DeliveryStage::new_typing(0), &mut Vec::new());
    queue.record_write(KeyPurpose::Text.get_request_id(&input), 0);
}

/// Returns a queue with two inputs, of which the first has just been typed.
fn new_typed_queue() -> InputQueue {
    let mut queue = InputQueue::default();
    apply_events(&mut queue, "SessionStart idle");
    queue.waiting.extend([new_input(1), new_input(2)]);
    type_next_input(&mut queue);
    queue
}

fn close_due_turn(queue: &mut InputQueue) -> Option<(Option<String>, TurnEnd)> {
    assert_eq!(queue.get_next_step(&AgentState::Idle, 0), DeliveryStep::CloseTurn);
    queue.close_turn().map(|(turn, end)| (turn.final_message, end))
}

#[test]
fn nothing_is_typed_at_a_dialog_a_busy_agent_or_a_draft() {
    let mut queue = InputQueue::default();
    queue.push_input(new_input(1));
    for agent in [AgentState::Blocked, AgentState::Working, AgentState::Starting] {
        assert_eq!(queue.get_next_step(&agent, 0), DeliveryStep::Wait(None));
        assert!(queue.get_blocking_reason(&new_id(1), &agent).is_some());
    }
    assert_eq!(queue.get_next_step(&AgentState::Error, 0), DeliveryStep::Begin(new_id(1)));
    queue.begin_delivery(DeliveryStage::new_typing(0), &mut Vec::new());
    queue.pane.is_user_typing = true;
    assert_eq!(queue.get_next_step(&AgentState::Idle, 0), DeliveryStep::Requeue);
    queue.requeue_delivery(&mut Vec::new());
    assert_eq!(
        (queue.get_next_step(&AgentState::Idle, 0), &queue.waiting[0]),
        (DeliveryStep::Wait(None), &new_input(1))
    );
}

#[test]
fn a_stale_idle_report_does_not_end_the_next_turn() {
    let mut queue = new_typed_queue();
    apply_events(&mut queue, "UserPromptSubmit idle");
    assert_eq!(queue.get_next_step(&AgentState::Idle, 0), DeliveryStep::Wait(None));
    apply_events(&mut queue, "working Stop=yes done idle");
    assert_eq!(close_due_turn(&mut queue), Some((Some("yes".to_owned()), TurnEnd::Answered)));
    assert_eq!(queue.get_next_step(&AgentState::Idle, 0), DeliveryStep::Begin(new_id(2)));
}

#[test]
fn work_that_is_not_on_the_input_is_no_acknowledgement() {
    let mut queue = new_typed_queue();
    apply_events(&mut queue, "working done");
    assert_eq!(queue.get_next_step(&AgentState::Idle, 0), DeliveryStep::Wait(Some(ACK_TIMEOUT_MS)));
    assert_eq!(queue.get_next_step(&AgentState::Working, ACK_TIMEOUT_MS), DeliveryStep::Wait(None));
    assert_eq!(queue.get_next_step(&AgentState::Idle, ACK_TIMEOUT_MS), DeliveryStep::MarkUncertain);
    queue.abort_delivery(InputState::Uncertain, "", &mut Vec::new());
    assert_eq!(
        (queue.get_next_step(&AgentState::Idle, 0), queue.waiting.len()),
        (DeliveryStep::ClearComposer, 1)
    );
}

#[test]
fn a_later_turn_does_not_replace_the_answer() {
    let mut queue = new_typed_queue();
    apply_events(
        &mut queue,
        "working UserPromptSubmit Stop=first done working UserPromptSubmit Stop=second done",
    );
    assert_eq!(close_due_turn(&mut queue), Some((Some("first".to_owned()), TurnEnd::Answered)));
}

#[test]
fn an_answer_is_held_for_a_background_command_but_only_once() {
    let mut queue = new_typed_queue();
    apply_events(&mut queue, "working UserPromptSubmit Stop=started background");
    assert_eq!(
        queue.get_next_step(&AgentState::Idle, 0),
        DeliveryStep::Wait(Some(BACKGROUND_TIMEOUT_MS))
    );

    let mut finished = queue.clone();
    apply_events(&mut finished, "working UserPromptSubmit Stop=built done");
    assert_eq!(close_due_turn(&mut finished), Some((Some("built".to_owned()), TurnEnd::Answered)));

    assert_eq!(
        queue.get_next_step(&AgentState::Idle, BACKGROUND_TIMEOUT_MS),
        DeliveryStep::CloseTurn
    );
    queue.close_turn();
    type_next_input(&mut queue);
    apply_events(&mut queue, "working UserPromptSubmit Stop=next background");
    assert_eq!(close_due_turn(&mut queue), Some((Some("next".to_owned()), TurnEnd::Answered)));
}

#[test]
fn an_interrupt_goes_first_after_one_escape_and_an_empty_composer() {
    let mut queue = new_typed_queue();
    queue.push_input(QueuedInput { is_interrupt: true, ..new_input(3) });
    assert_eq!(queue.get_next_step(&AgentState::Working, 0), DeliveryStep::Wait(None));
    apply_events(&mut queue, "working UserPromptSubmit");
    assert_eq!(queue.get_next_step(&AgentState::Working, 0), DeliveryStep::Escape(new_id(3)));
    queue.record_write(KeyPurpose::Escape.get_request_id(&new_id(3)), 0);
    assert_eq!(queue.get_next_step(&AgentState::Working, 0), DeliveryStep::Wait(None));
    apply_events(&mut queue, "idle");
    assert_eq!(
        (close_due_turn(&mut queue), queue.get_next_step(&AgentState::Idle, 0)),
        (None, DeliveryStep::ClearComposer)
    );
    queue.record_composer_cleared();
    assert_eq!(queue.get_next_step(&AgentState::Idle, 0), DeliveryStep::Begin(new_id(3)));
}

#[test]
fn a_users_escape_gets_an_automatic_reply() {
    let mut queue = new_typed_queue();
    apply_events(&mut queue, "working UserPromptSubmit idle");
    assert_eq!(close_due_turn(&mut queue), Some((None, TurnEnd::Interrupted)));
}

#[test]
fn interrupts_keep_their_order_and_each_presses_escape_once() {
    let mut queue = new_typed_queue();
    apply_events(&mut queue, "working UserPromptSubmit");
    queue.push_input(QueuedInput { is_interrupt: true, ..new_input(3) });
    queue.record_write(KeyPurpose::Escape.get_request_id(&new_id(3)), 0);
    queue.push_input(QueuedInput { is_interrupt: true, ..new_input(4) });
    assert_eq!(queue.get_next_step(&AgentState::Working, 0), DeliveryStep::Wait(None));
    apply_events(&mut queue, "idle");
    close_due_turn(&mut queue);
    queue.record_composer_cleared();
    type_next_input(&mut queue);
    apply_events(&mut queue, "working UserPromptSubmit");
    assert_eq!(queue.get_next_step(&AgentState::Working, 0), DeliveryStep::Escape(new_id(4)));
}

#[test]
fn an_uncertain_input_that_is_taken_after_all_gets_its_answer() {
    let mut queue = new_typed_queue();
    queue.abort_delivery(InputState::Uncertain, "", &mut Vec::new());
    apply_events(&mut queue, "working UserPromptSubmit Stop=late done");
    assert_eq!(close_due_turn(&mut queue), Some((Some("late".to_owned()), TurnEnd::Answered)));
}

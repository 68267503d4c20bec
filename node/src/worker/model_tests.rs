//! Drives a member with seeded random sequences of everything that can happen to it, beside a model
//! of its agent that knows which inputs need an automatic reply.

use std::collections::HashMap;

use orca_protocol::error::Result;
use orca_protocol::ids::{InputId, MessageId};
use orca_protocol::mail::{MailContent, MailType, TO_LEAD};
use orca_protocol::methods::input::{EditInputs, Enqueue};
use orca_protocol::methods::mail::SubmitMail;
use orca_protocol::methods::pane::{HookEvent, HookPayload, PaneEventKind, SignalState, ToolUse};
use orca_protocol::methods::role::{Origin, TurnStatus};
use orca_protocol::status::Agent;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;

use super::persistence;
use super::services::check_editable;
use super::state::testing::*;
use super::state::{
    DeliveryStep, Effect, Event, KeyPurpose, PaneLaunch, PaneState, QueuedInput, Worker,
    get_next_delivery_step, status,
};

#[derive(Clone, Copy, Debug)]
enum Action {
    Send {
        is_from_lead: bool,
        is_interrupt: bool,
    },
    /// Merges or cancels the two open inputs at these indices.
    Edit {
        first_index: usize,
        second_index: usize,
        is_merge: bool,
    },
    SetUserTyping(bool),
    NodeSteps,
    AgentTakesInput,
    AgentReports,
    AgentEndsTurn(Ending),
    /// The user has seen the worker's latest result, or an older one.
    Acknowledge {
        is_current: bool,
    },
    Restart,
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Error,
    UserInterrupt,
    /// The end of a turn can race with the Esc that was to stop it.
    InterruptIfEscaped,
    Done,
}

struct Model {
    worker: Worker,
    db: Connection,
    now: i64,
    /// The input that was typed, and that the agent has not taken yet.
    composer: Option<QueuedInput>,
    turn: Option<QueuedInput>,
    is_reported: bool,
    is_escaped: bool,
    typed_inputs: Vec<InputId>,
    withdrawn_inputs: Vec<InputId>,
    expected_replies: HashMap<InputId, usize>,
    actual_replies: HashMap<InputId, usize>,
}

impl Model {
    fn new() -> Self {
        let mut model = Self {
            worker: new_worker(new_member_role(0), Some(Agent::Claude)),
            db: crate::store::open_in_memory(),
            now: 0,
            composer: None,
            turn: None,
            is_reported: false,
            is_escaped: false,
            typed_inputs: Vec::new(),
            withdrawn_inputs: Vec::new(),
            expected_replies: HashMap::new(),
            actual_replies: HashMap::new(),
        };
        model.apply_host_event(new_start_event());
        model.apply_hook(HookEvent::SessionStart);
        model.apply_signal(SignalState::Idle);
        model
    }

    fn try_apply(&mut self, event: Event) -> Result<()> {
        let transition = self.worker.handle(event, self.now)?;
        for effect in &transition.effects {
            if let Effect::SendMail { content, .. } = effect
                && content.is_auto_reply()
            {
                let input = serde_json::from_value(content.payload.0["inputId"].clone()).unwrap();
                *self.actual_replies.entry(input).or_default() += 1;
            }
        }
        persistence::save_worker(
            &self.db,
            Some(&self.worker),
            &transition.worker,
            transition.effects,
        )
        .unwrap();
        self.worker = transition.worker;
        Ok(())
    }

    fn apply(&mut self, event: Event) {
        self.try_apply(event).unwrap();
    }

    fn apply_host_event(&mut self, kind: PaneEventKind) {
        self.apply(new_host_event(&self.worker, kind));
    }

    fn apply_hook(&mut self, event: HookEvent) {
        self.apply_host_event(new_hook_event(new_hook_payload(event)));
    }

    fn apply_signal(&mut self, state: SignalState) {
        self.apply_host_event(new_signal_event(state));
    }

    fn get_turn_status(&self) -> TurnStatus {
        status::get_turn_summary(&self.worker).status
    }

    fn perform_action(&mut self, action: Action) {
        self.now += 1;
        let unique_bytes = self.now.to_be_bytes()[2..].try_into().unwrap();
        match action {
            Action::Send { is_from_lead, is_interrupt } => {
                let status_before = self.get_turn_status();
                let origin = if is_from_lead { Origin::Lead } else { Origin::User };
                let input = InputId::new(unique_bytes);
                self.apply(Event::Enqueue(Enqueue {
                    input,
                    interrupt: is_interrupt,
                    ..new_enqueue(0, origin)
                }));
                assert_eq!(
                    self.get_turn_status(),
                    status_before,
                    "a waiting input changes no status"
                );
            }
            Action::Edit { first_index, second_index, is_merge } => {
                self.edit_inputs(first_index, second_index, is_merge)
            }
            Action::SetUserTyping(typing) => {
                self.apply_host_event(PaneEventKind::UserTyping { typing })
            }
            Action::NodeSteps => self.perform_delivery_step(),
            Action::AgentTakesInput => {
                if let Some(input) = self.composer.take() {
                    self.apply_hook(HookEvent::Prompt);
                    self.apply_signal(SignalState::Working);
                    self.turn = Some(input);
                    self.is_reported = false;
                    self.is_escaped = false;
                    assert_eq!(self.get_turn_status(), TurnStatus::Running);
                }
            }
            Action::AgentReports if self.turn.is_some() => {
                let content = MailContent::new(MailType::Status, "", "done").with(TO_LEAD, true);
                let id = MessageId::new(unique_bytes);
                self.apply(Event::SubmitMail(SubmitMail { id, ..new_mail(0, content) }));
                self.is_reported = true;
                assert_eq!(self.get_turn_status(), TurnStatus::Done);
            }
            Action::AgentReports => {}
            Action::AgentEndsTurn(ending) => self.end_turn(ending),
            Action::Acknowledge { is_current } => self.acknowledge_result(is_current),
            Action::Restart => {
                let stored = persistence::load_by_dispatch(&self.db, &self.worker.dispatch.id);
                assert_eq!(stored.unwrap().as_ref(), Some(&self.worker));
            }
        }
        if self.turn.is_some() && !self.is_reported {
            assert_eq!(
                self.get_turn_status(),
                TurnStatus::Running,
                "nothing overwrites a live turn"
            );
        }
    }

    fn perform_delivery_step(&mut self) {
        let queue = &self.worker.dispatch.queue;
        match get_next_delivery_step(&self.worker, self.now) {
            DeliveryStep::Begin(input) => self.apply(Event::BeginDelivery { input, text_bytes: 0 }),
            DeliveryStep::Type(input) => {
                assert!(
                    input.is_interrupt || !queue.waiting.iter().any(|other| other.is_interrupt)
                );
                assert!(
                    self.turn.is_none() && self.composer.is_none() && !queue.pane.is_user_typing
                );
                assert!(
                    !self.typed_inputs.contains(&input.id)
                        && !self.withdrawn_inputs.contains(&input.id)
                );
                let request = KeyPurpose::Text.get_request_id(&input.id);
                self.apply_host_event(PaneEventKind::Typed { request });
                self.typed_inputs.push(input.id.clone());
                self.composer = Some(input);
            }
            DeliveryStep::Escape(input) => {
                assert!(self.turn.is_some() && !queue.pane.is_user_typing);
                let request = KeyPurpose::Escape.get_request_id(&input);
                self.apply_host_event(PaneEventKind::Typed { request });
                self.is_escaped = true;
            }
            DeliveryStep::Requeue => self.apply(Event::RequeueDelivery),
            DeliveryStep::ClearComposer => self.apply(Event::ComposerCleared),
            DeliveryStep::CloseTurn => self.apply(Event::CloseTurn { error_message: None }),
            DeliveryStep::Wait(_) => {}
            DeliveryStep::MarkUncertain => unreachable!("the clock never reaches the timeout"),
        }
    }

    fn end_turn(&mut self, ending: Ending) {
        let Some(input) = self.turn.take() else { return };
        let signal = match ending {
            Ending::Error => SignalState::Error,
            Ending::UserInterrupt => SignalState::Idle,
            Ending::InterruptIfEscaped if self.is_escaped => SignalState::Idle,
            Ending::InterruptIfEscaped | Ending::Done => SignalState::Done,
        };
        if input.origin == Origin::Lead && !self.is_reported && signal != SignalState::Idle {
            self.expected_replies.insert(input.id, 1);
        }
        self.apply_signal(signal);
    }

    fn edit_inputs(&mut self, first_index: usize, second_index: usize, is_merge: bool) {
        let before = self.worker.dispatch.queue.clone();
        let open: Vec<_> =
            before.turn.iter().map(|turn| &turn.input).chain(&before.waiting).collect();
        let Some((first, second)) = open.get(first_index).zip(open.get(second_index)) else {
            return;
        };
        let edit = EditInputs {
            inputs: vec![first.id.clone(), second.id.clone()],
            text: is_merge.then(|| "merged".into()),
            only: Some(Origin::Lead),
        };
        let is_allowed = [first, second]
            .iter()
            .all(|input| input.origin == Origin::Lead && before.waiting.contains(input))
            && (!is_merge || first_index + 1 == second_index);
        let is_accepted = check_editable(&self.worker, &self.db, &edit).is_ok()
            && self
                .try_apply(Event::EditInputs { inputs: edit.inputs.clone(), text: edit.text })
                .is_ok();
        assert_eq!(is_accepted, is_allowed);
        let removed = if is_allowed { &edit.inputs[usize::from(is_merge)..] } else { &[] };
        let expected = before.waiting.iter().filter(|input| !removed.contains(&input.id));
        assert!(self.worker.dispatch.queue.waiting.iter().eq(expected));
        self.withdrawn_inputs.extend_from_slice(removed);
    }

    fn acknowledge_result(&mut self, is_current: bool) {
        let before = self.worker.clone();
        let queue = &before.dispatch.queue;
        let is_free = self.turn.is_none()
            && queue.turn.is_none()
            && queue.waiting.is_empty()
            && !queue.pane.is_user_typing;
        let is_due = is_current && is_free && self.get_turn_status() == TurnStatus::Done;
        let seen_at_ms = Some(before.status_changed_at_ms - i64::from(!is_current));
        assert_eq!(status::can_suspend(&before, seen_at_ms), is_due);
        self.apply(Event::Suspend { seen_at_ms });
        if is_due {
            assert_eq!(self.get_turn_status(), TurnStatus::Idle);
            // The model has one pane, so it undoes the stop instead of resuming.
            assert!(matches!(self.worker.pane.state, PaneState::Stopping { .. }));
            self.worker.pane.state = before.pane.state;
            persistence::save_worker(&self.db, None, &self.worker, Vec::new()).unwrap();
        } else {
            assert_eq!(self.worker, before);
        }
    }
}

#[test]
fn a_late_idle_report_from_start_up_ends_no_turn() {
    let mut model = Model::new();
    let launch = PaneLaunch { session_id: None, has_prompt: true };
    model.apply(Event::Launch { task: Some("the first".into()), launch });
    model.apply_hook(HookEvent::Prompt);
    let tool = Some(ToolUse { id: "1".into(), name: "Read".into(), detail: String::new() });
    model.apply_host_event(new_hook_event(HookPayload {
        tool: tool.clone(),
        ..new_hook_payload(HookEvent::ToolStart)
    }));
    model.apply_signal(SignalState::Idle);
    model.apply_signal(SignalState::Working);
    assert_eq!(model.worker.pane.activity.get_current_tool(), tool.as_ref());
    assert_eq!(get_next_delivery_step(&model.worker, 0), DeliveryStep::Wait(None));
    model.apply_signal(SignalState::Idle);
    assert_eq!(get_next_delivery_step(&model.worker, 0), DeliveryStep::CloseTurn);
}

fn generate_action() -> impl Strategy<Value = Action> {
    use Ending::{Done, Error, InterruptIfEscaped, UserInterrupt};
    use prop::bool::weighted;
    let edit =
        (0..4usize, 0..4usize, any::<bool>()).prop_map(|(first_index, second_index, is_merge)| {
            Action::Edit { first_index, second_index, is_merge }
        });
    prop_oneof![
        4 => (weighted(0.8), weighted(0.2))
            .prop_map(|(is_from_lead, is_interrupt)| Action::Send { is_from_lead, is_interrupt }),
        2 => edit,
        1 => weighted(0.3).prop_map(Action::SetUserTyping),
        16 => Just(Action::NodeSteps),
        6 => Just(Action::AgentTakesInput),
        2 => Just(Action::AgentReports),
        5 => prop::sample::select(vec![Error, UserInterrupt, InterruptIfEscaped, Done, Done])
            .prop_map(Action::AgentEndsTurn),
        3 => weighted(0.8).prop_map(|is_current| Action::Acknowledge { is_current }),
        1 => Just(Action::Restart),
    ]
}

/// Performs `actions`, lets the queue drain, and checks the totals.
fn check_sequence(actions: Vec<Action>) {
    let mut model = Model::new();
    let sent_count = actions.iter().filter(|action| matches!(action, Action::Send { .. })).count();
    for action in actions.into_iter().chain([Action::SetUserTyping(false)]) {
        model.perform_action(action);
    }
    while model.worker.dispatch.queue.turn.is_some()
        || !model.worker.dispatch.queue.waiting.is_empty()
    {
        assert!(model.now < 5_000, "the queue is stuck");
        model.perform_action(Action::NodeSteps);
        model.perform_action(Action::AgentTakesInput);
        model.perform_action(Action::AgentEndsTurn(Ending::Done));
    }
    model.withdrawn_inputs.dedup();
    assert_eq!(model.typed_inputs.len() + model.withdrawn_inputs.len(), sent_count);
    assert_eq!(model.actual_replies, model.expected_replies);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn in_any_order_each_input_is_typed_once_and_answered_once(
        actions in prop::collection::vec(generate_action(), 0..120),
    ) {
        check_sequence(actions);
    }
}

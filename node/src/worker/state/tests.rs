//! The lifecycle, event by event.

use orca_protocol::error::ErrorCode;
use orca_protocol::mail::{MailContent, MailType, Outcome};
use orca_protocol::methods::input::WaitCondition;
use orca_protocol::methods::pane::{HookEvent, PaneEventKind, SignalState};
use orca_protocol::methods::role::{Role, TurnStatus};
use orca_protocol::status::{Agent, StartState};

use super::testing::*;
use super::*;

struct Simulation {
    worker: Worker,
    effects: Vec<Effect>,
    now: i64,
}

impl Simulation {
    /// Launches a worker, with a Task as an argument if `role` needs one.
    fn launch(role: Role, agent: Option<Agent>) -> Self {
        let worker = new_worker(role, agent);
        let has_prompt = worker.is_agent() && worker.profile.policy.requires_prompt;
        let mut simulation = Self { worker, effects: Vec::new(), now: 1_000 };
        let task = has_prompt.then(|| "task".to_owned());
        simulation
            .apply(Event::Launch { task, launch: PaneLaunch { session_id: None, has_prompt } });
        simulation
    }

    /// Returns an idle agent, which has finished the turn of its Task if it has one.
    fn start_idle(role: Role) -> Self {
        let mut simulation = Self::launch(role, Some(Agent::Claude));
        simulation.apply_host_event(new_start_event());
        simulation.apply_host_event(new_signal_event(SignalState::Idle));
        if simulation.worker.dispatch.queue.turn.is_some() {
            simulation.begin_turn();
            simulation.end_turn();
        }
        simulation.effects.clear();
        simulation
    }

    fn apply(&mut self, event: Event) {
        let transition = self.worker.handle(event, self.now).unwrap();
        self.worker = transition.worker;
        self.effects.extend(transition.effects);
    }

    fn apply_host_event(&mut self, kind: PaneEventKind) {
        self.apply(new_host_event(&self.worker, kind));
    }

    fn begin_turn(&mut self) {
        self.apply_host_event(new_hook_event(new_hook_payload(HookEvent::Prompt)));
        self.apply_host_event(new_signal_event(SignalState::Working));
    }

    fn end_turn(&mut self) {
        self.apply_host_event(new_signal_event(SignalState::Done));
        self.apply(Event::CloseTurn { error_message: None });
    }

    fn close_pane(&mut self, exit_code: i32) {
        self.apply_host_event(new_exit_event(exit_code));
        self.apply(Event::FinalizeExit { screen: String::new() });
    }

    fn resume(&mut self) {
        let has_prompt = !self.worker.dispatch.queue.waiting.is_empty();
        let launch = PaneLaunch { session_id: None, has_prompt };
        self.apply(Event::Resume { pane_id: PaneId::new([8; 6]), launch });
    }

    fn get_state(&self) -> DispatchState {
        self.worker.dispatch.state
    }

    /// Removes the effects so far, and returns them as text.
    fn take_effects(&mut self) -> Vec<String> {
        let describe = |effect| match effect {
            Effect::InsertInput { .. } => "input queued".to_owned(),
            Effect::SetInputState { state, .. } => format!("input {state}"),
            Effect::Notify { kind } => format!("{kind:?}"),
            Effect::SendMail { kind, content, .. } => {
                let cause = content.payload.0.get("cause").and_then(|cause| cause.as_str());
                format!("{kind:?}: {}", cause.unwrap_or(content.kind.as_str()))
            }
            other => format!("{other:?}"),
        };
        self.effects.drain(..).map(describe).collect()
    }
}

fn new_report() -> Event {
    let content =
        MailContent::new(MailType::WorkerDone, "", "").with("outcome", Outcome::Succeeded);
    Event::SubmitMail(new_mail(1, content))
}

#[test]
fn a_task_runs_reports_and_is_released() {
    let mut simulation = Simulation::launch(Role::Task, Some(Agent::Claude));
    assert_eq!(simulation.worker.pane.state, PaneState::Opening);
    simulation.apply_host_event(new_start_event());
    assert_eq!(status::get_start_state(&simulation.worker), None);
    simulation.begin_turn();
    assert_eq!(status::get_start_state(&simulation.worker), Some(StartState::Ready));
    assert_eq!(simulation.get_state(), DispatchState::Running);

    simulation.apply(Event::Release);
    assert!(simulation.worker.pane.state.is_active(), "a busy worker keeps its pane");
    simulation.apply(new_report());
    let repeated = simulation.worker.handle(new_report(), 0).unwrap_err();
    assert_eq!(repeated.code, ErrorCode::DispatchInactive);
    simulation.end_turn();
    assert_eq!(status::list_wait_conditions(&simulation.worker)[0], WaitCondition::Done);

    simulation.apply(Event::Release);
    assert!(simulation.worker.pane.state.is_stopping());
    simulation.close_pane(143);
    assert_eq!(simulation.get_state(), DispatchState::Reported { outcome: Outcome::Succeeded });
    assert_eq!(status::get_agent_state(&simulation.worker), AgentState::Dormant);
    assert!(!simulation.worker.needs_supervisor());
    assert_eq!(
        simulation.take_effects(),
        ["input queued", "input delivering", "input delivered", "Mail: worker_done", "Ended"]
    );
}

#[test]
fn a_commands_exit_code_is_its_report() {
    for (code, outcome) in [(0, Outcome::Succeeded), (3, Outcome::Failed)] {
        let mut simulation = Simulation::launch(Role::Task, None);
        simulation.apply_host_event(new_start_event());
        simulation.close_pane(code);
        assert_eq!(simulation.get_state(), DispatchState::Reported { outcome });
        assert_eq!(simulation.take_effects(), ["Ended: worker_done"]);
    }
}

#[test]
fn an_unrequested_exit_depends_on_the_policy() {
    for (role, state, effect) in [
        (Role::Task, DispatchState::Failed, "Ended: exited"),
        (new_member_role(0), DispatchState::Failed, "Ended"),
        (Role::Lead, DispatchState::Stopped, "Ended"),
    ] {
        let mut simulation = Simulation::start_idle(role);
        simulation.close_pane(0);
        assert_eq!(simulation.get_state(), state);
        assert_eq!(simulation.take_effects(), [effect]);
    }
}

#[test]
fn a_stop_during_the_opening_survives_the_start() {
    let mut simulation = Simulation::launch(Role::Task, None);
    simulation.apply(Event::Stop { reason: StopReason::StopByUser });
    assert!(simulation.worker.pane.state.is_opening());
    simulation.apply_host_event(new_start_event());
    assert!(
        simulation.worker.pane.state.is_stopping() && !simulation.worker.pane.state.is_opening()
    );
    simulation.apply(Event::StopFinished { is_complete: false });
    assert_eq!(simulation.get_state(), DispatchState::StopUnknown);
    simulation.close_pane(143);
    assert_eq!(simulation.get_state(), DispatchState::Stopped);
    assert_eq!(simulation.take_effects(), ["Ended: stopped"]);
}

#[test]
fn an_input_resumes_a_lost_worker_in_a_new_pane_and_epoch() {
    let mut simulation = Simulation::start_idle(Role::Task);
    let late_event = new_host_event(&simulation.worker, new_exit_event(1));
    simulation.apply(Event::PaneLost { sizes: Vec::new() });
    simulation.apply(Event::Enqueue(new_enqueue(1, Origin::Lead)));
    assert!(!simulation.worker.needs_resume(), "the exit is finalized first");
    simulation.apply(Event::FinalizeExit { screen: String::new() });
    assert!(simulation.worker.needs_resume());

    simulation.resume();
    simulation.apply(late_event);
    assert_eq!(simulation.worker.pane, Pane::new_resumed(PaneId::new([8; 6])));
    assert_eq!(simulation.worker.epoch_pane_id, simulation.worker.pane.id);
    assert_eq!(simulation.get_state(), DispatchState::Running);
    assert_eq!(
        simulation.take_effects(),
        ["input queued", "Ended: lost", "Resumed", "input delivering"]
    );
}

#[test]
fn a_failed_resume_fails_a_members_inputs_and_keeps_a_leads() {
    for (role, waiting_count) in [(new_member_role(0), 0), (Role::Lead, 1)] {
        let mut simulation = Simulation::start_idle(role);
        simulation.apply(Event::Suspend { seen_at_ms: None });
        simulation.close_pane(143);
        simulation.apply(Event::Enqueue(new_enqueue(1, Origin::Worker)));
        simulation.resume();
        simulation.apply(Event::ResumeAborted { sizes: Vec::new(), cause: Some("No.".into()) });
        assert_eq!(
            simulation.worker.pane.state.get_resume_error(),
            Some("The worker could not be resumed. No.")
        );
        assert_eq!(simulation.worker.dispatch.queue.waiting.len(), waiting_count);
        assert_eq!(simulation.get_state(), DispatchState::Failed);
        assert!(!simulation.worker.needs_resume());
        simulation.apply(Event::Enqueue(new_enqueue(2, Origin::Worker)));
        assert!(simulation.worker.needs_resume());
    }
}

#[test]
fn a_resume_that_is_requested_during_a_release_follows_it_unless_stopped() {
    let mut simulation = Simulation::start_idle(Role::Lead);
    simulation.apply(Event::RequestResume);
    assert!(!simulation.worker.pane.state.is_resume_requested());
    simulation.apply(Event::Release);
    simulation.apply(Event::RequestResume);
    simulation.close_pane(143);
    assert!(simulation.worker.needs_resume());
    simulation.apply(Event::Stop { reason: StopReason::StopByHome });
    assert!(!simulation.worker.needs_resume());
}

#[test]
fn a_reused_worker_keeps_its_pane_and_gets_a_new_dispatch() {
    let mut simulation = Simulation::start_idle(Role::Task);
    let before = simulation.worker.clone();
    simulation.apply(Event::Reassign(Reassignment {
        assignment: new_assignment(7),
        task: "next".into(),
        first_line_number: 40,
        sizes: Vec::new(),
        leftover_processes: Vec::new(),
    }));
    let [Effect::Notify { .. }, Effect::SaveSuperseded { previous }, Effect::InsertInput { .. }] =
        &simulation.effects[..]
    else {
        panic!("{:?}", simulation.effects);
    };
    assert!(previous.dispatch.state.is_abandoned() && !previous.needs_supervisor());
    assert_eq!(previous.get_screen_file_name(), before.dispatch.id.as_str());
    assert_eq!(simulation.worker.pane, Pane { first_line_number: 40, ..before.pane });
    assert_eq!(simulation.get_state(), DispatchState::Starting);
    assert_eq!(simulation.worker.dispatch.queue.completion_count, 0);
    let late_report = simulation.worker.handle(new_report(), 0).unwrap_err();
    assert_eq!(late_report.code, ErrorCode::StaleDispatch);
}

#[test]
fn an_idle_member_is_suspended_at_its_deadline() {
    let mut simulation = Simulation::start_idle(new_member_role(5_000));
    let wait = Action::Deliver(DeliveryStep::Wait(Some(5_000)));
    assert_eq!(get_next_action(&simulation.worker, 4_999), Some(wait));
    simulation.apply(Event::IdleTimedOut);
    assert!(simulation.worker.pane.state.is_active());
    simulation.now = 5_000;
    assert_eq!(get_next_action(&simulation.worker, 5_000), Some(Action::SuspendIdleWorker));
    simulation.apply(Event::IdleTimedOut);
    simulation.close_pane(143);
    assert_eq!(get_next_action(&simulation.worker, 5_000), None);
    assert_eq!(status::get_turn_summary(&simulation.worker).status, TurnStatus::Idle);
    assert_eq!(simulation.get_state(), DispatchState::Running);
}

#[test]
fn a_member_is_prunable_only_once_it_is_archived() {
    let mut stopped = Simulation::start_idle(new_member_role(0));
    stopped.apply(Event::Stop { reason: StopReason::StopByHome });
    stopped.close_pane(143);
    let mut failed = Simulation::start_idle(new_member_role(0));
    failed.close_pane(1);
    for mut simulation in [stopped, failed] {
        assert!(simulation.get_state().is_final() && !simulation.worker.is_prunable());
        simulation.apply(Event::Archive);
        assert!(simulation.worker.is_prunable());
    }
}

#[test]
fn only_a_change_increases_the_revision() {
    let mut simulation = Simulation::start_idle(Role::Task);
    let before = simulation.worker.clone();
    simulation.apply(Event::DeliveryTimedOut);
    assert_eq!(simulation.worker, before);
    simulation.now = 0;
    simulation.apply(Event::Abandon);
    assert_eq!(simulation.worker.revision, before.revision + 1);
}

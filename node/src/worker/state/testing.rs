//! Fixtures for tests that drive the state machine.

use orca_protocol::ids::{
    DispatchId, InputId, MessageId, Name, PaneId, ProcessId, RunId, TaskId, TeamId, TerminalHandle,
};
use orca_protocol::mail::MailContent;
use orca_protocol::methods::code::Snapshot;
use orca_protocol::methods::input::Enqueue;
use orca_protocol::methods::mail::{MailSender, SubmitMail};
use orca_protocol::methods::pane::{self, HookEvent, HookPayload, PaneEventKind, SignalState};
use orca_protocol::methods::role::{Membership, Origin, Role};
use orca_protocol::methods::worker::AgentOptions;
use orca_protocol::status::Agent;

use super::{Assignment, Event, Profile, Segment, Worker, Worktree};
use crate::rpc::NodeRef;

pub fn new_worker(role: Role, agent: Option<Agent>) -> Worker {
    let terminal = TerminalHandle::new([9; 6]);
    let profile = Profile::new(
        terminal,
        NodeRef::Local,
        agent,
        AgentOptions::default(),
        role,
        "/work".into(),
    );
    Worker::new(profile, new_assignment(1), None, PaneId::new([4; 6]), 0)
}

/// Returns a Task's worker with one segment.
pub fn new_bound_worker() -> Worker {
    let mut worker = new_worker(Role::Task, Some(Agent::Claude));
    let segment =
        Segment { session_id: "s".into(), path: "/t/s.jsonl".into(), extent: Default::default() };
    worker.dispatch.binding.segments.push(segment);
    worker
}

pub fn new_assignment(number: u8) -> Assignment {
    Assignment {
        id: DispatchId::new([number; 6]),
        task: TaskId::new([2; 6]),
        run: RunId::new([3; 6]),
        label: Name::coerce("dev", ""),
    }
}

pub fn new_member_role(idle_ms: u32) -> Role {
    Role::Member(Membership {
        team: TeamId::new([5; 6]),
        lead: "lead".into(),
        role: "developer".into(),
        idle_ms,
    })
}

pub fn new_worktree() -> Worktree {
    Worktree {
        name: "dev-01020304".into(),
        root: "/worktrees/dev-01020304".into(),
        git_dir: "/repository/.git".into(),
        subdirectory: "src".into(),
        branch: Some("fix".into()),
        start: Snapshot { head: None, index: None, work: "a".repeat(40).try_into().unwrap() },
        is_in_use: false,
    }
}

pub fn new_enqueue(number: u8, origin: Origin) -> Enqueue {
    Enqueue {
        input: InputId::new([number; 6]),
        text: "text".into(),
        interrupt: false,
        origin,
        answers: None,
    }
}

pub fn new_mail(number: u8, content: MailContent) -> SubmitMail {
    SubmitMail {
        capability: String::new(),
        id: MessageId::new([number; 6]),
        content,
        claims: Vec::new(),
        sender: MailSender::Tool { session: Some("s".into()), call: None },
    }
}

/// Returns `kind` as the next event of the worker's pane.
pub fn new_host_event(worker: &Worker, kind: PaneEventKind) -> Event {
    let event = pane::Event { number: worker.pane.last_event_number + 1, kind };
    Event::HostEvents { pane_id: worker.pane.id.clone(), events: vec![event] }
}

/// No running process has these ids.
pub fn new_start_event() -> PaneEventKind {
    let [host, child] = [1, 2].map(|offset| ProcessId { pid: 1_000_000_000 + offset, started: 0 });
    PaneEventKind::Started { host, child }
}

pub fn new_exit_event(code: i32) -> PaneEventKind {
    PaneEventKind::Exited { code, sizes: Vec::new() }
}

pub fn new_signal_event(state: SignalState) -> PaneEventKind {
    PaneEventKind::StatusReport { state, part: None, detail: None }
}

pub fn new_hook_event(report: HookPayload) -> PaneEventKind {
    PaneEventKind::Hook { report, own: true, sizes: Vec::new() }
}

pub fn new_hook_payload(event: HookEvent) -> HookPayload {
    HookPayload { event, session: "s".into(), transcript: None, tool: None, answer: None }
}

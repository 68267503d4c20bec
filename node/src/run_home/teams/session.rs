//! Derives the status fields of the tools from a Dispatch's record.

use orca_protocol::ids::WorkerId;
use orca_protocol::methods::role::TurnStatus;
use orca_protocol::methods::worker::WorkerView;
use orca_protocol::status::TerminalState;

use crate::store::dispatches::DispatchRecord;
use crate::tools::definitions::{QueueSummary, SessionState, SessionStatus, WorkerStatusOutput};
use crate::util::clock::now_ms;

/// The Dispatch of a lead or a member, after its node was asked for the current status.
pub(super) struct SessionSnapshot {
    pub record: DispatchRecord,
    /// True if the node did not respond, so that `record` has the last known status.
    pub is_stale: bool,
}

impl SessionSnapshot {
    pub fn is_pane_running(&self) -> bool {
        self.worker().is_some_and(|worker| worker.status.terminal == TerminalState::Running)
    }

    pub fn is_in_turn(&self) -> bool {
        self.is_pane_running() && self.worker().is_some_and(|worker| worker.turns.in_turn)
    }

    pub fn is_queue_paused(&self) -> bool {
        self.worker().is_some_and(|worker| worker.turns.is_queue_paused)
    }

    pub fn get_turn_status(&self) -> TurnStatus {
        self.worker().map_or(TurnStatus::Idle, |worker| worker.turns.status.clone())
    }

    pub fn get_state(&self) -> SessionState {
        if self.is_stale {
            return SessionState::Unreachable;
        }
        match self.worker().filter(|_| self.is_pane_running()) {
            Some(worker) => SessionState::Running(worker.status.agent.clone()),
            None => SessionState::NotRunning,
        }
    }

    pub fn to_status(&self) -> SessionStatus {
        let status = self.get_turn_status();
        let idle_worker = self.worker().filter(|_| status != TurnStatus::Running);
        let failed_worker = self.worker().filter(|_| status == TurnStatus::Error);
        SessionStatus {
            status,
            session_status: self.get_state(),
            failure: failed_worker.and_then(|worker| worker.last_error.clone()),
            idle_ms: idle_worker.map_or(0, |worker| (now_ms() - worker.turns.changed_at_ms).max(0)),
            restored_from_storage: !self.is_pane_running(),
            waiting_on_user: self.worker().and_then(|worker| worker.waiting_on.clone()),
        }
    }

    pub fn to_worker_status(&self) -> WorkerStatusOutput {
        WorkerStatusOutput {
            worker_id: WorkerId::from_dispatch(&self.record.dispatch),
            session_id: self.record.dispatch.clone(),
            session: self.to_status(),
        }
    }

    pub fn to_queue_summary(&self) -> QueueSummary {
        let is_working = self.is_in_turn();
        let queue_paused = self.is_queue_paused();
        let queued_count = self.worker().map_or(0, |worker| worker.turns.undelivered);
        let is_blocked = self.worker().is_some_and(|worker| worker.waiting_on.is_some());
        let will_queue =
            is_working || queue_paused || queued_count > 0 || is_blocked || self.is_stale;
        QueueSummary { is_working, will_queue, queued_count, queue_paused }
    }

    /// Returns `None` until the worker's node has accepted the launch.
    pub fn worker(&self) -> Option<&WorkerView> {
        self.record.worker.as_ref()
    }
}

//! A Dispatch as its Run home stores it.

use orca_protocol::ids::{DispatchId, Name, RunId, TaskId};
use orca_protocol::methods::code::Base;
use orca_protocol::methods::worker::WorkerView;
use orca_protocol::status::{Status, TerminalState, WorkerState};
use serde::{Deserialize, Serialize};

use super::launch::LaunchSpec;
use crate::rpc::NodeRef;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DispatchRecord {
    pub dispatch: DispatchId,
    pub run: RunId,
    pub task: TaskId,
    pub label: Name,
    pub node: NodeRef,
    pub node_name: String,
    /// The working tree on this node that its code came from.
    pub origin: Option<String>,
    /// What its own worktree was made from.
    pub base: Option<Base>,
    /// How its agent was launched, for a retry of its Task. It is `None` for a command.
    pub launch: Option<LaunchSpec>,
    pub created_at: i64,
    pub state: WorkerState,
    /// The newest view from the worker's node, as that sent it.
    pub worker: Option<WorkerView>,
}

impl DispatchRecord {
    /// Returns true if `state` is final and no pane is known to be running.
    pub fn is_settled(&self) -> bool {
        self.state.is_final()
            && self
                .worker
                .as_ref()
                .is_none_or(|worker| worker.status.terminal != TerminalState::Running)
    }

    /// Returns false if it was abandoned, or if its start failed before it had a worker.
    pub fn can_lead(&self) -> bool {
        self.state != WorkerState::Abandoned && (self.worker.is_some() || !self.state.is_final())
    }

    /// Takes `worker` unless a newer view is known. An abandoned Dispatch stays abandoned.
    pub fn observe(&mut self, worker: WorkerView) {
        if self.worker.as_ref().is_some_and(|known| known.revision > worker.revision) {
            return;
        }
        if self.state != WorkerState::Abandoned {
            self.state = worker.status.worker.clone();
        }
        self.worker = Some(worker);
    }

    /// Takes what `observed`, an earlier copy of this record, has learnt since it was read.
    pub fn merge(&mut self, observed: Self) {
        self.origin = self.origin.take().or(observed.origin);
        if observed.state == WorkerState::Abandoned {
            self.state = observed.state;
        } else if observed.worker.is_none() && observed.state.is_final() && self.state.is_starting()
        {
            self.end_without_worker(observed.state);
        } else if self.worker.is_none() && !self.state.is_final() {
            self.state = observed.state;
        }
        if let Some(worker) = observed.worker {
            self.observe(worker);
        }
    }

    /// For a Dispatch that its node does not know, or whose launch it has rolled back.
    pub fn end_without_worker(&mut self, state: WorkerState) {
        self.state = state;
        self.worker = None;
    }

    /// For a Dispatch whose node has left the mesh, and so will never send another view.
    pub fn mark_node_removed(&mut self) {
        if !self.state.is_final() {
            self.state = WorkerState::Abandoned;
        }
        if let Some(worker) = &mut self.worker {
            worker.revision += 1;
            worker.status = Status::unknown(self.state.clone());
            worker.last_error = Some("Its node is no longer in this node's mesh.".to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::store::formats::assert_keeps_every_field;

    #[test]
    fn stored_records_keep_every_field() {
        for line in include_str!("samples/dispatch.jsonl").lines() {
            assert_keeps_every_field::<DispatchRecord>(&line.parse::<Value>().unwrap());
        }
    }
}

//! Raw access to a worker's terminal: listing, typing, attaching and waiting.

use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::limits::TEXT_BYTES;
use orca_protocol::mail::check_size;
use orca_protocol::methods::attach::Attach;
use orca_protocol::methods::pane::Write;
use orca_protocol::methods::worker::{Condition, Send, Sent, Target, Wait, Waited, WorkerView};
use orca_protocol::status::AgentState;

use crate::agents;
use crate::pane::PaneClient;
use crate::rpc::{Duplex, NodeRef};
use crate::worker::registry::{PANE_OPEN_TIMEOUT, Registry, WorkerSubscription, clamp_wait};
use crate::worker::state::{ExitReason, Worker, status};

pub struct TerminalService {
    pub registry: Arc<Registry>,
}

impl TerminalService {
    pub fn list_terminals(&self) -> Vec<WorkerView> {
        let workers = self.registry.list_loaded_workers();
        let open = workers.iter().filter(|worker| !worker.pane.state.has_exited());
        let mut views: Vec<_> = open.map(|worker| status::get_view(worker)).collect();
        views.sort_by(|a, b| a.label.as_str().cmp(b.label.as_str()));
        views
    }

    pub async fn send_keys(&self, caller: NodeRef, request: Send) -> Result<Sent> {
        let Send { target, request, keys } = request;
        check_size("The text", keys.text.len(), TEXT_BYTES)?;
        let mut subscription = self.registry.find_worker(caller, &target).await?;
        let mut bytes = keys.text.into_bytes();
        bytes.extend(keys.enter.then_some(b'\r'));
        if keys.interrupt {
            let interrupt =
                if subscription.worker.is_agent() { agents::INTERRUPT_KEYS } else { CONTROL_C };
            bytes.extend(interrupt.bytes());
        }
        let bytes_written = bytes.len() as u32;
        connect_to_pane(&mut subscription).await?.call(&Write { request, bytes }).await?;
        Ok(Sent {
            handle: subscription.worker.profile.terminal.clone(),
            accepted: true,
            bytes_written,
        })
    }

    pub async fn attach_terminal(
        &self,
        caller: NodeRef,
        target: Target,
        attach: Attach,
    ) -> Result<Duplex> {
        let mut subscription = self.registry.find_worker(caller, &target).await?;
        connect_to_pane(&mut subscription).await?.open(&attach).await
    }

    pub async fn wait_for_terminal(&self, caller: NodeRef, request: Wait) -> Result<Waited> {
        let Wait { target, condition, timeout_ms } = request;
        let mut subscription = self.registry.find_worker(caller, &target).await?;
        let is_satisfied = |worker: &Worker| match condition {
            Condition::Exit => worker
                .pane
                .state
                .get_exit_reason()
                .is_some_and(|reason| reason != ExitReason::Reassigned),
            Condition::TuiIdle => {
                matches!(status::get_agent_state(worker), AgentState::Idle | AgentState::Error)
            }
        };
        let is_unreachable = |worker: &Worker| {
            worker.pane.state.has_exited()
                || (condition == Condition::TuiIdle
                    && status::get_agent_state(worker) == AgentState::Blocked)
        };
        subscription
            .wait_until(clamp_wait(timeout_ms), |worker| {
                is_satisfied(worker) || is_unreachable(worker)
            })
            .await?;
        Ok(Waited {
            satisfied: is_satisfied(&subscription.worker),
            worker: status::get_view(&subscription.worker),
        })
    }
}

async fn connect_to_pane(subscription: &mut WorkerSubscription) -> Result<Arc<PaneClient>> {
    subscription.wait_for_pane_open(PANE_OPEN_TIMEOUT).await?;
    subscription.get_pane_client().ok_or_else(|| {
        let state = subscription.worker.dispatch.state.to_worker_state();
        let message = if state.is_final() {
            format!("The worker has no terminal now ({state}).")
        } else {
            "The worker has no terminal now: it was released.".to_owned()
        };
        Error::new(ErrorCode::TerminalGone, message)
            .with_next_step("Its output can still be read, and `orca send` resumes an agent.")
    })
}

const CONTROL_C: &str = "\x03";

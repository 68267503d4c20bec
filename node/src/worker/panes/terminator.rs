//! Ends the process trees of panes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::{ErrorCode, Result};
use orca_protocol::ids::{PaneId, ProcessId};
use orca_protocol::methods::pane::KeepScreen;

use crate::config::paths::Layout;
use crate::pane::PaneClient;
use crate::platform::{self, Force, ProcessTree};
use crate::util::runtime::run_blocking;
use crate::worker::registry::{PANE_OPEN_TIMEOUT, Registry, WorkerCell, WorkerSubscription};
use crate::worker::state::{PaneProcesses, Worker};

pub struct PaneTerminator {
    pub layout: Layout,
    pub registry: Arc<Registry>,
}

impl PaneTerminator {
    /// Ends the pane's whole process tree, and waits for the exit to be recorded. It also works
    /// after the exit, for the processes that the program left running.
    pub async fn terminate_pane(&self, cell: &Arc<WorkerCell>) -> Result<Termination> {
        let mut subscription = WorkerSubscription::new(cell.clone());
        match subscription.wait_for_pane_open(PANE_OPEN_TIMEOUT).await {
            // The opener continues the stop once the pane is open.
            Err(error) if error.code == ErrorCode::WorkerBusy => {}
            result => result?,
        }
        let worker = subscription.worker.clone();
        if let Some(host) = subscription.get_pane_client() {
            let _best_effort = host.call(&KeepScreen).await;
        }
        let processes = worker.pane.state.get_processes();
        let tree = self.build_tree(worker.pane.id.clone(), processes);
        let (ended_count, remaining_count) = run_blocking(move || tree.terminate()).await?;
        let has_exited =
            |latest: &Worker| latest.pane.state.has_exited() || latest.pane.id != worker.pane.id;
        if !subscription.wait_until(HOST_EXIT_TIMEOUT, has_exited).await?
            && let Some(processes) = processes
        {
            platform::signal(processes.host, Force::Kill);
            subscription.wait_until(HOST_EXIT_TIMEOUT, has_exited).await?;
        }
        Ok(Termination {
            ended_process_count: ended_count as u32,
            is_complete: remaining_count == 0 && has_exited(&subscription.worker),
        })
    }

    /// Terminates the pane in the background if it is stopping.
    pub fn continue_stop(self: &Arc<Self>, cell: &Arc<WorkerCell>) {
        if cell.get_worker().pane.state.is_stopping() {
            let terminator = self.clone();
            let cell = cell.clone();
            tokio::spawn(async move { terminator.terminate_pane(&cell).await });
        }
    }

    /// Returns the pane's processes that have left its program's session or ancestry.
    pub async fn list_leftover_processes(&self, worker: &Worker) -> Result<Vec<ProcessId>> {
        let tree = self.build_tree(worker.pane.id.clone(), worker.pane.state.get_processes());
        run_blocking(move || tree.list_detached()).await
    }

    pub async fn list_unrecorded_panes(&self) -> Vec<PaneId> {
        let mut candidates = self.layout.list_panes();
        for worker in self.registry.list_loaded_workers() {
            candidates.remove(&worker.pane.id);
        }
        let mut running = Vec::new();
        for pane_id in candidates {
            if PaneClient::new(self.layout.pane_endpoint(&pane_id)).ping().await.is_ok() {
                running.push(pane_id);
            }
        }
        running
    }

    /// Returns how many panes were ended completely.
    pub async fn terminate_unrecorded_panes(&self) -> usize {
        let mut terminated_count = 0;
        for pane_id in self.list_unrecorded_panes().await {
            let tree = self.build_tree(pane_id, None);
            let result = run_blocking(move || tree.terminate()).await;
            terminated_count +=
                usize::from(result.is_ok_and(|(_, remaining_count)| remaining_count == 0));
        }
        terminated_count
    }

    fn build_tree(&self, pane: PaneId, processes: Option<PaneProcesses>) -> ProcessTree {
        ProcessTree {
            pane,
            host: processes.map(|processes| processes.host),
            child: processes.map(|processes| processes.program),
            excluded_pids: self.list_excluded_pids(),
        }
    }

    /// This node and its hosts can descend from a pane, and are never part of its tree.
    fn list_excluded_pids(&self) -> HashSet<u32> {
        let workers = self.registry.list_loaded_workers();
        let hosts = workers.iter().filter_map(|worker| worker.pane.state.get_processes());
        hosts.map(|processes| processes.host.pid).chain([std::process::id()]).collect()
    }
}

pub struct Termination {
    pub ended_process_count: u32,
    /// True if no process remains and the exit is recorded.
    pub is_complete: bool,
}

/// How long a host may take to record an exit.
const HOST_EXIT_TIMEOUT: Duration = Duration::from_secs(4);

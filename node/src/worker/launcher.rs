//! Gives a Dispatch to a new worker, or to an idle or dormant one.

use std::path::PathBuf;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::{PaneId, TerminalHandle};
use orca_protocol::mail::check_text;
use orca_protocol::methods::code::WorkspaceSpec;
use orca_protocol::methods::pane::{PaneArchive, Snapshot};
use orca_protocol::methods::worker::{AgentOptions, Launch, WorkerView, Workload};

use super::environment::EnvironmentCache;
use super::panes::{
    PaneOpener, PanePlan, PanePlanner, PaneTerminator, PlanRequest, measure_transcript,
    resolve_default_agent,
};
use super::registry::{Registry, WorkerGuard, terminal_not_found_error};
use super::state::{
    Assignment, Event, Policy, Profile, Reassignment, Transition, Worker, Worktree, status,
};
use super::supervisor::Supervisor;
use super::workspace::{WorktreeManager, resolve_directory};
use crate::config::Config;
use crate::config::paths::Layout;
use crate::pane;
use crate::rpc::NodeRef;
use crate::util::clock::now_ms;
use crate::util::random;
use crate::util::runtime::run_blocking;

pub struct Launcher {
    pub layout: Layout,
    pub registry: Arc<Registry>,
    pub environments: Arc<EnvironmentCache>,
    pub worktrees: Arc<WorktreeManager>,
    pub planner: Arc<PanePlanner>,
    pub opener: Arc<PaneOpener>,
    pub terminator: Arc<PaneTerminator>,
    pub supervisor: Arc<Supervisor>,
}

impl Launcher {
    /// Repeating the request starts nothing. An error means that nothing was created.
    pub async fn launch_worker(
        self: &Arc<Self>,
        caller: NodeRef,
        mut request: Launch,
    ) -> Result<WorkerView> {
        if Policy::for_role(&request.role).requires_prompt {
            check_text("The task", request.workload.spec())?;
        }
        // A peer's environment describes another machine.
        request.environment.take_if(|_| !caller.is_local());
        let _launch_lock = self.registry.lock_launch(request.dispatch.clone()).await;
        if let Some(existing) = self.registry.lookup_dispatch(&request.dispatch).await? {
            if existing.worker.profile.home != caller {
                return Err(Error::invalid("The Dispatch's id is taken.")
                    .with_next_step("Start the worker again."));
            }
            return Ok(status::get_view(&existing.worker));
        }
        match &request.workload {
            Workload::Reuse { terminal, .. } => self.reuse_worker(caller, &request, terminal).await,
            Workload::Agent { .. } | Workload::Command(_) => {
                self.create_worker(caller, request).await
            }
        }
    }

    async fn create_worker(
        self: &Arc<Self>,
        caller: NodeRef,
        request: Launch,
    ) -> Result<WorkerView> {
        self.opener.check_capacity(1)?;
        let (directory, worktree) = match request.workspace.clone() {
            WorkspaceSpec::Directory(path) => (resolve_directory(path.as_deref())?, None),
            WorkspaceSpec::Worktree { source, subdirectory, branch } => {
                let worktree = self
                    .worktrees
                    .plan_worktree(caller, &request.label, source, subdirectory, branch)
                    .await?;
                (worktree.get_working_directory(), Some(worktree))
            }
        };
        let launcher = self.clone();
        let caller_environment = request.environment.clone();
        let (transition, plan) = run_blocking(move || {
            launcher
                .plan_launch(caller, request, directory, worktree)
                .inspect_err(|_| launcher.environments.expire_base_environment())
        })
        .await??;
        if let Some(environment) = caller_environment {
            self.environments.set_caller_environment(&transition.worker, environment);
        }
        let cell = self.registry.insert_new(transition);
        if let Err(error) = cell.save_published().await {
            self.opener.evict_worker(&cell.get_worker());
            return Err(error);
        }
        self.opener.open_pane(&cell, plan).await?;
        let _retried_by_supervisor = cell.poll_host_events().await;
        self.supervisor.spawn_task(&cell);
        Ok(status::get_view(&cell.get_worker()))
    }

    /// Checks everything that can be checked before anything is created. Blocks.
    fn plan_launch(
        &self,
        home: NodeRef,
        request: Launch,
        directory: PathBuf,
        worktree: Option<Worktree>,
    ) -> Result<(Transition, PanePlan)> {
        let assignment = Assignment::from(&request);
        let environment =
            request.environment.unwrap_or_else(|| self.environments.get_base_environment());
        let (agent, options, config) = match &request.workload {
            Workload::Agent { options, .. } => {
                let config = Config::load(&self.layout)?;
                let agent = options
                    .agent
                    .clone()
                    .map_or_else(|| resolve_default_agent(&config, &environment), Ok)?;
                (Some(agent), options.clone(), config)
            }
            // An invalid config.toml does not keep a command from starting.
            _ => (None, AgentOptions::default(), Config::default()),
        };
        let terminal = TerminalHandle::new(random::generate_bytes());
        let directory = directory.to_string_lossy().into_owned();
        let profile = Profile::new(terminal, home, agent, options, request.role, directory);
        let worker = Worker::new(
            profile,
            assignment,
            worktree,
            PaneId::new(random::generate_bytes()),
            now_ms(),
        );

        let spec = request.workload.spec().to_owned();
        let task = (worker.is_agent() && !spec.is_empty()).then(|| spec.clone());
        let prompt = if task.is_some() {
            worker.format_prompt(&worker.new_task_input(), spec)
        } else {
            spec
        };
        let plan = self.planner.plan_pane(PlanRequest {
            worker: &worker,
            pane_id: &worker.pane.id,
            environment,
            config: &config,
            prompt: &prompt,
            session: None,
        })?;
        let transition =
            worker.handle(Event::Launch { task, launch: plan.launch.clone() }, now_ms())?;
        Ok((transition, plan))
    }

    /// Gives the worker at `terminal` its next Dispatch, and divides its output between the two.
    async fn reuse_worker(
        &self,
        caller: NodeRef,
        request: &Launch,
        terminal: &TerminalHandle,
    ) -> Result<WorkerView> {
        let found = self.registry.lookup_terminal(terminal.as_str()).await?;
        let found = found
            .filter(|found| found.worker.profile.home == caller)
            .ok_or_else(|| terminal_not_found_error(terminal.as_str()))?;
        let guard =
            self.supervisor.acquire_dispatch(caller, found.worker.dispatch.id.clone()).await?;
        guard.subscribe().wait_for_reported_turn_end().await?;

        let lock = guard.lock_worker().await?;
        let worker = lock.get_worker();
        check_reusable(&worker)?;
        let first_line_number = self.archive_screen(&guard, &worker).await?;
        let leftover_processes = self.terminator.list_leftover_processes(&worker).await?;
        if let Some(environment) = request.environment.clone() {
            self.environments.set_caller_environment(&worker, environment);
        }
        let assignment = Assignment::from(request);
        let task = request.workload.spec().to_owned();
        lock.run_transaction(move |transaction, _| {
            let sizes = measure_transcript(&worker);
            let reassignment =
                Reassignment { assignment, task, first_line_number, sizes, leftover_processes };
            transaction.apply_event(Event::Reassign(reassignment))?;
            Ok(status::get_view(transaction.get_worker()))
        })
        .await
    }

    /// Saves the terminal output of the current Dispatch, and returns the number of the next line.
    async fn archive_screen(&self, guard: &WorkerGuard, worker: &Worker) -> Result<u64> {
        if worker.pane.state.has_exited() {
            return Ok(worker.pane.first_line_number);
        }
        let output = guard.get_cell().get_pane_client().call(&Snapshot).await?;
        let next_line_number = output.first + output.lines.len() as u64;
        let path = self.layout.screen_path(worker.dispatch.id.as_str());
        run_blocking(move || {
            pane::write_archive(&path, &PaneArchive { events: Vec::new(), output })
        })
        .await?
        .map_err(|error| Error::runtime("save the terminal", error))?;
        Ok(next_line_number)
    }
}

fn check_reusable(worker: &Worker) -> Result<()> {
    if !worker.profile.policy.is_reusable {
        return Err(Error::invalid("The worker is in a team, where it has one lasting Task.")
            .with_next_step("Use `orca send`, or start a new worker."));
    }
    if !worker.is_agent() {
        return Err(Error::invalid("The terminal runs a plain command, which takes no Task.")
            .with_next_step("Start a new worker."));
    }
    let is_closing = !worker.pane.state.is_active() && !worker.pane.state.is_finalized();
    let reason = status::get_busy_reason(worker)
        .or_else(|| is_closing.then(|| "its pane is closing".to_owned()));
    let Some(reason) = reason else { return Ok(()) };
    Err(Error::new(
        ErrorCode::WorkerBusy,
        format!("The worker cannot take its next Task yet: {reason}."),
    )
    .with_next_step(format!("Wait with `orca wait {}`.", worker.dispatch.label)))
}

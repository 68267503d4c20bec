//! `orca orchestration …`: the full form of every command.

use clap::{Args, Subcommand};

use super::caller::RunChoice;
use super::mutation::Retry;
use super::output::{Outcome, Output};
use super::{check, mail, read, runs, start, tasks, workers};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Create a Run, and become its coordinator
    RunCreate(runs::Create),
    /// Replace a Run's coordinator with this caller
    RunUse(runs::Use),
    /// Show this caller's Run
    RunCurrent(RunChoice),
    /// Show a Run
    RunShow(runs::Show),
    /// List this node's Runs, newest first
    RunList(runs::List),
    /// Add a Task to the Run
    TaskCreate(tasks::Create),
    /// List the Run's Tasks
    TaskList(tasks::List),
    /// Change a Task's status, result or dependencies
    TaskUpdate(tasks::Update),
    /// Start an agent or a command on a Task
    WorkerStart(Box<start::Start>),
    /// Read one bounded page of a worker's conversation, or else of its terminal
    WorkerRead(read::FullForm),
    /// Show a worker's state
    WorkerShow(DispatchArgs),
    /// List workers, newest first
    WorkerList(workers::List),
    /// Stop a worker and everything that it started
    WorkerStop(DispatchMutationArgs),
    /// Close an idle worker's terminal; a later input resumes its conversation
    WorkerRelease(DispatchMutationArgs),
    /// Abandon a Dispatch, even if its node is unreachable; its process keeps running
    WorkerAbandon(DispatchMutationArgs),
    /// Send mail to the Run as a worker, or to workers as its coordinator
    Send(Box<mail::Send>),
    /// Print the Run's unread mail, and mark it read
    Check(check::Check),
    /// List the Run's mail, newest first, without marking it read
    Inbox(check::Inbox),
    /// As a worker, ask the coordinator and wait for the answer
    Ask(mail::Ask),
    /// Answer a worker's question or other mail
    Reply(mail::Reply),
    /// Show the outcome of a request id
    RequestShow(runs::Request),
}

#[derive(Args)]
pub struct DispatchArgs {
    /// The Dispatch's id, or the worker's label
    #[arg(long, value_name = "ID-OR-LABEL")]
    dispatch: String,
    #[command(flatten)]
    run: RunChoice,
}

#[derive(Args)]
pub struct DispatchMutationArgs {
    #[command(flatten)]
    dispatch: DispatchArgs,
    #[command(flatten)]
    retry: Retry,
}

impl DispatchArgs {
    fn into_ref(self) -> orca_protocol::methods::caller::DispatchRef {
        self.run.dispatch(self.dispatch)
    }
}

impl Command {
    pub fn run(self, output: &mut Output) -> Outcome {
        match self {
            Self::RunCreate(command) => command.run(output),
            Self::RunUse(command) => command.run(output),
            Self::RunCurrent(run) => runs::show_run(run.coordinator(), output),
            Self::RunShow(command) => command.run(output),
            Self::RunList(command) => command.run(output),
            Self::TaskCreate(command) => command.run(output),
            Self::TaskList(command) => command.run(output),
            Self::TaskUpdate(command) => command.run(output),
            Self::WorkerStart(command) => command.run(output),
            Self::WorkerRead(command) => command.run(output),
            Self::WorkerShow(dispatch) => workers::show(dispatch.into_ref(), output),
            Self::WorkerList(command) => command.run(output),
            Self::WorkerStop(DispatchMutationArgs { dispatch, retry }) => {
                workers::stop(dispatch.into_ref(), retry, output)
            }
            Self::WorkerRelease(DispatchMutationArgs { dispatch, retry }) => {
                workers::release(dispatch.into_ref(), retry, output)
            }
            Self::WorkerAbandon(DispatchMutationArgs { dispatch, retry }) => {
                workers::abandon(dispatch.into_ref(), retry, output)
            }
            Self::Send(command) => command.run(output),
            Self::Check(command) => command.run(output),
            Self::Inbox(command) => command.run(output),
            Self::Ask(command) => command.run(output),
            Self::Reply(command) => command.run(output),
            Self::RequestShow(command) => command.run(output),
        }
    }
}

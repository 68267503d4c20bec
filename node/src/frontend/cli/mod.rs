//! The command line: arguments in, one request, text or JSON out.

mod attach;
mod caller;
mod check;
mod code;
mod doctor;
mod follow;
mod help;
mod lead;
mod mail;
mod mesh;
mod mutation;
mod name;
mod node;
mod orchestration;
mod output;
mod progress;
mod queue;
mod read;
mod render;
mod runs;
mod service;
mod skills;
mod start;
mod table;
mod tasks;
mod team;
mod terminal;
mod top;
mod transcript;
mod values;
mod wait;
mod workers;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use orca_protocol::error::Error;

use crate::client;
use output::{Outcome, Output};

/// Start coding agents on any of your machines, and read their exact conversations.
#[derive(Parser)]
#[command(name = "orca", version)]
struct Arguments {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Globals {
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// Run the command as that member of the mesh, on its Runs
    #[arg(
        long,
        global = true,
        env = "ORCA_ENVIRONMENT",
        value_name = "NODE",
        hide_env_values = true
    )]
    environment: Option<String>,
}

#[derive(Parser)]
struct SingleCommand<T: Args> {
    #[command(flatten)]
    globals: Globals,
    #[command(flatten)]
    command: T,
}

impl Arguments {
    /// A fast path for read commands, which are called in loops. Building the other subcommands
    /// takes 10% of a read's time.
    fn parse_read_command(args: &[OsString]) -> Option<Self> {
        fn parse_single<T: Args>(
            args: &[OsString],
            command: fn(T) -> Command,
        ) -> Option<Arguments> {
            let parsed = SingleCommand::try_parse_from(args).ok()?;
            Some(Arguments { globals: parsed.globals, command: command(parsed.command) })
        }
        match args.get(1)?.to_str()? {
            "read" => parse_single(&args[1..], Command::Read),
            "orchestration" if args.get(2)? == "worker-read" => parse_single(&args[2..], |read| {
                Command::Orchestration(orchestration::Command::WorkerRead(read))
            }),
            _ => None,
        }
    }
}

// `defer`, here and in the subcommands, builds only the flags of the command that is run.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start a worker
    Start(Box<start::Start>),
    /// List workers
    Ls(workers::List),
    /// Read a worker's conversation, or else its terminal
    Read(read::ShortForm),
    /// Queue an input for an agent; it is delivered between turns
    Send(queue::Send),
    /// List, edit and cancel a worker's queued inputs
    #[command(subcommand)]
    Queue(queue::Command),
    /// Wait until workers are idle, blocked, asking, done or gone
    #[command(after_help = wait::EXIT_CODES)]
    Wait(wait::Wait),
    /// Use a worker's terminal from this one; Ctrl-] detaches
    Attach(attach::Attach),
    /// Show everything that a worker has changed since it started
    Diff(code::Diff),
    /// Fetch a worker's result into the local branch orca/LABEL
    Pull(code::Pull),
    /// Stop a worker and everything that it started
    Stop {
        #[command(flatten)]
        worker: caller::Labelled,
        #[command(flatten)]
        retry: mutation::Retry,
    },
    /// Talk to an agent that can create and lead a team on your machines
    Lead(Box<lead::Lead>),
    /// Call the team tools from the command line
    Team(team::Team),
    /// Monitor and control this node's Runs and their workers
    Top,
    /// Register repositories for --repo
    Repo(code::Repo),
    /// Join machines together
    #[command(subcommand)]
    Mesh(mesh::Command),
    /// Runs, Tasks and mail, and the full forms of the worker commands
    #[command(subcommand)]
    Orchestration(orchestration::Command),
    /// Read, type into and close terminals
    #[command(subcommand)]
    Terminal(terminal::Command),
    /// Print a transcript file on this machine
    Transcript(transcript::Transcript),
    /// Print guides for agents
    #[command(subcommand)]
    Skills(skills::Command),
    /// Serve Orca's tools to an agent over MCP, on standard input and output
    Mcp(lead::Mcp),
    /// Run this machine's node in the foreground
    Serve(node::Serve),
    /// Show whether the node is running
    Status,
    /// Run health checks, and show how to fix each failure
    Doctor(doctor::Doctor),
    /// Have the system keep the node running
    #[command(subcommand)]
    Service(service::Command),
    /// Print a shell's completions
    Completions(help::Completions),
    /// Write the manual pages
    Man(help::Man),
    /// Delete this node's records of old, finished work
    Prune {
        /// Keep records that are newer than this
        #[arg(long, default_value_t = 30)]
        days: u32,
    },
    /// Stop the node; its workers keep running
    Shutdown {
        /// Stop the node's workers too
        #[arg(long)]
        all: bool,
    },
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    let parsed =
        Arguments::parse_read_command(&args).map_or_else(|| Arguments::try_parse_from(&args), Ok);
    let Arguments { globals, command } = match parsed {
        Ok(arguments) => arguments,
        Err(_) => return help::handle_parse_error(Arguments::command(), &args),
    };
    if let Some(node) = globals.environment.filter(|node| !matches!(node.as_str(), "" | "local")) {
        client::set_forward_target(node);
    }
    let mut output = Output::new(globals.json);
    let outcome = run(command, &mut output);
    output.finish(outcome)
}

fn run(command: Command, output: &mut Output) -> Outcome {
    match command {
        Command::Start(start) => start.run(output),
        Command::Ls(list) => list.run(output),
        Command::Read(read) => read.run(output),
        Command::Send(send) => send.run(output),
        Command::Queue(command) => command.run(output),
        Command::Wait(wait) => wait.run(output),
        Command::Attach(attach) => attach.run(output),
        Command::Stop { worker, retry } => workers::stop(worker.dispatch(), retry, output),
        Command::Diff(diff) => diff.run(output),
        Command::Pull(pull) => pull.run(output),
        Command::Repo(repo) => repo.run(output),
        Command::Skills(command) => command.run(output),
        Command::Transcript(_) | Command::Serve(_) | Command::Service(_)
            if client::is_forwarding() =>
        {
            Err(Error::invalid("This command works only on this machine.")
                .with_next_step("Leave out --environment.")
                .into())
        }
        Command::Mcp(mcp) => mcp.run(),
        Command::Lead(lead) => lead.run(output),
        Command::Team(team) => team.run(output),
        Command::Top => top::run(output),
        Command::Mesh(command) => command.run(output),
        Command::Orchestration(command) => command.run(output),
        Command::Terminal(command) => command.run(output),
        Command::Transcript(transcript) => transcript.run(output),
        Command::Serve(serve) => serve.run(output),
        Command::Doctor(doctor) => doctor.run(output),
        Command::Service(command) => command.run(output),
        Command::Completions(completions) => completions.run(Arguments::command(), output),
        Command::Man(man) => man.run(Arguments::command(), output),
        Command::Status => node::print_status(output),
        Command::Prune { days } => node::prune(days, output),
        Command::Shutdown { all } => node::shutdown(all, output),
    }
}

//! Connects to this machine's node, and starts it if necessary.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;

use crate::config::Config;
use crate::config::paths::{self, Layout};
use crate::platform::{self, BlockingStream};
use crate::service::Service;

pub(super) fn connect_or_start(layout: &Layout, may_start: bool) -> Result<BlockingStream> {
    match connect(layout)? {
        Some(stream) => Ok(stream),
        None if may_start => start_node(layout),
        None => {
            let message = format!("No node is running in {}.", layout.root().display());
            Err(Error::new(ErrorCode::RuntimeUnavailable, message)
                .with_next_step("Most commands start one, such as `orca mesh list`; `orca serve` runs it in the foreground."))
        }
    }
}

/// Returns `None` if no node is running.
fn connect(layout: &Layout) -> Result<Option<BlockingStream>> {
    match platform::connect_blocking(&layout.node_endpoint()) {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => Ok(None),
        // Starting another node would not help.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Err(Error::new(ErrorCode::RuntimeUnavailable, "This process is not allowed to connect to the node's socket.")
                .with_reason(NOT_ALLOWED_REASON)
                .with_next_step("If it runs in an agent's sandbox, use the tools of the `orca` MCP server, run it outside, or let the sandbox use local sockets.")
                .with_next_step(format!("Otherwise check that {} is yours.", layout.root().display())))
        }
        Err(error) => Err(Error::runtime(&format!("reach the node in {}", layout.root().display()), error)),
    }
}

/// Waits for a node that has been asked to stop.
pub fn wait_for_exit(layout: &Layout) {
    let started = Instant::now();
    while !layout.is_unlocked() && started.elapsed() < EXIT_TIMEOUT {
        thread::sleep(POLL_INTERVAL);
    }
}

fn start_node(layout: &Layout) -> Result<BlockingStream> {
    layout.create()?;
    let started = Instant::now();
    Config::load(layout)?;
    if Service::for_layout(layout).is_ok_and(|service| service.start()) {
        // If the service fails, the direct start below reports the cause.
        while started.elapsed() < SERVICE_START_TIMEOUT {
            match connect(layout)? {
                Some(stream) => return Ok(stream),
                None => thread::sleep(POLL_INTERVAL),
            }
        }
    }
    loop {
        // Another command may be starting a node, or the previous node may still be exiting.
        match if layout.is_unlocked() { spawn_node(layout) } else { Ok(()) } {
            Err(error) if error.code != ErrorCode::RuntimeAlreadyRunning => return Err(error),
            _ => {}
        }
        if let Some(stream) = connect(layout)? {
            return Ok(stream);
        }
        if started.elapsed() > START_TIMEOUT {
            let message = format!("A node holds {}, but does not answer.", layout.root().display());
            return Err(Error::new(ErrorCode::RuntimeUnavailable, message)
                .with_next_step("End that `orca serve` process, and try again."));
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Spawns a node with a login environment instead of this shell's, and reads the result of its
/// start-up from its standard output.
fn spawn_node(layout: &Layout) -> Result<()> {
    let spawn = || {
        let mut command = Command::new(platform::get_executable_path()?);
        command.args(["serve", "--background"]).current_dir(layout.root());
        command
            .env_clear()
            .envs(platform::get_background_environment())
            .env(paths::HOME_VARIABLE, layout.root());
        let node = platform::spawn_detached(
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()),
        )?;
        Frame::read(&mut node.stdout.ok_or(io::ErrorKind::BrokenPipe)?)
    };
    spawn().map_err(|error| Error::runtime("start the node", error))??.result()
}

pub(super) const NOT_ALLOWED_REASON: &str = "not_allowed";
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const SERVICE_START_TIMEOUT: Duration = Duration::from_secs(5);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const START_TIMEOUT: Duration = Duration::from_secs(10);

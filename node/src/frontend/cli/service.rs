//! `orca service`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Subcommand;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::client::{NetworkSettings, NodeInfo, NodeStatus, Shutdown};
use serde_json::json;

use super::name::ORCA;
use super::output::{Failure, Outcome, Output};
use crate::client;
use crate::config::Config;
use crate::config::paths::Layout;
use crate::daemon::{self, StartMode};
use crate::service::Service;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have the system start the node at login, and restart it now; workers keep running
    Install,
    /// Remove the service and stop its node; workers keep running
    Uninstall,
    /// Show whether the service is installed, and runs the node
    Status,
    /// The service's entry point
    #[command(hide = true)]
    Run { home: PathBuf },
}

impl Command {
    pub fn run(self, output: &mut Output) -> Outcome {
        let layout = match &self {
            Self::Run { home } => Layout::from_root(home.clone()),
            _ => Layout::from_environment()?,
        };
        let service = Service::for_layout(&layout)?;
        match self {
            Self::Run { .. } => Ok(run_as_service(layout, &service)?),
            Self::Status => print_status(&layout, &service, &[], output),
            Self::Install => {
                layout.create()?;
                Config::load(&layout)?;
                let previous_pid = get_node_info(&layout).map(|node| node.pid);
                let warnings = service.install()?;
                let started = Instant::now();
                let is_pending =
                    || get_node_info(&layout).is_none_or(|node| Some(node.pid) == previous_pid);
                while is_pending() && started.elapsed() < START_TIMEOUT {
                    std::thread::sleep(POLL_INTERVAL);
                }
                if is_pending() {
                    let message = "The service is installed, but its node has not started.";
                    return Err(Error::new(ErrorCode::RuntimeUnavailable, message)
                        .with_next_step("See `orca doctor`, and node.log in ORCA_HOME.")
                        .into());
                }
                print_status(&layout, &service, &warnings, output)
            }
            Self::Uninstall => {
                let was_installed = service.file.exists();
                if was_installed {
                    service.uninstall()?;
                    stop_node(&layout);
                }
                output.print_result(&json!({"installed": false, "wasInstalled": was_installed}), || if was_installed { "The service is removed. Workers keep running, and the next command starts the node.".to_owned() } else { "No service is installed.".to_owned() })
            }
        }
    }
}

/// A command may have started a node while the service was down.
fn run_as_service(layout: Layout, service: &Service) -> Result<()> {
    if !layout.is_unlocked() {
        Config::load(&layout)?;
        stop_node(&layout);
    }
    if !service.supervises() {
        return client::call_at(&layout, &NodeStatus, true).map(drop);
    }
    daemon::run(
        daemon::Options {
            layout,
            network: NetworkSettings::default(),
            start_mode: StartMode::Service,
            terminal_only: false,
        },
        drop,
    )
}

fn stop_node(layout: &Layout) {
    if client::call_at(layout, &Shutdown { all: false }, false).is_ok() {
        client::wait_for_exit(layout);
    }
}

fn get_node_info(layout: &Layout) -> Option<NodeInfo> {
    client::call_at(layout, &NodeStatus, false).ok()
}

fn print_status(
    layout: &Layout,
    service: &Service,
    warnings: &[String],
    output: &mut Output,
) -> Outcome {
    let (installed, Service { manager, name, file, .. }) = (service.is_registered(), service);
    let pid = get_node_info(layout)
        .filter(|node| installed && (node.supervised || !service.supervises()))
        .map(|node| node.pid);
    let result = json!({"installed": installed, "running": pid.is_some(), "pid": pid, "manager": manager, "name": name, "file": file, "warnings": warnings});
    output.print_result(&result, || {
        let state = match pid {
            Some(pid) if !service.supervises() => format!("{name} is installed with {manager}, and a node is running (pid {pid})."),
            Some(pid) => format!("{name} is installed with {manager}, and runs the node (pid {pid})."),
            None if installed => format!("{name} is installed with {manager}, but does not run the node. `{ORCA} service install` starts it."),
            None => format!("No service is installed. `{ORCA} service install` has the system start the node at login."),
        };
        warnings.iter().fold(state, |text, warning| format!("{text}\nWarning: {warning}"))
    })?;
    pid.map(drop).ok_or(Failure::UNSATISFIED)
}

const START_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

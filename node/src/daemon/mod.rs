//! The node process: its start-up, its local socket, and the wiring of its two roles.

mod doctor;
mod forward;
mod handlers;
mod log;
mod node;
mod node_client;
mod notifier;
mod spool;

use std::fs::File;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::client::{NetworkSettings, NodeInfo};

use crate::config::paths::Layout;
use crate::platform::{self, Listener};
pub use doctor::check_stopped;
use node::Node;

pub struct Options {
    pub layout: Layout,
    pub network: NetworkSettings,
    pub start_mode: StartMode,
    pub terminal_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StartMode {
    Foreground,
    /// By a command that needed it.
    Background,
    Service,
}

/// Runs the node until it is shut down. `on_ready` is called once it serves requests.
pub fn run(options: Options, on_ready: impl FnOnce(NodeInfo)) -> Result<()> {
    options.layout.create()?;
    // Until the process has gone, since its port is open for that long.
    std::mem::forget(lock_state_directory(&options.layout)?);
    for entry in options.layout.scratch_directory().read_dir().into_iter().flatten().flatten() {
        let _ = std::fs::remove_dir_all(entry.path());
    }
    log::start(&options.layout, options.start_mode != StartMode::Foreground);
    platform::raise_open_file_limit();
    // One thread: a request then crosses no other before it reaches the disk or the network.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(BLOCKING_THREADS).build();
    let runtime = runtime.map_err(|error| Error::runtime("start the node", error))?;
    let has_log = options.start_mode != StartMode::Foreground;
    let served = runtime.block_on(serve(options, on_ready));
    match &served {
        Ok(()) => tracing::info!("the node has stopped"),
        Err(error) if has_log => tracing::error!(%error, "the node could not start"),
        Err(_) => {}
    }
    runtime.shutdown_timeout(Duration::from_millis(500));
    served
}

async fn serve(options: Options, on_ready: impl FnOnce(NodeInfo)) -> Result<()> {
    let termination = platform::wait_for_termination()
        .map_err(|error| Error::runtime("handle signals", error))?;
    let endpoint = options.layout.node_endpoint();
    // Bound first: commands that come during start-up wait for it, rather than start another node.
    let mut listener = Listener::bind(&endpoint)
        .map_err(|error| Error::runtime("open the node's socket", error))?;
    let node = Node::start(options).await?;
    tracing::info!(name = %node.mesh.name(), version = crate::VERSION, "the node is ready");
    on_ready(node.get_info());

    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    tokio::spawn(node.clone().serve_local(stream));
                }
                Err(error) => {
                    tracing::warn!(%error, "a local connection was not accepted");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = termination => {}
        () = node.shutdown.notified() => {}
    }
    drop(listener);
    let _ = std::fs::remove_file(endpoint);
    node.mesh.close().await;
    let _full_disk = node.store.checkpoint_wal().await;
    Ok(())
}

/// One node runs in a directory. A command that only looks at the lock holds it for an instant.
fn lock_state_directory(layout: &Layout) -> Result<File> {
    for _ in 0..LOCK_ATTEMPTS {
        if let Some(lock) =
            layout.try_lock().map_err(|error| Error::runtime("lock ORCA_HOME", error))?
        {
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Error::new(ErrorCode::RuntimeAlreadyRunning, format!("A node is already running in {}.", layout.root().display()))
        .with_next_step("Stop it with `orca shutdown` (its workers keep running), or set ORCA_HOME to another directory."))
}

const BLOCKING_THREADS: usize = 64;
const LOCK_ATTEMPTS: usize = 20;

//! The node's client for a pane host.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use orca_protocol::codec;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::MethodKind;
use orca_protocol::methods::pane::{Events, Open, PaneArchive};

use super::HOST_VERB;
use crate::platform;
use crate::rpc::{self, LocalPeer, Reply};

/// Starts a pane host, and returns once its program is running.
pub fn open(orca: &Path, request: &Open) -> Result<()> {
    let spawn_host = || {
        let mut command = Command::new(orca);
        command.arg(HOST_VERB).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // Otherwise the host would keep the node's working directory in use until it exits.
        command.current_dir(Path::new(&request.archive_path).parent().unwrap_or(orca));
        let host = platform::spawn_detached(&mut command)?;
        let (mut input, mut output) =
            host.stdin.zip(host.stdout).ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(Frame::request(request).as_bytes())?;
        Frame::read(&mut output)
    };
    spawn_host().map_err(|error| Error::runtime("start a pane host", error))??.result()
}

/// Caches its host's protocol revision, so keep one for each pane.
pub struct PaneClient {
    endpoint: PathBuf,
    host: LocalPeer,
}

impl PaneClient {
    pub fn new(endpoint: PathBuf) -> Self {
        let host = LocalPeer::new("The worker's pane, until it is released and resumed,");
        Self { endpoint, host }
    }

    /// Fails with `terminal_gone` only if the connection to the host fails.
    pub async fn call<M: Method>(&self, method: &M) -> Result<M::Reply> {
        with_timeout(self.long_poll(method)).await
    }

    /// Like [`Self::call`] with no timeout, for a long-polling request.
    pub async fn long_poll<M: Method>(&self, method: &M) -> Result<M::Reply> {
        self.send(method).await?.result()
    }

    pub async fn ping(&self) -> Result<()> {
        self.call(&Events { seen: u64::MAX, stored: 0, wait: false }).await.map(drop)
    }

    pub async fn open<M: Method>(&self, method: &M) -> Result<rpc::Duplex> {
        with_timeout(self.send(method)).await?.stream()
    }

    async fn send<M: Method>(&self, method: &M) -> Result<Reply> {
        let send = |request: Frame| async move {
            let reply = rpc::send_local(&self.endpoint, &request, M::KIND == MethodKind::Stream);
            reply.await.map_err(to_terminal_gone)
        };
        self.host.exchange(|revision| Frame::request_at(revision, method), send).await
    }
}

async fn with_timeout<T>(reply: impl Future<Output = Result<T>>) -> Result<T> {
    let reply = tokio::time::timeout(CALL_TIMEOUT, reply).await;
    reply.unwrap_or_else(|_| Err(Error::runtime("reach the pane's host", "it does not answer")))
}

fn to_terminal_gone(_: io::Error) -> Error {
    Error::new(ErrorCode::TerminalGone, "The terminal has closed.")
        .with_next_step("See worker-show for how it ended.")
}

pub fn read_archive(path: &Path) -> Option<PaneArchive> {
    codec::decode_file(&fs::read(path).ok()?).ok()
}

pub fn write_archive(path: &Path, archive: &PaneArchive) -> io::Result<()> {
    crate::util::fs::write_atomically(path, &codec::encode_file(archive))
}

const CALL_TIMEOUT: Duration = Duration::from_secs(3);

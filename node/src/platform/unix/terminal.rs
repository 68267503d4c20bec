//! The terminal that a command runs in.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Resolves on SIGTERM, SIGINT, SIGHUP or SIGQUIT.
pub fn wait_for_session_end() -> io::Result<impl Future<Output = ()>> {
    let asked = super::wait_for_termination()?;
    let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    Ok(async move {
        tokio::select! {
            () = asked => {}
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
        }
    })
}

pub struct ResizeEvents(Signal);

impl ResizeEvents {
    pub fn new() -> io::Result<Self> {
        signal(SignalKind::window_change()).map(Self)
    }

    /// Resolves when the size may have changed.
    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// A no-op: a Unix terminal always passes escape sequences in both directions.
pub struct VirtualTerminalMode;

impl VirtualTerminalMode {
    pub fn begin() -> io::Result<Self> {
        Ok(Self)
    }
}

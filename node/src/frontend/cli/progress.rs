//! Progress output during a wait.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use orca_protocol::methods::code::Progress;

use super::output::format_size;
use crate::client;

/// Runs `call`, and shows on a terminal that it waits for `awaited`.
pub fn while_waiting<T>(awaited: &str, call: impl FnOnce() -> T) -> T {
    run_with_progress(|| format!("Waiting for {awaited}"), call)
}

/// Like [`while_waiting`], but shows the number of bytes that `request` has transferred.
pub fn while_transferring_code<T>(request: &str, call: impl FnOnce() -> T) -> T {
    let describe = || match client::call_running(&Progress { request: request.to_owned() }) {
        Ok(byte_count @ 1..) => format!("Moving code: {}", format_size(byte_count)),
        _ => "Waiting for the worker".to_owned(),
    };
    run_with_progress(describe, call)
}

/// Prints periodically to a non-terminal standard error, because an agent's shell tool aborts a
/// command that has no output for too long.
pub fn spawn_keep_alive() {
    if !io::stderr().is_terminal() {
        thread::spawn(|| {
            for tick in 1..u32::MAX {
                thread::sleep(KEEP_ALIVE_INTERVAL);
                let elapsed = (KEEP_ALIVE_INTERVAL * tick).as_millis();
                let _ = writeln!(io::stderr(), "{{\"_keepalive\":true,\"elapsedMs\":{elapsed}}}");
            }
        });
    }
}

fn run_with_progress<T>(describe: impl Fn() -> String + Send, call: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return call();
    }
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            let (started, mut width) = (Instant::now(), 0);
            while finished.recv_timeout(REFRESH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let line = format!("{} ({} s)", describe(), started.elapsed().as_secs());
                width = line.len().max(width);
                let _ = write!(io::stderr(), "\r{line:width$}");
            }
            if width > 0 {
                let _ = write!(io::stderr(), "\r{:width$}\r", "");
            }
        });
        call()
    })
}

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

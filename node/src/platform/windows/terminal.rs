//! The console that a command runs in.

use std::io;
use std::time::Duration;

use crossterm_winapi::{ConsoleMode, Handle};
use windows_sys::Win32::System::Console::{
    ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING,
};

pub use super::wait_for_termination as wait_for_session_end;

pub struct ResizeEvents;

impl ResizeEvents {
    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }

    /// Resolves when the size may have changed. Polls, because a console's byte stream has no
    /// resize event.
    pub async fn next(&mut self) {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Enables virtual terminal input and output on the console until it is dropped.
pub struct VirtualTerminalMode(Vec<(ConsoleMode, u32)>);

impl VirtualTerminalMode {
    pub fn begin() -> io::Result<Self> {
        let mut changed = Self(Vec::new());
        for (handle, flag) in [
            (Handle::current_in_handle()?, ENABLE_VIRTUAL_TERMINAL_INPUT),
            (Handle::current_out_handle()?, ENABLE_VIRTUAL_TERMINAL_PROCESSING),
        ] {
            let console = ConsoleMode::from(handle);
            let before = console.mode()?;
            console.set_mode(before | flag)?;
            changed.0.push((console, before));
        }
        Ok(changed)
    }
}

impl Drop for VirtualTerminalMode {
    fn drop(&mut self) {
        for (console, before) in &self.0 {
            let _ = console.set_mode(*before);
        }
    }
}

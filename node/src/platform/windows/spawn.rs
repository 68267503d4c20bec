//! Starting and waiting for processes.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};

use tokio::signal::windows::{ctrl_c, ctrl_close};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, DETACHED_PROCESS,
};

/// Starts `command` with no console and outside this process's job, with only its standard streams.
///
/// It gets no process group of its own: that would switch Ctrl-C off for all its descendants.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // A child inherits every inheritable handle, and would keep the caller's pipes open.
    for handle in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: the call takes no pointers, and fails harmlessly on a missing handle.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    match command.creation_flags(DETACHED_PROCESS | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        // The surrounding job does not allow leaving it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            command.creation_flags(DETACHED_PROCESS).spawn()
        }
        spawned => spawned,
    }
}

/// Prevents a console window, which a child of a background node would otherwise open.
pub fn suppress_console_window(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}

/// Windows has nothing like a Unix session.
pub fn session(_pid: u32) -> i32 {
    0
}

pub fn wait_for_exit(mut child: Box<dyn portable_pty::Child + Send + Sync>) -> i32 {
    child.wait().map_or(-1, |status| status.exit_code().cast_signed())
}

/// Resolves on Ctrl-C or when the console closes. The handlers are installed before this returns.
pub fn wait_for_termination() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut close) = (ctrl_c()?, ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = close.recv() => {}
        }
    })
}

/// Windows has no such limit.
pub fn raise_open_file_limit() {}

/// NTFS may report a write only once the writer flushes or closes the file.
pub const WATCHES_OPEN_FILES: bool = false;

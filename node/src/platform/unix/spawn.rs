//! Starting, waiting for and signalling processes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use orca_protocol::ids::ProcessId;
use tokio::signal::unix::{SignalKind, signal as listen};

use super::mark_descriptors_close_on_exec;
use crate::platform::{Force, is_running};

/// Starts `command` by a double fork in a new session, with only its standard streams. The returned
/// child has the pipes, and has already been waited for.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    let detach = || {
        // SAFETY: fork, setsid and _exit are async-signal-safe.
        unsafe {
            match libc::fork() {
                -1 => return Err(io::Error::last_os_error()),
                0 => libc::setsid(),
                _ => libc::_exit(0),
            };
        }
        mark_descriptors_close_on_exec();
        Ok(())
    };
    // SAFETY: `detach` makes only async-signal-safe calls and allocates nothing.
    let mut child = unsafe { command.pre_exec(detach) }.spawn()?;
    let input = child.stdin.take();
    child.wait()?;
    child.stdin = input;
    Ok(child)
}

/// A no-op: only Windows opens console windows.
pub fn suppress_console_window(_: &mut Command) {}

/// Waits for the pane's program, reaping adopted orphans meanwhile. A signal counts as 128 + its
/// number, as in a shell.
pub fn wait_for_exit(child: Box<dyn portable_pty::Child + Send + Sync>) -> i32 {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        match unsafe { libc::waitpid(-1, &raw mut status, 0) } {
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            -1 => return -1,
            pid if child.process_id() != pid.try_into().ok() => {}
            _ if libc::WIFSIGNALED(status) => return 128 + libc::WTERMSIG(status),
            _ => return libc::WEXITSTATUS(status),
        }
    }
}

/// Uses SIGALRM, because spawning a timer thread would take longer than a hook runs.
pub fn exit_quietly_after(seconds: u32) {
    extern "C" fn exit(_: libc::c_int) {
        // SAFETY: _exit is async-signal-safe.
        unsafe { libc::_exit(0) }
    }
    // SAFETY: the handler has the type that `signal` expects, and `blocked` is set up before its use.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::sigemptyset(&raw mut blocked);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const blocked, std::ptr::null_mut());
        libc::signal(libc::SIGALRM, exit as *const () as libc::sighandler_t);
        libc::alarm(seconds);
    }
}

pub fn session(pid: u32) -> i32 {
    // SAFETY: getsid takes no pointers.
    unsafe { libc::getsid(pid.cast_signed()) }
}

pub fn signal(process: ProcessId, force: Force) {
    let signals: &[_] = match force {
        // An interactive shell ignores SIGTERM, and a stopped process acts on neither until it runs.
        Force::Terminate => &[libc::SIGTERM, libc::SIGHUP, libc::SIGCONT],
        Force::Kill => &[libc::SIGKILL],
    };
    if let Ok(pid @ 2..) = libc::pid_t::try_from(process.pid)
        && is_running(process)
    {
        for signal in signals {
            // SAFETY: kill takes no pointers, and `pid` names one process.
            unsafe { libc::kill(pid, *signal) };
        }
    }
}

/// Resolves on SIGTERM or SIGINT. The handlers are installed before this returns.
pub fn wait_for_termination() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Each live pane holds a descriptor, and the default soft limit on macOS is 256.
pub fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid rlimit for both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(MAX_OPEN_FILES));
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

/// Sets `FD_CLOEXEC` on each descriptor, for systems without `close_range`.
pub(super) fn set_close_on_exec_individually() {
    for descriptor in 3..MAX_OPEN_FILES as libc::c_int {
        // SAFETY: fcntl is async-signal-safe, and fails harmlessly on a closed descriptor.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// macOS refuses a soft limit above its OPEN_MAX, which is this.
const MAX_OPEN_FILES: libc::rlim_t = 10_240;
/// True if a file watcher reports every write to a file that is still open.
pub const WATCHES_OPEN_FILES: bool = true;

//! Processes on Linux, from /proc.

use std::sync::LazyLock;
use std::{fs, io};

use orca_protocol::ids::{PaneId, ProcessId};

use crate::platform::Process;

// Link the unwinder statically: loading libgcc_s takes 5% of a hook's run time.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

pub fn process(pid: u32) -> Option<Process> {
    build_process(&procfs::process::Process::new(pid.try_into().ok()?).ok()?)
}

pub fn processes() -> Vec<Process> {
    procfs::process::all_processes()
        .into_iter()
        .flatten()
        .filter_map(|process| build_process(&process.ok()?))
        .collect()
}

/// Returns the process's environment as NUL-separated entries.
pub(super) fn read_process_environment(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ")).ok()
}

/// Makes this process a subreaper, so that the pane's orphans stay in its tree.
pub fn contain_descendants(_pane: &PaneId) -> io::Result<()> {
    // SAFETY: this prctl takes only integers.
    match unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub(super) fn mark_descriptors_close_on_exec() {
    // SAFETY: close_range takes only integers, and with this flag closes nothing.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } != 0
    {
        // Kernels before 5.11.
        super::spawn::set_close_on_exec_individually();
    }
}

fn build_process(process: &procfs::process::Process) -> Option<Process> {
    // A program whose first thread has exited shows as a zombie while its others run.
    let stat = process
        .stat()
        .ok()
        .filter(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)?;
    let id = ProcessId { pid: stat.pid.try_into().ok()?, started: stat.starttime ^ *BOOT_ID };
    Some(Process { id, parent: stat.ppid.try_into().ok()?, name: stat.comm })
}

/// Start times are relative to boot, so the boot id is part of a process's identity.
static BOOT_ID: LazyLock<u64> = LazyLock::new(|| {
    u64::from_le_bytes(orca_protocol::digest(
        procfs::sys::kernel::random::boot_id().unwrap_or_default(),
    ))
});

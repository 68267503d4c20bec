//! Processes on macOS, from libproc and sysctl.

use std::{io, mem, ptr};

use orca_protocol::ids::{PaneId, ProcessId};

pub(super) use super::spawn::set_close_on_exec_individually as mark_descriptors_close_on_exec;
use crate::platform::Process;

pub fn process(pid: u32) -> Option<Process> {
    // SAFETY: proc_bsdinfo is plain data, for which zeroes are valid.
    let mut info: libc::proc_bsdinfo = unsafe { mem::zeroed() };
    let size = size_of_val(&info) as libc::c_int;
    // SAFETY: the buffer is `info`, and `size` is its size.
    let filled = unsafe {
        libc::proc_pidinfo(
            pid.try_into().ok()?,
            libc::PROC_PIDTBSDINFO,
            0,
            (&raw mut info).cast(),
            size,
        )
    };
    if filled != size || info.pbi_status == libc::SZOMB {
        return None;
    }
    let name: Vec<u8> =
        info.pbi_comm.iter().map(|c| c.cast_unsigned()).take_while(|c| *c != 0).collect();
    let id = ProcessId { pid, started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec };
    Some(Process { id, parent: info.pbi_ppid, name: String::from_utf8_lossy(&name).into_owned() })
}

pub fn processes() -> Vec<Process> {
    // SAFETY: with no buffer the call only counts.
    let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
    let mut pids = vec![0_u32; usize::try_from(count).unwrap_or(0) + EXTRA_PID_CAPACITY];
    // SAFETY: the size is that of `pids` in bytes.
    let count = unsafe {
        libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as libc::c_int)
    };
    pids.into_iter().take(count.try_into().unwrap_or(0)).filter_map(process).collect()
}

/// Returns the process's arguments and environment as NUL-separated entries.
pub(super) fn read_process_environment(pid: u32) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()];
    let (mut buffer, mut size) = (vec![0_u8; ARG_MAX_BYTES], ARG_MAX_BYTES);
    // SAFETY: `name` has three entries, and `size` is the length of `buffer`.
    let failed = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            buffer.as_mut_ptr().cast(),
            &raw mut size,
            ptr::null_mut(),
            0,
        )
    };
    buffer.truncate(size);
    (failed == 0).then_some(buffer)
}

/// macOS has no subreaper; [`super::PaneMarkers`] finds orphans by their environment.
pub fn contain_descendants(_pane: &PaneId) -> io::Result<()> {
    Ok(())
}

/// Extra capacity for processes that start between counting and listing.
const EXTRA_PID_CAPACITY: usize = 256;
/// ARG_MAX, which bounds arguments and environment together.
const ARG_MAX_BYTES: usize = 1 << 20;

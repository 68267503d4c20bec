//! Processes and job objects.

use std::collections::{HashMap, HashSet};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, mem, ptr};

use orca_protocol::ids::{PaneId, ProcessId};
use windows_sys::Win32::Foundation::{FILETIME, WAIT_TIMEOUT};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, OpenJobObjectW, SetInformationJobObject,
};
use windows_sys::Win32::System::LibraryLoader::{
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, SetDefaultDllDirectories,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};

use super::{check_result, owned, slice_until_nul, to_wide};
use crate::platform::{Force, Process};

pub fn process(pid: u32) -> Option<Process> {
    build_process(&entries().into_iter().find(|entry| entry.th32ProcessID == pid)?, started)
}

pub fn processes() -> Vec<Process> {
    let entries = entries();
    let times: HashMap<_, _> =
        entries.iter().map(|entry| (entry.th32ProcessID, started(entry.th32ProcessID))).collect();
    entries.iter().filter_map(|entry| build_process(entry, |pid| *times.get(&pid)?)).collect()
}

/// A process is marked by its job object, which can only be queried for one pane at a time.
pub struct PaneMarkers;

impl PaneMarkers {
    pub fn from_processes(_processes: &[Process]) -> Self {
        Self
    }

    /// Returns the pids of the `candidates` that are in the pane's job.
    pub fn members(&self, pane: &PaneId, candidates: &[Process]) -> HashSet<u32> {
        // SAFETY: the name is NUL-terminated, and nothing else owns the new handle.
        let Ok(job) =
            (unsafe { owned(OpenJobObjectW(JOB_OBJECT_QUERY, 0, job_name(pane).as_ptr())) })
        else {
            return HashSet::new();
        };
        let in_job = |process: &&Process| {
            let mut inside = 0;
            if let Some(handle) = open(process.id.pid, 0) {
                // SAFETY: both handles are open, and `inside` is a valid place for the result.
                unsafe {
                    IsProcessInJob(handle.as_raw_handle(), job.as_raw_handle(), &raw mut inside)
                };
            }
            inside != 0
        };
        candidates.iter().filter(in_job).map(|process| process.id.pid).collect()
    }
}

/// Puts this process, and so all that it starts, in a job that ends when it does. A node started
/// from inside the pane may break away.
pub fn contain_descendants(pane: &PaneId) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    let (information, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
    // SAFETY: the name is NUL-terminated, `information` has `size` bytes, and the handles are open.
    unsafe {
        let job = owned(CreateJobObjectW(ptr::null(), job_name(pane).as_ptr()))?;
        check_result(SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            information,
            size,
        ))?;
        check_result(AssignProcessToJobObject(job.as_raw_handle(), GetCurrentProcess()))?;
        // Closing it would end the job.
        mem::forget(job);
    }
    // The PTY library loads any conpty.dll that it can find, by default on PATH too.
    // SAFETY: the call takes only flags.
    check_result(unsafe { SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) })
}

/// Always kills: Windows cannot request a graceful exit of another console's process.
pub fn signal(process: ProcessId, _force: Force) {
    if let Some(handle) = open(process.pid, PROCESS_TERMINATE)
        .filter(|handle| start_time(handle) == Some(process.started))
    {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(handle.as_raw_handle(), 1) };
    }
}

fn build_process(entry: &PROCESSENTRY32W, started: impl Fn(u32) -> Option<u64>) -> Option<Process> {
    let id = ProcessId { pid: entry.th32ProcessID, started: started(entry.th32ProcessID)? };
    // The recorded parent pid may have exited and been reused.
    let is_parent_running =
        started(entry.th32ParentProcessID).is_some_and(|parent| parent <= id.started);
    // SAFETY: the system ends the name with a NUL inside the array.
    let name = String::from_utf16_lossy(unsafe { slice_until_nul(entry.szExeFile.as_ptr()) });
    Some(Process {
        id,
        parent: if is_parent_running { entry.th32ParentProcessID } else { 0 },
        name,
    })
}

fn entries() -> Vec<PROCESSENTRY32W> {
    let mut entries = Vec::new();
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: nothing else owns the snapshot, and `entry` has its size set as the calls require.
    unsafe {
        let Ok(snapshot) = owned(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0)) else {
            return entries;
        };
        let mut more = Process32FirstW(snapshot.as_raw_handle(), &raw mut entry);
        while more != 0 {
            entries.push(entry);
            more = Process32NextW(snapshot.as_raw_handle(), &raw mut entry);
        }
    }
    entries
}

fn started(pid: u32) -> Option<u64> {
    start_time(&open(pid, 0)?)
}

/// Returns `None` for a process that has exited but still has open handles.
fn start_time(process: &OwnedHandle) -> Option<u64> {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    let handle = process.as_raw_handle();
    // SAFETY: the handle is open, and the four times are valid places for the results.
    let running = unsafe {
        WaitForSingleObject(handle, 0) == WAIT_TIMEOUT
            && GetProcessTimes(
                handle,
                &raw mut created,
                &raw mut exited,
                &raw mut kernel,
                &raw mut user,
            ) != 0
    };
    running.then(|| u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime))
}

fn open(pid: u32, access: u32) -> Option<OwnedHandle> {
    // SAFETY: nothing else owns the new handle.
    unsafe {
        owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE | access, 0, pid))
    }
    .ok()
}

fn job_name(pane: &PaneId) -> Vec<u16> {
    to_wide(format!("orca-{pane}"))
}

const JOB_OBJECT_QUERY: u32 = 4;

pub fn exit_quietly_after(seconds: u32) {
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(seconds.into()));
        std::process::exit(0);
    });
}

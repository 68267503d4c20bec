//! Windows.

mod ipc;
mod process;
mod security;
mod shell;
mod spawn;
mod streams;
mod terminal;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

pub use ipc::*;
pub use process::*;
pub use security::{create_private_directory, get_account_id};
pub use shell::*;
pub use spawn::*;
pub use streams::*;
pub use terminal::*;

fn to_wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
/// `text` points to a NUL-terminated string that outlives the result.
unsafe fn slice_until_nul<'a>(text: *const u16) -> &'a [u16] {
    // SAFETY: by this function's contract, every unit up to the NUL is readable.
    unsafe { std::slice::from_raw_parts(text, (0..).take_while(|at| *text.add(*at) != 0).count()) }
}

fn check_result(result: windows_sys::core::BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` was just returned by a call that opens one, and nothing else owns it.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: by this function's contract.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

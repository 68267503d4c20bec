//! Access lists that admit only the current user.

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::{fs, io, ptr};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_KERNEL_OBJECT,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, OWNER_SECURITY_INFORMATION,
    PROTECTED_DACL_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, SetFileSecurityW,
    TOKEN_DUPLICATE, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check_result, owned, slice_until_nul, to_wide};

pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let descriptor =
        Descriptor::parse(&format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", get_account_id()?))?;
    // The canonical form is exempt from the limit of 260 characters.
    let directory = to_wide(fs::canonicalize(directory)?);
    let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: `directory` is NUL-terminated, and the descriptor is valid until it is dropped.
    check_result(unsafe { SetFileSecurityW(directory.as_ptr(), parts, descriptor.0) })
}

/// A security descriptor that the system allocated.
pub(super) struct Descriptor(*mut c_void);

impl Descriptor {
    /// A pipe's default lets everyone read. The owner is named because an elevated process would
    /// otherwise give it to the Administrators group.
    pub(super) fn for_pipe() -> io::Result<Self> {
        let user = get_account_id()?;
        Self::parse(&format!("O:{user}D:P(A;;GA;;;{user})"))
    }

    fn parse(text: &str) -> io::Result<Self> {
        let mut descriptor = ptr::null_mut();
        // SAFETY: the text is NUL-terminated, and `descriptor` is a valid place for the result.
        check_result(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                to_wide(text).as_ptr(),
                SDDL_REVISION_1,
                &raw mut descriptor,
                ptr::null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    pub(super) fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0,
            bInheritHandle: 0,
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the system allocated it with LocalAlloc, and it is freed only here.
        unsafe { LocalFree(self.0) };
    }
}

/// Pipe names are shared by all users, so another one could have made this pipe first.
pub(super) fn require_own_pipe(pipe: &impl AsRawHandle) -> io::Result<()> {
    let (mut owner, mut descriptor) = (ptr::null_mut(), Descriptor(ptr::null_mut()));
    let none = ptr::null_mut();
    // SAFETY: the handle is open, and `owner` and `descriptor` are valid places for the results.
    let failure = unsafe {
        GetSecurityInfo(
            pipe.as_raw_handle(),
            SE_KERNEL_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &raw mut owner,
            ptr::null_mut(),
            none,
            none,
            &raw mut descriptor.0,
        )
    };
    if failure != 0 {
        return Err(io::Error::from_raw_os_error(failure.cast_signed()));
    }
    // SAFETY: `owner` points into `descriptor`, which is still alive.
    if unsafe { sid_text(owner) }? == get_account_id()? {
        Ok(())
    } else {
        Err(io::Error::other("the pipe belongs to another user"))
    }
}

pub(super) fn process_token() -> io::Result<OwnedHandle> {
    let mut token = ptr::null_mut();
    // SAFETY: `token` is a valid place for the new handle, which nothing else owns.
    unsafe {
        check_result(OpenProcessToken(
            GetCurrentProcess(),
            TOKEN_QUERY | TOKEN_DUPLICATE,
            &raw mut token,
        ))?;
        owned(token)
    }
}

pub fn get_account_id() -> io::Result<String> {
    // A TOKEN_USER and the SID that it points to, which is at most 68 bytes.
    let mut buffer = [0_u64; 16];
    let (size, mut used) = (size_of_val(&buffer) as u32, 0);
    let token = process_token()?;
    // SAFETY: the buffer is aligned for TOKEN_USER, has `size` bytes, and is read only once filled.
    unsafe {
        check_result(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            size,
            &raw mut used,
        ))?;
        sid_text((*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid)
    }
}

/// # Safety
/// `sid` points to a valid SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = ptr::null_mut();
    // SAFETY: on success `text` is a NUL-terminated string from LocalAlloc, copied before it is freed.
    unsafe {
        check_result(ConvertSidToStringSidW(sid, &raw mut text))?;
        let copy = String::from_utf16_lossy(slice_until_nul(text));
        LocalFree(text.cast());
        Ok(copy)
    }
}

//! Named pipes that only the current user can open.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use tokio::net::windows::named_pipe::{
    ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::SECURITY_IDENTIFICATION;
use windows_sys::Win32::System::Pipes::GetNamedPipeClientProcessId;

use super::check_result;
use super::security::{Descriptor, require_own_pipe};

pub struct Listener {
    name: String,
    /// An instance always exists, so that the name is never free for another user to take.
    waiting: NamedPipeServer,
}

impl Listener {
    pub fn bind(endpoint: &Path) -> io::Result<Self> {
        let name = pipe_name(endpoint)?;
        // Clients of a killed node keep the pipe name in use until they disconnect.
        let waiting = retry_while(
            |error| error.kind() == io::ErrorKind::PermissionDenied,
            || create_instance(&name, true),
        )?;
        Ok(Self { name, waiting })
    }

    /// Returns the next client and its process id.
    pub async fn accept(&mut self) -> io::Result<(NamedPipeServer, Option<u32>)> {
        let connected = self.waiting.connect().await;
        let pipe = mem::replace(&mut self.waiting, create_instance(&self.name, false)?);
        connected?;
        let mut pid = 0;
        // SAFETY: the handle is open, and `pid` is a valid place for the result.
        let known = check_result(unsafe {
            GetNamedPipeClientProcessId(pipe.as_raw_handle(), &raw mut pid)
        });
        Ok((pipe, known.ok().map(|()| pid)))
    }
}

pub async fn connect(endpoint: &Path) -> io::Result<NamedPipeClient> {
    let name = pipe_name(endpoint)?;
    let pipe = tokio::task::spawn_blocking(move || {
        retry_while(is_busy, || ClientOptions::new().open(&name))
    })
    .await??;
    require_own_pipe(&pipe).map(|()| pipe)
}

pub fn connect_blocking(endpoint: &Path) -> io::Result<BlockingStream> {
    let name = pipe_name(endpoint)?;
    // The flag prevents the server from impersonating its client.
    let open = || {
        File::options()
            .read(true)
            .write(true)
            .security_qos_flags(SECURITY_IDENTIFICATION)
            .open(&name)
    };
    let pipe = retry_while(is_busy, open)?;
    require_own_pipe(&pipe).map(|()| pipe)
}

pub type BlockingStream = File;

fn create_instance(name: &str, first: bool) -> io::Result<NamedPipeServer> {
    let descriptor = Descriptor::for_pipe()?;
    let mut attributes = descriptor.attributes();
    let mut options = ServerOptions::new();
    options.first_pipe_instance(first).reject_remote_clients(true);
    // SAFETY: `attributes` and the descriptor that it points to outlive the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

/// Returns the same name for every spelling of the endpoint's directory.
fn pipe_name(endpoint: &Path) -> io::Result<String> {
    let (directory, name) =
        endpoint.parent().zip(endpoint.file_name()).ok_or(io::ErrorKind::NotFound)?;
    let path = std::fs::canonicalize(directory)?.join(name).to_string_lossy().to_lowercase();
    Ok(format!(r"\\.\pipe\orca-{}", &blake3::hash(path.as_bytes()).to_hex()[..32]))
}

/// A pipe is busy between a client's connection and the creation of the next instance.
fn is_busy(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed())
}

fn retry_while<T>(
    is_transient: impl Fn(&io::Error) -> bool,
    attempt: impl Fn() -> io::Result<T>,
) -> io::Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(error) if is_transient(&error) && started.elapsed() < RETRY_TIMEOUT => {
                thread::sleep(Duration::from_millis(1))
            }
            result => return result,
        }
    }
}

const RETRY_TIMEOUT: Duration = Duration::from_secs(5);

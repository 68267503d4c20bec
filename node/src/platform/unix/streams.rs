//! Sockets and terminals as async streams that minimize wake-ups, since each one adds to the
//! latency of a keystroke or a read.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use portable_pty::MasterPty;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

pub struct Stream {
    file: AsyncFd<File>,
    /// Registered for writability only while a write is blocked. Otherwise each read at the other
    /// end would wake this process.
    write_readiness: Option<AsyncFd<File>>,
    /// True if the descriptor is shared with other processes, and so cannot be made non-blocking.
    is_blocking: bool,
}

pub fn open_pty_streams(master: &dyn MasterPty) -> io::Result<(Stream, Stream)> {
    let descriptor = master.as_raw_fd().ok_or(ErrorKind::Unsupported)?;
    // SAFETY: `master` keeps the descriptor open, and fcntl takes no pointers.
    let descriptor = unsafe {
        libc::fcntl(
            descriptor,
            libc::F_SETFL,
            libc::fcntl(descriptor, libc::F_GETFL) | libc::O_NONBLOCK,
        );
        BorrowedFd::borrow_raw(descriptor)
    };
    Ok((
        Stream::new(descriptor.try_clone_to_owned()?)?,
        Stream::new(descriptor.try_clone_to_owned()?)?,
    ))
}

/// Opens standard input, which must be a terminal.
pub fn open_keyboard() -> io::Result<Stream> {
    Ok(Stream { is_blocking: true, ..Stream::new(io::stdin().as_fd().try_clone_to_owned()?)? })
}

impl Stream {
    pub(super) fn new(descriptor: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            file: register(descriptor.into(), Interest::READABLE)?,
            write_readiness: None,
            is_blocking: false,
        })
    }

    fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut ready =
            libc::pollfd { fd: self.file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: `ready` is one valid pollfd.
        if self.is_blocking && unsafe { libc::poll(&raw mut ready, 1, 0) } < 1 {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.file.get_ref().read(buffer)
    }
}

fn register(file: File, interest: Interest) -> io::Result<AsyncFd<File>> {
    // SAFETY: the `AsyncFd` owns the file, whose descriptor nothing else closes or replaces.
    Ok(unsafe { AsyncFd::register_with_interest(file, interest) }?)
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut guard = ready!(self.file.poll_read_ready(context))?;
            let capacity = buffer.remaining();
            if let Ok(read) = guard.try_io(|_| self.read_now(buffer.initialize_unfilled())) {
                // A short read drained the descriptor, so skip the read that would return
                // `WouldBlock`.
                if read
                    .as_ref()
                    .is_ok_and(|count| (1..capacity.min(SHORT_READ_BYTES)).contains(count))
                {
                    guard.clear_ready();
                }
                return Poll::Ready(read.map(|count| buffer.advance(count)));
            }
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(write_readiness) = &self.write_readiness {
                ready!(write_readiness.poll_write_ready(context))?.clear_ready();
            }
            match self.file.get_ref().write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => {
                    self.write_readiness = None;
                    return Poll::Ready(written);
                }
            }
            if self.write_readiness.is_none() {
                self.write_readiness =
                    Some(register(self.file.get_ref().try_clone()?, Interest::WRITABLE)?);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(socket2::SockRef::from(self.file.get_ref()).shutdown(std::net::Shutdown::Write))
    }
}

/// Less than any terminal returns from one read while it has more data.
const SHORT_READ_BYTES: usize = 256;

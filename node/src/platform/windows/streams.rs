//! Consoles as async streams. Their handles can only block, so each has a thread.

use std::io::{self, Read, Write};
use std::thread;

use portable_pty::MasterPty;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::runtime::Handle;

pub type Stream = DuplexStream;

pub fn open_pty_streams(master: &dyn MasterPty) -> io::Result<(Stream, Stream)> {
    let reader = master.try_clone_reader().map_err(io::Error::other)?;
    let mut writer = master.take_writer().map_err(io::Error::other)?;
    let ((output, mut remote_end), runtime) = (duplex(BUFFER_BYTES), Handle::current());
    thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(count @ 1..) = runtime.block_on(remote_end.read(&mut buffer)) {
            let _ = writer.write_all(&buffer[..count]).and_then(|()| writer.flush());
        }
    });
    Ok((read_in_thread(reader), output))
}

pub fn open_keyboard() -> io::Result<Stream> {
    Ok(read_in_thread(io::stdin()))
}

fn read_in_thread(mut reader: impl Read + Send + 'static) -> Stream {
    let ((input, mut remote_end), runtime) = (duplex(BUFFER_BYTES), Handle::current());
    thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(count @ 1..) = reader.read(&mut buffer)
            && runtime.block_on(remote_end.write_all(&buffer[..count])).is_ok()
        {}
    });
    input
}

const BUFFER_BYTES: usize = 64 << 10;

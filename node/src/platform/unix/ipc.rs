//! Private directories and the Unix sockets in them.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

use super::Stream;

pub struct Listener(UnixListener);

impl Listener {
    /// The caller has made sure that no other process serves `endpoint`.
    pub fn bind(endpoint: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(endpoint);
        UnixListener::bind(address(endpoint)?).map(Self)
    }

    /// Returns the next client and its process id.
    pub async fn accept(&mut self) -> io::Result<(Stream, Option<u32>)> {
        let (stream, _) = self.0.accept().await?;
        let pid = stream.peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok());
        Ok((Stream::new(stream.into_std()?.into())?, pid))
    }
}

pub async fn connect(endpoint: &Path) -> io::Result<Stream> {
    Stream::new(UnixStream::connect(address(endpoint)?).await?.into_std()?.into())
}

pub fn connect_blocking(endpoint: &Path) -> io::Result<BlockingStream> {
    BlockingStream::connect(address(endpoint)?)
}

pub type BlockingStream = std::os::unix::net::UnixStream;

pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mode = fs::metadata(directory)?.mode();
    // A sticky directory such as /tmp is shared, and restricting it would break other programs.
    if mode & 0o1000 != 0 {
        return Err(io::Error::other("it is a shared directory; name one inside it"));
    }
    match mode & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(directory, Permissions::from_mode(0o700)),
    }
}

/// Returns the socket address of `endpoint`. A path that is too long goes through a short symlink
/// to its directory. Every caller recreates the symlink, so cleaning /tmp is harmless.
fn address(endpoint: &Path) -> io::Result<PathBuf> {
    let (Some(directory), Some(name)) = (endpoint.parent(), endpoint.file_name()) else {
        return Err(io::ErrorKind::NotFound.into());
    };
    if endpoint.as_os_str().len() < MAX_ADDRESS_BYTES {
        return Ok(endpoint.to_owned());
    }
    fs::metadata(directory)?;
    let user = super::shell::user_id();
    let links = PathBuf::from(format!("/tmp/orca-{user}"));
    let _ = DirBuilder::new().mode(0o700).create(&links);
    let owned = fs::symlink_metadata(&links)?;
    if !owned.is_dir() || owned.uid() != user || owned.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is not private to this user", links.display())));
    }
    let link = links.join(&blake3::hash(directory.as_os_str().as_bytes()).to_hex()[..24]);
    match symlink(directory, &link) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(link.join(name)),
    }
}

/// The size of `sun_path` on macOS, which is the smaller of the two.
const MAX_ADDRESS_BYTES: usize = 104;

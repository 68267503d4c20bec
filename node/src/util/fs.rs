//! File system helpers.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

/// Reads an untrusted path. Fails unless it is a regular file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!("it is over the limit of {} KiB", limit >> 10)));
    }
    io::read_to_string(File::open(path)?.take(limit))
}

/// Writes a temporary file, syncs it and renames it to `path`.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Removes `directory` with its read-only subdirectories, such as Go's module cache. Succeeds if it
/// does not exist.
pub fn remove_tree(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_directories_writable(directory).and_then(|()| fs::remove_dir_all(directory))
        }
        removed => removed,
    }
}

fn make_directories_writable(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(());
    }
    let mut permissions = metadata.permissions();
    #[expect(clippy::permissions_set_readonly_false, reason = "the directory is about to go")]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)?;
    fs::read_dir(path)?.try_for_each(|entry| make_directories_writable(&entry?.path()))
}

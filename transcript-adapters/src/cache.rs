//! Decompressed copies of `.jsonl.zst` rollouts, since zstd cannot be read from the tail.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use zstd::zstd_safe::get_frame_content_size;

/// A size-capped directory of decompressed copies, with least-recently-used eviction.
#[derive(Debug)]
pub struct Cache {
    directory: Option<PathBuf>,
    capacity: u64,
    write_lock: Mutex<()>,
}

impl Cache {
    pub const DEFAULT_CAPACITY: u64 = 4 << 30;

    pub fn new(directory: PathBuf, capacity: u64) -> Self {
        Self { directory: Some(directory), ..Self::temporary(capacity) }
    }

    /// Returns a cache of anonymous temporary files, which the OS deletes when the process exits.
    pub fn temporary(capacity: u64) -> Self {
        Self { directory: None, capacity, write_lock: Mutex::new(()) }
    }

    /// Deletes the copies last used before `time`, so that none outlives a deleted rollout for
    /// long.
    pub fn evict_unused_since(&self, time: SystemTime) {
        let _guard = self.write_lock.lock().unwrap_or_else(PoisonError::into_inner);
        for copy in self.directory.iter().flat_map(fs::read_dir).flatten().flatten() {
            if copy
                .metadata()
                .and_then(|metadata| metadata.modified())
                .is_ok_and(|used| used < time)
            {
                let _ = fs::remove_file(copy.path());
            }
        }
    }

    pub(crate) fn open(&self, compressed: &Path, file: File) -> io::Result<File> {
        let Some(directory) = &self.directory else {
            let mut copy = tempfile::tempfile().map_err(to_cache_error)?;
            return self.decompress(file, &mut copy, |_| Ok(())).map(|()| copy);
        };
        let metadata = file.metadata()?;
        let version = format!("{compressed:?} {} {:?}", metadata.len(), metadata.modified()?);
        let copy = directory.join(&blake3::hash(version.as_bytes()).to_hex()[..32]);
        if let Ok(file) = Self::open_cached(&copy) {
            return Ok(file);
        }
        let _guard = self.write_lock.lock().unwrap_or_else(PoisonError::into_inner);
        Self::open_cached(&copy)
            .or_else(|_| self.insert(file, directory, &copy).map_err(to_cache_error))
    }

    fn open_cached(copy: &Path) -> io::Result<File> {
        let file = File::options().read(true).write(true).open(copy)?;
        file.set_modified(SystemTime::now())?;
        Ok(file)
    }

    fn insert(&self, compressed: File, directory: &Path, copy: &Path) -> io::Result<File> {
        fs::create_dir_all(directory)?;
        let partial = tempfile::NamedTempFile::new_in(directory)?;
        self.decompress(compressed, &mut partial.as_file(), |available_bytes| {
            evict(directory, available_bytes, partial.path())
        })?;
        // Otherwise a crash could leave a truncated copy under the final name.
        partial.as_file().sync_data()?;
        Ok(partial.persist(copy)?)
    }

    /// Decompresses into `copy`. Calls `evict_others` with the remaining capacity as the copy
    /// grows.
    fn decompress(
        &self,
        compressed: File,
        copy: &mut impl Write,
        evict_others: impl Fn(u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let get_remaining = |bytes: u64| {
            self.capacity.checked_sub(bytes).ok_or_else(|| {
                let cause = format!("it expands past the limit of {} MiB", self.capacity >> 20);
                io::Error::new(io::ErrorKind::FileTooLarge, cause)
            })
        };
        let mut compressed = BufReader::new(compressed);
        // Codex puts the size in the header.
        if let Ok(Some(declared)) = get_frame_content_size(compressed.fill_buf()?) {
            get_remaining(declared)?;
        }
        let (mut decoder, mut written) = (zstd::Decoder::with_buffer(compressed)?, 0);
        loop {
            let step = io::copy(&mut decoder.by_ref().take(STEP_BYTES), copy)?;
            written += step;
            evict_others(get_remaining(written)?)?;
            if step < STEP_BYTES {
                return Ok(());
            }
        }
    }
}

/// Removes the oldest copies until the rest fit in `available_bytes`.
fn evict(directory: &Path, available_bytes: u64, except: &Path) -> io::Result<()> {
    let mut copies = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        if Some(entry.file_name().as_os_str()) != except.file_name() {
            copies.push((metadata.modified()?, metadata.len(), entry.path()));
        }
    }
    copies.sort();
    let mut kept = 0;
    for (_, length, path) in copies.into_iter().rev() {
        kept += length;
        if kept > available_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Hides the kind and path of a cache error, so that it is not reported as a missing transcript.
fn to_cache_error(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::FileTooLarge if error.raw_os_error().is_none() => error,
        kind => io::Error::other(format!("no decompressed copy could be made ({kind})")),
    }
}

/// The number of bytes written between capacity checks.
const STEP_BYTES: u64 = 64 << 20;

//! Wakes waiting reads when a transcript is written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::platform;
use crate::util::runtime::lock;

/// One system watcher for the node, made when the first read waits.
#[derive(Default)]
pub(super) struct FileWatcher {
    watcher: Mutex<Option<RecommendedWatcher>>,
    files: Arc<Mutex<HashMap<PathBuf, watch::Sender<()>>>>,
}

impl FileWatcher {
    /// Writes from now on wake the subscription.
    pub(super) fn watch_file(&self, path: &Path) -> FileSubscription<'_> {
        let mut watcher = lock(&self.watcher);
        if watcher.is_none() {
            let files = self.files.clone();
            let handle_event = move |event: notify::Result<Event>| {
                // An error or an overflow names no file, and may have hidden a write to any.
                let paths = event.map(|event| event.paths).unwrap_or_default();
                for (_, file) in
                    lock(&files).iter().filter(|(path, _)| paths.is_empty() || paths.contains(path))
                {
                    file.send_replace(());
                }
            };
            // Without the mask, each of our own reads would be an event.
            *watcher = RecommendedWatcher::new(
                handle_event,
                Config::default().with_event_kinds(EventKindMask::CORE),
            )
            .ok();
        }
        let changes = lock(&self.files).entry(path.to_owned()).or_default().subscribe();
        drop(watcher);
        FileSubscription {
            owner: self,
            path: path.to_owned(),
            changes,
            is_reliable: self.register_path(path),
        }
    }

    /// Returns true if the system will report each write to the file that is at `path` now.
    fn register_path(&self, path: &Path) -> bool {
        let mut watcher = lock(&self.watcher);
        watcher
            .as_mut()
            .is_some_and(|watcher| watcher.watch(path, RecursiveMode::NonRecursive).is_ok())
            && platform::WATCHES_OPEN_FILES
    }
}

pub(super) struct FileSubscription<'a> {
    owner: &'a FileWatcher,
    path: PathBuf,
    changes: watch::Receiver<()>,
    is_reliable: bool,
}

impl FileSubscription<'_> {
    /// Resolves at a write or, where writes can go unreported, after `POLL_INTERVAL`.
    pub(super) async fn wait_for_change(&mut self) {
        if self.is_reliable {
            let _ = self.changes.changed().await;
        } else {
            let _ = tokio::time::timeout(POLL_INTERVAL, self.changes.changed()).await;
        }
        // A watch follows a file, not its name, and the file may just have been replaced.
        self.is_reliable = platform::WATCHES_OPEN_FILES && self.owner.register_path(&self.path);
    }
}

impl Drop for FileSubscription<'_> {
    fn drop(&mut self) {
        let mut watcher = lock(&self.owner.watcher);
        let mut files = lock(&self.owner.files);
        if files.get(&self.path).is_some_and(|file| file.receiver_count() == 1) {
            files.remove(&self.path);
            // The watcher's thread needs this lock to deliver an event before it can unwatch.
            drop(files);
            if let Some(watcher) = watcher.as_mut() {
                let _ = watcher.unwatch(&self.path);
            }
        }
    }
}

const POLL_INTERVAL: Duration = Duration::from_millis(200);

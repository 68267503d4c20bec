//! Async runtime and locking helpers.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use orca_protocol::error::{Error, Result};

/// Runs `work` to completion, even if the caller is cancelled.
pub async fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(task_failed_error)?
}

/// Runs `work` off the async thread.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(task_failed_error)
}

/// Omits the panic message, which could contain private data. It is in the log.
fn task_failed_error(_: tokio::task::JoinError) -> Error {
    Error::runtime("finish the request", "it was cut short inside the node")
}

/// Ignores poisoning, so that one panic does not fail every later request.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A future that a trait object can return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// One mutex for each key. An entry exists only while it is held or awaited.
pub struct KeyedMutex<K>(Mutex<HashMap<K, Weak<tokio::sync::Mutex<()>>>>);

impl<K: Eq + Hash> KeyedMutex<K> {
    pub async fn lock(&self, key: K) -> tokio::sync::OwnedMutexGuard<()> {
        let mutex = {
            let mut locks = lock(&self.0);
            locks.retain(|_, lock| lock.strong_count() > 0);
            let mutex = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key, Arc::downgrade(&mutex));
            mutex
        };
        mutex.lock_owned().await
    }

    pub fn is_locked(&self, key: &K) -> bool {
        lock(&self.0).get(key).is_some_and(|lock| lock.strong_count() > 0)
    }
}

impl<K> Default for KeyedMutex<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

//! The errors of a query or a transaction.

use orca_protocol::error::{Error, ErrorCode};

use super::file;

pub type StoreResult<T> = Result<T, StoreError>;

/// Either kind rolls its transaction back.
#[derive(Debug)]
pub enum StoreError {
    /// A rule refused the request.
    Domain(Error),
    Database(rusqlite::Error),
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::Domain(error)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Domain(error) => error,
            StoreError::Database(error) if file::is_corruption(&error) => Self::new(
                ErrorCode::StorageUnavailable,
                "A node's database is damaged. Nothing was changed.",
            )
            .with_next_step("Run `orca doctor` on that node."),
            StoreError::Database(rusqlite::Error::SqliteFailure(cause, _))
                if cause.code != rusqlite::ErrorCode::ConstraintViolation =>
            {
                let cause = match cause.code {
                    rusqlite::ErrorCode::DiskFull => "its disk is full".to_owned(),
                    _ => cause.to_string(),
                };
                let message =
                    format!("A node could not use its database: {cause}. Nothing was changed.");
                Self::new(ErrorCode::StorageUnavailable, message)
                    .with_next_step("Make room on the disk that holds ORCA_HOME, and try again.")
            }
            // Serde's message can quote the record, which may hold a transcript's path.
            StoreError::Database(rusqlite::Error::FromSqlConversionFailure(..)) => {
                Self::new(ErrorCode::RuntimeError, "A stored record cannot be decoded.")
                    .with_next_step(
                        "Run `orca doctor` on the node that stores it, which names the record.",
                    )
            }
            StoreError::Database(error) => Self::runtime("use the node's database", error),
        }
    }
}

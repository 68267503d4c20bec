//! The database's file: making it, checking it and migrating it. One that is newer or damaged is
//! never written to.

use std::fs;
use std::path::Path;

use orca_protocol::error::{Error, ErrorCode, Result};
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use super::migrations::{LATEST_VERSION, get_version, migrate};

pub(super) fn open(path: &Path) -> Result<Connection> {
    if !exists(path) {
        create(path)?;
    }
    check(path)?;
    let prepare = || {
        let mut db = Connection::open(path)?;
        db.execute_batch(SETTINGS).and_then(|()| migrate(&mut db)).map(|()| db)
    };
    prepare().map_err(|error| to_error(path, &error))
}

pub fn exists(path: &Path) -> bool {
    path.exists() || path.with_extension("db-wal").exists()
}

/// Reads all of it, and writes nothing.
pub fn check(path: &Path) -> Result<()> {
    // SQLite would take this for a new database, and delete its log.
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        return Err(new_corruption_error(path, "it is empty, or only its log is there"));
    }
    let convert = |error| to_error(path, &error);
    let db = Connection::open(path).map_err(convert)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(convert)?;
    match get_version(&db).map_err(convert)? {
        0 => Err(new_corruption_error(path, "it is not Orca's")),
        known if known <= LATEST_VERSION => check_pages(path, &db),
        _ => {
            let message =
                format!("{} was written by a newer Orca, and was left as it is.", path.display());
            Err(Error::new(ErrorCode::StorageUnavailable, message)
                .with_reason("newer")
                .with_next_step("Upgrade Orca."))
        }
    }
}

pub(super) fn is_corruption(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase))
}

/// It appears whole, so that an empty file is never a first start that was cut short.
fn create(path: &Path) -> Result<()> {
    let draft = path.with_extension("new");
    let make = || -> Result<(), Box<dyn std::error::Error>> {
        for leftover in [&draft, &draft.with_extension("new-journal")] {
            let _ = fs::remove_file(leftover);
        }
        migrate(&mut Connection::open(&draft)?)?;
        Ok(fs::rename(&draft, path)?)
    };
    make().map_err(|error| Error::runtime(&format!("make {}", path.display()), error))
}

fn check_pages(path: &Path, db: &Connection) -> Result<()> {
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(verdict) if verdict == "ok" => Ok(()),
        Ok(verdict) => Err(new_corruption_error(path, verdict.lines().last().unwrap_or_default())),
        Err(error) => Err(to_error(path, &error)),
    }
}

fn to_error(path: &Path, error: &rusqlite::Error) -> Error {
    if is_corruption(error) {
        new_corruption_error(path, &error.to_string())
    } else {
        Error::runtime(&format!("open {}", path.display()), error)
    }
}

fn new_corruption_error(path: &Path, cause: &str) -> Error {
    Error::new(ErrorCode::StorageUnavailable, format!("{} is damaged ({cause}), and was left as it is.", path.display()))
        .with_reason("damaged")
        .with_next_step("Move it and the files named like it (-wal, -shm) aside. Then put a backup in its place, or start afresh.")
        .with_next_step("A fresh node has a new key: remove the old one from the mesh, and invite the machine again.")
}

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA journal_size_limit = 8388608;
";

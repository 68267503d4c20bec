//! Converts between rows and typed values, for the table modules.

use orca_protocol::limits::LISTING_BYTES;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StoreResult;

/// A column that holds a value as JSON.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        let json = serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        parameter.assign_transient_text(json)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// A column that holds an id.
pub(super) struct Id<T>(pub T);

impl<T: TryFrom<String>> FromSql for Id<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        T::try_from(value.as_str()?.to_owned()).map(Self).map_err(|_| FromSqlError::InvalidType)
    }
}

/// Decodes the JSON in the first column of each row. A row that cannot be decoded is skipped, so
/// that it breaks no listing; `orca doctor` names it.
pub(super) fn query_records<T: DeserializeOwned>(
    db: &Connection,
    sql: &str,
    parameters: impl Params,
) -> StoreResult<Vec<T>> {
    let mut query = db.prepare_cached(sql)?;
    let rows = query.query_map(parameters, |row| Ok(row.get(0).ok().map(|Json(record)| record)))?;
    Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Decodes the JSON in the first column of the first row. A row that cannot be decoded is an
/// error, and never `None`.
pub(super) fn query_record<T: DeserializeOwned>(
    db: &Connection,
    sql: &str,
    parameters: impl Params,
) -> StoreResult<Option<T>> {
    let mut query = db.prepare_cached(sql)?;
    Ok(query.query_row(parameters, |row| row.get(0).map(|Json(record)| record)).optional()?)
}

/// Returns `table key` for each row whose `json_column` does not decode as `T`.
pub(super) fn find_undecodable<T: DeserializeOwned>(
    db: &Connection,
    table: &str,
    key_column: &str,
    json_column: &str,
) -> StoreResult<Vec<String>> {
    let mut query =
        db.prepare(&format!("SELECT '{table} ' || {key_column}, {json_column} FROM {table}"))?;
    let rows = query
        .query_map([], |row| row.get::<_, Json<T>>(1).err().map(|_| row.get(0)).transpose())?;
    Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Returns the first rows that fit in `limit` and `LISTING_BYTES`, and whether more follow.
pub(super) fn collect_page<T>(
    rows: impl Iterator<Item = rusqlite::Result<T>>,
    limit: u32,
    get_size: impl Fn(&T) -> usize,
) -> StoreResult<(Vec<T>, bool)> {
    let (mut page, mut byte_count) = (Vec::new(), 0);
    for row in rows {
        let row = row?;
        byte_count += get_size(&row);
        if page.len() >= limit as usize || (byte_count > LISTING_BYTES && !page.is_empty()) {
            return Ok((page, true));
        }
        page.push(row);
    }
    Ok((page, false))
}

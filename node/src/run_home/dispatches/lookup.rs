//! Finds the record of a Dispatch from the id, terminal handle or label that a caller gave.

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::DispatchId;
use orca_protocol::limits::NAME_CHARS;
use orca_protocol::methods::caller::Coordinator;
use rusqlite::Connection;

use crate::rpc::NodeRef;
use crate::run_home::quote_argument;
use crate::run_home::runs::find_run;
use crate::store::StoreResult;
use crate::store::dispatches::{self, DispatchRecord};

/// Tries `name` as an id, a terminal handle, a label in the caller's Run, and a label in any Run.
pub fn get_dispatch(
    db: &Connection,
    coordinator: &Coordinator,
    name: &str,
) -> StoreResult<DispatchRecord> {
    if let Some(record) = dispatches::find_by_id(db, name)? {
        return Ok(record);
    }
    if name.starts_with("term_")
        && let Some(record) = dispatches::find_by_terminal(db, name)?
    {
        return Ok(record);
    }
    if let Some(run) = find_run(db, coordinator)?
        && let Some(record) = dispatches::find_by_label(db, name, &run)?
    {
        return Ok(record);
    }
    match &dispatches::list_ids_by_label(db, name)?[..] {
        [] => Err(new_not_found_error(db, name)?.into()),
        [(dispatch, _)] => get_dispatch_by_id(db, dispatch),
        matches => {
            let ids: Vec<_> =
                matches.iter().map(|(dispatch, run)| format!("{dispatch} in {run}")).collect();
            let message =
                format!("Several Runs have a worker labelled {name}: {}.", ids.join(", "));
            Err(Error::new(ErrorCode::LabelAmbiguous, message)
                .with_next_step("Pass the Dispatch's id, or --run.")
                .into())
        }
    }
}

pub fn get_dispatch_by_id(db: &Connection, dispatch: &DispatchId) -> StoreResult<DispatchRecord> {
    match dispatches::find_by_id(db, dispatch.as_str())? {
        Some(record) => Ok(record),
        None => Err(new_not_found_error(db, dispatch.as_str())?.into()),
    }
}

/// Fails unless the Dispatch is pinned to `sender`, since a node speaks only for its own workers.
pub fn get_dispatch_on_node(
    db: &Connection,
    sender: NodeRef,
    dispatch: &DispatchId,
) -> StoreResult<DispatchRecord> {
    let not_found = || {
        let message = format!("This Run home has no Dispatch {dispatch} on the sender.");
        Error::new(ErrorCode::DispatchNotFound, message)
            .with_next_step("Send a Dispatch's events only from its own node.")
    };
    let record = dispatches::find_by_id(db, dispatch.as_str())?;
    Ok(record.filter(|record| record.node == sender).ok_or_else(not_found)?)
}

/// Suggests the most similar recent label, if there is one.
fn new_not_found_error(db: &Connection, name: &str) -> StoreResult<Error> {
    let recent = dispatches::list(db, None, None, SUGGESTION_CANDIDATES)?;
    let prefix = &name[..name.floor_char_boundary(NAME_CHARS)];
    let suggestion = recent
        .iter()
        .map(|record| (strsim::jaro(prefix, record.label.as_str()), &record.label))
        .filter(|(similarity, _)| *similarity > MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, label)| format!(" Did you mean {label}?"))
        .unwrap_or_default();
    let message = format!("No Dispatch has the id or label {}.{suggestion}", quote_argument(name));
    Ok(Error::new(ErrorCode::DispatchNotFound, message).with_next_step("See `orca ls --all`."))
}

const SUGGESTION_CANDIDATES: u32 = 200;
/// The Jaro similarity above which clap suggests a command.
const MIN_SIMILARITY: f64 = 0.7;

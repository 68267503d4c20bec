//! The part of a start's transaction that depends on the new worker's role.

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::WorkerId;
use orca_protocol::methods::role::{Membership, Role};
use orca_protocol::methods::worker::Workload;
use rusqlite::Connection;

use super::leads::LEAD_LABEL;
use crate::run_home::dispatches::check_label_is_free;
use crate::store::StoreResult;
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::teams::{self, MemberRecord};
use crate::tools::ToolErrorCode;

pub enum StartRole {
    Task,
    Lead,
    Member(Box<NewMember>),
}

impl StartRole {
    pub fn to_role(&self) -> Role {
        match self {
            Self::Task => Role::Task,
            Self::Lead => Role::Lead,
            Self::Member(member) => Role::Member(member.membership.clone()),
        }
    }

    /// Returns the spec of the single Task that a lead or a member has.
    pub fn get_task_spec(&self) -> Option<String> {
        match self {
            Self::Task => None,
            Self::Lead => Some("Lead the team".to_owned()),
            Self::Member(member) => Some(format!("Be the team's {}", member.record.role)),
        }
    }

    /// Runs before `record` is inserted.
    pub fn check_label(
        &self,
        db: &Connection,
        record: &DispatchRecord,
        workload: &Workload,
    ) -> StoreResult<()> {
        match self {
            Self::Task => check_label_is_free(db, record, workload),
            Self::Lead => Ok(()),
            Self::Member(_) => check_label_outside_team(db, record),
        }
    }

    /// Runs after `record` is inserted.
    pub fn insert_role_rows(&self, db: &Connection, record: &DispatchRecord) -> StoreResult<()> {
        match self {
            Self::Task => Ok(()),
            Self::Lead if teams::find_lead(db, &record.run)?.is_some() => {
                let error =
                    Error::new(ErrorCode::LabelInUse, "This Run has just been given a lead.");
                Err(error.with_next_step("Run the command again to join it.").into())
            }
            Self::Lead => teams::set_lead(db, &record.run, &record.dispatch),
            Self::Member(member) => insert_member(db, member, record),
        }
    }
}

pub struct NewMember {
    pub membership: Membership,
    pub record: MemberRecord,
    pub hard_limit: u32,
}

fn insert_member(
    db: &Connection,
    member: &NewMember,
    dispatch: &DispatchRecord,
) -> StoreResult<()> {
    let NewMember { membership: Membership { team, .. }, record, hard_limit } = member;
    if teams::find_active(db, &dispatch.run)?.is_none_or(|active| active.id != *team) {
        return Err(Error::new(ToolErrorCode::NotFound.into(), "The team has ended.").into());
    }
    // The Dispatches' labels are compared, because `orca stop` and `orca read` resolve those.
    let label = &dispatch.label;
    let others = teams::list_member_dispatches(db, team)?;
    if let Some(other) = others.iter().find(|other| other.label == *label) {
        return Err(to_duplicate_member_error(other).into());
    }
    if label.as_str() == LEAD_LABEL && teams::find_lead(db, &dispatch.run)?.is_some() {
        let error = Error::new(ToolErrorCode::DuplicateLabel.into(), "The lead has that label.");
        return Err(error.with_next_step("Choose another.").into());
    }
    if teams::count_members(db, team)? >= *hard_limit {
        let message = format!("The team is at its limit of {hard_limit} workers.");
        let error = Error::new(ToolErrorCode::WorkerLimitHardExceeded.into(), message);
        return Err(error.with_next_step("Reuse or archive one.").into());
    }
    teams::insert_member(db, team, &dispatch.dispatch, record)
}

fn to_duplicate_member_error(other: &DispatchRecord) -> Error {
    let label = &other.label;
    if other.worker.is_none() {
        let message = format!("A worker labelled {label} is being created.");
        return Error::new(ToolErrorCode::WorkerCreationInProgress.into(), message);
    }
    let message = format!("{} has the label {label}.", WorkerId::from_dispatch(&other.dispatch));
    Error::new(ToolErrorCode::DuplicateLabel.into(), message)
        .with_next_step("Send to it, or choose another.")
}

/// Fails if an open Dispatch of the Run that is not a member has the label of `record`.
fn check_label_outside_team(db: &Connection, record: &DispatchRecord) -> StoreResult<()> {
    let DispatchRecord { label, run, .. } = record;
    if let Some(other) = dispatches::find_by_label(db, label.as_str(), run)?
        && !other.state.is_final()
        && teams::find_member(db, &other.dispatch)?.is_none()
    {
        let message = format!("{} has the label {label}.", other.dispatch);
        let error = Error::new(ToolErrorCode::DuplicateLabel.into(), message);
        return Err(error.with_next_step("Choose another.").into());
    }
    Ok(())
}

//! Looks up the members of a lead's team, and gets their current status.

use std::sync::Arc;

use orca_protocol::ids::{DispatchId, TeamId};
use orca_protocol::methods::input::ByDispatchRef;
use rusqlite::Connection;

use super::context::ToolContext;
use super::session::SessionSnapshot;
use super::transactions::archive_member;
use crate::run_home::dispatches::{StatusService, get_dispatch_by_id};
use crate::run_home::quote_argument;
use crate::store::dispatches::DispatchRecord;
use crate::store::teams::{self, Member};
use crate::store::{Store, StoreResult};
use crate::tools::{NextStep, ToolError, ToolErrorCode, ToolResult};
use crate::util::clock::now_ms;

pub(super) struct MemberDirectory {
    store: Store,
    statuses: Arc<StatusService>,
}

impl MemberDirectory {
    pub fn new(store: Store, statuses: Arc<StatusService>) -> Self {
        Self { store, statuses }
    }

    /// Finds an active member by its worker id or session id. A user may also give its label.
    pub async fn resolve_member(
        &self,
        context: &ToolContext,
        name: &str,
    ) -> ToolResult<(Member, DispatchRecord)> {
        self.resolve_member_as(context, name, MemberParameter::Id).await
    }

    pub async fn resolve_member_as(
        &self,
        context: &ToolContext,
        name: &str,
        parameter: MemberParameter,
    ) -> ToolResult<(Member, DispatchRecord)> {
        let accepts_label = context.is_user() || parameter == MemberParameter::IdOrLabel;
        let mut found = None;
        if let Some(team) = &context.team {
            let team = team.id.clone();
            let name = name.to_owned();
            found =
                self.store.read(move |db| find_in_team(db, &team, &name, accepts_label)).await?;
        }
        let (unknown_code, archived_code) = match parameter {
            MemberParameter::Recipient => (ToolErrorCode::NotFound, ToolErrorCode::Archived),
            _ => (ToolErrorCode::WorkerNotFound, ToolErrorCode::WorkerNotFound),
        };
        let Some((member, dispatch)) = found else {
            let key = if accepts_label { "id or label" } else { "id" };
            let message =
                format!("Your team has no worker with the {key} {}.", quote_argument(name));
            return Err(
                ToolError::new(unknown_code, message).with_next_step(NextStep::LookUpWorker)
            );
        };
        if member.is_archived {
            return Err(ToolError::new(
                archived_code,
                format!("{} is archived.", member.record.label),
            )
            .with_next_step("Create a new worker."));
        }
        Ok((member, dispatch))
    }

    /// Returns the active members, newest first. Archives those whose launch never reached their
    /// node and is older than [`START_RETRY_WINDOW_MS`], which frees their slots and labels.
    pub async fn refresh_members(
        &self,
        context: &ToolContext,
    ) -> ToolResult<Vec<(Member, SessionSnapshot)>> {
        let Some(team) = context.team.as_ref().map(|team| team.id.clone()) else {
            return Ok(Vec::new());
        };
        let (members, records) =
            self.store.read(move |db| list_decodable_members(db, &team)).await?;
        let mut active_members = Vec::new();
        for (member, session) in members.into_iter().zip(self.refresh_sessions(records).await) {
            if is_failed_launch(&session.record) {
                self.store.write(move |db| archive_member(db, &session.record)).await?;
            } else {
                active_members.push((member, session));
            }
        }
        Ok(active_members)
    }

    pub async fn refresh_session(&self, record: DispatchRecord) -> SessionSnapshot {
        self.refresh_sessions(vec![record]).await.swap_remove(0)
    }

    /// Includes Dispatches in a final state, because a lead or a member can be resumed.
    async fn refresh_sessions(&self, records: Vec<DispatchRecord>) -> Vec<SessionSnapshot> {
        let refreshed = self.statuses.refresh_where(records, |_| true).await;
        refreshed
            .into_iter()
            .map(|(record, is_stale)| SessionSnapshot { record, is_stale })
            .collect()
    }
}

/// The kinds of parameter that name a member.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MemberParameter {
    Id,
    IdOrLabel,
    /// Like `Id`, with the error codes of the tools that send a message.
    Recipient,
}

pub(super) fn address_request<M>(dispatch: &DispatchId, method: M) -> ByDispatchRef<M> {
    ByDispatchRef { dispatch: dispatch.into(), method }
}

/// Returns the active members and, in the same order, their Dispatches.
fn list_decodable_members(
    db: &Connection,
    team: &TeamId,
) -> StoreResult<(Vec<Member>, Vec<DispatchRecord>)> {
    let mut records = teams::list_member_dispatches(db, team)?;
    let pairs = teams::list_members(db, team)?.into_iter().filter_map(|member| {
        let index = records.iter().position(|record| record.dispatch == member.dispatch)?;
        Some((member, records.swap_remove(index)))
    });
    Ok(pairs.unzip())
}

/// An id also finds an archived member. A label finds only an active one.
fn find_in_team(
    db: &Connection,
    team: &TeamId,
    name: &str,
    accepts_label: bool,
) -> StoreResult<Option<(Member, DispatchRecord)>> {
    let mut member = match parse_member_id(name) {
        Some(dispatch) => teams::find_member(db, &dispatch)?.filter(|member| member.team == *team),
        None => None,
    };
    if member.is_none() && accepts_label {
        let has_label = |member: &Member| member.record.label.eq_ignore_ascii_case(name.trim());
        member = teams::list_members(db, team)?.into_iter().find(has_label);
    }
    let Some(member) = member else { return Ok(None) };
    let dispatch = get_dispatch_by_id(db, &member.dispatch)?;
    Ok(Some((member, dispatch)))
}

/// A worker id has the same digits as its Dispatch's id, which is the session id.
fn parse_member_id(id: &str) -> Option<DispatchId> {
    let dispatch =
        id.strip_prefix("worker_").map_or(id.to_owned(), |digits| format!("ctx_{digits}"));
    DispatchId::try_from(dispatch).ok()
}

fn is_failed_launch(record: &DispatchRecord) -> bool {
    record.worker.is_none()
        && record.state.is_final()
        && record.created_at < now_ms() - START_RETRY_WINDOW_MS
}

/// A client repeats a start that a node restart interrupted within this time.
pub(super) const START_RETRY_WINDOW_MS: i64 = 60_000;

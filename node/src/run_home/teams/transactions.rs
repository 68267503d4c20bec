//! The steps that start and end teams and archive members, for use inside a store transaction.

use std::collections::HashSet;

use orca_protocol::ids::{RunId, TeamId};
use orca_protocol::methods::input::ByDispatchId;
use orca_protocol::methods::team::{ArchiveWorker, CancelPendingReports};
use rusqlite::Connection;

use crate::rpc::NodeRef;
use crate::store::StoreResult;
use crate::store::dispatches::DispatchRecord;
use crate::store::outbox::{self, OutboxItem};
use crate::store::teams::{self, Team, TeamOutcome};
use crate::util::random;

pub(super) fn insert_team(db: &Connection, run: RunId) -> StoreResult<Team> {
    teams::insert(db, TeamId::new(random::generate_bytes()), run)
}

/// Archives every member and discards the unread reports. Returns the nodes that get a request.
pub(super) fn end_team(db: &Connection, team: &Team) -> StoreResult<HashSet<NodeRef>> {
    let mut nodes = HashSet::new();
    for member in teams::list_member_dispatches(db, &team.id)? {
        archive_member(db, &member)?;
        nodes.insert(member.node);
    }
    teams::mark_ended(db, &team.id, TeamOutcome::Completed)?;
    teams::delete_unread_mail(db, team)?;
    if let Some(lead) = teams::find_lead(db, &team.run)? {
        // Reports are inputs of the lead's Dispatch, so the outbox delivers this after all of them.
        let request = ByDispatchId { dispatch: lead.dispatch, method: CancelPendingReports };
        outbox::push(db, lead.node, OutboxItem::CancelPendingReports(request))?;
        nodes.insert(lead.node);
    }
    Ok(nodes)
}

/// Frees the member's slot and label, and queues the request that stops its worker.
pub(super) fn archive_member(db: &Connection, member: &DispatchRecord) -> StoreResult<()> {
    teams::mark_archived(db, &member.dispatch)?;
    outbox::withdraw_inputs(db, &member.dispatch)?;
    let request = ByDispatchId { dispatch: member.dispatch.clone(), method: ArchiveWorker };
    outbox::push(db, member.node, OutboxItem::Archive(request))
}

/// Returns the id of the lead's Dispatch, or of the Run if the lead has no pane.
pub(super) fn format_lead_session_id(run: &RunId, lead: Option<&DispatchRecord>) -> String {
    lead.map_or_else(|| run.to_string(), |lead| lead.dispatch.to_string())
}

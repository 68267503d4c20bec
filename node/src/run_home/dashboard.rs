//! The dashboard that `orca top` shows. It is sent again whenever the event log of a node that it
//! covers has grown.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::Result;
use orca_protocol::frame::Frame;
use orca_protocol::ids::{DispatchId, RunId};
use orca_protocol::limits::WAIT_MS;
use orca_protocol::methods::role::TurnStatus;
use orca_protocol::methods::team::{AwaitChange, Dashboard, DashboardRun, DashboardWorker};
use orca_protocol::revision::Revision;
use rusqlite::Connection;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::approvals::ApprovalService;
use super::dispatches::{StatusService, to_dispatch_view};
use crate::rpc::{Duplex, NodeClient, NodeRef, spawn_duplex};
use crate::store::dispatches::{self, DispatchRecord};
use crate::store::{Store, StoreResult, mail, runs, teams};

pub(super) struct DashboardService {
    pub(super) store: Store,
    pub(super) nodes: Arc<dyn NodeClient>,
    pub(super) statuses: Arc<StatusService>,
    pub(super) approvals: Arc<ApprovalService>,
}

impl DashboardService {
    pub(super) fn watch(self: Arc<Self>, revision: Revision) -> Duplex {
        spawn_duplex(move |viewer| self.send_updates(viewer, revision))
    }

    async fn send_updates(self: Arc<Self>, mut viewer: DuplexStream, revision: Revision) {
        let mut approvals = self.approvals.subscribe();
        let mut last_frame = None;
        // One task for each watched node waits for its next event.
        let (mut watched, mut waits) = (HashSet::new(), JoinSet::new());
        while let Ok(DashboardUpdate { dashboard, nodes, has_slow_node }) =
            self.build_dashboard().await
        {
            let frame = Frame::reply_at(revision, &Ok(dashboard));
            if last_frame.as_ref() != Some(&frame)
                && viewer.write_all(frame.as_bytes()).await.is_err()
            {
                return;
            }
            last_frame = Some(frame);
            for node in nodes.iter().copied().filter(|node| watched.insert(*node)) {
                waits.spawn(self.clone().wait_for_change(node, 0));
            }
            let mut finished = tokio::select! {
                _ = viewer.read_u8() => return,
                _ = approvals.changed() => None,
                () = sleep(RETRY_INTERVAL), if has_slow_node => None,
                finished = waits.join_next() => finished,
            };
            sleep(DEBOUNCE_INTERVAL).await;
            while let Some(Ok((node, seen))) = finished {
                if nodes.contains(&node) {
                    waits.spawn(self.clone().wait_for_change(node, seen));
                } else {
                    watched.remove(&node);
                }
                finished = waits.try_join_next();
            }
        }
    }

    /// Returns `node` with the next value for `seen`, which is 0 if it is unknown. The loss of a
    /// node is a change, and so is its return.
    async fn wait_for_change(self: Arc<Self>, node: NodeRef, seen: u64) -> (NodeRef, u64) {
        // After a reconnect the request is sent again, and would hide that a view has gone stale.
        let request = AwaitChange { seen };
        let reply = tokio::select! {
            reply = self.nodes.call(node, &request, WAIT_MS) => reply,
            () = self.nodes.wait_for_new_connection(node) => return (node, 0),
        };
        match reply {
            Ok(count) => return (node, count),
            Err(error) if seen == 0 => {
                if error.is_unavailable() {
                    self.nodes.wait_until_connected(node).await;
                }
                sleep(RETRY_INTERVAL).await;
            }
            Err(_) => {}
        }
        (node, 0)
    }

    async fn build_dashboard(&self) -> Result<DashboardUpdate> {
        let (records, in_teams) = self.store.read(list_shown_dispatches).await?;
        let may_change =
            |record: &DispatchRecord| !record.is_settled() || in_teams.contains(&record.dispatch);
        let nodes = records
            .iter()
            .filter(|record| may_change(record) && self.nodes.is_member(record.node))
            .map(|record| record.node)
            .chain([NodeRef::Local])
            .collect();
        let records = self.statuses.refresh_where(records, may_change).await;
        let has_slow_node = records.iter().any(|(record, is_stale)| {
            *is_stale
                && record.worker.is_some()
                && !record.is_settled()
                && !self.nodes.is_down(record.node)
        });
        let runs = self.store.read(move |db| group_by_run(db, records)).await?;
        let dashboard = Dashboard { runs, approvals: self.approvals.list_pending() };
        Ok(DashboardUpdate { dashboard, nodes, has_slow_node })
    }
}

struct DashboardUpdate {
    dashboard: Dashboard,
    /// The nodes whose events can change it.
    nodes: HashSet<NodeRef>,
    /// A connected node has not given a worker's status, so no event may come to correct it.
    has_slow_node: bool,
}

/// Returns the Dispatches to show, oldest first, and the ids of those in active teams.
fn list_shown_dispatches(
    db: &Connection,
) -> StoreResult<(Vec<DispatchRecord>, HashSet<DispatchId>)> {
    let mut records = teams::list_active_dispatches(db)?;
    let in_teams = records.iter().map(|record| record.dispatch.clone()).collect();
    records.extend(dispatches::list_all_open(db, MAX_OPEN)?);
    records.extend(dispatches::list(db, None, None, MAX_RECENT)?);
    records.sort_by(|a, b| {
        (a.created_at, a.dispatch.as_str()).cmp(&(b.created_at, b.dispatch.as_str()))
    });
    records.dedup_by(|a, b| a.dispatch == b.dispatch);
    Ok((records, in_teams))
}

/// The newest Run comes first. Each record comes with true if it is stale.
fn group_by_run(
    db: &Connection,
    records: Vec<(DispatchRecord, bool)>,
) -> StoreResult<Vec<DashboardRun>> {
    let mut records_by_run = HashMap::<_, Vec<_>>::new();
    for (record, is_stale) in records {
        records_by_run.entry(record.run.clone()).or_default().push((record, is_stale));
    }
    let mut entries = Vec::new();
    for (run, records) in records_by_run {
        let workers = to_dashboard_workers(db, &run, records)?;
        if let Some(view) = runs::find_by_id(db, run.as_str())?.filter(|_| !workers.is_empty()) {
            let title = if view.objective.is_empty() { view.coordinator } else { view.objective };
            entries.push((view.created_at, DashboardRun { run, title, workers }));
        }
    }
    entries.sort_by_key(|(created_at, entry)| (Reverse(*created_at), entry.run.to_string()));
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

/// The lead comes first, and archived members are left out.
fn to_dashboard_workers(
    db: &Connection,
    run: &RunId,
    records: Vec<(DispatchRecord, bool)>,
) -> StoreResult<Vec<DashboardWorker>> {
    // A record that cannot be decoded must not take the whole dashboard with it.
    let lead = teams::find_lead(db, run).unwrap_or_default().map(|lead| lead.dispatch);
    let focused = teams::find_active(db, run)?.and_then(|team| team.focused);
    let unread_senders = mail::list_unread_senders(db, run)?;
    let mut workers = Vec::new();
    for (record, is_stale) in records {
        let member = teams::find_member(db, &record.dispatch)?;
        if member.as_ref().is_some_and(|member| member.is_archived) {
            continue;
        }
        let turns = record.worker.as_ref().map(|worker| worker.turns.clone());
        workers.push(DashboardWorker {
            is_lead: lead.as_ref() == Some(&record.dispatch),
            focused: focused.as_ref() == Some(&record.dispatch),
            unread: match member {
                Some(_) => turns.as_ref().is_some_and(|turns| turns.status == TurnStatus::Done),
                None => unread_senders.contains(&record.dispatch),
            },
            member: member.map(|member| (member.worker_id(), member.record.role)),
            turns,
            view: to_dispatch_view(record, is_stale),
        });
    }
    workers.sort_by_key(|worker| !worker.is_lead);
    Ok(workers)
}

const MAX_OPEN: u32 = 1_000;
/// This many of the newest Dispatches are shown even if they have ended.
const MAX_RECENT: u32 = 20;
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(40);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

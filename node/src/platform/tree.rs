//! Process trees: finding and terminating a pane's descendants.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use orca_protocol::ids::{PaneId, ProcessId};

use super::{Force, PaneMarkers, Process, process, processes, session, signal};
use crate::util::runtime::lock;

/// The processes of one pane.
pub struct ProcessTree {
    pub pane: PaneId,
    /// The host's descendants belong to the tree; the host itself does not.
    pub host: Option<ProcessId>,
    pub child: Option<ProcessId>,
    /// Processes that are not part of the tree: a node that was started inside the pane, and its
    /// other pane hosts.
    pub excluded_pids: HashSet<u32>,
}

impl ProcessTree {
    /// Terminates every process, and kills those left after `GRACE_PERIOD`. Returns the number that
    /// were signalled and the number still running.
    pub fn terminate(&self) -> (usize, usize) {
        let mut seen: HashSet<ProcessId> = self.child.into_iter().collect();
        let mut signalled = HashSet::new();
        let started = Instant::now();
        let mut delay = Duration::from_millis(2);
        loop {
            let members = ProcessTable::with(|table| self.members(table, &mut seen));
            if members.is_empty() || started.elapsed() > GRACE_PERIOD + KILL_TIMEOUT {
                return (signalled.len(), members.len());
            }
            for member in members {
                if signalled.insert(member) {
                    signal(member, Force::Terminate);
                }
                if started.elapsed() > GRACE_PERIOD {
                    signal(member, Force::Kill);
                }
            }
            thread::sleep(delay);
            delay = (delay * 2).min(Duration::from_millis(50));
        }
    }

    /// Returns the members that are orphaned or in another session than the pane's program, as an
    /// agent's shell commands are.
    pub fn list_detached(&self) -> Vec<ProcessId> {
        let is_attached = |member: &ProcessId| {
            self.child.is_some_and(|child| {
                *member == child
                    || (ancestors(member.pid, child).is_some()
                        && session(member.pid) == session(child.pid))
            })
        };
        let members = ProcessTable::with(|table| self.members(table, &mut HashSet::new()));
        members.into_iter().filter(|member| !is_attached(member)).collect()
    }

    /// `seen` accumulates members across calls, because an orphan cannot be found by its parent.
    fn members(&self, table: &ProcessTable, seen: &mut HashSet<ProcessId>) -> Vec<ProcessId> {
        let marked = table.markers.members(&self.pane, &table.processes);
        let mut rest: Vec<&Process> = table.processes.iter().collect();
        let host =
            rest.iter().find(|process| Some(process.id) == self.host).map(|host| host.id.pid);
        rest.retain(|process| {
            Some(process.id.pid) != host && !self.excluded_pids.contains(&process.id.pid)
        });
        let mut parents: HashSet<u32> = host.into_iter().collect();
        let mut members = Vec::new();
        loop {
            let count = members.len();
            let belongs = |process: &mut &Process| {
                seen.contains(&process.id)
                    || marked.contains(&process.id.pid)
                    || parents.contains(&process.parent)
            };
            members.extend(rest.extract_if(.., belongs).map(|process| process.id));
            if members.len() == count {
                seen.extend(&members);
                return members;
            }
            parents.extend(members[count..].iter().map(|member| member.pid));
        }
    }
}

/// Every process on the machine.
struct ProcessTable {
    processes: Vec<Process>,
    markers: PaneMarkers,
}

impl ProcessTable {
    /// Calls `inspect` with a table that is read after this call starts. Reading it dominates the
    /// cost of a stop, so all callers that arrive during one read share the next.
    fn with<T>(inspect: impl FnOnce(&Self) -> T) -> T {
        static NEXT_TABLE: Mutex<Option<Arc<OnceLock<ProcessTable>>>> = Mutex::new(None);
        static READ_LOCK: Mutex<()> = Mutex::new(());
        let next = lock(&NEXT_TABLE).get_or_insert_default().clone();
        inspect(next.get_or_init(|| {
            let _guard = lock(&READ_LOCK);
            *lock(&NEXT_TABLE) = None;
            let processes = processes();
            Self { markers: PaneMarkers::from_processes(&processes), processes }
        }))
    }
}

/// Returns the ancestors of `pid`, nearest first, up to and including `root`. Returns `None` if
/// `root` is not among them.
pub fn ancestors(pid: u32, root: ProcessId) -> Option<Vec<Process>> {
    let mut chain = Vec::new();
    let found = iterate_lineage(pid).skip(1).any(|ancestor| {
        let is_root = ancestor.id == root;
        chain.push(ancestor);
        is_root
    });
    found.then_some(chain)
}

/// Returns the process `pid`, followed by its ancestors.
pub fn iterate_lineage(pid: u32) -> impl Iterator<Item = Process> {
    std::iter::successors(process(pid), |child| process(child.parent)).take(MAX_DEPTH)
}

/// Time for an agent to finish writing its transcript.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const KILL_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_DEPTH: usize = 64;

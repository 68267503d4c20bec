//! Computes the membership from signed statements. The computation is pure and order-independent:
//! two nodes that hold the same statements agree.
//!
//! The root of trust is this node's key. A join creates an admission in each direction, so every
//! member is reachable from every other in the admission graph.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use orca_protocol::codec;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::NodeId;
use orca_protocol::methods::mesh::{Claim, NodeDescriptor, Statement, StatementId};

use crate::mesh::identity::{has_valid_signature, statement_id};

#[derive(Clone)]
pub struct Roster {
    local_id: NodeId,
    entries: BTreeMap<Key, Entry>,
    /// Always includes this node. After its removal, it is the only member.
    members: BTreeMap<NodeId, Member>,
    removed: HashSet<NodeId>,
}

type Key = (NodeId, StatementId);

#[derive(Clone)]
struct Entry {
    statement: Statement,
    /// `None` for a claim kind from a newer version.
    claim: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub id: NodeId,
    /// Has a key suffix if another member has the same name.
    pub name: String,
    pub descriptor: Option<NodeDescriptor>,
    pub worker_only: bool,
}

/// The result of a merge: the new roster, and the statements to insert and to delete.
pub struct Merged {
    pub roster: Roster,
    pub added: Vec<Statement>,
    pub dropped: Vec<Statement>,
}

impl Roster {
    /// Builds a roster from stored statements, without verifying their signatures again.
    pub fn restore(local_id: NodeId, statements: Vec<Statement>) -> Self {
        let entries = statements.into_iter().map(Entry::with_key).collect();
        Self { local_id, entries, members: BTreeMap::new(), removed: HashSet::new() }
            .with_computed_members()
    }

    /// Adds the `statements` whose authors were ever admitted. Returns `None` if none is new, or if
    /// a signature is invalid.
    pub fn merge(&self, statements: Vec<Statement>) -> Option<Merged> {
        let unseen = |(key, entry): &(Key, Entry)| {
            !self.entries.contains_key(key) && entry.statement.claim.len() <= MAX_CLAIM_BYTES
        };
        let mut pending: Vec<_> =
            statements.into_iter().map(Entry::with_key).filter(unseen).collect();
        if pending.is_empty() {
            return None;
        }
        let mut merged = Merged { roster: self.clone(), added: Vec::new(), dropped: Vec::new() };
        loop {
            let admitted = merged.roster.evaluate(&[]).admitted;
            let is_authorized = |((author, _), entry): &mut (Key, Entry)| {
                admitted.get(author).is_some_and(|full| *full || entry.is_about_author())
            };
            let ready: Vec<_> = pending.extract_if(.., is_authorized).collect();
            if ready.is_empty() {
                break;
            }
            for (key, entry) in ready {
                // Reject the whole batch, so that forged statements cost one signature check.
                if !has_valid_signature(&entry.statement) {
                    return None;
                }
                merged.insert(key, entry);
            }
        }
        (!merged.added.is_empty())
            .then(|| Merged { roster: merged.roster.with_computed_members(), ..merged })
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.get(&id)
    }

    pub fn local_member(&self) -> &Member {
        &self.members[&self.local_id]
    }

    pub fn peers(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.id != self.local_id)
    }

    pub fn is_removed(&self, id: NodeId) -> bool {
        self.removed.contains(&id)
    }

    /// Returns true if `id` is or was a member.
    pub fn was_ever_member(&self, id: NodeId) -> bool {
        self.entries_by_author(id).next().is_some()
    }

    /// Returns true if a removal of its author lists `statement` as retained.
    pub fn is_retained(&self, statement: &Statement) -> bool {
        let id = statement_id(statement);
        self.entries.values().filter_map(Entry::as_removal).any(|(node, retained_statements)| {
            node == statement.author && retained_statements.contains(&id)
        })
    }

    pub fn has_admitted(&self, author: NodeId, subject: NodeId) -> bool {
        self.entries_by_author(author).any(
            |(_, entry)| matches!(entry.claim, Some(Claim::Admit { node, .. }) if node == subject),
        )
    }

    pub fn local_descriptor_statement(&self) -> Option<Statement> {
        self.find_descriptor(self.local_id).map(|(key, _)| self.entries[key].statement.clone())
    }

    /// Finds a member by its listed name or by a prefix of its id.
    pub fn find_by_name(&self, name: &str) -> Result<&Member> {
        let listed = |member: &&Member| member.name.eq_ignore_ascii_case(name);
        let by_id = |member: &&Member| name.len() >= 8 && member.id.to_string().starts_with(name);
        let found =
            self.members.values().find(listed).or_else(|| self.members.values().find(by_id));
        found.ok_or_else(|| {
            let names: Vec<&str> =
                self.members.values().map(|member| member.name.as_str()).take(20).collect();
            Error::new(
                ErrorCode::NodeNotFound,
                format!("No node is called {name:?}. The mesh has: {}.", names.join(", ")),
            )
            .with_next_step(
                "Use a name from `orca mesh list`, or add the machine with `orca mesh invite`.",
            )
        })
    }

    /// Finds a member other than `except` whose declared name is `name`.
    pub fn find_name_conflict(&self, name: &str, except: NodeId) -> Option<&Member> {
        self.members
            .values()
            .find(|member| member.id != except && member.declared_name().eq_ignore_ascii_case(name))
    }

    /// Returns the statements whose ids are not in `known`.
    pub fn get_missing_statements(&self, known: &HashSet<StatementId>) -> Vec<Statement> {
        self.entries
            .iter()
            .filter(|((_, id), _)| !known.contains(id))
            .map(|(_, entry)| entry.statement.clone())
            .collect()
    }

    /// Returns the admissions and removals, which prove a removal to a former peer without
    /// disclosing names or addresses.
    pub fn get_membership_statements(&self) -> Vec<Statement> {
        self.entries
            .values()
            .filter(|entry| entry.is_membership_change())
            .map(|entry| entry.statement.clone())
            .collect()
    }

    /// Returns the claim that removes `node` and retains its known admissions and removals.
    pub fn build_removal_claim(&self, node: NodeId) -> Claim {
        let retained_statements = self
            .entries_by_author(node)
            .filter(|(_, entry)| entry.is_membership_change())
            .map(|((_, id), _)| *id);
        Claim::Remove { node, retained_statements: retained_statements.collect() }
    }

    /// Computes the members. A removal revokes its subject's other statements, including removals,
    /// so the valid removals are an alternating fixpoint of a lower and an upper bound. Where the
    /// bounds differ, as when two members removed each other concurrently, the upper bound applies.
    fn with_computed_members(mut self) -> Self {
        let paths = self.evaluate(&[]).admitted_by;
        let to_revocations = |removals: &BTreeSet<Key>| {
            removals
                .iter()
                .filter_map(|key| self.build_revocation(*key, &paths))
                .collect::<Vec<_>>()
        };
        let mut lower_bound = BTreeSet::new();
        let upper_bound = loop {
            let upper_bound = self.evaluate(&to_revocations(&lower_bound)).removals;
            match self.evaluate(&to_revocations(&upper_bound)).removals {
                next if next == lower_bound => break upper_bound,
                next => lower_bound = next,
            }
        };
        let removals = to_revocations(&upper_bound);
        self.removed = removals.iter().map(|removal| removal.node).collect();
        let Evaluation { admitted, is_admitted_as_full, .. } = self.evaluate(&removals);
        let is_member = |id: &NodeId| {
            *id == self.local_id || !(self.is_removed(*id) || self.is_removed(self.local_id))
        };
        let members = admitted.into_iter().filter(|(id, _)| is_member(id)).map(|(id, full)| {
            let worker_only = if id == self.local_id {
                is_admitted_as_full == Some(false) && !self.is_removed(id)
            } else {
                !full
            };
            Member {
                id,
                name: String::new(),
                descriptor: self.find_descriptor(id).map(|(_, descriptor)| descriptor.clone()),
                worker_only,
            }
        });
        self.members = assign_unique_names(members.collect());
        self
    }

    /// A removal retains the admissions on the path from this node to its author. Otherwise
    /// removing a key could disconnect the member that removed it.
    fn build_revocation(&self, key: Key, admitted_by: &HashMap<NodeId, Key>) -> Option<Revocation> {
        let (node, listed) = self.entries[&key].as_removal()?;
        let path = std::iter::successors(Some(&key), |step| admitted_by.get(&step.0));
        Some(Revocation {
            node,
            retained_statements: path.map(|step| step.1).chain(listed.iter().copied()).collect(),
        })
    }

    /// Traverses the admission graph from this node, assuming that exactly `removals` are valid.
    fn evaluate(&self, removals: &[Revocation]) -> Evaluation {
        let is_valid = |(author, id): &Key| {
            removals
                .iter()
                .all(|removal| removal.node != *author || removal.retained_statements.contains(id))
        };
        let mut found = Evaluation {
            admitted: HashMap::from([(self.local_id, true)]),
            admitted_by: HashMap::new(),
            is_admitted_as_full: None,
            removals: BTreeSet::new(),
        };
        let mut authors = vec![self.local_id];
        while let Some(author) = authors.pop() {
            let full = found.admitted[&author];
            for (key, entry) in self
                .entries_by_author(author)
                .filter(|(key, entry)| is_valid(key) && (full || entry.is_about_author()))
            {
                match entry.claim {
                    Some(Claim::Admit { node, worker_only }) if node == self.local_id => {
                        found.is_admitted_as_full =
                            Some(found.is_admitted_as_full == Some(true) || !worker_only);
                    }
                    Some(Claim::Admit { node, worker_only })
                        if found.admitted.get(&node).is_none_or(|full| !full && !worker_only) =>
                    {
                        found.admitted.insert(node, !worker_only);
                        found.admitted_by.insert(node, *key);
                        authors.push(node);
                    }
                    Some(Claim::Remove { .. }) => _ = found.removals.insert(*key),
                    _ => {}
                }
            }
        }
        found
    }

    fn find_descriptor(&self, author: NodeId) -> Option<(&Key, &NodeDescriptor)> {
        self.entries_by_author(author).find_map(|(key, entry)| match &entry.claim {
            Some(Claim::Descriptor(descriptor)) => Some((key, descriptor)),
            _ => None,
        })
    }

    fn entries_by_author(&self, author: NodeId) -> impl Iterator<Item = (&Key, &Entry)> {
        self.entries.range((author, [0; 16])..=(author, [u8::MAX; 16]))
    }
}

/// A removed key, and the ids of its statements that remain valid.
struct Revocation {
    node: NodeId,
    retained_statements: HashSet<StatementId>,
}

struct Evaluation {
    /// Each admitted key, and whether it is a full member.
    admitted: HashMap<NodeId, bool>,
    /// The admission through which each key was reached.
    admitted_by: HashMap<NodeId, Key>,
    /// `Some(true)` if a peer admitted this node as a full member, `Some(false)` if only as
    /// worker-only.
    is_admitted_as_full: Option<bool>,
    removals: BTreeSet<Key>,
}

impl Merged {
    fn insert(&mut self, key: Key, entry: Entry) {
        if let (Some(Claim::Descriptor(descriptor)), Some((old_key, old))) =
            (&entry.claim, self.roster.find_descriptor(key.0))
        {
            if (descriptor.revision, key) <= (old.revision, *old_key) {
                return;
            }
            let old_key = *old_key;
            self.dropped.extend(self.roster.entries.remove(&old_key).map(|old| old.statement));
        }
        // A removal is accepted within its author's quota even if the roster is full.
        let has_capacity =
            self.roster.entries.len() < MAX_STATEMENTS || entry.as_removal().is_some();
        let quota = if entry.is_about_author() || entry.claim.is_none() {
            MAX_SELF_STATEMENTS
        } else {
            MAX_STATEMENTS / 2
        };
        let same_kind = self
            .roster
            .entries_by_author(key.0)
            .filter(|(_, other)| other.is_about_author() == entry.is_about_author());
        if has_capacity && same_kind.count() < quota {
            self.added.push(entry.statement.clone());
            self.roster.entries.insert(key, entry);
        }
    }
}

impl Entry {
    fn with_key(statement: Statement) -> (Key, Self) {
        (
            (statement.author, statement_id(&statement)),
            Self { claim: codec::decode(&statement.claim).ok(), statement },
        )
    }

    /// Returns true if a worker-only member may sign this. Unknown claim kinds have no effect here.
    fn is_about_author(&self) -> bool {
        !self.is_membership_change()
            || self.as_removal().is_some_and(|(node, _)| node == self.statement.author)
    }

    fn is_membership_change(&self) -> bool {
        matches!(self.claim, Some(Claim::Admit { .. } | Claim::Remove { .. }))
    }

    fn as_removal(&self) -> Option<(NodeId, &[StatementId])> {
        match &self.claim {
            Some(Claim::Remove { node, retained_statements }) => Some((*node, retained_statements)),
            _ => None,
        }
    }
}

impl Member {
    fn declared_name(&self) -> &str {
        self.descriptor.as_ref().map_or("node", |descriptor| descriptor.name.as_str())
    }
}

fn assign_unique_names(members: Vec<Member>) -> BTreeMap<NodeId, Member> {
    let mut name_counts: HashMap<String, usize> = HashMap::new();
    for member in &members {
        *name_counts.entry(member.declared_name().to_ascii_lowercase()).or_default() += 1;
    }
    let named = members.into_iter().map(|member| {
        let name = match name_counts[&member.declared_name().to_ascii_lowercase()] {
            1 => member.declared_name().to_owned(),
            // A declared name cannot contain `@`, so this cannot collide with one.
            _ => format!("{}@{}", member.declared_name(), member.id.short()),
        };
        (member.id, Member { name, ..member })
    });
    named.collect()
}

pub const MAX_MEMBERS: usize = 256;
/// Each member needs three: its descriptor, and an admission in each direction.
const MAX_STATEMENTS: usize = 4_096;
const MAX_SELF_STATEMENTS: usize = 16;
const MAX_CLAIM_BYTES: usize = 36 * 1024;

#[cfg(test)]
mod tests;

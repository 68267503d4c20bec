use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::mesh::identity::Identity;

/// Nodes `a`, `b`, … and every statement that they have signed.
struct TestMesh {
    nodes: Vec<Identity>,
    statements: Vec<Statement>,
}

impl TestMesh {
    /// `joins` is a list such as `ab bc`: a invited b, then b invited c. `bC` makes c worker-only.
    fn from_joins(joins: &str) -> Self {
        let mut mesh = Self {
            nodes: (0..6).map(|_| Identity::generate().unwrap()).collect(),
            statements: Vec::new(),
        };
        "abcdef".chars().for_each(|node| mesh.publish_descriptor(node, &node.to_string(), 1));
        joins.split(' ').for_each(|pair| mesh.join(pair));
        mesh
    }

    fn join(&mut self, pair: &str) {
        let [inviter, joiner] = [0, 1].map(|at| char::from(pair.as_bytes()[at]));
        self.publish(
            inviter,
            Claim::Admit { node: self.id(joiner), worker_only: joiner.is_uppercase() },
        );
        self.publish(joiner, Claim::Admit { node: self.id(inviter), worker_only: false });
    }

    fn publish_descriptor(&mut self, node: char, name: &str, revision: u64) {
        let (name, os, version) =
            (name.to_owned().try_into().unwrap(), String::new(), String::new());
        self.publish(
            node,
            Claim::Descriptor(NodeDescriptor {
                revision,
                name,
                os,
                version,
                addresses: Vec::new(),
            }),
        );
    }

    /// Returns the claim with which `by` would remove `node` now, without publishing it.
    fn build_removal(&self, by: char, node: char) -> Claim {
        self.roster(by).build_removal_claim(self.id(node))
    }

    fn publish(&mut self, node: char, claim: Claim) {
        self.statements.push(self.node(node).sign(&claim));
    }

    fn roster(&self, node: char) -> Roster {
        Roster::restore(self.id(node), Vec::new()).merge(self.statements.clone()).unwrap().roster
    }

    /// The members as `node` sees them, worker-only ones in capitals.
    fn list_members(&self, node: char) -> String {
        format_members(&self.roster(node))
    }

    fn node(&self, name: char) -> &Identity {
        &self.nodes[name.to_ascii_lowercase() as usize - 'a' as usize]
    }

    fn id(&self, name: char) -> NodeId {
        self.node(name).id()
    }
}

fn format_members(roster: &Roster) -> String {
    let mut members: Vec<_> = roster.members.values().collect();
    members.sort_by_key(|member| &member.name);
    members
        .iter()
        .map(
            |member| {
                if member.worker_only { member.name.to_uppercase() } else { member.name.clone() }
            },
        )
        .collect()
}

#[test]
fn joining_any_member_joins_the_whole_mesh() {
    let mesh = TestMesh::from_joins("ab bc cD");
    assert_eq!(
        "abcde".chars().map(|node| mesh.list_members(node)).collect::<Vec<_>>(),
        ["abcD", "abcD", "abcD", "abcD", "e"]
    );
}

#[test]
fn removal_retains_known_admissions_and_revokes_later_ones() {
    let mut mesh = TestMesh::from_joins("ab bc ce");
    mesh.publish('a', mesh.build_removal('a', 'b'));
    mesh.join("bd");
    mesh.publish('b', Claim::Remove { node: mesh.id('c'), retained_statements: Vec::new() });
    mesh.publish('c', Claim::Admit { node: mesh.id('b'), worker_only: false });
    assert_eq!(
        ['a', 'c', 'e', 'b'].map(|node| mesh.list_members(node)),
        ["ace", "ace", "ace", "b"]
    );
}

#[test]
fn removal_stays_valid_after_its_author_is_removed() {
    let mut mesh = TestMesh::from_joins("ab ac");
    mesh.publish('b', mesh.build_removal('b', 'c'));
    mesh.publish('a', mesh.build_removal('a', 'b'));
    assert_eq!(mesh.list_members('a'), "a");
}

#[test]
fn concurrent_mutual_removals_both_apply() {
    let mut mesh = TestMesh::from_joins("ca cb cd");
    let (of_b, of_a) = (mesh.build_removal('a', 'b'), mesh.build_removal('b', 'a'));
    mesh.publish('a', of_b);
    mesh.publish('b', of_a);
    assert_eq!([mesh.list_members('c'), mesh.list_members('d')], ["cd", "cd"]);
}

#[test]
fn worker_only_member_can_only_remove_itself() {
    let mut mesh = TestMesh::from_joins("ab aC");
    mesh.join("cd");
    mesh.publish('c', Claim::Admit { node: mesh.id('c'), worker_only: false });
    mesh.publish('c', Claim::Remove { node: mesh.id('b'), retained_statements: Vec::new() });
    assert_eq!(mesh.list_members('a'), "abC");
    mesh.publish('c', mesh.build_removal('c', 'c'));
    assert_eq!(mesh.list_members('a'), "ab");
}

#[test]
fn forged_statement_rejects_its_batch() {
    let mut mesh = TestMesh::from_joins("ab");
    let roster = mesh.roster('a');
    mesh.join("bc");
    mesh.statements.last_mut().unwrap().signature[0] ^= 1;
    assert!(roster.merge(mesh.statements).is_none());
}

#[test]
fn late_name_conflict_gets_a_key_suffix() {
    let mut mesh = TestMesh::from_joins("ab ac");
    mesh.publish_descriptor('c', "B", 2);
    let roster = mesh.roster('a');
    assert_eq!(roster.find_by_name("b").unwrap_err().code, ErrorCode::NodeNotFound);
    assert_eq!(
        roster.find_by_name(&format!("b@{}", mesh.id('b').short())).unwrap().id,
        mesh.id('b')
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn membership_is_independent_of_statement_order(
        removals in prop::collection::vec(("[a-f]", "[a-f]"), 0..4),
        order in Just((0..20).collect::<Vec<usize>>()).prop_shuffle(),
    ) {
        let mut mesh = TestMesh::from_joins("ab bc ad de cF");
        let first_char = |text: &String| text.chars().next().unwrap();
        // Concurrent removals: none is based on another.
        let claims: Vec<_> = removals.iter().map(|(by, node)| (first_char(by), mesh.build_removal(first_char(by), first_char(node)))).collect();
        claims.into_iter().for_each(|(by, claim)| mesh.publish(by, claim));
        for node in "abcde".chars() {
            let mut roster = Roster::restore(mesh.id(node), Vec::new());
            // A peer that offers a statement before its author's admission offers it again later.
            for _ in 0..6 {
                for statement in order.iter().filter_map(|index| mesh.statements.get(*index)) {
                    roster = roster.merge(vec![statement.clone()]).map_or(roster, |merged| merged.roster);
                }
            }
            prop_assert_eq!(format_members(&roster), mesh.list_members(node));
            for peer in "abcde".chars().filter(|peer| roster.member(mesh.id(*peer)).is_some()) {
                prop_assert_eq!(mesh.list_members(peer), mesh.list_members(node));
            }
        }
    }
}

//! Detects a rewind in a transcript whose records form a tree.

use super::LookBehind;

/// A record's position in the tree.
pub(super) struct Link<'a> {
    pub(super) id: &'a str,
    /// Empty at a root.
    pub(super) parent: &'a str,
    pub(super) kind: LinkKind,
}

#[derive(PartialEq)]
pub(super) enum LinkKind {
    Prompt,
    /// Ends the search for a rewind: an answer, or a deliberate restart of the chain.
    Anchor,
    Other,
}

/// Returns true if a prompt whose parent is `parent` leaves an earlier prompt on an abandoned
/// branch.
///
/// A parent that is not the previous record proves nothing: parallel tool calls branch too.
/// `parent_key` is the field that every linked record has.
pub(super) fn is_rewind(
    look_behind: &LookBehind<'_>,
    parent_key: &str,
    parent: &str,
    link: impl for<'a> Fn(&'a str) -> Option<Link<'a>>,
) -> bool {
    let mut expected = parent.to_owned();
    let result = look_behind.find(parent_key, |record| {
        let link = link(record)?;
        match (link.id == expected, link.kind) {
            (true, LinkKind::Other) => {
                link.parent.clone_into(&mut expected);
                None
            }
            (true, _) => Some(false),
            (false, kind) => (kind == LinkKind::Prompt).then_some(true),
        }
    });
    // A parent that is absent from the file means a lost record, not a rewind.
    result == Some(true)
        && (expected.is_empty()
            || look_behind
                .find(&expected, |record| match_record_id(record, &expected, &link))
                .is_some())
}

fn match_record_id(
    record: &str,
    id: &str,
    link: impl for<'a> Fn(&'a str) -> Option<Link<'a>>,
) -> Option<()> {
    (link(record)?.id == id).then_some(())
}

//! Everything that the role derives from the node's key. Panes, clients and directory names hold
//! these values, so the purposes and the inputs must never change.

use orca_protocol::cursor::{CursorKey, Digest, Kind, SignedCursor};
use orca_protocol::error::Result;
use orca_protocol::ids::{DispatchId, PaneId};
use orca_protocol::methods::code::RepositoryKey;
use orca_protocol::status::Agent;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::state::{ExitReason, Worker};
use crate::rpc::NodeRef;

#[derive(Clone)]
pub struct Signer(CursorKey);

impl Signer {
    pub fn new(key: CursorKey) -> Self {
        Self(key)
    }

    pub fn sign_cursor(&self, dispatch: &DispatchId, kind: Kind, body: &impl Serialize) -> String {
        self.0.sign(dispatch, kind, body)
    }

    pub fn verify_cursor<T: DeserializeOwned>(&self, cursor: &SignedCursor) -> Result<T> {
        self.0.verify(cursor)
    }

    /// Returns the token with which the processes in `pane` write to their Run.
    pub fn derive_capability(&self, pane: &PaneId) -> String {
        format!("dcap_{pane}_{}", self.0.digest("capability", pane).text())
    }

    pub fn is_capability_of(&self, capability: &str, pane: &PaneId) -> bool {
        // Comparing hashes keeps the comparison constant in time.
        capability.contains(pane.as_str())
            && blake3::hash(self.derive_capability(pane).as_bytes())
                == blake3::hash(capability.as_bytes())
    }

    /// Each Run home has its own mirror of a repository.
    pub fn derive_mirror_name(&self, home: NodeRef, repository: &RepositoryKey) -> String {
        hex::encode(self.0.digest("copy", &(home, repository)).prefix::<8>()) + ".git"
    }

    /// Changes when a pane is lost, which invalidates the cursors issued before.
    pub fn derive_incarnation(&self, worker: &Worker) -> [u8; 8] {
        let is_lost = worker.pane.state.get_exit_reason() == Some(ExitReason::Lost);
        self.0.digest("incarnation", &(&worker.epoch_pane_id, is_lost)).prefix()
    }

    /// Also changes with each resume.
    pub fn derive_pane_incarnation(&self, worker: &Worker) -> [u8; 8] {
        self.0.digest("pane", &(self.derive_incarnation(worker), &worker.pane.id)).prefix()
    }

    pub fn derive_terminal_identity(&self, worker: &Worker) -> Digest {
        self.0.digest("terminal", &(&worker.dispatch.id, &worker.pane.id))
    }

    /// `segment_number` is counted from 1, and must exist.
    pub fn derive_segment_identity(
        &self,
        worker: &Worker,
        agent: &Agent,
        segment_number: u32,
    ) -> Digest {
        let segment = &worker.dispatch.binding.segments[segment_number as usize - 1];
        self.0.digest(
            "transcript",
            &(&worker.dispatch.id, agent, segment_number, &segment.session_id, &segment.path),
        )
    }

    /// Returns the key from which the ids of a segment's messages are derived.
    pub fn derive_message_id_key(&self, segment_identity: &Digest) -> Digest {
        self.0.digest("ids", &segment_identity.0)
    }
}

#[cfg(test)]
mod tests {
    use orca_protocol::ids::{InputId, NodeId};

    use super::*;
    use crate::worker::state::testing::new_bound_worker;
    use crate::worker::state::{Event, KeyPurpose};

    /// The expected values were computed by the released code.
    #[test]
    fn digests_match_the_released_version() {
        let signer = Signer::new(CursorKey([7; 32]));
        let worker = new_bound_worker();
        assert_eq!(
            signer.derive_capability(&worker.pane.id),
            "dcap_pane_040404040404_rHMUK0TNMDLyz_WaJqIDYClCU0l2S9fY"
        );
        assert_eq!(signer.derive_mirror_name(NodeRef::Local, &[5; 8]), "961d53c912301671.git");
        let peer = NodeRef::Peer(NodeId([6; 32]));
        assert_eq!(signer.derive_mirror_name(peer, &[5; 8]), "f4b3d179e2551b65.git");
        assert_eq!(
            signer.derive_terminal_identity(&worker).text(),
            "VfZgf9-VHiYuljiX-O54ye-EDItahZ_i"
        );
        assert_eq!(hex::encode(signer.derive_incarnation(&worker)), "ffe2fa569e5bee37");
        let segment = signer.derive_segment_identity(&worker, &Agent::Claude, 1);
        assert_eq!(segment.text(), "-OKYejNnzozxKIDd5xiwBYJaRDZn-pI2");
        assert_eq!(
            signer.derive_message_id_key(&segment).text(),
            "nrujvQdj88XyLxuBxATiHKq7EkDPQYoE"
        );

        let lost = worker.handle(Event::PaneLost { sizes: Vec::new() }, 0).unwrap().worker;
        assert_eq!(hex::encode(signer.derive_incarnation(&lost)), "70cf25a5271d2411");
        assert_eq!(hex::encode(signer.derive_pane_incarnation(&lost)), "8c819e2b75475049");

        let input = InputId::new([8; 6]);
        assert_eq!(KeyPurpose::Text.get_request_id(&input), 16805361482281551229);
        assert_eq!(KeyPurpose::Escape.get_request_id(&input), 8829956213329729431);
    }

    #[test]
    fn worktree_refs_match_the_released_version() {
        let worktree = crate::worker::state::testing::new_worktree();
        assert_eq!(worktree.get_ref_name("start"), "refs/orca/dev-01020304/start");
    }
}

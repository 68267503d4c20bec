//! The contents of a read's cursor. Clients keep cursors across upgrades, so the order of the
//! fields and variants here must not change.

use orca_protocol::cursor::{self, Digest, Kind};
use orca_protocol::error::Result;
use orca_protocol::page::{Content, Page};
use orca_transcript::{Checkpoint, Direction, Progress};
use serde::{Deserialize, Serialize};

use crate::worker::signer::Signer;
use crate::worker::state::{Worker, status};

/// A position, with the source and the process that it is valid for.
#[derive(Serialize, Deserialize)]
pub(super) struct CursorPayload<P> {
    version: u8,
    incarnation: [u8; 8],
    pub(super) source: [u8; 8],
    pub(super) position: P,
}

impl<P> CursorPayload<P> {
    /// A cursor is no authority: every read checks the process that it was issued for.
    pub(super) fn check_incarnation(&self, signer: &Signer, worker: &Worker) -> Result<()> {
        if self.version != CURSOR_VERSION {
            return Err(cursor::invalid_error());
        }
        if self.incarnation != signer.derive_incarnation(worker) {
            return Err(cursor::worker_changed_error());
        }
        Ok(())
    }

    pub(super) fn check_terminal(&self, signer: &Signer, worker: &Worker) -> Result<()> {
        self.check_incarnation(signer, worker)?;
        if self.source != signer.derive_terminal_identity(worker).prefix() {
            return Err(cursor::source_changed_error("the worker was resumed in a new terminal"));
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct TranscriptPosition {
    /// Counted from 1.
    pub(super) segment_number: u32,
    /// True if the reader asked for this segment, so that a newer one does not end the chain.
    pub(super) is_explicit: bool,
    pub(super) anchor: Anchor,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Anchor {
    BetweenMessages(Checkpoint, Direction),
    WithinMessage { message_id: String, progress: Progress },
}

pub(super) fn sign_position(
    signer: &Signer,
    worker: &Worker,
    kind: Kind,
    source: &Digest,
    position: impl Serialize,
) -> String {
    let payload = CursorPayload {
        version: CURSOR_VERSION,
        incarnation: signer.derive_incarnation(worker),
        source: source.prefix(),
        position,
    };
    signer.sign_cursor(&worker.dispatch.id, kind, &payload)
}

pub(super) fn build_page(
    worker: &Worker,
    source: &Digest,
    content: Content,
    cursor: String,
    warnings: Vec<String>,
) -> Page {
    Page {
        dispatch_id: worker.dispatch.id.clone(),
        source_identity: source.text(),
        content,
        cursor,
        status: status::get_status(worker),
        segments: worker.dispatch.binding.segments.len() as u32,
        archived: worker.pane.state.has_exited(),
        fallback_reason: None,
        warnings,
    }
}

const CURSOR_VERSION: u8 = 1;

#[cfg(test)]
mod tests {
    use orca_protocol::codec;
    use orca_protocol::cursor::CursorKey;
    use orca_protocol::page::TerminalPosition;
    use orca_protocol::status::Agent;

    use super::*;
    use crate::worker::state::testing::new_bound_worker;

    /// The expected values were computed by the released code.
    #[test]
    fn cursors_match_the_released_version() {
        let signer = Signer::new(CursorKey([7; 32]));
        let worker = new_bound_worker();
        let terminal = signer.derive_terminal_identity(&worker);
        assert_eq!(
            sign_position(
                &signer,
                &worker,
                Kind::Terminal,
                &terminal,
                TerminalPosition::at_line(9)
            ),
            "owr1_ARBjdHhfMDEwMTAxMDEwMTAxFAH_4vpWnlvuN1X2YH_flR4mCQAACCr3F2_xeXaonuhAOjD9dyTYhBX-HQ"
        );
        let segment = signer.derive_segment_identity(&worker, &Agent::Claude, 1);
        let sign_anchor = |anchor| {
            let position = TranscriptPosition { segment_number: 1, is_explicit: true, anchor };
            sign_position(&signer, &worker, Kind::Transcript, &segment, position)
        };
        assert_eq!(
            sign_anchor(Anchor::WithinMessage {
                message_id: "m".into(),
                progress: Progress::default()
            }),
            "owr1_ABBjdHhfMDEwMTAxMDEwMTAxGAH_4vpWnlvuN_jimHozZ86MAQEBAW0AABDnMcf55bY6EAOHYjAkpfaw6KegxgE"
        );
        assert_eq!(
            sign_anchor(Anchor::BetweenMessages(
                codec::decode(&[1; 11]).unwrap(),
                Direction::Older
            )),
            "owr1_ABBjdHhfMDEwMTAxMDEwMTAxIAH_4vpWnlvuN_jimHozZ86MAQEAAQEBAQEBAQEBAQEB5pLecd-exaJAaE566N0zkl76wX2E7w"
        );
    }
}

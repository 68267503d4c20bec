//! The entries of the event log.

use orca_protocol::ids::{DispatchId, MessageId, Name, RunId, TaskId, TeamId};
use serde::{Deserialize, Serialize};

/// What a transaction changed. A reader that needs the new state reads the named record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    /// The status of a worker on this node.
    WorkerChanged {
        dispatch: DispatchId,
    },
    /// The Run home's record of a Dispatch was created, updated or deleted.
    DispatchChanged {
        dispatch: DispatchId,
    },
    TaskChanged {
        task: TaskId,
    },
    MailReceived {
        run: RunId,
        mail: MessageId,
    },
    MailRead {
        run: RunId,
    },
    /// A team's status, focus or members.
    TeamChanged {
        team: TeamId,
    },
    LeadChanged {
        run: RunId,
    },
    /// A worker needs its user. `summary` is one line that starts with the label.
    AttentionRequired {
        label: Name,
        reason: AttentionReason,
        summary: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionReason {
    Question,
    StartUnknown,
    Blocked,
    /// A lead asks for an approval.
    Consent,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_keeps_its_json() {
        let (dispatch, run) = (DispatchId::new([1; 6]), RunId::new([2; 6]));
        let mut events = vec![
            Event::WorkerChanged { dispatch: dispatch.clone() },
            Event::DispatchChanged { dispatch },
            Event::TaskChanged { task: TaskId::new([3; 6]) },
            Event::MailReceived { run: run.clone(), mail: MessageId::new([4; 6]) },
            Event::MailRead { run: run.clone() },
            Event::TeamChanged { team: TeamId::new([5; 6]) },
            Event::LeadChanged { run },
        ];
        let reasons = [
            AttentionReason::Question,
            AttentionReason::StartUnknown,
            AttentionReason::Blocked,
            AttentionReason::Consent,
        ];
        events.extend(reasons.map(|reason| Event::AttentionRequired {
            label: Name::coerce("dev", ""),
            reason,
            summary: "dev asks: why?".to_owned(),
        }));
        let lines: Vec<_> =
            events.iter().map(|event| serde_json::to_string(event).unwrap()).collect();
        insta::assert_snapshot!("events", lines.join("\n"));
    }
}

//! A pane's numbered events, kept until the node has stored them.

use std::collections::VecDeque;
use std::fs;

use orca_protocol::methods::pane::{Event, FileSizes, HookEvent, PaneEventKind, SignalState};

#[derive(Default)]
pub struct EventLog {
    events: VecDeque<Event>,
    last_number: u64,
    /// True after the first OSC 7501 report. Until then, dialogs are inferred from hooks.
    has_status_report: bool,
    /// The ids of the program's parts whose last state is `Blocked`. `None` is the whole program.
    dialogs: Vec<Option<String>>,
    /// The transcript paths from recent hooks, newest last.
    transcripts: VecDeque<String>,
}

impl EventLog {
    pub fn push(&mut self, kind: PaneEventKind) {
        match &kind {
            PaneEventKind::StatusReport { state, part, .. } => {
                self.dialogs.retain(|other| part.is_some() && other != part);
                self.dialogs.extend((*state == SignalState::Blocked).then(|| part.clone()));
                self.dialogs.truncate(MAX_EVENTS);
                self.has_status_report = true;
            }
            PaneEventKind::Hook { report, own, .. } => {
                if *own && !self.has_status_report {
                    self.dialogs =
                        Vec::from_iter((report.event == HookEvent::Permission).then_some(None));
                }
                if report.answer.is_some() {
                    self.drop_later_answers();
                }
            }
            PaneEventKind::UserTyping { .. } => {
                self.events.retain(|event| !matches!(event.kind, PaneEventKind::UserTyping { .. }))
            }
            _ => {}
        }
        self.last_number += 1;
        self.events.push_back(Event { number: self.last_number, kind });
        if self.events.len() > MAX_EVENTS {
            // The node has been disconnected for a long time. Drop a status event, which later ones
            // supersede. Keep session starts, and the start of the turn that the node last began.
            let droppable = self
                .events
                .iter()
                .skip(PROTECTED_EVENT_COUNT)
                .position(|event| !must_retain(&event.kind));
            self.events.remove(PROTECTED_EVENT_COUNT + droppable.unwrap_or(0));
        }
    }

    /// Drops every stored answer but the oldest, the only one that a coordinator can be waiting
    /// for.
    fn drop_later_answers(&mut self) {
        let answers = self.events.iter_mut().filter_map(|event| match &mut event.kind {
            PaneEventKind::Hook { report, .. } if report.answer.is_some() => {
                Some(&mut report.answer)
            }
            _ => None,
        });
        answers.skip(1).for_each(|answer| *answer = None);
    }

    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    pub fn has_open_dialog(&self) -> bool {
        !self.dialogs.is_empty()
    }

    pub fn discard_through(&mut self, stored: u64) {
        self.events.retain(|event| event.number > stored);
    }

    pub fn get_events_after(&self, seen: u64) -> Vec<Event> {
        self.events.iter().filter(|event| event.number > seen).cloned().collect()
    }

    pub fn record_transcript(&mut self, path: &str) {
        self.transcripts.retain(|known| known != path);
        self.transcripts.push_back(path.to_owned());
        self.transcripts.drain(..self.transcripts.len().saturating_sub(MAX_TRANSCRIPTS));
    }

    /// Returns the transcripts' current sizes. The host measures them because the node may receive
    /// the event much later.
    pub fn read_transcript_sizes(&self) -> FileSizes {
        self.transcripts
            .iter()
            .filter_map(|path| Some((path.clone(), fs::metadata(path).ok()?.len())))
            .collect()
    }
}

fn must_retain(kind: &PaneEventKind) -> bool {
    match kind {
        PaneEventKind::Hook { report, own, .. } => {
            *own && (report.event == HookEvent::SessionStart || report.answer.is_some())
        }
        PaneEventKind::StatusReport { .. } => false,
        _ => true,
    }
}

/// Hook fields are bounded, so this many events fit in one frame with a full scrollback.
const MAX_EVENTS: usize = 500;
const PROTECTED_EVENT_COUNT: usize = 20;
const MAX_TRANSCRIPTS: usize = 2;

#[cfg(test)]
mod tests {
    use orca_protocol::methods::pane::{HookPayload, SignalState};

    use super::*;

    #[test]
    fn overflow_drops_old_status_but_keeps_session_start() {
        let mut log = EventLog::default();
        let report = HookPayload {
            event: HookEvent::SessionStart,
            session: "s".into(),
            transcript: None,
            tool: None,
            answer: None,
        };
        let session = PaneEventKind::Hook { report, own: true, sizes: Vec::new() };
        log.push(session.clone());
        for _ in 0..3 * MAX_EVENTS {
            log.push(PaneEventKind::StatusReport {
                state: SignalState::Working,
                part: None,
                detail: None,
            });
        }
        let events = log.get_events_after(0);
        assert_eq!((events.len(), &events[0].kind), (MAX_EVENTS, &session));
        assert_eq!(events[MAX_EVENTS - 1].number, 3 * MAX_EVENTS as u64 + 1);
        log.discard_through(3 * MAX_EVENTS as u64);
        assert_eq!(log.get_events_after(0).len(), 1);
    }
}

//! Which sessions a Dispatch is bound to, as its pane's hooks report them.

use orca_protocol::methods::pane::{FileSizes, HookEvent, HookPayload};
use orca_transcript::Extent;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionBinding {
    /// The session id given at launch.
    pub launch_session_id: Option<String>,
    pub segments: Vec<Segment>,
}

impl SessionBinding {
    /// Applies a hook, and returns true if it is about the current session.
    pub(super) fn apply_hook(
        &mut self,
        hook: &HookPayload,
        is_own: bool,
        sizes: &FileSizes,
    ) -> bool {
        let expected = self
            .segments
            .last()
            .map(|segment| &segment.session_id)
            .or(self.launch_session_id.as_ref());
        let is_same_session = expected == Some(&hook.session);
        // Under an agent's shared daemon, only the session id identifies a hook's pane.
        if !is_own && !is_same_session {
            return false;
        }
        let Some(path) = &hook.transcript else {
            return is_same_session || self.segments.is_empty();
        };
        let segment = Segment {
            session_id: hook.session.clone(),
            path: path.clone(),
            extent: Extent::default(),
        };
        // Other hooks can come late, from a session that the user has left.
        let is_announcement =
            is_own && matches!(hook.event, HookEvent::SessionStart | HookEvent::Prompt);
        match self.segments.last_mut() {
            None => self.segments.push(segment),
            Some(current) if !is_announcement || (is_same_session && current.path == *path) => {
                return is_same_session;
            }
            // Resumed from another directory, Claude Code first names a file that never exists.
            Some(current) if is_same_session && find_size(sizes, &current.path).is_none() => {
                current.path = segment.path
            }
            Some(_) => {
                self.close_segment(sizes);
                self.segments.push(segment);
            }
        }
        true
    }

    /// Ends the current segment, so that it excludes what is appended to the session later.
    pub(super) fn close_segment(&mut self, sizes: &FileSizes) {
        if let Some(current) = self.segments.last_mut() {
            current.extent.end = Some(find_size(sizes, &current.path).unwrap_or(NO_FILE));
        }
    }

    /// A resume by Orca continues the same segment.
    pub(super) fn reopen_segment(&mut self) {
        if let Some(current) = self.segments.last_mut() {
            current.extent.end = None;
        }
    }

    /// Returns the binding of the worker's next Dispatch, which starts where this closed one ends.
    pub(super) fn new_successor(&self) -> Self {
        let next = self.segments.last().map(|last| {
            let start = last.get_final_size().unwrap_or(0);
            Segment { extent: Extent { start, end: None }, ..last.clone() }
        });
        Self {
            launch_session_id: self.launch_session_id.clone(),
            segments: next.into_iter().collect(),
        }
    }
}

/// The part of a Dispatch in one session and file.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub session_id: String,
    pub path: String,
    pub extent: Extent,
}

impl Segment {
    /// Returns `None` if the segment is open, or if its file did not exist when it was closed.
    pub fn get_final_size(&self) -> Option<u64> {
        self.extent.end.filter(|end| *end != NO_FILE)
    }
}

fn find_size(sizes: &FileSizes, path: &str) -> Option<u64> {
    sizes.iter().find_map(|(known, size)| (known == path).then_some(*size))
}

/// The end of a segment that was closed before its file existed.
const NO_FILE: u64 = u64::MAX;

#[cfg(test)]
mod tests {
    use super::*;

    fn run_hook(
        binding: &mut SessionBinding,
        event: HookEvent,
        session: &str,
        path: &str,
        is_own: bool,
    ) -> bool {
        let hook = HookPayload {
            event,
            session: session.into(),
            transcript: (!path.is_empty()).then(|| path.into()),
            tool: None,
            answer: None,
        };
        binding.apply_hook(&hook, is_own, &vec![("a.jsonl".into(), 70), ("b.jsonl".into(), 9)])
    }

    fn new_binding() -> SessionBinding {
        let mut binding = SessionBinding::default();
        assert!(run_hook(&mut binding, HookEvent::SessionStart, "a", "a.jsonl", true));
        binding
    }

    fn list_files(binding: &SessionBinding) -> Vec<(&str, Option<u64>)> {
        binding.segments.iter().map(|segment| (segment.path.as_str(), segment.extent.end)).collect()
    }

    #[test]
    fn a_new_session_closes_the_old_one_at_its_size() {
        let mut binding = new_binding();
        assert!(run_hook(&mut binding, HookEvent::SessionStart, "b", "b.jsonl", true));
        assert_eq!(list_files(&binding), [("a.jsonl", Some(70)), ("b.jsonl", None)]);
    }

    #[test]
    fn a_rewind_keeps_the_id_but_is_a_new_segment() {
        let mut binding = new_binding();
        run_hook(&mut binding, HookEvent::SessionStart, "a", "b.jsonl", true);
        assert_eq!(list_files(&binding), [("a.jsonl", Some(70)), ("b.jsonl", None)]);
    }

    #[test]
    fn compaction_and_resume_stay_in_the_segment() {
        let mut binding = new_binding();
        assert!(run_hook(&mut binding, HookEvent::SessionStart, "a", "a.jsonl", true));
        assert_eq!(binding, new_binding());
    }

    #[test]
    fn nested_late_and_fileless_reports_bind_nothing() {
        let mut binding = new_binding();
        assert!(!run_hook(&mut binding, HookEvent::SessionStart, "b", "b.jsonl", false));
        assert!(!run_hook(&mut binding, HookEvent::ToolEnd, "b", "b.jsonl", true));
        assert!(!run_hook(&mut binding, HookEvent::SessionStart, "b", "", true));
        run_hook(&mut binding, HookEvent::SessionStart, "a", "b.jsonl", false);
        assert_eq!(binding, new_binding());
    }

    #[test]
    fn the_chosen_id_binds_from_outside_the_pane() {
        let mut binding =
            SessionBinding { launch_session_id: Some("a".into()), ..SessionBinding::default() };
        assert!(!run_hook(&mut binding, HookEvent::SessionStart, "b", "b.jsonl", false));
        assert!(run_hook(&mut binding, HookEvent::SessionStart, "a", "a.jsonl", false));
        assert_eq!(list_files(&binding), [("a.jsonl", None)]);
    }

    #[test]
    fn a_path_that_never_existed_is_corrected_in_place() {
        let mut binding = SessionBinding::default();
        run_hook(&mut binding, HookEvent::SessionStart, "a", "nowhere.jsonl", true);
        run_hook(&mut binding, HookEvent::Prompt, "a", "a.jsonl", true);
        assert_eq!(binding, new_binding());
    }

    #[test]
    fn the_next_dispatch_starts_where_the_last_ended() {
        let mut binding = new_binding();
        binding.close_segment(&vec![("a.jsonl".into(), 70)]);
        assert_eq!(binding.new_successor().segments[0].extent, Extent { start: 70, end: None });
    }
}

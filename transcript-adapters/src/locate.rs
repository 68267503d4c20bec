//! Finds a file by its exact name or session id. Nothing here picks "the latest".

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::line;
use crate::window::FileAt;

/// Grok's hooks give only a session id. Its file is in one of the directories under `sessions`.
pub fn find_grok_transcript(grok_home: &Path, session: &str) -> Option<PathBuf> {
    if !is_plain_id(session) {
        return None;
    }
    let is = |path: &Path, kind: fn(&fs::Metadata) -> bool| {
        path.symlink_metadata().is_ok_and(|m| kind(&m))
    };
    list_children(&grok_home.join("sessions")).take(MAX_GROK_GROUPS).find_map(|group| {
        let directory = group.join(session);
        let file = directory.join("chat_history.jsonl");
        let real = is(&group, fs::Metadata::is_dir) && is(&directory, fs::Metadata::is_dir);
        (real && !is(&file, fs::Metadata::is_symlink)).then_some(file)
    })
}

/// Whether a Codex rollout belongs to a side chat or a subagent rather than to the main thread.
pub fn is_side_thread(rollout: &Path) -> bool {
    let header = open_regular(rollout).and_then(|file| RolloutHeader::read(&file));
    header.is_ok_and(|header| {
        matches!(header.thread_source.as_deref(), Some("tui_side_chat" | "subagent"))
    })
}

/// The payload of a Codex rollout's first record.
#[derive(Default, Deserialize)]
pub(crate) struct RolloutHeader {
    thread_source: Option<String>,
    pub(crate) history_base: Option<HistoryBase>,
}

impl RolloutHeader {
    pub(crate) fn read(file: &File) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct First {
            payload: RolloutHeader,
        }
        let mut lines =
            BufReader::with_capacity(32 * 1024, FileAt(file, 0).take(HEADER_BYTES)).split(b'\n');
        let first = lines.find(|line| !line.as_ref().is_ok_and(|line| line::trim(line).is_empty()));
        let line = first.transpose()?.unwrap_or_default();
        let first = serde_json::from_str::<First>(&line::text(line::trim(&line)));
        Ok(first.map(|first| first.payload).unwrap_or_default())
    }
}

/// The earlier file that a forked or rewound rollout continues.
#[derive(Deserialize)]
pub(crate) struct HistoryBase {
    /// Names a file, not a thread: after a rewind it is the id at the end of the file's name.
    thread_id: String,
    pub(crate) end_byte_offset: u64,
}

impl HistoryBase {
    /// Returns the path of the base file of `rollout`, without any `.zst` extension.
    pub(crate) fn find(&self, rollout: &Path) -> Option<PathBuf> {
        let ending = format!("{}.jsonl", self.thread_id);
        let look_in = |directory: PathBuf| {
            list_children(&directory).find_map(|path| {
                let name = path.file_name()?.to_str()?;
                let name = name.strip_suffix(".zst").unwrap_or(name);
                name.strip_suffix(&ending)?.ends_with(['-', '_']).then(|| directory.join(name))
            })
        };
        look_in(rollout.parent()?.to_owned()).or_else(|| {
            let home = codex_home(rollout)?;
            let sessions = home.join("sessions");
            let likely = self.list_likely_days().map(|day| sessions.join(day));
            let every = list_children(&sessions)
                .flat_map(|year| list_children(&year))
                .flat_map(|month| list_children(&month));
            likely.chain([home.join(CODEX_ARCHIVE)]).chain(every).find_map(look_in)
        })
    }

    /// Rollouts are filed by local date, and a version 7 id starts with its time.
    fn list_likely_days(&self) -> impl Iterator<Item = String> {
        let digits: String = self.thread_id.chars().filter(|c| *c != '-').take(12).collect();
        let made = i64::from_str_radix(&digits, 16)
            .ok()
            .and_then(|ms| Timestamp::from_millisecond(ms).ok());
        [0, -24, 24].into_iter().filter_map(move |hours| {
            let day = made?.checked_add(SignedDuration::from_hours(hours)).ok()?;
            Some(day.strftime("%Y/%m/%d").to_string())
        })
    }
}

/// Returns the path to which Codex moves `rollout` when its thread is archived.
pub(crate) fn archived_rollout(rollout: &Path) -> Option<PathBuf> {
    Some(codex_home(rollout)?.join(CODEX_ARCHIVE).join(rollout.file_name()?))
}

/// Opening a FIFO would wait for a writer, so the kind is checked first.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("not a regular file"))
    }
}

fn codex_home(rollout: &Path) -> Option<&Path> {
    let mut directories = rollout.ancestors().take(5);
    directories
        .find(|directory| directory.ends_with("sessions") || directory.ends_with(CODEX_ARCHIVE))?
        .parent()
}

fn list_children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_plain_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

const CODEX_ARCHIVE: &str = "archived_sessions";
const MAX_GROK_GROUPS: usize = 2_048;
/// A header holds the base instructions, about 18 KB.
const HEADER_BYTES: u64 = 4 << 20;

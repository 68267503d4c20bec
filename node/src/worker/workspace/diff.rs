//! Pages of what a worker has changed. A cursor names the commit that it compares, so the pages of
//! one diff are consistent while the worker continues.

use std::sync::Arc;

use orca_protocol::cursor::{self, Cursor, Kind};
use orca_protocol::error::{Error, Result};
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::code::{Diff, DiffPage, FileChange, Oid};
use orca_transcript::Warnings;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, copy, sink};

use super::results::{MAX_LISTED_PATHS, ResultService};
use crate::git::{self, Git};
use crate::rpc::NodeRef;
use crate::worker::environment::EnvironmentCache;
use crate::worker::registry::Registry;
use crate::worker::signer::Signer;
use crate::worker::state::Worker;

pub struct DiffReader {
    pub registry: Arc<Registry>,
    pub environments: Arc<EnvironmentCache>,
    pub results: Arc<ResultService>,
    pub signer: Signer,
}

impl DiffReader {
    pub async fn read_diff(
        &self,
        caller: NodeRef,
        dispatch: DispatchId,
        request: Diff,
    ) -> Result<DiffPage> {
        let worker = self.registry.find_dispatch(caller, dispatch.clone()).await?.worker;
        let worktree = worker.require_worktree()?;
        let git = self.environments.find_git().await?;
        let mut page = DiffPage {
            dispatch_id: dispatch,
            patch: None,
            files: None,
            next_cursor: None,
            warnings: Vec::new(),
        };
        let position =
            match request.cursor.map(|text| Cursor::parse(&text, &page.dispatch_id)).transpose()? {
                Some(Cursor::Signed(signed)) if signed.kind() == Kind::Diff => {
                    self.signer.verify_cursor(&signed)?
                }
                Some(_) => return Err(cursor::invalid_error()),
                None => {
                    let snapshot = self.results.snapshot_current_worktree(&git, &worker).await?;
                    for path in snapshot.nested_repositories.iter().take(MAX_LISTED_PATHS) {
                        page.warnings
                            .push(format!("{path} is a repository of its own, and is not shown."));
                    }
                    for name in &snapshot.unmerged_refs {
                        page.warnings
                            .push(format!("The worker has work in {name}, which is not shown."));
                    }
                    DiffPosition { result: snapshot.result.work, is_stat: request.stat, offset: 0 }
                }
            };
        let git = git.in_git_dir(&worktree.git_dir);
        let base = &worktree.start.work;
        let max_bytes = if request.large { LARGE_PAGE_BYTES } else { PAGE_BYTES };
        let (consumed_count, has_more) = if position.is_stat {
            let (files, has_more) = read_file_changes(&git, base, &position, max_bytes).await?;
            (page.files.insert(files).len(), has_more)
        } else {
            let (bytes, has_more) = read_patch(&git, base, &position, max_bytes).await?;
            page.patch = Some(redact_patch(&worker, &bytes, &mut page.warnings));
            (bytes.len(), has_more)
        };
        let next = DiffPosition { offset: position.offset + consumed_count as u64, ..position };
        page.next_cursor =
            has_more.then(|| self.signer.sign_cursor(&page.dispatch_id, Kind::Diff, &next));
        Ok(page)
    }
}

/// The body of a cursor. The order of its fields must not change.
#[derive(Serialize, Deserialize)]
struct DiffPosition {
    result: Oid,
    is_stat: bool,
    /// In files if `is_stat`, and otherwise in bytes.
    offset: u64,
}

fn redact_patch(worker: &Worker, bytes: &[u8], warnings: &mut Vec<String>) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut notes = Warnings::default();
    let patch = worker.build_redactor().redact(&text, &mut notes).into_owned();
    warnings.extend(notes.to_messages());
    if text.lines().any(|line| line.starts_with("Binary files ")) {
        warnings.push("Binary files are only named; `orca pull` brings them.".to_owned());
    }
    if patch.as_bytes() != bytes {
        warnings.push("Some text is not shown as it is; `orca pull` brings it exactly.".to_owned());
    }
    patch
}

/// Returns the whole lines at `position` that fit in `max_bytes` as JSON, and whether more follow.
async fn read_patch(
    git: &Git,
    base: &Oid,
    position: &DiffPosition,
    max_bytes: usize,
) -> Result<(Vec<u8>, bool)> {
    let arguments = [
        "diff-tree",
        "--patch",
        "--find-renames",
        "--no-ext-diff",
        "--no-textconv",
        base.as_str(),
        position.result.as_str(),
    ];
    let mut child = git.spawn(&arguments)?;
    let mut output = child.stdout.take().expect("the output is piped");
    let mut bytes = Vec::new();
    let read = async {
        copy(&mut (&mut output).take(position.offset), &mut sink()).await?;
        (&mut output).take(max_bytes as u64 + 1).read_to_end(&mut bytes).await
    };
    if read.await.map_err(|error| Error::runtime("read from git", error))? <= max_bytes {
        git::wait_for_output(child, &arguments).await?;
    }
    let json_sizes = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().bytes().map(get_json_size).chain(chunk.invalid().iter().map(|_| 3))
    });
    let mut total_size = 0;
    let fitting_count = json_sizes
        .take_while(|size| {
            total_size += size;
            total_size <= max_bytes
        })
        .count();
    let has_more = fitting_count < bytes.len();
    if has_more {
        // A line that is longer than a page is cut between words, or at least between characters.
        let find_after_last = |separators: &[u8]| {
            bytes[..fitting_count]
                .iter()
                .rposition(|byte| separators.contains(byte))
                .map(|index| index + 1)
        };
        let end = find_after_last(b"\n")
            .or_else(|| find_after_last(b" ,;"))
            .or_else(|| (1..=fitting_count).rfind(|index| bytes[*index] & 0xC0 != 0x80));
        bytes.truncate(end.unwrap_or(fitting_count));
    }
    Ok((bytes, has_more))
}

fn get_json_size(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    }
}

/// Returns the files at `position` that fit in `max_bytes` as JSON, and whether more follow.
async fn read_file_changes(
    git: &Git,
    base: &Oid,
    position: &DiffPosition,
    max_bytes: usize,
) -> Result<(Vec<FileChange>, bool)> {
    let arguments = [
        "diff-tree",
        "-r",
        "-z",
        "--find-renames",
        "--raw",
        "--numstat",
        base.as_str(),
        position.result.as_str(),
    ];
    let files = parse_file_changes(&git.run(&arguments).await?);
    let file_count = files.len();
    let mut total_size = 0;
    let fits = |file: &FileChange| {
        total_size += serde_json::json!(file).to_string().len() + 1;
        total_size <= max_bytes
    };
    let page: Vec<_> = files.into_iter().skip(position.offset as usize).take_while(fits).collect();
    let has_more = position.offset as usize + page.len() < file_count;
    Ok((page, has_more))
}

/// `output` has `:MODES IDS STATUS` and the paths of each file, and then each file's counts.
fn parse_file_changes(output: &str) -> Vec<FileChange> {
    let mut fields = output.split('\0').peekable();
    let mut files = Vec::new();
    while let Some(change) = fields.next_if(|field| field.starts_with(':')) {
        let status = match change.rsplit(' ').next().and_then(|status| status.chars().next()) {
            Some('A') => "added",
            Some('D') => "deleted",
            Some('R') => "renamed",
            _ => "modified",
        };
        let old_path = (status == "renamed").then(|| fields.next().unwrap_or_default().to_owned());
        let path = fields.next().unwrap_or_default().to_owned();
        files.push(FileChange {
            path,
            status: status.to_owned(),
            old_path,
            additions: None,
            deletions: None,
        });
    }
    for file in &mut files {
        let mut counts =
            fields.next().unwrap_or_default().split('\t').map(|count| count.parse().ok());
        file.additions = counts.next().flatten();
        file.deletions = counts.next().flatten();
        if file.old_path.is_some() {
            // A rename's two paths follow its counts as fields of their own.
            fields.nth(1);
        }
    }
    files
}

/// Half of a page's limit, because a redaction's label can be longer than what it replaces.
const PAGE_BYTES: usize = 250 << 10;
const LARGE_PAGE_BYTES: usize = 1_900 << 10;

#[cfg(test)]
mod tests {
    use orca_protocol::cursor::CursorKey;

    use super::*;

    #[test]
    fn the_cursor_matches_the_released_version() {
        let position =
            DiffPosition { result: "a".repeat(40).try_into().unwrap(), is_stat: true, offset: 9 };
        assert_eq!(
            Signer::new(CursorKey([7; 32])).sign_cursor(
                &DispatchId::new([1; 6]),
                Kind::Diff,
                &position
            ),
            "owr1_AxBjdHhfMDEwMTAxMDEwMTAxKyhhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhAQnng4d61g3znRU4kTpitFU-6LSUFUkA"
        );
    }
}

//! The digest of a project's agent settings.
//!
//! These files can run commands outside every sandbox. Each agent protects its own from its model,
//! but not another agent's, so a lead could write them and then create a member that reads them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use orca_protocol::error::Result;
use orca_protocol::status::Agent;
use serde::Serialize;

use crate::agents::list_project_settings_files;
use crate::util::runtime::run_blocking;

/// Covers each file that an agent other than `lead_agent` reads when it starts in `directory`.
pub(super) async fn compute_digest(directory: String, lead_agent: Option<Agent>) -> Result<String> {
    run_blocking(move || hash_files(directory.as_ref(), lead_agent.as_ref())).await
}

/// Digests are stored, so the order and types of these fields must not change.
#[derive(Serialize)]
struct FileState {
    size: Option<u64>,
    is_readable: bool,
    content: Vec<u8>,
}

fn hash_files(directory: &Path, lead_agent: Option<&Agent>) -> String {
    let repository_depth = directory.ancestors().position(|path| path.join(".git").exists());
    let directories = directory.ancestors().take(repository_depth.unwrap_or(0) + 1);
    let files: Vec<FileState> = list_project_settings_files(lead_agent)
        .flat_map(|name| directories.clone().map(move |directory| directory.join(name)))
        .map(|path| read_file_state(&path))
        .collect();
    hex::encode(orca_protocol::digest::<16>(orca_protocol::codec::encode(&files)))
}

fn read_file_state(path: &Path) -> FileState {
    let mut content = Vec::new();
    // Opening a named pipe would block until it has a writer.
    let is_readable = path.is_file()
        && File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut content))
            .is_ok();
    let size = path.symlink_metadata().map(|metadata| metadata.len()).ok();
    FileState { size, is_readable, content }
}

const MAX_FILE_BYTES: u64 = 4 << 20;

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_digest_equals_the_released_one() {
        let root = tempfile::tempdir().unwrap();
        for name in [".git", ".claude", "src/.codex"] {
            fs::create_dir_all(root.path().join(name)).unwrap();
        }
        fs::write(root.path().join(".claude/settings.json"), "{}").unwrap();
        fs::write(root.path().join("src/.codex/config.toml"), "model = \"a\"").unwrap();
        for (lead_agent, expected) in [
            (Agent::Claude, "15d343b6cdb6dd04b596e27f36bd4672"),
            (Agent::Codex, "7809ba4a0ae08df620277c65efdd4294"),
            (Agent::Pi, "2bf17b6e8b3d264855b24184e3a1f159"),
        ] {
            assert_eq!(hash_files(&root.path().join("src"), Some(&lead_agent)), expected);
        }
    }
}

//! Runs the installed git, with hooks disabled, for all operations on repositories.

mod checkout;
mod omitted_work;
pub mod pack;
mod repository;
mod snapshot;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::methods::caller::Environment;
use orca_protocol::methods::code::Oid;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::platform::{self, get_variable};
pub use checkout::check_out;
pub use omitted_work::find_omitted_work;
pub use repository::Repository;
pub use snapshot::{Status, create_snapshot, read_status, write_tree_since};

#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    environment: Environment,
    directory: PathBuf,
}

impl Git {
    /// Finds git on the PATH of `environment`. `machine` names this machine in the error.
    pub fn find(mut environment: Environment, machine: &str) -> Result<Self> {
        let directory = std::env::temp_dir();
        let program = which::which_in("git", get_variable(&environment, "PATH"), &directory).map_err(|_| {
            Error::new(ErrorCode::GitUnavailable, format!("There is no git on {machine}."))
                .with_next_step("Install git there, or have the worker use a directory with --worktree path:DIR.")
        })?;
        environment.retain(|(name, _)| !is_repository_variable(name));
        environment.extend(ENVIRONMENT_OVERRIDES.map(|(name, value)| (name.into(), value.into())));
        Ok(Self { program, environment, directory })
    }

    pub fn in_directory(&self, directory: &Path) -> Self {
        Self { directory: directory.to_owned(), ..self.clone() }
    }

    /// Returns a `Git` that operates on `git_dir`, with no working tree.
    pub fn in_git_dir(&self, git_dir: &Path) -> Self {
        self.in_directory(git_dir).with_variable("GIT_DIR", git_dir)
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Returns the command's standard output, without trailing newlines.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let stdout = self.run_with_input(args, b"").await?;
        Ok(String::from_utf8_lossy(&stdout).trim_end_matches('\n').to_owned())
    }

    pub async fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut child = self.spawn(args)?;
        let (_, output) =
            tokio::join!(write_input(child.stdin.take(), input), wait_for_output(child, args));
        output
    }

    /// Runs a command that prints one object id, and returns that id.
    pub async fn run_for_oid(&self, args: &[&str]) -> Result<Oid> {
        self.run(args).await?.try_into().map_err(|cause| Error::runtime("understand git", cause))
    }

    /// Returns the object id of each of `revisions`, or `None` for one that does not exist.
    pub async fn resolve(&self, revisions: &[String]) -> Result<Vec<Option<Oid>>> {
        let input: String =
            revisions.iter().map(|revision| revision.replace(['\n', '\0'], " ") + "\n").collect();
        let found = self
            .run_with_input(&["cat-file", "--batch-check=%(objectname)"], input.as_bytes())
            .await?;
        Ok(String::from_utf8_lossy(&found)
            .lines()
            .map(|line| line.to_owned().try_into().ok())
            .collect())
    }

    pub async fn resolve_commit(&self, revision: &str) -> Result<Option<Oid>> {
        Ok(self.resolve(&[format!("{revision}^{{commit}}")]).await?.pop().flatten())
    }

    /// Runs lines such as `update REF NEW` in one transaction.
    pub async fn update_refs(&self, lines: &[String]) -> Result<()> {
        let input = lines.join("\n") + "\n";
        self.run_with_input(
            &["update-ref", "--no-deref", "-m", "orca", "--stdin"],
            input.as_bytes(),
        )
        .await
        .map(drop)
    }

    /// Validates `name` as a branch name, and returns its full ref.
    pub async fn check_branch(&self, name: &str) -> Result<String> {
        let full = format!("refs/heads/{name}");
        if !name.starts_with('-')
            && name != "HEAD"
            && self.run(&["check-ref-format", &full]).await.is_ok()
        {
            Ok(full)
        } else {
            Err(Error::invalid(format!("{name:?} cannot be a branch's name."))
                .with_next_step("Choose another."))
        }
    }

    pub fn spawn(&self, args: &[&str]) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(CONFIG_OVERRIDES.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.current_dir(&self.directory).env_clear().envs(self.environment.iter().cloned());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        platform::suppress_console_window(command.as_std_mut());
        command.spawn().map_err(|error| {
            Error::runtime(&format!("run git in {}", self.directory.display()), error)
        })
    }

    pub async fn commit(
        &self,
        tree: &Oid,
        parents: impl Iterator<Item = &Oid>,
        message: &str,
    ) -> Result<Oid> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree.as_str()];
        args.extend(parents.flat_map(|parent| ["-p", parent.as_str()]));
        self.run_for_oid(&args).await
    }
}

/// Waits for `child` and returns its standard output. On failure, the error quotes its standard
/// error.
pub async fn wait_for_output(child: Child, args: &[&str]) -> Result<Vec<u8>> {
    let output =
        child.wait_with_output().await.map_err(|error| Error::runtime("wait for git", error))?;
    let Output { status, stdout, stderr } = output;
    if status.success() {
        return Ok(stdout);
    }
    let output = String::from_utf8_lossy(&stderr[..stderr.len().min(MAX_STDERR_BYTES)]);
    let output = output.split_whitespace().collect::<Vec<_>>().join(" ");
    let step =
        if output.contains("No space left") { "Make room on that disk" } else { "Put that right" };
    Err(Error::new(ErrorCode::GitFailed, format!("git {} failed ({status}): {output}", args[0]))
        .with_next_step(format!("{step}, and run the command again.")))
}

/// Writes `input`, then closes `stdin`.
async fn write_input(
    stdin: Option<tokio::process::ChildStdin>,
    input: &[u8],
) -> std::io::Result<()> {
    stdin.ok_or(std::io::ErrorKind::BrokenPipe)?.write_all(input).await
}

/// Makes `label` valid as a component of a branch name or a path.
pub fn sanitize_label(label: &str) -> String {
    let is_safe = !label.contains("..") && !label.ends_with('.') && !label.ends_with(".lock");
    if is_safe { label.to_owned() } else { label.replace('.', "-") }
}

/// Returns true for the variables that select a repository. Git sets them for its hooks, which may
/// call Orca.
pub fn is_repository_variable(name: &OsStr) -> bool {
    let known = [
        "DIR",
        "WORK_TREE",
        "INDEX_FILE",
        "COMMON_DIR",
        "PREFIX",
        "NAMESPACE",
        "OBJECT_DIRECTORY",
        "ALTERNATE_OBJECT_DIRECTORIES",
        "QUARANTINE_PATH",
    ];
    name.to_str()
        .and_then(|name| name.strip_prefix("GIT_"))
        .is_some_and(|name| known.contains(&name))
}

const ENVIRONMENT_OVERRIDES: [(&str, &str); 9] = [
    ("LC_ALL", "C"),
    // Otherwise `git status` would write to the user's index.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_LITERAL_PATHSPECS", "0"),
    ("GIT_AUTHOR_NAME", "Orca"),
    ("GIT_AUTHOR_EMAIL", "orca@localhost"),
    ("GIT_COMMITTER_NAME", "Orca"),
    ("GIT_COMMITTER_EMAIL", "orca@localhost"),
];

const CONFIG_OVERRIDES: [&str; 8] = [
    "core.hooksPath=/dev/null",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.quotePath=false",
    "checkout.workers=0",
    // These bound git's own memory in a transfer.
    "core.bigFileThreshold=32m",
    "core.packedGitLimit=256m",
    "pack.windowMemory=64m",
];
const MAX_STDERR_BYTES: usize = 1_000;

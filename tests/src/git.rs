//! Repositories in a test environment, worked on with the installed git.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Node, Worker, expect_string};

/// A working tree, and the node of the user who has it.
pub struct Checkout<'a> {
    pub node: &'a Node,
    pub root: PathBuf,
}

impl<'a> Checkout<'a> {
    /// With no commit yet.
    pub fn empty(node: &'a Node, name: &str) -> Self {
        let checkout = Self::at(node, node.environment.root().join(name));
        fs::create_dir_all(&checkout.root).unwrap();
        checkout.git(&["init", "--quiet", "--initial-branch", "main"]);
        checkout
    }

    /// With one commit, of `a.txt`.
    pub fn new(node: &'a Node, name: &str) -> Self {
        let checkout = Self::empty(node, name);
        checkout.write("a.txt", "one\n");
        checkout.commit("first");
        checkout
    }

    pub fn at(node: &'a Node, root: impl Into<PathBuf>) -> Self {
        Self { node, root: root.into() }
    }

    /// The directory that `worker` runs in.
    pub fn of(node: &'a Node, worker: &Worker<'_>) -> Self {
        Self::at(node, expect_string(&worker.receipt["workspace"]))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
    }

    /// What git prints, trimmed.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let output = self.git_command(args).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub fn git_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        let settings = [
            "user.name=Test",
            "user.email=test@example.com",
            "protocol.file.allow=always",
            "core.quotePath=false",
        ];
        self.node
            .environment
            .configure_command(&mut command)
            .current_dir(&self.root)
            .env("GIT_OPTIONAL_LOCKS", "0");
        command.args(settings.iter().flat_map(|setting| ["-c", setting])).args(args);
        command
    }

    /// An `orca` command in this directory.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.node.command(args);
        command.current_dir(&self.root);
        command
    }

    pub fn run_json(&self, args: &[&str]) -> Value {
        serde_json::from_slice(
            &self.command(&[&["--json"], args].concat()).output().unwrap().stdout,
        )
        .unwrap()
    }

    #[track_caller]
    pub fn expect_ok(&self, args: &[&str]) -> Value {
        let mut reply = self.run_json(args);
        assert_eq!(reply["ok"], true, "{args:?}: {reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub fn expect_error(&self, code: &str, args: &[&str]) -> String {
        let reply = self.run_json(args);
        assert_eq!(reply["error"]["code"], code, "{args:?}: {reply}");
        expect_string(&reply["error"]["message"])
    }

    /// Starts an idle agent on `on` from here.
    #[track_caller]
    pub fn start(&self, on: &Node, flags: &[&str]) -> Worker<'a> {
        let args =
            ["start", "--on", &on.name, "--agent", "pi", "--timeout-ms", "60000", "SAY ready"];
        let worker =
            Worker::new(self.node, self.expect_ok(&[&args, flags].concat())).expect_ready();
        worker.wait_for_condition("idle");
        worker
    }

    /// Returns the user-visible state: files, index, HEAD and branch.
    pub fn snapshot_state(&self) -> (Files, Vec<u8>, String) {
        let index = fs::read(self.root.join(self.git(&["rev-parse", "--git-path", "index"])))
            .unwrap_or_default();
        (self.read_files(), index, self.git(&["status", "--porcelain=v2", "--branch"]))
    }

    /// Each file's path, with its contents after a mark for a link or an executable.
    pub fn read_files(&self) -> Files {
        let (mut files, mut directories) = (Vec::new(), vec![self.root.clone()]);
        while let Some(directory) = directories.pop() {
            for entry in
                fs::read_dir(directory).unwrap().flatten().filter(|it| it.file_name() != ".git")
            {
                match entry.file_type().unwrap().is_dir() {
                    true => directories.push(entry.path()),
                    false => files.push((
                        entry.path().strip_prefix(&self.root).unwrap().to_owned(),
                        read_with_file_type(&entry.path()),
                    )),
                }
            }
        }
        files.sort();
        files
    }
}

pub type Files = Vec<(PathBuf, Vec<u8>)>;

fn read_with_file_type(path: &Path) -> Vec<u8> {
    if let Ok(target) = fs::read_link(path) {
        return format!("link {}", target.display()).into_bytes();
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o100 != 0 {
        return [b"executable ".to_vec(), fs::read(path).unwrap()].concat();
    }
    fs::read(path).unwrap()
}

/// Returns `length` incompressible bytes.
pub fn generate_random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

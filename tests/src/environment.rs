//! A scratch home, a work directory and a PATH with agents on it.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use tempfile::TempDir;

use crate::node::Node;
use crate::real_agents::RealAgents;

pub struct TestEnvironment {
    // Dropped before the directory that it uses.
    real: Option<RealAgents>,
    root: PathBuf,
    _directory: TempDir,
}

impl TestEnvironment {
    /// With the fake agent as every agent, unless `scripts/test-agents` has provided the real ones.
    pub fn new() -> Arc<Self> {
        Self::in_directory(
            tempfile::Builder::new().prefix("orca-test-").tempdir().unwrap(),
            &orca(),
        )
    }

    /// Creates the environment in the empty directory `directory`, with `binary` as `orca` on PATH.
    pub fn in_directory(directory: TempDir, binary: &Path) -> Arc<Self> {
        let root = if cfg!(unix) {
            directory.path().canonicalize().unwrap()
        } else {
            directory.path().to_owned()
        };
        for name in ["home", "work", "bin", "tmp"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let real = RealAgents::prepare(&root);
        // For a background node's workers and for Codex's commands: /etc/profile resets PATH.
        let agents = real.iter().map(|real| format!("'{}':", real.program_directory().display()));
        let profile =
            format!("PATH='{}':{}$PATH\n", root.join("bin").display(), agents.collect::<String>());
        fs::write(root.join("home/.profile"), profile).unwrap();
        let names: &[&str] = if real.is_some() {
            &["fake-agent"]
        } else {
            &["fake-agent", "codex", "claude", "pi", "openclaude", "grok"]
        };
        for name in names {
            install(
                &get_binary_path("fake-agent"),
                &root.join("bin").join(format!("{name}{EXE_SUFFIX}")),
            );
        }
        install(binary, &root.join("bin").join(format!("orca{EXE_SUFFIX}")));
        Arc::new(Self { real, root, _directory: directory })
    }

    /// A running node that listens on loopback.
    pub fn start_node(self: &Arc<Self>, name: &str) -> Node {
        let node = Node::new(self, name);
        node.serve(&[]);
        node
    }

    /// Two joined nodes, `home` and `box`.
    pub fn start_pair(self: &Arc<Self>) -> (Node, Node) {
        let (home, other) = (self.start_node("home"), self.start_node("box"));
        home.join(&other);
        (home, other)
    }

    pub fn has_real_agents(&self) -> bool {
        self.real.is_some()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where a program of that name is on this environment's PATH.
    pub fn program_path(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(format!("{name}{EXE_SUFFIX}"))
    }

    /// Puts a shell script on this environment's PATH, in place of any program of that name.
    #[cfg(unix)]
    pub fn install_script(&self, name: &str, body: &str) {
        // Written by a child: a file that this process had open for writing could be busy.
        let write = "rm -f \"$1\" && printf '#!/bin/sh\\n%s\\n' \"$2\" > \"$1\" && chmod +x \"$1\"";
        assert!(
            Command::new("sh")
                .args(["-c", write, "sh"])
                .arg(self.program_path(name))
                .arg(body)
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn work_directory(&self) -> PathBuf {
        self.root.join("work")
    }

    /// Sets the variables and working directory of `command`. It inherits none of the host's.
    pub fn configure_command<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let system: Vec<PathBuf> = match env::var_os("SystemRoot") {
            Some(windows) => vec![Path::new(&windows).join("System32")],
            None => ["/usr/bin", "/bin", "/usr/sbin"].map(PathBuf::from).into(),
        };
        let agents = self.real.as_ref().map(RealAgents::program_directory);
        let path: OsString =
            env::join_paths([self.root.join("bin")].into_iter().chain(agents).chain(system))
                .unwrap();
        let needed = env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy().to_uppercase();
            name.starts_with("WINE")
                || ["SYSTEMROOT", "COMSPEC", "PATHEXT", "CROSS_WINE"].contains(&name.as_str())
        });
        command
            .env_clear()
            .envs(needed)
            .current_dir(self.work_directory())
            .env("PATH", path)
            .env("SHELL", "/bin/sh")
            .env("LANG", "C.UTF-8");
        command.env("HOME", self.home()).env("USERPROFILE", self.home());
        command.envs(["TMPDIR", "TMP"].map(|name| (name, self.root.join("tmp"))));
        command.envs(self.real.iter().flat_map(RealAgents::environment))
    }

    /// Every transcript that an agent has written here.
    pub fn list_transcripts(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let stores = [
            ".codex/sessions",
            ".claude/projects",
            ".openclaude/projects",
            ".pi/agent/sessions",
            ".grok/sessions",
            "elsewhere",
        ];
        let mut directories: Vec<PathBuf> =
            stores.iter().map(|store| self.home().join(store)).collect();
        while let Some(directory) = directories.pop() {
            for path in
                fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
            {
                match path.extension() {
                    _ if path.is_dir() => directories.push(path),
                    Some(extension) if extension == "jsonl" => found.push(path),
                    _ => {}
                }
            }
        }
        found
    }

    /// Waits for a transcript that contains `substring`, and returns its path.
    pub fn wait_for_transcript(&self, substring: &str) -> PathBuf {
        let holds = |path: &PathBuf| {
            fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(substring))
        };
        crate::wait_for_value("a transcript contains the substring", || {
            self.list_transcripts().into_iter().find(holds)
        })
    }
}

/// Returns the path of one of this package's binaries. Cargo passes it to a test. A binary of this
/// package (`bench`, `demo`, `matrix`) gets no such variable, and is installed beside the others.
pub fn get_binary_path(name: &str) -> PathBuf {
    let path = env::var_os(format!("CARGO_BIN_EXE_{name}")).map_or_else(
        || env::current_exe().unwrap().with_file_name(format!("{name}{EXE_SUFFIX}")),
        PathBuf::from,
    );
    assert!(path.is_file(), "{} is not built", path.display());
    path
}

/// The binary under test: this build's, unless `ORCA_TEST_BINARY` names another.
pub fn orca() -> PathBuf {
    env::var_os("ORCA_TEST_BINARY")
        .map_or_else(|| get_binary_path("orca-under-test"), PathBuf::from)
}

fn install(program: &Path, name: &Path) {
    #[cfg(unix)]
    std::os::unix::fs::symlink(program, name).unwrap();
    #[cfg(windows)]
    fs::hard_link(program, name).or_else(|_| fs::copy(program, name).map(drop)).unwrap();
}

//! A command in a tmux of its own, which shows its exit code afterwards.

use std::path::PathBuf;
use std::process::Command;

use crate::{Node, wait_for_value};

pub struct Tmux {
    socket: PathBuf,
}

impl Tmux {
    pub fn open(node: &Node, command: &Command, columns: u16, rows: u16) -> Self {
        let tmux =
            Self { socket: node.environment.root().join(format!("tmux-{}", fastrand::u16(..))) };
        let mut server = tmux.command(&[
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            &columns.to_string(),
            "-y",
            &rows.to_string(),
        ]);
        server
            .args(["sh", "-c", "\"$@\"; echo exit $?; read -r _", "sh"])
            .arg(command.get_program())
            .args(command.get_args());
        server
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        assert!(
            server
                .current_dir(command.get_current_dir().unwrap())
                .status()
                .expect("tmux is installed")
                .success()
        );
        tmux
    }

    /// Each is a key's name, or else text.
    pub fn send_keys(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn paste(&self, text: &str) {
        self.run(&["set-buffer", text, ";", "paste-buffer", "-p"]);
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    pub fn format(&self, format: &str) -> String {
        self.run(&["display-message", "-p", format]).trim().to_owned()
    }

    /// Waits for a row that has all of `args`, and returns the screen.
    #[track_caller]
    pub fn wait_for_row(&self, args: &[&str]) -> String {
        let has_row = |screen: &String| {
            screen.lines().any(|row| args.iter().all(|substring| row.contains(substring)))
        };
        wait_for_value(&format!("a row shows {args:?}"), || Some(self.screen()).filter(has_row))
    }

    pub fn run(&self, args: &[&str]) -> String {
        String::from_utf8_lossy(&self.command(args).output().unwrap().stdout).into_owned()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.arg("-u").arg("-S").arg(&self.socket).args(args);
        command
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("tmux showed:\n{}", self.screen());
        }
        self.run(&["kill-server"]);
    }
}

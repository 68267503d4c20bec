//! The baseline: a warm ssh connection to a private sshd on loopback, and tmux behind it.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use orca_tests::wait_until;

pub struct Ssh {
    directory: PathBuf,
    /// The master connection, then the server.
    processes: Vec<Child>,
}

impl Ssh {
    /// Starts tmux with `screen` printed in its one pane.
    pub fn start(directory: &Path, screen: &str) -> Self {
        let mut ssh = Self { directory: directory.to_owned(), processes: Vec::new() };
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        for key in ["host", "user"] {
            run(Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(directory.join(key)));
        }
        let at = directory.display();
        // An empty home, so that the user's own shell profile does not count against ssh.
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nPidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv HOME={at}\n"
        );
        let client = format!(
            "Host peer\nHostName 127.0.0.1\nPort {port}\nIdentityFile {at}/user\nIdentitiesOnly yes\nUserKnownHostsFile /dev/null\nStrictHostKeyChecking no\nControlPath {at}/control\nLogLevel ERROR\n"
        );
        for (name, contents) in
            [("sshd_config", server.as_str()), ("ssh_config", &client), ("screen", screen)]
        {
            fs::write(directory.join(name), contents).unwrap();
        }
        ssh.processes.push(
            Command::new("/usr/sbin/sshd")
                .args(["-D", "-f"])
                .arg(directory.join("sshd_config"))
                .spawn()
                .unwrap(),
        );
        wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        ssh.processes.insert(0, ssh.command(&["-M", "-N", "peer"]).spawn().unwrap());
        wait_until("the master connection is up", || directory.join("control").exists());
        run(&mut ssh
            .tmux(&format!("-f /dev/null new-session -d -x 120 -y 40 'cat {at}/screen; cat'")));
        ssh
    }

    pub fn tmux(&self, arguments: &str) -> Command {
        self.command(&["peer", &format!("tmux -S {}/tmux {arguments}", self.directory.display())])
    }

    pub fn run(&self, line: &str) -> Command {
        self.command(&["peer", line])
    }

    /// Returns the client's shell command line.
    pub fn program(&self) -> String {
        format!("/usr/bin/ssh -F {}/ssh_config", self.directory.display())
    }

    pub fn attach(&self) -> Command {
        self.command(&["-t", "peer", &format!("tmux -S {}/tmux attach", self.directory.display())])
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("/usr/bin/ssh");
        command
            .arg("-F")
            .arg(self.directory.join("ssh_config"))
            .args(arguments)
            .stdin(Stdio::null());
        command
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        let _ = Command::new("tmux")
            .arg("-S")
            .arg(self.directory.join("tmux"))
            .arg("kill-server")
            .output();
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

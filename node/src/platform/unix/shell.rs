//! The user's shell: its command lines and its login environment.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use orca_protocol::frame::Frame;
use orca_protocol::methods::caller::Environment;
use portable_pty::CommandBuilder;

use super::spawn_detached;
use crate::platform::HELPER_VERB;

/// Returns the arguments that run `line` in the user's shell.
pub fn build_shell_command(line: &str, shell: Option<&OsStr>, _orca: &Path) -> Vec<OsString> {
    let shell = shell.filter(|shell| Path::new(shell).is_file()).unwrap_or("/bin/sh".as_ref());
    vec![shell.to_owned(), "-c".into(), line.into()]
}

/// Quotes `path` for the shell command with which an agent runs a hook.
pub fn quote_hook_path(path: &Path) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| io::Error::other("a path is not valid UTF-8"))?;
    Ok(shlex::try_quote(text).map_err(io::Error::other)?.into_owned())
}

/// Returns the arguments that start the program at `path`.
pub fn build_program_command(path: PathBuf, _search: &OsStr) -> io::Result<Vec<OsString>> {
    // The PTY library cannot report that a script's interpreter is missing; its child aborts.
    let mut head = Vec::new();
    let _unreadable =
        File::open(&path).and_then(|file| file.take(SCRIPT_HEAD_BYTES).read_to_end(&mut head));
    let words = head
        .strip_prefix(b"#!")
        .and_then(|rest| rest.split(|byte| *byte == b'\n').next())
        .unwrap_or_default();
    match words
        .split(|byte| b" \t".contains(byte))
        .find(|word| !word.is_empty())
        .map(OsStr::from_bytes)
    {
        Some(interpreter) if !Path::new(interpreter).exists() => Err(io::Error::other(format!(
            "{} needs {interpreter:?}, which is not there",
            path.display()
        ))),
        _ => Ok(vec![path.into()]),
    }
}

/// Creates the symlink `orca` to `program` in `directory`. Returns the path that agents should run,
/// which stays valid if an upgrade moves the program.
pub fn link_program(program: &Path, directory: &Path) -> io::Result<PathBuf> {
    let link = directory.join("orca");
    if !link.read_link().is_ok_and(|target| target == program) {
        let new = tempfile::Builder::new().make_in(directory, |new| symlink(program, new))?;
        new.persist(&link).map_err(|failure| failure.error)?;
    }
    Ok(link)
}

/// Returns the user's id in the form that the service manager expects.
pub fn get_account_id() -> io::Result<String> {
    Ok(user_id().to_string())
}

pub(super) fn user_id() -> u32 {
    // SAFETY: geteuid takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// Returns the minimal environment of a login shell before its profile runs.
pub fn get_background_environment() -> Environment {
    let is_login_variable = |name: &str| {
        name.starts_with("LC_")
            || matches!(
                name,
                "HOME"
                    | "USER"
                    | "LOGNAME"
                    | "SHELL"
                    | "LANG"
                    | "TZ"
                    | "TMPDIR"
                    | "XDG_RUNTIME_DIR"
            )
    };
    let kept = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_login_variable));
    kept.chain([("PATH".into(), "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin".into())]).collect()
}

/// Returns the environment of a new terminal window. The shell is also interactive, because version
/// managers such as nvm set PATH only then.
pub fn read_login_environment(orca: &Path) -> io::Result<Environment> {
    let mut shell = Command::new(CommandBuilder::new_default_prog().get_shell());
    shell.args(["-l", "-i", "-c", &format!("exec {} {HELPER_VERB}", quote_hook_path(orca)?)]);
    shell
        .env_clear()
        .envs(get_background_environment())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let output = spawn_detached(&mut shell)?.stdout.ok_or(io::ErrorKind::BrokenPipe)?;
    let (send, receive) = mpsc::channel();
    thread::spawn(move || send.send(read_environment(io::BufReader::new(output))));
    receive
        .recv_timeout(LOGIN_TIMEOUT)
        .map_err(|_| io::Error::other("the login shell did not finish in time"))?
}

/// Skips the profile's output up to `ENVIRONMENT_MARKER`. Does not wait for end of file, because a
/// daemon that the profile started may hold the pipe open.
fn read_environment(mut output: impl Read) -> io::Result<Environment> {
    let mut recent = [0; ENVIRONMENT_MARKER.len()];
    while recent != *ENVIRONMENT_MARKER {
        recent.rotate_left(1);
        output.read_exact(&mut recent[ENVIRONMENT_MARKER.len() - 1..])?;
    }
    Frame::read(&mut output)?.and_then(|frame| frame.result()).map_err(io::Error::other)
}

/// Prints this process's environment for [`read_login_environment`].
pub fn helper_main(_arguments: &[OsString]) -> ExitCode {
    let environment: Environment =
        env::vars_os().filter(|(name, _)| name.as_bytes() != b"_").collect();
    let printed = io::stdout()
        .write_all(&[ENVIRONMENT_MARKER, Frame::reply(&Ok(environment)).as_bytes()].concat());
    if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Linux refuses a single argument of 128 KiB.
pub const ARGUMENT_BYTES: usize = 120 * 1024;
const SCRIPT_HEAD_BYTES: u64 = 512;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
const ENVIRONMENT_MARKER: &[u8; 18] = b"\0orca-environment\0";

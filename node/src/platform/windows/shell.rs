//! cmd.exe, npm's shims and the user's environment.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};
use std::{env, fs, io, ptr};

use orca_protocol::methods::caller::Environment;
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::Console::{CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Environment::{CreateEnvironmentBlock, DestroyEnvironmentBlock};

use super::security::process_token;
use super::{check_result, slice_until_nul, to_wide};
use crate::platform::HELPER_VERB;
use crate::platform::npm_shim::Shim;

/// Returns the arguments that run `line` in cmd.exe. The PTY library's quoting is incompatible with
/// cmd.exe, so this binary forwards the line.
pub fn build_shell_command(line: &str, _shell: Option<&OsStr>, orca: &Path) -> Vec<OsString> {
    vec![orca.into(), HELPER_VERB.into(), line.into()]
}

/// Runs its argument in cmd.exe, for [`build_shell_command`].
pub fn helper_main(arguments: &[OsString]) -> ExitCode {
    unsafe extern "system" fn ignore_ctrl_c(event: u32) -> windows_sys::core::BOOL {
        (event == CTRL_C_EVENT).into()
    }
    // SAFETY: the handler is a plain function that touches nothing.
    unsafe { SetConsoleCtrlHandler(Some(ignore_ctrl_c), 1) };
    let mut line = OsString::from("/d /s /c \"");
    line.extend(arguments.iter().map(OsString::as_os_str).chain(["\"".as_ref()]));
    let status =
        Command::new(env::var_os("ComSpec").unwrap_or("cmd.exe".into())).raw_arg(line).status();
    process::exit(status.ok().and_then(|status| status.code()).unwrap_or(1))
}

/// Quotes `path` for the shell command with which an agent runs a hook.
///
/// That shell may be cmd.exe, PowerShell or Git Bash, which share no quoting for a program's name.
/// A path with forward slashes and no spaces needs none, so the 8.3 form is used where it helps.
pub fn quote_hook_path(path: &Path) -> io::Result<String> {
    let plain = |path: &Path| {
        let text = path.to_str()?.replace('\\', "/");
        text.chars().all(|c| c.is_alphanumeric() || "/:._-~".contains(c)).then_some(text)
    };
    let short = || plain(&short_name(path.parent()?)?.join(path.file_name()?));
    Ok(plain(path)
        .or_else(short)
        .unwrap_or_else(|| format!("\"{}\"", path.to_string_lossy().replace('\\', "/"))))
}

fn short_name(path: &Path) -> Option<PathBuf> {
    let mut short = [0; 1024];
    // SAFETY: the path is NUL-terminated, and the length given is that of `short`.
    let length = unsafe {
        GetShortPathNameW(to_wide(path).as_ptr(), short.as_mut_ptr(), short.len() as u32)
    } as usize;
    (1..short.len()).contains(&length).then(|| OsString::from_wide(&short[..length]).into())
}

/// Returns the arguments that start the program at `path`, bypassing npm's batch file.
pub fn build_program_command(path: PathBuf, search: &OsStr) -> io::Result<Vec<OsString>> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe")) {
        return Ok(vec![path.into()]);
    }
    let script = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
    let shim = Shim::parse(&script)
        .ok_or_else(|| io::Error::other("it is a script, but not one of npm's shims"))?;
    let target = path.with_file_name(shim.target).into_os_string();
    if !shim.needs_node {
        return Ok(vec![target]);
    }
    let beside = Some(path.with_file_name("node.exe")).filter(|node| node.is_file());
    let node = beside.or_else(|| which::which_in_global("node.exe", Some(search)).ok()?.next());
    Ok(vec![node.ok_or_else(|| io::Error::other("node.exe is not on PATH"))?.into(), target])
}

/// Returns `program` unchanged: a symlink needs privileges, and a hard link would keep the old
/// binary after an upgrade. A pane finds the program in its install directory.
pub fn link_program(program: &Path, _directory: &Path) -> io::Result<PathBuf> {
    Ok(program.to_owned())
}

/// Returns the user's environment as the registry defines it.
pub fn get_background_environment() -> Environment {
    read_login_environment(Path::new("")).unwrap_or_else(|_| env::vars_os().collect())
}

/// Returns the environment of a new terminal window.
pub fn read_login_environment(_orca: &Path) -> io::Result<Environment> {
    let token = process_token()?;
    let mut environment = Environment::new();
    let mut block = ptr::null_mut();
    // SAFETY: on success `block` is a list of NUL-terminated strings that ends with an empty one. It
    // is copied before it is destroyed.
    unsafe {
        check_result(CreateEnvironmentBlock(&raw mut block, token.as_raw_handle(), 0))?;
        let mut next = block.cast::<u16>().cast_const();
        while let entry @ [_, rest @ ..] = slice_until_nul(next) {
            // A name may itself start with `=`.
            if let Some(at) = rest.iter().position(|unit| *unit == u16::from(b'=')) {
                environment.push((
                    OsString::from_wide(&entry[..=at]),
                    OsString::from_wide(&rest[at + 1..]),
                ));
            }
            next = next.add(entry.len() + 1);
        }
        DestroyEnvironmentBlock(block);
    }
    Ok(environment)
}

/// A command line holds 32,767 characters, hooks included, and quoting can double a prompt.
pub const ARGUMENT_BYTES: usize = 12 * 1024;

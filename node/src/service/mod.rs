//! The node as a per-user service that the OS starts at login.

mod launchd;
mod logon_task;
mod systemd;

use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use orca_protocol::error::{Error, ErrorCode, Result};

use crate::config::paths::Layout;
use crate::platform;
use crate::util::fs::write_atomically;

/// A service definition, and the service manager's commands for it.
#[derive(Debug)]
pub struct Service {
    pub manager: &'static str,
    pub name: String,
    pub file: PathBuf,
    contents: Vec<u8>,
    /// The last step starts or restarts the service.
    install_steps: Vec<Step>,
    uninstall_steps: Vec<Step>,
    query_step: Step,
    /// `None` if the service manager launches the node but does not supervise it.
    start_step: Option<Step>,
}

/// The inputs of a service definition.
struct ServiceParameters {
    /// Unique for each `ORCA_HOME`.
    name: String,
    program: String,
    home: String,
}

#[derive(Debug)]
struct Step {
    args: Vec<String>,
    on_failure: OnFailure,
}

#[derive(Debug)]
enum OnFailure {
    Fatal,
    Ignored,
    /// Produces a warning that ends with this explanation.
    Warning(&'static str),
}

impl Service {
    pub fn for_layout(layout: &Layout) -> Result<Self> {
        let describe = || -> io::Result<Self> {
            let text = |path: PathBuf| {
                path.into_os_string()
                    .into_string()
                    .map_err(|_| io::Error::other("a path is not valid UTF-8"))
            };
            let directory = |found: Option<PathBuf>| {
                found.ok_or(io::Error::other("there is no home directory"))
            };
            let home = text(layout.root().components().collect())?;
            // GNOME's screen reader has a unit called orca, and Windows task names are shared by
            // all users.
            let name = if layout.is_default() && !cfg!(windows) {
                "orca-mesh".to_owned()
            } else {
                format!("orca-mesh-{:.8}", blake3::hash(home.as_bytes()).to_hex())
            };
            let parameters =
                ServiceParameters { name, program: text(platform::get_executable_path()?)?, home };
            Ok(match std::env::consts::OS {
                "windows" => logon_task::build_service(parameters, &platform::get_account_id()?),
                "macos" => launchd::build_service(
                    parameters,
                    &directory(dirs::home_dir())?,
                    &platform::get_account_id()?,
                ),
                _ => systemd::build_service(parameters, &directory(dirs::config_dir())?),
            })
        };
        describe().map_err(|error| Error::runtime("describe the service", error))
    }

    /// Returns warnings for the user. A failed first install is rolled back.
    pub fn install(&self) -> Result<Vec<String>> {
        let was_installed = self.file.exists();
        fs::create_dir_all(self.file.parent().unwrap_or(&self.file))
            .and_then(|()| write_atomically(&self.file, &self.contents))
            .map_err(|error| Error::runtime(&format!("write {}", self.file.display()), error))?;
        let installed = self.run_steps(&self.install_steps);
        if installed.is_err() && !was_installed {
            let _ = self.uninstall();
        }
        installed
    }

    pub fn uninstall(&self) -> Result<()> {
        self.run_steps(&self.uninstall_steps)?;
        fs::remove_file(&self.file)
            .map_err(|error| Error::runtime(&format!("remove {}", self.file.display()), error))
    }

    pub fn is_registered(&self) -> bool {
        self.file.exists() && self.query_step.run().is_ok()
    }

    pub fn supervises(&self) -> bool {
        self.start_step.is_some()
    }

    /// Returns true if the service manager accepted the start.
    pub fn start(&self) -> bool {
        self.file.exists() && self.start_step.as_ref().is_some_and(|step| step.run().is_ok())
    }

    fn run_steps(&self, steps: &[Step]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for step in steps {
            match (step.run(), &step.on_failure) {
                (Ok(()), _) | (_, OnFailure::Ignored) => {}
                (Err(cause), OnFailure::Warning(explanation)) => warnings.push(format!("{cause}. {explanation}")),
                (Err(_), OnFailure::Fatal) => step.retry_after_delay().map_err(|cause| {
                    Error::new(ErrorCode::RuntimeError, format!("{cause}."))
                        .with_next_step(format!("Run this in a login session with {}. Without a service, any command starts the node.", self.manager))
                })?,
            }
        }
        Ok(warnings)
    }
}

impl Step {
    fn new(failure: OnFailure, args: &[&str]) -> Self {
        Self { args: args.iter().map(|word| (*word).to_owned()).collect(), on_failure: failure }
    }

    fn run(&self) -> Result<(), String> {
        // Use a file, not a pipe, which a child of the service manager could hold open.
        let run_command = || {
            let mut errors = tempfile::tempfile()?;
            let mut command = Command::new(&self.args[0]);
            command.args(&self.args[1..]).stdin(Stdio::null()).stdout(Stdio::null());
            let (status, mut stderr) = (command.stderr(errors.try_clone()?).status()?, Vec::new());
            errors.rewind().and_then(|()| errors.read_to_end(&mut stderr))?;
            io::Result::Ok(
                (!status.success()).then(|| String::from_utf8_lossy(&stderr).into_owned()),
            )
        };
        let Some(cause) = run_command().unwrap_or_else(|error| Some(error.to_string())) else {
            return Ok(());
        };
        Err(format!("`{}` failed: {}", self.args.join(" "), cause.trim().trim_end_matches('.')))
    }

    /// launchd refuses a service until the previous one of that name has exited.
    fn retry_after_delay(&self) -> Result<(), String> {
        thread::sleep(RETRY_DELAY);
        self.run()
    }
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

const RETRY_DELAY: Duration = Duration::from_secs(1);

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn awkward_paths_stay_whole_in_each_definition() {
        let parameters = |program: &str, home: &str| ServiceParameters {
            name: "orca-mesh".into(),
            program: program.into(),
            home: home.into(),
        };
        let unix = || parameters("/opt/my tools/orca", "/home/家/a \"100%\" $b & <c>");
        let services = [
            systemd::build_service(unix(), "/config".as_ref()),
            launchd::build_service(unix(), "/user".as_ref(), "501"),
            logon_task::build_service(
                parameters(r"C:\My Tools\orca.exe", r"C:\家 & co"),
                "S-1-5-21-7",
            ),
        ];
        let rendered = services.map(|service| {
            let contents = String::from_utf8(service.contents.clone()).unwrap_or_else(|_| {
                let units =
                    service.contents.chunks(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]]));
                String::from_utf16(&units.skip(1).collect::<Vec<_>>()).unwrap()
            });
            let steps = service
                .install_steps
                .iter()
                .chain(&service.uninstall_steps)
                .map(|step| format!("$ {}\n", step.args.join(" ")));
            format!("# {}\n{contents}{}", service.file.display(), steps.collect::<String>())
        });
        insta::assert_snapshot!(rendered.join("\n"));
    }
}

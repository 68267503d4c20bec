//! A systemd user unit.

use std::path::Path;

use super::{OnFailure, Service, ServiceParameters, Step};

pub(super) fn build_service(
    ServiceParameters { name, program, home }: ServiceParameters,
    config: &Path,
) -> Service {
    let name = format!("{name}.service");
    // Variables are expanded in the arguments, but not in the program's path.
    let (program, home) = (quote_argument(&program), quote_argument(&home).replace('$', "$$"));
    let contents = format!(
        "[Unit]
Description=Orca node

[Service]
ExecStart={program} service run {home}
Restart=on-failure
RestartSec=1
# Panes outlive the node, and the node outlives an agent that runs out of memory.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=default.target
"
    );
    let systemctl =
        |failure, args: &[&str]| Step::new(failure, &[&["systemctl", "--user"], args].concat());
    Service {
        manager: "systemd",
        file: config.join("systemd/user").join(&name),
        contents: contents.into_bytes(),
        install_steps: vec![
            systemctl(OnFailure::Fatal, &["daemon-reload"]),
            systemctl(OnFailure::Fatal, &["enable", &name]),
            Step::new(
                OnFailure::Warning(LINGER_WARNING),
                &["loginctl", "--no-ask-password", "enable-linger"],
            ),
            systemctl(OnFailure::Ignored, &["reset-failed", &name]),
            systemctl(OnFailure::Fatal, &["restart", &name]),
        ],
        uninstall_steps: vec![systemctl(OnFailure::Ignored, &["disable", "--now", &name])],
        query_step: systemctl(OnFailure::Ignored, &["is-enabled", &name]),
        start_step: Some(systemctl(OnFailure::Ignored, &["start", &name])),
        name,
    }
}

/// Quotes `text` for a unit file. systemd accepts JSON's escapes.
fn quote_argument(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('%', "%%")
}

const LINGER_WARNING: &str = "Until `sudo loginctl enable-linger $USER` is run, the node and its workers end when you log out.";

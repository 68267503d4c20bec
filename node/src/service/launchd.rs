//! A launchd agent.

use std::path::Path;

use super::{OnFailure, Service, ServiceParameters, Step, escape_xml};

pub(super) fn build_service(
    ServiceParameters { name, program, home }: ServiceParameters,
    user_home: &Path,
    user: &str,
) -> Service {
    let (program, home) = (escape_xml(&program), escape_xml(&home));
    // launchd throttles CPU and disk I/O for every `ProcessType` except `Interactive`.
    let contents = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array><string>{program}</string><string>service</string><string>run</string><string>{home}</string></array>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    );
    let file = user_home.join("Library/LaunchAgents").join(format!("{name}.plist"));
    let (domain, target) = (format!("gui/{user}"), format!("gui/{user}/{name}"));
    let launchctl = |failure, verb| Step::new(failure, &["launchctl", verb, &target]);
    Service {
        manager: "launchd",
        contents: contents.into_bytes(),
        install_steps: vec![
            launchctl(OnFailure::Ignored, "bootout"),
            launchctl(OnFailure::Ignored, "enable"),
            Step::new(
                OnFailure::Fatal,
                &["launchctl", "bootstrap", &domain, &file.to_string_lossy()],
            ),
        ],
        uninstall_steps: vec![launchctl(OnFailure::Ignored, "bootout")],
        query_step: launchctl(OnFailure::Ignored, "print"),
        start_step: Some(launchctl(OnFailure::Ignored, "kickstart")),
        file,
        name,
    }
}

//! A Windows scheduled task that runs at logon. It launches the node and exits, so that no console
//! window stays open and ending the task cannot affect a pane.

use std::path::Path;

use super::{OnFailure, Service, ServiceParameters, Step, escape_xml};

pub(super) fn build_service(
    ServiceParameters { name, program, home }: ServiceParameters,
    account: &str,
) -> Service {
    let file = Path::new(&home).join("logon-task.xml");
    let (program, home, account) = (escape_xml(&program), escape_xml(&home), escape_xml(account));
    // By default a task does not run on battery, has a low priority, and is ended after three days.
    let contents = format!(
        r#"<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><LogonTrigger><UserId>{account}</UserId></LogonTrigger></Triggers>
  <Principals><Principal id="Author"><UserId>{account}</UserId><LogonType>InteractiveToken</LogonType></Principal></Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author"><Exec><Command>"{program}"</Command><Arguments>service run "{home}"</Arguments></Exec></Actions>
</Task>
"#
    );
    let schtasks = |failure, args: &[&str]| {
        Step::new(failure, &[&["schtasks"], args, &["/tn", &name]].concat())
    };
    Service {
        manager: "Task Scheduler",
        contents: format!("\u{feff}{contents}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        install_steps: vec![
            schtasks(OnFailure::Fatal, &["/create", "/f", "/xml", &file.to_string_lossy()]),
            schtasks(OnFailure::Fatal, &["/run"]),
        ],
        uninstall_steps: vec![schtasks(OnFailure::Ignored, &["/delete", "/f"])],
        query_step: schtasks(OnFailure::Ignored, &["/query"]),
        start_step: None,
        file,
        name,
    }
}

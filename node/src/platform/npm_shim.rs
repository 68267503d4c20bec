//! Reads the `.cmd` files that npm installs on Windows, so that a prompt never passes through
//! cmd.exe. It is compiled everywhere so that its tests run everywhere.
#![cfg_attr(not(windows), allow(dead_code))]

/// What a shim runs.
#[derive(Debug, PartialEq)]
pub struct Shim<'a> {
    /// Relative to the shim's directory.
    pub target: &'a str,
    /// The target is a script for Node.js rather than a program.
    pub needs_node: bool,
}

impl<'a> Shim<'a> {
    pub fn parse(script: &'a str) -> Option<Self> {
        let call = script.lines().rfind(|line| line.trim_end().ends_with("%*"))?;
        let quoted = call.rsplit('"').nth(1)?;
        let target =
            ["%dp0%", "%~dp0"].iter().find_map(|directory| quoted.strip_prefix(directory))?;
        let needs_node = !target.to_ascii_lowercase().ends_with(".exe");
        (!needs_node || script.contains("node"))
            .then(|| Self { target: target.trim_start_matches('\\'), needs_node })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_run_with_node() {
        let script = "@ECHO off\r\nSET \"_prog=node\"\r\nendLocal & \"%_prog%\"  \"%dp0%\\node_modules\\a b\\cli.js\" %*\r\n";
        assert_eq!(
            Shim::parse(script),
            Some(Shim { target: r"node_modules\a b\cli.js", needs_node: true })
        );
    }

    #[test]
    fn a_program_is_run_directly() {
        let script = "@ECHO off\r\n\"%~dp0\\bin\\claude.exe\"   %*\r\n";
        assert_eq!(
            Shim::parse(script),
            Some(Shim { target: r"bin\claude.exe", needs_node: false })
        );
    }

    #[test]
    fn any_other_batch_file_is_not_a_shim() {
        assert_eq!(Shim::parse("@echo off\r\npython agent.py %*\r\n"), None);
    }
}

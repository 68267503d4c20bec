//! The name that this program was invoked by. GNOME's screen reader is also `orca`, so some users
//! install it under another name, which suggested commands must then use.

use std::fmt;
use std::path::Path;

pub struct ProgramName;

pub const ORCA: ProgramName = ProgramName;

impl fmt::Display for ProgramName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = std::env::args_os().next().unwrap_or_default();
        let name = Path::new(&program).file_name().and_then(|name| name.to_str());
        formatter.write_str(name.map_or("orca", |name| name.trim_end_matches(".exe")))
    }
}

/// Returns the program's name, followed by `--environment NODE` if requests are forwarded.
pub fn format_invocation() -> String {
    crate::client::get_forward_target()
        .map_or(ORCA.to_string(), |node| format!("{ORCA} --environment {node}"))
}

/// Substitutes the program's name in the commands that `text` suggests.
pub fn replace_program_name(text: &str) -> String {
    text.replace("`orca ", &format!("`{ORCA} "))
}

//! Standard output and error, in text or JSON.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::process::ExitCode;

use orca_protocol::error::Error;
use serde::Serialize;

use super::name::replace_program_name;

pub type Outcome = Result<(), Failure>;

pub enum Failure {
    Error(Error),
    /// The result was printed, and the command exits with this non-zero code.
    Exit(u8),
    /// The reader of standard output has closed it.
    PipeClosed,
}

impl Failure {
    pub const UNSATISFIED: Self = Self::Exit(1);
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Error(Error::runtime("write the output", error)),
        }
    }
}

pub struct Output {
    pub json: bool,
    pub colour: bool,
    pub out: BufWriter<Stdout>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let is_allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|value| value != "dumb");
        let colour = !json
            && is_allowed
            && io::stdout().is_terminal()
            && anstyle_query::windows::enable_ansi_colors().unwrap_or(true);
        Self { json, colour, out: BufWriter::with_capacity(64 * 1024, io::stdout()) }
    }

    /// Prints `result` under `--json`. Otherwise prints `text`, with control characters escaped.
    pub fn print_result(
        &mut self,
        result: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Outcome {
        if self.json {
            return self.print_json(result);
        }
        writeln!(self.out, "{}", escape_control_characters(&text()))?;
        Ok(self.out.flush()?)
    }

    pub fn print_json(&mut self, result: &impl Serialize) -> Outcome {
        self.write_json_envelope(b"{\"ok\":true,\"result\":", result)
    }

    /// Reports an error without ending the command.
    pub fn print_error(&mut self, error: &Error) -> Outcome {
        let mut error = Error { message: replace_program_name(&error.message), ..error.clone() };
        error.data.next_steps.iter_mut().for_each(|step| *step = replace_program_name(step));
        if self.json {
            return self.write_json_envelope(b"{\"ok\":false,\"error\":", &error);
        }
        let steps: String =
            error.data.next_steps.iter().map(|step| format!("\nNext step: {step}")).collect();
        self.print_note(&format!("error: {} ({}){steps}", error.message, error.code))
    }

    /// Prints a line for the user on standard error.
    pub fn print_note(&mut self, text: &str) -> Outcome {
        self.out.flush()?;
        Ok(writeln!(io::stderr(), "{}", escape_control_characters(text))?)
    }

    pub fn finish(mut self, outcome: Outcome) -> ExitCode {
        match outcome.and_then(|()| Ok(self.out.flush()?)) {
            Ok(()) | Err(Failure::PipeClosed) => return ExitCode::SUCCESS,
            Err(Failure::Error(error)) => _ = self.print_error(&error),
            Err(Failure::Exit(code)) => return ExitCode::from(code),
        }
        ExitCode::FAILURE
    }

    fn write_json_envelope(&mut self, opening: &[u8], value: &impl Serialize) -> Outcome {
        self.out.write_all(opening)?;
        serde_json::to_writer(&mut self.out, value).map_err(io::Error::from)?;
        self.out.write_all(b"}\n")?;
        Ok(self.out.flush()?)
    }
}

/// Replaces control and bidirectional characters with visible ones, so that a worker's text cannot
/// control the terminal.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let visible = |c: char| match c {
        // Unicode has a picture for each ASCII control character.
        '\0'..' ' if is_unsafe(c) => {
            char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
        _ if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    Cow::Owned(text.replace("\r\n", "\n").chars().map(visible).collect())
}

pub fn format_size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// Formats the time since `time`, in milliseconds since the epoch, in its largest unit.
pub fn format_age(time: i64) -> String {
    match (jiff::Timestamp::now().as_millisecond() - time).max(0) / 1_000 {
        0 => "now".to_owned(),
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3_600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3_600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

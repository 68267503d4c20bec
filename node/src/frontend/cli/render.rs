//! Renders pages and messages as text.

use std::borrow::Cow;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use orca_protocol::error::Error;
use orca_protocol::message::{Block, Message, Role};
use orca_protocol::page::{Content, Page};
use orca_protocol::status::AgentState;
use serde_json::Value;

use super::output::{Outcome, Output, escape_control_characters};

/// Prints the page's source and the worker's status.
pub fn print_heading(page: &Page, output: &mut Output) -> Outcome {
    let source = match (&page.content, &page.fallback_reason) {
        (Content::Transcript(transcript), _) if page.segments > 1 => {
            format!(
                "transcript ({}, segment {} of {})",
                transcript.provider, transcript.segment, page.segments
            )
        }
        (Content::Transcript(transcript), _) => format!("transcript ({})", transcript.provider),
        (Content::Terminal(_), Some(reason)) => {
            format!("terminal, because {} ({reason})", reason.explanation())
        }
        (Content::Terminal(_), None) => "terminal".to_owned(),
    };
    let status = &page.status;
    let agent = match (&status.agent, &status.activity) {
        (AgentState::Unknown | AgentState::Exited, _) => String::new(),
        (agent, None) => format!(", {agent}"),
        (agent, Some(activity)) => format!(", {agent}: {activity}"),
    };
    write_line(output, DIM, &format!("Source: {source}\nWorker: {}{agent}\n", status.worker))
}

pub fn print_content(page: &Page, output: &mut Output) -> Outcome {
    let warn = |output: &mut Output| {
        page.warnings
            .iter()
            .try_for_each(|warning| write_line(output, WARNING, &format!("Warning: {warning}")))
    };
    // Print the warning about dropped output before the lines that follow the gap.
    let after_gap = matches!(&page.content, Content::Terminal(terminal) if terminal.truncated);
    if after_gap {
        warn(output)?;
    }
    match &page.content {
        Content::Terminal(terminal) => {
            terminal.tail.iter().try_for_each(|text| write_line(output, Style::new(), text))?
        }
        Content::Transcript(transcript) => {
            let messages = transcript.messages.parse().map_err(|_| {
                Error::runtime("show the page as text", "its messages come from a newer Orca")
                    .with_next_step("Read it with --json.")
            })?;
            let mut printer = Printer::new();
            messages.iter().try_for_each(|message| printer.print(message, output))?;
        }
    }
    if !after_gap {
        warn(output)?;
    }
    Ok(output.out.flush()?)
}

pub fn print_cursors(page: &Page, output: &mut Output) -> Outcome {
    match &page.content {
        Content::Transcript(transcript) => {
            transcript.older_cursor.iter().try_for_each(|cursor| {
                write_line(output, DIM, &format!("Older: --cursor {cursor}"))
            })?;
        }
        Content::Terminal(_) => writeln!(output.out)?,
    }
    write_line(output, DIM, &format!("Next: --cursor {}", page.cursor))
}

pub struct Printer {
    zone: TimeZone,
    today: Date,
}

impl Printer {
    pub fn new() -> Self {
        let zone = TimeZone::system();
        Self { today: zone.to_datetime(Timestamp::now()).date(), zone }
    }

    pub fn print(&mut self, message: &Message, output: &mut Output) -> Outcome {
        write_styled(output, role_style(message), &format!("[{}]", message.role))?;
        let time = message.timestamp.and_then(|time| Timestamp::from_millisecond(time).ok());
        let time = time.map(|time| self.zone.to_datetime(time)).map(|time| {
            if time.date() == self.today {
                time.strftime(" %H:%M:%S").to_string()
            } else {
                time.strftime(" %Y-%m-%d %H:%M:%S").to_string()
            }
        });
        write_line(output, DIM, &time.unwrap_or_default())?;
        format_blocks(message).try_for_each(|(style, text)| write_line(output, style, &text))?;
        Ok(writeln!(output.out)?)
    }
}

pub fn role_style(message: &Message) -> Style {
    match message.role {
        Role::User => AnsiColor::Green.on_default().bold(),
        Role::Assistant => AnsiColor::Cyan.on_default().bold(),
        Role::System => WARNING,
        _ => DIM,
    }
}

pub fn format_blocks(message: &Message) -> impl Iterator<Item = (Style, Cow<'_, str>)> {
    let body = if role_style(message) == DIM { DIM } else { Style::new() };
    let blocks = message.blocks.iter().map(move |block| match block {
        Block::Text { text } => (body, text.trim_end().into()),
        Block::ToolCall { name, input, .. } => (
            AnsiColor::Magenta.on_default(),
            format!("[tool {name}] {}", format_tool_input(input)).into(),
        ),
        Block::ToolResult { output, is_error: false, .. } => {
            (DIM, format!("[tool result] {}", output.trim_end()).into())
        }
        Block::ToolResult { output, .. } => (
            AnsiColor::Red.on_default(),
            format!("[tool result error] {}", output.trim_end()).into(),
        ),
        Block::ImageRef { url: Some(url) } => (DIM, format!("[image] {url}").into()),
        Block::ImageRef { url: None } => (DIM, "[image omitted]".into()),
        Block::Unknown => (DIM, "[a kind of block from a newer Orca; --json shows it]".into()),
    });
    blocks.chain(message.clipped.then(|| (DIM, format!("[clipped: {}]", message.id).into())))
}

/// Formats a single one-line argument as plain text, and anything else as JSON.
fn format_tool_input(input: &Value) -> String {
    let single = match input {
        Value::Object(fields) if fields.len() == 1 => fields.values().next(),
        _ => Some(input),
    };
    single
        .and_then(Value::as_str)
        .filter(|text| !text.contains('\n'))
        .map_or_else(|| input.to_string(), str::to_owned)
}

fn write_line(output: &mut Output, style: Style, text: &str) -> Outcome {
    write_styled(output, style, text)?;
    Ok(writeln!(output.out)?)
}

fn write_styled(output: &mut Output, style: Style, text: &str) -> Outcome {
    let style = if output.colour { style } else { Style::new() };
    Ok(write!(output.out, "{style}{}{style:#}", escape_control_characters(text))?)
}

pub const DIM: Style = Style::new().dimmed();
const WARNING: Style = AnsiColor::Yellow.on_default();

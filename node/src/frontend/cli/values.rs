//! Parsers for command-line values: long texts, lists and names from a set.

use std::ffi::OsStr;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::builder::{PossibleValue, PossibleValuesParser, StringValueParser, TypedValueParser};
use clap::{Arg, Command};
use orca_protocol::error::{Error, Result};
use orca_protocol::limits::TEXT_BYTES;
use orca_protocol::mail::check_size;
use orca_protocol::status::Agent;

/// Returns the contents of `file` if it is given, and otherwise `given`.
pub fn read_text(given: Option<String>, file: Option<PathBuf>) -> Result<String> {
    Ok(file.as_deref().map(read_text_file).transpose()?.or(given).unwrap_or_default())
}

/// Returns `given`, or reads standard input if it is absent or `-`.
pub fn read_text_or_stdin(given: Option<String>) -> Result<String> {
    match given {
        None if io::stdin().is_terminal() => Err(Error::invalid("There is no text.")
            .with_next_step("Give it as an argument, or on standard input.")),
        Some(text) if text != "-" => Ok(text),
        _ => read_text_file("-".as_ref()),
    }
}

/// Accepts one of `names`, and lists them in the help.
pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: for<'a> From<&'a str> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).map(|name| T::from(&name))
}

/// Accepts any agent name, since another node may be newer. Help and completions list the known
/// ones.
#[derive(Clone)]
pub struct AgentName;

impl TypedValueParser for AgentName {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        word: &OsStr,
    ) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, argument, word)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Agent::NAMES.iter().map(PossibleValue::new)))
    }
}

/// A JSON array of strings, or comma-separated values.
#[derive(Clone, Default)]
pub struct List(pub Vec<String>);

impl std::str::FromStr for List {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim_start().starts_with('[') {
            return serde_json::from_str(text).map(Self);
        }
        Ok(Self(
            text.split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(str::to_owned)
                .collect(),
        ))
    }
}

/// Reads the text of `path`. `-` is standard input.
fn read_text_file(path: &Path) -> Result<String> {
    let (name, source): (_, io::Result<Box<dyn Read>>) = if path == "-" {
        ("standard input".to_owned(), Ok(Box::new(io::stdin())))
    } else {
        (path.display().to_string(), fs::File::open(path).map(|file| Box::new(file) as _))
    };
    let to_error = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("The text in {name} cannot be read: {cause}."))
            .with_next_step("Pass UTF-8 text.")
    };
    let mut bytes = Vec::new();
    // Allow for a byte order mark, and a carriage return on every line.
    let max_bytes = 2 * TEXT_BYTES + 3;
    source
        .and_then(|reader| reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| to_error(&error))?;
    let check_length = |bytes| check_size(&format!("The text in {name}"), bytes, TEXT_BYTES);
    check_length(if bytes.len() > max_bytes { bytes.len() } else { 0 })?;
    let text = String::from_utf8(bytes).map_err(|error| to_error(&error))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    check_length(text.len()).map(|()| text)
}

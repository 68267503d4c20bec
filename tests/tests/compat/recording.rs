//! Commands with the replies that the release gave, and their comparison with another build's.

use std::thread;
use std::time::{Duration, Instant};

use orca_tests::DEADLINE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fixture::Fixture;

#[derive(Clone, Serialize, Deserialize)]
pub struct Recording {
    pub node: String,
    /// The working directory, relative to the fixture's root.
    pub directory: String,
    pub args: Vec<String>,
    /// The `--json` output. [`VARIABLE`] replaces each value that differs between restorations.
    pub reply: Value,
}

impl Recording {
    /// Runs a command and records its reply.
    pub fn record(fixture: &Fixture, node: &str, directory: &str, args: &[&str]) -> Self {
        let mut recording = Self {
            node: node.to_owned(),
            directory: directory.to_owned(),
            args: args.iter().map(|arg| (*arg).to_owned()).collect(),
            reply: Value::Null,
        };
        recording.reply = recording.run_command(fixture);
        recording
    }

    pub fn run_command(&self, fixture: &Fixture) -> Value {
        let node = fixture.get_node(&self.node);
        let mut command = node.command(&["--json"]);
        command.args(&self.args).current_dir(node.environment.root().join(&self.directory));
        let output = command.output().unwrap();
        let mut reply = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{:?}: {output:?}", self.args));
        normalize_reply(&mut reply);
        if let Some(message) = reply.pointer_mut("/error/message") {
            *message = json!(VARIABLE);
        }
        reply
    }

    /// Runs the command, and describes each recorded value that its reply lacks.
    pub fn find_differences(&self, fixture: &Fixture) -> Vec<String> {
        let mut differences = Vec::new();
        let path = format!("{}: orca {}: ", self.node, self.args.join(" "));
        compare_values(&path, &self.reply, &self.run_command(fixture), &mut differences);
        differences
    }
}

/// Asserts that each command gives its recorded reply now.
#[track_caller]
pub fn assert_replies(fixture: &Fixture, recordings: &[Recording]) {
    let differences: Vec<_> =
        recordings.iter().flat_map(|recording| recording.find_differences(fixture)).collect();
    assert!(differences.is_empty(), "replies have changed:\n{}", differences.join("\n"));
}

/// Waits until each command has given its recorded reply, as pending work completes.
#[track_caller]
pub fn wait_for_replies(fixture: &Fixture, recordings: &[Recording]) {
    let deadline = Instant::now() + DEADLINE;
    for recording in recordings {
        while !recording.find_differences(fixture).is_empty() {
            if Instant::now() > deadline {
                return assert_replies(fixture, recordings);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Replaces each value in `recorded` that is different in `repeated` with [`VARIABLE`].
pub fn mask_variable_values(recorded: &mut Value, repeated: &Value) {
    match (recorded, repeated) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter_mut().for_each(|(key, value)| mask_variable_values(value, &repeated[key]));
            for (time_field, field) in POSITION_FIELDS {
                if fields.get(time_field).is_some_and(|time| time == VARIABLE) {
                    fields.entry(field).and_modify(|value| *value = json!(VARIABLE));
                }
            }
        }
        (Value::Array(items), Value::Array(repeated_items)) => {
            assert_eq!(items.len(), repeated_items.len(), "{items:?} became {repeated}");
            for (item, repeated_item) in items.iter_mut().zip(repeated_items) {
                mask_variable_values(item, repeated_item);
            }
        }
        (recorded, _) if recorded != repeated => *recorded = json!(VARIABLE),
        _ => {}
    }
}

/// `actual` may have fields that `expected` lacks.
fn compare_values(path: &str, expected: &Value, actual: &Value, differences: &mut Vec<String>) {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(actual_fields)) => {
            for (key, value) in fields {
                let path = format!("{path}.{key}");
                match actual_fields.get(key) {
                    Some(actual) => compare_values(&path, value, actual, differences),
                    None => differences.push(format!("{path} is missing from {actual}")),
                }
            }
        }
        (Value::Array(items), Value::Array(actual_items)) if items.len() == actual_items.len() => {
            for (index, (item, actual)) in items.iter().zip(actual_items).enumerate() {
                compare_values(&format!("{path}[{index}]"), item, actual, differences);
            }
        }
        _ if expected == actual || expected == VARIABLE => {}
        _ => differences.push(format!("{path} is {actual}, expected {expected}")),
    }
}

/// Replaces long strings with their digests, and masks the values that are not stored state.
fn normalize_reply(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                if UNSTORED_FIELDS.contains(&key.as_str()) {
                    *value = json!(VARIABLE);
                }
                normalize_reply(value);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize_reply),
        Value::String(text) if text.len() > MAX_STRING_BYTES => {
            *text = format!("<{} bytes, BLAKE3 {}>", text.len(), blake3::hash(text.as_bytes()));
        }
        _ => {}
    }
}

/// Matches any value.
const VARIABLE: &str = "<variable>";
/// Measurements, the build's version and advice, which may all change.
const UNSTORED_FIELDS: [&str; 4] = ["roundTripMs", "lastContact", "version", "nextSteps"];
/// Pairs of a time field and a position field. An item whose time varies was created after the
/// restoration, so its position is not stored state: mail has no fixed order across Runs, and a
/// message's id depends on the length of the fake agent's records.
const POSITION_FIELDS: [(&str, &str); 2] = [("createdAt", "sequence"), ("timestamp", "id")];
const MAX_STRING_BYTES: usize = 4096;

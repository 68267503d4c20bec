//! JSON values that are parsed lazily, when a decoder needs them.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// An optional field of any JSON type. An unexpected type never fails the record.
#[derive(Clone, Copy, Default)]
pub(super) struct Field<'a>(Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub(super) fn is_present(self) -> bool {
        self.0.is_some()
    }

    pub(super) fn is_true(self) -> bool {
        self.json() == "true"
    }

    /// Returns the string without unescaping it, for names such as a record's type. Empty for other
    /// JSON types.
    pub(super) fn as_raw_str(self) -> &'a str {
        self.quoted().unwrap_or_default()
    }

    pub(super) fn starts_with(self, prefix: &str) -> bool {
        self.as_raw_str().starts_with(prefix)
    }

    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        let quoted = self.quoted()?;
        match memchr::memchr(b'\\', quoted.as_bytes()) {
            None => Some(Cow::Borrowed(quoted)),
            Some(_) => self.parse().map(Cow::Owned),
        }
    }

    pub(super) fn string(self) -> Option<String> {
        self.text().map(Cow::into_owned)
    }

    pub(super) fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    /// Returns the value, or its JSON text if it is nested too deeply to parse.
    pub(super) fn value(self) -> Value {
        match self.0 {
            None => Value::Null,
            Some(_) => self.parse().unwrap_or_else(|| Value::String(self.json().to_owned())),
        }
    }

    /// Like [`Self::value`], for tool arguments that may be JSON inside a string.
    pub(super) fn arguments(self) -> Value {
        match self.value() {
            Value::String(text) => parse_object(&text).unwrap_or(Value::String(text)),
            value => value,
        }
    }

    /// Returns milliseconds since the epoch, from a date or from a number of seconds or
    /// milliseconds.
    pub(super) fn timestamp_ms(self) -> Option<i64> {
        match self.quoted() {
            Some(date) => date.parse().ok().map(jiff::Timestamp::as_millisecond),
            None => self
                .parse()
                .map(|number: f64| if number > 1e12 { number } else { number * 1e3 } as i64),
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    pub(super) fn json(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    fn quoted(self) -> Option<&'a str> {
        self.json().strip_prefix('"')?.strip_suffix('"')
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Option::deserialize(input).map(Self)
    }
}

/// Parses a JSON object. serde would also fill a struct from an array.
pub(super) fn parse_object<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    if json.starts_with('{') {
        serde_json::from_str(json)
    } else {
        Err(serde_json::Error::custom("not an object"))
    }
}

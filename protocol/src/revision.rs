//! Protocol revisions, and the wrappers that add a field or a variant to a released type.
//!
//! The binary encoding is positional, so both ends must agree on which fields a message has. Each
//! addition names the revision that introduced it, and is left out of a frame of an older revision.
//! JSON ignores revisions: a wrapper is transparent there, and a missing field is its default.
//!
//! | Wrapper | Use | Encoding for an older revision |
//! |---|---|---|
//! | [`Advisory`] | A field that a receiver can do without | The field is dropped |
//! | [`Since`] | A field that changes what a request does | Fails unless the field is its default |
//! | [`VariantSince`] | The payload of a variant appended to an enum | Fails |

use std::cell::Cell;
use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, ErrorCode};

/// A version of the set of fields and variants. Commit 4d33f96 speaks revision 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u8);

impl Revision {
    pub const INITIAL: Self = Self(0);
    /// The newest revision of this build. The first addition after a release increments it.
    pub const CURRENT: Self = Self(1);
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A value holds something that the receiver's revision cannot represent.
#[derive(Clone, Debug, PartialEq)]
pub struct Unsupported {
    /// A method's name, or the path and type of a value, such as `options.budget: Budget`.
    pub name: String,
}

impl Unsupported {
    /// `receiver` starts a sentence, such as `The node box`.
    pub fn into_error(self, receiver: &str) -> Error {
        let message = format!(
            "{receiver} runs an Orca that does not support `{}`. Nothing was changed.",
            self.name
        );
        Error::new(ErrorCode::CapabilityUnsupported, message).with_next_step(
            "Upgrade Orca there and restart it; `orca mesh list` shows each node's version.",
        )
    }
}

macro_rules! versioned_wrapper {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name<const REVISION: u8, T>(pub T);

        impl<const REVISION: u8, T> From<T> for $name<REVISION, T> {
            fn from(value: T) -> Self {
                Self(value)
            }
        }

        impl<const REVISION: u8, T> Deref for $name<REVISION, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<const REVISION: u8, T> DerefMut for $name<REVISION, T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.0
            }
        }
    };
}

versioned_wrapper! {
    /// A field added in `REVISION` that an older receiver does not get, such as a status detail.
    /// From an older sender it is `T::default()`, which must therefore mean "not known".
    Advisory
}

versioned_wrapper! {
    /// A field added in `REVISION` that a receiver must not ignore, such as a limit on a start.
    /// `T::default()` must mean what the message meant without the field.
    Since
}

versioned_wrapper! {
    /// The payload of an enum variant added in `REVISION`. The variant goes last in its enum.
    VariantSince
}

impl<const REVISION: u8, T: Serialize + Default + PartialEq> Serialize for Advisory<REVISION, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let omission = if self.0 == T::default() { Omission::Lossless } else { Omission::Lossy };
        serialize_versioned::<REVISION, _>(&self.0, omission, serializer)
    }
}

impl<const REVISION: u8, T: Serialize + Default + PartialEq> Serialize for Since<REVISION, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let omission = if self.0 == T::default() { Omission::Lossless } else { Omission::Refused };
        serialize_versioned::<REVISION, _>(&self.0, omission, serializer)
    }
}

impl<const REVISION: u8, T: Serialize> Serialize for VariantSince<REVISION, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_versioned::<REVISION, _>(&self.0, Omission::Refused, serializer)
    }
}

impl<'de, const REVISION: u8, T: Deserialize<'de> + Default> Deserialize<'de>
    for Advisory<REVISION, T>
{
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        deserialize_field(Revision(REVISION), input).map(Self)
    }
}

impl<'de, const REVISION: u8, T: Deserialize<'de> + Default> Deserialize<'de>
    for Since<REVISION, T>
{
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        deserialize_field(Revision(REVISION), input).map(Self)
    }
}

impl<'de, const REVISION: u8, T: Deserialize<'de>> Deserialize<'de> for VariantSince<REVISION, T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        T::deserialize(input).map(Self)
    }
}

/// Returns the innermost type of a name such as `ByDispatchId<input::Release>`.
pub fn get_short_type_name(name: &str) -> &str {
    name.rsplit([':', '<']).next().unwrap_or(name).trim_end_matches('>')
}

/// What an encoding left out.
#[derive(Clone, Copy)]
pub(crate) struct Omissions {
    /// The lowest revision that would have kept every value that was visited.
    pub lossless_revision: Revision,
    /// A [`Since`] field or a [`VariantSince`] variant was among them.
    pub has_refused_value: bool,
}

/// Runs `operation`, an encoding or a decoding, at `revision`.
pub(crate) fn with_revision<T>(
    revision: Revision,
    operation: impl FnOnce() -> T,
) -> (T, Omissions) {
    with_context(Context::new(revision), operation)
}

/// Names the first part of `value` that `revision` cannot represent.
pub(crate) fn find_unsupported<T: Serialize>(revision: Revision, value: &T) -> Unsupported {
    let context = Context { is_searching: true, ..Context::new(revision) };
    let mut serializer = serde_json::Serializer::new(std::io::sink());
    let (result, _) =
        with_context(context, || serde_path_to_error::serialize(value, &mut serializer));
    let describe =
        |error: serde_path_to_error::Error<_>| format!("{}: {}", error.path(), error.inner());
    Unsupported { name: result.err().map(describe).unwrap_or_default() }
}

/// The effect of leaving a value out of a frame.
#[derive(Clone, Copy, PartialEq)]
enum Omission {
    Lossless,
    Lossy,
    Refused,
}

/// Serde passes no context to `Serialize` and `Deserialize`, so the wrappers read this from a
/// thread-local. Encoding and decoding never yield, so no other task can see it.
#[derive(Clone, Copy)]
struct Context {
    revision: Revision,
    omissions: Omissions,
    /// Fail at the first refused value, in any format, so that its path can be reported.
    is_searching: bool,
}

impl Context {
    const fn new(revision: Revision) -> Self {
        let omissions = Omissions { lossless_revision: revision, has_refused_value: false };
        Self { revision, omissions, is_searching: false }
    }
}

fn with_context<T>(context: Context, operation: impl FnOnce() -> T) -> (T, Omissions) {
    let outer = CONTEXT.replace(context);
    let value = operation();
    (value, CONTEXT.replace(outer).omissions)
}

fn serialize_versioned<const REVISION: u8, S: Serializer>(
    value: &impl Serialize,
    omission: Omission,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    const { assert!(REVISION <= Revision::CURRENT.0, "increment Revision::CURRENT") };
    let mut context = CONTEXT.get();
    let is_too_new = Revision(REVISION) > context.revision;
    if is_too_new && context.is_searching && omission == Omission::Refused {
        return Err(S::Error::custom(get_short_type_name(std::any::type_name_of_val(value))));
    }
    if !is_too_new || serializer.is_human_readable() {
        return value.serialize(serializer);
    }
    if omission != Omission::Lossless {
        let omissions = &mut context.omissions;
        omissions.lossless_revision = omissions.lossless_revision.max(Revision(REVISION));
        omissions.has_refused_value |= omission == Omission::Refused;
        CONTEXT.set(context);
    }
    // A unit takes no bytes.
    serializer.serialize_unit()
}

fn deserialize_field<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    added_in: Revision,
    input: D,
) -> Result<T, D::Error> {
    if input.is_human_readable() {
        // Serde gives `None` for a missing field.
        Option::deserialize(input).map(Option::unwrap_or_default)
    } else if added_in > CONTEXT.get().revision {
        Ok(T::default())
    } else {
        T::deserialize(input)
    }
}

thread_local! {
    static CONTEXT: Cell<Context> = const { Cell::new(Context::new(Revision::CURRENT)) };
}

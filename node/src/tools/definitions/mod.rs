//! The parameter and output types of the tools.
//!
//! Field names and serialized values are released and must not change. The doc comments of
//! parameter types are part of the schemas that models read.

mod creation;
mod lead_queries;
mod mail;
mod members;
mod messages;
mod team;
mod values;

pub use creation::*;
pub use lead_queries::*;
pub use mail::*;
pub use members::*;
pub use messages::*;
pub use team::*;
pub use values::{AgentName, SessionState, SessionStatus};

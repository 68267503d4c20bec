//! Teams at the Run home: the rules of each team tool, whichever front end calls it.
//!
//! [`TeamService`] identifies the caller and passes a parsed call to the service that handles it.
//! `transactions`, `reports` and `start_role` are functions that run inside a store transaction.

mod access;
mod context;
mod control;
mod creation;
mod digests;
mod directory;
mod lead_queries;
mod leads;
mod lifecycle;
mod messages;
mod overview;
mod project_digest;
mod reports;
mod results;
mod service;
mod session;
mod settings;
mod start_role;
#[cfg(test)]
mod tests;
mod transactions;
mod transcript;

pub(super) use reports::{forward_report, handle_lead_event};
pub(super) use service::{TeamDependencies, TeamService};
pub(super) use start_role::StartRole;

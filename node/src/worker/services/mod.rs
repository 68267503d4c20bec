//! The services behind the role's requests. None has state of its own.

mod health;
mod inputs;
mod lifecycle;
mod mail;
mod prune;
mod status;
mod terminals;

pub use health::HealthService;
pub use inputs::InputService;
#[cfg(test)]
pub use inputs::check_editable;
pub use lifecycle::LifecycleService;
pub use mail::MailService;
pub use prune::Pruner;
pub use status::StatusService;
pub use terminals::TerminalService;

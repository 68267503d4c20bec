//! Helpers that know nothing of Orca's domain.

pub mod clock;
pub mod fs;
pub mod random;
pub mod runtime;

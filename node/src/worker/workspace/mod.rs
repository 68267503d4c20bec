//! Where workers work: directories, mirrors of peers' repositories, worktrees and their results.

mod checkout;
mod diff;
mod mirrors;
mod repositories;
mod results;
mod worktrees;

pub use checkout::is_checked_out;
pub use diff::DiffReader;
pub use mirrors::MirrorManager;
pub use repositories::{RepositoryCatalog, resolve_directory};
pub use results::ResultService;
pub use worktrees::WorktreeManager;

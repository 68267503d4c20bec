//! Moves code to a worker's node, and its result back.

mod pull;
mod push;

use std::path::Path;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::caller::Caller;

use crate::git::Git;
pub(super) use pull::PullService;
pub(super) use push::PushService;

/// Returns git in the caller's environment or, for a caller on another machine, in the node's.
fn find_git(caller: Option<&Caller>) -> Result<Git> {
    let environment = caller.and_then(|caller| caller.environment.clone());
    Git::find(environment.unwrap_or_else(|| std::env::vars_os().collect()), "the Run home")
}

/// Fails for a caller on another machine.
fn get_working_directory(caller: Option<&Caller>) -> Result<&Path> {
    caller.map(|caller| Path::new(&caller.working_directory)).ok_or_else(|| {
        Error::invalid(
            "With --environment, the directory that this command runs in is on another machine \
             than the Run home.",
        )
        .with_next_step(
            "For a start, name a directory or a repository with --worktree path:DIR or --repo. \
             Pull on that machine, or start with --on in place of --environment.",
        )
    })
}

//! Compatibility with the last release.
//!
//! `stored_state` opens a committed fixture and runs in `cargo test`. `mixed_versions` and
//! `generator` need the release's binary, which `scripts/compat` builds.
#![cfg(target_os = "linux")]

mod fixture;
mod generator;
mod mixed_versions;
mod recording;
mod stored_state;

use std::path::PathBuf;

fn get_old_binary() -> PathBuf {
    std::env::var_os("ORCA_TEST_OLDER").expect("run this through scripts/compat").into()
}

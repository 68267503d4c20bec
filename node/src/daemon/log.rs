//! The node's log. It gets ids and causes, and never a prompt, a token or an invite.

use std::fs::File;

use tracing_subscriber::fmt::writer::OptionalWriter;

use crate::config::paths::Layout;

pub(super) fn start(layout: &Layout, background: bool) {
    let log = tracing_subscriber::fmt().with_target(false).log_internal_errors(false);
    if !background {
        return log.with_writer(std::io::stderr).init();
    }
    let path = layout.log_path();
    // Entries are rare, so the file is opened for each, and set aside once it is full.
    let open = move || {
        if path.metadata().is_ok_and(|file| file.len() > LOG_BYTES) {
            let _ = std::fs::rename(&path, path.with_extension("log.old"));
        }
        OptionalWriter::from(File::options().create(true).append(true).open(&path).ok())
    };
    log.with_writer(open).init();
    std::panic::set_hook(Box::new(
        |panic| tracing::error!(at = ?panic.location(), "a request panicked"),
    ));
}

const LOG_BYTES: u64 = 4 << 20;

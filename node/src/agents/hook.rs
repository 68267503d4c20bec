//! `orca hook --agent AGENT [--pane ENDPOINT] [--print FILE]`: forwards an agent's event to its
//! pane's host.
//!
//! It always exits 0, at once, and prints nothing but that file: an agent acts on a hook's output
//! and exit code.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::{env, panic};

use orca_protocol::error::Error;
use orca_protocol::frame::Frame;
use orca_protocol::methods::pane::Hook;
use orca_protocol::status::Agent;

use super::payload::parse_hook_payload;
use crate::rpc::LocalPeer;
use crate::{pane, platform};

pub fn main(arguments: &[OsString]) -> ExitCode {
    panic::set_hook(Box::new(|_| process::exit(0)));
    platform::exit_quietly_after(TIMEOUT_SECONDS);
    forward_event(arguments);
    ExitCode::SUCCESS
}

fn forward_event(arguments: &[OsString]) -> Option<()> {
    // Read first, so that the agent never writes to a closed pipe.
    let mut payload = Vec::new();
    io::stdin().take(PAYLOAD_BYTES).read_to_end(&mut payload).ok()?;
    let get_option = |name: &str| arguments.iter().skip_while(|word| *word != name).nth(1).cloned();
    let endpoint =
        PathBuf::from(get_option("--pane").or_else(|| env::var_os(pane::ENDPOINT_VARIABLE))?);
    let agent = Agent::from(get_option("--agent")?.to_str()?);
    let report = parse_hook_payload(&agent, &payload)?;
    if let Some(text) = get_option("--print").and_then(|file| std::fs::read(file).ok()) {
        io::stdout().write_all(&text).and_then(|()| io::stdout().flush()).ok()?;
    }
    let hook = Hook { agent, report };
    let send = |request: &Frame| {
        let exchange = || {
            let mut host = platform::connect_blocking(&endpoint)?;
            let _a_refusal_has_its_reply = host.write_all(request.as_bytes());
            // The host looks up this process's ancestors, so it must live until the answer.
            Frame::read(&mut host)
        };
        exchange().map_err(|error| Error::runtime("reach the pane's host", error))?
    };
    let encode = |revision| Frame::request_at(revision, &hook);
    LocalPeer::new("The pane").exchange_blocking(encode, send).ok().map(drop)
}

/// Under the three seconds that Codex allows.
const TIMEOUT_SECONDS: u32 = 2;
const PAYLOAD_BYTES: u64 = 64 << 20;

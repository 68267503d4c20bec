//! A front end's connection to its node.

mod node;
mod team;
mod worker;

use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::MethodKind;
use orca_protocol::methods::caller::{Caller, Environment};
use orca_protocol::methods::client::{Forward, ForwardStream};
use orca_protocol::revision::{Revision, Unsupported};

use crate::agents::CONVERSATION_VARIABLES;
use crate::config::paths::Layout;
use crate::outbox::spool;
use crate::rpc::{self, Duplex, LocalPeer, Reply};
use crate::util::random;
pub use node::wait_for_exit;
use node::{NOT_ALLOWED_REASON, connect_or_start};
pub use team::{acknowledge_reports, call_tool, call_tool_by_name};
pub use worker::Worker;

/// Forwards all later requests of this process to the mesh member `node`.
pub fn set_forward_target(node: String) {
    ACTING_AS.get_or_init(|| node);
}

pub fn get_forward_target() -> Option<&'static String> {
    ACTING_AS.get()
}

pub fn is_forwarding() -> bool {
    ACTING_AS.get().is_some()
}

/// Sends one request, starting the node first if it is not running.
pub fn call<M: Method>(method: &M) -> Result<M::Reply> {
    call_with(method, may_autostart())
}

/// Sends one request to a node that is already running.
pub fn call_running<M: Method>(method: &M) -> Result<M::Reply> {
    call_with(method, is_forwarding() && may_autostart())
}

/// Sends one request, starting the node if `may_start`.
pub fn call_with<M: Method>(method: &M, may_start: bool) -> Result<M::Reply> {
    call_node(&Layout::from_environment()?, get_forward_target(), method, may_start)
}

/// Like [`call_with`], to the node in `layout`.
pub fn call_at<M: Method>(layout: &Layout, method: &M, may_start: bool) -> Result<M::Reply> {
    call_node(layout, None, method, may_start)
}

/// Like [`call`], but writes the request to the spool if no node is running.
pub fn call_or_spool<M: Method<Reply = ()>>(method: &M) -> Result<()> {
    if is_forwarding() { call(method) } else { call_local_or_spool(method).map(drop) }
}

/// Like [`call_running`], but cancellable.
pub async fn call_async<M: Method>(method: &M) -> Result<M::Reply> {
    send_async(method).await?.result()
}

/// Like [`call_with`], on a blocking thread of a runtime. Cancels the request when `cancelled`
/// resolves.
pub fn call_until<M: Method>(
    method: &M,
    may_start: bool,
    cancelled: impl Future<Output = ()>,
) -> Result<M::Reply> {
    connect_or_start(&Layout::from_environment()?, may_start)?;
    tokio::runtime::Handle::current().block_on(async {
        tokio::select! {
            reply = call_async(method) => reply,
            () = cancelled => Err(Error::invalid("The call was cancelled.")),
        }
    })
}

/// Sends a request whose stream stays open, to a node that is already running.
pub async fn open<M: Method<Reply = ()>>(method: &M) -> Result<Duplex> {
    send_async(method).await?.stream()
}

/// Returns this process's environment, or `None` if requests are forwarded to another node.
pub fn get_environment() -> Option<Environment> {
    (!is_forwarding()).then(|| env::vars_os().collect())
}

/// Returns this process's environment and working directory, or `None` if requests are forwarded.
pub fn get_caller() -> Result<Option<Caller>> {
    let directory =
        env::current_dir().map_err(|error| Error::runtime("find the current directory", error))?;
    Ok(get_environment().map(|environment| Caller {
        working_directory: directory.to_string_lossy().into_owned(),
        environment: Some(environment),
    }))
}

pub fn new_request_id() -> String {
    format!("req_{}", hex::encode(random::generate_bytes::<12>()))
}

/// Identifies the caller by its pane, else its agent session, else its repository or directory.
pub fn get_caller_key() -> String {
    let named = |name: &str| {
        env::var(name).ok().filter(|id| !id.is_empty()).map(|id| format!("{name}={id}"))
    };
    // A nested agent also inherits the variables of the agents around it.
    let sessions: Vec<String> = CONVERSATION_VARIABLES.into_iter().filter_map(named).collect();
    named("ORCA_TERMINAL_HANDLE")
        .or((!sessions.is_empty()).then(|| sessions.join(" ")))
        .unwrap_or_else(get_directory_key)
}

/// Returns the root of the current repository, or else the working directory.
pub fn get_directory_key() -> String {
    let directory: PathBuf = env::current_dir().unwrap_or_default();
    let repository = directory.ancestors().find(|ancestor| ancestor.join(".git").exists());
    repository.unwrap_or(&directory).to_string_lossy().into_owned()
}

/// A period during which the node is unreachable.
#[derive(Default)]
pub struct Outage(Option<Instant>);

impl Outage {
    /// Sends a long-polling request that ends at `deadline`, and repeats it after each restart of
    /// the node. `request` receives the remaining milliseconds.
    pub fn long_poll<M: Method>(deadline: Instant, request: impl Fn(u32) -> M) -> Result<M::Reply> {
        Self::long_poll_with(
            || deadline,
            |may_start, remaining_ms| call_with(&request(remaining_ms), may_start),
        )
    }

    /// Like [`Self::long_poll`], where `call` is also told whether it may start the node, and the
    /// deadline is asked for again when the node goes.
    fn long_poll_with<T>(
        deadline: impl Fn() -> Instant,
        call: impl Fn(bool, u32) -> Result<T>,
    ) -> Result<T> {
        match call(may_autostart(), get_remaining_ms(deadline())) {
            Err(error)
                if error.data.reason.as_deref() == Some(CONNECTION_CLOSED_REASON)
                    || (error.is_unavailable() && is_forwarding()) =>
            {
                Self::retry_until_deadline(deadline(), call)?.ok_or(error)
            }
            reply => reply,
        }
    }

    /// Returns false during `RESTART_GRACE_PERIOD`, since the node may be restarting with its own
    /// flags.
    pub fn may_start_node(&mut self) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() > RESTART_GRACE_PERIOD && may_autostart()
    }

    /// Retries `call` while the node is unavailable. Returns `None` at `deadline`.
    fn retry_until_deadline<T>(
        deadline: Instant,
        call: impl Fn(bool, u32) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut outage = Self::default();
        loop {
            match call(outage.may_start_node(), get_remaining_ms(deadline)) {
                Err(error) if !error.is_unavailable() || is_forbidden(&error) => return Err(error),
                Err(_) if Instant::now() >= deadline => return Ok(None),
                Err(error) if error.data.reason.as_deref() == Some(CONNECTION_CLOSED_REASON) => {
                    outage = Self::default()
                }
                Err(_) => {}
                Ok(reply) => return Ok(Some(reply)),
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }
}

/// Returns `None` if the request was left in the spool.
fn call_local_or_spool<M: Method>(method: &M) -> Result<Option<M::Reply>> {
    match call_local(method, may_autostart()) {
        Err(error) if error.code == ErrorCode::RuntimeUnavailable && !is_forbidden(&error) => {}
        reply => return reply.map(Some),
    }
    let spooled = spool::write_request(&Layout::from_environment()?, &Frame::request(method));
    let path = spooled
        .map_err(|error| Error::runtime("keep the request until the node is back", error))?;
    // A node that started just now may have read the spool before this write.
    match call_local(method, may_autostart()) {
        Err(error) if error.code == ErrorCode::RuntimeUnavailable => Ok(None),
        reply => {
            let _ = fs::remove_file(path);
            reply.map(Some)
        }
    }
}

/// Sends to this machine's node, even if requests are otherwise forwarded.
fn call_local<M: Method>(method: &M, may_start: bool) -> Result<M::Reply> {
    call_at(&Layout::from_environment()?, method, may_start)
}

/// `target` names the member that is to run the request, if that is not the node in `layout`.
fn call_node<M: Method>(
    layout: &Layout,
    target: Option<&String>,
    method: &M,
    may_start: bool,
) -> Result<M::Reply> {
    let send = |request: &Frame| {
        let mut stream = connect_or_start(layout, may_start)?;
        // A node that refuses the request stops reading it, and its reply says why.
        let _ = stream.write_all(request.as_bytes());
        Frame::read(&mut stream).map_err(|_| connection_closed_error())?
    };
    new_local_peer(target)
        .exchange_blocking(|revision| encode(target, revision, method), send)?
        .result()
}

async fn send_async<M: Method>(method: &M) -> Result<Reply> {
    let (target, endpoint) = (get_forward_target(), &Layout::from_environment()?.node_endpoint());
    let send = |request: Frame| async move {
        let reply = rpc::send_local(endpoint, &request, M::KIND == MethodKind::Stream);
        reply.await.map_err(|_| connection_closed_error())
    };
    new_local_peer(target).exchange(|revision| encode(target, revision, method), send).await
}

/// A new one for each call, since the node may be upgraded while this process runs.
fn new_local_peer(target: Option<&String>) -> LocalPeer {
    match target {
        Some(name) => LocalPeer::new(format!("The node {name}, or this machine's,")),
        None => LocalPeer::new("This machine's node"),
    }
}

fn encode<M: Method>(
    target: Option<&String>,
    revision: Revision,
    method: &M,
) -> Result<Frame, Unsupported> {
    let request = Frame::request_at(revision, method)?;
    let Some(node) = target.cloned() else { return Ok(request) };
    match M::KIND {
        MethodKind::Stream => {
            Frame::request_at(revision, &ForwardStream(Forward { node, request }))
        }
        _ => Frame::request_at(revision, &Forward { node, request }),
    }
}

fn connection_closed_error() -> Error {
    Error::new(ErrorCode::RuntimeUnavailable, "The node stopped before it answered.")
        .with_reason(CONNECTION_CLOSED_REASON)
        .with_next_step("A command that only reads is safe to repeat.")
}

fn is_forbidden(error: &Error) -> bool {
    error.data.reason.as_deref() == Some(NOT_ALLOWED_REASON)
}

fn may_autostart() -> bool {
    env::var_os("ORCA_NO_AUTOSTART").is_none_or(|value| value.is_empty() || value == "0")
}

fn get_remaining_ms(deadline: Instant) -> u32 {
    deadline.saturating_duration_since(Instant::now()).as_millis().try_into().unwrap_or(u32::MAX)
}

static ACTING_AS: OnceLock<String> = OnceLock::new();

const CONNECTION_CLOSED_REASON: &str = "cut_off";
const RESTART_GRACE_PERIOD: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

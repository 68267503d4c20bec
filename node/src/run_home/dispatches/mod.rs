//! Dispatches at their Run home: starting, observing and ending them.

mod attention;
mod lookup;
mod notifications;
mod preconditions;
mod proxy;
mod prune;
mod read;
mod retry;
mod start;
mod status;
mod stop;
mod wait;

pub(super) use lookup::{get_dispatch, get_dispatch_by_id, get_dispatch_on_node};
pub use notifications::escalate_refusal;
pub(super) use notifications::handle_dispatch_event;
pub(super) use preconditions::check_label_is_free;
pub(super) use proxy::WorkerProxy;
pub(super) use prune::PruneService;
pub(super) use read::ReadService;
pub(super) use start::StartService;
pub(super) use status::{StatusService, to_dispatch_view};
pub(super) use stop::StopService;
pub(super) use wait::WaitService;

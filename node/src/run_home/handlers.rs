//! Maps each of the Run home's methods to its service.

use std::sync::Arc;

use orca_protocol::frame::Method;
use orca_protocol::methods::attach::Attach;
use orca_protocol::methods::code::{Diff, OnNode, Repositories};
use orca_protocol::methods::doctor::CheckWorkerHealth;
use orca_protocol::methods::input::{ByDispatchId, ByDispatchRef, EditInputs, ListInputs};
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::team::{ResumeWorker, SuspendWorker, WatchDashboard};

use super::RunHome;
use super::dispatches::{WorkerProxy, handle_dispatch_event};
use super::runs::RunService;
use super::tasks::TaskService;
use super::teams::StartRole;
use crate::rpc::Router;

pub(super) fn register_handlers(router: &mut Router, home: &RunHome) {
    /// Adds methods of `$service` that take only their request.
    macro_rules! add {
        ($service:expr => $($method:ident),+) => {{
            let service = &$service;
            $(router.add(service, async |service, _, request| service.$method(request).await);)+
        }};
    }
    let store = &home.store;
    add!(Arc::new(RunService { store: store.clone() }) => bind, show, list, show_request);
    add!(Arc::new(TaskService { store: store.clone() }) => create, update, list);
    add!(home.statuses => show, list);
    add!(home.stops => stop, release, abandon);
    add!(home.reads => read);
    add!(home.waits => wait_for_workers, wait_for_terminal);
    add!(home.sends => send_input, send_mail, reply);
    add!(home.inbox => check, acknowledge, list);
    add!(home.pulls => pull, get_progress);
    add!(home.proxy => send_keys);
    router
        .add(&home.starts, async |starts, _, request| starts.start(StartRole::Task, request).await);
    router.add(&Arc::new(store.clone()), async |store, context, event| {
        handle_dispatch_event(&store, context.caller, event).await
    });
    router.add_stream(&home.dashboard, async |dashboard, context, WatchDashboard| {
        Ok(dashboard.watch(context.revision))
    });

    let proxy = &home.proxy;
    add_forwarded::<CheckWorkerHealth>(router, proxy);
    add_forwarded::<ListInputs>(router, proxy);
    add_forwarded::<Idempotent<EditInputs>>(router, proxy);
    add_forwarded::<Diff>(router, proxy);
    add_forwarded::<ResumeWorker>(router, proxy);
    add_forwarded::<SuspendWorker>(router, proxy);
    router.add(proxy, async |proxy, _, request: OnNode<Repositories>| {
        proxy.forward_to_node(request).await
    });
    router.add_stream(proxy, async |proxy, _, request: ByDispatchRef<Attach>| {
        proxy.forward_stream(request).await
    });
}

/// Adds a method that the Run home only passes on to the worker's node.
fn add_forwarded<M: Send + Sync + 'static>(router: &mut Router, proxy: &Arc<WorkerProxy>)
where
    ByDispatchId<M>: Method,
    ByDispatchRef<M>: Method<Reply = <ByDispatchId<M> as Method>::Reply>,
{
    router.add(proxy, async |proxy, _, request: ByDispatchRef<M>| proxy.forward(request).await);
}

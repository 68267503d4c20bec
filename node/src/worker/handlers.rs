//! The service behind each of the role's methods. The method table declares who may call each.

use orca_protocol::methods::attach::{Attach, AttachTerminal};
use orca_protocol::methods::code::{Diff, Fetch, Pulled, Push, Repositories};
use orca_protocol::methods::doctor::CheckWorkerHealth;
use orca_protocol::methods::input::{
    Abandon, AwaitInput, ByDispatchId, EditInputs, Enqueue, ListInputs, Release, WaitForWorker,
};
use orca_protocol::methods::mail::{AwaitAnswer, SubmitMail};
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::team::{
    ArchiveWorker, CancelPendingReports, Identify, ResumeWorker, SuspendWorker,
};
use orca_protocol::methods::worker::{
    AwaitStart, Launch, ListTerminals, ReadOutput, ReadTerminal, Send, Show, Stop, Target, Wait,
};

use super::WorkerRole;
use crate::rpc::Router;

pub(super) fn register_handlers(role: &WorkerRole, router: &mut Router) {
    register_lifecycle_handlers(role, router);
    register_read_handlers(role, router);
    register_input_handlers(role, router);
    register_terminal_handlers(role, router);
    register_workspace_handlers(role, router);
}

fn register_lifecycle_handlers(role: &WorkerRole, router: &mut Router) {
    router.add(&role.launcher, async |service, context, request: Launch| {
        service.launch_worker(context.caller, request).await
    });
    router.add(&role.lifecycle, async |service, context, request: Stop| {
        service.stop_worker(context.caller, request.target).await
    });
    router.add(&role.lifecycle, async |service, context, request: ByDispatchId<Release>| {
        service.release_worker(context.caller, request.dispatch).await
    });
    router.add(&role.lifecycle, async |service, context, request: ByDispatchId<Abandon>| {
        service.abandon_dispatch(context.caller, request.dispatch).await
    });
    router.add(&role.lifecycle, async |service, context, request: ByDispatchId<ResumeWorker>| {
        service.resume_worker(context.caller, request.dispatch).await
    });
    router.add(&role.lifecycle, async |service, context, request: ByDispatchId<SuspendWorker>| {
        service.suspend_worker(context.caller, request.dispatch, request.method.seen).await
    });
    router.add(&role.lifecycle, async |service, context, request: ByDispatchId<ArchiveWorker>| {
        service.archive_worker(context.caller, request.dispatch).await
    });
}

fn register_read_handlers(role: &WorkerRole, router: &mut Router) {
    router.add(&role.status, async |service, context, request: Show| {
        service.show_workers(context.caller, request.dispatches).await
    });
    router.add(&role.status, async |service, context, request: AwaitStart| {
        service.wait_for_start(context.caller, request).await
    });
    router.add(&role.status, async |service, context, request: ByDispatchId<WaitForWorker>| {
        service.wait_for_worker(context.caller, request.dispatch, request.method).await
    });
    router.add(&role.health, async |service, context, request: ByDispatchId<CheckWorkerHealth>| {
        service.check_worker(context.caller, request.dispatch).await
    });
    router.add(&role.output, async |service, context, request: ReadTerminal| {
        service.read_terminal(context.caller, request).await
    });
    if !role.is_terminal_only {
        router.add(&role.output, async |service, context, request: ReadOutput| {
            service.read_output(context.caller, request).await
        });
    }
}

fn register_input_handlers(role: &WorkerRole, router: &mut Router) {
    router.add(&role.inputs, async |service, context, request: ByDispatchId<Enqueue>| {
        service.enqueue_input(context.caller, request.dispatch, request.method).await
    });
    router.add(&role.inputs, async |service, context, request: ByDispatchId<AwaitInput>| {
        service.wait_for_input(context.caller, request.dispatch, request.method).await
    });
    router.add(&role.inputs, async |service, context, request: ByDispatchId<ListInputs>| {
        service.list_inputs(context.caller, request.dispatch, request.method).await
    });
    router.add(
        &role.inputs,
        async |service, context, request: ByDispatchId<Idempotent<EditInputs>>| {
            service.edit_inputs(context.caller, request.dispatch, request.method).await
        },
    );
    router.add(
        &role.inputs,
        async |service, context, request: ByDispatchId<CancelPendingReports>| {
            service.cancel_pending_reports(context.caller, request.dispatch).await
        },
    );
    router.add(&role.mail, async |service, _, request: Idempotent<SubmitMail>| {
        service.submit_mail(request).await
    });
    router.add(&role.mail, async |service, _, request: AwaitAnswer| {
        service.wait_for_answer(request).await
    });
    router.add(&role.mail, async |service, _, request: Identify| {
        service.identify_caller(&request.capability)
    });
}

fn register_terminal_handlers(role: &WorkerRole, router: &mut Router) {
    router.add(&role.terminals, async |service, _, _: ListTerminals| Ok(service.list_terminals()));
    router.add(&role.terminals, async |service, context, request: Send| {
        service.send_keys(context.caller, request).await
    });
    router.add(&role.terminals, async |service, context, request: Wait| {
        service.wait_for_terminal(context.caller, request).await
    });
    router.add_stream(&role.terminals, async |service, context, request: ByDispatchId<Attach>| {
        service
            .attach_terminal(context.caller, Target::Dispatch(request.dispatch), request.method)
            .await
    });
    router.add_stream(&role.terminals, async |service, context, request: AttachTerminal| {
        service
            .attach_terminal(context.caller, Target::Terminal(request.handle), request.attach)
            .await
    });
}

fn register_workspace_handlers(role: &WorkerRole, router: &mut Router) {
    router.add_stream(&role.mirrors, async |service, context, request: Push| {
        service.accept_push(context.caller, request).await
    });
    router.add_stream(&role.results, async |service, context, request: ByDispatchId<Fetch>| {
        service.send_result(context.caller, request.dispatch, request.method).await
    });
    router.add(&role.results, async |service, context, request: ByDispatchId<Pulled>| {
        service.record_pull(context.caller, request.dispatch, request.method).await
    });
    router.add(&role.diffs, async |service, context, request: ByDispatchId<Diff>| {
        service.read_diff(context.caller, request.dispatch, request.method).await
    });
    router.add(&role.repositories, async |service, _, request: Repositories| {
        service.handle_request(request).await
    });
}

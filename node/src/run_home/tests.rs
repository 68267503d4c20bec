//! The Run home's rules for Dispatches, Tasks and mail, in process and on a paused clock.

use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::{MessageId, NodeId};
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::mail::{MailContent, MailType, Outcome};
use orca_protocol::methods::client::{
    StartReceipt, TaskToStart, WorkerList, WorkerShow, WorkerStart,
};
use orca_protocol::methods::code::WorkspaceRequest;
use orca_protocol::methods::input::{
    Abandon, ByDispatchRef, InputReceipt, InputState, ListInputs, SendInput, WaitCondition,
    WaitForWorker, WorkerWait,
};
use orca_protocol::methods::mail::{
    DispatchEventKind, MailAcknowledge, MailCheck, NotifyDispatchEvent,
};
use orca_protocol::methods::runs::{TaskList, TaskStatus};
use orca_protocol::methods::team::{Dashboard, WatchDashboard};
use orca_protocol::methods::worker::{AgentOptions, Workload};
use orca_protocol::status::{Agent, PermissionMode, WorkerState};
use tokio::time::{Instant, timeout};

use super::testing::{BOX, TestHome, new_coordinator, new_start, with_new_request_id};
use crate::rpc::{NodeRef, read_frame};
use crate::store::events::{self, Event};
use crate::store::{Table, outbox};

async fn start_worker(home: &TestHome, label: &str) -> StartReceipt {
    home.start(new_start(label, AgentOptions::default())).await.unwrap()
}

/// Fails `retried`, starts its retry with `options`, and returns the options that its node got.
async fn retry(home: &TestHome, retried: &mut StartReceipt, options: AgentOptions) -> AgentOptions {
    home.end_worker(&retried.dispatch_id, WorkerState::Failed).await;
    *retried = home.start(new_retry(retried, options)).await.unwrap();
    match &home.workers.borrow().launches.last().unwrap().workload {
        Workload::Agent { options, .. } => options.clone(),
        other => panic!("{other:?} is no agent"),
    }
}

fn new_retry(retried: &StartReceipt, options: AgentOptions) -> WorkerStart {
    let task =
        TaskToStart::Existing { task: None, retry_of: Some(retried.dispatch_id.to_string()) };
    WorkerStart {
        on: None,
        workspace: WorkspaceRequest::Default,
        task,
        ..new_start("dev", options)
    }
}

fn new_options() -> AgentOptions {
    AgentOptions {
        agent: Some(Agent::Claude),
        model: Some("opus".to_owned()),
        effort: Some("high".to_owned()),
        permission_mode: Some(PermissionMode::Plan),
        trust: false,
        arguments: vec!["--verbose".to_owned()],
    }
}

async fn send_input(home: &TestHome, worker: &StartReceipt, text: &str) -> InputReceipt {
    let method = SendInput { text: text.to_owned(), interrupt: false, environment: None };
    let request = ByDispatchRef { dispatch: (&worker.dispatch_id).into(), method };
    home.call(&with_new_request_id(request)).await.unwrap().result
}

async fn report_success(home: &TestHome, worker: &StartReceipt) {
    let content =
        MailContent::new(MailType::WorkerDone, "", "done").with("outcome", Outcome::Succeeded);
    let mail = Some((MessageId::new([1; 6]), content));
    home.notify(&worker.dispatch_id, DispatchEventKind::Mail, mail).await.unwrap();
}

async fn list_task_statuses(home: &TestHome) -> Vec<TaskStatus> {
    let coordinator = new_coordinator();
    let request = TaskList { coordinator, status: None, brief: true, limit: 100, cursor: None };
    home.call(&request).await.unwrap().tasks.into_iter().map(|task| task.status).collect()
}

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_the_options_that_it_does_not_replace() {
    let home = TestHome::new();
    let mut worker = home.start(new_start("dev", new_options())).await.unwrap();
    assert_eq!(retry(&home, &mut worker, AgentOptions::default()).await, new_options());
    assert_eq!(worker.node, "box");

    let model = Some("haiku".to_owned());
    let expected = AgentOptions { model: model.clone(), ..new_options() };
    assert_eq!(
        retry(&home, &mut worker, AgentOptions { model, ..Default::default() }).await,
        expected
    );
    assert_eq!(retry(&home, &mut worker, AgentOptions::default()).await, expected);

    let other_agent = AgentOptions { agent: Some(Agent::Pi), ..Default::default() };
    assert_eq!(retry(&home, &mut worker, other_agent.clone()).await, other_agent);
}

#[tokio::test(start_paused = true)]
async fn a_refused_retry_changes_neither_the_task_nor_its_options() {
    let home = TestHome::new();
    let mut worker = home.start(new_start("dev", new_options())).await.unwrap();
    home.end_worker(&worker.dispatch_id, WorkerState::Failed).await;
    home.workers.send_modify(|workers| workers.refusal = Some(Error::invalid("No such model.")));
    let options = AgentOptions { model: Some("typo".to_owned()), ..Default::default() };
    assert_eq!(
        home.start(new_retry(&worker, options)).await.unwrap_err().message,
        "No such model."
    );
    assert_eq!(list_task_statuses(&home).await, [TaskStatus::Failed]);
    home.workers.send_modify(|workers| workers.refusal = None);
    assert_eq!(retry(&home, &mut worker, AgentOptions::default()).await, new_options());
}

#[tokio::test(start_paused = true)]
async fn a_retry_never_gets_the_options_of_an_earlier_agent() {
    let home = TestHome::new();
    let mut worker = home.start(new_start("dev", new_options())).await.unwrap();
    let other_agent = AgentOptions { agent: Some(Agent::Pi), ..Default::default() };
    retry(&home, &mut worker, other_agent.clone()).await;
    assert_eq!(retry(&home, &mut worker, AgentOptions::default()).await, other_agent);
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_a_reused_worker_gets_the_options_of_its_launch() {
    let home = TestHome::new();
    let first = home.start(new_start("dev", new_options())).await.unwrap();
    let workload = Workload::Reuse { prompt: "next".to_owned(), terminal: first.terminal.unwrap() };
    let mut second =
        home.start(WorkerStart { workload, ..new_start("dev", Default::default()) }).await.unwrap();
    home.workers.send_modify(|workers| {
        workers.views.get_mut(&second.dispatch_id).unwrap().agent = Some(Agent::Claude);
    });
    assert_eq!(retry(&home, &mut second, AgentOptions::default()).await, new_options());
}

#[tokio::test(start_paused = true)]
async fn a_repeated_start_launches_one_worker() {
    let home = TestHome::new();
    let request = with_new_request_id(new_start("dev", AgentOptions::default()));
    let (first, second) = tokio::join!(home.call(&request), home.call(&request));
    assert_eq!(first.unwrap().result.dispatch_id, second.unwrap().result.dispatch_id);
    assert!(home.call(&request).await.unwrap().replayed);
    assert_eq!(home.workers.borrow().views.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_input_for_an_unreachable_node_is_queued_and_arrives_once() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    home.nodes.set_connected(BOX, false);
    let receipt = send_input(&home, &worker, "later").await;
    assert_eq!((receipt.state, receipt.waiting_for.is_some()), (InputState::Queued, true));
    home.nodes.set_connected(BOX, true);
    home.wait_for_workers(|workers| workers.inputs.len() == 1).await;
    assert_eq!(send_input(&home, &worker, "now").await.state, InputState::Delivered);
    let texts: Vec<_> =
        home.workers.borrow().inputs.iter().map(|input| input.method.text.clone()).collect();
    assert_eq!(texts, ["later", "now"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_input_fails_and_is_escalated_to_its_run() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    home.workers.send_modify(|workers| workers.refusal = Some(Error::invalid("It is damaged.")));
    let receipt = send_input(&home, &worker, "text").await;
    assert_eq!(receipt.state, InputState::Failed);
    let mail = home.list_mail().await;
    assert_eq!((mail.len(), mail[0].content.body.as_str()), (1, "It is damaged."));
    assert_eq!(mail[0].content.payload.0["inputIds"][0], receipt.input_id.as_str());
}

#[tokio::test(start_paused = true)]
async fn a_repeated_report_settles_its_task_once_and_only_from_its_own_node() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    let view = home.workers.borrow().views[&worker.dispatch_id].clone();
    let event = NotifyDispatchEvent { worker: view, kind: DispatchEventKind::Ended, mail: None };
    let error = home.send_event(NodeRef::Peer(NodeId([2; 32])), event).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::DispatchNotFound);
    report_success(&home, &worker).await;
    report_success(&home, &worker).await;
    assert_eq!(home.list_mail().await.len(), 1);
    assert_eq!(list_task_statuses(&home).await, [TaskStatus::Completed]);
}

#[tokio::test(start_paused = true)]
async fn an_overtaken_event_moves_no_task() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    let running = home.workers.borrow().views[&worker.dispatch_id].clone();
    home.end_worker(&worker.dispatch_id, WorkerState::Failed).await;
    let late =
        NotifyDispatchEvent { worker: running, kind: DispatchEventKind::Resumed, mail: None };
    home.send_event(BOX, late).await.unwrap();
    assert_eq!(list_task_statuses(&home).await, [TaskStatus::Failed]);
}

#[tokio::test(start_paused = true)]
async fn the_report_of_an_abandoned_dispatch_is_rejected() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    home.nodes.set_connected(BOX, false);
    let request = ByDispatchRef { dispatch: (&worker.dispatch_id).into(), method: Abandon };
    home.call(&with_new_request_id(request)).await.unwrap();
    report_success(&home, &worker).await;
    assert_eq!(home.list_mail().await[0].content.payload.0["rejected"], "stale_dispatch");
    assert_eq!(list_task_statuses(&home).await, [TaskStatus::Blocked]);
}

#[tokio::test(start_paused = true)]
async fn removing_a_node_fails_its_queued_inputs_and_drops_its_other_requests() {
    let home = TestHome::new();
    let (abandoned, other) = (start_worker(&home, "a").await, start_worker(&home, "b").await);
    home.nodes.set_connected(BOX, false);
    let request = ByDispatchRef { dispatch: (&abandoned.dispatch_id).into(), method: Abandon };
    home.call(&with_new_request_id(request)).await.unwrap();
    send_input(&home, &other, "text").await;
    home.nodes.remove(BOX);
    let mut commits = home.store.watch(Table::Outbox);
    while !home.store.read(outbox::list_heads).await.unwrap()[&BOX].is_empty() {
        commits.changed().await.unwrap();
    }
    let refused = home.store.read(outbox::list_refused).await.unwrap();
    assert_eq!((refused.len(), refused[0].dispatch.as_str()), (1, other.dispatch_id.as_str()));
    let mail = home.list_mail().await;
    assert_eq!((mail.len(), &mail[0].dispatch_id), (1, &Some(other.dispatch_id)));
}

#[tokio::test(start_paused = true)]
async fn a_dashboard_recovers_when_its_node_reconnects_without_an_event() {
    let home = TestHome::new();
    start_worker(&home, "dev").await;
    let mut stream = home.open_stream(&WatchDashboard).await;
    let mut wait_for_staleness = async |expected: bool| loop {
        let frame = timeout(Duration::from_secs(60), read_frame(&mut stream, FRAME_BYTES)).await;
        let dashboard: Dashboard = frame.unwrap().unwrap().unwrap().body().unwrap();
        if dashboard.runs[0].workers[0].view.stale == expected {
            return;
        }
    };
    wait_for_staleness(false).await;
    home.nodes.set_connected(BOX, false);
    wait_for_staleness(true).await;
    home.nodes.set_connected(BOX, true);
    wait_for_staleness(false).await;
}

#[tokio::test(start_paused = true)]
async fn a_dispatch_is_stale_while_its_node_is_down_and_abandoned_once_that_is_removed() {
    let home = TestHome::new();
    let request = WorkerShow { dispatch: (&start_worker(&home, "dev").await.dispatch_id).into() };
    home.nodes.set_connected(BOX, false);
    let view = home.call(&request).await.unwrap();
    assert_eq!((view.stale, view.state), (true, WorkerState::Running));
    home.nodes.remove(BOX);
    assert_eq!(home.call(&request).await.unwrap().state, WorkerState::Abandoned);
    assert_eq!(list_task_statuses(&home).await, [TaskStatus::Blocked]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_on_an_unreachable_node_times_out_or_ends_with_the_stored_outcome() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    home.nodes.set_connected(BOX, false);
    let wait = WaitForWorker { until: Vec::new(), timeout_ms: 30_000 };
    let request = WorkerWait {
        coordinator: new_coordinator(),
        workers: vec!["dev".to_owned()],
        any: false,
        wait,
    };
    let started = Instant::now();
    assert!(home.call(&request).await.unwrap().timed_out);
    assert_eq!(started.elapsed().as_secs(), 30);
    home.end_worker(&worker.dispatch_id, WorkerState::Succeeded).await;
    assert_eq!(home.call(&request).await.unwrap().workers[0].0, Some(WaitCondition::Done));
}

#[tokio::test(start_paused = true)]
async fn mail_wakes_its_waiter_and_is_leased_until_it_is_acknowledged() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    let check =
        MailCheck { coordinator: new_coordinator(), wait_ms: Some(60_000), types: Vec::new() };
    let started = Instant::now();
    let (delivery, ()) = tokio::join!(home.call(&check), report_success(&home, &worker));
    assert_eq!((delivery.unwrap().messages.0.len(), started.elapsed().as_secs()), (1, 0));
    let again = home.call(&check).await.unwrap().messages.0;
    assert_eq!((again.len(), started.elapsed().as_secs()), (1, 5));
    home.call(&MailAcknowledge { run: worker.run_id, through: again[0].sequence }).await.unwrap();
    assert_eq!(home.call(&check).await.unwrap().messages.0, []);
}

#[tokio::test(start_paused = true)]
async fn a_method_that_a_node_lacks_is_refused_with_its_name() {
    let home = TestHome::new();
    let dispatch = (&start_worker(&home, "dev").await.dispatch_id).into();
    let error = home
        .call(&ByDispatchRef { dispatch, method: ListInputs { finished: 0 } })
        .await
        .unwrap_err();
    assert_eq!(error.code, ErrorCode::CapabilityUnsupported);
    assert!(
        error.message.contains("node box") && error.message.contains("`ListInputs`"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_dispatch_is_listed_for_doctor_and_hides_no_other() {
    let home = TestHome::new();
    let damaged = start_worker(&home, "damaged").await.dispatch_id;
    start_worker(&home, "intact").await;
    let damage = "UPDATE dispatches SET route = '{', open = 0 WHERE label = 'damaged'";
    home.store.write(move |db| Ok(db.execute(damage, [])?)).await.unwrap();
    home.home.prune(i64::MAX).await.unwrap();

    let request = WorkerList { coordinator: new_coordinator(), all: true, limit: 10, cursor: None };
    assert_eq!(home.call(&request).await.unwrap().workers.len(), 1);
    let error = home.call(&WorkerShow { dispatch: (&damaged).into() }).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::RuntimeError);
    let undecodable = home.store.read(crate::store::list_undecodable).await.unwrap();
    assert_eq!(undecodable, [format!("dispatches {damaged}")]);
}

#[tokio::test(start_paused = true)]
async fn the_event_log_records_a_report_in_the_order_of_its_effects() {
    let home = TestHome::new();
    let worker = start_worker(&home, "dev").await;
    let sequence = home.store.wait_for_event(None).await.unwrap();
    report_success(&home, &worker).await;
    let entries = home.store.read(move |db| events::list_after(db, sequence)).await.unwrap();
    let expected = [
        Event::DispatchChanged { dispatch: worker.dispatch_id },
        Event::MailReceived { run: worker.run_id, mail: MessageId::new([1; 6]) },
        Event::TaskChanged { task: worker.task_id },
    ];
    assert_eq!(entries, (sequence + 1..).zip(expected).collect::<Vec<_>>());
}

//! A Run home in this process, with fake nodes. Use it on tokio's paused clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::cursor::CursorKey;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::{DispatchId, InputId, MessageId, Name, NodeId};
use orca_protocol::mail::{Mail, MailContent};
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::client::{StartReceipt, TaskToStart, WorkerStart};
use orca_protocol::methods::code::WorkspaceRequest;
use orca_protocol::methods::input::{
    Abandon, AwaitInput, ByDispatchId, Enqueue, InputState, InputView,
};
use orca_protocol::methods::mail::{DispatchEventKind, MailList, NotifyDispatchEvent};
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::team::{ArchiveWorker, AwaitChange, CancelPendingReports};
use orca_protocol::methods::worker::{
    AgentOptions, AwaitStart, Launch, Show, StartOutcome, Stop, Stopped, Target, WorkerView,
    Workload,
};
use orca_protocol::status::{AgentState, StartState, TerminalState, WorkerState};
use tempfile::TempDir;
use tokio::sync::watch;

use super::{Dependencies, RunHome, escalate_refusal};
use crate::config::paths::Layout;
use crate::outbox::Outbox;
use crate::rpc::memory::{MemoryNodes, new_worker_view};
use crate::rpc::{Duplex, NodeRef, Origin, Router};
use crate::store::Store;
use crate::util::random;

/// The peer that is called `box`. This node is called `home`.
pub const BOX: NodeRef = NodeRef::Peer(NodeId([1; 32]));

pub struct TestHome {
    pub store: Store,
    pub nodes: Arc<MemoryNodes>,
    pub home: RunHome,
    /// The worker role of both `home` and `box`.
    pub workers: Arc<watch::Sender<FakeWorkers>>,
    router: Router,
    _directory: TempDir,
}

impl TestHome {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let layout = Layout::from_root(directory.path().to_owned());
        let store = Store::open(&layout.database_path()).unwrap();
        let nodes = Arc::new(MemoryNodes::default());
        let workers = Arc::default();
        nodes.insert(NodeRef::Local, "home", new_worker_router(&workers));
        nodes.insert(BOX, "box", new_worker_router(&workers));
        let outbox = Arc::new(Outbox::new(store.clone(), nodes.clone()));
        outbox.start(escalate_refusal);
        let home = RunHome::new(Dependencies {
            layout,
            store: store.clone(),
            nodes: nodes.clone(),
            outbox,
            key: CursorKey([1; 32]),
            cache_environment: Box::new(|_, _| Box::pin(async { Box::new(()) as Box<dyn Send> })),
        });
        let mut router = Router::default();
        home.register_handlers(&mut router);
        Self { store, nodes, home, workers, router, _directory: directory }
    }

    /// Calls the Run home as its user. Dropping the future is a disconnect.
    pub async fn call<M: Method>(&self, method: &M) -> Result<M::Reply> {
        self.router.dispatch(Origin::User, &Frame::request(method)).await.result()
    }

    pub async fn open_stream<M: Method>(&self, method: &M) -> Duplex {
        self.router.dispatch(Origin::User, &Frame::request(method)).await.stream().unwrap()
    }

    pub async fn start(&self, start: WorkerStart) -> Result<StartReceipt> {
        Ok(self.call(&with_new_request_id(start)).await?.result)
    }

    /// Sends the worker's present view to the Run home, as `box` would.
    pub async fn notify(
        &self,
        dispatch: &DispatchId,
        kind: DispatchEventKind,
        mail: Option<(MessageId, MailContent)>,
    ) -> Result<()> {
        let worker = self.workers.borrow().views[dispatch].clone();
        self.send_event(BOX, NotifyDispatchEvent { worker, kind, mail }).await
    }

    pub async fn send_event(&self, sender: NodeRef, event: NotifyDispatchEvent) -> Result<()> {
        self.router.dispatch(Origin::Node(sender), &Frame::request(&event)).await.result()
    }

    /// Ends the worker on its node, and tells the Run home.
    pub async fn end_worker(&self, dispatch: &DispatchId, state: WorkerState) {
        self.workers.send_modify(|workers| workers.end(dispatch, state));
        self.notify(dispatch, DispatchEventKind::Ended, None).await.unwrap();
    }

    /// Returns the unread mail of the Run of [`new_coordinator`].
    pub async fn list_mail(&self) -> Vec<Mail> {
        let coordinator = new_coordinator();
        let request =
            MailList { coordinator, unread: true, types: Vec::new(), before: None, limit: 100 };
        self.call(&request).await.unwrap().messages.0
    }

    pub async fn wait_for_workers(&self, condition: impl FnMut(&FakeWorkers) -> bool) {
        let mut workers = self.workers.subscribe();
        let wait = tokio::time::timeout(Duration::from_secs(600), workers.wait_for(condition));
        wait.await.expect("the fake workers never met the condition").unwrap();
    }
}

/// What the fake nodes have been asked to do.
#[derive(Default)]
pub struct FakeWorkers {
    pub views: HashMap<DispatchId, WorkerView>,
    pub launches: Vec<Launch>,
    pub inputs: Vec<ByDispatchId<Enqueue>>,
    pub archived: Vec<DispatchId>,
    /// If set, every launch and input is refused with it.
    pub refusal: Option<Error>,
}

impl FakeWorkers {
    fn end(&mut self, dispatch: &DispatchId, state: WorkerState) {
        let view = self.views.get_mut(dispatch).unwrap();
        view.status.worker = state;
        view.status.terminal = TerminalState::Exited;
        view.status.agent = AgentState::Exited;
        view.revision += 1;
    }

    fn launch(&mut self, launch: Launch) -> Result<WorkerView> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let mut view =
            WorkerView { label: launch.label.clone(), ..new_worker_view(launch.dispatch.clone()) };
        match &launch.workload {
            Workload::Agent { options, .. } => view.agent = options.agent.clone().or(view.agent),
            Workload::Command(_) => view.agent = None,
            Workload::Reuse { terminal, .. } => view.terminal = terminal.clone(),
        }
        self.views.insert(launch.dispatch.clone(), view.clone());
        self.launches.push(launch);
        Ok(view)
    }

    fn enqueue(&mut self, input: ByDispatchId<Enqueue>) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.inputs.push(input);
        Ok(())
    }

    fn get_input(&self, id: InputId) -> Result<InputView> {
        let input = self.inputs.iter().find(|input| input.method.input == id);
        let input = input.ok_or_else(|| Error::new(ErrorCode::InputNotFound, "No such input."))?;
        Ok(InputView {
            input_id: id,
            state: InputState::Delivered,
            source: input.method.origin.clone(),
            text: input.method.text.clone(),
            clipped: false,
            waiting_for: None,
            reason: None,
            created_at: 0,
        })
    }

    fn stop(&mut self, Stop { target }: Stop) -> Result<Stopped> {
        let Target::Dispatch(dispatch) = target else { panic!("a Run home names a Dispatch") };
        self.end(&dispatch, WorkerState::Stopped);
        Ok(Stopped {
            worker: self.views[&dispatch].clone(),
            already_settled: false,
            ended_processes: 1,
        })
    }
}

pub fn new_coordinator() -> Coordinator {
    Coordinator { run: None, key: "/app".to_owned() }
}

/// Returns a start of an agent in a directory on `box`.
pub fn new_start(label: &str, options: AgentOptions) -> WorkerStart {
    WorkerStart {
        coordinator: new_coordinator(),
        on: Some("box".to_owned()),
        label: Some(Name::coerce(label, "")),
        workload: Workload::Agent { prompt: "fix the tests".to_owned(), options },
        workspace: WorkspaceRequest::Directory("/work".to_owned()),
        task: TaskToStart::New(Default::default()),
        caller: None,
        timeout_ms: 15_000,
    }
}

pub fn with_new_request_id<M>(method: M) -> Idempotent<M> {
    Idempotent { request: format!("req_{}", random::generate_u64()), method }
}

fn new_worker_router(workers: &Arc<watch::Sender<FakeWorkers>>) -> Router {
    let mut router = Router::default();
    add_fake(&mut router, workers, FakeWorkers::launch);
    add_fake(&mut router, workers, FakeWorkers::enqueue);
    add_fake(&mut router, workers, FakeWorkers::stop);
    add_fake(&mut router, workers, |workers, Show { dispatches }| {
        Ok(dispatches.iter().map(|dispatch| workers.views.get(dispatch).cloned()).collect())
    });
    add_fake(&mut router, workers, |workers, AwaitStart { dispatch, .. }| {
        Ok(StartOutcome {
            state: StartState::Ready,
            worker: workers.views[&dispatch].clone(),
            screen: None,
        })
    });
    add_fake(&mut router, workers, |workers, request: ByDispatchId<AwaitInput>| {
        workers.get_input(request.method.input)
    });
    add_fake(&mut router, workers, |workers, request: ByDispatchId<ArchiveWorker>| {
        workers.archived.push(request.dispatch.clone());
        if !workers.views.contains_key(&request.dispatch) {
            return Err(Error::new(ErrorCode::DispatchNotFound, "No such worker."));
        }
        workers.end(&request.dispatch, WorkerState::Stopped);
        Ok(())
    });
    add_fake(&mut router, workers, |_, _: ByDispatchId<Abandon>| Ok(()));
    add_fake(&mut router, workers, |_, _: ByDispatchId<CancelPendingReports>| Ok(()));
    // The fake nodes log no events.
    router.add(
        workers,
        async |_, _, AwaitChange { seen }| {
            if seen == 0 { Ok(1) } else { std::future::pending().await }
        },
    );
    router
}

fn add_fake<M: Method>(
    router: &mut Router,
    workers: &Arc<watch::Sender<FakeWorkers>>,
    handler: fn(&mut FakeWorkers, M) -> Result<M::Reply>,
) {
    router.add(workers, move |workers, _, request| async move {
        let mut reply = None;
        workers.send_modify(|workers| reply = Some(handler(workers, request)));
        reply.unwrap()
    });
}

//! The role's services in one process. No pane host runs: each worker is put in the database.

use std::fs;
use std::time::Duration;

use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::ids::InputId;
use orca_protocol::mail::{MailContent, MailType};
use orca_protocol::methods::input::Enqueue;
use orca_protocol::methods::mail::{AwaitAnswer, NotifyDispatchEvent, SubmitMail};
use orca_protocol::methods::role::{Origin, Role};
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::status::Agent;
use tempfile::TempDir;
use tokio::time::{Instant, timeout};

use super::state::testing::*;
use super::state::{Event, MAX_QUEUED_INPUTS, Worker};
use super::*;
use crate::rpc::memory::MemoryNodes;
use crate::store::requests::Request;
use crate::store::{self, StoreResult};

struct TestNode {
    role: WorkerRole,
    store: Store,
    layout: Layout,
    nodes: Arc<MemoryNodes>,
    outbox: Arc<Outbox>,
    _directory: TempDir,
}

impl TestNode {
    /// Stores `worker` after `events`, and does not load it yet.
    async fn new(mut worker: Worker, events: Vec<Event>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let layout = Layout::from_root(directory.path().to_owned());
        layout.create().unwrap();
        let store = Store::open(&layout.database_path()).unwrap();
        let nodes = Arc::new(MemoryNodes::default());
        let outbox = Arc::new(Outbox::new(store.clone(), nodes.clone()));
        let options = Options {
            layout: layout.clone(),
            orca: "absent".into(),
            linked: "absent".into(),
            background: false,
            terminal_only: false,
        };
        let role = WorkerRole::new(options, store.clone(), outbox.clone(), new_signer());
        let save = move |db: &rusqlite::Connection| {
            let mut effects = Vec::new();
            for event in events {
                let transition = worker.handle(event, 1)?;
                worker = transition.worker;
                effects.extend(transition.effects);
            }
            persistence::save_worker(db, None, &worker, effects)
        };
        store.write(save).await.unwrap();
        Self { role, store, layout, nodes, outbox, _directory: directory }
    }

    /// Loads the worker without a supervisor, so that only the test changes it.
    async fn with_loaded_worker(worker: Worker, events: Vec<Event>) -> Self {
        let node = Self::new(worker, events).await;
        node.role.status.registry.load_live_workers().await.unwrap();
        node
    }
}

fn new_signer() -> Signer {
    Signer::new(CursorKey([7; 32]))
}

/// Returns the digest that is stored with the receipt of `request`, in hexadecimal.
pub fn get_request_digest(request: &Request) -> String {
    let db = store::open_in_memory();
    request.save_receipt(&db, &(), false).unwrap();
    db.query_row("SELECT hex(digest) FROM requests", [], |row| row.get(0)).unwrap()
}

/// Asks a question, queues `input_count` inputs and then the answer, and waits for it twice.
async fn ask_behind_inputs(input_count: usize) -> [Result<Option<String>>; 2] {
    let worker = new_bound_worker();
    let capability = new_signer().derive_capability(&worker.pane.id);
    let question = new_mail(1, MailContent::question("Why?".into(), Vec::new()));
    let question_id = question.id.clone();
    let mut events = vec![Event::SubmitMail(question)];
    events.extend((0..input_count).map(|index| {
        let input = InputId::new(orca_protocol::digest(index.to_string()));
        Event::Enqueue(Enqueue { input, ..new_enqueue(0, Origin::Lead) })
    }));
    events.push(Event::Enqueue(Enqueue {
        input: InputId::for_answer(&question_id),
        answers: Some(question_id.clone()),
        ..new_enqueue(0, Origin::Lead)
    }));
    let node = TestNode::with_loaded_worker(worker, events).await;
    let request = AwaitAnswer { capability, question: question_id, timeout_ms: 0 };
    [
        node.role.mail.wait_for_answer(request.clone()).await,
        node.role.mail.wait_for_answer(request).await,
    ]
}

#[tokio::test]
async fn a_repeated_wait_returns_the_same_answer() {
    for answer in ask_behind_inputs(1).await {
        assert_eq!(answer.unwrap().as_deref(), Some("text"));
    }
}

#[tokio::test]
async fn an_answer_that_a_full_queue_refused_is_an_error() {
    for answer in ask_behind_inputs(MAX_QUEUED_INPUTS).await {
        let error = answer.unwrap_err();
        assert_eq!(error.code, ErrorCode::QuestionNotFound);
        assert!(error.message.contains("1000 inputs already wait"), "{}", error.message);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_that_opens_no_pane_in_time_is_an_error() {
    let opening = new_worker(Role::Lead, Some(Agent::Claude));
    let dispatch = opening.dispatch.id.clone();
    for events in [Vec::new(), vec![new_host_event(&opening, new_exit_event(0))]] {
        let node = TestNode::with_loaded_worker(opening.clone(), events).await;
        let started_at = Instant::now();
        let result = node.role.lifecycle.resume_worker(NodeRef::Local, dispatch.clone()).await;
        assert_eq!(result.unwrap_err().code, ErrorCode::WorkerBusy);
        assert!(started_at.elapsed() >= Duration::from_secs(30));
    }
}

#[tokio::test]
async fn mail_is_delivered_only_if_the_run_home_accepts_it() {
    for is_accepted in [true, false] {
        let worker = new_bound_worker();
        let capability = new_signer().derive_capability(&worker.pane.id);
        let node = TestNode::with_loaded_worker(worker, Vec::new()).await;
        let mut home = Router::default();
        home.add(&Arc::new(is_accepted), async |is_accepted, _, _: NotifyDispatchEvent| {
            if *is_accepted { Ok(()) } else { Err(Error::runtime("apply it", "a test refuses it")) }
        });
        node.nodes.insert(NodeRef::Local, "home", home);
        node.outbox.start(|_, _, _, _| Ok(()));
        let mail = new_mail(1, MailContent::new(MailType::Status, "subject", "body"));
        let request =
            Idempotent { request: "id".into(), method: SubmitMail { capability, ..mail } };
        let (is_delivered, _) = node.role.mail.submit_mail(request).await.unwrap().result;
        assert_eq!(is_delivered, is_accepted);
    }
}

#[tokio::test]
async fn a_cancelled_commit_is_still_published() {
    let node = TestNode::with_loaded_worker(new_bound_worker(), Vec::new()).await;
    let cell = node.role.status.registry.list_cells().remove(0);
    let (release, released) = std::sync::mpsc::channel();
    let commit = cell.lock_worker().await.run_transaction(move |transaction, _| {
        released.recv().unwrap();
        Ok(transaction.apply_event(Event::Abandon)?)
    });
    timeout(Duration::ZERO, commit).await.unwrap_err();
    release.send(()).unwrap();
    assert!(cell.lock_worker().await.get_worker().dispatch.state.is_abandoned());
}

#[tokio::test]
async fn an_undecodable_record_keeps_its_files_and_hides_no_other_worker() {
    for pane_column in ["pane_id", "NULL"] {
        let worker = new_bound_worker();
        let node = TestNode::new(worker.clone(), Vec::new()).await;
        let sql = format!("UPDATE assignments SET record = 'damaged', pane_id = {pane_column}");
        let damage =
            move |db: &rusqlite::Connection| -> StoreResult<()> { Ok(db.execute_batch(&sql)?) };
        node.store.write(damage).await.unwrap();
        let pane_files = node.layout.pane_directory(&worker.pane.id);
        let screen = node.layout.screen_path(worker.pane.id.as_str());
        fs::create_dir(&pane_files).and_then(|()| fs::write(&screen, "")).unwrap();

        node.role.supervisor.recover_workers().await.unwrap();
        assert_eq!(node.role.prune(i64::from(u32::MAX)).await.unwrap(), 0);
        assert!(pane_files.exists() && screen.exists());
        let undecodable = node.store.read(store::list_undecodable).await.unwrap();
        assert_eq!(undecodable, [format!("assignments {}", worker.dispatch.id)]);
        let show =
            async |dispatches| node.role.status.show_workers(NodeRef::Local, dispatches).await;
        assert!(show(vec![worker.dispatch.id.clone()]).await.is_err());
        assert!(show(vec![worker.dispatch.id.clone(), new_assignment(2).id]).await.is_ok());
    }
}

//! The outbox against in-memory nodes, on a paused clock.

use orca_protocol::ids::{InputId, MessageId, NodeId};
use orca_protocol::mail::{MailContent, MailType};
use orca_protocol::methods::input::{ByDispatchId, Enqueue};
use orca_protocol::methods::mail::{DispatchEventKind, NotifyDispatchEvent};
use orca_protocol::methods::role::Origin;
use orca_protocol::methods::team::ArchiveWorker;
use tempfile::TempDir;
use tokio::sync::watch;

use super::*;
use crate::rpc::Router;
use crate::rpc::memory::{MemoryNodes, new_worker_view};
use crate::store::events::{self, Event};

struct Fixture {
    store: Store,
    nodes: Arc<MemoryNodes>,
    outbox: Arc<Outbox>,
    /// The text of each input, and the subject of each mail, that the peer has accepted.
    received: Arc<watch::Sender<Vec<String>>>,
    _directory: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&directory.path().join("orca.db")).unwrap();
        let nodes = Arc::new(MemoryNodes::default());
        let outbox = Arc::new(Outbox::new(store.clone(), nodes.clone()));
        outbox.start(|db, dispatch, item, _| match item {
            Some(OutboxItem::Enqueue(input)) if input.method.interrupt => {
                Err(Error::invalid("No escalation.").into())
            }
            _ => events::append(
                db,
                &Event::DispatchChanged { dispatch: dispatch.to_owned().try_into().unwrap() },
            ),
        });
        let fixture =
            Self { store, nodes, outbox, received: Arc::default(), _directory: directory };
        fixture.start_peer("bad");
        fixture
    }

    /// The peer refuses the text `refused`, and never finishes an archive.
    fn start_peer(&self, refused: &'static str) {
        let accept = move |received: &watch::Sender<Vec<String>>, text: String| {
            if text == refused {
                return Err(Error::runtime("store it", "the record is damaged"));
            }
            received.send_modify(|received| received.push(text));
            Ok(())
        };
        let mut router = Router::default();
        router.add(&self.received, move |received, _, request: ByDispatchId<Enqueue>| {
            std::future::ready(accept(&received, request.method.text))
        });
        router.add(&self.received, move |received, _, event: NotifyDispatchEvent| {
            std::future::ready(accept(&received, event.mail.unwrap().1.subject))
        });
        router.add(&self.received, |_, _, _: ByDispatchId<ArchiveWorker>| std::future::pending());
        self.nodes.insert(PEER, "box", router);
    }

    async fn push(&self, item: OutboxItem) {
        self.store.write(move |db| outbox::push(db, PEER, item)).await.unwrap();
    }

    async fn flush(&self, dispatch: u8) -> Result<()> {
        self.outbox.flush(PEER, &DispatchId::new([dispatch; 6]), Duration::from_secs(5)).await
    }

    async fn wait_for_received(&self, count: usize) -> Vec<String> {
        let mut received = self.received.subscribe();
        let wait = received.wait_for(|received| received.len() >= count);
        timeout(Duration::from_secs(60), wait).await.unwrap().unwrap().clone()
    }

    async fn count_refused(&self) -> usize {
        self.store.read(outbox::list_refused).await.unwrap().len()
    }
}

fn new_input(dispatch: u8, text: &str) -> OutboxItem {
    let method = Enqueue {
        input: InputId::new([0; 6]),
        text: text.to_owned(),
        interrupt: false,
        origin: Origin::User,
        answers: None,
    };
    OutboxItem::Enqueue(ByDispatchId { dispatch: DispatchId::new([dispatch; 6]), method })
}

fn new_report(subject: &str) -> OutboxItem {
    OutboxItem::Notify(NotifyDispatchEvent {
        worker: new_worker_view(DispatchId::new([1; 6])),
        kind: DispatchEventKind::Mail,
        mail: Some((MessageId::new([0; 6]), MailContent::new(MailType::Status, subject, ""))),
    })
}

#[tokio::test(start_paused = true)]
async fn a_commit_alone_sends_its_items_in_order_also_after_an_outage() {
    let fixture = Fixture::new();
    fixture.push(new_input(1, "a")).await;
    assert_eq!(fixture.wait_for_received(1).await, ["a"]);
    fixture.nodes.set_connected(PEER, false);
    for text in ["b", "c", "d"] {
        fixture.push(new_input(1, text)).await;
    }
    assert_eq!(fixture.flush(1).await.unwrap_err().code, ErrorCode::RemoteRuntimeUnavailable);
    fixture.nodes.set_connected(PEER, true);
    assert_eq!(fixture.wait_for_received(4).await, ["a", "b", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_archive_delays_only_its_own_dispatch() {
    let fixture = Fixture::new();
    let archive = ByDispatchId { dispatch: DispatchId::new([1; 6]), method: ArchiveWorker };
    fixture.push(OutboxItem::Archive(archive)).await;
    fixture.push(new_input(1, "behind the archive")).await;
    fixture.push(new_input(2, "other")).await;
    assert_eq!(fixture.flush(2).await, Ok(()));
    assert!(fixture.flush(1).await.is_err());
    assert_eq!(*fixture.received.borrow(), ["other"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_report_is_kept_escalated_and_sent_again_after_a_restart() {
    let fixture = Fixture::new();
    fixture.push(new_report("bad")).await;
    assert!(fixture.flush(1).await.unwrap_err().message.contains("the record is damaged"));
    assert_eq!(fixture.wait_for_received(1).await, ["The Run home refused a worker's mail"]);
    let nodes = fixture.nodes.clone();
    fixture.store.write(move |db| outbox::prune_refused(db, i64::MAX, &*nodes)).await.unwrap();
    assert_eq!(fixture.count_refused().await, 1);

    let mut commits = fixture.store.watch(Table::Outbox);
    fixture.start_peer("nothing");
    assert_eq!(fixture.wait_for_received(2).await[1], "bad");
    while fixture.count_refused().await > 0 {
        commits.changed().await.unwrap();
    }
    assert_eq!(fixture.flush(1).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_refused_input_fails_alone_and_is_not_sent_again() {
    let fixture = Fixture::new();
    fixture.push(new_input(1, "bad")).await;
    fixture.push(new_input(1, "good")).await;
    assert_eq!(fixture.flush(1).await, Ok(()));
    assert_eq!(fixture.store.read(|db| events::list_after(db, 0)).await.unwrap().len(), 1);
    fixture.start_peer("nothing");
    fixture.push(new_input(1, "later")).await;
    assert_eq!(fixture.wait_for_received(2).await, ["good", "later"]);
    assert_eq!(fixture.count_refused().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_report_for_a_removed_node_is_kept_until_it_is_pruned() {
    let fixture = Fixture::new();
    fixture.nodes.remove(PEER);
    fixture.push(new_report("result")).await;
    assert!(fixture.flush(1).await.is_err());
    assert_eq!(fixture.count_refused().await, 1);
    let nodes = fixture.nodes.clone();
    fixture.store.write(move |db| outbox::prune_refused(db, i64::MAX, &*nodes)).await.unwrap();
    assert_eq!(fixture.count_refused().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_input_is_not_sent_after_an_outage() {
    let fixture = Fixture::new();
    fixture.nodes.set_connected(PEER, false);
    fixture.push(new_input(1, "withdrawn")).await;
    assert!(fixture.flush(1).await.is_err());
    let dispatch = DispatchId::new([1; 6]);
    fixture.store.write(move |db| outbox::withdraw_inputs(db, &dispatch)).await.unwrap();
    fixture.nodes.set_connected(PEER, true);
    fixture.push(new_input(1, "next")).await;
    assert_eq!(fixture.wait_for_received(1).await, ["next"]);
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_row_is_kept_and_blocks_nothing() {
    let fixture = Fixture::new();
    fixture.nodes.set_connected(PEER, false);
    fixture.push(new_input(1, "damaged")).await;
    fixture.store.write(|db| Ok(db.execute("UPDATE outbox SET frame = x'00'", [])?)).await.unwrap();
    fixture.nodes.set_connected(PEER, true);
    fixture.push(new_input(1, "next")).await;
    assert_eq!(fixture.wait_for_received(1).await, ["next"]);
    assert_eq!(fixture.count_refused().await, 1);
    assert_eq!(fixture.store.read(|db| events::list_after(db, 0)).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_cannot_be_escalated_is_kept_and_blocks_nothing() {
    let fixture = Fixture::new();
    let OutboxItem::Enqueue(mut input) = new_input(1, "bad") else { unreachable!() };
    input.method.interrupt = true;
    fixture.push(OutboxItem::Enqueue(input)).await;
    fixture.push(new_input(1, "next")).await;
    assert_eq!(fixture.wait_for_received(1).await, ["next"]);
    assert_eq!(fixture.count_refused().await, 1);
}

const PEER: NodeRef = NodeRef::Peer(NodeId([1; 32]));

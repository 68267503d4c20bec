//! The leads' pending requests for the user's approval. They are held in memory only.

use std::sync::Arc;
use std::time::Duration;

use orca_protocol::ids::Name;
use orca_protocol::methods::team::{ApprovalRequest, ResolveApproval};
use tokio::sync::{oneshot, watch};

use crate::rpc::Router;
use crate::store::Store;
use crate::store::events::{self, AttentionReason, Event};
use crate::util::random;

pub struct ApprovalService {
    store: Store,
    /// Oldest first.
    pending: watch::Sender<Vec<PendingApproval>>,
}

impl ApprovalService {
    pub fn new(store: Store) -> Self {
        Self { store, pending: watch::Sender::default() }
    }

    pub fn register_handlers(self: &Arc<Self>, router: &mut Router) {
        router.add(self, async |approvals, _, request| Ok(approvals.resolve_approval(request)));
    }

    /// Notifies the user and waits for the decision. Dropping the future withdraws the request.
    pub async fn request_approval(&self, question: String, timeout: Duration) -> Decision {
        let number = random::generate_u64();
        let (sender, receiver) = oneshot::channel();
        let approval = PendingApproval { request: ApprovalRequest { number, question }, sender };
        self.pending.send_modify(|pending| pending.push(approval));
        let _guard = WithdrawalGuard { service: self, number };

        let event = Event::AttentionRequired {
            label: Name::coerce("lead", "lead"),
            reason: AttentionReason::Consent,
            summary: "lead asks for your yes; answer with `orca team confirm`".to_owned(),
        };
        // The request is listed even if the event cannot be stored.
        let _ = self.store.write(move |db| events::append(db, &event)).await;
        match tokio::time::timeout(timeout, receiver).await {
            Ok(Ok(true)) => Decision::Approved,
            Ok(_) => Decision::Denied,
            Err(_) => Decision::TimedOut,
        }
    }

    /// Applies the answer in `request`, if there is one, and returns the requests still pending.
    fn resolve_approval(&self, request: ResolveApproval) -> Vec<ApprovalRequest> {
        if let Some((number, is_approved)) = request.answer
            && let Some(approval) = self.remove_request(number)
        {
            let _ = approval.sender.send(is_approved);
        }
        self.list_pending()
    }

    pub fn list_pending(&self) -> Vec<ApprovalRequest> {
        self.pending.borrow().iter().map(|approval| approval.request.clone()).collect()
    }

    /// Returns a receiver that is marked as changed when a request is added or removed.
    pub fn subscribe(&self) -> watch::Receiver<Vec<PendingApproval>> {
        self.pending.subscribe()
    }

    fn remove_request(&self, number: u64) -> Option<PendingApproval> {
        let mut removed = None;
        self.pending.send_if_modified(|pending| {
            removed = pending.extract_if(.., |approval| approval.request.number == number).next();
            removed.is_some()
        });
        removed
    }
}

pub enum Decision {
    Approved,
    Denied,
    TimedOut,
}

pub struct PendingApproval {
    request: ApprovalRequest,
    sender: oneshot::Sender<bool>,
}

struct WithdrawalGuard<'a> {
    service: &'a ApprovalService,
    number: u64,
}

impl Drop for WithdrawalGuard<'_> {
    fn drop(&mut self) {
        self.service.remove_request(self.number);
    }
}

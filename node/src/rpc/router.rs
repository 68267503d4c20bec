//! The node's one dispatcher. It enforces the method table's `access` and `kind` for every handler.

use std::collections::HashMap;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::NodeId;
use orca_protocol::methods::{Access, MethodKind};
use orca_protocol::revision::Revision;
use tokio::sync::watch;

use super::{Duplex, NodeRef, Reply};
use crate::util::runtime::{BoxFuture, run_to_completion};

#[derive(Default)]
pub struct Router {
    routes: HashMap<u16, Route>,
}

impl Router {
    /// Serves a query or a mutation with `handler`, which gets a clone of `service`.
    pub fn add<M, S, F>(
        &mut self,
        service: &Arc<S>,
        handler: impl Fn(Arc<S>, RequestContext, M) -> F + Send + Sync + 'static,
    ) where
        M: Method,
        S: Send + Sync + 'static,
        F: Future<Output = Result<M::Reply>> + Send + 'static,
    {
        const { assert!(!matches!(M::KIND, MethodKind::Stream), "use add_stream") };
        self.add_raw(service, move |service, context: RequestContext, request: M| {
            let revision = context.revision;
            let result = handler(service, context, request);
            async move { Ok(Frame::reply_at(revision, &result.await).into()) }
        });
    }

    /// Serves a method whose stream stays open.
    pub fn add_stream<M, S, F>(
        &mut self,
        service: &Arc<S>,
        handler: impl Fn(Arc<S>, RequestContext, M) -> F + Send + Sync + 'static,
    ) where
        M: Method<Reply = ()>,
        S: Send + Sync + 'static,
        F: Future<Output = Result<Duplex>> + Send + 'static,
    {
        const { assert!(matches!(M::KIND, MethodKind::Stream), "declare `kind: Stream`") };
        self.add_raw(service, move |service, context, request: M| {
            let stream = handler(service, context, request);
            async move { stream.await.map(Reply::Stream) }
        });
    }

    /// Serves a method whose reply is already encoded, as that of a forwarded request is.
    pub fn add_raw<M, S, F>(
        &mut self,
        service: &Arc<S>,
        handler: impl Fn(Arc<S>, RequestContext, M) -> F + Send + Sync + 'static,
    ) where
        M: Method,
        S: Send + Sync + 'static,
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let service = service.clone();
        let handler: Handler = Box::new(move |context, request| {
            Ok(Box::pin(handler(service.clone(), context, request.body()?)))
        });
        let route = Route { access: M::ACCESS, kind: M::KIND, handler };
        assert!(self.routes.insert(M::NUMBER, route).is_none(), "{} has two handlers", M::NAME);
    }

    /// Runs the handler of `request`. Dropping the future cancels a query, but not a mutation.
    pub async fn dispatch(&self, origin: Origin, request: &Frame) -> Reply {
        let Some(route) = self.routes.get(&request.tag()) else {
            return request.method_not_found().into();
        };
        let (_connected, disconnect) = watch::channel(());
        let revision = request.revision();
        let run = async {
            let caller = origin.authorize(route.access)?;
            let reply = (route.handler)(RequestContext { caller, revision, disconnect }, request)?;
            match route.kind {
                MethodKind::Mutation => run_to_completion(reply).await,
                MethodKind::Query | MethodKind::Stream => reply.await,
            }
        };
        run.await.unwrap_or_else(|error| Frame::reply_at::<()>(revision, &Err(error)).into())
    }
}

/// Where a request comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The local socket, the spool, or a full member's `--environment`.
    User,
    /// The other role of this node, or a full member.
    Node(NodeRef),
    WorkerOnlyPeer(NodeId),
}

impl Origin {
    /// Returns the calling node, if this origin may call a method with `access`.
    fn authorize(self, access: Access) -> Result<NodeRef> {
        match (self, access) {
            (Self::User | Self::Node(NodeRef::Local), Access::Local | Access::LocalOrFullNode) => Ok(NodeRef::Local),
            (Self::Node(node), Access::LocalOrFullNode | Access::FullNode | Access::AnyNode) => {
                Ok(node)
            }
            (Self::WorkerOnlyPeer(id), Access::AnyNode) => Ok(NodeRef::Peer(id)),
            (Self::WorkerOnlyPeer(_), _) => Err(Error::new(
                ErrorCode::Forbidden,
                "A worker-only member takes work, but cannot start or read anything on other nodes.",
            )
            .with_next_step("Run this from a full member.")),
            _ => Err(Error::new(ErrorCode::Forbidden, "The caller may not use this method.")
                .with_next_step("Use the `orca` command on that node, or --environment.")),
        }
    }
}

/// What a handler knows about its caller.
#[derive(Clone)]
pub struct RequestContext {
    /// `Local` for the node's user too.
    pub caller: NodeRef,
    /// The revision at which to encode the items of a stream.
    pub revision: Revision,
    disconnect: watch::Receiver<()>,
}

impl RequestContext {
    /// Resolves once nobody waits for the reply. A mutation can end a long wait with it.
    pub async fn wait_for_disconnect(&self) {
        // Nothing is ever sent, so this returns when the sender is dropped.
        let _ = self.disconnect.clone().changed().await;
    }
}

struct Route {
    access: Access,
    kind: MethodKind,
    handler: Handler,
}

type Handler =
    Box<dyn Fn(RequestContext, &Frame) -> Result<BoxFuture<'static, Result<Reply>>> + Send + Sync>;

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use orca_protocol::methods::client::{ExecuteForwarded, Prune, Pruned};
    use orca_protocol::methods::mesh::Gossip;
    use orca_protocol::methods::worker::Show;
    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test]
    async fn each_origin_reaches_only_the_methods_that_the_table_opens_to_it() {
        let (mut router, service) = (Router::default(), Arc::new(()));
        router.add(&service, async |_, _, _: Prune| Err(Error::invalid("reached")));
        router.add(&service, async |_, _, _: Show| Err(Error::invalid("reached")));
        router.add(&service, async |_, _, _: ExecuteForwarded| Err(Error::invalid("reached")));
        router.add(&service, async |_, _, _: Gossip| Err(Error::invalid("reached")));
        let prune = Frame::request(&Prune { days: 0 });
        let requests = [
            prune.clone(),
            Frame::request(&Show { dispatches: Vec::new() }),
            Frame::request(&ExecuteForwarded(prune)),
            Frame::request(&Gossip { statements: Vec::new() }),
        ];
        let peer = NodeId([1; 32]);
        for (origin, expected) in [
            (Origin::User, [true, true, false, false]),
            (Origin::Node(NodeRef::Local), [true, true, true, true]),
            (Origin::Node(NodeRef::Peer(peer)), [false, true, true, true]),
            (Origin::WorkerOnlyPeer(peer), [false, false, false, true]),
        ] {
            for (request, is_allowed) in requests.iter().zip(expected) {
                let code = router.dispatch(origin, request).await.result::<()>().unwrap_err().code;
                let expected =
                    if is_allowed { ErrorCode::InvalidArgument } else { ErrorCode::Forbidden };
                assert_eq!(code, expected, "{origin:?} calls {}", request.tag());
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_disconnect_cancels_a_query_but_not_a_mutation() {
        let (mut router, finished) = (Router::default(), Arc::new(watch::Sender::new(Vec::new())));
        router.add(&finished, async |finished, _, _: Show| {
            sleep(Duration::from_secs(2)).await;
            finished.send_modify(|names| names.push("query"));
            Ok(Vec::new())
        });
        router.add(&finished, async |finished, context: RequestContext, _: Prune| {
            context.wait_for_disconnect().await;
            sleep(Duration::from_secs(2)).await;
            finished.send_modify(|names| names.push("mutation"));
            Ok(Pruned { dispatches: 0, tasks: 0, messages: 0, workers: 0 })
        });
        for request in
            [Frame::request(&Show { dispatches: Vec::new() }), Frame::request(&Prune { days: 0 })]
        {
            let call = router.dispatch(Origin::User, &request);
            assert!(timeout(Duration::from_secs(1), call).await.is_err());
        }
        let mut names = finished.subscribe();
        assert_eq!(*names.wait_for(|names| !names.is_empty()).await.unwrap(), ["mutation"]);
    }
}

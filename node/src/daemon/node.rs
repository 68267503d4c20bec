//! Builds the node's services, and connects them to each other.

use std::sync::Arc;

use orca_protocol::error::{Error, Result};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::client::{NetworkSettings, NodeInfo, Shutdown};
use orca_protocol::revision::Revision;
use tokio::sync::Notify;

use super::doctor::InstalledProgram;
use super::node_client::{MeshNodeClient, SharedRouter};
use super::{Options, StartMode, forward, handlers, notifier, spool};
use crate::config::Config;
use crate::config::paths::Layout;
use crate::mesh::{self, Keys, Mesh, Service};
use crate::outbox::Outbox;
use crate::platform;
use crate::rpc::{self, NodeClient, Origin, Router, Stream};
use crate::run_home::{self, CacheEnvironment, RunHome};
use crate::store::Store;
use crate::worker::{self, WorkerRole};

pub(super) struct Node {
    pub(super) layout: Layout,
    pub(super) store: Store,
    pub(super) mesh: Arc<Mesh>,
    pub(super) nodes: Arc<dyn NodeClient>,
    pub(super) router: SharedRouter,
    pub(super) workers: Arc<WorkerRole>,
    pub(super) run_home: RunHome,
    pub(super) installed: InstalledProgram,
    pub(super) shutdown: Notify,
    start_mode: StartMode,
}

impl Node {
    /// Recovers the panes and replays the spool before it opens the port or sends anything.
    pub(super) async fn start(options: Options) -> Result<Arc<Self>> {
        let config = Config::load(&options.layout)?;
        let (node, outbox) = Self::build(&options).await?;
        let mut router = Router::default();
        handlers::register_handlers(&mut router, &node);
        forward::register_handlers(&mut router, &node);
        node.workers.register_handlers(&mut router);
        node.run_home.register_handlers(&mut router);
        node.router.set(router);

        notifier::start(&node).await?;
        spool::replay(&node).await;
        node.workers.take_over();
        node.join_network(options.network, config).await?;
        outbox.start(run_home::escalate_refusal);
        Ok(node)
    }

    /// Serves one connection to the local socket.
    pub(super) async fn serve_local(self: Arc<Self>, stream: impl Stream) {
        let mut was_shutdown = false;
        let (router, flag) = (&self.router, &mut was_shutdown);
        let handle = move |request: Frame| async move {
            *flag = is_shutdown(&request);
            router.dispatch(Origin::User, &request).await
        };
        rpc::serve_local(stream, handle).await;
        if was_shutdown {
            self.shutdown.notify_one();
        }
    }

    pub(super) fn get_info(&self) -> NodeInfo {
        NodeInfo {
            pid: std::process::id(),
            name: self.mesh.name(),
            id: self.mesh.id(),
            version: crate::VERSION.to_owned(),
            listen: self.mesh.listen_address().map(|address| address.to_string()),
            live_workers: self.workers.list_terminals().len() as u32,
            members: self.mesh.member_count(),
            supervised: self.start_mode == StartMode::Service,
            protocol_revision: Revision::CURRENT.0.into(),
        }
    }

    async fn build(options: &Options) -> Result<(Arc<Self>, Arc<Outbox>)> {
        let layout = options.layout.clone();
        let orca = platform::get_executable_path()
            .map_err(|error| Error::runtime("find this program", error))?;
        let linked =
            platform::link_program(&orca, &layout.bin_directory()).unwrap_or_else(|error| {
                tracing::warn!(%error, "workers may not find this program by the name orca");
                orca.clone()
            });
        let installed = InstalledProgram::at(orca.clone());
        let store = Store::open(&layout.database_path())?;
        let keys = Keys::load(&store).await?;
        let key = keys.cursor_key();

        let router = SharedRouter::default();
        let mesh_router = router.clone();
        let service: Service = Box::new(move |origin, request| {
            let router = mesh_router.clone();
            Box::pin(async move { router.dispatch(origin, &request).await })
        });
        let mesh = Mesh::load(store.clone(), keys, service).await?;
        let nodes: Arc<dyn NodeClient> =
            Arc::new(MeshNodeClient { mesh: mesh.clone(), router: router.clone() });
        let outbox = Arc::new(Outbox::new(store.clone(), nodes.clone()));

        let worker_options = worker::Options {
            layout: layout.clone(),
            orca,
            linked,
            background: options.start_mode != StartMode::Foreground,
            terminal_only: options.terminal_only,
        };
        let workers =
            WorkerRole::recover(worker_options, store.clone(), outbox.clone(), key.clone()).await?;
        let run_home = RunHome::new(run_home::Dependencies {
            layout: layout.clone(),
            store: store.clone(),
            nodes: nodes.clone(),
            outbox: outbox.clone(),
            key,
            cache_environment: connect_environment_cache(workers.clone()),
        });
        let node = Self {
            layout,
            store,
            mesh,
            nodes,
            router,
            workers,
            run_home,
            installed,
            shutdown: Notify::new(),
            start_mode: options.start_mode,
        };
        Ok((Arc::new(node), outbox))
    }

    /// `flags` take precedence over `config`. Only a failure to apply a flag stops the node.
    async fn join_network(&self, flags: NetworkSettings, config: Config) -> Result<()> {
        let has_flags = flags.name.is_some() || flags.listen.is_some() || flags.advertise.is_some();
        let settings = NetworkSettings {
            name: flags.name.or(config.name),
            listen: flags.listen.or(config.listen),
            advertise: flags.advertise.or(config.advertise),
        };
        match mesh::apply_network_settings(&self.mesh, settings.clone()).await {
            // A laptop can wake on another network, or with a full disk. Its own workers must
            // stay reachable.
            Err(error) if !has_flags => mesh::retry_network_settings(&self.mesh, settings, error),
            result => result?,
        }
        Ok(())
    }
}

fn connect_environment_cache(workers: Arc<WorkerRole>) -> CacheEnvironment {
    Box::new(move |dispatch, environment| {
        let workers = workers.clone();
        Box::pin(async move {
            Box::new(workers.cache_environment(&dispatch, environment).await) as Box<dyn Send>
        })
    })
}

pub(super) fn is_shutdown(request: &Frame) -> bool {
    request.tag() == Shutdown::NUMBER && request.body::<Shutdown>().is_ok()
}

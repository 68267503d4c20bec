//! The checks of `orca doctor` that concern the node itself.

use std::path::PathBuf;
use std::time::SystemTime;

use orca_protocol::error::{Error, Result};
use orca_protocol::methods::doctor::Check;

use super::Node;
use crate::config::Config;
use crate::config::paths::Layout;
use crate::mesh;
use crate::store::outbox;
use crate::util::fs::write_atomically;
use crate::util::runtime::run_blocking;
use crate::{platform, store};

pub(super) async fn check_running(node: &Node) -> Result<Vec<Check>> {
    let (layout, installed) = (node.layout.clone(), node.installed.clone());
    let (program, files) = run_blocking(move || (installed.check(), check_files(&layout))).await?;
    let config = Config::load_async(&node.layout).await;
    let config_result = async { check_config(node, config.as_ref().map_err(Error::clone)?).await };
    let mut checks = vec![Check::new("node", program)];
    checks.extend(files);
    checks.extend([
        Check::new("records", check_records(node).await),
        Check::new("outbox", check_outbox(node).await),
        Check::new("config", config_result.await),
        Check::new("panes", check_panes(node).await),
    ]);
    let config = config.unwrap_or_default();
    let (mesh, programs) =
        tokio::join!(mesh::check_health(&node.mesh), node.workers.check_programs(&config));
    Ok(checks.into_iter().chain(mesh).chain(programs?).collect())
}

/// Runs the checks that need no node.
pub fn check_stopped(layout: &Layout) -> Vec<Check> {
    if !layout.root().exists() {
        return Vec::new();
    }
    let config = Check::new("config", Config::load(layout).map(|_| describe_config(layout)));
    check_files(layout).into_iter().chain([config]).collect()
}

/// The node's executable as it was when the node started.
#[derive(Clone)]
pub(super) struct InstalledProgram {
    path: PathBuf,
    modified_at: Option<SystemTime>,
}

impl InstalledProgram {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { modified_at: path.metadata().and_then(|file| file.modified()).ok(), path }
    }

    fn check(self) -> Result<String> {
        const RESTART: &str =
            "Run `orca shutdown`; the next command starts the new one, and workers keep running.";
        let current = Self::at(self.path);
        let path = current.path.display();
        if current.modified_at.is_none() {
            return Err(Error::invalid(format!("{path} is gone, and its workers' hooks run it."))
                .with_next_step("Install Orca at that path again.")
                .with_next_step(RESTART));
        }
        if current.modified_at != self.modified_at {
            let message = format!("{path} has been replaced since the node started.");
            return Err(Error::invalid(message).with_next_step(RESTART));
        }
        Ok(format!("Orca {}, pid {}, from {path}.", crate::VERSION, std::process::id()))
    }
}

/// Checks `config` against the stored team settings and the installed programs.
async fn check_config(node: &Node, config: &Config) -> Result<String> {
    node.run_home.check_team_settings().await?;
    if let Some(program) = &config.notify {
        let environment = node.workers.get_base_environment().await?;
        let search_path = platform::get_variable(&environment, "PATH").unwrap_or_default();
        program.resolve_arguments(search_path).map_err(|error| {
            Error::invalid(format!("The notify command cannot be run: {error}."))
                .with_next_step("Give it as a list: the program, and then each argument.")
        })?;
    }
    Ok(describe_config(&node.layout))
}

async fn check_records(node: &Node) -> Result<String> {
    let rows = node.store.read(store::list_undecodable).await?;
    if rows.is_empty() {
        return Ok("Every stored record can be decoded.".to_owned());
    }
    let message = format!(
        "{} stored record(s) cannot be decoded, and are kept: {}.",
        rows.len(),
        join_first(&rows)
    );
    Err(Error::invalid(message)
        .with_next_step("Everything else works. To get them back, restore orca.db from a backup."))
}

/// Only an item that a repair can still deliver fails the check.
async fn check_outbox(node: &Node) -> Result<String> {
    let items = node.store.read(outbox::list_refused).await?;
    if items.is_empty() {
        return Ok("No queued request has been refused.".to_owned());
    }
    let describe = |item: &outbox::RefusedItem| {
        format!("{} on {} ({})", item.dispatch, node.nodes.get_name(item.node), item.refusal)
    };
    let list = join_first(&items.iter().map(describe).collect::<Vec<_>>());
    let message =
        format!("{} queued request(s) were not delivered, and are kept: {list}.", items.len());
    if !items.iter().any(|item| item.may_be_accepted_later(&*node.nodes)) {
        return Ok(message);
    }
    Err(Error::invalid(message)
        .with_next_step("Upgrade or repair that node and restart it; reports are then sent again."))
}

async fn check_panes(node: &Node) -> Result<String> {
    let count = node.workers.list_unrecorded_panes().await.len();
    if count == 0 {
        return Ok("Every running pane host has a record.".to_owned());
    }
    let database = node.layout.database_path();
    Err(Error::invalid(format!(
        "{count} running pane host(s) have no readable record in {}.",
        database.display()
    ))
    .with_next_step("If the `records` check has failed, repair that first. Otherwise `orca shutdown --all` ends them, with every other worker."))
}

fn check_files(layout: &Layout) -> [Check; 2] {
    let directory = Check::new("state folder", check_state_directory(layout));
    let path = layout.database_path();
    let database = if store::exists(&path) {
        Check::new("database", store::check(&path).map(|()| "It is sound.".to_owned()))
    } else {
        Check::skipped("database", "The first start makes it.")
    };
    [directory, database]
}

fn check_state_directory(layout: &Layout) -> Result<String> {
    let (root, probe) = (layout.root().display(), layout.scratch_directory().join("probe"));
    layout.create()?;
    let written =
        write_atomically(&probe, &[0; PROBE_BYTES]).and_then(|()| std::fs::remove_file(&probe));
    written.map(|()| format!("{root} is private, and takes writes.")).map_err(|error| {
        Error::invalid(format!("Nothing can be written in {root}: {error}."))
            .with_next_step("Make room on its disk, and check that it is yours.")
    })
}

fn describe_config(layout: &Layout) -> String {
    let path = layout.config_path();
    let state = if path.exists() { "sound" } else { "absent, which is fine" };
    format!("{} is {state}.", path.display())
}

fn join_first(items: &[String]) -> String {
    items[..items.len().min(MAX_NAMED_ITEMS)].join(", ")
}

const PROBE_BYTES: usize = 64 << 10;
const MAX_NAMED_ITEMS: usize = 10;

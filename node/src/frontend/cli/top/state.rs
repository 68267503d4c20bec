//! The state of `orca top`.

use std::collections::HashMap;

use orca_protocol::ids::{DispatchId, Name};
use orca_protocol::methods::team::{Dashboard, DashboardRun, DashboardWorker};
use orca_protocol::status::TerminalState;
use ratatui::widgets::ListState;
use tokio::task::JoinHandle;

use super::feed::Feed;
use super::{Event, Events};

pub struct Top {
    pub node: String,
    pub dashboard: Dashboard,
    pub is_connected: bool,
    pub selected: Option<DispatchId>,
    pub list: ListState,
    pub feeds: HashMap<DispatchId, Feed>,
    pub mode: Mode,
    pub notice: String,
    /// The height of a conversation's window.
    pub page_height: usize,
    /// Acknowledges the selected worker's result, unless the selection moves on first.
    pub acknowledge_task: Option<JoinHandle<()>>,
    pub events: Events,
}

/// A confirmation or a draft stores its worker, because the selection may change meanwhile.
pub enum Mode {
    Navigating,
    Composing(Draft),
    ConfirmingStop(DispatchId, Name),
}

#[derive(Clone)]
pub struct Draft {
    pub dispatch: DispatchId,
    pub label: Name,
    pub text: String,
    pub interrupt: bool,
}

impl Top {
    pub fn new(node: String, events: Events) -> Self {
        let (dashboard, selected, list, feeds, notice, page, acknowledge_task) = Default::default();
        Self {
            node,
            dashboard,
            is_connected: true,
            selected,
            list,
            feeds,
            mode: Mode::Navigating,
            notice,
            page_height: page,
            acknowledge_task,
            events,
        }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Dashboard(dashboard) => self.replace_dashboard(dashboard),
            Event::Disconnected => self.is_connected = false,
            Event::Feed(dispatch, update) => {
                if let Some(feed) = self.feeds.get_mut(&dispatch) {
                    feed.apply(*update);
                }
            }
            Event::Notice(notice) => self.notice = notice,
            Event::SendFailed(draft, cause) => {
                self.notice = cause;
                if let Mode::Navigating = self.mode {
                    self.mode = Mode::Composing(draft);
                }
            }
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = &DashboardWorker> {
        self.dashboard.runs.iter().flat_map(|run| &run.workers)
    }

    pub fn selection(&self) -> Option<(&DashboardRun, &DashboardWorker)> {
        self.dashboard.runs.iter().find_map(|run| {
            run.workers
                .iter()
                .find(|worker| Some(&worker.view.dispatch_id) == self.selected.as_ref())
                .map(|worker| (run, worker))
        })
    }

    /// Returns the selected Run's lead, and the worker to show beside it.
    pub fn get_lead_and_worker(&self) -> [Option<&DashboardWorker>; 2] {
        let Some((run, selected)) = self.selection() else { return [None; 2] };
        let focused = || run.workers.iter().find(|worker| worker.focused).or(run.workers.get(1));
        [
            run.workers.iter().find(|worker| worker.is_lead),
            if selected.is_lead { focused() } else { Some(selected) },
        ]
    }

    /// Opens a feed for each Dispatch in `shown`, and closes the others.
    pub fn set_open_feeds(&mut self, shown: &[DispatchId]) {
        self.feeds.retain(|dispatch, _| shown.contains(dispatch));
        for dispatch in shown {
            self.feeds
                .entry(dispatch.clone())
                .or_insert_with(|| Feed::open(dispatch.clone(), self.events.clone()));
        }
    }

    fn replace_dashboard(&mut self, dashboard: Dashboard) {
        let focus = |top: &Self| {
            top.selection()
                .and_then(|(run, _)| run.workers.iter().find(|worker| worker.focused))
                .map(|worker| worker.view.dispatch_id.clone())
        };
        let (before, index) = (
            focus(self),
            self.workers()
                .position(|worker| Some(&worker.view.dispatch_id) == self.selected.as_ref()),
        );
        (self.dashboard, self.is_connected) = (dashboard, true);
        match (self.selection(), focus(self)) {
            (None, _) => {
                self.selected = self
                    .workers()
                    .take(index.unwrap_or(0) + 1)
                    .last()
                    .map(|worker| worker.view.dispatch_id.clone())
            }
            (Some((_, selected)), Some(focused))
                if !selected.is_lead && before.as_ref() != Some(&focused) =>
            {
                self.selected = Some(focused)
            }
            _ => {}
        }
        let live = self
            .dashboard
            .runs
            .iter()
            .flat_map(|run| &run.workers)
            .filter(|worker| worker.view.status.terminal == TerminalState::Running);
        for worker in live {
            self.feeds
                .get_mut(&worker.view.dispatch_id)
                .into_iter()
                .for_each(Feed::restart_if_finished);
        }
    }
}

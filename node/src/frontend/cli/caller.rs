//! The arguments that name a Run or a worker.

use clap::Args;
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::caller::{Coordinator, DispatchRef};

use crate::client::get_caller_key;

#[derive(Args)]
pub struct RunChoice {
    /// The Run to use [default: the one bound to this pane, agent session or repository]
    #[arg(long, env = "ORCA_RUN", value_name = "ID", hide_env_values = true)]
    run: Option<String>,
}

impl From<Option<String>> for RunChoice {
    fn from(run: Option<String>) -> Self {
        Self { run }
    }
}

impl RunChoice {
    pub fn coordinator(self) -> Coordinator {
        Coordinator { run: self.run.filter(|run| !run.is_empty()), key: get_caller_key() }
    }

    pub fn dispatch(self, name: String) -> DispatchRef {
        // A Dispatch id needs no Run, so skip the search for the repository.
        let is_id = DispatchId::try_from(name.clone()).is_ok();
        DispatchRef {
            coordinator: if is_id { Coordinator::default() } else { self.coordinator() },
            name,
        }
    }
}

#[derive(Args)]
pub struct Labelled {
    /// The worker's label or Dispatch id
    worker: String,
    #[command(flatten)]
    run: RunChoice,
}

impl Labelled {
    pub fn by_id(dispatch: &DispatchId) -> Self {
        Self { worker: dispatch.to_string(), run: None.into() }
    }

    pub fn dispatch(self) -> DispatchRef {
        self.run.dispatch(self.worker)
    }
}

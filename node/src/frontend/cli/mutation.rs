//! Mutating commands. Each has a request id that makes it idempotent.

use clap::Args;
use orca_protocol::error::Result;
use orca_protocol::frame::Method;
use orca_protocol::methods::runs::{Idempotent, IdempotentReply};
use serde::Serialize;

use super::output::{Outcome, Output};
use crate::client;

#[derive(Args)]
pub struct Retry {
    /// An idempotency key: repeating the command with the same id has no further effect
    #[arg(long, value_name = "ID")]
    retry_request: Option<String>,
}

impl Retry {
    pub fn call<M, T>(self, method: M) -> Result<Mutated<T>>
    where
        Idempotent<M>: Method<Reply = IdempotentReply<T>>,
    {
        self.call_with_request_id(|request| client::call(&Idempotent { request, method }))
    }

    pub fn call_with_request_id<T>(
        self,
        change: impl FnOnce(String) -> Result<IdempotentReply<T>>,
    ) -> Result<Mutated<T>> {
        let request_id = self.retry_request.unwrap_or_else(client::new_request_id);
        match change(request_id.clone()) {
            Ok(IdempotentReply { result, replayed }) => {
                Ok(Mutated { result, mutation: Mutation { request_id, replayed } })
            }
            Err(mut error) if error.is_unavailable() => {
                let step = format!(
                    "Repeat the command with --retry-request {request_id}, which cannot do it twice."
                );
                error.data.orchestration_request_id = Some(request_id);
                Err(error.with_next_step(step))
            }
            Err(error) => Err(error),
        }
    }
}

#[derive(Serialize)]
pub struct Mutated<T> {
    #[serde(flatten)]
    pub result: T,
    mutation: Mutation,
}

impl<T> Mutated<T> {
    pub fn map<U>(self, shape: impl FnOnce(T) -> U) -> Mutated<U> {
        Mutated { result: shape(self.result), mutation: self.mutation }
    }

    pub fn print(&self, output: &mut Output, text: impl FnOnce(&T) -> String) -> Outcome
    where
        T: Serialize,
    {
        output.print_result(self, || text(&self.result))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Mutation {
    request_id: String,
    replayed: bool,
}

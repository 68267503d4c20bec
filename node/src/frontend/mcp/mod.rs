//! `orca mcp`: serves the tool registry on standard input and output.
//!
//! An agent runs this process outside its sandbox. The node checks each call against the caller's
//! role; the role here only selects which tools are listed.

mod mail;

use std::fmt::Display;

use orca_protocol::error::{Error, Result};
use orca_protocol::json::Object;
use orca_protocol::methods::mail::MailSender;
use orca_protocol::methods::team::{Principal, TeamReply};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::client;
use crate::tools::definitions::CheckInbox;
use crate::tools::{self, Audience, MailCall, Tool, ToolError, ToolInfo, instructions, reply};
use crate::util::runtime::run_blocking;

pub fn serve(principal: Principal) -> Result<()> {
    fn to_error(cause: impl Display) -> Error {
        Error::runtime("serve MCP", cause)
    }
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(to_error)?;
    let result = runtime.block_on(async {
        let service =
            Server { principal }.serve(rmcp::transport::stdio()).await.map_err(to_error)?;
        service.waiting().await.map(drop).map_err(to_error)
    });
    runtime.shutdown_background();
    result
}

struct Server {
    principal: Principal,
}

impl ServerHandler for Server {
    /// An agent in a pane gets its instructions at launch instead.
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(crate::agents::MCP_SERVER, crate::VERSION));
        match self.principal {
            Principal::Client { .. } => config.with_instructions(instructions::for_client()),
            _ => config,
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let audiences = match self.principal {
            Principal::Pane(_) => vec![tools::get_pane_audience()],
            _ => vec![Audience::Lead, Audience::ExternalLead, Audience::Member],
        };
        let tools =
            ToolInfo::list().filter(|tool| audiences.contains(&tool.audience)).map(|tool| {
                rmcp::model::Tool::new(tool.name, (tool.get_description)(), (tool.get_schema)())
            });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    /// A tool that is not listed can still be called, so that the caller learns why it is refused.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = ToolInfo::find(&request.name)
            .ok_or_else(|| ErrorData::invalid_params(ToolError::unknown_tool().message, None))?;
        let principal = self.principal.clone();
        let parameters = request.arguments.unwrap_or_default();
        let TeamReply { ok, json } =
            run_blocking(move || run_tool(tool, principal, parameters, &context))
                .await
                .map_err(|error| ErrorData::internal_error(error.message, None))?;
        let content = vec![ContentBlock::text(json)];
        let result =
            if ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
        Ok(result.into())
    }
}

fn run_tool(
    tool: &ToolInfo,
    principal: Principal,
    parameters: Object,
    context: &RequestContext<RoleServer>,
) -> TeamReply {
    if MailCall::contains(tool.name) {
        return match MailCall::parse(tool.name, parameters) {
            Ok(call) => mail::handle_call(call, get_sender(context)),
            Err(error) => reply::encode_error(tool.name, error),
        };
    }
    let reply =
        client::call_tool_by_name(principal, tool.name, parameters, |request, may_start| {
            if tool.is_cancellable {
                client::call_until(request, may_start, context.ct.cancelled())
            } else {
                client::call_with(request, may_start)
            }
        });
    // Reports that are not acknowledged, after a cancellation or an error, are returned again.
    if tool.name == CheckInbox::NAME
        && !context.ct.is_cancelled()
        && let Ok(inbox) = reply::decode::<CheckInbox>(&reply)
    {
        let _ = client::acknowledge_reports(&inbox);
    }
    reply
}

/// Returns the request metadata with which the node distinguishes a worker from its subagents.
fn get_sender(context: &RequestContext<RoleServer>) -> MailSender {
    let get_metadata = |key| Some(context.meta.get(key)?.as_str()?.to_owned());
    MailSender::Tool {
        session: get_metadata("threadId"),
        call: get_metadata("claudecode/toolUseId"),
    }
}

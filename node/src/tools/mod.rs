//! The tools that agents call, shared by MCP, the CLI and the Run home.
//!
//! [`definitions`] has each tool's parameter and output types, and the registry names each tool
//! once. A tool's handler returns a [`ToolResult`]; [`reply`] converts it to and from JSON.

pub mod definitions;
mod error;
pub mod instructions;
mod registry;
pub mod reply;

use std::env;

use orca_protocol::methods::role::Role;

pub use error::{ErrorDetails, NextStep, ToolError, ToolErrorCode, ToolResult};
pub use registry::{Audience, LeadCall, MailCall, MemberCall, Tool, ToolInfo};

pub fn role_name(role: &Role) -> &'static str {
    match role {
        Role::Task => "worker",
        Role::Lead => LEAD_ROLE,
        Role::Member(_) => MEMBER_ROLE,
    }
}

/// Returns the audience that [`ROLE_VARIABLE`] selects for the pane that this process runs in.
pub fn get_pane_audience() -> Audience {
    match env::var(ROLE_VARIABLE).as_deref() {
        Ok(LEAD_ROLE) => Audience::Lead,
        Ok(MEMBER_ROLE) => Audience::Member,
        _ => Audience::Worker,
    }
}

/// Tells `orca mcp` which tools to list. It grants no access.
pub const ROLE_VARIABLE: &str = "ORCA_ROLE";
const LEAD_ROLE: &str = "lead";
const MEMBER_ROLE: &str = "member";

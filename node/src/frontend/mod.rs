//! The interfaces for people and agents. A front end makes a request and renders its reply; the
//! rules are in the node.

pub mod cli;
pub mod mcp;

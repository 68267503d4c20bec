//! `orca mesh …`

use std::io::{self, BufRead, IsTerminal, Read};

use clap::{Args, Subcommand};
use orca_protocol::error::{Error, Result};
use orca_protocol::ids::Name;
use orca_protocol::methods::client::{
    MemberView, MeshInvite, MeshJoin, MeshList, MeshRemove, NetworkSettings,
};

use super::output::{Outcome, Output, format_age};
use super::progress::while_waiting;
use super::table::format_table;
use crate::client;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Create an invite code with which one other machine can join
    Invite {
        /// The new member runs workers, but cannot start or read anything on other nodes
        #[arg(long)]
        worker_only: bool,
        /// How long the code is valid
        #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..=900))]
        expires_in: u32,
        #[command(flatten)]
        network: NetworkFlags,
    },
    /// Join the mesh of the machine that created the code
    Join {
        /// The code; read from standard input if omitted or `-`
        #[arg(allow_negative_numbers = true)]
        code: Vec<String>,
        #[command(flatten)]
        network: NetworkFlags,
    },
    /// List the members and whether each can be reached
    List,
    /// Remove a member permanently
    Remove {
        /// The member's name or id
        name: String,
    },
    /// Remove this machine from its mesh
    Leave,
}

#[derive(Args)]
pub struct NetworkFlags {
    /// This node's name; it is saved [default: the host name]
    #[arg(long, value_parser = name)]
    name: Option<Name>,
    /// The UDP address to listen on; it is saved [default: every interface, port 6768]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// An additional host name or address at which peers reach this node; it is saved
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Vec<String>,
}

impl From<NetworkFlags> for NetworkSettings {
    fn from(NetworkFlags { name, listen, advertise }: NetworkFlags) -> Self {
        Self { name, listen, advertise: Some(advertise).filter(|hosts| !hosts.is_empty()) }
    }
}

pub fn name(text: &str) -> Result<Name> {
    text.to_owned().try_into()
}

impl Command {
    pub fn run(self, output: &mut Output) -> Outcome {
        match self {
            Self::Invite { worker_only, expires_in, network } => {
                let invite = client::call(&MeshInvite {
                    network: network.into(),
                    worker_only,
                    valid_seconds: expires_in,
                })?;
                output.print_result(&invite, || {
                    let permissions = if worker_only { "That machine will take work from every member, but cannot start or read anything on them." } else { "Like an SSH key, it lets that machine start processes on every member, and them on it." };
                    let lifetime = if expires_in < 120 { format!("{expires_in} seconds") } else { format!("{} minutes", expires_in / 60) };
                    format!("On the other machine, run:\n\n  orca mesh join {}\n\nThe code works once, for {lifetime}. Keep it private.\n{permissions}", invite.code)
                })
            }
            Self::Join { code, network } => {
                let code = if code.iter().all(|word| word == "-") {
                    read_code(output)?
                } else {
                    code.concat()
                };
                let joined = while_waiting("the inviter", || {
                    client::call(&MeshJoin { network: network.into(), code })
                })?;
                let role = if joined.worker_only { ", worker-only" } else { "" };
                output.print_result(&joined, || {
                    format!(
                        "Joined {} as {}{role}. The mesh has {} members.",
                        joined.via, joined.name, joined.members
                    )
                })
            }
            Self::List => {
                let members = client::call(&MeshList)?;
                let head =
                    ["NAME", "SYSTEM", "VERSION", "STATE", "ROUND TRIP", "LAST CONTACT", "ID"];
                output.print_result(&members, || {
                    format_table(head, members.nodes.iter().map(format_member_row))
                })
            }
            Self::Remove { name } => remove_member(Some(name), output),
            Self::Leave => remove_member(None, output),
        }
    }
}

fn remove_member(name: Option<String>, output: &mut Output) -> Outcome {
    let leaving = name.is_none();
    let removed = client::call(&MeshRemove { name })?;
    output.print_result(&removed, || {
        let done = if leaving { "Left the mesh.".to_owned() } else { format!("Removed {}.", removed.name) };
        match removed.not_reached.join(", ") {
            names if names.is_empty() => done,
            names => format!("{done} Not reached yet: {names}. Each hears from the next node that it meets that knows."),
        }
    })
}

/// Reads all of a pipe, or reads a terminal up to the line that completes the code.
fn read_code(output: &mut Output) -> Result<String> {
    let is_terminal = io::stdin().is_terminal();
    if is_terminal {
        let _ = output.print_note("Paste the invite code:");
    }
    let mut code = String::new();
    for line in io::stdin().lock().take(MAX_CODE_BYTES).split(b'\n') {
        let line = line.map_err(|error| Error::runtime("read the code", error))?;
        code.push_str(&String::from_utf8_lossy(&line));
        if is_terminal
            && (line.trim_ascii().is_empty() || crate::mesh::invite::Code::parse(&code).is_ok())
        {
            break;
        }
    }
    Ok(code)
}

fn format_member_row(node: &MemberView) -> [String; 7] {
    let state = match node {
        MemberView { is_self: true, .. } => "this node",
        MemberView { reachable: true, .. } => "reachable",
        _ => "unreachable",
    };
    [
        node.name.clone(),
        node.os.clone(),
        node.version.clone(),
        format!("{state}{}", if node.worker_only { ", worker-only" } else { "" }),
        node.round_trip_ms.map_or("-".to_owned(), |time| format!("{time:.1} ms")),
        node.last_contact.map_or("-".to_owned(), format_age),
        node.id.short(),
    ]
}

const MAX_CODE_BYTES: u64 = 64 * 1024;

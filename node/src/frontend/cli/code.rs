//! `orca diff`, `orca pull` and `orca repo`.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use clap::{Args, Subcommand};
use orca_protocol::ids::Name;
use orca_protocol::methods::code::{self, FileChange, OnNode, Registered, Repositories};
use orca_protocol::methods::input::ByDispatchRef;
use serde_json::json;

use super::caller::Labelled;
use super::name::ORCA;
use super::output::{Outcome, Output, escape_control_characters};
use super::progress::while_transferring_code;
use super::table::format_table;
use crate::client;

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    worker: Labelled,
    /// List the changed files with their line counts
    #[arg(long)]
    stat: bool,
    /// With --json, continue from a page's nextCursor
    #[arg(long)]
    cursor: Option<String>,
}

impl Diff {
    pub fn run(self, output: &mut Output) -> Outcome {
        let method = code::Diff { stat: self.stat, cursor: self.cursor, large: !output.json };
        let (mut request, mut files) =
            (ByDispatchRef { dispatch: self.worker.dispatch(), method }, Vec::new());
        let mut is_empty = true;
        loop {
            let page = client::call(&request)?;
            if output.json {
                return output.print_json(&page);
            }
            let patch = page.patch.unwrap_or_default();
            print_patch(&patch, output)?;
            files.extend(page.files.into_iter().flatten());
            is_empty &= patch.is_empty() && files.is_empty();
            page.warnings
                .iter()
                .try_for_each(|warning| output.print_note(&format!("Warning: {warning}")))?;
            request.dispatch.name = page.dispatch_id.to_string();
            request.method.cursor = page.next_cursor;
            match &request.method.cursor {
                Some(_) => {}
                None if is_empty => {
                    return output.print_note("The worker's files are as they were at its start.");
                }
                None if files.is_empty() => return Ok(()),
                None => return output.print_result(&(), || format_stat(&files)),
            }
        }
    }
}

#[derive(Args)]
pub struct Pull {
    #[command(flatten)]
    worker: Labelled,
    /// The branch to create or update [default: orca/LABEL]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl Pull {
    pub fn run(self, output: &mut Output) -> Outcome {
        let pull = code::Pull {
            request: client::new_request_id(),
            dispatch: self.worker.dispatch(),
            branch: self.branch,
            caller: client::get_caller()?,
        };
        let pulled = while_transferring_code(&pull.request, || client::call(&pull))?;
        output.print_result(&pulled, || {
            let (branch, verb) =
                (&pulled.branch, if pulled.unchanged { "was already" } else { "is now" });
            let lines = [
                Some(format!("{branch} {verb} at {:.10} in {}.", pulled.commit, pulled.repository)),
                pulled
                    .uncommitted
                    .then(|| "Its last commit holds all that was uncommitted in the worktree, with any changes that the start sent.".to_owned()),
                (!pulled.omitted_work.is_empty()).then(|| format!("Left out: the worker's work in {}.", pulled.omitted_work.join(", "))),
                (!pulled.omitted_repositories.is_empty()).then(|| {
                    format!(
                        "Left out, as repositories of their own: {}",
                        pulled.omitted_repositories.join(", ")
                    )
                }),
            ];
            lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
        })
    }
}

#[derive(Args)]
pub struct Repo {
    /// The node that has the repository [default: this one]
    #[arg(long, global = true, value_name = "NODE")]
    on: Option<String>,
    #[command(subcommand)]
    command: RepoCommand,
}

#[derive(Subcommand)]
enum RepoCommand {
    /// Register a repository, so that --repo can name it
    Add {
        /// The repository's directory [default: the current one]
        directory: Option<String>,
        #[arg(long, hide = true, conflicts_with = "directory")]
        path: Option<String>,
        /// The name to register [default: the directory's name]
        #[arg(long, value_parser = super::mesh::name)]
        name: Option<Name>,
    },
    /// List the registered repositories
    List,
    /// Unregister a repository; its files are kept
    Remove {
        /// The name that it was registered under
        #[arg(value_parser = super::mesh::name)]
        name: Name,
    },
}

impl Repo {
    pub fn run(self, output: &mut Output) -> Outcome {
        let method = match self.command {
            RepoCommand::List => Repositories::List,
            RepoCommand::Remove { name } => Repositories::Remove(name),
            RepoCommand::Add { directory, path, name } => {
                let mut path = directory.or(path).unwrap_or_else(|| ".".to_owned());
                if self.on.is_none() && !client::is_forwarding() && !path.starts_with('~') {
                    path = std::path::absolute(path)?.to_string_lossy().into_owned();
                }
                Repositories::Add { path, name }
            }
        };
        let repos = client::call(&OnNode { node: self.on, method })?;
        let row = |repo: &Registered| [repo.name.to_string(), repo.path.clone()];
        output.print_result(&json!({"repos": repos}), || {
            if repos.is_empty() {
                "No repository is registered.".to_owned()
            } else {
                format_table(["NAME", "DIRECTORY"], repos.iter().map(row))
            }
        })
    }
}

/// Preserves line endings, so that the patch applies.
fn print_patch(patch: &str, output: &mut Output) -> Outcome {
    let mut is_exact = true;
    for line in patch.split_inclusive('\n') {
        let text = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
        let style = match line.as_bytes() {
            _ if !output.colour => Style::new(),
            [b'+', ..] => AnsiColor::Green.on_default(),
            [b'-', ..] => AnsiColor::Red.on_default(),
            [b'@', ..] => AnsiColor::Cyan.on_default(),
            [b' ', ..] => Style::new(),
            _ => Style::new().bold(),
        };
        let escaped = escape_control_characters(text);
        is_exact &= escaped == text;
        write!(output.out, "{style}{escaped}{style:#}{}", &line[text.len()..])?;
    }
    if is_exact {
        Ok(())
    } else {
        output.print_note(&format!(
            "Warning: Control characters are shown as pictures; `{ORCA} pull` brings them exactly."
        ))
    }
}

fn format_stat(files: &[FileChange]) -> String {
    let row = |file: &FileChange| {
        let path = file
            .old_path
            .as_ref()
            .map_or(file.path.clone(), |old| format!("{old} => {}", file.path));
        let lines = file
            .additions
            .zip(file.deletions)
            .map_or("binary".to_owned(), |(added, deleted)| format!("+{added} -{deleted}"));
        [file.status.clone(), lines, path.replace('\n', "\\n")]
    };
    let total = |count: fn(&FileChange) -> Option<u64>| files.iter().filter_map(count).sum::<u64>();
    let table = format_table(["CHANGE", "LINES", "FILE"], files.iter().map(row));
    format!(
        "{table}\n{} file(s), +{} -{}",
        files.len(),
        total(|file| file.additions),
        total(|file| file.deletions)
    )
}

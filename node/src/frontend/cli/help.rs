//! Help, usage errors, completions and manual pages. Only these build the full command tree.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Args, Command, ValueHint};
use clap_complete::Shell;
use orca_protocol::error::Error;
use serde_json::json;

use super::name::ORCA;
use super::output::{Outcome, Output};

/// Prints the help or usage error for a command line that did not parse. A usage error has exit
/// code 1, and is typed under `--json`.
pub fn handle_parse_error(root: Command, args: &[OsString]) -> ExitCode {
    let mut root = build_documented_command(root);
    let Err(mut error) = root.try_get_matches_from_mut(args) else { return ExitCode::FAILURE };
    if let Some(tip) = suggest_correction(&root, &error, args) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    let was_requested = matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
    if !args.iter().take_while(|word| *word != "--").any(|word| word == "--json") {
        let _ = error.print();
        return if was_requested { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let (text, mut output) = (error.render().to_string(), Output::new(true));
    if was_requested {
        let result = match error.kind() {
            ErrorKind::DisplayVersion => json!({"version": crate::VERSION}),
            _ => json!({"help": text}),
        };
        let printed = output.print_result(&result, String::new);
        return output.finish(printed);
    }
    let cause = ["\n\nUsage:", "\n\nFor more"]
        .iter()
        .fold(&*text, |text, end| text.split(end).next().unwrap_or(text));
    let message =
        cause.trim_start_matches("error:").split_whitespace().collect::<Vec<_>>().join(" ");
    output.finish(Err(Error::invalid(message)
        .with_next_step("Add --help to see the command's usage.")
        .into()))
}

#[derive(Args)]
pub struct Completions {
    /// The shell to complete for
    shell: Shell,
}

impl Completions {
    pub fn run(self, root: Command, output: &mut Output) -> Outcome {
        let mut script = Vec::new();
        // The generator splits a name at a space, and for bash also at a dash.
        let program_name = ORCA.to_string();
        if program_name.contains(' ') {
            return Err(Error::invalid("A name with a space has no completions.")
                .with_next_step("Rename the program.")
                .into());
        }
        let name = if self.shell == Shell::Bash { "orca" } else { &program_name };
        let mut root = root.name(name.to_owned());
        root.build();
        root = with_files_only_for_paths(root);
        clap_complete::generate(self.shell, &mut root, name, &mut script);
        let script = String::from_utf8_lossy(&script)
            .replace("-o default orca\n", &format!("-o default {program_name}\n"));
        output.print_result(&json!({"script": script}), || script.trim_end().to_owned())
    }
}

#[derive(Args)]
pub struct Man {
    /// The output directory; it gets one page for the program and one for each command
    directory: PathBuf,
}

impl Man {
    pub fn run(self, root: Command, output: &mut Output) -> Outcome {
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| {
                clap_mangen::generate_to(
                    build_documented_command(root.disable_help_subcommand(true)),
                    &self.directory,
                )
            })
            .map_err(|error| {
                Error::runtime(&format!("write in {}", self.directory.display()), error)
            })?;
        output.print_result(&json!({"folder": self.directory.to_string_lossy()}), || {
            format!("The pages are in {}.", self.directory.display())
        })
    }
}

/// A shell completes file names for any value that has no hint.
fn with_files_only_for_paths(command: Command) -> Command {
    let hinted = |argument: Arg| match argument.get_value_hint() {
        ValueHint::Unknown if argument.get_action().takes_values() => {
            argument.value_hint(ValueHint::Other)
        }
        _ => argument,
    };
    command.mut_args(hinted).mut_subcommands(with_files_only_for_paths)
}

fn build_documented_command(root: Command) -> Command {
    let mut root = root.name(ORCA.to_string());
    root.build();
    with_examples(root, "orca")
}

/// Adds examples to the help: all of its own for a command, and the first of each subcommand for a
/// group.
fn with_examples(command: Command, path: &str) -> Command {
    let examples_of = |path: String| {
        EXAMPLES.lines().filter(move |line| format!("{line} ").starts_with(&format!("{path} ")))
    };
    let examples: Vec<&str> = match path {
        "orca" => EXAMPLES.lines().take_while(|line| !line.is_empty()).collect(),
        _ if command.has_subcommands() => {
            let first =
                |child: &Command| examples_of(format!("{path} {}", child.get_name())).next();
            command.get_subcommands().filter_map(first).take(MAX_GROUP_EXAMPLES).collect()
        }
        _ => examples_of(path.to_owned()).collect(),
    };
    if examples.is_empty() {
        return command;
    }
    let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
    let lines: String = examples
        .iter()
        .map(|line| format!("\n  {ORCA}{}", line.trim_start_matches("orca")))
        .collect();
    command.after_help(format!("{notes}Examples:{lines}")).mut_subcommands(|child| {
        let path = format!("{path} {}", child.get_name());
        with_examples(child, &path)
    })
}

/// Returns a suggestion for the cases in which clap's own would mislead.
fn suggest_correction(root: &Command, error: &clap::Error, args: &[OsString]) -> Option<String> {
    if let Some(ContextValue::String(subcommand)) = error.get(ContextKind::InvalidSubcommand) {
        let is_first = args
            .iter()
            .skip(1)
            .find(|word| *word != "--json")
            .is_some_and(|word| word == subcommand.as_str());
        if let Some((_, command)) =
            ALIASES.iter().find(|(alias, _)| alias == subcommand && is_first)
        {
            return Some(format!("did you mean `{ORCA} {command}`?"));
        }
        let fits = |(group, command): &(&Command, &Command)| {
            group.get_name() != "help"
                && [subcommand.clone(), format!("worker-{subcommand}")]
                    .contains(&command.get_name().to_owned())
        };
        let all = root
            .get_subcommands()
            .flat_map(|group| group.get_subcommands().map(move |command| (group, command)));
        let found: Vec<String> = all
            .filter(fits)
            .map(|(group, command)| format!("`{ORCA} {group} {command}`"))
            .collect();
        return (!found.is_empty()).then(|| format!("did you mean {}?", found.join(" or ")));
    }
    // Clap suggests `--` for a value with a dash, but here the agent's arguments follow that.
    let starts = args.iter().any(|word| word == "start" || word == "worker-start");
    let has = |kind| error.get(kind).is_some();
    let tip = if has(ContextKind::Suggested) {
        "a task that starts with a dash goes after --spec"
    } else {
        "a task of several words goes in quotes"
    };
    (starts && error.kind() == ErrorKind::UnknownArgument && !has(ContextKind::SuggestedArg))
        .then(|| tip.to_owned())
}

/// The first paragraph is the top-level example. Tests run each line, in order.
const EXAMPLES: &str = include_str!("examples.txt");
/// Other programs' names for a command, each with Orca's equivalent.
const ALIASES: [(&str, &str); 5] =
    [("list", "ls"), ("ps", "ls"), ("kill", "stop"), ("logs", "read"), ("version", "--version")];
const MAX_GROUP_EXAMPLES: usize = 4;

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::frontend::cli::Arguments;

    fn collect_undocumented(command: &Command, found: &mut Vec<String>) {
        let path = command.get_bin_name().unwrap_or_default();
        if !command.get_after_help().is_some_and(|text| text.to_string().contains("Examples:")) {
            found.push(path.to_owned());
        }
        let bare =
            command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_help().is_none());
        found.extend(bare.map(|argument| format!("{path} {argument}")));
        let shown = command
            .get_subcommands()
            .filter(|child| !child.is_hide_set() && child.get_name() != "help");
        shown.for_each(|child| collect_undocumented(child, found));
    }

    #[test]
    fn every_command_has_an_example_and_every_argument_a_description() {
        Arguments::command().debug_assert();
        let mut found = Vec::new();
        collect_undocumented(&build_documented_command(Arguments::command()), &mut found);
        assert_eq!(found, [""; 0]);
    }
}

//! The examples in `--help` and in the manual, run as they stand on two nodes.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use orca_tests::git::Checkout;
use orca_tests::team::{Client, Lead};
use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, expect_string, wait_for_value};
use serde_json::Value;

use crate::doctor::run_doctor;

const HELP: &str = include_str!("../../../node/src/frontend/cli/examples.txt");

#[test]
fn every_example_in_the_help_works_with_json() {
    run_examples(HELP.lines().filter(|line| !line.is_empty()));
}

#[test]
fn every_example_in_the_manual_works() {
    let mut count = 0;
    for page in list_pages() {
        let own: Vec<&str> = find_code_blocks(&page, "sh")
            .flat_map(str::lines)
            .filter(|line| line.starts_with("orca "))
            .collect();
        // A page may begin where the first example has left off.
        let has = |args: &str| own.iter().any(|line| line.contains(args));
        let steps = if has("mesh join") { 0 } else { 3 - usize::from(has("--label fix")) };
        let begun = HELP.lines().take(steps);
        if !own.is_empty() {
            run_examples(begun.chain(own.iter().copied()));
        }
        count += own.len();
    }
    assert!(count > 35, "{count}");
}

#[test]
fn the_manuals_config_is_valid() {
    let (node, page) = (Node::new(&TestEnvironment::new(), "home"), read_page("docs/config.md"));
    node.configure(find_code_blocks(&page, "toml").next().unwrap());
    assert_eq!(run_doctor(&node, &[]).0, ["node"]);
}

#[test]
fn the_manual_lists_every_command() {
    let page = read_page("docs/commands.md");
    for line in HELP.lines().filter(|line| !line.is_empty()) {
        let args: Vec<&str> = line.split(' ').collect();
        let is_listed = |count| {
            page.contains(&format!(
                "| `{}`",
                args[1..].iter().take(count).copied().collect::<Vec<_>>().join(" ")
            ))
        };
        assert!(is_listed(1) || is_listed(2), "{line}");
    }
}

fn get_repository_root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read_page(name: &str) -> String {
    fs::read_to_string(get_repository_root().join(name)).unwrap()
}

fn list_pages() -> Vec<String> {
    let docs = fs::read_dir(get_repository_root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().unwrap() == "md")
        .map(|path| fs::read_to_string(path).unwrap())
        .chain([read_page("README.md")])
        .collect()
}

fn find_code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn run_examples<'a>(lines: impl Iterator<Item = &'a str>) {
    let environment = TestEnvironment::new();
    let (home, other) = (environment.start_node("laptop"), environment.start_node("box"));
    // Whatever the unit would run, with no manager to run it.
    environment.install_script(
        "systemctl",
        "[ \"$2\" != restart ] || setsid orca service run \"$ORCA_HOME\" >/dev/null 2>&1 &",
    );
    environment.install_script("loginctl", "");
    let identify = "RUN echo $ORCA_HOME $ORCA_DISPATCH_CAPABILITY > $HOME/worker; echo fixed >> new.txt\nSAY done";
    let values = [
        ("fix the tests", identify),
        ("Write the release notes.", identify),
        ("now the docs", "SLEEP 600"),
        ("127.0.0.1:6768", "127.0.0.1:0"),
        ("~/.local/share/man/man1", "../man"),
    ];
    let values = values.map(|(arg, value)| (arg, value.to_owned())).into();
    let mut reader =
        Reader { checkout: Checkout::new(&home, "app"), home: &home, other: &other, values };
    lines.for_each(|line| reader.run(line));
}

/// Runs each example, replacing its upper-case placeholders with earlier results.
struct Reader<'a> {
    home: &'a Node,
    other: &'a Node,
    checkout: Checkout<'a>,
    values: HashMap<&'static str, String>,
}

impl Reader<'_> {
    fn run(&mut self, line: &str) {
        let typed = shlex::split(line).unwrap();
        let mut args: Vec<&str> =
            typed[1..].iter().map(|arg| self.values.get(&**arg).unwrap_or(arg).as_str()).collect();
        args.retain(|arg| *arg != "--json");
        let (file, is_worker) = (
            self.home.environment.home().join("worker"),
            args.contains(&"ask") || args.contains(&"--type"),
        );
        let transcript;
        match args[..] {
            ["attach", ..] | ["team", "confirm"] => return self.run_in_terminal(&args),
            ["serve", ..] | ["read", "-f", ..] => {
                return assert_eq!(
                    self.home.spawn_json_stream(&args).next().unwrap()["ok"],
                    true,
                    "{line}"
                );
            }
            ["mcp", ..] => {
                return assert!(
                    Client::of(self.home, self.checkout.command(&args))
                        .expect_ok("start_team", Value::Object(Default::default()))
                        .is_object()
                );
            }
            ["transcript", ..] => {
                transcript = self.home.environment.wait_for_transcript("echo fixed");
                args[3] = transcript.to_str().unwrap();
                return assert!(self.home.capture_stdout(&args).contains("echo fixed"));
            }
            // The inputs after it are to wait.
            ["send", "fix", "and the README"] => {
                drop(self.home.expect_ok(&["send", "--interrupt", "fix", "SLEEP 600"]))
            }
            ["mesh", "leave"] => {
                self.other.wait_for_peers(&[]);
                self.other.join(self.home);
            }
            [_, "ask", ..] => args.extend(["--timeout-ms", "1"]),
            _ => {}
        }
        if args.contains(&"--label") && args.contains(&"--agent") {
            let _ = fs::remove_file(&file);
        }
        let mut command = if args.starts_with(&["mesh", "invite"]) {
            self.other.command(&args)
        } else {
            self.checkout.command(&args)
        };
        if is_worker {
            let identity = wait_for_value("the worker has started", || {
                fs::read_to_string(&file).ok().filter(|it| it.ends_with('\n'))
            });
            command.envs(
                ["ORCA_HOME", "ORCA_DISPATCH_CAPABILITY"]
                    .into_iter()
                    .zip(identity.split_whitespace()),
            );
        }
        let output = command.arg("--json").env_remove("ORCA_NO_AUTOSTART").output().unwrap();
        let reply: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{line}: {output:?}"));
        assert!(
            reply["ok"] == true && (output.status.success() || args.contains(&"ask")),
            "{line}: {reply}"
        );
        self.record_values(&reply["result"]);
    }

    fn run_in_terminal(&self, args: &[&str]) {
        let mut viewer = Viewer::open(&self.checkout.command(args), 40, 120);
        if args[0] == "team" {
            return drop(viewer.wait_for_text("No lead is asking"));
        }
        orca_tests::wait_until("the pane shows", || viewer.screen().alternate_screen());
        viewer.send_keys("\x1d");
        assert_eq!(viewer.wait_for_exit(), 0, "{args:?}");
    }

    fn record_values(&mut self, result: &Value) {
        let input =
            ["inputId", "queued_message_id"].iter().find_map(|field| result[field].as_str());
        if let Some(earlier) = input.and_then(|input| self.values.insert("INPUT", input.to_owned()))
        {
            self.values.insert("EARLIER", earlier);
        }
        let found = [
            ("CODE", &result["code"]),
            ("CURSOR", &result["cursor"]),
            ("ID", &result["dispatchId"]),
            ("MESSAGE", &result["messages"][0]["id"]),
            ("RUN", &result["runId"]),
            ("TASK", &result["taskId"]),
            ("TERMINAL", &result["terminal"]),
        ];
        // A Task is named for as long as the Run has only one in hand.
        let is_new_task = result["status"] == "ready";
        let found = found
            .into_iter()
            .filter(|(name, value)| value.is_string() && (*name != "TASK" || is_new_task));
        self.values.extend(found.map(|(name, value)| (name, expect_string(value))));
    }
}

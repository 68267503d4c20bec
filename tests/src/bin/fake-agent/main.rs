//! A fake coding agent, with the real ones' hooks, status reports and transcripts. It is
//! the agent whose name it is run by, and takes each prompt as a script.
//!
//! Beyond the real flags: `--no-hooks`, `--trust-dialog`, `--login-dialog`, and `--store DIRECTORY`
//! under the home directory for its transcripts. Under its own name, `fake-agent play FILE` prints a file,
//! and `fake-agent await FILE` waits for one.

mod agent;
mod hooks;
mod keyboard;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use agent::Agent;
use keyboard::Keyboard;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().collect();
    let name = Path::new(&arguments[0]).file_stem().unwrap().to_string_lossy().into_owned();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    if name == "fake-agent" && arguments[1] == "await" {
        orca_tests::wait_until("the file exists", || Path::new(&arguments[2]).exists());
        return ExitCode::SUCCESS;
    }
    if name == "fake-agent" {
        return play(&fs::read_to_string(&arguments[2]).unwrap(), &Keyboard::take(false));
    }
    if has("--version") {
        println!("{name} 0.0.0 (fake-agent)");
        return ExitCode::SUCCESS;
    }
    let mut agent = Agent::new(&name, &arguments);
    if let Some(prompt) = get_flag_value(&arguments, "-p") {
        agent.headless = true;
        agent.open_session("startup");
        agent.turn(prompt, None);
        return ExitCode::SUCCESS;
    }
    let keyboard = Keyboard::take(true);
    if has("--login-dialog") {
        println!("Sign in to go on");
        keyboard.prompt();
    }
    if has("--trust-dialog") {
        agent.report(if name == "codex" {
            "blocked:kind=permission:id=startup/trust"
        } else {
            "blocked:kind=permission"
        });
        println!("Trust this folder?");
        keyboard.prompt();
    }
    agent.open_session("startup");
    agent.report("idle");
    let mut next =
        get_flag_value(&arguments, "--").map(str::to_owned).or_else(|| keyboard.prompt());
    while let Some(prompt) = next {
        match prompt.trim() {
            "/exit" | "/quit" => break,
            "/clear" | "/new" => agent.open_session("clear"),
            prompt => agent.turn(prompt, Some(&keyboard)),
        }
        next = keyboard.prompt();
    }
    ExitCode::SUCCESS
}

/// The argument after `flag`.
fn get_flag_value<'a>(arguments: &'a [String], flag: &str) -> Option<&'a str> {
    arguments.iter().skip_while(|argument| *argument != flag).nth(1).map(String::as_str)
}

/// Prints `output`, waits for Enter at each `<wait>`, and exits with 3 at `<fail>`. After a leading
/// `<go>` it first waits for a file called `go`.
fn play(output: &str, keyboard: &Keyboard) -> ExitCode {
    let gated = output.strip_prefix("<go>");
    orca_tests::wait_until("the file go exists", || gated.is_none() || Path::new("go").exists());
    let output = gated.unwrap_or(output);
    let (output, code) = output.split_once("<fail>").map_or((output, 0), |(before, _)| (before, 3));
    for (index, part) in output.split("<wait>").enumerate() {
        if index > 0 {
            keyboard.prompt();
        }
        io::stdout().write_all(part.as_bytes()).and_then(|()| io::stdout().flush()).unwrap();
    }
    ExitCode::from(code)
}

//! The main job, shown command by command. `scripts/demo` runs it.

use orca_tests::{Node, TestEnvironment, Worker};

fn main() {
    let environment = TestEnvironment::new();
    let agents: &[&str] = if environment.has_real_agents() {
        println!(
            "These are the real agents, answered by a scripted model, with no account and no network."
        );
        &["codex", "claude", "pi"]
    } else {
        println!(
            "The agent here is a fake-agent with Codex's hooks and transcript format; --real runs the real ones."
        );
        &["codex"]
    };
    let (laptop, server) = (environment.start_node("laptop"), environment.start_node("box"));
    let invitation = show(&server, &["mesh", "invite"]);
    let code = invitation.split_whitespace().find(|arg| arg.starts_with("orca_invite_")).unwrap();
    show(&laptop, &["mesh", "join", code]);
    show(&laptop, &["mesh", "list"]);

    let directory = format!("path:{}", environment.work_directory().display());
    for agent in agents {
        show(
            &laptop,
            &[
                "start",
                "--on",
                "box",
                "--agent",
                agent,
                "--worktree",
                &directory,
                "--label",
                agent,
                SCRIPT,
            ],
        );
        let worker = Worker::new(
            &laptop,
            laptop.expect_ok(&["orchestration", "worker-show", "--dispatch", agent]),
        );
        worker.wait_for_answer("All tests pass.");
        let mut page = show(&laptop, &["read", agent, "--from-start", "--limit", "3"]);
        while !page.contains("\nAll tests pass.") {
            let cursor = page.split_whitespace().last().unwrap().to_owned();
            page = show(&laptop, &["read", agent, "--cursor", &cursor]);
        }
    }
    show(&laptop, &["ls"]);
    for agent in agents {
        show(&laptop, &["stop", agent]);
    }
}

/// Prints a command as it would be typed, runs it, and prints and returns its output.
fn show(node: &Node, args: &[&str]) -> String {
    let typed: Vec<_> = args
        .iter()
        .map(|arg| if arg.contains(' ') { format!("'{arg}'") } else { (*arg).to_owned() })
        .collect();
    println!("\n{}$ orca {}", node.name, typed.join(" "));
    let output = node.command(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    print!("{printed}");
    printed
}

const SCRIPT: &str =
    "THINK The tests come first.\nSAY Running the tests.\nRUN echo 12 passed\nSAY All tests pass.";

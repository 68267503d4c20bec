//! The commands that no other benchmark times, as whole processes, for a remote worker.

use orca_tests::TestEnvironment;
use orca_tests::git::Checkout;

use crate::corpus::generate_code_line;
use crate::measure::compare_commands;
use crate::ssh::Ssh;

pub fn run(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let (ssh, checkout) =
        (Ssh::start(&home.environment.root().join("tmp"), ""), Checkout::new(&home, "app"));
    let agent = checkout.start(&other, &["--worktree", "new-child", "--label", "agent"]);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut lines = |count| (0..count).map(|_| generate_code_line(&mut random)).collect::<String>();
    Checkout::of(&home, &agent).write("new.txt", lines(2_000));
    checkout.expect_ok(&[
        "start",
        "--on",
        "box",
        "--label",
        "shell",
        "--command",
        "cat > /dev/null",
    ]);
    let (short, long) = (lines(1), lines(2_000));
    let orca = |line: &'static str| (line, checkout.command(&line.split(' ').collect::<Vec<_>>()));
    let with = |name, args: &[&str]| (name, checkout.command(args));
    compare_commands(
        60,
        [
            ("ssh + tmux list-panes", ssh.tmux("list-panes -a")),
            ("ssh + tmux send-keys", ssh.tmux("send-keys x Enter")),
            orca("status"),
            orca("ls"),
            orca("mesh list"),
            orca("repo list --on box"),
            orca("orchestration worker-show --dispatch agent"),
            orca("orchestration run-list"),
            orca("orchestration inbox"),
            orca("orchestration check"),
            orca("queue list agent"),
            orca("wait agent"),
            orca("terminal send --dispatch shell --text x --enter"),
            orca("terminal list"),
            orca("orchestration run-current"),
            orca("orchestration task-list"),
            orca("orchestration request-show --request none"),
            orca("team settings"),
            orca("top --json"),
            orca("skills get orchestration"),
            orca("--help"),
            orca("doctor agent"),
            orca("diff agent"),
            orca("pull agent"),
            with("task-create, one line", &["orchestration", "task-create", "--spec", &short]),
            with("task-create, 70 KB", &["orchestration", "task-create", "--spec", &long]),
        ],
    );
}

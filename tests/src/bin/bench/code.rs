//! Transfer of code to another node.

use std::process::Stdio;
use std::time::Instant;

use orca_tests::git::{Checkout, generate_random_bytes};
use orca_tests::{TestEnvironment, Worker};

use crate::corpus::generate_code_line;
use crate::measure::{print_verdict, quantile, read_megabytes};
use crate::ssh::Ssh;

const START: [&str; 7] = ["start", "--on", "box", "--worktree", "new-child", "--command", "true"];

/// After a one-line change, beside `git push` and `git worktree add` over a warm ssh connection.
pub fn measure_second_start(seed: u64) {
    let ((home, _other), mut random) =
        (TestEnvironment::new().start_pair(), fastrand::Rng::with_seed(seed));
    let ssh = Ssh::start(&home.environment.root().join("tmp"), "");
    for files in [50, 2_000] {
        let checkout = Checkout::empty(&home, &format!("app-{files}"));
        let name = |number: usize| format!("src/{}/{number}.rs", number % 40);
        for number in 0..files {
            checkout.write(
                &name(number),
                (0..200).map(|_| generate_code_line(&mut random)).collect::<String>(),
            );
        }
        checkout.commit("first");
        let bare = format!("{}.git", checkout.root.display());
        checkout.git(&["init", "--quiet", "--bare", &bare]);
        let (mut orca_time, mut git_time, mut sent) = (Vec::new(), Vec::new(), 0);
        for round in 0..=30 {
            let changed = name(random.usize(..files));
            checkout.write(&changed, checkout.read(&changed) + &generate_code_line(&mut random));
            let started = Instant::now();
            let receipt = checkout.expect_ok(&START);
            orca_time.extend((round > 0).then(|| started.elapsed()));
            sent = if round > 0 {
                sent.max(receipt["code"]["bytesSent"].as_u64().unwrap())
            } else {
                0
            };
            Worker::new(&home, receipt).wait_for_condition("done");

            // The commit that a push needs is not counted against it.
            checkout.commit("next");
            let mut push =
                checkout.git_command(&["push", "--quiet", &format!("peer:{bare}"), "main"]);
            let mut add = ssh.run(&format!(
                "git -C {bare} worktree add --quiet -b w{round} {bare}-{round} main"
            ));
            let started = Instant::now();
            assert!(
                push.env("GIT_SSH_COMMAND", ssh.program()).status().unwrap().success()
                    && add.status().unwrap().success()
            );
            git_time.extend((round > 0).then(|| started.elapsed()));
        }
        let [orca_time, git_time] =
            [orca_time, git_time].map(|mut times| quantile(&mut times, 0.5));
        println!(
            "{files} files: orca start {orca_time:.1} ms; git push and ssh git worktree add {git_time:.1} ms"
        );
        print_verdict(
            "against git and ssh",
            git_time / orca_time,
            "x",
            "1x",
            orca_time <= git_time,
        );
        print_verdict(
            "the most that was sent",
            sent as f64 / 1e3,
            " KB",
            "under 100 KB",
            sent < 100_000,
        );
    }
}

/// Reads on the same link while a repository of 500 MB moves.
pub fn measure_large_repository(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let (reader, _) = crate::read::worker(&home, &other, "codex", seed, 1);
    let checkout = Checkout::empty(&home, "large");
    (0..500).for_each(|number| {
        checkout.write(&format!("{number}.bin"), generate_random_bytes(1_000_000))
    });
    checkout.commit("large");
    checkout.git(&["repack", "--quiet", "-ad", "--window=0"]);
    let (started, mut reads) = (Instant::now(), Vec::new());
    let mut start = checkout.command(&START).stdout(Stdio::null()).spawn().unwrap();
    while start.try_wait().unwrap().is_none() {
        let asked = Instant::now();
        reader.read(&[]);
        reads.push(asked.elapsed());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(start.wait().unwrap().success());
    println!("500 MB sent and checked out in {:.1} s", started.elapsed().as_secs_f64());
    let (median, slow) = (quantile(&mut reads, 0.5), quantile(&mut reads, 0.99));
    println!("remote reads meanwhile: median {median:.2} ms");
    print_verdict("their p99", slow, " ms", "under 25 ms", slow < 25.0);
    let peak = read_megabytes(home.pid(), "VmHWM").max(read_megabytes(other.pid(), "VmHWM"));
    print_verdict("the larger node's peak memory", peak, " MB", "under 50 MB", peak < 50.0);
}

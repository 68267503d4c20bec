//! Reads by many readers at once, and reads beside other heavy work.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use orca_protocol::frame::Frame;
use orca_protocol::methods::caller::DispatchRef;
use orca_protocol::methods::client::WorkerRead;
use orca_protocol::page::{Content, Page, ReadOptions};
use orca_tests::viewer::Viewer;
use orca_tests::{Node, TestEnvironment, wait_until};

use crate::measure::{print_verdict, quantile, read_megabytes};
use crate::pane::start_pane_host;
use crate::read::worker;

/// Each reader is a thread on the Run home's socket, as an MCP server is.
pub fn readers(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let workers: Vec<_> = (0..8)
        .map(|index| {
            worker(&home, &other, ["claude", "codex"][index % 2], seed + index as u64, 1).0
        })
        .collect();
    let (started, period) = (Instant::now(), Duration::from_secs(5));
    let mut times: Vec<Duration> = thread::scope(|scope| {
        let reader = |index: usize| {
            let (home, id) = (&home, &workers[index % workers.len()].id);
            scope.spawn(move || read_while(home, id, || started.elapsed() < period))
        };
        (0..32)
            .map(reader)
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    let (rate, slow) = (times.len() as f64 / period.as_secs_f64(), quantile(&mut times, 0.99));
    print_verdict("remote pages for 32 readers", rate, " a second", "2,500", rate >= 2_500.0);
    print_verdict("p99", slow, " ms", "under 25 ms", slow < 25.0);
}

pub fn stress(seed: u64) {
    let (home, other) = TestEnvironment::new().start_pair();
    let (unrelated, _) = worker(&home, &other, "claude", seed, 1);
    let beside = |description: &str, work: &mut dyn FnMut()| {
        let is_over = AtomicBool::new(false);
        let mut times = thread::scope(|scope| {
            let reader = scope
                .spawn(|| read_while(&home, &unrelated.id, || !is_over.load(Ordering::Relaxed)));
            work();
            is_over.store(true, Ordering::Relaxed);
            reader.join().unwrap()
        });
        let slow = quantile(&mut times, 0.99);
        println!("{} reads, the slowest {:.1} ms", times.len(), quantile(&mut times, 1.0));
        print_verdict(
            &format!("another worker's reads {description}, p99"),
            slow,
            " ms",
            "under 25 ms",
            slow < 25.0,
        );
        println!("the node's peak memory so far: {:.1} MB", read_megabytes(other.pid(), "VmHWM"));
    };
    for (description, flood) in [
        (
            "beside 1 GB with a stalled viewer",
            "yes 'a line of a flood, with about sixty characters in it all told' | head -c 1000000000",
        ),
        (
            "beside an escape sequence of 1 GB that never ends",
            "printf '\\033]0;'; tr '\\0' x < /dev/zero | head -c 1000000000",
        ),
    ] {
        let host = start_pane_host(
            &home,
            &other,
            &format!(
                "rm -f go over; (until [ -e go ]; do sleep 0.1; done; {flood}; touch over) & true"
            ),
        );
        let newest =
            orca_tests::expect_string(&home.expect_ok(&["ls"])["workers"][0]["dispatchId"]);
        let _stalled = Viewer::open_without_reading(&home.command(&["attach", &newest]), 40, 120);
        fs::write(home.environment.work_directory().join("go"), "").unwrap();
        beside(description, &mut || {
            wait_until("the flood is over", || {
                home.environment.work_directory().join("over").exists()
            })
        });
        println!("that pane host's peak memory: {:.1} MB", read_megabytes(host, "VmHWM"));
    }
    let (blocked, path) = worker(&home, &other, "codex", seed, 1);
    beside("beside 16 readers of a transcript on a stalled disk", &mut || {
        // While a process holds a lease on a file, opening it blocks.
        let hold = "import fcntl, signal, sys, time\nsignal.signal(signal.SIGIO, signal.SIG_IGN)\nfile = open(sys.argv[1])\nfcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)\nprint(flush=True)\ntime.sleep(4)";
        let mut holder = Command::new("python3")
            .args(["-c", hold])
            .arg(&path)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        holder.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let started = Instant::now();
        thread::scope(|scope| {
            (0..16)
                .for_each(|_| _ = scope.spawn(|| read(&home, &blocked.id, ReadOptions::default())))
        });
        assert!(holder.wait().unwrap().success() && started.elapsed() > Duration::from_secs(3));
    });
    let (long, _) = worker(&home, &other, "codex", seed, 10_000);
    beside("beside 20 s of a walk through 10 GB", &mut || {
        let (started, mut pages) = (Instant::now(), 0);
        let mut page = read(
            &home,
            &long.id,
            ReadOptions { from_start: true, limit: Some(50), ..ReadOptions::default() },
        );
        while started.elapsed() < Duration::from_secs(20) && !page.is_caught_up() {
            page = read(
                &home,
                &long.id,
                ReadOptions {
                    cursor: Some(page.cursor),
                    limit: Some(50),
                    ..ReadOptions::default()
                },
            );
            pages += 1;
        }
        println!("it walked {pages} pages");
    });
}

fn read_while(home: &Node, dispatch: &str, should_continue: impl Fn() -> bool) -> Vec<Duration> {
    let timed = || {
        let started = Instant::now();
        assert!(
            matches!(read(home, dispatch, ReadOptions::default()).content, Content::Transcript(page) if page.count == 40)
        );
        started.elapsed()
    };
    std::iter::from_fn(|| should_continue().then(timed)).collect()
}

fn read(home: &Node, dispatch: &str, options: ReadOptions) -> Page {
    let request = WorkerRead {
        dispatch: DispatchRef { coordinator: Default::default(), name: dispatch.to_owned() },
        options,
    };
    let mut stream = UnixStream::connect(home.home.join("run/node")).unwrap();
    stream.write_all(Frame::request(&request).as_bytes()).unwrap();
    Frame::read(&mut stream).unwrap().unwrap().result().unwrap()
}

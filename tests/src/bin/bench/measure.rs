//! Timing of whole processes, and resource usage of a running one.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

/// Times whole processes, from spawn to exit.
pub fn compare_commands<const N: usize>(rounds: usize, commands: [(&str, Command); N]) -> [f64; N] {
    measure_interleaved(rounds, commands.map(|(name, command)| (name, process(command))))
}

/// Something to time, which returns the size of its output.
pub type Job<'a> = Box<dyn FnMut() -> usize + 'a>;

pub fn process(mut command: Command) -> Job<'static> {
    Box::new(move || {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        output.stdout.len()
    })
}

/// Runs each job `rounds` times, interleaved so that noise affects all equally, and prints and
/// returns the median times in milliseconds.
pub fn measure_interleaved<const N: usize>(
    rounds: usize,
    mut jobs: [(&str, Job<'_>); N],
) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    let mut bytes = [0; N];
    let mut order: [usize; N] = std::array::from_fn(|index| index);
    for round in 0..rounds + rounds / 10 {
        // Whatever runs after ssh shares the machine with its server's cleanup.
        fastrand::shuffle(&mut order);
        for index in order {
            let started = Instant::now();
            bytes[index] = jobs[index].1();
            // The first tenth warms caches and connections.
            times[index].extend((round >= rounds / 10).then(|| started.elapsed()));
        }
    }
    std::array::from_fn(|index| {
        let (median, slow) = (quantile(&mut times[index], 0.5), quantile(&mut times[index], 0.99));
        println!(
            "{:<46} median {median:6.2} ms   p99 {slow:6.2} ms   {:>6} bytes",
            jobs[index].0, bytes[index]
        );
        median
    })
}

/// Times the steps of a round that must run in order, and prints each one's median.
#[derive(Default)]
pub struct Steps(Vec<(String, Vec<Duration>)>);

impl Steps {
    pub fn time<T>(&mut self, name: &str, step: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), step());
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, times)) => times.push(started.elapsed()),
            None => self.0.push((name.to_owned(), vec![started.elapsed()])),
        }
        result
    }

    pub fn print(self) {
        for (name, mut times) in self.0 {
            println!("{name:<46} median {:6.2} ms", quantile(&mut times, 0.5));
        }
    }
}

pub fn quantile(times: &mut [Duration], share: f64) -> f64 {
    times.sort();
    times[((times.len() - 1) as f64 * share) as usize].as_secs_f64() * 1e3
}

pub fn print_verdict(description: &str, value: f64, unit: &str, goal: &str, is_met: bool) {
    println!(
        "{description}: {value:.2}{unit} (goal: {goal}){}",
        if is_met { "" } else { "  MISSED" }
    );
}

/// A field of the process's status, such as `VmHWM`, in megabytes.
pub fn read_megabytes(pid: u32, field: &str) -> f64 {
    read_proc_field(&format!("/proc/{pid}/status"), field)
}

/// With each shared page divided among the processes that have it.
pub fn read_pss_megabytes(pid: u32) -> f64 {
    read_proc_field(&format!("/proc/{pid}/smaps_rollup"), "Pss:")
}

fn read_proc_field(file: &str, field: &str) -> f64 {
    let status = fs::read_to_string(file).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The share of one core, in percent, that each process uses over `period`.
pub fn cpu_percent(pids: &[u32], period: Duration) -> Vec<f64> {
    let used = || pids.iter().map(|pid| cpu_time(*pid)).collect::<Vec<_>>();
    let before = used();
    std::thread::sleep(period);
    used()
        .iter()
        .zip(before)
        .map(|(after, before)| after.saturating_sub(before).div_duration_f64(period) * 100.0)
        .collect()
}

/// Of the threads alive now; the scheduler counts in nanoseconds, where /proc/PID/stat has ticks.
fn cpu_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Duration::from_nanos(threads.filter_map(nanoseconds).sum())
}

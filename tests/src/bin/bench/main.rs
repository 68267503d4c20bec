//! Benchmarks of the release binary, each beside its peer in the same run. `scripts/bench` runs it.
//!
//!     bench [--seed N] [NAME…]

mod code;
mod commands;
mod coordinate;
mod corpus;
mod decode;
mod follow;
mod hcom;
mod limits;
#[cfg(unix)]
mod load;
mod measure;
mod mesh;
mod mutations;
mod pane;
mod read;
mod scale;
mod soak;
mod ssh;
mod team;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let given = arguments.iter().skip_while(|arg| *arg != "--seed").nth(1);
    // A new seed each run, so that nothing is tuned to one input.
    let seed = given.map_or_else(
        || fastrand::u64(..1_000_000),
        |seed| seed.parse().expect("--seed takes a number"),
    );
    println!("seed {seed}, {} cores", std::thread::available_parallelism().map_or(0, usize::from));

    type Benchmark = fn(u64);
    let all: &[(&str, Benchmark)] = &[
        ("read", read::compare_with_ssh),
        ("size", read::measure_ten_gigabytes),
        ("decode", decode::run),
        ("follow", follow::run),
        ("mesh", mesh::run),
        ("report", coordinate::report),
        ("echo", coordinate::echo),
        ("records", coordinate::measure_old_records),
        ("code", code::measure_second_start),
        ("large", code::measure_large_repository),
        ("mcp", team::tools),
        ("top", team::top),
        ("hcom", hcom::run),
        ("commands", commands::run),
        ("steering", mutations::commands),
        ("tools", mutations::tools),
        ("scale", scale::run),
        ("limits", limits::run),
        ("throughput", pane::throughput),
        ("hook", pane::hook),
        ("start", pane::start),
        ("memory", pane::memory),
        ("panes", pane::measure_two_hundred_panes),
        #[cfg(unix)]
        ("readers", load::readers),
        #[cfg(unix)]
        ("stress", load::stress),
        ("soak", soak::run),
    ];
    let is_named = |name: &str| arguments.iter().any(|arg| arg == name);
    let any_named = all.iter().any(|(name, _)| is_named(name));
    for (name, benchmark) in
        all.iter().filter(|(name, _)| is_named(name) || (!any_named && *name != "soak"))
    {
        println!("\n== {name}");
        benchmark(seed);
    }
}

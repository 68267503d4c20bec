//! An empty program, the benchmarks' baseline for process start-up.

fn main() {}

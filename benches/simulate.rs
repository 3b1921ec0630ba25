//! Runs the simulated workload on many seeds: `cargo bench --bench simulate -- FIRST COUNT`.
#![allow(clippy::unwrap_used)]

#[path = "../tests/it/simulation/workload/mod.rs"]
mod workload;

use std::process::ExitCode;
use std::time::Instant;

fn main() -> ExitCode {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<u64>().ok());
    let (first, count, began) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(1000), Instant::now());
    let faults = |tally: &greenroom::testing::Tally| tally.faults.values().sum::<u64>();
    let progress = |seed, tally: &_| {
        if seed % 1000 == 999 {
            eprintln!("seed {seed}: {} faults so far", faults(tally));
        }
    };
    match workload::run_seeds(first..first + count, progress) {
        Ok(tally) => {
            println!("{tally}{count} seeds, {} faults and no violation, in {:.0?}.", faults(&tally), began.elapsed())
        }
        Err(violation) => {
            eprintln!("{violation}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

//! Runs many seeds, or shows all that happens in one.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use prodelta_simulation::{Store, Tally, run, run_lake};

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

/// Runs prodelta on a fake clock, over a store that fails. It uses one core.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Let a catalog manage the table
    #[arg(long)]
    catalog: bool,
    /// Publish to a lake of several tables
    #[arg(long, conflicts_with = "catalog")]
    lake: bool,
    /// Print every request and every outcome
    #[arg(long)]
    trace: bool,
}

fn main() -> io::Result<ExitCode> {
    let Arguments { seed: first, count, catalog, lake, trace } = Arguments::parse();
    let (mut out, mut total, mut failures) = (io::stdout(), Tally::new(), 0);
    for seed in (first..=u64::MAX).take(count as usize) {
        let story = if lake { run_lake } else { run };
        let run = story(seed, if catalog { Store::Catalog } else { Store::Sound }, trace);
        run.trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        run.tally.into_iter().for_each(|(what, times)| *total.entry(what).or_default() += times);
        if let Some(violation) = run.violation {
            writeln!(out, "seed {seed}: {violation}")?;
            failures += 1;
        }
    }
    total.iter().try_for_each(|(what, times)| writeln!(out, "{times:>12} {what}"))?;
    writeln!(out, "{failures} of {count} seeds failed")?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! The `prodelta` command line.

mod arguments;
mod commands;
mod commit;
mod exit;
mod global;
mod new_table;
mod output;
mod progress;
mod rejects;
mod report;
mod terminal;
mod trace;

use std::process::ExitCode;
use std::{panic, thread};

use clap::Parser;
use prodelta::Result;
use prodelta::connector::inline_at_first;

use crate::commands::Command;
use crate::exit::Exit;
use crate::global::Global;

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

/// Reads and writes Delta Lake tables, and says what changed in them.
#[derive(Parser)]
#[command(name = "prodelta", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => exit::conclude(|| on_large_stack(|| run(cli))),
        Err(error) => exit::usage(&error),
    }
}

/// Planning SQL needs more stack than the main thread has. It would else map a new one, and fault
/// its pages in, each time that it is polled.
fn on_large_stack(work: impl FnOnce() -> Result<Exit> + Send) -> Result<Exit> {
    const STACK_BYTES: usize = 32 << 20;
    thread::scope(|scope| {
        let running = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        running.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

fn run(Cli { command, global }: Cli) -> Result<Exit> {
    prodelta_allocator::fit(global.memory_limit);
    trace::start(global.quiet)?;
    // Blocking work never waits for other blocking work, so a small pool cannot deadlock.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(global.runtime().threads())
        .max_blocking_threads(global.runtime().threads() + command.spare_threads())
        .enable_all()
        .build()?;
    let exit = runtime.block_on(inline_at_first(command.inline_time(), command.run(&global)));
    progress::end();
    // Reads that ran ahead of a limit or a failure are of no more use.
    runtime.shutdown_background();
    exit
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn a_commands_options_leave_its_description_alone() {
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for command in listed.get_subcommands() {
            let own = built.find_subcommand(command.get_name()).unwrap();
            assert!(command.get_about().is_some());
            assert_eq!(own.get_about(), command.get_about());
            assert_eq!(own.get_long_about(), command.get_long_about());
        }
    }
}

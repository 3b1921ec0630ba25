//! The `greenroom` command: a thin layer over the library's public API.

mod commands;
mod context;
mod demo;
mod exit;
mod follow;
mod format;
mod logging;
mod system;
mod terminal;
mod trust;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;

fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::install();
    let result = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|tokio| {
        let result = tokio.block_on(async {
            system::prepare()?;
            Box::pin(cli.execute()).await
        });
        // A thread may still be reading standard input, and would never return.
        tokio.shutdown_timeout(std::time::Duration::from_millis(500));
        result
    });
    ExitCode::from(result.unwrap_or_else(|error| terminal::report::print_error(&error)) as u8)
}

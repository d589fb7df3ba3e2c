//! The command line: parsing, dispatch and exit codes.

mod args;
mod commands;
mod failure;
mod output;

use std::io::Write;
use std::process::ExitCode;

use clap::{ArgAction, Parser};
use flopcast_report::text;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use failure::Failure;
use output::Output;

/// Projects whether an LLM training job fits and how fast it runs, from one GPU's benchmarks or none.
#[derive(Parser)]
#[command(name = "flopcast", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print one JSON document instead of tables
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Log to stderr; repeat for more detail, or set RUST_LOG
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    text::adapt_to_terminal();
    start_logging(cli.verbose);
    match cli.command.run(Output { json: cli.json }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            for line in failure.to_string().lines() {
                // With stderr closed there is nobody left to tell.
                let _ = writeln!(std::io::stderr(), "{}", text::clean(line));
            }
            ExitCode::from(failure.exit_code())
        }
    }
}

fn start_logging(verbosity: u8) {
    let level = match verbosity {
        0 => LevelFilter::WARN,
        1 => LevelFilter::INFO,
        2 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let from_environment = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let filter = from_environment
        .and_then(|text| text.parse().ok())
        .unwrap_or_else(|| Targets::new().with_default(level));
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .without_time()
        .with_target(verbosity > 1);
    tracing_subscriber::registry().with(layer).with(filter).init();
}

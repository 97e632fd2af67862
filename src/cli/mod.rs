//! The command line. Each subcommand has a thin file.

mod record;
mod report;

use crate::render::table::printable;
use clap::{Parser, Subcommand};
use std::{fmt::Display, io::Write, process::ExitCode};

const EXAMPLES: &str = "Examples:
  hsaprof -- ./app                     profile a program, print a summary and write a database
  hsaprof -d out -o run -- ./app       the same, into out/run_results.db
  hsaprof report out --format json     the summary again, from the files";

/// Profile OpenMP offload programs on AMD GPUs, down to the source line
#[derive(Parser)]
#[command(name = "hsaprof", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
#[command(after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    subcommand: Option<Subcommands>,
    #[command(flatten)]
    record: record::Args,
}

#[derive(Subcommand)]
enum Subcommands {
    /// Run a command, print its summary and write its trace (the default)
    Record(record::Args),
    /// Print the summary of recorded traces
    Report(report::Args),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.subcommand.unwrap_or(Subcommands::Record(cli.record)) {
        Subcommands::Record(args) => record::run(args),
        Subcommands::Report(args) => report::run(args),
    };
    outcome.unwrap_or_else(|error| fail(&error))
}

fn fail(error: &anyhow::Error) -> ExitCode {
    say(format_args!("error: {error:#}"));
    ExitCode::from(2)
}

fn say(message: impl Display) {
    to_stderr(&format!("hsaprof: {}\n", printable(&message.to_string())));
}

/// In one piece, so that ranks that share a log do not mix their lines. A closed stderr is no reason to stop.
fn to_stderr(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

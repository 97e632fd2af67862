//! The command line. Each subcommand has a thin file.

mod accept;
mod attach;
mod bench;
mod bench_args;
mod compare;
mod convert;
mod counters;
mod criteria;
mod doctor;
mod fail_on;
mod history;
mod judging;
mod kernels;
mod manual;
mod output;
mod part;
mod passes;
mod record;
mod report;
mod results;
mod streams;
mod suite;
mod switch;
mod targets;
mod tracing;
mod unsupported;
mod windows;

use crate::{launch::witness, sys::sqlite};
use clap::{CommandFactory, Parser, Subcommand};
use std::process::ExitCode;

const EXAMPLES: &str = "Examples:
  hsaprof -- ./app                     profile a program, print a summary and write a database
  hsaprof -d out -o run -- ./app       the same, into out/run_results.db
  hsaprof report out --format json     the summary again, from the files
  hsaprof report out --format html -o run.html   a timeline and the report, in one file
  hsaprof --roofline -- ./app          also count a few launches of each kernel, for its roofline
  hsaprof attach 4711                  ten seconds of a job that is already running
  hsaprof kernels ./app                its kernels' registers and flaws, with no GPU
  hsaprof -s -f csv -- ./app           as rocprofv3 would: trace everything, and write CSV
  hsaprof convert -i out -f pftrace    a timeline for Perfetto
  srun hsaprof -d out -- ./app         one trace for each rank, which `hsaprof report out` merges
  hsaprof bench --baseline b.json -- ./app   exit with 1 if it got slower";

/// Profile OpenMP offload programs on AMD GPUs, down to the source line
#[derive(Parser)]
#[command(
    name = "hsaprof",
    version,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true
)]
#[command(after_help = EXAMPLES, max_term_width = 120, args_override_self = true, disable_version_flag = true)]
struct Cli {
    /// Print the version
    #[arg(short = 'V', short_alias = 'v', long, action = clap::ArgAction::Version)]
    version: (),
    #[command(subcommand)]
    subcommand: Option<Subcommands>,
    #[command(flatten)]
    record: record::Args,
}

#[derive(Subcommand)]
enum Subcommands {
    /// Run a command, print its summary and write its trace (the default)
    #[command(after_help = EXAMPLES)]
    Record(Box<record::Args>),
    /// Print the summary of recorded traces
    #[command(
        after_help = "Examples:\n  hsaprof report out --top 0\n  hsaprof report out --format html -o run.html"
    )]
    Report(report::Args),
    /// Show a program's kernels and the flaws in their machine code, with no GPU and no run
    #[command(
        after_help = "Examples:\n  hsaprof kernels ./app\n  hsaprof kernels ./old ./new --fail-on occupancy-loss,new-spill"
    )]
    Kernels(kernels::Args),
    /// Write recorded traces in other formats
    #[command(
        after_help = "Examples:\n  hsaprof convert -i out -f pftrace\n  hsaprof convert -i out --ranks 0-3 -f csv -o first"
    )]
    Convert(convert::Args),
    /// Time a command over several runs, and compare it with a baseline
    #[command(
        after_help = "Examples:\n  hsaprof bench --save b.json -- ./app\n  hsaprof bench --baseline b.json -- ./app\n  hsaprof bench --against ./old -- ./new\n  hsaprof bench --suite suite.toml --history nights"
    )]
    Bench(Box<bench_args::Args>),
    /// Compare two results or traces, and exit with 1 on a regression
    #[command(after_help = "Examples:\n  hsaprof compare base.json new.json --format markdown")]
    Compare(compare::Args),
    /// Show each construct's trend over a history of results
    #[command(after_help = "Examples:\n  hsaprof history nights --format html -o trend.html")]
    History(history::Args),
    /// Take a history's failing results as the new level
    #[command(
        after_help = "Examples:\n  hsaprof accept nights --name solver --reason 'the new limiter costs 4%'"
    )]
    Accept(accept::Args),
    /// Record a window of a running job, or show where it hangs
    #[command(
        after_help = "Examples:\n  hsaprof attach 4711 --duration 10\n  hsaprof attach 4711 --stacks\n  srun --overlap --jobid 815 hsaprof attach -d out"
    )]
    Attach(Box<attach::Args>),
    /// Check this node, and a program, and say what to change
    #[command(after_help = "Examples:\n  hsaprof doctor ./app\n  hsaprof doctor --self-test")]
    Doctor(doctor::Args),
    /// Print completions for a shell
    #[command(
        after_help = "Examples:\n  hsaprof completions bash > ~/.local/share/bash-completion/completions/hsaprof"
    )]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Examples:\n  hsaprof man > ~/.local/share/man/man1/hsaprof.1")]
    Man,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    if witness::is_this_process() {
        return ExitCode::from(u8::from(witness::serve().is_err()));
    }
    sqlite::stop_counting_memory();
    let cli = Cli::parse();
    let outcome = match cli
        .subcommand
        .unwrap_or(Subcommands::Record(Box::new(cli.record)))
    {
        Subcommands::Record(args) => passes::run(*args),
        Subcommands::Report(args) => report::run(args),
        Subcommands::Kernels(args) => kernels::run(args),
        Subcommands::Convert(args) => convert::run(args),
        Subcommands::Attach(args) => attach::run(*args),
        Subcommands::Doctor(args) => doctor::run(args),
        Subcommands::Completions { shell } => manual::completions(Cli::command(), shell),
        Subcommands::Man => manual::page(Cli::command()),
        Subcommands::Bench(args) => bench::run(*args),
        Subcommands::Accept(args) => accept::run(args),
        Subcommands::Compare(args) => compare::run(args),
        Subcommands::History(args) => history::run(args),
    };
    outcome.unwrap_or_else(|error| streams::fail(&error))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_manual_says_what_becomes_of_every_option() {
        let manual = [
            include_str!("../../docs/rocprofv3.md"),
            include_str!("../../docs/recording.md"),
        ]
        .concat();
        let command = super::Cli::command();
        let options: Vec<_> = command
            .get_arguments()
            .filter_map(|option| option.get_long())
            .collect();
        let missing: Vec<_> = options
            .iter()
            .filter(|option| !manual.contains(&format!("`--{option}`")))
            .collect();
        assert!(options.len() > 80 && missing.is_empty(), "{missing:?}");
    }
}

//! The simulator's command line.

use clap::Parser;
use kfdsim::{Arch, Simulator, ledger::Ledger};
use std::{
    ffi::OsString, io, io::Write, os::unix::process::CommandExt, path::Path, path::PathBuf,
    process::ExitCode,
};

/// Run a command on simulated AMD GPUs
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=16))]
    gpus: u32,
    /// gfx906, gfx908, gfx90a, mi250x, gfx942, mi300a, mi308x or gfx950
    #[arg(long, default_value = "gfx90a")]
    arch: Arch,
    /// Write a ledger for each process into this folder
    #[arg(long, value_name = "DIR")]
    ledger: Option<PathBuf>,
    /// Behave like hardware: overlapping kernels, spoiled stamps and unsteady clocks
    #[arg(long, value_name = "SEED")]
    rough: Option<u64>,
    /// Print a ledger as CSV instead of running a command
    #[arg(long, value_name = "FILE", exclusive = true)]
    print: Option<PathBuf>,
    #[arg(last = true, required_unless_present = "print")]
    command: Vec<OsString>,
}

fn print(path: &Path) -> io::Result<()> {
    let ledger = Ledger::read(path)?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    writeln!(
        out,
        "# {:?}\nkind,gpu,queue,start_ns,end_ns,size,workgroup,kernel_object",
        ledger.counters
    )?;
    for e in &ledger.entries {
        let fields = [
            e.gpu,
            e.queue,
            e.start_ns,
            e.end_ns,
            e.size,
            e.workgroup,
            e.kernel_object,
        ];
        writeln!(
            out,
            "{},{}",
            e.kind.name(),
            fields.map(|field| field.to_string()).join(",")
        )?;
    }
    out.flush()
}

fn run(args: Args) -> io::Result<()> {
    if let Some(path) = &args.print {
        return print(path);
    }
    let simulator = Simulator {
        gpus: args.gpus,
        arch: args.arch,
        ledger: args.ledger,
        rough: args.rough,
    };
    let error = simulator
        .command(&args.command[0])?
        .args(&args.command[1..])
        .exec();
    Err(io::Error::other(format!(
        "cannot run {}: {error}",
        args.command[0].display()
    )))
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kfdsim: {error}");
            ExitCode::from(2)
        }
    }
}

//! `hsaprof doctor`

use super::streams::to_stdout;
use crate::{
    doctor::{
        self, Check,
        self_test::{self, Compilers},
    },
    launch::probe,
    symbols::linkage::Linkage,
};
use anyhow::{Context, Result};
use std::{fs, io::Write, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// An executable or a library to check too. It is not run
    program: Option<PathBuf>,
    /// Also build small programs, run them plain and profiled on each visible GPU, and check their traces
    #[arg(long)]
    self_test: bool,
    /// The self-test's C++ compiler, with any flags that it needs [default: amdclang++, else clang++]
    #[arg(
        long,
        value_name = "COMMAND",
        requires = "self_test",
        allow_hyphen_values = true
    )]
    cxx: Option<String>,
    /// The self-test's Fortran compiler, with any flags that it needs [default: amdflang, else flang]
    #[arg(
        long,
        value_name = "COMMAND",
        requires = "self_test",
        allow_hyphen_values = true
    )]
    fc: Option<String>,
    /// Where the self-test writes what a bug report needs
    #[arg(
        short,
        long,
        value_name = "FILE",
        requires = "self_test",
        default_value = "hsaprof-self-test.txt"
    )]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let program = args.program.map(|path| {
        if path.exists() {
            path
        } else {
            doctor::in_path(&path).unwrap_or(path)
        }
    });
    let linkage = program.map(|path| Linkage::read(&path)).transpose()?;
    let unwritable = || {
        format!(
            "cannot write {}. Choose another place with --output",
            args.output.display()
        )
    };
    let compilers = args
        .self_test
        .then(|| Compilers::choose(args.cxx.as_deref(), args.fc.as_deref()))
        .transpose()?;
    let file = args
        .self_test
        .then(|| fs::File::create(&args.output).with_context(unwritable))
        .transpose()?;

    let runtime = probe::probe(
        linkage
            .as_ref()
            .and_then(|linkage| linkage.library("libhsa-runtime64")),
    );
    let gpus = runtime.as_ref().map_or(&[][..], |runtime| &runtime.gpus);
    let mut checks = doctor::node(&runtime);
    checks.extend(
        linkage
            .iter()
            .flat_map(|linkage| doctor::program(linkage, gpus)),
    );
    to_stdout(&checks.iter().map(Check::line).collect::<String>())?;

    if let Some((compilers, mut file)) = compilers.zip(file) {
        let details = self_test::run(&compilers, gpus, &mut |check| {
            to_stdout(&check.line())?;
            checks.push(check);
            Ok(())
        })?;
        file.write_all(self_test::bug_report(&checks, &details).as_bytes())
            .with_context(unwritable)?;
        to_stdout(&format!(
            "\nAttach {} to a bug report.\n",
            args.output.display()
        ))?;
    }
    Ok(ExitCode::from(u8::from(
        checks.iter().any(Check::is_problem),
    )))
}

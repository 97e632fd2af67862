//! `hsaprof kernels`

use super::{
    criteria::warn_of_stale_acceptances,
    fail_on::FailOn,
    report::Destination,
    streams::{say, spare_inputs, write_report},
};
use crate::{
    analysis::{acceptance::Criteria, builds, resources::LARGEST_WORKGROUP},
    machine_code::program::{Choice, Program},
    model::Named,
    report::{accepted, kernels::KernelsReport, sarif},
};
use anyhow::{Result, ensure};
use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    /// The findings, for code review tools
    Sarif,
    /// A file for --accept, with every finding of the program
    Accepted,
}

#[derive(clap::Args)]
pub struct Args {
    /// An executable, a library, an offload bundle or a code object
    #[arg(value_name = "PROGRAM")]
    first: PathBuf,
    /// A newer build, which is held against the first
    #[arg(value_name = "NEW")]
    newer: Option<PathBuf>,
    /// Work occupancy out for workgroups of this size [default: the kernel's own bound, else 256]
    #[arg(long, value_name = "THREADS", value_parser = clap::value_parser!(u32).range(1..=i64::from(LARGEST_WORKGROUP)))]
    workgroup: Option<u32>,
    #[command(flatten)]
    destination: Destination<Format>,
    /// A file of known findings, which are not shown and fail nothing. `--format accepted` makes one
    #[arg(long, value_name = "FILE")]
    accept: Option<PathBuf>,
    #[command(flatten)]
    fail_on: FailOn,
}

impl Args {
    /// Refuses a check that could not fail.
    fn check_kinds(&self) -> Result<()> {
        for kind in self.fail_on.named_kinds() {
            let name = kind.name();
            ensure!(
                kind.is_of_machine_code() || kind.is_of_two_builds(),
                "--fail-on {name} needs a run. Use it with `hsaprof report`"
            );
            ensure!(
                !kind.is_of_two_builds() || self.newer.is_some(),
                "--fail-on {name} needs two programs, the old and the new"
            );
        }
        Ok(())
    }

    /// The files that the report must not be written over.
    fn inputs(&self, program: &Program) -> BTreeSet<PathBuf> {
        let flaws = program.kernels.iter().flat_map(|built| &built.kernel.flaws);
        let of_flaws = flaws.filter_map(|flaw| flaw.at.as_ref()?.file.as_deref());
        let sources = program
            .kernels
            .iter()
            .filter_map(|built| built.file())
            .chain(of_flaws);
        let accept = self
            .accept
            .clone()
            .filter(|_| self.destination.format != Format::Accepted);
        sources
            .map(PathBuf::from)
            .chain([self.first.clone()])
            .chain(self.newer.clone())
            .chain(accept)
            .collect()
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.check_kinds()?;
    let criteria = Criteria {
        accepted: args
            .accept
            .as_deref()
            .map(accepted::read)
            .transpose()?
            .unwrap_or_default(),
        ..Criteria::default()
    };
    let path = args.newer.as_ref().unwrap_or(&args.first);
    let older = args
        .newer
        .as_ref()
        .map(|_| Program::read_with_kernels(&args.first, Choice::Resources))
        .transpose()?;
    let program = Program::read_with_kernels(path, Choice::All)?;
    let output = args.destination.output.as_deref();
    spare_inputs(output, &args.inputs(&program))?;

    let kernels = builds::sized(&program.kernels, args.workgroup);
    let pairs = older
        .as_ref()
        .map(|older| builds::pairs(&builds::sized(&older.kernels, args.workgroup), &kernels));
    let summary = builds::judge(
        &program.kernels,
        &program.source,
        pairs.as_deref(),
        criteria,
    );
    let mut notes = program.notes();
    notes.extend(
        older
            .iter()
            .flat_map(|older| &older.gaps)
            .map(|gap| format!("In the old program: {gap}")),
    );
    let report = KernelsReport {
        program: path.display().to_string(),
        kernels: &kernels,
        pairs: pairs.as_deref(),
        summary: &summary,
        notes: &notes,
    };
    let text = match args.destination.format {
        Format::Text => report.text(),
        Format::Markdown => report.markdown(),
        Format::Json => report.json(),
        Format::Sarif => sarif::render(&summary, &notes),
        Format::Accepted => {
            notes.iter().for_each(say);
            accepted::render(&summary)
        }
    };
    write_report(output, &text)?;
    warn_of_stale_acceptances(&summary);

    if args.fail_on.has_failing_finding(&summary) {
        return Ok(ExitCode::FAILURE);
    }
    if let Some(gap) = program.notes().first() {
        ensure!(
            !args.fail_on.wants_machine_code(),
            "--fail-on cannot pass this program. {gap}"
        );
    }
    let has_partner = pairs.is_none_or(|pairs| {
        pairs
            .iter()
            .any(|pair| pair.old.is_some() && pair.new.is_some())
    });
    ensure!(
        has_partner || !args.fail_on.is_set(),
        "--fail-on cannot pass these programs, since they have no kernel for one GPU in common"
    );
    Ok(ExitCode::SUCCESS)
}

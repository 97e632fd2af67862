//! `hsaprof report`

use super::{
    criteria::{CriteriaArgs, warn_of_stale_acceptances},
    fail_on::FailOn,
    part::{PartArgs, RangeArgs},
    streams::{say, spare_inputs, write_report},
    switch::one_of,
};
use crate::{
    analysis::{Summary, grouping::GroupBy, survey::Start},
    formats::csv,
    machine_code::program::{Choice, Program},
    model::Excerpt,
    pipeline::{
        self, View,
        inputs::{self, Input},
        page, parts, repeats,
    },
    report::{accepted, json, layout, markdown, patch::Patch, sarif, text},
    sys::numbers::Numbers,
};
use anyhow::{Result, ensure};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Html,
    /// The proved edits, as a unified diff
    Patch,
    /// The findings, for code review tools
    Sarif,
    /// A file for --accept, with every finding of the run
    Accepted,
}

#[derive(clap::Args)]
pub struct Destination<Format: clap::ValueEnum + Send + Sync + 'static> {
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct LayoutArgs {
    /// The most rows in each table of the summary; 0 shows all, and every finding
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// What the first table's rows are: constructs, their callers, marker ranges or kernels
    #[arg(long, value_parser = one_of::<GroupBy>(), default_value = "site", value_name = "KIND")]
    group_by: GroupBy,
}

impl LayoutArgs {
    pub fn layout(&self) -> layout::Layout {
        layout::Layout {
            top: self.top,
            group_by: self.group_by,
        }
    }

    pub fn render(&self, summary: &Summary, as_json: bool) -> String {
        if as_json {
            json::render(summary, self.group_by)
        } else {
            text::render(summary, self.layout())
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Databases, journals, summaries, JSON or CSV traces, PC samples, or folders of them. Their processes are added up
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "RANKS")]
    ranks: Option<Numbers>,
    /// Take the roofs from this roofline.csv of rocprof-compute's, in place of the published peaks
    #[arg(long, value_name = "FILE")]
    roofs: Option<PathBuf>,
    /// The program that PC samples are of, for the lines and kernels that their file lacks
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination<Format>,
    /// Leave the program's text out of an HTML page
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    criteria: CriteriaArgs,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    part: PartArgs,
}

/// The files of the program's sites and of their callers.
fn source_files(summary: &Summary) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for site in summary.sites.keys() {
        let callers = site.callers.iter().flat_map(|caller| &caller.file);
        files.extend(callers.chain(&site.file).map(PathBuf::from));
    }
    files.extend(
        summary
            .pc_samples
            .lines()
            .map(|(file, _)| PathBuf::from(file)),
    );
    files
}

fn place_pc_samples(summary: &mut Summary, path: &Path) -> Result<()> {
    ensure!(
        !summary.pc_samples.is_empty(),
        "--program is for PC samples, and the inputs have none"
    );
    let program = Program::read_with_kernels(path, Choice::AllWithTexts)?;
    program
        .notes()
        .into_iter()
        .for_each(|note| summary.note(note));
    let found = summary.pc_samples.place_in(&program.kernels);
    let decoded = summary.pc_samples.count(|spot| spot.instruction.is_some());
    let is_disassembled = program.kernels.iter().all(|built| built.code.is_some());
    ensure!(
        !is_disassembled || 2 * found >= decoded,
        "{} has the instructions of only {found} of {decoded} samples, so it is not the program that was sampled",
        path.display()
    );
    summary.note("Samples have no addresses. One gets a line from the program only if each instruction with its text has that line.".into());
    Ok(())
}

fn patch(summary: &Summary) -> Vec<u8> {
    let patch = Patch::of(summary);
    patch.notes.iter().for_each(say);
    if patch.edit_count == 0 {
        say("the patch has no edit. It takes only findings that are proved");
    }
    patch.text
}

pub fn run(args: Args) -> Result<ExitCode> {
    let choice = args.part.choice(args.range.range)?;
    let criteria = args.criteria.read()?;
    let mut inputs = inputs::find(&args.paths)?;
    spare_inputs(
        args.destination.output.as_deref(),
        inputs.iter().flat_map(|input| &input.0),
    )?;
    let roofs = args.roofs.as_deref().map(csv::measured_roofs).transpose()?;
    let summarize = |inputs: &[Input]| {
        let mut view = View {
            excerpt: Excerpt {
                ranks: args.ranks.clone(),
                ..Excerpt::default()
            },
            hides_source: args.no_source,
            ..View::default()
        };
        parts::choose(&mut view, inputs, &choice, Start::OfFirstProcess)?;
        anyhow::Ok((pipeline::summarize(inputs, &view)?, view))
    };
    let (mut summary, mut view) = summarize(&inputs)?;
    // Only other tools' files are searched for repeats, so that a large job's files are opened once.
    let has_foreign = summary
        .processes
        .iter()
        .any(|process| process.wall_start.is_none());
    if has_foreign && repeats::remove(&mut inputs)? {
        (summary, view) = summarize(&inputs)?;
        summary.note(repeats::NOTE.into());
    }
    summary.criteria = criteria;
    if let Some(roofs) = roofs {
        summary.counters.take_measured_roofs(&roofs);
        summary.conclude_counters();
    }
    if let Some(program) = &args.program {
        place_pc_samples(&mut summary, program)?;
    }
    let output = args.destination.output.as_deref();
    let mut protected = source_files(&summary);
    protected.extend(args.roofs.into_iter().chain(args.program));
    protected.extend(
        args.criteria
            .accept
            .filter(|_| args.destination.format != Format::Accepted),
    );
    spare_inputs(output, &protected)?;
    let report = match args.destination.format {
        Format::Html => page::render(&inputs, &view, &summary)?.into(),
        Format::Text => text::render(&summary, args.layout.layout()).into(),
        Format::Markdown => markdown::render(&summary, args.layout.layout()).into(),
        Format::Json => json::render(&summary, args.layout.group_by).into(),
        Format::Patch => patch(&summary),
        Format::Sarif => sarif::render(&summary, &[]).into(),
        Format::Accepted => accepted::render(&summary).into(),
    };
    write_report(output, &report)?;
    warn_of_stale_acceptances(&summary);
    Ok(ExitCode::from(u8::from(args.fail_on.fails(&summary)?)))
}

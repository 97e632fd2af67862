//! `hsaprof attach`

use super::{
    criteria::CriteriaArgs,
    output::announce,
    report::LayoutArgs,
    streams::{say, to_stdout, write_report},
    switch::{Switch, one_of},
    targets::Targets,
    tracing::{self, TracingArgs},
    windows::{self, UNTIL_INTERRUPTED, WindowOptions},
};
use crate::{
    analysis::Summary,
    formats::{Format, summary},
    launch::{output_name::OutputName, slurm_step::SlurmStep},
    model::Excerpt,
    pipeline::{self, View, inputs::Input},
    remote::{
        discovery,
        process::Target,
        snapshot::{self, Snapshot},
    },
    report::stacks,
    sys::{numbers::Numbers, os},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

#[derive(clap::Args)]
#[command(mut_args = tracing::describe_for_attaching)]
pub struct Args {
    /// Processes or their launchers, or the output folder of a job under --paused. With none, under `srun --overlap`,
    /// the ranks of that Slurm job
    #[arg(value_name = "PID|DIR")]
    targets: Vec<PathBuf>,
    /// How long to record, or inf. Ctrl-C ends the window early
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    duration: Duration,
    /// Record nothing, and show each thread's stack and construct, and the kernels that the queues hold
    #[arg(long, conflicts_with_all = ["duration", "output_format"])]
    stacks: bool,
    /// Whether a process stands for its descendants too [default: true]
    #[arg(long, switch())]
    attach_children: Option<bool>,
    /// How the summary is printed
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    format: String,
    /// Write the summary to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep each process's trace of the window in this folder
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<OsString>,
    /// The formats of those traces
    #[arg(short = 'f', long, value_delimiter = ',', ignore_case = true, value_parser = one_of::<Format>())]
    #[arg(
        default_value = "rocpd",
        value_name = "FORMAT",
        requires = "output_directory"
    )]
    output_format: Vec<Format>,
    /// Leave the program's text out of an HTML page
    #[arg(long)]
    no_source: bool,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    criteria: CriteriaArgs,
    #[command(flatten)]
    tracing: TracingArgs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds: &f64| *seconds >= 1e-3);
    seconds
        .map(|seconds| Duration::from_secs_f64(seconds.min(UNTIL_INTERRUPTED.as_secs_f64())))
        .ok_or("it must be a number of seconds from 0.001 up, or inf")
}

fn find_targets(args: &Args, step: Option<&SlurmStep>) -> Result<Targets> {
    let mut targets = Targets::default();
    for target in &args.targets {
        targets.add(target, args.attach_children != Some(false))?;
    }
    if args.targets.is_empty() {
        ensure!(
            step.is_some(),
            "there is nothing to attach to. Name a pid, or for a Slurm job use `srun --overlap --jobid JOB hsaprof attach`"
        );
        let ranks = discovery::ranks_of_slurm_job();
        ensure!(
            !ranks.is_empty(),
            "no process of this Slurm job has loaded ROCr"
        );
        ranks
            .into_iter()
            .try_for_each(|pid| targets.add_process(pid, false))?;
    }
    Ok(targets)
}

/// A later window of a process gets a number behind its name, so that it replaces no earlier one.
fn unused_name(name: &Path) -> PathBuf {
    let folder = name.parent().unwrap_or(name);
    let stem = name.file_name().unwrap_or_default().to_string_lossy();
    let files: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    let is_unused = |stem: &String| {
        let start = format!("{stem}_");
        !files
            .iter()
            .any(|file| file.file_name().to_string_lossy().starts_with(&start))
    };
    let mut stems =
        std::iter::once(stem.to_string()).chain((2..).map(|number| format!("{stem}-{number}")));
    folder.join(stems.find(is_unused).unwrap_or_default())
}

/// The windows of this node's processes. The summary is not concluded.
fn record_here(args: &Args, step: Option<&SlurmStep>, view: &View) -> Result<Summary> {
    let plan = args.tracing.late_plan()?;
    let folder = args.output_directory.as_deref();
    let name = folder
        .map(|folder| OutputName::new(Some(folder), None))
        .transpose()?;
    let results = name.as_ref().map(OutputName::common_folder);
    let targets = find_targets(args, step)?;
    let listeners = targets.listeners()?;
    if !listeners.is_empty() && plan != TracingArgs::default().late_plan()? {
        say(
            "warning: a process under --paused records what it was started with, whatever is asked for here",
        );
    }
    let is_quiet = step.is_some_and(|step| !step.is_first_node());
    let options = WindowOptions {
        plan: &plan,
        duration: args.duration,
        results: results.as_deref(),
        is_quiet,
    };
    let recorded = windows::record(listeners, &targets.unprepared, &options)?;

    let mut total = Summary::default();
    let mut written = Vec::new();
    let mut add = |journal: &Path, view: &View| {
        let input = Input(vec![journal.into()]);
        let summary = pipeline::summarize_one(&input, view)?;
        if let Some((name, process)) = name.as_ref().zip(summary.processes.first()) {
            let name = unused_name(&name.for_process(process));
            let known = Some(summary.clone());
            let (_, files) = pipeline::write(&[input], view, &args.output_format, &name, known)?;
            written.extend(files);
        }
        total.merge(summary);
        anyhow::Ok(())
    };
    for journal in &recorded.late_journals {
        add(journal, view)
            .with_context(|| format!("the window is kept in {}", journal.display()))?;
        _ = fs::remove_file(journal);
    }
    for window in &recorded.paused {
        let view = View {
            excerpt: Excerpt {
                time: Some(window.time.clone()),
                ..Excerpt::default()
            },
            ..view.clone()
        };
        // A process that has ended meanwhile has taken its journal with it.
        match add(&window.journal, &view) {
            Err(error) if window.journal.exists() => return Err(error),
            Err(_) => say(format_args!(
                "{} has gone into the job's results",
                window.journal.display()
            )),
            Ok(()) => {}
        }
    }
    if total.processes.is_empty() {
        bail!("it ended or stopped meanwhile. What it recorded is in the job's results");
    }
    recorded
        .notes
        .iter()
        .for_each(|note| total.note(note.clone()));
    if !is_quiet {
        announce(&written);
    }
    Ok(total)
}

fn look_here(args: &Args, step: Option<&SlurmStep>) -> Result<Vec<Snapshot>> {
    let look = |pid: u32| {
        let snapshot = Target::open(pid).and_then(|target| snapshot::take(&target));
        snapshot.with_context(|| format!("cannot look into process {pid}"))
    };
    find_targets(args, step)?
        .pids()?
        .into_iter()
        .map(look)
        .collect()
}

/// A node of several that has nothing to give says why, and leaves the others their results.
fn spare_other_nodes<Part: Default>(part: Result<Part>, step: Option<&SlurmStep>) -> Result<Part> {
    match part {
        Err(error) if step.is_some_and(SlurmStep::has_other_nodes) => {
            say(format_args!("warning: on {}: {error:#}", os::uname().host));
            Ok(Part::default())
        }
        part => part,
    }
}

fn describe_missing(nodes: &[u32]) -> Option<String> {
    let numbers = Numbers::of_ranges(nodes.iter().map(|node| *node..=*node));
    (!nodes.is_empty()).then(|| {
        format!("The job's nodes {numbers} are missing. Every node must see the current folder, or that of -d.")
    })
}

/// `None` on a node that has handed its part in.
fn stacks_report(args: &Args, step: Option<&SlurmStep>) -> Result<Option<String>> {
    let mut snapshots = spare_other_nodes(look_here(args, step), step)?;
    if let Some(step) = step {
        if !step.is_first_node() {
            return step
                .hand_in(&serde_json::to_vec(&snapshots)?)
                .map(|()| None);
        }
        let missing = step.gather(|part| {
            snapshots.extend(serde_json::from_slice::<Vec<Snapshot>>(part)?);
            Ok(())
        })?;
        describe_missing(&missing).iter().for_each(say);
    }
    ensure!(!snapshots.is_empty(), "no process could be looked into");
    snapshots.sort_by_key(|snapshot| snapshot.rank);
    Ok(Some(if args.format == "json" {
        stacks::json(&snapshots)
    } else {
        stacks::text(&snapshots)
    }))
}

/// `None` on a node that has handed its part in.
fn window_report(args: &Args, step: Option<&SlurmStep>) -> Result<Option<String>> {
    let view = View {
        criteria: args.criteria.read()?,
        hides_source: args.no_source,
        ..View::default()
    };
    let own = spare_other_nodes(record_here(args, step, &view), step)?;
    if let Some(step) = step.filter(|step| !step.is_first_node()) {
        return step.hand_in(&summary::encode(&own)).map(|()| None);
    }
    let mut total = Summary {
        criteria: view.criteria,
        ..Summary::default()
    };
    total.merge(own);
    if let Some(step) = step {
        let missing = step.gather(|part| summary::decode(part).map(|part| total.merge(part)))?;
        describe_missing(&missing)
            .into_iter()
            .for_each(|note| total.note(note));
    }
    ensure!(!total.processes.is_empty(), "no process could be attached");
    total.conclude_job();
    if total.devices.iter().all(|device| device.busy_ns == 0) {
        total.note(
            "No GPU operation began and ended in the window. If the job hangs, `hsaprof attach --stacks` shows where."
                .into(),
        );
    }
    Ok(Some(args.layout.render(&total, args.format == "json")))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let shared_folder = OutputName::new(args.output_directory.as_deref(), None)?.common_folder();
    let step = SlurmStep::of_this_process(&shared_folder).filter(|_| args.targets.is_empty());
    let report = match &step {
        Some(step) if !step.leads_node => None,
        step if args.stacks => stacks_report(&args, step.as_ref())?,
        step => window_report(&args, step.as_ref())?,
    };
    if let Some(report) = report {
        // A window cannot be had again, so its report is not lost with its file.
        let print_instead =
            |_: &anyhow::Error| _ = args.output.as_ref().map(|_| to_stdout(&report));
        write_report(args.output.as_deref(), &report).inspect_err(print_instead)?;
    }
    Ok(ExitCode::SUCCESS)
}

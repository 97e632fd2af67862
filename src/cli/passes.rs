//! `hsaprof record`. Counters that do not fit in one run of the command take several, which are called passes.

use super::{
    record::{Args, Ending, Recording},
    streams::say,
};
use crate::{
    analysis::Summary,
    counters::input_file::{InputFile, Job},
    launch::child,
    sys::{counting::hash_of_symbol, job},
    units,
};
use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgMatches, Args as _, Command, FromArgMatches};
use std::{collections::BTreeSet, env, ffi::OsString, process::ExitCode};

/// A rerun is told of at most so many kernels, and beyond that counts them all.
const MOST_NAMED_KERNELS: usize = 1000;

fn parser() -> Command {
    Args::augment_args(Command::new("hsaprof"))
        .no_binary_name(true)
        .args_override_self(true)
}

/// Parses some words, and then this process's own options, which so take precedence.
fn parse_after(words: Vec<String>) -> Result<ArgMatches> {
    let mut own = env::args_os().skip(1).peekable();
    own.next_if_eq("record");
    let parsed = parser().try_get_matches_from(words.into_iter().map(OsString::from).chain(own));
    parsed.map_err(|error| {
        anyhow!(
            "{}",
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        )
    })
}

/// A job's options, as they would be written on the command line.
fn words_of(job: &Job) -> Result<Vec<String>> {
    let mut parser = parser();
    parser.build();
    let mut words = Vec::new();
    for (name, values) in job.options.iter().filter(|(name, _)| name != "pmc") {
        let option = parser
            .get_arguments()
            .find(|option| option.get_long() == Some(name) && name != "input");
        let option =
            option.with_context(|| format!("its key {} is no option", name.replace('-', "_")))?;
        if option.get_action().takes_values() {
            words.extend(
                values
                    .iter()
                    .filter(|value| !value.is_empty())
                    .map(|value| format!("--{name}={value}")),
            );
        } else if *values != ["false"] {
            words.push(format!("--{name}"));
        }
    }
    Ok(words)
}

fn args_of(job: &Job) -> Result<Args> {
    let mut args = Args::from_arg_matches(&parse_after(words_of(job)?)?)?;
    let counters = job.options.iter().filter(|(name, _)| name == "pmc");
    args.counters.pmc = counters.flat_map(|(_, names)| names.clone()).collect();
    Ok(args)
}

/// The jobs of the input file, and then one for each `--pmc`.
fn jobs_of(args: &Args) -> Result<InputFile> {
    let mut file = match &args.counters.input {
        Some(path) => InputFile::read(path)?,
        None => InputFile {
            jobs: Vec::new(),
            folder_prefix: "pass_",
        },
    };
    if !args.counters.pmc.is_empty() {
        let matches = parse_after(Vec::new())?;
        for names in matches
            .get_occurrences::<String>("pmc")
            .into_iter()
            .flatten()
        {
            file.jobs.push(Job {
                options: vec![("pmc".into(), names.cloned().collect())],
            });
        }
    }
    Ok(file)
}

/// The passes that have run.
#[derive(Default)]
struct Progress(Option<Ending>);

impl Progress {
    fn summary(&self) -> Option<&Summary> {
        self.0.as_ref()?.summary.as_ref().ok()?.as_ref()
    }

    /// Returns whether a further pass may follow.
    fn add(&mut self, mut ending: Ending) -> bool {
        let may_go_on = ending.status.success()
            && matches!(ending.summary, Ok(Some(_)))
            && !child::was_interrupted();
        if let (
            Some(Ending {
                summary: Ok(Some(mut total)),
                ..
            }),
            Ok(latest),
        ) = (self.0.take(), &mut ending.summary)
        {
            if let Some(latest) = latest.take() {
                total.merge(latest);
            }
            total.conclude_counters();
            *latest = Some(total);
        }
        self.0 = Some(ending);
        may_go_on
    }

    fn finish(self, recording: &Recording) -> ExitCode {
        if let Some(summary) = self.summary() {
            recording.print(summary);
        }
        self.0
            .map_or(ExitCode::SUCCESS, |ending| recording.exit_code(ending))
    }
}

/// Every job is checked before the first runs.
fn run_jobs(args: &Args, file: &InputFile) -> Result<ExitCode> {
    let mut recordings = Vec::new();
    for (number, job) in (1..).zip(&file.jobs) {
        let subject = || match &args.counters.input {
            Some(path) => format!("job {number} of {}", path.display()),
            None => format!("pass {number}"),
        };
        recordings.push(
            args_of(job)
                .and_then(Recording::new)
                .with_context(subject)?,
        );
    }
    let mut progress = Progress::default();
    for (number, recording) in (1..).zip(&recordings) {
        if recordings.len() > 1 && recording.has_the_word() {
            say(format_args!("pass {number} of {}", recordings.len()));
        }
        if !progress.add(recording.run(Some(&format!("{}{number}", file.folder_prefix)), true)?) {
            break;
        }
    }
    Ok(progress.finish(&recordings[0]))
}

/// Each rerun begins its turns with the next set, so that a kernel that runs once gets them all.
fn run_until_whole(mut recording: Recording) -> Result<ExitCode> {
    ensure!(
        job::rank().is_none_or(|rank| rank.size == Some(1)),
        "--passes cannot run one rank again by itself. Put hsaprof before the launcher, as in `hsaprof --roofline --passes -- mpirun ./app`"
    );
    let selections = recording
        .plan
        .counting
        .iter()
        .flat_map(|counting| counting.selections.values());
    let set_count = selections
        .map(|selection| selection.sets.len())
        .max()
        .unwrap_or(0);
    let mut progress = Progress::default();
    let mut may_go_on = progress.add(recording.run(None, true)?);
    for pass in 1..set_count as u32 {
        let seldom = progress
            .summary()
            .into_iter()
            .flat_map(|summary| summary.counters.lacking_a_set());
        let kernels: BTreeSet<_> = seldom
            .map(|(_, counts)| hash_of_symbol(&counts.symbol))
            .collect();
        let Some(counting) = recording
            .plan
            .counting
            .as_mut()
            .filter(|_| may_go_on && !kernels.is_empty())
        else {
            break;
        };
        let number = pass + 1;
        say(format_args!(
            "pass {number}, for {} that ran too seldom",
            units::counted(kernels.len() as u64, "kernel")
        ));
        counting.pass = pass;
        counting.filter.kernels = if kernels.len() <= MOST_NAMED_KERNELS {
            kernels.into_iter().collect()
        } else {
            Vec::new()
        };
        may_go_on = progress.add(recording.run(Some(&format!("pass_{number}")), true)?);
    }
    Ok(progress.finish(&recording))
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.counters.list_avail {
        args.counters.list()?;
        if args.command.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
    }
    if let Some(pid) = args.attaching.pid {
        let recording = Recording::new(args)?;
        return Ok(recording.exit_code(recording.attach(pid)?));
    }
    let file = jobs_of(&args)?;
    if args.counters.input.is_some() || file.jobs.len() > 1 {
        return run_jobs(&args, &file);
    }
    let recording = Recording::new(args)?;
    if recording.args.counters.passes {
        return run_until_whole(recording);
    }
    let ending = recording.run(None, false)?;
    Ok(recording.exit_code(ending))
}

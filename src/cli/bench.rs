//! `hsaprof bench`

use super::{
    judging::JudgingArgs,
    streams::{say, spare_inputs, write_report},
};
use crate::{
    analysis::measurement::{About, Measurement},
    formats::{
        baseline,
        draft::{self, Draft},
    },
    pipeline::{
        comparands::{self, Comparand},
        inputs,
        repeat::Repeater,
    },
    report::{comparison::Format, measurement},
    sys::{job, os},
};
use anyhow::{Context, Result, ensure};
use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// How many runs to measure [default: 10, or 1 with a history]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// How many runs to make first, and not measure
    #[arg(long, value_name = "N", default_value_t = 1)]
    warmup: u32,
    /// Write the result to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Add the result to this folder, as a file of its own
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// Something to know the result by, such as a commit
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Compare with this result, history or trace, and exit with 1 on a regression
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Compare with this command, run in turns with the new one
    #[arg(long, value_name = "OLD COMMAND", conflicts_with = "baseline")]
    against: Option<String>,
    #[command(flatten)]
    judging: JudgingArgs,
}

/// A shell would add its own start to one side, so there is one only where the text needs it.
fn words(command: &str) -> Result<Vec<OsString>> {
    let words = shlex::split(command)
        .filter(|words| !words.is_empty())
        .context("--against needs a command, with its quotes closed")?;
    let needs_shell = command
        .contains(['|', '&', ';', '<', '>', '$', '`', '*', '?', '~', '(', '\n'])
        || words[0].contains('=');
    Ok(if needs_shell {
        vec!["sh".into(), "-c".into(), command.into()]
    } else {
        words.into_iter().map(OsString::from).collect()
    })
}

impl Args {
    /// Opens the baseline. `None` if there is none, as on a history's first night.
    fn base(&self) -> Result<Option<Comparand>> {
        let Some(path) = &self.baseline else {
            return Ok(None);
        };
        let is_own = self.history.as_ref().is_some_and(|history| {
            history == path
                || history
                    .canonicalize()
                    .is_ok_and(|history| path.canonicalize().ok() == Some(history))
        });
        if is_own && (!path.exists() || inputs::files_under(path)?.is_empty()) {
            say(format_args!(
                "{} has no result yet, so this one is not judged",
                path.display()
            ));
            return Ok(None);
        }
        comparands::open(path, &self.judging.filter(), self.judging.last as usize).map(Some)
    }
}

/// No two results get the same name, with no lock.
fn history_file(folder: &Path, now: jiff::Timestamp) -> PathBuf {
    let host: String = os::uname()
        .host
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
        .collect();
    folder.join(format!(
        "{}-{host}-{}-{:09}.json",
        now.strftime("%Y%m%dT%H%M%SZ"),
        std::process::id(),
        now.subsec_nanosecond()
    ))
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        job::rank().is_none_or(|rank| rank.size.is_none_or(|size| size == 1) || rank.index == 0),
        "each rank would judge itself. Put the launcher inside: hsaprof bench -- srun ./app"
    );
    spare_inputs(
        args.judging.output.as_deref(),
        args.baseline.iter().chain(&args.save),
    )?;
    let base = args.base()?;
    let old_command = args.against.as_deref().map(words).transpose()?;
    let now = jiff::Timestamp::now();
    let files: Vec<_> = args
        .save
        .iter()
        .cloned()
        .chain(
            args.history
                .as_ref()
                .map(|folder| history_file(folder, now)),
        )
        .collect();
    // Whatever cannot be written is found before the runs.
    for path in files
        .iter()
        .chain(&args.judging.output)
        .filter(|path| !path.exists() || path.is_file() || path.is_dir())
    {
        ensure!(
            !path.is_dir(),
            "cannot write {}: it is a folder",
            path.display()
        );
        Draft::new(path)?;
    }
    let is_nightly = args.history.is_some() || matches!(base, Some(Comparand::History(_)));
    let commands: Vec<_> = old_command
        .iter()
        .chain([&args.command])
        .map(Vec::as_slice)
        .collect();
    let runs = args.runs.unwrap_or(if is_nightly && old_command.is_none() {
        1
    } else {
        10
    });
    let mut sides = Repeater::new(args.judging.filter())?.measure(&commands, args.warmup, runs)?;
    let new = sides.pop().context("there is no command")?;
    let new = Measurement {
        about: About {
            created: Some(format!("{now:.3}")),
            label: args.label.clone(),
            ..new.about
        },
        ..new
    };

    let saved = baseline::text(&new, &env::current_dir().unwrap_or_default());
    for path in &files {
        say(format_args!(
            "wrote {}",
            draft::write(path, &saved)?.display()
        ));
    }
    if let Some(base) = sides.pop().map(Comparand::Runs).or(base) {
        return args.judging.judge(&base, new, old_command.is_some());
    }
    let report = match args.judging.format {
        Format::Json => saved,
        Format::Html => measurement::page(&new),
        Format::Text => measurement::text(&new, args.judging.top),
        Format::Markdown => format!(
            "There is no baseline yet.\n\n{}",
            measurement::text(&new, args.judging.top)
                .lines()
                .map(|line| format!("    {line}\n"))
                .collect::<String>()
        ),
        Format::Junit => crate::report::comparison::NO_JUNIT_CASES.into(),
    };
    write_report(args.judging.output.as_deref(), &report).map(|()| ExitCode::SUCCESS)
}

//! `hsaprof attach`

use super::{
    criteria::CriteriaArgs,
    report::LayoutArgs,
    streams::{say, write_report},
};
use crate::{
    analysis::Summary,
    formats::from_journal::JournalTrace,
    journal,
    launch::{
        attach::{self, HOW_TO_START, Listener},
        child,
    },
    model::Excerpt,
    pipeline::{
        self, View,
        inputs::{self, Input},
    },
    sys::control::WindowRequest,
    units,
};
use anyhow::{Result, ensure};
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

#[derive(clap::Args)]
pub struct Args {
    /// A process that `hsaprof --paused` started, or that hsaprof, or a job's output folder for all its ranks
    #[arg(value_name = "PID|DIR")]
    target: PathBuf,
    /// How long to record. Ctrl-C ends the window early
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    duration: Duration,
    /// How the summary is printed. For a page, run `hsaprof report DIR --format html` afterwards
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    format: String,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    layout: LayoutArgs,
    #[command(flatten)]
    criteria: CriteriaArgs,
    /// It has no effect without a page.
    #[arg(long = "no-source", hide = true)]
    _no_source: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| *seconds >= 1e-3 && *seconds < 1e9);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("it must be a number of seconds, from 0.001 up")
}

/// A process with no journal of its own, such as a launcher, stands for all that it started.
fn journals(target: &Path) -> Result<Vec<PathBuf>> {
    let pid = target.to_str().and_then(|pid| pid.parse().ok());
    let attach::JournalLocation {
        folder,
        name_prefix: start,
    } = match pid {
        Some(pid) => attach::locate(pid)?,
        None => attach::JournalLocation {
            folder: target.into(),
            name_prefix: String::new(),
        },
    };
    let mut journals = inputs::files_under(&folder)?;
    journals.retain(|path| inputs::has_extension(path, journal::file_name::EXTENSION));
    let is_own = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&start))
    };
    if journals.iter().any(is_own) {
        journals.retain(is_own);
    }
    journals
        .retain(|path| JournalTrace::process(path).is_ok_and(|process| process.ending.is_running));
    Ok(journals)
}

fn wait(listeners: &[(Listener, u32)], duration: Duration) {
    let is_there = || {
        listeners
            .iter()
            .any(|(listener, _)| listener.journal.exists())
    };
    if child::sleep_until_interrupted(duration, is_there) {
        for (listener, id) in listeners.iter() {
            _ = listener.ask(WindowRequest {
                id: *id,
                duration_ns: 0,
            });
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let criteria = args.criteria.read()?;
    let journals = journals(&args.target)?;
    let target = args.target.display();
    ensure!(
        !journals.is_empty(),
        "{target} has no running process that has used HSA or OpenMP yet. {HOW_TO_START}"
    );
    let listeners: Vec<_> = journals
        .iter()
        .filter_map(|journal| Listener::of(journal).transpose())
        .collect::<Result<_>>()?;
    ensure!(
        !listeners.is_empty(),
        "{target} was started without --paused, so it is recording already, and `hsaprof report {}` shows it. {HOW_TO_START}",
        journals[0].parent().unwrap_or(&args.target).display()
    );
    let listeners: Vec<_> = listeners
        .into_iter()
        .map(|listener| listener.next_id().map(|id| (listener, id)))
        .collect::<Result<_>>()?;

    child::hold_interrupts();
    let duration_ns = args.duration.as_nanos() as u64;
    listeners.iter().try_for_each(|(listener, id)| {
        listener.ask(WindowRequest {
            id: *id,
            duration_ns,
        })
    })?;
    let count = if listeners.len() == 1 {
        "1 process".into()
    } else {
        format!("{} processes", units::count(listeners.len() as u64))
    };
    say(format_args!(
        "recording {count} for {}",
        units::time(duration_ns)
    ));
    wait(&listeners, args.duration);

    let mut summary = Summary {
        criteria,
        ..Summary::default()
    };
    let ended = Instant::now();
    let mut silent = 0;
    for (listener, id) in &listeners {
        let part = listener.wait_for(*id, ended).and_then(|time| {
            let summarize = |time| {
                let view = View {
                    excerpt: Excerpt {
                        time: Some(time),
                        ..Excerpt::default()
                    },
                    ..View::default()
                };
                pipeline::summarize_one(&Input(vec![listener.journal.clone()]), &view)
            };
            time.map(summarize).transpose()
        });
        match part {
            Ok(Some(part)) => summary.merge(part),
            Err(error) if listener.journal.exists() => return Err(error),
            _ => silent += 1,
        }
    }
    let lacking = "ended or stopped meanwhile. What it recorded is in the job's results";
    ensure!(!summary.processes.is_empty(), "{target} {lacking}");
    if silent > 0 {
        summary.note(format!("Each of {silent} more processes {lacking}."));
    }
    summary.conclude_job();
    write_report(
        args.output.as_deref(),
        &args.layout.render(&summary, args.format == "json"),
    )
    .map(|()| ExitCode::SUCCESS)
}

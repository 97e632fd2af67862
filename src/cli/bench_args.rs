//! The options of `hsaprof bench`, for one command or a suite.

use super::judging::JudgingArgs;
use crate::{
    analysis::measurement::Measurement,
    formats::{
        baseline,
        draft::{self, Draft},
    },
    pipeline::{
        comparands::{self, Comparand},
        history::{self, History},
        inputs,
        repeat::Recipe,
        trial::Case,
    },
    units,
};
use anyhow::{Result, ensure};
use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "suite", value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// Run the cases of this TOML file. The other options are their defaults
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "against", "save"])]
    pub suite: Option<PathBuf>,
    /// How many runs to measure [default: 10, or 1 with a history]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// How many runs to make first, and not measure
    #[arg(long, value_name = "N", default_value_t = 1)]
    warmup: u32,
    /// Add runs until each row is settled or this time is spent, such as 5m
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    budget: Option<Duration>,
    /// End a run that takes longer than this, such as 90s, and count it as failed
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    timeout: Option<Duration>,
    /// The exit statuses of a run that has not failed
    #[arg(
        long,
        value_name = "STATUS,...",
        value_delimiter = ',',
        default_value = "0"
    )]
    expect_status: Vec<u8>,
    /// Do not read the GPUs' energy, clocks and temperatures
    #[arg(long, conflicts_with = "gate_energy")]
    no_energy: bool,
    /// Write the result to this file
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Add the result to this folder, as a file of its own
    #[arg(long, value_name = "DIR")]
    pub history: Option<PathBuf>,
    /// Something to know the result by, such as a commit
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Compare with this result, history or trace, and exit with 1 on a regression [default: a suite's --history]
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// Compare with this command, run in turns with the new one
    #[arg(long, value_name = "OLD COMMAND", conflicts_with = "baseline")]
    pub against: Option<String>,
    #[command(flatten)]
    pub judging: JudgingArgs,
}

impl Args {
    /// The case that the command line describes.
    pub fn case(&self) -> Case {
        Case {
            name: self.judging.name.clone(),
            label: self.label.clone(),
            recipe: Recipe {
                command: self.command.clone(),
                against: None,
                directory: None,
                environment: Default::default(),
                filter: self.judging.filter(),
                warmup: self.warmup,
                timeout: self.timeout,
                expected_statuses: self.expect_status.clone(),
                reads_energy: !self.no_energy,
            },
            runs: self.runs,
            budget: self.budget,
            rules: self
                .judging
                .rule_args
                .rules(self.judging.until_accepted.unwrap_or(self.suite.is_some())),
            is_kept: self.history.is_some(),
        }
    }

    /// The history that results are added to may not have any yet.
    pub fn open_baseline(&self, path: &Path) -> Result<Comparand> {
        let is_same_folder = |history: &PathBuf| {
            history
                .canonicalize()
                .is_ok_and(|history| path.canonicalize().ok() == Some(history))
        };
        let is_own = self
            .history
            .as_ref()
            .is_some_and(|history| history == path || is_same_folder(history));
        if is_own && (!path.exists() || inputs::files_under(path)?.is_empty()) {
            return Ok(Comparand::History(History::default()));
        }
        comparands::open(path, &self.judging.filter())
    }

    /// The files that the next result goes to.
    fn result_files(&self) -> impl Iterator<Item = PathBuf> {
        let in_history = self
            .history
            .as_ref()
            .map(|folder| history::new_file(folder, jiff::Timestamp::now(), ".json"));
        self.save.iter().cloned().chain(in_history)
    }

    /// Finds whatever cannot be written, before the runs.
    pub fn check_outputs(&self) -> Result<()> {
        let outputs = self.result_files().chain(self.judging.output.clone());
        for path in outputs.filter(|path| !path.exists() || path.is_file() || path.is_dir()) {
            ensure!(
                !path.is_dir(),
                "cannot write {}: it is a folder",
                path.display()
            );
            Draft::new(&path)?;
        }
        Ok(())
    }

    /// Returns the files that were written.
    pub fn save(&self, measurement: &Measurement) -> Result<Vec<PathBuf>> {
        let text = result_text(measurement);
        self.result_files()
            .map(|path| draft::write(&path, &text))
            .collect()
    }
}

pub fn result_text(measurement: &Measurement) -> String {
    baseline::text(measurement, &env::current_dir().unwrap_or_default())
}

//! Runs a case's commands again and again, and measures each run.

use super::{
    comparands,
    inputs::{self, Input},
};
use crate::{
    analysis::{
        measurement::Measurement,
        measurer::{self, Filter},
    },
    launch::{
        child, descendants, environment,
        nodes::{self, Outpost},
    },
    sys::control::{Layers, Plan, Switches},
    units,
};
use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io::{self, Seek, SeekFrom},
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

/// How a case is run.
#[derive(Clone)]
pub struct Recipe {
    pub command: Vec<OsString>,
    /// The old command, which takes turns with the new one.
    pub against: Option<Vec<OsString>>,
    pub directory: Option<PathBuf>,
    pub environment: BTreeMap<String, String>,
    pub filter: Filter,
    pub warmup: u32,
    /// The longest that one run may take.
    pub timeout: Option<Duration>,
    pub expected_statuses: Vec<u8>,
    pub reads_energy: bool,
}

/// A run that gave no measurement.
pub struct Failure {
    pub error: anyhow::Error,
    pub is_timeout: bool,
    /// What the run printed.
    pub output: Option<File>,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self {
            error,
            is_timeout: false,
            output: None,
        }
    }
}

/// hsaprof's own input, if that is a file. Each run reads it from where hsaprof would have.
pub struct SharedInput(Option<(File, u64)>);

impl SharedInput {
    pub fn find() -> io::Result<Self> {
        let file = io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .ok()
            .map(File::from);
        let file = file.filter(|file| file.metadata().is_ok_and(|file| file.is_file()));
        let with_start = |mut file: File| file.stream_position().map(|start| (file, start));
        file.map(with_start).transpose().map(Self)
    }

    fn rewound(&self) -> io::Result<Stdio> {
        let Some((file, start)) = &self.0 else {
            return Ok(Stdio::null());
        };
        (&*file).seek(SeekFrom::Start(*start))?;
        Ok(file.try_clone()?.into())
    }
}

pub fn command_line(words: &[OsString]) -> String {
    Vec::from_iter(words.iter().map(|word| word.to_string_lossy())).join(" ")
}

pub struct Repeater<'a> {
    recipe: &'a Recipe,
    input: &'a SharedInput,
    plan: Plan,
    bar: ProgressBar,
    /// Warm-up rounds count too.
    rounds: u32,
    pub new: Measurement,
    /// The runs of the old command.
    pub old: Measurement,
}

impl<'a> Repeater<'a> {
    pub fn new(recipe: &'a Recipe, input: &'a SharedInput, name: Option<&str>) -> Self {
        // OMPT tells start-up from the first construct.
        let mut plan = Plan {
            layers: Layers::KERNELS | Layers::COPIES | Layers::TARGET,
            switches: Switches::PRELOADED,
            ..Plan::default()
        };
        plan.layers
            .set(Layers::MARKERS, recipe.filter.part.range.is_some());
        plan.switches.set(Switches::NO_ENERGY, !recipe.reads_energy);
        let style = ProgressStyle::with_template("hsaprof: {prefix}{msg} {wide_bar} {eta} left")
            .expect("the template is valid");
        let prefix = name
            .map(|name| format!("{}, ", name.escape_debug()))
            .unwrap_or_default();
        let bar = ProgressBar::new(0)
            .with_style(style)
            .with_prefix(prefix)
            .with_finish(ProgressFinish::AndClear);
        descendants::adopt_orphans();
        Self {
            recipe,
            input,
            plan,
            bar,
            rounds: 0,
            new: Measurement::default(),
            old: Measurement::default(),
        }
    }

    /// Runs each command once more. They take turns, in an order that changes with each round.
    pub fn add_round(&mut self, planned_runs: usize) -> Result<(), Failure> {
        let Recipe {
            command,
            against,
            warmup,
            ..
        } = self.recipe;
        let measured_round = self.rounds.checked_sub(*warmup);
        let name = match measured_round {
            Some(run) => format!("run {} of {planned_runs}", run + 1),
            None => format!("warm-up run {} of {warmup}", self.rounds + 1),
        };
        self.bar
            .set_length(u64::from(*warmup) + planned_runs as u64);
        self.bar.set_message(name.clone());
        let mut turns = [(against.as_ref(), true), (Some(command), false)];
        turns.rotate_left(self.rounds as usize % 2);
        for (words, is_old) in turns {
            let Some(words) = words else { continue };
            let run = self.once(words).map_err(|failure| Failure {
                error: failure
                    .error
                    .context(format!("{name} of {}", words[0].display())),
                ..failure
            })?;
            let side = if is_old { &mut self.old } else { &mut self.new };
            if measured_round.is_some() {
                side.append(run);
            }
        }
        self.rounds += 1;
        self.bar.inc(1);
        Ok(())
    }

    fn once(&self, words: &[OsString]) -> Result<Measurement, Failure> {
        // Other nodes can be expected to see the current folder, and not the temporary one.
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix(".hsaprof-bench-");
        let folder = std::env::current_dir()
            .and_then(|here| folder.tempdir_in(here))
            .or_else(|_| folder.tempdir())
            .context("cannot make a folder for the journal")?;
        let output = tempfile::tempfile_in(folder.path())
            .context("cannot make a file for the command's output")?;
        let mut is_timeout = false;
        let ending = self.run(words, folder.path(), &output, &mut is_timeout);
        let measured = ending.and_then(|(status, wall_ns)| {
            self.check(status, is_timeout)?;
            self.measure(words, folder.path(), wall_ns)
        });
        if measured.is_err() {
            descendants::end_all();
        }
        descendants::reap();
        measured.map_err(|error| Failure {
            error,
            is_timeout,
            output: Some(output),
        })
    }

    /// Returns the command's status and its wall time.
    fn run(
        &self,
        words: &[OsString],
        journals: &Path,
        output: &File,
        is_timeout: &mut bool,
    ) -> Result<(ExitStatus, u64)> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(&self.recipe.environment);
        command
            .stdin(self.input.rewound()?)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        if let Some(directory) = &self.recipe.directory {
            ensure!(
                directory.is_dir(),
                "there is no folder {}",
                directory.display()
            );
            command.current_dir(directory);
        }
        let outpost = nodes::may_spread(words)
            .then(|| Outpost::new(journals).ok())
            .flatten();
        let setup = environment::AgentSetup {
            journals,
            plan: &self.plan,
            preloads: &[],
            tool_variables: &[],
            outpost: outpost.as_ref(),
        };
        environment::prepare(&mut command, &setup)?;

        let start = Instant::now();
        let mut watch_the_time = || {
            match self
                .recipe
                .timeout
                .and_then(|timeout| start.elapsed().checked_sub(timeout))
            {
                Some(_) if !*is_timeout => *is_timeout = descendants::signal_all(libc::SIGTERM),
                Some(overdue) if overdue > descendants::GRACE => {
                    _ = descendants::signal_all(libc::SIGKILL)
                }
                _ => {}
            }
            false
        };
        let (_, status) = child::run(command, self.recipe.timeout.and(Some(&mut watch_the_time)))?;
        Ok((status, start.elapsed().as_nanos() as u64))
    }

    fn check(&self, status: ExitStatus, is_timeout: bool) -> Result<()> {
        if let Some(timeout) = self.recipe.timeout.filter(|_| is_timeout) {
            return Err(anyhow!(
                "it passed its timeout of {}, and was ended",
                units::time(timeout.as_nanos() as u64)
            ));
        }
        let is_expected = |code: i32| self.recipe.expected_statuses.contains(&(code as u8));
        ensure!(
            status.code().is_some_and(is_expected),
            "it failed ({status})"
        );
        ensure!(!child::was_interrupted(), "it was interrupted");
        Ok(())
    }

    fn measure(&self, words: &[OsString], journals: &Path, wall_ns: u64) -> Result<Measurement> {
        let filter = &self.recipe.filter;
        let journals: Vec<_> = inputs::files_under(journals)?
            .into_iter()
            .map(|journal| Input(vec![journal]))
            .collect();
        ensure!(
            !journals.is_empty(),
            "nothing was recorded. `hsaprof -- COMMAND` tells more"
        );
        let mut run = measurer::one_run(comparands::measure(&journals, filter)?)?;
        run.about.command = command_line(words);
        if filter.part.range.is_none() {
            run.wall_ns = vec![wall_ns];
            run.about.wall_is_commands = true;
        }
        Ok(run)
    }
}

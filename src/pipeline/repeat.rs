//! Runs commands again and again, and measures each run.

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
        child, environment,
        nodes::{self, Outpost},
    },
    sys::control::{Layers, Plan, Switches},
};
use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, Seek, SeekFrom},
    os::fd::AsFd,
    process::{Command, Stdio},
    time::Instant,
};

pub struct Repeater {
    filter: Filter,
    plan: Plan,
    /// Where each run starts to read, if the input is a file.
    input: Option<(File, u64)>,
}

impl Repeater {
    pub fn new(filter: Filter) -> Result<Self> {
        // OMPT tells start-up from the first construct.
        let markers = if filter.range.is_some() {
            Layers::MARKERS
        } else {
            Layers::empty()
        };
        let plan = Plan {
            layers: Layers::KERNELS | Layers::COPIES | Layers::TARGET | markers,
            switches: Switches::PRELOADED,
            ..Plan::default()
        };
        let input = io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .ok()
            .map(File::from)
            .filter(|file| file.metadata().is_ok_and(|file| file.is_file()));
        let input = input
            .map(|mut file| file.stream_position().map(|start| (file, start)))
            .transpose()?;
        Ok(Self {
            filter,
            plan,
            input,
        })
    }

    /// The commands take turns, in an order that changes with each round.
    pub fn measure(
        &self,
        commands: &[&[OsString]],
        warmup: u32,
        runs: u32,
    ) -> Result<Vec<Measurement>> {
        let rounds = u64::from(warmup) + u64::from(runs);
        let style = ProgressStyle::with_template("hsaprof: {msg} {wide_bar} {eta} left")
            .expect("the template is valid");
        let bar = ProgressBar::new(rounds * commands.len() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        let mut sides = vec![Measurement::default(); commands.len()];
        for round in 0..rounds {
            let name = match round.checked_sub(warmup.into()) {
                Some(run) => format!("run {} of {runs}", run + 1),
                None => format!("warm-up run {} of {warmup}", round + 1),
            };
            bar.set_message(name.clone());
            for side in (0..commands.len()).map(|turn| (turn + round as usize) % commands.len()) {
                let run = self
                    .once(commands[side], &bar)
                    .with_context(|| format!("{name} of {}", commands[side][0].display()))?;
                if round >= warmup.into() {
                    sides[side].append(run);
                }
                bar.inc(1);
            }
        }
        Ok(sides)
    }

    fn once(&self, words: &[OsString], bar: &ProgressBar) -> Result<Measurement> {
        // Other nodes can be expected to see the current folder, and not the temporary one.
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix(".hsaprof-bench-");
        let folder = std::env::current_dir()
            .and_then(|here| folder.tempdir_in(here))
            .or_else(|_| folder.tempdir())
            .context("cannot make a folder for the journal")?;
        let mut output = tempfile::tempfile_in(folder.path())
            .context("cannot make a file for the command's output")?;
        let input = match &self.input {
            Some((file, start)) => (&*file)
                .seek(SeekFrom::Start(*start))
                .and_then(|_| file.try_clone())?
                .into(),
            None => Stdio::null(),
        };
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .stdin(input)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let outpost = nodes::may_spread(words)
            .then(|| Outpost::new(folder.path()).ok())
            .flatten();
        environment::prepare(
            &mut command,
            &environment::AgentSetup {
                journals: folder.path(),
                plan: &self.plan,
                preloads: &[],
                tool_variables: &[],
                outpost: outpost.as_ref(),
            },
        )?;
        let start = Instant::now();
        let (_, status) = child::run(command, None)?;
        let wall_ns = start.elapsed().as_nanos() as u64;

        let measured = || {
            if !status.success() {
                bail!("it failed ({status})");
            }
            ensure!(!child::was_interrupted(), "it was interrupted");
            let journals: Vec<_> = inputs::files_under(folder.path())?
                .into_iter()
                .map(|journal| Input(vec![journal]))
                .collect();
            ensure!(
                !journals.is_empty(),
                "nothing was recorded. `hsaprof -- COMMAND` tells more"
            );
            let mut run = measurer::one_run(comparands::parts(&journals, &self.filter)?)?;
            run.about.command = words
                .iter()
                .map(|word| word.to_string_lossy())
                .collect::<Vec<_>>()
                .join(" ");
            if self.filter.range.is_none() {
                run.wall_ns = vec![wall_ns];
                run.about.wall_is_commands = true;
            }
            Ok(run)
        };
        measured().inspect_err(|_| {
            bar.finish_and_clear();
            _ = output
                .rewind()
                .and_then(|()| io::copy(&mut output, &mut io::stderr()));
        })
    }
}

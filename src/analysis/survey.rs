//! A first pass over the traces, which finds where the part that the user chose lies in each.

use super::steps::{Step, StepFinder, StepFold};
use crate::{
    model::{Catalogue, Event, Process, RangeNames, Sink, Windows},
    sys::name_pattern::{Match, NamePattern},
    units,
};
use anyhow::{Result, bail, ensure};
use std::{
    ops::{Range, RangeInclusive},
    str::FromStr,
};

/// The indices of some steps, with both ends included.
#[derive(Clone, Debug, PartialEq)]
pub struct StepSpan(RangeInclusive<u64>);

impl FromStr for StepSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let index = |word: &str, if_empty| match word {
            "" if !text.is_empty() => Ok(if_empty),
            _ => word
                .parse()
                .or(Err("it must be a step's index, or two as in 400..420")),
        };
        let span = index(first, 0)?..=index(last, u64::MAX)?;
        if span.is_empty() {
            return Err("its first step must not be after its last");
        }
        Ok(Self(span))
    }
}

/// The part of a run that the user asked for. What is given narrows it down together.
#[derive(Clone, Default)]
pub struct PartChoice {
    /// The name of marker ranges, or a glob.
    pub range: Option<String>,
    pub steps: Option<StepSpan>,
    /// Nanoseconds into the run.
    pub from: Option<u64>,
    pub to: Option<u64>,
    /// The marker ranges to take as steps.
    pub step_range: Option<String>,
}

impl PartChoice {
    /// Such as ``the ranges `solve` in steps 4 to 9``. `None` if the whole run is wanted.
    pub fn description(&self) -> Option<String> {
        let range = self
            .range
            .as_ref()
            .map(|name| format!("the ranges `{name}`"));
        let steps = self
            .steps
            .as_ref()
            .map(|StepSpan(span)| match (*span.start(), *span.end()) {
                (first, u64::MAX) => format!("the steps from {first} on"),
                (first, last) if first == last => format!("step {first}"),
                (first, last) => format!("steps {first} to {last}"),
            });
        let from = self.from.map(|ns| format!(" from {}", seconds(ns)));
        let to = self.to.map(|ns| format!(" up to {}", seconds(ns)));
        let time = [from, to]
            .into_iter()
            .flatten()
            .reduce(|from, to| from + &to);
        let words = [range, steps, time.map(|time| format!("the time{time}"))];
        words
            .into_iter()
            .flatten()
            .reduce(|outer, inner| format!("{outer} in {inner}"))
    }

    /// Whether the choice has more than a range's name.
    pub fn has_steps_or_times(&self) -> bool {
        self.steps.is_some() || self.from.is_some() || self.to.is_some()
    }
}

/// What the times of a choice count from.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    OfFirstProcess,
    OfEachProcess,
}

fn seconds(ns: u64) -> String {
    format!("{} s", ns as f64 / 1e9)
}

/// When the chosen steps were issued.
#[derive(Clone)]
struct StepBounds {
    wanted: RangeInclusive<u64>,
    issued: Option<Range<u64>>,
}

impl StepFold for StepBounds {
    fn step(&mut self, step: &Step) {
        if self.wanted.contains(&step.index) {
            self.issued.get_or_insert(step.issued.clone()).end = step.issued.end;
        }
    }
}

/// What one trace has of the choice.
#[derive(Default)]
struct Surveyed {
    /// `None` if the process is not among the wanted ranks.
    process: Option<Process>,
    exact_ranges: Windows,
    glob_ranges: Windows,
    steps: Option<Range<u64>>,
}

pub struct Survey<'a> {
    choice: &'a PartChoice,
    is_wanted: &'a dyn Fn(&Process) -> bool,
    pattern: Option<NamePattern>,
    finder: Option<StepFinder<StepBounds>>,
    current: Surveyed,
    traces: Vec<Surveyed>,
    names: RangeNames,
    most_steps: u64,
}

impl<'a> Survey<'a> {
    pub fn new(choice: &'a PartChoice, is_wanted: &'a dyn Fn(&Process) -> bool) -> Self {
        Self {
            choice,
            is_wanted,
            pattern: choice.range.as_deref().map(NamePattern::new),
            finder: Self::new_finder(choice),
            current: Surveyed::default(),
            traces: Vec::new(),
            names: RangeNames::default(),
            most_steps: 0,
        }
    }

    fn new_finder(choice: &PartChoice) -> Option<StepFinder<StepBounds>> {
        let wanted = match (&choice.steps, &choice.step_range) {
            (Some(StepSpan(span)), _) => span.clone(),
            (None, Some(_)) => 0..=u64::MAX,
            (None, None) => return None,
        };
        Some(StepFinder::new(StepBounds {
            wanted,
            issued: None,
        }))
    }

    pub fn trace_count(&self) -> usize {
        self.traces.len()
    }

    fn processes(&self) -> impl Iterator<Item = &Process> + Clone {
        self.traces.iter().flat_map(|trace| &trace.process)
    }

    /// How long after the first process one started. Across nodes, only the wall clock tells.
    fn delays(&self, counted_from: Start) -> impl Fn(&Process) -> u64 + use<> {
        let has_wall_times = self.processes().all(|process| process.wall_start.is_some());
        let start = move |process: &Process| {
            process
                .wall_start
                .filter(|_| has_wall_times)
                .unwrap_or(process.start)
        };
        let origin = self.processes().map(start).min().unwrap_or(0);
        move |process| match counted_from {
            Start::OfFirstProcess => start(process) - origin,
            Start::OfEachProcess => 0,
        }
    }

    fn check_each_choice(&self, start: Start) -> Result<()> {
        let choice = self.choice;
        let has_ranges =
            |trace: &Surveyed| !trace.exact_ranges.is_empty() || !trace.glob_ranges.is_empty();
        if let Some(name) = &choice.range {
            ensure!(self.traces.iter().any(has_ranges), self.names.lack_of(name));
        }
        if let Some(name) = &choice.step_range {
            ensure!(self.most_steps > 0, self.names.lack_of(name));
        }
        if choice.steps.is_some() && self.traces.iter().all(|trace| trace.steps.is_none()) {
            ensure!(
                self.most_steps > 0,
                "the run has no steps, since its constructs have no clear period. --step-range takes marker ranges as its steps. {}",
                self.names.listed()
            );
            bail!("the run has only the steps 0..{}", self.most_steps - 1);
        }
        let delay = self.delays(start);
        let ends = self
            .processes()
            .map(|process| delay(process).saturating_add(process.run_ns()));
        let run_ns = ends.max().unwrap_or(0);
        ensure!(
            choice.from.is_none_or(|from| from < run_ns),
            "--from is past the end of the run, which took {}",
            units::time(run_ns)
        );
        Ok(())
    }

    /// The windows of each trace. An error says what there is, if the choice matches nothing.
    pub fn windows(self, start: Start) -> Result<Vec<Windows>> {
        if self.processes().next().is_none() {
            return Ok(vec![Windows::default(); self.traces.len()]);
        }
        self.check_each_choice(start)?;
        let choice = self.choice;
        let has_exact = self
            .traces
            .iter()
            .any(|trace| !trace.exact_ranges.is_empty());
        let delay = self.delays(start);
        let of_trace = |trace: Surveyed| {
            let Some(process) = trace.process else {
                return Windows::default();
            };
            let mut windows = match &choice.range {
                Some(_) if has_exact => trace.exact_ranges,
                Some(_) => trace.glob_ranges,
                None => Windows::of(0..u64::MAX),
            };
            if choice.steps.is_some() {
                windows.keep_within(&trace.steps.unwrap_or_default());
            }
            // A moment before the process's start is also before any event that is timed a little early.
            let moment = |ns: u64| match ns.saturating_sub(delay(&process)) {
                0 => 0,
                own_ns => process.start.saturating_add(own_ns),
            };
            windows
                .keep_within(&(choice.from.map_or(0, moment)..choice.to.map_or(u64::MAX, moment)));
            windows
        };
        let windows: Vec<_> = self.traces.into_iter().map(of_trace).collect();
        ensure!(
            !windows.iter().all(Windows::is_empty),
            "the run has each of those, but nothing that is {}",
            choice.description().unwrap_or_default()
        );
        Ok(windows)
    }
}

impl Sink for Survey<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        if !(self.is_wanted)(&catalogue.process) {
            return Ok(());
        }
        if let Some(finder) = &mut self.finder {
            finder.event(catalogue, event);
        }
        let Some(name) = event.marker_range() else {
            return Ok(());
        };
        self.names.add(name);
        // A range of no length still has an instant.
        let time = event.time..event.end().max(event.time.saturating_add(1));
        match self
            .pattern
            .as_ref()
            .and_then(|pattern| pattern.matches(name))
        {
            Some(Match::Exact) => self.current.exact_ranges.add(time),
            Some(Match::Glob) => self.current.glob_ranges.add(time),
            None => {}
        }
        Ok(())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let mut trace = std::mem::take(&mut self.current);
        let finder = std::mem::replace(&mut self.finder, Self::new_finder(self.choice));
        if let Some((steps, _)) = finder.and_then(|finder| finder.finish(catalogue)) {
            self.most_steps = self.most_steps.max(steps.count);
            trace.steps = steps.fold.issued;
        }
        trace.process = Some(catalogue.process.clone()).filter(self.is_wanted);
        self.traces.push(trace);
        Ok(())
    }
}

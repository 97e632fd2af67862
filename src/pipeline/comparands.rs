//! Opens a comparand, which is the baseline or the candidate of a comparison: a saved result, a history of them, or traces.

use super::{
    history::{self, History, Nights, Rules},
    inputs::{self, Input},
    parts,
    replay::{Task, View, replay},
};
use crate::{
    analysis::{
        compare::{self, Comparison, Design, Settings},
        measurement::{About, Measurement},
        measurer::{self, Filter, Measurer, ProcessFigures},
        survey::Start,
    },
    formats::baseline,
    units,
};
use anyhow::{Context, Result, ensure};
use std::path::Path;

pub enum Comparand {
    Runs(Box<Measurement>),
    History(History),
}

/// What a measurement is held against.
pub struct Baseline {
    pub measurement: Measurement,
    pub design: Design,
    /// How many of a history's latest results were held.
    pub held_count: usize,
}

pub fn measure(inputs: &[Input], filter: &Filter) -> Result<Vec<ProcessFigures>> {
    let mut view = View::default();
    // The inputs may be several runs, which started at different times.
    parts::choose(&mut view, inputs, &filter.part, Start::OfEachProcess)?;
    let mut measurer = Measurer::new(filter.clone());
    for input in inputs {
        replay(
            std::slice::from_ref(input),
            &view,
            Task::Reading,
            vec![&mut measurer],
        )?;
        measurer.input += 1;
    }
    Ok(measurer.processes)
}

/// Opens a baseline or a candidate. `filter` applies only to traces, since a result was filtered as it was measured.
pub fn open(path: &Path, filter: &Filter) -> Result<Comparand> {
    if path.is_dir() {
        let history = History::open(path)?;
        if !history.is_empty() {
            return Ok(Comparand::History(history));
        }
    } else if baseline::is_baseline(path) {
        return baseline::read(path).map(|runs| Comparand::Runs(Box::new(runs)));
    }
    let mut measurement = Measurement::default();
    for run in measurer::runs(measure(&inputs::find_events(&[path.into()])?.0, filter)?) {
        measurement.append(
            measurer::one_run(run).with_context(|| format!("cannot compare {}", path.display()))?,
        );
    }
    ensure!(
        measurement.runs() > 0,
        "{} holds no process",
        path.display()
    );
    Ok(Comparand::Runs(Box::new(measurement)))
}

impl Baseline {
    pub fn of_runs(measurement: Measurement, design: Design) -> Self {
        Self {
            measurement,
            design,
            held_count: 0,
        }
    }

    /// A single result has nothing but its own runs to tell the noise by.
    pub fn of_nights(nights: &Nights, rules: Rules) -> Result<Self> {
        let sifted = nights.sift(rules)?;
        let (measurement, design) = match sifted.usual[..] {
            [only] => (baseline::read(&only.path)?, Design::Independent),
            _ => (history::read_as_runs(&sifted.usual)?, Design::History),
        };
        Ok(Self {
            measurement,
            design,
            held_count: sifted.held.len(),
        })
    }

    pub fn judge(&self, new: &Measurement, settings: Settings) -> Comparison {
        let settings = Settings {
            design: self.design,
            ..settings
        };
        let mut comparison = match self.design {
            Design::History => {
                compare::compare(&self.measurement, &new.clone().into_median(), settings)
            }
            _ => compare::compare(&self.measurement, new, settings),
        };
        if self.held_count > 0 && comparison.is_regression() {
            comparison.warnings.push(format!(
                "The {} before this one did not pass either. If the change is meant, `hsaprof accept` records the new level.",
                units::counted(self.held_count as u64, "result")
            ));
        }
        comparison
    }
}

impl Comparand {
    /// `None` if a history has no result for such a run.
    pub fn baseline_for(&self, run: &About, rules: Rules) -> Result<Option<Baseline>> {
        match self {
            Self::Runs(measurement) => Ok(Some(Baseline::of_runs(
                Measurement::clone(measurement),
                Design::Independent,
            ))),
            Self::History(history) => history
                .before(run)
                .map(|nights| Baseline::of_nights(&nights, rules))
                .transpose(),
        }
    }
}

//! Opens a comparand, which is the baseline or the candidate of a comparison: a saved result, a history of them, or traces.

use super::{
    inputs::{self, Input},
    replay::{Task, View, replay},
};
use crate::{
    analysis::{
        measurement::{About, Measurement},
        measurer::{self, Filter, Measurer, Part},
    },
    formats::baseline,
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub struct History {
    /// The results as one measurement, with one run for each result and the oldest first.
    pub measurement: Measurement,
    pub results: Vec<(PathBuf, About)>,
}

pub enum Comparand {
    Runs(Measurement),
    History(History),
}

pub fn parts(inputs: &[Input], filter: &Filter) -> Result<Vec<Part>> {
    let mut measurer = Measurer::new(filter.clone());
    for input in inputs {
        replay(
            std::slice::from_ref(input),
            &View::default(),
            Task::Reading,
            vec![&mut measurer],
        )?;
        measurer.input += 1;
    }
    Ok(measurer.parts)
}

/// Reads the last `most` results in a folder. `None` if the folder has no result.
pub fn history(folder: &Path, most: usize) -> Result<Option<History>> {
    let mut files = inputs::files_under(folder)?;
    // A result that is cut short or empty must be reported and not passed over, so a result is also known by its name.
    let is_dated = |file: &Path| {
        file.file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| name.ends_with(".json") && name.get(15..17) == Some("Z-"))
    };
    files.retain(|file| is_dated(file) || baseline::is_baseline(file));
    // A file's own date is lost in a checkout, and its name may have been changed.
    let mut latest = BTreeMap::new();
    for file in files {
        let result = baseline::read(&file)?.into_median();
        latest.insert((result.about.created.clone(), file), result);
        if latest.len() > most {
            latest.pop_first();
        }
    }
    let mut measurement = Measurement::default();
    let mut results = Vec::new();
    for ((_, file), result) in latest {
        results.push((file, result.about.clone()));
        measurement.append(result);
    }
    Ok((!results.is_empty()).then_some(History {
        measurement,
        results,
    }))
}

/// Opens a baseline or a candidate. `filter` applies only to traces, since a result was filtered as it was measured.
pub fn open(path: &Path, filter: &Filter, most_results: usize) -> Result<Comparand> {
    let history = if path.is_dir() {
        history(path, most_results)?
    } else {
        None
    };
    match history {
        Some(History { results, .. }) if results.len() == 1 => {
            return baseline::read(&results[0].0).map(Comparand::Runs);
        }
        Some(history) => return Ok(Comparand::History(history)),
        None if baseline::is_baseline(path) => return baseline::read(path).map(Comparand::Runs),
        None => {}
    }
    let mut measurement = Measurement::default();
    for run in measurer::runs(parts(&inputs::find_events(&[path.into()])?.0, filter)?) {
        measurement.append(
            measurer::one_run(run).with_context(|| format!("cannot compare {}", path.display()))?,
        );
    }
    ensure!(
        measurement.runs() > 0,
        "{} holds no process",
        path.display()
    );
    Ok(Comparand::Runs(measurement))
}

impl Comparand {
    pub fn measurement(&self) -> &Measurement {
        match self {
            Self::Runs(measurement) | Self::History(History { measurement, .. }) => measurement,
        }
    }
}

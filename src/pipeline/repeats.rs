//! Finds other tools' files that hold the same dispatches, as a database and the CSV that was made from it do.
//!
//! hsaprof's own traces are known by their process and its start. Other files may tell neither.

use super::inputs::Input;
use crate::model::{Catalogue, Event, Sink};
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

pub const NOTE: &str =
    "Some files hold the same dispatches as others, and those were counted once.";

/// The kernels of one process, by their threads and times.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Dispatches {
    count: u64,
    thread_sum: u64,
    start_sum: u64,
    end_sum: u64,
}

#[derive(Default)]
struct Identifier {
    current: Dispatches,
    /// `None` for a process that cannot be told by its kernels: one with none, or a pass that adds counters.
    processes: Vec<Option<Dispatches>>,
}

impl Sink for Identifier {
    fn event(&mut self, _: &Catalogue, event: &Event) -> Result<()> {
        if let Some((start, end)) = event.launch().and(event.interval()) {
            let current = &mut self.current;
            current.count += 1;
            current.thread_sum = current.thread_sum.wrapping_add(event.thread.into());
            current.start_sum = current.start_sum.wrapping_add(start);
            current.end_sum = current.end_sum.wrapping_add(end);
        }
        Ok(())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let dispatches = std::mem::take(&mut self.current);
        let is_telling = dispatches.count > 0 && catalogue.counters.is_empty();
        self.processes.push(is_telling.then_some(dispatches));
        Ok(())
    }
}

/// Takes out each input whose processes are all in others, and returns whether there was any. The one that tells most stays.
pub fn remove(inputs: &mut Vec<Input>) -> Result<bool> {
    let foreign: Vec<_> = (0..inputs.len())
        .filter(|index| inputs[*index].may_be_foreign())
        .collect();
    if foreign.len() < 2 {
        return Ok(false);
    }
    let mut identified = Vec::new();
    for index in foreign {
        let mut identifier = Identifier::default();
        inputs[index].open()?.replay(&mut identifier)?;
        identified.push((index, identifier.processes));
    }
    identified.sort_by_key(|(index, processes)| {
        (inputs[*index].rank_of_format(), Reverse(processes.len()))
    });
    let mut seen = FxHashSet::default();
    let mut repeats = FxHashSet::default();
    for (index, processes) in identified {
        let is_seen = |process: &Option<Dispatches>| {
            process.is_some_and(|dispatches| seen.contains(&dispatches))
        };
        if !processes.is_empty() && processes.iter().all(is_seen) {
            repeats.insert(inputs[index].0[0].clone());
        }
        seen.extend(processes.into_iter().flatten());
    }
    inputs.retain(|input| !repeats.contains(&input.0[0]));
    Ok(!repeats.is_empty())
}

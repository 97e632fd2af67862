//! Adds up the summaries of many inputs, on several threads.

use super::{
    inputs::Input,
    replay::{Task, View, replay},
};
use crate::{
    analysis::{Summarizer, Summary},
    model::Process,
    threads,
};
use anyhow::{Result, ensure};
use std::thread;

/// Summarizes one input. The summary is not concluded, so that others can be added to it.
pub fn summarize_one(input: &Input, view: &View) -> Result<Summary> {
    let is_whole = |stored: &Summary| {
        !view.changes_events()
            && stored
                .processes
                .iter()
                .all(|process| view.excerpt.has(process))
    };
    if let Some(stored) = input.stored_summary()?.filter(is_whole) {
        return Ok(stored);
    }
    let mut summarizer = Summarizer::new(view.naming.clone(), true);
    replay(
        std::slice::from_ref(input),
        view,
        Task::Reading,
        vec![&mut summarizer],
    )?;
    Ok(summarizer.total)
}

pub(super) fn check_found(summary: &Summary, view: &View) -> Result<()> {
    let ranks = view
        .excerpt
        .ranks
        .as_ref()
        .filter(|_| summary.processes.is_empty());
    ensure!(
        ranks.is_none(),
        "the traces have none of the ranks {}",
        ranks.cloned().unwrap_or_default()
    );
    Ok(())
}

/// The inputs are added up in at most so many groups, whatever the machine, so that the result is always the same.
const MOST_GROUPS: usize = 256;
const MOST_THREADS: usize = 8;
const COUNTED_ONCE_NOTE: &str =
    "Some processes are in more than one of the files, and were counted once.";

/// The summary of some inputs, and a view that leaves their processes out.
struct Subtotal {
    summary: Summary,
    rest: View,
}

impl Subtotal {
    fn new(view: &View) -> Self {
        Self {
            summary: Summary::default(),
            rest: view.clone(),
        }
    }

    fn known_count(&self, part: &Summary) -> usize {
        let is_known = |process: &&Process| !self.rest.excerpt.has(process);
        part.processes.iter().filter(is_known).count()
    }

    fn merge(&mut self, part: Summary) {
        for process in &part.processes {
            self.rest.excerpt.leave_out(process);
        }
        self.summary.merge(part);
    }

    /// A process that is in several inputs, as in a rank's file and a merged one, counts once.
    fn add(&mut self, inputs: &[Input], view: &View) -> Result<()> {
        for input in inputs {
            let part = summarize_one(input, view)?;
            let known_count = self.known_count(&part);
            if known_count == 0 {
                self.merge(part);
                continue;
            }
            self.summary.note(COUNTED_ONCE_NOTE.into());
            if known_count < part.processes.len() {
                self.merge(summarize_one(input, &self.rest)?);
            }
        }
        Ok(())
    }
}

fn summarize_group(group: &[Input], view: &View) -> Result<Summary> {
    let mut subtotal = Subtotal::new(view);
    subtotal.add(group, view)?;
    Ok(subtotal.summary)
}

/// Adds up each group on a thread of its own. The first stays on this thread, and has `first_view`.
fn summarize_groups(groups: &[&[Input]], first_view: &View, view: &View) -> Vec<Result<Summary>> {
    let (first, others) = match groups {
        [] => return Vec::new(),
        [only] => return vec![summarize_group(only, first_view)],
        [first, others @ ..] => (first, others),
    };
    let (of_first, mut summaries) = threads::join(
        || summarize_group(first, first_view),
        || summarize_groups(others, view, view),
    );
    summaries.insert(0, of_first);
    summaries
}

/// Reads the inputs in parallel, and merges their summaries as a tree of two levels.
pub fn summarize(inputs: &[Input], view: &View) -> Result<Summary> {
    let groups: Vec<_> = inputs
        .chunks(inputs.len().div_ceil(MOST_GROUPS).max(1))
        .collect();
    let thread_count = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    // Only this thread shows its progress.
    let quiet_view = View {
        hides_progress: true,
        ..view.clone()
    };
    let mut total = Subtotal::new(view);
    for wave in groups.chunks(thread_count) {
        for (group, part) in wave.iter().zip(summarize_groups(wave, view, &quiet_view)) {
            let part = part?;
            // Passes of counters are matched with each other one input at a time.
            let has_passes = group.len() > 1
                && part
                    .processes
                    .iter()
                    .any(|process| !process.setup.counters.is_empty());
            if total.known_count(&part) == 0 && !has_passes {
                total.merge(part);
            } else {
                total.add(group, view)?;
            }
        }
    }
    let mut total = total.summary;
    check_found(&total, view)?;
    if view.excerpt.ranks.is_some() {
        total.conclude_excerpt()
    } else {
        total.conclude_job()
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{formats::summary, model::Site};

    #[test]
    fn more_inputs_than_groups_add_up_in_order_and_each_process_once() {
        const RANKS: u32 = 3 * MOST_GROUPS as u32 + 1;
        const SLOWEST: u32 = 500;

        let folder = tempfile::tempdir().unwrap();
        let input = |rank: u32| {
            let mut part = Summary::default();
            part.processes.push(Process {
                pid: rank + 2,
                rank: Some(rank),
                wall_start: Some(1),
                ..Process::default()
            });
            let costs = part.sites.entry(Site::default().into()).or_default();
            costs.calls = 1;
            costs.spread.processes = 1;
            costs.spread.max = if rank == SLOWEST { 2 } else { 1 };
            let name = folder.path().join(rank.to_string());
            Input(vec![summary::write(&part, &name).unwrap()])
        };
        let mut inputs: Vec<_> = (0..RANKS).map(input).collect();
        // One copy is in the group of its original, and one far from it.
        inputs.insert(1, inputs[0].clone());
        inputs.insert(302, inputs[7].clone());

        let total = summarize(&inputs, &View::default()).unwrap();
        let ranks = total.processes.iter().flat_map(|process| process.rank);
        assert_eq!(Vec::from_iter(ranks), Vec::from_iter(0..RANKS));
        let costs = &total.sites[&Site::default()];
        assert_eq!(costs.calls, u64::from(RANKS));
        assert_eq!(costs.spread.slowest, SLOWEST as usize);
        assert_eq!(total.notes, [COUNTED_ONCE_NOTE]);
    }
}

//! What `record` does once its command has ended: it prints the summary, and turns the journals into files.

use super::{
    criteria::warn_of_stale_acceptances,
    output::OutputArgs,
    streams::{say, to_stderr},
};
use crate::{
    analysis::{Summary, acceptance::Criteria},
    formats::{from_journal::JournalTrace, summary},
    launch::output_name::OutputName,
    model::Process,
    pipeline::{self, View, inputs::Input, live::Folds},
    report::{layout, text},
    sys::{control::WindowRequest, job, numbers::Numbers},
};
use anyhow::{Context, Result};
use std::{collections::BTreeMap, fs, path::PathBuf};

pub struct Results<'a> {
    pub output: &'a OutputArgs,
    pub name: &'a OutputName,
    pub layout: layout::Layout,
    pub criteria: &'a Criteria,
    /// The ranks that keep their events. With none, all do.
    pub ranks: &'a Numbers,
    pub summary_only: bool,
    /// Whether the summary is left to be printed with those of other passes.
    pub is_one_of_passes: bool,
}

/// Whether this hsaprof writes to the job's log. With one hsaprof for each rank, only the first that keeps its events
/// does.
pub fn has_the_word(ranks: &Numbers) -> bool {
    job::rank()
        .is_none_or(|rank| rank.index == ranks.ranges().first().map_or(0, |range| *range.start()))
}

impl Results<'_> {
    pub fn print(&self, summary: &Summary) {
        let folder: PathBuf = self.name.common_folder().components().collect();
        let hint = format!("`hsaprof report {}` merges all ranks", folder.display());
        if has_the_word(self.ranks) {
            to_stderr(&format!("\n{}\n", text::render(summary, self.layout)));
            warn_of_stale_acceptances(summary);
            if let Some(rank) = job::rank().filter(|rank| rank.size != Some(1)) {
                say(format_args!("that is rank {} alone. {hint}", rank.index));
            }
            return;
        }
        // A whole job is ended by the signals that are left out here.
        let crashed = |process: &&Process| {
            process.ending.signal.is_some_and(|signal| {
                ![libc::SIGTERM, libc::SIGKILL, libc::SIGINT, libc::SIGHUP].contains(&signal)
            })
        };
        if let Some(process) = summary.processes.iter().find(crashed) {
            say(format_args!(
                "{} crashed, and its trace shows where. {hint}",
                process.name()
            ));
        }
    }

    pub fn write(&self, journals: Vec<PathBuf>, mut folds: Folds) -> Result<Summary> {
        // Processes whose names come out the same share their files.
        let mut total = Summary {
            criteria: self.criteria.clone(),
            ..Summary::default()
        };
        let view = View {
            criteria: self.criteria.clone(),
            ..self.output.view()
        };
        let mut groups = BTreeMap::<(PathBuf, bool), (Vec<Input>, Summary)>::new();
        let mut live = Vec::new();
        for journal in journals {
            let is_live = JournalTrace::is_written_to(&journal);
            let input = Input(vec![journal]);
            let summary = folds
                .finish(&input.0[0])
                .unwrap_or_else(|| pipeline::summarize_one(&input, &view))?;
            total.merge(summary.clone());
            let process = &summary.processes[0];
            if is_live {
                live.push(format!(
                    "process {} is still running, and keeps its journal {}",
                    process.pid,
                    input.0[0].display()
                ));
                continue;
            }
            let keeps_events = !self.summary_only
                && (self.ranks.is_empty()
                    || process.rank.is_none_or(|rank| self.ranks.contains(rank)));
            let (inputs, merged) = groups
                .entry((self.name.for_process(process), keeps_events))
                .or_default();
            inputs.push(input);
            merged.merge(summary);
        }
        if job::rank().is_none() {
            total.conclude_job();
        } else {
            total.conclude_excerpt();
        }
        if !self.is_one_of_passes {
            self.print(&total);
        }
        live.iter().for_each(say);

        let mut written = Vec::new();
        for ((name, keeps_events), (journals, summary)) in groups {
            if keeps_events {
                // Several processes may be moved to one clock as they are written.
                written.extend(
                    self.output
                        .write(
                            &journals,
                            &name,
                            &view,
                            (journals.len() == 1).then_some(summary),
                        )?
                        .1,
                );
            } else {
                written.push(summary::write(&summary, &name)?);
                if self.summary_only {
                    written.extend(self.output.write_statistics(&summary, &name)?);
                }
            }
            for journal in journals.iter().flat_map(|journal| &journal.0) {
                fs::remove_file(journal)
                    .with_context(|| format!("cannot remove {}", journal.display()))?;
                _ = fs::remove_file(WindowRequest::path(journal));
            }
        }
        if has_the_word(self.ranks) {
            super::output::announce(&written);
        }
        Ok(total)
    }
}

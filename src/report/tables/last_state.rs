//! Where each process was, and what its GPUs were running, when its trace ended.
//!
//! People see processes that are alike as one row. The JSON has a row for each process.

use super::context::{BoxedTable, Context, source_keys};
use crate::{
    analysis::{
        Summary,
        last_state::{Running, Whereabouts},
    },
    report::table::Definition,
};
use serde_json::json;
use std::collections::BTreeMap;

/// Processes that are at the same place, or wait for the same operation.
#[derive(Default)]
struct Alike {
    processes: Vec<usize>,
    /// The longest time that one of them has been there.
    longest_ns: u64,
    most_behind: u64,
}

impl Alike {
    fn add(&mut self, summary: &Summary, process: usize, since: u64) {
        if self.processes.last() != Some(&process) {
            self.processes.push(process);
        }
        let ns = summary.processes[process].end.saturating_sub(since);
        self.longest_ns = self.longest_ns.max(ns);
    }
}

fn is_live(summary: &Summary) -> bool {
    summary
        .processes
        .iter()
        .any(|process| process.ending.is_running)
}

fn describe(context: &Context, whereabouts: &Whereabouts) -> String {
    let mut parts = Vec::new();
    if let Some(range) = &whereabouts.range {
        parts.push(format!("in `{}`", context.name(range)));
    }
    if let Some(site) = &whereabouts.site {
        let relation = if whereabouts.is_inside { "in" } else { "after" };
        parts.push(format!("{relation} {}", context.label(site)));
    }
    if parts.is_empty() {
        "nothing recorded yet".into()
    } else {
        parts.join(", ")
    }
}

/// The smallest groups come first, since the odd one out is what holds a job up.
pub fn whereabouts<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let mut groups = BTreeMap::<String, Alike>::new();
    for whereabouts in &summary.whereabouts {
        let group = groups.entry(describe(context, whereabouts)).or_default();
        group.add(summary, whereabouts.process, whereabouts.since);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, group)| group.processes.len());
    let title = if is_live(summary) {
        "Where it is now"
    } else {
        "Where it ended"
    };
    let mut table = Definition::new(title, groups);
    table.text(title, |(place, _)| place.clone());
    table.time("For", |(_, group)| group.longest_ns);
    table.count("Processes", |(_, group)| group.processes.len() as u64);
    table.text("Which", |(_, group)| {
        summary.name_processes(&group.processes)
    });
    Box::new(table)
}

pub fn whereabouts_by_process<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("Whereabouts", &context.summary.whereabouts);
    table.json("whereabouts");
    table.fields(|last| json!({ "process": last.process, "inside": last.is_inside, "range": last.range, "since_ns": last.since }));
    table.fields(|last| source_keys(last.site.as_ref()));
    Box::new(table)
}

fn lane(running: &Running) -> String {
    match running.queue {
        Some(queue) => format!("GPU {}, queue {queue}", running.gpu),
        None => format!("GPU {}, copies", running.gpu),
    }
}

/// One process has a row for each queue, and a job has one for each operation.
pub fn running<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let is_one_process = summary.processes.len() == 1;
    let mut groups = BTreeMap::new();
    for running in &summary.running {
        let queue = is_one_process.then_some((running.gpu, running.queue));
        let key = (queue, &running.name, &running.variable, &running.site);
        let (_, group) = groups.entry(key).or_insert((running, Alike::default()));
        group.add(summary, running.process, running.submitted);
        group.most_behind = group.most_behind.max(running.behind);
    }
    let title = if is_live(summary) {
        "Running now"
    } else {
        "Running at the end"
    };
    let mut table = Definition::new(title, groups.into_values());
    table.rank_by(|(_, group)| group.longest_ns);
    table.text(title, move |(running, group)| {
        if is_one_process {
            lane(running)
        } else {
            summary.name_processes(&group.processes)
        }
    });
    table.time("For", |(_, group)| group.longest_ns);
    table.count("Behind it", |(_, group)| group.most_behind);
    table.text("Operation", |(running, _)| context.name(&running.name));
    table.text("Variable", |(running, _)| {
        context.optional_name(&running.variable)
    });
    table.text("At", |(running, _)| {
        running.site.as_ref().map(|site| context.place(site))
    });
    Box::new(table)
}

pub fn running_by_process<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("Running", &context.summary.running);
    table.json("running");
    table.fields(|running| {
        json!({
            "process": running.process,
            "gpu": running.gpu,
            "queue": running.queue,
            "name": running.name,
            "variable": running.variable,
            "submitted_ns": running.submitted,
            "behind": running.behind,
        })
    });
    table.fields(|running| source_keys(running.site.as_ref()));
    Box::new(table)
}

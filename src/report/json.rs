//! The summary as JSON. docs/report.md has the keys, which are only ever added to.

pub use super::table::join;

use super::{
    layout::Layout,
    notes, roofline,
    tables::{self, Context, gpu_work_keys, source_keys},
};
use crate::{
    analysis::{
        Summary,
        grouping::GroupBy,
        review::{Entry, Fix, Review, Worded},
    },
    model::{Gap, Named, Place, Process},
    symbols::kernel_name,
};
use serde_json::{Map, Value, json};

pub const FORMAT: u32 = 1;

pub fn render(summary: &Summary, group_by: GroupBy) -> String {
    format!("{:#}\n", report(summary, group_by))
}

pub fn report(summary: &Summary, group_by: GroupBy) -> Value {
    let head = json!({
        "format": FORMAT,
        "warnings": notes::warnings(summary),
        "complete": summary.is_complete(),
        "lost": summary.lost(),
        "untimed": summary.untimed,
        "unfinished": summary.unfinished,
        "skew": { "shifted": summary.shifted, "max_ns": summary.largest_shift_ns },
        "processes": summary.processes.iter().enumerate().map(process).collect::<Value>(),
        "missing_ranks": summary.missing_ranks().map(|ranks| ranks.to_string()),
        "group_by": group_by.name(),
        "groups": null,
        "part": notes::part(summary),
    });
    let context = Context::new(
        summary,
        Layout {
            group_by,
            ..Layout::COMPLETE
        },
    );
    let mut lists = Map::new();
    for table in tables::all(&context) {
        table.add_json(&mut lists);
    }
    let costs = json!({
        "steps": tables::steps_json(&context),
        "startup": join(json!({ "host_ns": summary.startup.host_ns }), gpu_work_keys(&summary.startup)),
        "outside": gpu_work_keys(&summary.outside),
        "cpu_waiting_ns": summary.host.waiting.ns,
    });
    let tail = json!({
        "roofline_command": roofline::command(summary),
        "notes": ([notes::warnings(summary), notes::notes(summary)].concat()),
    });
    [lists.into(), costs, findings_keys(summary), tail]
        .into_iter()
        .fold(head, join)
}

pub fn findings_keys(summary: &Summary) -> Value {
    let review = Review::of(summary);
    json!({
        "findings": review.entries.iter().map(entry).collect::<Value>(),
        "fixes": review.fixes.iter().enumerate().map(fix).collect::<Value>(),
        "fixes_below_threshold": review.below_threshold,
    })
}

fn gap(gap: &Gap) -> Value {
    json!({ "start_ns": gap.start, "end_ns": gap.end, "cause": gap.cause })
}

fn process((id, process): (usize, &Process)) -> Value {
    let ending = process.ending;
    let kinds = [
        (ending.is_exec, "exec"),
        (ending.signal.is_some(), "signal"),
        (ending.exit_code.is_some(), "exit"),
    ];
    json!({
        "id": id,
        "pid": process.pid,
        "rank": process.rank,
        "host": process.host,
        "command": process.command,
        "start_ns": process.start,
        "end_ns": process.end,
        "recorded_ns": process.recorded_ns(),
        "gaps": process.gaps.all().iter().map(gap).collect::<Value>(),
        "wall_start_ns": process.wall_start,
        "complete": process.complete,
        "running": ending.is_running,
        "cores": process.setup.cores,
        "vector_bits": process.setup.vector_bits,
        "memory_mode": process.setup.memory_mode,
        "xnack": process.setup.has_xnack,
        "huge_pages": process.setup.huge_pages,
        "ending": kinds.into_iter().find_map(|(is_it, name)| is_it.then_some(name)),
        "exit_code": ending.exit_code,
        "signal": ending.signal,
        "fault_address": ending.fault.map(|fault| format!("{:#x}", fault.address)),
    })
}

pub fn place(place: &Place) -> Value {
    let kernel = if let Place::Kernel(symbol) = place {
        Some(kernel_name::display_name(symbol))
    } else {
        None
    };
    join(
        source_keys(place.site()),
        json!({ "construct": place.site().map(|site| site.construct.name()), "kernel": kernel, "through": place.site().map(|site| &site.through) }),
    )
}

/// The keys that a finding and a fix have in common.
fn advice_keys(worded: &Worded) -> Value {
    let finding = worded.finding;
    let rest = json!({
        "through": finding.place.site().map(|site| &site.through),
        "kernel_symbol": finding.place.kernel_symbol(),
        "process": finding.process,
        "saving_ns": finding.saving_ns,
        "affected_ns": finding.affected_ns,
        "message": worded.message,
        "certainty": if worded.is_proved() { "proved" } else { "conditional" },
        "condition": worded.condition,
        "break_even": worded.break_even,
        "loop": finding.loop_to_wrap.as_ref().map(|(file, line)| json!({ "file": file, "line": line })),
    });
    join(source_keys(finding.place.site()), rest)
}

fn entry(entry: &Entry) -> Value {
    let finding = entry.worded.finding;
    let own = json!({
        "kind": finding.kind.name(),
        "variable": finding.variable,
        "count": finding.count,
        "processes": finding.processes,
        "fix": entry.fix,
        "accepted": entry.is_accepted,
    });
    join(own, advice_keys(&entry.worded))
}

fn fix((id, fix): (usize, &Fix)) -> Value {
    let own = json!({
        "id": id,
        "kinds": fix.kinds,
        "processes": fix.processes,
        "accepted": fix.is_accepted,
    });
    join(own, advice_keys(&fix.worded))
}

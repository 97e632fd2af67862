//! What a typical step consists of, and what was different in the slowest.

use super::{
    context::{BoxedTable, Context, source_keys},
    step_wording::{cause_text, on_process, sentences, work_label},
};
use crate::{
    analysis::steps::{Cause, SlowStep, StepProfile, StepWork, WorkCosts, WorkKind},
    model::Named,
    report::{
        cell::Cell,
        table::{Definition, Link, join},
    },
};
use serde_json::{Value, json};

/// People see a step as slow from this many times the median on. The JSON has the slowest, whatever they took.
const SLOW_RATIO: f64 = 1.5;

/// A row of the typical step. The host's own code has no work.
struct TypicalRow<'a> {
    work: Option<&'a StepWork>,
    costs: WorkCosts,
}

fn work_keys(work: &StepWork) -> Value {
    join(
        json!({ "name": work.name }),
        source_keys(work.site.as_deref()),
    )
}

fn typical_table<'a>(
    context: &'a Context,
    steps: &'a StepProfile,
) -> Definition<'a, TypicalRow<'a>> {
    let summary = context.summary;
    let typical = &steps.typical;
    let mut host = WorkCosts::default();
    let mut rows = Vec::new();
    for (work, costs) in &typical.work {
        host.host_ns = host.host_ns.saturating_add(costs.host_after_ns);
        if work.kind != WorkKind::Range && (costs.calls > 0 || costs.ns() > 0) {
            rows.push(TypicalRow {
                work: Some(work),
                costs: *costs,
            });
        }
    }
    rows.extend((host.host_ns > 0).then_some(TypicalRow {
        work: None,
        costs: host,
    }));
    // Another tool's file may lack whatever happened between the kernels.
    let knows_host = summary.processes[typical.process]
        .setup
        .is_preloaded
        .is_some();
    let between = if knows_host {
        "(host code)"
    } else {
        "(not in the trace)"
    };

    let mut table = Definition::new("A typical step", rows);
    table.is_minor = true;
    table.rank_by(|row| row.costs.ns());
    let heading = format!(
        "Typical step {}{}",
        typical.index,
        on_process(summary, typical.process)
    );
    table.text(&heading, move |row| {
        row.work
            .map_or(between.into(), |work| work_label(work, context))
    });
    table.field("kind", |row| {
        row.work.map_or("host", |work| work.kind.name())
    });
    table.field("name", |row| row.work.map(|work| &work.name));
    table.fields(|row| source_keys(row.work.and_then(|work| work.site.as_deref())));
    table
        .count("Calls", |row| row.costs.calls)
        .key("calls")
        .blank_if(|row| row.costs.calls == 0);
    table.time("Time", |row| row.costs.ns()).key("ns");
    table.share("Of the step", |row| row.costs.ns(), |_| typical.ns);
    table
        .time("Kernel time", |row| row.costs.kernel_ns)
        .key("kernel_ns")
        .blank_if(|row| row.costs.kernel_ns == 0);
    table
        .time("Copy time", |row| row.costs.copy_ns)
        .key("copy_ns")
        .blank_if(|row| row.costs.copy_ns == 0);
    table
        .bytes("bytes", |row| row.costs.copy_bytes)
        .key("copy_bytes")
        .blank_if(|row| row.costs.copy_bytes == 0);
    table
}

fn cause_keys(cause: &Cause, context: &Context) -> Value {
    let own = json!({
        "kind": cause.kind.name(),
        "excess_ns": cause.excess_ns,
        "calls": cause.costs.calls,
        "usual_calls": cause.usual.calls,
        "message": cause_text(cause, context),
    });
    join(own, work_keys(&cause.work))
}

fn slow_table<'a>(context: &'a Context, steps: &'a StepProfile) -> Definition<'a, &'a SlowStep> {
    let summary = context.summary;
    let ratio = |step: &SlowStep| step.ns as f64 / steps.median_ns().max(1) as f64;
    let delay = |step: &'a SlowStep| steps.delay_behind(step);
    let causes = move |step: &'a SlowStep| &delay(step).unwrap_or(step).causes;
    let delayer = move |step: &'a SlowStep| Some(&summary.processes[delay(step)?.process]);
    let heading = if summary.mpi_calls.is_empty() {
        "Slowest on"
    } else {
        "Waited for"
    };

    let mut table = Definition::new("The slowest steps", &steps.slowest);
    // On a busy node many steps are a little slow, and a line that counts the others would say nothing.
    let most_shown = context.layout.most_rows().div_ceil(4);
    let least_ns = steps
        .slowest
        .get(most_shown)
        .map_or(0, |unshown| unshown.ns + 1);
    table.show_if(move |step| step.ns >= least_ns && ratio(step) >= SLOW_RATIO);
    table.link(|step| Some(Link::Step(step.index)));
    table.text("Slow step", |step| step.index.to_string());
    table.field("index", |step| step.index);
    table.time("Time", |step| step.ns).key("ns");
    table.figure("Times the median", move |step| {
        Some(Cell::Decimal(ratio(step)))
    });
    table
        .text(heading, move |step| {
            delayer(step).map(|process| process.name())
        })
        .unknown_as("not known")
        .blank_if(|_| summary.processes.len() == 1);
    table.field("process", move |step| {
        delay(step).map(|delay| delay.process)
    });
    table.field("rank", move |step| {
        delayer(step).and_then(|process| process.rank)
    });
    table.text("What was different", move |step| {
        let most = if context.layout.is_complete() {
            usize::MAX
        } else {
            1
        };
        let texts = causes(step)
            .iter()
            .take(most)
            .map(|cause| cause_text(cause, context));
        Vec::from_iter(texts).join("; ")
    });
    table.field("causes", move |step| {
        causes(step)
            .iter()
            .map(|cause| cause_keys(cause, context))
            .collect::<Value>()
    });
    table
}

pub fn typical_step<'a>(context: &'a Context) -> BoxedTable<'a> {
    let Some(steps) = &context.summary.steps else {
        return Box::new(Definition::<()>::new("", []));
    };
    let mut table = typical_table(context, steps);
    table.lead = sentences(context, steps);
    Box::new(table)
}

pub fn slow_steps<'a>(context: &'a Context) -> BoxedTable<'a> {
    match &context.summary.steps {
        Some(steps) => Box::new(slow_table(context, steps)),
        None => Box::new(Definition::<()>::new("", [])),
    }
}

/// The report's `steps`, which is null if the run has none.
pub fn steps_json(context: &Context) -> Value {
    let Some(steps) = &context.summary.steps else {
        return Value::Null;
    };
    let occasional = steps.occasional.iter().map(|occasional| {
        let own = json!({ "steps": occasional.step_count, "ns": occasional.ns });
        join(own, work_keys(&occasional.work))
    });
    let slowdown = steps.slowdown.as_ref().map(|slowdown| {
        json!({
            "process": slowdown.process,
            "early_ns": slowdown.early_ns,
            "late_ns": slowdown.late_ns,
            "cause": slowdown.cause.as_ref().map(|cause| cause_keys(cause, context)),
        })
    });
    let memory_growth = steps.memory_growth.as_ref().map(|growth| {
        let own = json!({ "process": growth.process, "bytes_per_step": growth.bytes_per_step, "variable": growth.variable });
        join(own, work_keys(&growth.work))
    });
    json!({
        "count": steps.count,
        "lowest_index": steps.lowest_index,
        "processes": steps.processes,
        "begins_with": work_keys(&steps.opener),
        "median_ns": steps.median_ns(),
        "first_ns": steps.first.as_ref().map(|first| first.ns),
        "first_causes": steps.first.iter().flat_map(|first| &first.causes).map(|cause| cause_keys(cause, context)).collect::<Value>(),
        "typical": {
            "index": steps.typical.index,
            "process": steps.typical.process,
            "ns": steps.typical.ns,
            "work": typical_table(context, steps).json_rows(),
        },
        "slowest": slow_table(context, steps).json_rows(),
        "occasional": occasional.collect::<Value>(),
        "slowdown": slowdown,
        "memory_growth": memory_growth,
    })
}

//! A run's steps in words.

use super::context::Context;
use crate::{
    analysis::{
        Summary,
        steps::{Cause, CauseKind, StepProfile, StepWork, WorkKind},
    },
    units::{self, counted},
};

/// Such as `jacobi.c:12 target teams` or `MPI_Wait at halo.c:40`.
pub fn work_label(work: &StepWork, context: &Context) -> String {
    let name = context.name(&work.name);
    let place = work.site.as_ref().map(|site| context.name(&site.place()));
    match (work.kind, place) {
        (WorkKind::Range, _) => format!("the start of the range `{name}`"),
        (WorkKind::Construct, Some(place)) => format!("{place} {name}"),
        (_, Some(place)) => format!("{name} at {place}"),
        (_, None) => name,
    }
}

/// Such as `the kernel of jacobi.c:12 target teams took 40 ms, not 1 ms`.
pub fn cause_text(cause: &Cause, context: &Context) -> String {
    let Cause { costs, usual, .. } = cause;
    let label = work_label(&cause.work, context);
    let took = |subject: &str, ns: u64, usual_ns: u64| match usual_ns {
        0 => format!("{subject} took {}", units::time(ns)),
        _ => format!(
            "{subject} took {}, not {}",
            units::time(ns),
            units::time(usual_ns)
        ),
    };
    let is_construct = cause.work.kind == WorkKind::Construct;
    match cause.kind {
        CauseKind::Host => took(
            &format!("host code after {label}"),
            costs.host_after_ns,
            usual.host_after_ns,
        ),
        CauseKind::Calls if usual.calls == 0 => took(
            &format!("{label}, which steps usually lack,"),
            costs.ns(),
            0,
        ),
        CauseKind::Calls => format!(
            "{label} ran {} times, not {}",
            units::count(costs.calls),
            units::count(usual.calls)
        ),
        CauseKind::Kernel if is_construct => took(
            &format!("the kernel of {label}"),
            costs.kernel_ns,
            usual.kernel_ns,
        ),
        CauseKind::Copies if costs.copy_bytes > usual.copy_bytes => format!(
            "{label} copied {}, not {}",
            units::bytes(costs.copy_bytes),
            units::bytes(usual.copy_bytes)
        ),
        CauseKind::Copies if is_construct => took(
            &format!("the copies of {label}"),
            costs.copy_ns,
            usual.copy_ns,
        ),
        CauseKind::Runtime if is_construct => {
            took(&label, costs.ns(), usual.ns()) + ", with the excess in the runtime or a queue"
        }
        _ => took(&label, costs.ns(), usual.ns()),
    }
}

/// Such as ` on rank 3`. Nothing if there is only one process.
pub fn on_process(summary: &Summary, process: usize) -> String {
    match summary.processes.len() {
        1 => String::new(),
        _ => format!(" on {}", summary.processes[process].name()),
    }
}

fn overview(context: &Context, steps: &StepProfile) -> String {
    let summary = context.summary;
    if steps.count == 1 {
        let opener = work_label(&steps.opener, context);
        return format!(
            "Step {} begins with {opener}, and takes {}.",
            steps.lowest_index,
            units::time(steps.median_ns())
        );
    }
    let mut text = format!("Steps: {}", units::count(steps.count));
    if steps.lowest_index > 0 {
        text += &format!(" from step {} on", steps.lowest_index);
    }
    let process_count = summary.processes.len() as u64;
    if steps.processes < process_count {
        text += &format!(
            " in {} of {} processes",
            units::count(steps.processes),
            units::count(process_count)
        );
    }
    text += &format!(
        ", each beginning with {}. The median takes {}",
        work_label(&steps.opener, context),
        units::time(steps.median_ns())
    );
    if let Some(first) = &steps.first {
        text += &format!(", and the first {}", units::time(first.ns));
    }
    text + "."
}

/// What is said of the steps before their tables.
pub fn sentences(context: &Context, steps: &StepProfile) -> Vec<String> {
    let summary = context.summary;
    let mut sentences = vec![overview(context, steps)];
    if let Some(occasional) = steps.occasional.first() {
        sentences.push(format!(
            "Only {} have {}, which takes {} in each, with the host code after it.",
            counted(occasional.step_count, "step"),
            work_label(&occasional.work, context),
            units::time(occasional.ns / occasional.step_count)
        ));
    }
    if let Some(slowdown) = &steps.slowdown {
        sentences.push(format!(
            "Steps grow slower{}, from {} in the first quarter of them to {} in the last.",
            on_process(summary, slowdown.process),
            units::time(slowdown.early_ns),
            units::time(slowdown.late_ns)
        ));
        let cause = slowdown.cause.as_ref();
        sentences.extend(
            cause.map(|cause| format!("In those late steps, {}.", cause_text(cause, context))),
        );
    }
    if let Some(growth) = &steps.memory_growth {
        let variable = growth.variable.as_ref();
        sentences.push(format!(
            "Mapped memory grows by {} a step{}: {} maps {} that stays mapped.",
            units::bytes(growth.bytes_per_step),
            on_process(summary, growth.process),
            work_label(&growth.work, context),
            variable.map_or("memory".into(), |name| format!(
                "a `{}`",
                context.name(name)
            ))
        ));
    }
    sentences
}

//! Host code that runs while every GPU is idle, and the most that the run could gain from it.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        host::SerialCode,
    },
    model::Place,
};

/// Code that ran for less than this has too few samples to judge by.
const LEAST_NS: u64 = 50_000_000;
const PART_OF_RUN: u64 = 20;

pub fn find(serial: &SerialCode, run_ns: u64) -> Option<Finding> {
    let ns = Some(serial.ns.min(run_ns)).filter(|ns| *ns >= LEAST_NS.max(run_ns / PART_OF_RUN))?;
    let what = match (serial.calls, &serial.site.function) {
        (Some(_), _) => "This parallel region".into(),
        (None, function) => format!("`{}`", function.as_ref()?),
    };
    let gain = match run_ns as f64 / (run_ns - ns) as f64 {
        factor if factor < 10.0 => format!("{factor:.2} times as fast"),
        _ => "many times as fast".into(),
    };
    let message = format!(
        "{what} runs while every GPU is idle. If its loops can be offloaded, the whole run could be up to {gain}."
    );
    let finding = Finding::new(
        FindingKind::OffloadCandidate,
        Place::Site(serial.site.clone()),
        serial.calls.unwrap_or(1),
        message,
        "their iterations are independent, and that their data need not be copied at each call",
    );
    Some(Finding {
        saving_ns: Some(ns),
        is_at_most: true,
        detail: what,
        ..finding.affecting(ns)
    })
}

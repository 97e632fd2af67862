//! Host code that runs while every GPU is idle. A report adds what offloading it could gain.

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
    let message = format!("{what} runs while every GPU is idle.");
    let finding = Finding::new(
        FindingKind::OffloadCandidate,
        Place::at(serial.site.clone()),
        serial.calls.unwrap_or(1),
        message,
        "the iterations of its loops are independent",
    );
    Some(Finding {
        saving_ns: Some(ns),
        is_at_most: true,
        detail: what,
        ..finding.affecting(ns)
    })
}

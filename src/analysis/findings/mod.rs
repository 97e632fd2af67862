//! What to fix. An observer follows mappings, kernels and idle time, and each rule judges and words one kind of finding.
//! docs/findings.md has the thresholds.

mod blind_spots;
mod clause_text;
mod counted_kernel;
mod descriptors;
mod evidence;
mod flaw_wording;
mod flaws;
mod idle_gaps;
mod joint_fixes;
mod kernels;
mod loop_advice;
mod mapping;
mod observer;
mod obstacles;
mod placement;
mod remapping;
mod rules;
mod variable_costs;
mod wording;

pub use blind_spots::blind_spot;
pub use flaws::of_built;
pub use observer::Observer;
pub use rules::{apply_to_counters as of_counters, apply_to_job as of_job};

use super::{
    acceptance::DEFAULT_LEAST_PERCENT,
    finding::{Finding, FindingKind},
    host::HostProfile,
    proof::Obstacles,
};
use crate::model::Catalogue;
use evidence::Evidence;
use std::collections::BTreeMap;

/// A finding about offload that takes less has a share of zero.
const LEAST_NS: u64 = 200_000;
/// A kind is widespread if its findings add up to this share, in percent. Each of them then counts so many times.
const WIDESPREAD_PERCENT: f64 = 10.0;
const WIDESPREAD_WEIGHT: f64 = 10.0;
/// Any thread may lose its core for some milliseconds, so a finding about the host needs more.
const LEAST_HOST_NS: u64 = 20_000_000;
const LEAST_HOST_PART: u64 = 20;

/// How long a process took, without the agent's hashing.
#[derive(Clone, Copy)]
pub struct RunTimes {
    pub run_ns: u64,
    pub startup_ns: u64,
    /// The part that findings about offload are held against.
    pub working_ns: u64,
}

/// The findings about one process's use of its GPUs, and what keeps its copies from being proved needless.
pub fn of_offload(
    mut observer: Observer,
    catalogue: &Catalogue,
    times: RunTimes,
) -> (Vec<Finding>, Obstacles) {
    let catalogue = &observer.finish(catalogue);
    let evidence = Evidence {
        catalogue,
        after_startup_ns: times.run_ns.saturating_sub(times.startup_ns),
        observer: &observer,
    };
    let mut findings = rules::apply_to_offload(&evidence);
    set_shares(
        &mut findings,
        times.working_ns.min(evidence.after_startup_ns),
    );
    let findings = findings
        .into_iter()
        .map(|finding| finding.in_run_of(times.run_ns));
    (findings.collect(), obstacles::of_process(&evidence))
}

/// The findings that one edit mends have the share of them all.
fn set_shares(findings: &mut [Finding], working_ns: u64) {
    let percent = |ns: u64| {
        if ns < LEAST_NS {
            0.0
        } else {
            100.0 * ns as f64 / working_ns.max(1) as f64
        }
    };
    let mut totals = BTreeMap::<FindingKind, u64>::new();
    for finding in findings.iter() {
        let total = totals.entry(finding.kind).or_default();
        *total = total.saturating_add(finding.affected_ns.unwrap_or(0));
    }
    for finding in findings {
        let whole = finding
            .joint
            .as_ref()
            .map_or(&*finding, |joint| &joint.whole);
        let is_widespread = percent(totals[&whole.kind]) >= WIDESPREAD_PERCENT;
        let weight = if is_widespread {
            WIDESPREAD_WEIGHT
        } else {
            1.0
        };
        let share = percent(whole.affected_ns.unwrap_or(0));
        // The weight lifts a small finding over the usual threshold, and over no higher one.
        let weighted = (share * weight).min(DEFAULT_LEAST_PERCENT).max(share);
        finding.share = Some(weighted).filter(|_| !finding.is_certain);
    }
}

/// The findings about one process's CPUs.
pub fn of_host(catalogue: &Catalogue, host: &HostProfile, run_ns: u64) -> Vec<Finding> {
    let least_ns = LEAST_HOST_NS.max(run_ns / LEAST_HOST_PART);
    let with_share = |finding: Finding| Finding {
        share: finding
            .affected_ns
            .map(|ns| 100.0 * ns as f64 / run_ns.max(1) as f64),
        ..finding.in_run_of(run_ns)
    };
    rules::apply_to_host(host, catalogue, run_ns)
        .into_iter()
        .filter(|finding| blind_spot(finding.kind, &catalogue.process).is_none())
        .filter(|finding| finding.affected_ns >= Some(least_ns))
        .map(with_share)
        .collect()
}

#[cfg(test)]
mod tests;

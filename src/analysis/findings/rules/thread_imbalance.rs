//! A parallel region whose threads wait at barriers for the busiest.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        host::RegionCosts,
    },
    model::{Place, Site, SourceFacts},
    units,
};

const PART_OF_REGION: u64 = 6;

pub fn find(site: &Site, region: &RegionCosts, source: &SourceFacts) -> Option<Finding> {
    let ranked = || region.threads.iter().enumerate();
    let (most, busiest) = ranked().max_by_key(|(_, share)| share.work_ns)?;
    let (least, idlest) = ranked().min_by_key(|(_, share)| share.work_ns)?;
    // What no thread waited for is nothing to gain.
    let ns = Some(
        region
            .imbalance_ns
            .min(region.total(|share| share.barrier_ns) / region.threads.len() as u64),
    )
    .filter(|ns| *ns >= region.ns / PART_OF_REGION)?;
    let how = match source.directive(site.location()) {
        Some(directive) if directive.has("schedule") => ", with smaller chunks or another schedule",
        Some(directive) if directive.shared_loop.is_some() => ", as with `schedule(dynamic)`",
        _ => "",
    };
    let message = format!(
        "The {} threads of this region wait at barriers for {} of its time: thread {most} works for {}, and thread {least} for {}. Share the work evenly{how}.",
        region.threads.len(),
        units::percent(
            region.total(|share| share.barrier_ns) / region.threads.len() as u64,
            region.ns
        ),
        units::time(busiest.work_ns),
        units::time(idlest.work_ns),
    );
    Some(Finding {
        saving_ns: Some(ns),
        is_at_most: true,
        ..Finding::new(
            FindingKind::ThreadImbalance,
            Place::at(site.clone()),
            region.calls,
            message,
            "no result depends on which thread does what",
        )
        .affecting(ns)
    })
}

//! The ranges that a [`record::Begin`] opens: constructs, submissions, start-up and calls of libraries.

use super::{
    join::Joined,
    labels,
    lookups::Lookups,
    skew::{Batch, Heading},
};
use crate::{
    journal::record::{self, end, range},
    model::{Call, Detail, HostRange, Phase, RangeKind, StartupStep},
};

/// `None` if the record refers to something undefined.
#[inline(always)]
pub fn add(
    batch: &mut Batch,
    lookups: &Lookups,
    heading: Heading,
    joined: &Joined,
    begin: &record::Begin,
) -> Option<()> {
    let ending = joined.end.unwrap_or_default();
    match begin.kind {
        range::CONSTRUCT if ending.flags & end::WAS_STARTUP == 0 => {
            let call = call(lookups, begin, &ending, joined.held_ns)?;
            batch.push(heading, || host_range(joined, RangeKind::Construct(call)));
        }
        range::SUBMIT => {
            batch.push(heading, || host_range(joined, RangeKind::Submit));
        }
        other => {
            let kind = rare_range_kind(other, &ending)?;
            batch.push(heading, || host_range(joined, kind));
        }
    }
    Some(())
}

#[inline(always)]
pub fn host_range(joined: &Joined, kind: RangeKind) -> Detail {
    let ending = joined.end.unwrap_or_default();
    Detail::Range(HostRange {
        end: end_of(joined),
        was_ended: ending.flags & end::FORCED == 0,
        kind,
    })
}

/// When a range ended, which is never before it began.
#[inline(always)]
pub fn end_of(joined: &Joined) -> u64 {
    let ending = joined.end.unwrap_or_default();
    ending.time.max(joined.opening.header().time)
}

/// `kind` is one of [`range`]. A construct gets here only if it turned out to be start-up.
fn rare_range_kind(kind: u32, ending: &record::End) -> Option<RangeKind> {
    Some(match kind {
        range::CONSTRUCT => RangeKind::Startup(StartupStep::Device),
        range::START_RUNTIME => RangeKind::Startup(StartupStep::Runtime),
        range::START_QUEUE => RangeKind::Startup(StartupStep::Queue),
        range::START_IMAGE => RangeKind::Startup(StartupStep::Image),
        range::CHECK => RangeKind::DataCheck,
        _ => RangeKind::Labelled(
            labels::hip_function(kind, ending)
                .or_else(|| labels::hsa_function(kind))
                .or_else(|| labels::mpi_function(kind))?,
        ),
    })
}

#[inline(always)]
fn call(
    lookups: &Lookups,
    begin: &record::Begin,
    ending: &record::End,
    held_ns: u64,
) -> Option<Call> {
    let (_, phase) = *lookups.sites.get(&begin.site)?;
    Some(Call {
        phase: if ending.flags & end::ON_HOST != 0 {
            Phase::OnHost
        } else {
            phase
        },
        host_ns: ending
            .time
            .saturating_sub(begin.time)
            .saturating_sub(ending.value)
            .saturating_add(held_ns),
        device: ending.device.try_into().ok(),
        is_announced: ending.flags & end::ANNOUNCED != 0,
        trip_count: Some(begin.trip_count).filter(|&count| count != 0),
    })
}

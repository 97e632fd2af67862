//! What the rules about counters know of a kernel.

use super::wording::Advice;
use crate::{
    analysis::{
        activities::ActivityKind,
        counters::{KernelCounts, Metrics},
        finding::{Finding, FindingKind},
        summary::Summary,
    },
    model::Place,
    symbols::kernel_name,
    sys::libraries::is_vendors_kernel,
};

pub struct CountedKernel<'a> {
    place: &'a Place,
    counts: &'a KernelCounts,
    pub metrics: Metrics,
    /// The kernel's part of all kernels' time, in percent. `None` if the trace has no times.
    percent: Option<f64>,
}

impl<'a> CountedKernel<'a> {
    /// The kernels that are the program's own.
    pub fn all_in(summary: &'a Summary) -> impl Iterator<Item = Self> {
        let kernels = summary
            .activities
            .iter()
            .filter(|(kind, _)| matches!(kind, ActivityKind::Kernel(_)));
        let total_ns = kernels
            .map(|(_, activity)| activity.tally.ns)
            .fold(0, u64::saturating_add);
        let is_own = |place: &Place, counts: &KernelCounts| {
            place.site().is_none_or(|site| site.library.is_none())
                && !is_vendors_kernel(&kernel_name::display_name(&counts.symbol))
        };
        let own = summary
            .counters
            .ranked()
            .into_iter()
            .filter(move |(kernel, counts)| is_own(&kernel.place, counts));
        own.map(move |(kernel, counts)| Self {
            place: &kernel.place,
            counts,
            metrics: counts.launches().metrics(),
            percent: (total_ns > 0)
                .then(|| 100.0 * counts.launches().ns() as f64 / total_ns as f64),
        })
    }

    /// Such as `the measured roof`.
    pub fn roof(&self) -> &'static str {
        match self
            .counts
            .launches()
            .roofs()
            .is_some_and(|roofs| roofs.are_measured)
        {
            true => "the measured roof",
            false => "the published peak",
        }
    }

    pub fn is_in_fortran(&self) -> bool {
        self.place.site().is_some_and(|site| site.is_in_fortran())
    }

    /// `fact` says what was seen. The time is that of the mean process.
    pub fn finding(&self, kind: FindingKind, fact: &str, advice: Advice) -> Finding {
        let launches = self.counts.launches();
        let processes = self.counts.processes.max(1);
        Finding {
            affected_ns: Some(launches.ns() / processes).filter(|ns| *ns > 0),
            processes,
            share: self.percent,
            detail: self.counts.symbol.clone(),
            ..advice.finding(
                kind,
                self.place.clone(),
                launches.described() / processes,
                fact,
            )
        }
    }
}

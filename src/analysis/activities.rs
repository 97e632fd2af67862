//! The times of each kernel, and of the copies in each direction.

use super::{
    costs::Tally,
    durations::Durations,
    fold::{Analysis, Merge, merged_by_key},
    resources::Resources,
};
use crate::{
    model::{Catalogue, Detail, Direction, Event, KernelId, Launch, Origin, SmallMap, Timing},
    symbols::kernel_name,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ActivityKind {
    /// A kernel, by its symbol or by the marker range that it is named after.
    Kernel(String),
    Transfer(Direction),
}

/// All launches of one kernel, or all copies in one direction.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub tally: Tally,
    /// The bytes of the operations that have a time.
    pub timed_bytes: u64,
    pub durations: Durations,
    /// What the kernel's longest launch asked of the GPU.
    pub resources: Option<Resources>,
    /// Each process's first launch of the kernel.
    pub first: Tally,
    /// The later launches whose loops have a known length. This tally's `bytes` holds their iterations.
    pub loops: Tally,
}

impl Merge for Activity {
    fn merge(&mut self, other: Self) {
        if self.resources.is_none() || other.durations.max() > self.durations.max() {
            self.resources = other.resources;
        }
        self.tally += other.tally;
        self.first += other.first;
        self.loops += other.loops;
        self.timed_bytes = self.timed_bytes.saturating_add(other.timed_bytes);
        self.durations.merge(&other.durations);
    }
}

impl Activity {
    #[inline]
    fn add(&mut self, bytes: u64, timing: Timing) {
        self.tally += Tally::of_operation(bytes, timing);
        if let Some(ns) = timing.duration() {
            self.timed_bytes = self.timed_bytes.saturating_add(bytes);
            self.durations.add(ns);
        }
    }

    pub fn mean_ns(&self) -> Option<u64> {
        self.tally.ns.checked_div(self.durations.count())
    }

    pub fn first_ns(&self) -> Option<u64> {
        self.first.ns.checked_div(self.first.count)
    }

    /// The mean of the later launches.
    pub fn steady_ns(&self) -> Option<u64> {
        self.tally
            .ns
            .saturating_sub(self.first.ns)
            .checked_div(self.durations.count().saturating_sub(self.first.count))
    }

    pub fn ns_per_iteration(&self) -> Option<f64> {
        (self.loops.bytes > 0).then(|| self.loops.ns as f64 / self.loops.bytes as f64)
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        (self.timed_bytes > 0 && self.tally.ns > 0)
            .then(|| self.timed_bytes as f64 / self.tally.ns as f64 * 1e9)
    }
}

/// A thread's latest construct.
struct LatestCall {
    origin: Origin,
    trip_count: Option<u64>,
}

#[derive(Default)]
pub struct Activities {
    kernels: FxHashMap<KernelId, Activity>,
    /// Kernels that are named after a marker range, by that name.
    renamed: FxHashMap<String, Activity>,
    transfers: FxHashMap<Direction, Activity>,
    latest_calls: SmallMap<u32, LatestCall>,
}

impl Activities {
    fn launch(&mut self, catalogue: &Catalogue, event: &Event, launch: &Launch) {
        let activity = match &launch.region {
            Some(region) => self.renamed.entry(region.clone()).or_default(),
            None => self.kernels.entry(launch.kernel).or_default(),
        };
        let duration = launch.timing.duration();
        if activity.resources.is_none() || duration > activity.durations.max() {
            activity.resources = Some(Resources::of(catalogue, launch));
        }
        activity.add(0, launch.timing);
        if duration.is_none() {
            return;
        }
        if activity.tally.count == 1 {
            activity.first = activity.tally;
        } else if let Some(call) = self.latest_calls.get(&event.thread)
            && call.origin == event.origin
            && let Some(trip_count @ 1..) = call.trip_count
        {
            activity.loops += Tally::of_operation(trip_count, launch.timing);
        }
    }
}

impl Analysis for Activities {
    type Output = BTreeMap<ActivityKind, Activity>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if let Some(call) = event.call() {
            let latest = LatestCall {
                origin: event.origin,
                trip_count: call.trip_count,
            };
            self.latest_calls.insert(event.thread, latest);
        }
        match &event.detail {
            Detail::Launch(launch) => self.launch(catalogue, event, launch),
            Detail::Transfer(transfer) => {
                let activity = self
                    .transfers
                    .entry(transfer.direction(catalogue))
                    .or_default();
                activity.add(transfer.bytes, transfer.timing);
            }
            _ => {}
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Self::Output {
        let kernels = self.kernels.into_iter().map(|(kernel, activity)| {
            let symbol = kernel_name::without_suffix(&catalogue[kernel].symbol);
            (ActivityKind::Kernel(symbol.into()), activity)
        });
        let renamed = self
            .renamed
            .into_iter()
            .map(|(name, activity)| (ActivityKind::Kernel(name), activity));
        let transfers = self
            .transfers
            .into_iter()
            .map(|(direction, activity)| (ActivityKind::Transfer(direction), activity));
        merged_by_key(kernels.chain(renamed).chain(transfers))
    }
}

//! The bytes of RCCL's collectives, and the time that their GPU work took.

use super::fold::{Analysis, Merge, merged_by_key};
use crate::{
    model::{Catalogue, Domain, Event, Label, Origin, RangeKind, Site, Timing, true_callers_of},
    sys::hip::{GROUP_END, GROUP_START},
    units,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Collective<Place = Option<Site>> {
    /// A function, or a group of different ones that RCCL launched together.
    pub name: String,
    pub place: Place,
    pub ranks: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CollectiveCosts {
    pub calls: u64,
    pub bytes: u64,
    /// The bytes of the calls whose GPU work was timed, and that time.
    pub timed_bytes: u64,
    pub gpu_ns: u64,
}

impl CollectiveCosts {
    pub fn bytes_per_second(&self) -> Option<f64> {
        (self.gpu_ns > 0).then(|| self.timed_bytes as f64 * 1e9 / self.gpu_ns as f64)
    }
}

impl Merge for CollectiveCosts {
    fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.timed_bytes = self.timed_bytes.saturating_add(other.timed_bytes);
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
    }
}

/// A call that may still give a GPU work.
struct Launching {
    collective: Collective<Origin>,
    bytes: u64,
    end: u64,
    /// `None` once some of its work has had no time.
    gpu_ns: Option<u64>,
}

#[derive(Default)]
struct ThreadCalls {
    group_depth: u32,
    members: BTreeSet<Collective<Origin>>,
    member_bytes: u64,
    launching: Option<Launching>,
}

#[derive(Default)]
pub struct Collectives {
    threads: FxHashMap<u32, ThreadCalls>,
    costs: FxHashMap<Collective<Origin>, CollectiveCosts>,
}

impl Collectives {
    fn count(&mut self, collective: &Collective<Origin>, bytes: u64) {
        let call = CollectiveCosts {
            calls: 1,
            bytes,
            ..CollectiveCosts::default()
        };
        self.costs
            .entry(collective.clone())
            .or_default()
            .merge(call);
    }

    fn settle(&mut self, launched: Launching) {
        if let Some(gpu_ns @ 1..) = launched.gpu_ns {
            let work = CollectiveCosts {
                timed_bytes: launched.bytes,
                gpu_ns,
                ..CollectiveCosts::default()
            };
            self.costs
                .entry(launched.collective)
                .or_default()
                .merge(work);
        }
    }

    /// The members of a group share its kernels. So unless they are all alike, the time is that of the group alone.
    fn group_as_one(
        &mut self,
        mut members: BTreeSet<Collective<Origin>>,
        bytes: u64,
        end: &Event,
    ) -> Option<Collective<Origin>> {
        if members.len() <= 1 {
            return members.pop_first();
        }
        let names: BTreeSet<_> = members.iter().map(|member| &*member.name).collect();
        let group = Collective {
            name: format!("group of {}", units::listed(&Vec::from_iter(names))),
            place: end.origin,
            ranks: members.iter().map(|member| member.ranks).max()?,
        };
        self.count(&group, bytes);
        Some(group)
    }

    fn call(&mut self, event: &Event, label: &Label) {
        let mut thread = self.threads.remove(&event.thread).unwrap_or_default();
        if let Some((bytes, ranks)) = label.number("bytes").zip(label.number("ranks")) {
            let collective = Collective {
                name: label.name.to_string(),
                place: event.origin,
                ranks,
            };
            self.count(&collective, bytes);
            thread.members.insert(collective);
            thread.member_bytes = thread.member_bytes.saturating_add(bytes);
        } else if label.name == GROUP_START {
            thread.group_depth += 1;
        } else if label.name == GROUP_END {
            thread.group_depth = thread.group_depth.saturating_sub(1);
        }
        if thread.group_depth == 0 {
            let bytes = std::mem::take(&mut thread.member_bytes);
            if let Some(collective) =
                self.group_as_one(std::mem::take(&mut thread.members), bytes, event)
            {
                let launching = Launching {
                    collective,
                    bytes,
                    end: event.end(),
                    gpu_ns: Some(0),
                };
                if let Some(earlier) = thread.launching.replace(launching) {
                    self.settle(earlier);
                }
            }
        }
        self.threads.insert(event.thread, thread);
    }

    fn gpu_work(&mut self, event: &Event, timing: Timing) {
        let launching = self
            .threads
            .get_mut(&event.thread)
            .and_then(|thread| thread.launching.as_mut());
        if let Some(launching) = launching.filter(|launching| event.time <= launching.end) {
            launching.gpu_ns = launching
                .gpu_ns
                .zip(timing.duration())
                .map(|(sum, ns)| sum.saturating_add(ns));
        }
    }
}

impl Analysis for Collectives {
    type Output = BTreeMap<Collective, CollectiveCosts>;

    #[inline]
    fn event(&mut self, _: &Catalogue, event: &Event) {
        match (event.range_kind(), event.timing()) {
            (Some(RangeKind::Labelled(label)), _) if event.domain() == Domain::Rccl => {
                self.call(event, label)
            }
            (_, Some(timing)) if !self.threads.is_empty() => self.gpu_work(event, timing),
            _ => {}
        }
    }

    fn finish(mut self, catalogue: &Catalogue) -> Self::Output {
        if self.costs.is_empty() {
            return BTreeMap::new();
        }
        for launched in std::mem::take(&mut self.threads)
            .into_values()
            .filter_map(|thread| thread.launching)
        {
            self.settle(launched);
        }
        let callers = true_callers_of(&catalogue.sites);
        merged_by_key(
            self.costs
                .into_iter()
                .map(|(Collective { name, place, ranks }, costs)| {
                    let place = match place {
                        Origin::Site(site) => Some(catalogue[site].at_caller(callers[site.0])),
                        Origin::Startup | Origin::Outside => None,
                    };
                    (Collective { name, place, ranks }, costs)
                }),
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        analysis::trace_builder::{TraceBuilder, summarize},
        model::{Argument, Label},
    };

    fn collective(name: &'static str, bytes: i64) -> Label {
        let arguments = [("bytes", bytes), ("ranks", 8)]
            .map(|(name, value)| (name.into(), Argument::Number(value)));
        Label {
            arguments: arguments.into(),
            ..Label::new("RCCL_API", name)
        }
    }

    #[test]
    fn a_group_has_the_time_that_its_members_share() {
        let mut trace = TraceBuilder::default();
        trace.labelled(collective("ncclAllReduce", 4000), 100..200);
        trace.kernel(150, 300..2300);
        // This kernel is the program's own.
        trace.kernel(250, 2300..9000);
        trace.labelled(Label::new("RCCL_API", "ncclGroupStart"), 400..410);
        trace.labelled(collective("ncclSend", 100), 420..430);
        trace.labelled(collective("ncclRecv", 300), 440..450);
        trace.labelled(Label::new("RCCL_API", "ncclGroupEnd"), 460..500);
        trace.kernel(470, 9000..9100);
        let (catalogue, events) = trace.finish();
        let found = summarize(&catalogue, &events).collectives;
        let rows = found.iter().map(|(collective, costs)| {
            (
                &*collective.name,
                collective.ranks,
                costs.bytes,
                costs.bytes_per_second(),
            )
        });
        assert_eq!(
            Vec::from_iter(rows),
            [
                ("group of ncclRecv and ncclSend", 8, 400, Some(4e9)),
                ("ncclAllReduce", 8, 4000, Some(2e9)),
                ("ncclRecv", 8, 300, None),
                ("ncclSend", 8, 100, None),
            ]
        );
    }
}

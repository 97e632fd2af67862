//! The costs inside each marker range, such as ROCTx's and Kokkos's.

use super::{
    costs::{Costs, Tally},
    fold::{Analysis, Merge},
    rare_names::NameBudget,
};
use crate::model::{Catalogue, Detail, Domain, Event, Label, Origin, PROCESS_RANGE, RangeKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Under `--summary-only`, the runs of only this many names are counted before they have had costs.
const MOST_NAMES: usize = 10_000;

/// A range that has begun, and may not have ended.
struct OpenRange {
    end: u64,
    name: String,
    /// `None` until something is charged to the range.
    costs: Option<Box<Costs>>,
}

/// The costs of the ranges that have ended, by their names.
#[derive(Default)]
struct EndedRanges {
    costs: FxHashMap<String, Costs>,
    /// How often each name has run that has had no costs so far.
    runs_without_costs: FxHashMap<String, u64>,
    /// Only `--summary-only` limits the names.
    budget: Option<NameBudget>,
}

impl EndedRanges {
    fn add(&mut self, range: OpenRange) {
        let Some(mut costs) = range.costs else {
            return self.add_run(range.name);
        };
        costs.runs = 1 + self.runs_without_costs.remove(&range.name).unwrap_or(0);
        if let Some(budget) = &mut self.budget
            && !self.costs.contains_key(&range.name)
        {
            budget.make_room(&mut self.costs, &range.name, |costs| {
                (costs.calls, costs.weight())
            });
        }
        self.costs.entry(range.name).or_default().merge(*costs);
    }

    fn add_run(&mut self, name: String) {
        let has_room = self.budget.is_none() || self.runs_without_costs.len() < MOST_NAMES;
        if let Some(costs) = self.costs.get_mut(&name) {
            costs.runs += 1;
        } else if has_room || self.runs_without_costs.contains_key(&name) {
            *self.runs_without_costs.entry(name).or_default() += 1;
        }
    }

    /// Takes the innermost ranges that have ended before `time`.
    #[inline]
    fn take_from(&mut self, open: &mut Vec<OpenRange>, time: u64) {
        while let Some(range) = open.pop_if(|range| range.end < time) {
            self.add(range);
        }
    }
}

#[derive(Default)]
pub struct MarkerRanges {
    /// By thread, the innermost last. A range that is started, and not pushed, has no thread and covers them all.
    open: FxHashMap<Option<u32>, Vec<OpenRange>>,
    ended: EndedRanges,
    /// The costs outside any range.
    outside: Option<Costs>,
}

impl MarkerRanges {
    fn begin(&mut self, catalogue: &Catalogue, event: &Event, label: &Label) {
        let Some(message) = &label.message else {
            return;
        };
        if catalogue.process.setup.is_folded {
            self.ended.budget.get_or_insert_default();
        }
        let thread = (label.name != PROCESS_RANGE).then_some(event.thread);
        let open = self.open.entry(thread).or_default();
        self.ended.take_from(open, event.time);
        open.push(OpenRange {
            end: event.end(),
            name: message.clone(),
            costs: None,
        });
    }

    /// Charges the innermost range of the event's own thread, else the latest that was started. Start-up is charged to
    /// no range.
    #[inline]
    fn charge(&mut self, event: &Event, add: impl FnOnce(&mut Costs)) {
        if event.origin == Origin::Startup {
            return;
        }
        for thread in [Some(event.thread), None] {
            if let Some(open) = self.open.get_mut(&thread) {
                self.ended.take_from(open, event.time);
                if let Some(range) = open.last_mut() {
                    return add(range.costs.get_or_insert_default());
                }
            }
        }
        add(self.outside.get_or_insert_default());
    }
}

impl Analysis for MarkerRanges {
    type Output = BTreeMap<Option<String>, Costs>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        match &event.detail {
            Detail::Range(range) => match (&range.kind, event.origin) {
                (RangeKind::Construct(call), Origin::Site(site)) => {
                    self.charge(event, |costs| costs.add_call(&catalogue[site], call))
                }
                (RangeKind::Labelled(label), _) if event.domain() == Domain::Marker => {
                    self.begin(catalogue, event, label)
                }
                _ => {}
            },
            Detail::Launch(launch) => {
                let tally = Tally::of_operation(0, launch.timing);
                self.charge(event, |costs| costs.kernels += tally);
            }
            Detail::Transfer(transfer) => {
                let tally = Tally::of_operation(transfer.bytes, transfer.timing);
                self.charge(event, |costs| {
                    costs.copies.add(transfer.direction(catalogue), tally)
                });
            }
            Detail::Instant(_) | Detail::Memory(_) => {}
        }
    }

    fn finish(mut self, _: &Catalogue) -> Self::Output {
        for range in self.open.into_values().flatten() {
            self.ended.add(range);
        }
        let named = self
            .ended
            .costs
            .into_iter()
            .map(|(name, costs)| (Some(name), costs));
        named
            .chain(self.outside.map(|costs| (None, costs)))
            .collect()
    }
}

//! The costs inside each marker range, such as ROCTx's and Kokkos's.

use super::{
    costs::{Costs, Tally},
    fold::Analysis,
};
use crate::model::{Catalogue, Detail, Domain, Event, Label, Origin, PROCESS_RANGE, RangeKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A range that has begun, and may not have ended.
struct OpenRange {
    end: u64,
    /// An index into the names.
    name: usize,
}

#[derive(Default)]
pub struct MarkerRanges {
    names: Vec<String>,
    name_indices: FxHashMap<String, usize>,
    /// By thread, the innermost last. A range that is started, and not pushed, has no thread and covers them all.
    open: FxHashMap<Option<u32>, Vec<OpenRange>>,
    /// By the index of the range's name. `None` is outside any range.
    costs: FxHashMap<Option<usize>, Costs>,
}

fn close_before(open: &mut Vec<OpenRange>, time: u64) {
    while open.pop_if(|range| range.end < time).is_some() {}
}

impl MarkerRanges {
    fn begin(&mut self, event: &Event, label: &Label) {
        let Some(message) = &label.message else {
            return;
        };
        let name = self.name_indices.get(message).copied().unwrap_or_else(|| {
            self.name_indices.insert(message.clone(), self.names.len());
            self.names.push(message.clone());
            self.names.len() - 1
        });
        let thread = (label.name != PROCESS_RANGE).then_some(event.thread);
        let open = self.open.entry(thread).or_default();
        close_before(open, event.time);
        open.push(OpenRange {
            end: event.end(),
            name,
        });
    }

    /// The innermost range of the event's own thread, else the latest that was started.
    #[inline]
    fn enclosing(&mut self, event: &Event) -> Option<usize> {
        if self.names.is_empty() {
            return None;
        }
        [Some(event.thread), None].into_iter().find_map(|thread| {
            let open = self.open.get_mut(&thread)?;
            close_before(open, event.time);
            open.last().map(|range| range.name)
        })
    }

    /// Start-up is charged to no range.
    #[inline]
    fn charge(&mut self, event: &Event, add: impl FnOnce(&mut Costs)) {
        if event.origin != Origin::Startup {
            let range = self.enclosing(event);
            add(self.costs.entry(range).or_default());
        }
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
                    self.begin(event, label)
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

    fn finish(self, _: &Catalogue) -> Self::Output {
        let named = |(range, costs): (Option<usize>, Costs)| {
            (range.map(|index| self.names[index].clone()), costs)
        };
        self.costs.into_iter().map(named).collect()
    }
}

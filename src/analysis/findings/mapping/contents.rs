//! Follows what goes to and from each range of host memory.

use super::{
    buffers::ReadFrom,
    host_ranges::{HostRanges, Way},
    recent::Recent,
};
use crate::analysis::{
    attribution::CostedOperation,
    findings::variable_costs::{Charge, SMALL_BYTES, VariableCosts, Waste},
};

/// A range of host memory, as one GPU sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    gpu: u32,
    host_address: u64,
    bytes: u64,
}

#[derive(Default)]
struct HostMemory {
    /// The numbers of its latest copies, as [`HostRanges`] gave them.
    latest_send: Option<u64>,
    latest_return: Option<u64>,
    /// The hashes of what was sent last, and of what has come back since.
    sent: Option<u64>,
    returned: Option<u64>,
    /// The latest copy back, until it is known whether it is sent again.
    held: Option<Charge>,
    /// The count of MPI's calls when the range was sent last.
    mpi_calls: u64,
}

#[derive(Default)]
pub struct Contents {
    ranges: Recent<Key, HostMemory>,
    /// Whether a GPU was sent these contents from this range.
    received: Recent<(Key, u64), bool>,
    pub mpi_calls: u64,
}

fn repeated(bytes: u64) -> Option<Waste> {
    Some(if bytes <= SMALL_BYTES {
        Waste::RepeatedSmall
    } else {
        Waste::Repeated
    })
}

fn range<'a>(
    ranges: &'a mut Recent<Key, HostMemory>,
    key: Key,
    charge: &Charge,
    accounts: &mut VariableCosts,
) -> &'a mut HostMemory {
    let range = ranges.entry(key, |old| {
        old.held.into_iter().for_each(|held| accounts.settle(held))
    });
    accounts.of(charge).ranges += u64::from(range.latest_send.or(range.latest_return).is_none());
    range
}

impl Contents {
    /// Returns the copy's charge, since it may yet turn out to be unused.
    pub fn send(
        &mut self,
        costed: &CostedOperation,
        host: &mut HostRanges,
        accounts: &mut VariableCosts,
    ) -> Option<Charge> {
        let mut charge = Charge::of(costed)?;
        let copy = &costed.operation;
        let gpu = costed.gpu;
        let key = Key {
            gpu,
            host_address: copy.source,
            bytes: copy.bytes,
        };
        let range = range(&mut self.ranges, key, &charge, accounts);
        let has_crossed = |way, since: Option<u64>| {
            since.is_some_and(|since| host.has_crossed(gpu, way, &copy.host_range(), since))
        };
        let is_from_other_gpu =
            has_crossed(Way::Returned, range.latest_send.max(range.latest_return));
        let was_passed_on = has_crossed(Way::Sent, range.latest_return);
        let was_sent = range.latest_send.is_some();
        let returned = range.returned.take();
        let was_changed = returned.is_some() && returned != range.sent;
        let is_duplicate = copy
            .contents
            .is_some_and(|hash| std::mem::replace(self.received.entry((key, hash), drop), true));
        charge.waste = match copy.contents {
            Some(_) if was_changed && returned == copy.contents => Some(Waste::SentBack),
            Some(_) if is_duplicate => Some(Waste::Duplicate),
            Some(_) if copy.copies_only_zeros() && copy.bytes > SMALL_BYTES => Some(Waste::Zeros),
            None if was_sent && !is_from_other_gpu => repeated(copy.bytes),
            _ => charge.waste,
        };
        let is_repeat = charge.waste.is_some_and(Waste::is_repeat);
        let is_after_mpi =
            std::mem::replace(&mut range.mpi_calls, self.mpi_calls) != self.mpi_calls && was_sent;

        let account = accounts.of(&charge);
        account.sent += charge.sum;
        account.after_mpi += u64::from(is_after_mpi);
        account.is_changed_on_host |= was_sent && !is_repeat;
        account.is_passed_on |= was_passed_on;
        if charge.waste == Some(Waste::Duplicate) {
            account.is_reset |= was_changed;
            account.alternates |= range.sent != copy.contents;
        }
        range.latest_send = Some(host.copy(gpu, Way::Sent, copy.host_range()));
        range.sent = copy.contents;
        if let Some(held) = range.held.take() {
            let goes_with_it =
                is_repeat && charge.waste != Some(Waste::Duplicate) && !was_passed_on;
            accounts.settle(if goes_with_it {
                held.beside(&charge)
            } else {
                held
            });
        }
        Some(charge)
    }

    pub fn bring_back(
        &mut self,
        costed: &CostedOperation,
        source: ReadFrom,
        host: &mut HostRanges,
        accounts: &mut VariableCosts,
    ) {
        let Some(mut charge) = Charge::of(costed) else {
            return;
        };
        let copy = &costed.operation;
        let gpu = costed.gpu;
        let key = Key {
            gpu,
            host_address: copy.destination,
            bytes: copy.bytes,
        };
        let range = range(&mut self.ranges, key, &charge, accounts);
        let was_passed_on = range
            .latest_return
            .is_some_and(|since| host.has_crossed(gpu, Way::Sent, &copy.host_range(), since));
        let account = accounts.of(&charge);
        account.returned += charge.sum;
        account.is_passed_on |= was_passed_on;
        account.was_written |= copy.contents.is_some() && copy.contents != range.sent;
        // Unlike a `target update`, the end of a mapping copies whether the host needs it or not.
        let ends_another_mapping = source == ReadFrom::NewBuffer
            && range.latest_return.is_some()
            && range.latest_send.is_none();
        charge.waste = match copy.contents {
            Some(_) if range.returned.is_none() && range.sent == copy.contents => {
                Some(Waste::Unchanged)
            }
            None if ends_another_mapping && !was_passed_on => repeated(copy.bytes),
            _ => charge.waste,
        };
        range.latest_return = Some(host.copy(gpu, Way::Returned, copy.host_range()));
        range.returned = copy.contents;
        if let Some(earlier) = range.held.replace(charge) {
            accounts.settle(earlier);
        }
    }

    pub fn finish(&mut self, accounts: &mut VariableCosts) {
        for held in self.ranges.drain().filter_map(|range| range.held) {
            accounts.settle(held);
        }
    }
}

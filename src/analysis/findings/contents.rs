//! Follows what goes to and from each range of host memory.

use super::{
    buffers::ReadFrom,
    recent::Recent,
    variable_costs::{Charge, SMALL_BYTES, VariableCosts, Waste},
};
use crate::analysis::attribution::CostedOperation;

/// A range of host memory, as one GPU sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    gpu: u32,
    host_address: u64,
    bytes: u64,
}

#[derive(Default)]
struct HostMemory {
    was_sent: bool,
    was_returned: bool,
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
    accounts.of(charge).ranges += u64::from(!(range.was_sent || range.was_returned));
    range
}

impl Contents {
    /// Returns the copy's charge, since it may yet turn out to be unused.
    pub fn send(
        &mut self,
        costed: &CostedOperation,
        accounts: &mut VariableCosts,
    ) -> Option<Charge> {
        let mut charge = Charge::of(costed)?;
        let copy = &costed.operation;
        let key = Key {
            gpu: costed.gpu,
            host_address: copy.source,
            bytes: copy.bytes,
        };
        let range = range(&mut self.ranges, key, &charge, accounts);
        let held = range.held.take();
        let returned = range.returned.take();
        let was_changed = returned.is_some() && returned != range.sent;
        let is_duplicate = copy
            .contents
            .is_some_and(|hash| std::mem::replace(self.received.entry((key, hash), drop), true));
        let (waste, takes_return) = match copy.contents {
            Some(_) if was_changed && returned == copy.contents => (Some(Waste::SentBack), true),
            Some(_) if is_duplicate => (Some(Waste::Duplicate), false),
            None if range.was_sent => (repeated(copy.bytes), true),
            _ => (charge.waste, false),
        };
        let is_after_mpi = std::mem::replace(&mut range.mpi_calls, self.mpi_calls)
            != self.mpi_calls
            && range.was_sent;
        charge.waste = waste;
        range.was_sent = true;
        range.sent = copy.contents;
        let account = accounts.of(&charge);
        account.sent += charge.sum;
        account.after_mpi += u64::from(is_after_mpi);
        account.is_reset |= waste == Some(Waste::Duplicate) && was_changed;
        if let Some(held) = held {
            accounts.settle(if takes_return {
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
        accounts: &mut VariableCosts,
    ) {
        let Some(mut charge) = Charge::of(costed) else {
            return;
        };
        let copy = &costed.operation;
        let range = range(
            &mut self.ranges,
            Key {
                gpu: costed.gpu,
                host_address: copy.destination,
                bytes: copy.bytes,
            },
            &charge,
            accounts,
        );
        let account = accounts.of(&charge);
        account.returned += charge.sum;
        account.was_written |= copy.contents.is_some() && copy.contents != range.sent;
        charge.waste = match copy.contents {
            Some(_) if range.returned.is_none() && range.sent == copy.contents => {
                Some(Waste::Unchanged)
            }
            // Unlike a `target update`, the end of a mapping copies whether the host needs it or not.
            None if source == ReadFrom::NewBuffer && range.was_returned && !range.was_sent => {
                repeated(copy.bytes)
            }
            _ => charge.waste,
        };
        range.was_returned = true;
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

//! Keeps a hardware ring from filling up, by making the submitter wait. ROCr's proxy takes packets as fast as they
//! come, and mishandles a full ring: 5.2 aborts, and later versions hand packets over late and on other threads.
//!
//! The ring's read index is hidden behind the proxy. But packets are taken in order, so one that has finished proves
//! that all before it have left the ring. Such a packet, whose end can be seen, is a witness.

use super::slot::{Progress, Ticket};
use crate::agent::core::thread::Thread;
use std::{collections::VecDeque, time::Duration};

/// The ring gets this many times the size that the program asked for.
const ENLARGEMENT: u32 = 4;
/// How many of the oldest witnesses are looked at while waiting, since kernels may finish out of order.
const LOOK_AHEAD: usize = 64;
const YIELDS_BEFORE_SLEEPING: u32 = 100;
const SLEEP: Duration = Duration::from_micros(50);

struct Witness {
    /// How many packets had been written, with this one.
    position: u64,
    ticket: Ticket,
}

pub struct Throttle {
    /// A submitter waits while this many packets may be in the ring.
    limit: u64,
    written: u64,
    /// How many packets are known to have left the ring.
    drained: u64,
    witnesses: VecDeque<Witness>,
}

/// All sizes are in packets.
pub fn ring_size(asked_size: u32, largest_size: u32) -> u32 {
    asked_size.saturating_mul(ENLARGEMENT).min(largest_size)
}

impl Throttle {
    /// A packet of the program's may become two, so the limit is above twice the size that the program asked for. It
    /// then waits later than it would have without the agent.
    pub fn new(asked_size: u32, ring_size: u32) -> Self {
        let margin = (ring_size / 16).max(8);
        Self {
            limit: (u64::from(asked_size) * 3).min((ring_size - margin).into()),
            written: 0,
            drained: 0,
            witnesses: VecDeque::new(),
        }
    }

    /// Counts a packet that goes into the ring. With a ticket, it is a witness.
    #[inline]
    pub fn count(&mut self, ticket: Option<Ticket>) {
        self.written += 1;
        if let Some(ticket) = ticket {
            let position = self.written;
            self.witnesses.push_back(Witness { position, ticket });
        }
    }

    /// Counts a packet that goes unwatched. Returns false, and counts nothing, if the ring must be looked after first.
    #[inline]
    pub fn count_unwatched(&mut self) -> bool {
        let has_room = self.written - self.drained < self.limit / 4;
        self.written += u64::from(has_room);
        has_room
    }

    #[inline]
    fn packets_since_witness(&self) -> u64 {
        let latest = self.witnesses.back();
        self.written - latest.map_or(self.drained, |witness| witness.position)
    }

    /// Whether a packet's own signal should be watched although nothing is recorded, which spares the queue a barrier.
    #[inline]
    pub fn wants_witness(&self) -> bool {
        self.packets_since_witness() >= self.limit / 4
    }

    /// Whether so many packets have had no signal that a wait for room could last for ever.
    #[inline]
    pub fn needs_witness(&self) -> bool {
        self.packets_since_witness() >= self.limit / 2
    }

    /// This also gives lent signals back promptly.
    #[inline]
    fn drop_ended_witnesses(&mut self, thread: &mut Thread) {
        while let Some(oldest) = self.witnesses.front() {
            match oldest.ticket.progress(thread) {
                Progress::Running => break,
                Progress::Finished => self.drained = oldest.position,
                Progress::Unknown => {}
            }
            self.witnesses.pop_front();
        }
    }

    #[inline]
    pub fn wait_for_room(&mut self, thread: &mut Thread) {
        self.drop_ended_witnesses(thread);
        let mut rounds = 0;
        while self.written - self.drained >= self.limit && !self.witnesses.is_empty() {
            let newest = self.witnesses.len() - 1;
            let mut candidates = (0..newest.min(LOOK_AHEAD)).chain([newest]);
            let has_finished = |&index: &usize| {
                self.witnesses[index].ticket.progress(thread) == Progress::Finished
            };
            match candidates.find(has_finished) {
                Some(finished) => drop(self.witnesses.drain(..finished)),
                None if rounds < YIELDS_BEFORE_SLEEPING => std::thread::yield_now(),
                None => std::thread::sleep(SLEEP),
            }
            rounds += 1;
            self.drop_ended_witnesses(thread);
        }
    }
}

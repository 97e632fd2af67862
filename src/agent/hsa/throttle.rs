//! Keeps a hardware ring from filling up. ROCr's proxy takes packets as fast as they come, and mishandles a full
//! ring: 5.2 aborts, and later versions hand packets over late and on other threads.
//!
//! The ring's read index is hidden behind the proxy. But packets are taken in order, so one that has finished proves
//! that all before it have left the ring.

use super::{
    Runtime,
    slot::{Progress, Ticket},
};
use crate::agent::thread::Thread;
use std::{collections::VecDeque, time::Duration};

/// How many times the size that the program asked for the ring gets.
const ENLARGEMENT: u32 = 4;
/// How many of the oldest packets are looked at while waiting, since kernels may finish out of order.
const LOOK_AHEAD: usize = 64;

pub struct Throttle {
    /// A submitter waits while this many packets may be in the ring.
    limit: u64,
    written: u64,
    left: u64,
    /// Packets whose end can be seen, each with the count of packets up to and including it.
    witnesses: VecDeque<(u64, Ticket)>,
}

pub fn ring_size(asked: u32, largest: u32) -> u32 {
    asked.saturating_mul(ENLARGEMENT).min(largest)
}

impl Throttle {
    /// A packet of the program's may become two, so the limit is above twice the size that it asked for: it waits
    /// later than it would have without the agent.
    pub fn new(asked: u32, ring: u32) -> Self {
        let limit = (u64::from(asked) * 3).min((ring - (ring / 16).max(8)).into());
        Self {
            limit,
            written: 0,
            left: 0,
            witnesses: VecDeque::new(),
        }
    }

    /// Counts a packet that goes into the ring.
    #[inline]
    pub fn count(&mut self, witness: Option<Ticket>) {
        self.written += 1;
        self.witnesses
            .extend(witness.map(|ticket| (self.written, ticket)));
    }

    /// Counts a packet that goes unwatched, unless the ring has to be looked after first.
    #[inline]
    pub fn lets_pass(&mut self) -> bool {
        let has_room = self.written - self.left < self.limit / 4;
        self.written += u64::from(has_room);
        has_room
    }

    #[inline]
    fn unwitnessed(&self) -> u64 {
        self.written
            - self
                .witnesses
                .back()
                .map_or(self.left, |(position, _)| *position)
    }

    /// Whether a packet's own signal should be watched although nothing is recorded, which spares the queue a barrier.
    #[inline]
    pub fn wants_witness(&self) -> bool {
        self.unwitnessed() >= self.limit / 4
    }

    /// Whether so many packets have had no signal that a wait for room could last for ever.
    #[inline]
    pub fn needs_witness(&self) -> bool {
        self.unwitnessed() >= self.limit / 2
    }

    /// Drops the oldest witnesses that have ended. This also returns lent signals promptly.
    #[inline]
    fn advance(&mut self, runtime: &Runtime, thread: &mut Thread) {
        while let Some((position, ticket)) = self.witnesses.front() {
            match ticket.progress(runtime, thread) {
                Progress::Running => break,
                Progress::Finished => self.left = *position,
                Progress::Unknown => {}
            }
            self.witnesses.pop_front();
        }
    }

    #[inline]
    pub fn wait_for_room(&mut self, runtime: &Runtime, thread: &mut Thread) {
        self.advance(runtime, thread);
        let mut rounds = 0;
        while self.written - self.left >= self.limit && !self.witnesses.is_empty() {
            let newest = self.witnesses.len() - 1;
            let mut candidates = (0..newest.min(LOOK_AHEAD)).chain([newest]);
            match candidates.find(|&index| {
                self.witnesses[index].1.progress(runtime, thread) == Progress::Finished
            }) {
                Some(finished) => drop(self.witnesses.drain(..finished)),
                None if rounds < 100 => std::thread::yield_now(),
                None => std::thread::sleep(Duration::from_micros(50)),
            }
            rounds += 1;
            self.advance(runtime, thread);
        }
    }
}

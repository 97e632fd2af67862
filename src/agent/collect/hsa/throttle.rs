//! Keeps a hardware ring from filling up, by making the submitter wait. ROCr's proxy takes packets as fast as they
//! come, and mishandles a full ring: 5.2 aborts, and later versions hand packets over late and on other threads.
//!
//! The ring's read index is hidden behind the proxy. But packets are taken in order, so one that has finished proves
//! that all before it have left the ring. Such a packet, whose end can be seen, is a witness.
//!
//! A ring is made larger than the program asked, so that a submitter waits only where it would have had to anyway. The
//! largest rings cannot be, and are called tight. A program may fill one behind a barrier that only it can release, so
//! there a submitter does not wait for ever.

use super::slot::{Progress, Ticket};
use crate::agent::core::thread::Thread;
use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The ring gets this many times the size that the program asked for.
const ENLARGEMENT: u32 = 4;
/// How many of the oldest witnesses are looked at while waiting, since kernels may finish out of order.
const LOOK_AHEAD: usize = 64;
const YIELDS_BEFORE_SLEEPING: u32 = 100;
const SLEEP: Duration = Duration::from_micros(50);
/// How long a submitter waits for a tight ring that does not move.
const PATIENCE: Duration = Duration::from_millis(100);
/// The most packets between two witnesses in a tight ring. So many may be counted that have left it.
const TIGHT_WITNESS_INTERVAL: u64 = 64;

struct Witness {
    /// How many packets had been written, with this one.
    position: u64,
    ticket: Ticket,
}

pub struct Throttle {
    /// A submitter waits while this many packets may be in the ring.
    limit: u64,
    /// The limit for a submitter that has run out of patience. It is higher only in a tight ring.
    last_limit: u64,
    /// The value of `drained` at which a submitter last ran out of patience.
    stalled_at: Option<u64>,
    witness_interval: u64,
    written: u64,
    /// How many packets are known to have left the ring.
    drained: u64,
    witnesses: VecDeque<Witness>,
}

/// A queue's ring. All sizes are in packets.
#[derive(Clone, Copy)]
pub struct Ring {
    pub size: u32,
    asked_size: u32,
    /// Whether ROCr keeps the packets that do not fit, as it does from version 6.
    survives_overflow: bool,
}

impl Ring {
    pub fn new(asked_size: u32, largest_size: u32, survives_overflow: bool) -> Self {
        Self {
            size: asked_size.saturating_mul(ENLARGEMENT).min(largest_size),
            asked_size,
            survives_overflow,
        }
    }
}

impl Throttle {
    /// A packet of the program's may become two, so the limit is above twice the size that the program asked for.
    pub fn new(ring: Ring) -> Self {
        let margin = (ring.size / 16).max(8);
        let limit = (u64::from(ring.asked_size) * 3).min((ring.size - margin).into());
        let is_tight = ring.size / ENLARGEMENT < ring.asked_size;
        Self {
            limit,
            last_limit: match (is_tight, ring.survives_overflow) {
                (false, _) => limit,
                (true, true) => u64::MAX,
                // The proxy keeps one place free.
                (true, false) => u64::from(ring.size) - 1,
            },
            stalled_at: None,
            witness_interval: if is_tight {
                TIGHT_WITNESS_INTERVAL
            } else {
                limit / 4
            },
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
        let has_room = self.written - self.drained < self.witness_interval;
        self.written += u64::from(has_room);
        has_room
    }

    #[inline]
    fn packets_since_witness(&self) -> u64 {
        let latest = self.witnesses.back();
        self.written - latest.map_or(self.drained, |witness| witness.position)
    }

    /// Whether a packet should be watched although it is not recorded, which spares the queue a barrier.
    #[inline]
    pub fn wants_witness(&self) -> bool {
        self.packets_since_witness() >= self.witness_interval
    }

    /// Whether so many packets have had no signal that a wait for room could last for ever.
    #[inline]
    pub fn needs_witness(&self) -> bool {
        self.packets_since_witness() >= self.limit / 2
    }

    /// Whether the ring can take so many packets in the place of one. Its margin is enough for eight.
    pub fn has_room_for(&self, packets: u64) -> bool {
        self.last_limit == self.limit || self.written - self.drained + packets <= self.last_limit
    }

    /// How many packets have gone into the ring.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// The latest witness, if it was written after so many packets.
    pub fn witness_after(&self, written: u64) -> Option<Ticket> {
        let latest = self
            .witnesses
            .back()
            .filter(|witness| witness.position > written);
        latest.map(|witness| witness.ticket.clone())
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
        if self.written - self.drained >= self.limit {
            self.wait_for_witnesses(thread);
        }
    }

    fn must_wait(&self) -> bool {
        let is_stalled = self.stalled_at == Some(self.drained);
        let limit = if is_stalled {
            self.last_limit
        } else {
            self.limit
        };
        self.written - self.drained >= limit && !self.witnesses.is_empty()
    }

    #[cold]
    fn wait_for_witnesses(&mut self, thread: &mut Thread) {
        let began = Instant::now();
        let mut rounds = 0;
        while self.must_wait() {
            if began.elapsed() > PATIENCE {
                self.stalled_at = Some(self.drained);
            }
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

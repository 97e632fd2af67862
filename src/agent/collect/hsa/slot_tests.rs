//! Races submitters and sweepers over signals that are plain memory. A submitter also plays its own GPU.

use super::{
    copy_times::CopyTimes,
    devices::Device,
    operation::{GpuOperation, journal_untimed},
    slot::{Look, Slot, SlotPool},
};
use crate::{
    agent::core::{
        session::Session,
        thread::{Lane, Thread},
    },
    journal::record::{Closer, Done, clock},
    sys::{
        bindings::{amd_signal_t, hsa_signal_t},
        control::Plan,
    },
};
use crossbeam_queue::SegQueue;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::{
    collections::BTreeMap,
    mem::offset_of,
    sync::atomic::{
        AtomicBool, AtomicU64,
        Ordering::{AcqRel, Relaxed, Release},
    },
    thread,
};

const NODE: u32 = 2;
const OPERATIONS_OF_A_SUBMITTER: u64 = 20_000;

struct TestSignal {
    words: &'static [AtomicU64; 16],
    slot: &'static Slot,
}

impl TestSignal {
    fn new(pool: &'static SlotPool) -> Self {
        let words: &[AtomicU64; 16] = Box::leak(Box::default());
        let handle = words.as_ptr() as u64;
        let slot = Box::leak(Box::new(Slot::new(hsa_signal_t { handle }, pool)));
        Self { words, slot }
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        &self.words[offset / 8]
    }

    /// As the hook of `hsa_signal_store` does.
    fn store(&self, thread: &mut Thread, value: u64) {
        // SAFETY: the signal's memory is never freed.
        unsafe { self.slot.before_store(thread) };
        self.word(offset_of!(amd_signal_t, value))
            .store(value, Release);
    }

    /// As the handler of a queue does. Returns the kernel's id.
    fn submit(&self, thread: &mut Thread, device: &'static Device) -> u64 {
        let id = thread.new_id();
        let operation = GpuOperation {
            id,
            is_copy: false,
            device,
            submitted: 0,
        };
        // SAFETY: the signal's memory is never freed.
        match unsafe { self.slot.reserve(thread) } {
            Some(reservation) => _ = reservation.arm(thread, operation),
            None => journal_untimed(thread, id),
        }
        id
    }

    /// As a GPU does. A kernel's stamps follow from its id, so a record with another kernel's stamps shows.
    fn finish(&self, id: u64, has_spoiled_start: bool, between_writes: &mut impl FnMut()) {
        let start = if has_spoiled_start { 0 } else { 10 * id };
        self.word(offset_of!(amd_signal_t, start_ts))
            .store(start, Release);
        between_writes();
        self.word(offset_of!(amd_signal_t, end_ts))
            .store(10 * id + 5, Release);
        between_writes();
        self.word(offset_of!(amd_signal_t, value))
            .fetch_sub(1, AcqRel);
    }
}

/// Returns each kernel's id, and whether it must be timed.
fn submit_kernels(
    thread: &mut Thread,
    signal: &TestSignal,
    device: &'static Device,
    seed: u64,
) -> Vec<(u64, bool)> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut pauses = Xoshiro256PlusPlus::seed_from_u64(!seed);
    let mut pause = || match pauses.random_range(0..200) {
        0 => thread::yield_now(),
        spins => (0..spins % 8).for_each(|_| std::hint::spin_loop()),
    };
    let mut expected = Vec::new();
    for _ in 0..OPERATIONS_OF_A_SUBMITTER {
        let sharers = if random.random_ratio(1, 10) { 2 } else { 1 };
        let is_spoiled = random.random_ratio(1, 10);
        signal.store(thread, sharers);
        let ids: Vec<_> = (0..sharers)
            .map(|_| signal.submit(thread, device))
            .collect();
        for id in ids {
            pause();
            signal.finish(id, is_spoiled, &mut pause);
            expected.push((id, sharers == 1 && !is_spoiled));
        }
        if random.random_ratio(1, 10) {
            signal.slot.before_destruction(thread);
        }
    }
    signal.slot.before_destruction(thread);
    expected
}

#[test]
fn each_kernel_is_journalled_once_and_with_its_own_stamps_whoever_collects_it() {
    for seed in 0..4 {
        let folder = tempfile::tempdir().unwrap();
        let session = Session::for_test(folder.path(), Plan::default());
        let new_thread = |tid| Thread::new(session, tid, Lane::new(session));
        let device: &Device = Box::leak(Box::new(Device::gpu_for_test(NODE)));
        let pool: &SlotPool = Box::leak(Box::new(SlotPool {
            spare: SegQueue::new(),
            copy_times: CopyTimes::new(false, false),
        }));
        let signals = [TestSignal::new(pool), TestSignal::new(pool)];
        let is_over = AtomicBool::new(false);

        let expected: BTreeMap<u64, bool> = thread::scope(|scope| {
            for tid in [1, 2] {
                let signals = &signals;
                let is_over = &is_over;
                scope.spawn(move || {
                    let mut sweeper = new_thread(tid);
                    while !is_over.load(Relaxed) {
                        for _ in 0..50 {
                            for signal in signals.iter() {
                                signal.slot.collect(&mut sweeper, Look::Passing);
                            }
                        }
                        thread::yield_now();
                    }
                });
            }
            let submitters: Vec<_> = (3..)
                .zip(&signals)
                .map(|(tid, signal)| {
                    let seed = 10 * seed + u64::from(tid);
                    scope.spawn(move || submit_kernels(&mut new_thread(tid), signal, device, seed))
                })
                .collect();
            let outcomes: Vec<_> = submitters
                .into_iter()
                .map(|submitter| submitter.join())
                .collect();
            is_over.store(true, Relaxed);
            outcomes.into_iter().flat_map(Result::unwrap).collect()
        });

        let mut journalled = BTreeMap::new();
        for closer in session.journalled(Closer::decode) {
            let Closer::Done(Done {
                id,
                start,
                end,
                clock,
                ..
            }) = closer
            else {
                panic!("{closer:?}");
            };
            let is_timed = clock != clock::UNTIMED;
            if is_timed {
                assert_eq!(
                    (clock, start, end),
                    (NODE, 10 * id, 10 * id + 5),
                    "seed {seed}"
                );
            }
            assert_eq!(
                journalled.insert(id, is_timed),
                None,
                "seed {seed}: {id} is there twice"
            );
        }
        assert!(journalled == expected, "seed {seed}");
    }
}

/// A copy's signal is reserved before the copy is submitted, and armed after. Another thread may wait for the copy and
/// destroy the signal in between, and a new signal may then come to its address.
#[test]
fn a_signal_that_is_destroyed_while_reserved_is_not_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::for_test(folder.path(), Plan::default());
    let mut thread = Thread::new(session, 1, Lane::new(session));
    let device: &Device = Box::leak(Box::new(Device::gpu_for_test(NODE)));
    let signal = TestSignal::new(Box::leak(Box::new(SlotPool {
        spare: SegQueue::new(),
        copy_times: CopyTimes::new(false, false),
    })));
    let operation = |id| GpuOperation {
        id,
        is_copy: false,
        device,
        submitted: 0,
    };

    signal.store(&mut thread, 1);
    // SAFETY: the signal's memory is never freed.
    let stale = unsafe { signal.slot.reserve(&mut thread) }.unwrap();
    signal.slot.before_destruction(&mut thread);
    // SAFETY: the signal's memory is never freed.
    let fresh = unsafe { signal.slot.reserve(&mut thread) }.unwrap();
    assert!(stale.arm(&mut thread, operation(7)).is_none());
    assert!(fresh.arm(&mut thread, operation(8)).is_some());
    signal.finish(8, false, &mut || ());
    signal.slot.collect(&mut thread, Look::Passing);

    let clock_of = |closer| match closer {
        Closer::Done(done) => (done.id, done.clock),
        other => panic!("{other:?}"),
    };
    let clocks = session.journalled(Closer::decode).into_iter().map(clock_of);
    assert_eq!(Vec::from_iter(clocks), [(7, clock::UNTIMED), (8, NODE)]);
}

//! What the agent keeps for one life of ROCr.

use super::{
    copy_times::CopyTimes,
    counters::Counters,
    devices::Devices,
    executables::Executables,
    live_queues::LiveQueues,
    owners::{AddressOwner, Owners},
    paging_log::PagingLogs,
    queue::Queue,
    signals::Signals,
    slot::Look,
};
use crate::agent::{
    address_map::AddressMap,
    core::{process::enter, session::Session, thread::Thread},
    interpose::hsa_tables::ApiTables,
};
use crate::journal::record::fact;
use std::{
    ptr::{self, null_mut},
    sync::{
        Mutex,
        atomic::{AtomicPtr, Ordering},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Running,
    /// The process is running destructors, ROCr's among them. Signals can still be read.
    Exiting,
    ShutDown,
}

/// This is never freed, since other threads may still refer to it.
pub struct HsaRuntime {
    pub devices: Devices,
    pub signals: Signals,
    /// By the queue's handle. The pointer is null from the queue's destruction on.
    pub queues: AddressMap<AtomicPtr<Queue>>,
    pub owners: Owners,
    pub executables: Executables,
    pub paging_logs: PagingLogs,
    /// `None` unless hardware counters are collected.
    pub counters: Option<Counters>,
    /// `None` where queues are intercepted.
    pub live_queues: Option<LiveQueues>,
    pub survives_full_rings: bool,
    /// This is held through a sweep, so that the runtime does not go away under it.
    pub life: Mutex<Life>,
}

static CURRENT: AtomicPtr<HsaRuntime> = AtomicPtr::new(null_mut());

impl HsaRuntime {
    /// Describes the runtime that has these tables, and makes it the current one.
    pub fn start(session: &'static Session, tables: &ApiTables) -> &'static Self {
        if tables.unknown_functions > 0 {
            session.define_fact(
                fact::UNKNOWN_HSA_FUNCTIONS,
                &tables.unknown_functions.to_string(),
            );
        }
        let copy_times = CopyTimes::new(session.asks_for_copy_times, tables.is_newer_than_known());
        let devices = Devices::discover(session);
        let runtime: &Self = Box::leak(Box::new(Self {
            counters: Counters::start(session, &devices),
            devices,
            signals: Signals::new(copy_times),
            queues: AddressMap::default(),
            owners: Owners::new(),
            executables: Executables::new(),
            paging_logs: PagingLogs::default(),
            live_queues: session.plan.reads_live_queues().then(LiveQueues::default),
            survives_full_rings: tables.is_of_version_6_or_later(),
            life: Mutex::new(Life::Running),
        }));
        CURRENT.store(ptr::from_ref(runtime).cast_mut(), Ordering::Release);
        runtime
    }

    #[inline]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }

    pub fn current_live_queues() -> Option<&'static LiveQueues> {
        Self::current()?.live_queues.as_ref()
    }

    /// Leaves no current runtime, and returns the one that was.
    pub fn forget() -> Option<&'static Self> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { CURRENT.swap(null_mut(), Ordering::AcqRel).as_ref() }
    }

    /// `None` while another thread holds the lock.
    pub fn life_without_waiting(&self) -> Option<Life> {
        self.life.try_lock().ok().map(|life| *life)
    }

    #[inline]
    pub fn owner_of(&self, thread: &mut Thread, address: u64) -> AddressOwner {
        self.owners.owner_of(&self.devices, thread, address)
    }

    /// Journals the operations that have finished, and measures the clocks that stamped them. Hold `life` for this.
    pub fn collect_and_calibrate(&'static self, thread: &mut Thread) {
        self.signals.collect_all(thread, Look::Passing);
        if let Some(counters) = &self.counters {
            counters.collect(thread);
        }
        if let Some(queues) = &self.live_queues {
            queues.remapper.destroy_spent();
        }
        for device in self.devices.all() {
            device.clock.calibrate_if_active(&thread.session.journal);
        }
    }

    pub fn drain_paging_logs(&self, thread: &mut Thread, is_last: bool) {
        self.paging_logs.drain(&self.devices, thread, is_last);
    }
}

/// [`enter`], for a hook. `None` too if there is no current runtime.
#[inline(always)]
pub fn with_runtime<R>(work: impl FnOnce(&'static HsaRuntime, &mut Thread) -> R) -> Option<R> {
    let runtime = HsaRuntime::current()?;
    enter(|thread| work(runtime, thread))
}

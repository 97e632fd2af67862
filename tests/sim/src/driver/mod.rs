//! The preloaded driver. Device memory is host memory, so an address in a packet can simply be followed.

mod aql;
mod clock;
mod counters;
mod drm;
mod engine;
mod events;
mod files;
mod ioctl;
mod memory;
mod paging;
mod recorder;
mod rough;
mod sdma;
mod sensor_files;
mod sensors;
mod settings;
mod shared;
mod workload;

use std::sync::atomic::{AtomicPtr, Ordering};

/// What the kernel keeps for one process. A forked child that opens the device gets its own.
struct Driver {
    pid: u32,
    settings: settings::Settings,
    clocks: clock::Clocks,
    ledger: recorder::Recorder,
    events: events::Events,
    memory: memory::Memory,
    paging: paging::Paging,
    engine: engine::Engine,
    sensors: sensors::Sensors,
    workloads: workload::Workloads,
    /// One for each GPU.
    counters: Vec<counters::Counters>,
}

static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(std::ptr::null_mut());

impl Driver {
    fn open() {
        if Self::current().is_some_and(|driver| driver.pid == std::process::id()) {
            return;
        }
        let settings = settings::Settings::from_environment();
        let driver = Self {
            pid: std::process::id(),
            clocks: clock::Clocks::new(&settings),
            ledger: recorder::Recorder::open(&settings),
            events: Default::default(),
            memory: Default::default(),
            paging: Default::default(),
            engine: Default::default(),
            sensors: sensors::Sensors::open(&settings),
            workloads: workload::Workloads::from_environment(),
            counters: (0..settings.gpus)
                .map(|_| {
                    counters::Counters::new(
                        settings.gpu_property("gfx_target_version"),
                        settings.gpu_property("num_xcc"),
                    )
                })
                .collect(),
            settings,
        };
        DRIVER.store(Box::leak(Box::new(driver)), Ordering::Release);
    }

    fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { DRIVER.load(Ordering::Acquire).as_ref() }
    }
}

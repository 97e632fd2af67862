//! The one thread that plays every GPU: it steps each queue in turn.

use super::{Driver, aql::AqlQueue, clock, rough::Dice, sdma::SdmaQueue, shared::SharedMemory};
use std::{
    sync::{
        Mutex, Once,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

const MAX_QUEUES: u32 = 1024;
const MAX_GPUS: usize = 64;
const MILLISECOND: u64 = 1_000_000;

/// A ring that the runtime fills, and its indexes.
#[derive(Clone, Copy)]
pub struct Ring {
    pub id: u32,
    pub gpu: u32,
    pub slots: SharedMemory,
    /// A compute queue's further fields follow its read index.
    pub read_index: SharedMemory,
    pub write_index: SharedMemory,
}

pub trait Queue: Send {
    /// Advances by one step. Returns whether the queue has work in hand.
    fn step(&mut self, driver: &Driver) -> bool;
    /// When the next of the queue's running operations ends.
    fn busy_until(&self) -> Option<u64>;
}

enum Change {
    Add(u32, Box<dyn Queue>),
    Remove(u32),
}

/// A GPU's page of doorbells: where it is mapped, and the handle of its allocation.
#[derive(Default)]
pub struct Doorbells {
    pub address: AtomicU64,
    pub handle: AtomicU64,
}

/// What a program can change about a live queue.
#[derive(Default)]
pub struct Tuning {
    pub priority: AtomicU64,
    pub cu_mask: AtomicU64,
}

pub struct Engine {
    /// Each queue's priority and CU mask, by the queue's id.
    pub tunings: [Tuning; MAX_QUEUES as usize],
    pub doorbells: [Doorbells; MAX_GPUS],
    /// The driver remaps all of a GPU's queues whenever one is created, changed or destroyed.
    remap_counts: [AtomicU64; MAX_GPUS],
    live: Mutex<Vec<Ring>>,
    changes: Mutex<Vec<Change>>,
    changed: AtomicBool,
    started: Once,
}

impl Default for Engine {
    fn default() -> Self {
        Self {
            doorbells: std::array::from_fn(|_| Doorbells::default()),
            tunings: std::array::from_fn(|_| Tuning::default()),
            remap_counts: std::array::from_fn(|_| AtomicU64::default()),
            live: Mutex::default(),
            changes: Mutex::default(),
            changed: AtomicBool::new(false),
            started: Once::new(),
        }
    }
}

impl Engine {
    /// The queue's doorbell, which holds `u64::MAX` until it is rung.
    pub fn doorbell(&self, ring: &Ring) -> Option<SharedMemory> {
        let page = self.doorbells[ring.gpu as usize]
            .address
            .load(Ordering::Acquire);
        // SAFETY: the address is zero or that of a mapped page of doorbells, which has one for every queue id.
        (page != 0 && ring.id < MAX_QUEUES)
            .then(|| unsafe { SharedMemory::new(page + u64::from(ring.id) * 8, 8) })
    }

    pub fn remap_count(&self, gpu: u32) -> u64 {
        self.remap_counts[gpu as usize].load(Ordering::Acquire)
    }

    fn remap(&self, gpu: u32) {
        self.remap_counts[gpu as usize].fetch_add(1, Ordering::Release);
    }

    /// The tuning of a queue that is about to be changed.
    pub fn retune(&self, id: u32) -> &Tuning {
        let live = self.live.lock().unwrap();
        if let Some(ring) = live.iter().find(|ring| ring.id == id) {
            self.remap(ring.gpu);
        }
        &self.tunings[id as usize]
    }

    /// Gives `ring` an id and starts to serve it.
    pub fn create_queue(
        &self,
        driver: &'static Driver,
        mut ring: Ring,
        is_aql: bool,
    ) -> Option<u32> {
        let mut live = self.live.lock().unwrap();
        ring.id = (0..MAX_QUEUES).find(|&id| live.iter().all(|other| other.id != id))?;
        live.push(ring);
        self.remap(ring.gpu);
        if let Some(doorbell) = self.doorbell(&ring) {
            doorbell.word64(0).store(u64::MAX, Ordering::Release);
        }
        let dice = driver
            .settings
            .rough_seed
            .map(|seed| Dice::new(seed, ring.id.into()));
        let queue: Box<dyn Queue> = if is_aql {
            Box::new(AqlQueue::new(ring, dice))
        } else {
            Box::new(SdmaQueue::new(ring, dice))
        };
        self.send(Change::Add(ring.id, queue));
        self.started.call_once(|| start(driver));
        Some(ring.id)
    }

    /// Returns once the engine has let go of the queues, since the runtime then unmaps them.
    pub fn destroy_queues(&self, doomed: impl Fn(&Ring) -> bool) {
        let mut live = self.live.lock().unwrap();
        for ring in live.extract_if(.., |ring| doomed(ring)) {
            self.remap(ring.gpu);
            self.send(Change::Remove(ring.id));
        }
        while self.changed.load(Ordering::Acquire) {
            thread::yield_now();
        }
    }

    /// `hsa_shut_down` frees and then unmaps each GPU's doorbells, even if the program left queues alive.
    pub fn free_doorbells(&self, handle: u64) {
        if let Some(gpu) = self
            .doorbells
            .iter()
            .position(|page| page.handle.load(Ordering::Relaxed) == handle)
        {
            self.destroy_queues(|ring| ring.gpu as usize == gpu);
            self.doorbells[gpu].address.store(0, Ordering::Release);
        }
    }

    fn send(&self, change: Change) {
        let mut changes = self.changes.lock().unwrap();
        changes.push(change);
        self.changed.store(true, Ordering::Release);
    }

    fn apply_changes(&self, queues: &mut Vec<(u32, Box<dyn Queue>)>) {
        let mut changes = self.changes.lock().unwrap();
        for change in changes.drain(..) {
            match change {
                Change::Add(id, queue) => queues.push((id, queue)),
                Change::Remove(id) => queues.retain(|(other, _)| *other != id),
            }
        }
        self.changed.store(false, Ordering::Release);
    }
}

/// Starts the thread with every signal blocked, as hardware takes none.
fn start(driver: &'static Driver) {
    // SAFETY: both sets are initialised before they are read.
    unsafe {
        let mut all = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        thread::Builder::new()
            .name("kfdsim-engine".into())
            .spawn(|| run(driver))
            .expect("kfdsim: engine thread");
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

fn run(driver: &Driver) {
    // SAFETY: this only makes the thread's short sleeps exact.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1) };
    let mut queues = Vec::new();
    let mut idle_since = None;
    for round in 0u64.. {
        if driver.engine.changed.load(Ordering::Acquire) {
            driver.engine.apply_changes(&mut queues);
        }
        let working = queues
            .iter_mut()
            .fold(false, |working, (_, queue)| queue.step(driver) | working);
        // The engine may share a core with the threads that it waits for. But a yield to a spinning thread costs a
        // whole time slice, which would stretch short work a hundredfold.
        if round % 256 == 0 {
            let soon = clock::now() + MILLISECOND;
            if !queues
                .iter()
                .any(|(_, queue)| queue.busy_until().is_some_and(|end| end < soon))
            {
                thread::yield_now();
            }
        }
        if working {
            idle_since = None;
        } else if *idle_since.get_or_insert_with(clock::now) + MILLISECOND < clock::now() {
            thread::sleep(Duration::from_micros(30));
        }
    }
}

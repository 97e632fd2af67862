//! The counting on one GPU: whose turn it is, and the one sample that may be on its way.

use super::{
    admission::{Admission, Answer, Request},
    samplers::{CheckedSets, Samplers},
    turns::{KernelTurns, Shape},
};
use crate::{
    agent::{
        collect::hsa::{
            packets::Packet,
            slot::{Progress, Ticket},
        },
        core::{own_thread, thread::Thread},
    },
    journal::record,
    sys::{aqlprofile::Packets, counting::Counting, os, topology},
};
use rustc_hash::FxHashMap;

/// How often the driver is asked who else uses the GPU.
const NEIGHBOUR_INTERVAL_NS: u64 = 1_000_000_000;

const TIMEOUT_NOTE: &str = "Some kernels were not counted, or their counts were discarded, because they could not be \
    alone on their GPU in time. Kernels that wait for each other never can. For long kernels, raise --counter-timeout.";
const NEIGHBOUR_NOTE: &str = "Another process had a queue on a GPU while kernels were counted there. The counters are \
    the whole GPU's, so they may include its work. Count with one process for each GPU.";
const FAILURE_NOTE: &str = "Some kernels were not counted, because aqlprofile failed to make their packets or to read \
    their values.";

#[derive(Clone, Copy)]
pub struct Launch {
    pub queue: u32,
    pub kernel: u64,
    pub shape: Shape,
}

/// A counted launch that has been journalled.
pub struct Submission {
    pub id: u64,
    /// This finishes once the values can be read.
    pub values_ticket: Option<Ticket>,
}

struct Sample {
    submission: Submission,
    kernel: u64,
    set: usize,
    is_disturbed: bool,
}

pub struct GpuCounting {
    plan: &'static Counting,
    driver_id: u32,
    set_count: usize,
    /// The sets become the samplers at the first launch that is counted.
    sets: Option<CheckedSets>,
    samplers: Option<Samplers>,
    /// The kernels that are to be counted, by their addresses.
    pub kernels: FxHashMap<u64, KernelTurns>,
    admission: Admission<Ticket>,
    sample: Option<Sample>,
    next_look_at_neighbours: u64,
}

pub enum Permission {
    NotYet,
    Uncounted,
    /// The launch is counted with the set of this index.
    Counted(usize),
}

impl GpuCounting {
    pub fn new(
        plan: &'static Counting,
        driver_id: u32,
        sets: CheckedSets,
        set_count: usize,
    ) -> Self {
        Self {
            plan,
            driver_id,
            set_count,
            sets: Some(sets),
            samplers: None,
            kernels: FxHashMap::default(),
            admission: Admission::new(plan.timeout_ns),
            sample: None,
            next_look_at_neighbours: 0,
        }
    }

    /// Numbers a new launch, and returns whether the user's filters have it.
    pub fn add_launch(&mut self, kernel: u64) -> bool {
        self.kernels
            .get_mut(&kernel)
            .is_some_and(|turns| turns.add_launch(self.plan))
    }

    /// `has_waited` is whether the launch has been told [`Permission::NotYet`] before.
    pub fn ask(
        &mut self,
        thread: &mut Thread,
        launch: &Launch,
        is_wanted: bool,
        has_waited: bool,
    ) -> Permission {
        self.collect(thread);
        let turns = self.kernels.get(&launch.kernel).filter(|_| is_wanted);
        let set = turns.and_then(|turns| turns.next_set(self.plan, self.set_count, &launch.shape));
        let request = Request {
            queue: launch.queue,
            is_to_be_counted: set.is_some(),
        };
        let has_ended = |ticket: &Ticket| ticket.progress(thread) != Progress::Running;
        match self.admission.ask(request, os::now(), has_ended) {
            Answer::Wait => Permission::NotYet,
            Answer::Go => set.map_or(Permission::Uncounted, Permission::Counted),
            Answer::TimedOut { disturbs } => {
                thread.session.note(TIMEOUT_NOTE);
                // A kernel that has cost one timeout is not counted again, or each of its launches might cost another.
                if let Some(sample) = self.sample.as_mut().filter(|_| disturbs) {
                    sample.is_disturbed = true;
                    self.kernels.remove(&sample.kernel);
                }
                if has_waited {
                    self.kernels.remove(&launch.kernel);
                }
                Permission::Uncounted
            }
        }
    }

    /// The enabling packet, and the set's own.
    pub fn packets_of(&mut self, thread: &Thread, set: usize) -> Option<(Packet, Packets)> {
        if let Some(sets) = self.sets.take() {
            self.samplers = sets.make_samplers();
        }
        let Some(samplers) = &self.samplers else {
            thread.session.note(FAILURE_NOTE);
            self.kernels.clear();
            return None;
        };
        Some((samplers.enabling_packet, samplers.of_sets[set].packets))
    }

    pub fn add_uncounted(&mut self, launch: &Launch, ticket: Ticket) {
        self.admission
            .add_uncounted(launch.queue, os::now(), ticket);
    }

    pub fn add_counted(
        &mut self,
        thread: &mut Thread,
        launch: &Launch,
        set: usize,
        submission: Submission,
    ) {
        let time = os::now();
        let id = submission.id;
        let items = thread
            .invocations
            .last()
            .map(|invocation| invocation.items)
            .unwrap_or_default();
        for item in items.in_memory() {
            thread.write(&record::CountedItem {
                time,
                id,
                address: item.address,
                bytes: item.bytes,
            });
        }
        if let Some(turns) = self.kernels.get_mut(&launch.kernel) {
            turns.add_counted(self.plan, launch.shape);
        }
        self.admission.begin_counted(launch.queue, time);
        self.sample = Some(Sample {
            submission,
            kernel: launch.kernel,
            set,
            is_disturbed: false,
        });

        if time >= self.next_look_at_neighbours {
            self.next_look_at_neighbours = time + NEIGHBOUR_INTERVAL_NS;
            let driver_id = self.driver_id;
            // This process has a queue there too. In a container, its id does not tell which one that is.
            if own_thread::with_own_descriptors(|| topology::processes_on(driver_id)).flatten()
                > Some(1)
            {
                thread.session.note(NEIGHBOUR_NOTE);
            }
        }
    }

    /// After this, aqlprofile is not called again. A sample that is still on its way stays without values.
    pub fn close(&mut self) {
        self.kernels.clear();
        self.sets = None;
        self.samplers = None;
        if let Some(sample) = &mut self.sample {
            sample.is_disturbed = true;
        }
    }

    /// Journals the sample, if its values have come.
    pub fn collect(&mut self, thread: &mut Thread) {
        let ticket = self
            .sample
            .as_ref()
            .and_then(|sample| sample.submission.values_ticket.as_ref());
        let progress = ticket.map(|ticket| ticket.progress(thread));
        let Some(sample) = self.sample.take_if(|_| progress != Some(Progress::Running)) else {
            return;
        };
        self.admission.end_counted();
        let time = os::now();
        let id = sample.submission.id;
        if !sample.is_disturbed {
            let samplers = self
                .samplers
                .as_ref()
                .filter(|_| progress == Some(Progress::Finished));
            // aqlprofile reads values through thread-local state. `exit` destroys that before the program's handlers run,
            // and those may launch kernels.
            let sampler = samplers.map(|samplers| &samplers.of_sets[sample.set]);
            let values = sampler.and_then(|sampler| own_thread::run_apart(|| sampler.values())?);
            if values.is_none() {
                thread.session.note(FAILURE_NOTE);
            }
            for (counter, value) in (0..).zip(values.unwrap_or_default()) {
                thread.write(&record::CounterValue {
                    time,
                    id,
                    sum: value.sum,
                    least: value.least,
                    greatest: value.greatest,
                    counter,
                    units: value.units,
                });
            }
        }
        thread.write(&record::CountersEnd {
            time,
            id,
            set: sample.set as u32,
            unused: 0,
        });
    }
}

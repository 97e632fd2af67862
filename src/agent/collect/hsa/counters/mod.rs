//! Hardware counters. The threads that launch kernels do the work, under a lock for each GPU.

mod admission;
mod gpu;
mod samplers;
mod turns;

pub use gpu::Submission;

use super::{
    devices::{Device, Devices},
    executables::LoadedKernel,
    packets::{self, Packet},
    slot::Ticket,
};
use crate::{
    agent::{
        core::{own_thread, session::Session, thread::Thread},
        interpose::hsa_tables::extension_table,
        status,
    },
    journal::record::fact,
    sys::{
        aqlprofile::{Library, Packets},
        bindings::HSA_EXTENSION_AMD_AQLPROFILE,
        counting::{Counting, NOTHING_COUNTED},
    },
};
use gpu::{GpuCounting, Launch, Permission};
use samplers::{CheckedSets, HostMemory};
use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};
use turns::{KernelChoice, KernelTurns, Shape};

const YIELDS_BEFORE_SLEEPING: u32 = 100;
const SLEEP: Duration = Duration::from_micros(50);

pub struct Counters {
    plan: &'static Counting,
    /// Each GPU that can be counted on, with its node.
    gpus: Vec<(u32, Mutex<GpuCounting>)>,
}

/// A launch's right to go to its GPU. No other launch gets one while this lasts.
pub struct Turn<'a> {
    gpu: MutexGuard<'a, GpuCounting>,
    launch: Launch,
    set: Option<usize>,
}

/// aqlprofile asks ROCr for its own table of functions, and aborts the process if it gets none. ROCr loads the library
/// for that by a name with no version, which a node may lack though it has the library.
fn check_runtime_finds_library() -> Result<(), String> {
    // SAFETY: the table begins with a function's address.
    let first_function = unsafe { extension_table::<usize>(HSA_EXTENSION_AMD_AQLPROFILE) };
    if first_function.is_some() {
        return Ok(());
    }
    Err("ROCr finds no libhsa-amd-aqlprofile64.so that it can use. Install aqlprofile's development package, or put \
         the folder that has this name on LD_LIBRARY_PATH"
        .into())
}

fn prepare(
    plan: &'static Counting,
    library: Library,
    devices: &Devices,
    gpu: &Device,
) -> Result<GpuCounting, String> {
    let layout = gpu
        .layout
        .as_ref()
        .ok_or("the driver does not describe it")?;
    let selection = plan.selections.get(&layout.arch);
    let selection =
        selection.ok_or_else(|| format!("the counters are not known for {}", layout.arch))?;
    let pool = devices
        .kernarg_pool()
        .ok_or("the runtime has no memory for their values")?;
    let sets = CheckedSets::new(
        library,
        layout,
        selection,
        HostMemory {
            pool,
            gpu: gpu.agent,
        },
    )?;
    Ok(GpuCounting::new(
        plan,
        gpu.driver_id,
        sets,
        selection.sets.len(),
    ))
}

impl Counters {
    /// `None` if the plan has no counters, or aqlprofile cannot be loaded.
    pub fn start(session: &'static Session, devices: &Devices) -> Option<Self> {
        let plan = session.plan.counting.as_deref()?;
        session.define_fact(fact::COUNTING, &serde_json::to_string(plan).ok()?);
        let library = Library::open(&plan.library)
            .and_then(|library| check_runtime_finds_library().map(|()| library))
            .inspect_err(|reason| {
                session.note(&format!(
                    "{NOTHING_COUNTED}, since the program cannot load aqlprofile: {reason}."
                ))
            })
            .ok()?;
        let mut gpus = Vec::new();
        for (number, gpu) in devices
            .gpus()
            .enumerate()
            .filter(|(_, gpu)| gpu.is_recorded)
        {
            match prepare(plan, library, devices, gpu) {
                Ok(counting) => gpus.push((gpu.node, Mutex::new(counting))),
                Err(reason) => {
                    session.note(&format!("{NOTHING_COUNTED} on GPU {number}: {reason}."))
                }
            }
        }
        Some(Self { plan, gpus })
    }

    /// A kernel takes the place of any that had its address.
    pub fn add_kernels(&self, kernels: &[LoadedKernel]) {
        let choose = || {
            let choice = KernelChoice::new(&self.plan.filter);
            let is_chosen = |kernel: &LoadedKernel| {
                !(self.plan.takes_turns && kernel.is_constructor)
                    && choice.has(&String::from_utf8_lossy(&kernel.symbol))
            };
            Vec::from_iter(kernels.iter().map(is_chosen))
        };
        // Demangling may need more stack than the program's thread has.
        let are_chosen = own_thread::with_own_descriptors(choose).unwrap_or_else(choose);
        for (_, gpu) in &self.gpus {
            let turns = &mut gpu.lock().unwrap().kernels;
            for (kernel, is_chosen) in kernels.iter().zip(&are_chosen) {
                turns.remove(&kernel.object);
                turns.extend(is_chosen.then(|| (kernel.object, KernelTurns::default())));
            }
        }
    }

    /// Waits until a kernel may be submitted. `None` on a GPU where nothing is counted.
    pub fn wait_for_turn(
        &self,
        thread: &mut Thread,
        device: &Device,
        queue: u32,
        dispatch: &Packet,
    ) -> Option<Turn<'_>> {
        let (_, lock) = self.gpus.iter().find(|(node, _)| *node == device.node)?;
        let shape = Shape {
            grid: packets::grid_of(dispatch),
            workgroup: packets::workgroup_of(dispatch),
            trip_count: thread
                .invocations
                .last()
                .map_or(0, |invocation| invocation.trip_count),
        };
        let launch = Launch {
            queue,
            kernel: dispatch.kernel_object,
            shape,
        };
        let mut gpu = lock.lock().unwrap();
        let is_wanted = gpu.add_launch(launch.kernel);
        let mut rounds = 0u32;
        while !status::is_off() {
            match gpu.ask(thread, &launch, is_wanted, rounds > 0) {
                Permission::Counted(set) => {
                    return Some(Turn {
                        gpu,
                        launch,
                        set: Some(set),
                    });
                }
                Permission::Uncounted => {
                    return Some(Turn {
                        gpu,
                        launch,
                        set: None,
                    });
                }
                Permission::NotYet => drop(gpu),
            }
            if rounds < YIELDS_BEFORE_SLEEPING {
                std::thread::yield_now();
            } else {
                std::thread::sleep(SLEEP);
            }
            rounds = rounds.saturating_add(1);
            gpu = lock.lock().unwrap();
        }
        None
    }

    /// Journals the values that have come.
    pub fn collect(&self, thread: &mut Thread) {
        // Whoever holds a GPU's lock has just collected its values.
        for mut gpu in self.gpus.iter().filter_map(|(_, gpu)| gpu.try_lock().ok()) {
            gpu.collect(thread);
        }
    }

    /// The process is exiting, and aqlprofile's state is about to be destroyed.
    pub fn close(&self, thread: &mut Thread) {
        for (_, gpu) in &self.gpus {
            let mut gpu = gpu.lock().unwrap();
            gpu.collect(thread);
            gpu.close();
        }
    }
}

impl Turn<'_> {
    /// If the launch is to be counted, the enabling packet and those of its set.
    pub fn counting_packets(&mut self, thread: &Thread) -> Option<(Packet, Packets)> {
        self.gpu.packets_of(thread, self.set?)
    }

    pub fn counts(&mut self, thread: &mut Thread, submission: Submission) {
        if let Some(set) = self.set {
            self.gpu.add_counted(thread, &self.launch, set, submission);
        }
    }

    /// A kernel without a ticket cannot be waited for. If it disturbs a count, that has too many waves.
    pub fn runs_uncounted(&mut self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            self.gpu.add_uncounted(&self.launch, ticket);
        }
    }
}

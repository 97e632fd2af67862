//! ROCm's aqlprofile library, which writes the packets that program a GPU's counters. It is loaded at run time, and
//! never closed. Its interface has these functions from ROCm 6.2 on.

use super::{
    bindings::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_kernel_dispatch_packet_t, hsa_status_t},
    counting::HardwareCounter,
    topology::GpuLayout,
};
use std::{
    collections::BTreeMap,
    ffi::{CStr, CString, c_char, c_void},
    ptr::{null, null_mut},
};

// What the library is asked about a profile.
const COUNTERS_OF_BLOCK: u32 = 4;
const BLOCK_BY_NAME: u32 = 5;
const ENABLING_PACKET: u32 = 6;
const FAILURE: hsa_status_t = 0x1000;

/// A packet without its header, which runs a buffer of commands.
type Packet = hsa_kernel_dispatch_packet_t;

#[repr(C)]
struct AgentDescription {
    arch: *const c_char,
    xccs: u32,
    shader_engines: u32,
    compute_units: u32,
    arrays_per_engine: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Event {
    instance: u32,
    number: u32,
    accumulation: u32,
    block: u32,
}

#[repr(C)]
struct Profile {
    agent: u64,
    events: *const Event,
    event_count: u32,
}

#[repr(C)]
struct BlockQuery {
    name: *const c_char,
    id: u32,
    instances: u32,
}

#[repr(C)]
struct Buffer {
    address: *mut c_void,
    bytes: u32,
}

/// A profile of the library's first interface, which alone gives the enabling packet. Only its agent and its buffer of
/// commands matter for that.
#[repr(C)]
struct FirstProfile {
    agent: hsa_agent_t,
    kind: u32,
    events: *const c_void,
    event_count: u32,
    parameters: *const c_void,
    parameter_count: u32,
    output: Buffer,
    commands: Buffer,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Packets {
    pub start: Packet,
    pub stop: Packet,
    pub read: Packet,
}

type Allocate = unsafe extern "C" fn(*mut *mut c_void, u64, u32, *mut c_void) -> hsa_status_t;
type Free = unsafe extern "C" fn(*mut c_void, *mut c_void);
type CopyBytes =
    unsafe extern "C" fn(*mut c_void, *const c_void, usize, *mut c_void) -> hsa_status_t;
type TakeValue = unsafe extern "C" fn(Event, u64, u64, *mut c_void) -> hsa_status_t;

#[derive(Clone, Copy)]
pub struct Library {
    register_agent: unsafe extern "C" fn(*mut u64, *const AgentDescription) -> hsa_status_t,
    get_info: unsafe extern "C" fn(*const Profile, u32, *mut c_void) -> hsa_status_t,
    validate_event: unsafe extern "C" fn(u64, *const Event, *mut bool) -> hsa_status_t,
    create_packets: unsafe extern "C" fn(
        *mut u64,
        *mut Packets,
        Profile,
        Allocate,
        Free,
        CopyBytes,
        *mut c_void,
    ) -> hsa_status_t,
    iterate_data: unsafe extern "C" fn(u64, TakeValue, *mut c_void) -> hsa_status_t,
    get_first_info: unsafe extern "C" fn(*mut FirstProfile, u32, *mut c_void) -> hsa_status_t,
}

/// # Safety
/// `library` is open, and `Function` is a pointer with the signature of its function of this name.
unsafe fn function<Function>(library: *mut c_void, name: &CStr) -> Result<Function, String> {
    // SAFETY: the caller promises the handle and the signature.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() {
            return Err(format!(
                "it lacks {}, which came with ROCm 6.2",
                name.to_string_lossy()
            ));
        }
        Ok(std::mem::transmute_copy(&address))
    }
}

impl Library {
    pub fn open(name: &str) -> Result<Self, String> {
        let name = CString::new(name).map_err(|error| error.to_string())?;
        // SAFETY: a failed `dlopen` leaves a message, and these are the library's signatures.
        unsafe {
            let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
            if library.is_null() {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
            }
            Ok(Self {
                register_agent: function(library, c"aqlprofile_register_agent")?,
                get_info: function(library, c"aqlprofile_get_pmc_info")?,
                validate_event: function(library, c"aqlprofile_validate_pmc_event")?,
                create_packets: function(library, c"aqlprofile_pmc_create_packets")?,
                iterate_data: function(library, c"aqlprofile_pmc_iterate_data")?,
                get_first_info: function(library, c"hsa_ven_amd_aqlprofile_get_info")?,
            })
        }
    }

    /// This needs no running HSA.
    pub fn gpu(self, layout: &GpuLayout) -> Result<Gpu, String> {
        let unknown = || format!("aqlprofile does not know {}", layout.arch);
        let arch = CString::new(&*layout.arch).map_err(|_| unknown())?;
        let description = AgentDescription {
            arch: arch.as_ptr(),
            xccs: layout.xccs,
            shader_engines: layout.shader_engines,
            compute_units: layout.compute_units,
            arrays_per_engine: layout.arrays_per_engine,
        };
        let mut gpu = Gpu {
            library: self,
            handle: 0,
        };
        // SAFETY: both pointers are valid, and the library copies the description.
        let status = unsafe { (self.register_agent)(&mut gpu.handle, &description) };
        // Any architecture can be registered. Every one that the library knows has this block.
        let is_known = status == HSA_STATUS_SUCCESS && gpu.block("GRBM").is_some();
        is_known.then_some(gpu).ok_or_else(unknown)
    }
}

#[derive(Clone, Copy)]
struct Block {
    id: u32,
    instances: u32,
    /// How many events the block counts at once.
    counters: u32,
}

#[derive(Clone, Copy)]
pub struct Gpu {
    library: Library,
    handle: u64,
}

/// A set of counters that fits its GPU.
#[derive(Clone)]
pub struct CounterSet {
    gpu: Gpu,
    /// An event for each instance of each counter's block.
    events: Vec<Event>,
    /// The first of each counter's events, in the order of the counters.
    first_events: Vec<Event>,
}

/// Gives zeroed memory of so many bytes, which is never freed. The GPU can read, write and run it.
///
/// # Safety
/// That is true of every address that `allocate` returns.
pub unsafe trait GpuMemory {
    fn allocate(&self, bytes: usize) -> Option<*mut c_void>;
}

impl Gpu {
    fn profile(&self, events: &[Event]) -> Profile {
        Profile {
            agent: self.handle,
            events: events.as_ptr(),
            event_count: events.len() as u32,
        }
    }

    fn block(&self, name: &str) -> Option<Block> {
        let name = CString::new(name).ok()?;
        let mut query = BlockQuery {
            name: name.as_ptr(),
            id: 0,
            instances: 0,
        };
        let mut counters = 0u32;
        // SAFETY: each answer has the type that its question asks for.
        let ask = |events: &[Event], question, answer: *mut c_void| unsafe {
            ((self.library.get_info)(&self.profile(events), question, answer) == HSA_STATUS_SUCCESS)
                .then_some(())
        };
        ask(&[], BLOCK_BY_NAME, (&raw mut query).cast())?;
        let event = Event {
            block: query.id,
            ..Event::default()
        };
        ask(&[event], COUNTERS_OF_BLOCK, (&raw mut counters).cast())?;
        Some(Block {
            id: query.id,
            instances: query.instances,
            counters,
        })
    }

    fn is_valid(&self, event: &Event) -> bool {
        let mut is_valid = false;
        // SAFETY: both pointers are valid.
        let status = unsafe { (self.library.validate_event)(self.handle, event, &mut is_valid) };
        status == HSA_STATUS_SUCCESS && is_valid
    }

    /// The error is a message for the user.
    pub fn set_of(self, counters: &[HardwareCounter]) -> Result<CounterSet, String> {
        let mut set = CounterSet {
            gpu: self,
            events: Vec::new(),
            first_events: Vec::new(),
        };
        let mut blocks = BTreeMap::new();
        for counter in counters {
            let refused = || {
                format!(
                    "aqlprofile refuses {}, which is event {} of the block {}",
                    counter.name, counter.event, counter.block
                )
            };
            let block = self.block(&counter.block).ok_or_else(refused)?;
            let first = Event {
                instance: 0,
                number: counter.event,
                accumulation: counter.accumulation,
                block: block.id,
            };
            if !self.is_valid(&first) {
                return Err(refused());
            }
            set.first_events.push(first);
            set.events
                .extend((0..block.instances).map(|instance| Event { instance, ..first }));
            blocks.insert(&counter.block, block);
        }
        for (name, block) in blocks {
            check_fit(counters, name, block.counters)?;
        }
        Ok(set)
    }

    /// The packet that lets a queue's kernels be counted.
    ///
    /// # Safety
    /// HSA is running, and `agent` is this GPU.
    pub unsafe fn enabling_packet(
        &self,
        agent: hsa_agent_t,
        memory: &impl GpuMemory,
    ) -> Option<Packet> {
        let mut profile = FirstProfile {
            agent,
            kind: 0,
            events: null(),
            event_count: 0,
            parameters: null(),
            parameter_count: 0,
            output: Buffer {
                address: null_mut(),
                bytes: 0,
            },
            commands: Buffer {
                address: null_mut(),
                bytes: 0,
            },
        };
        let mut packet = Packet::default();
        // SAFETY: the caller promises the agent. Without a buffer the library gives its size, and with one the packet.
        let mut ask = |profile: &mut FirstProfile| unsafe {
            let status =
                (self.library.get_first_info)(profile, ENABLING_PACKET, (&raw mut packet).cast());
            (status == HSA_STATUS_SUCCESS).then_some(())
        };
        ask(&mut profile)?;
        profile.commands.address = memory.allocate(profile.commands.bytes as usize)?;
        ask(&mut profile)?;
        Some(packet)
    }
}

/// Whether a block that counts `room` events at once can take those of these counters that are its own.
pub fn check_fit(counters: &[HardwareCounter], block: &str, room: u32) -> Result<(), String> {
    let own = || counters.iter().filter(|counter| counter.block == block);
    // An accumulation needs its level in the register before it.
    let lacks_level = |counter: &HardwareCounter| {
        counter.accumulation != 0
            && !own().any(|level| level.event == counter.event && level.accumulation == 0)
    };
    let needed: u32 = own()
        .map(|counter| 1 + u32::from(lacks_level(counter)))
        .sum();
    if needed <= room {
        return Ok(());
    }
    let names: Vec<_> = own().map(|counter| &*counter.name).collect();
    Err(format!(
        "the block {block} counts {room} events at once, and {needed} are needed for {}. Split them over several passes, with a --pmc for each",
        names.join(", ")
    ))
}

/// One counter's values in all its units.
#[derive(Clone, Copy)]
pub struct UnitValues {
    pub units: u32,
    pub sum: u64,
    pub least: u64,
    pub greatest: u64,
}

/// The packets of one set, and the buffer that they fill. They count one launch at a time.
pub struct Sampler {
    set: CounterSet,
    handle: u64,
    pub packets: Packets,
}

/// Memory for packets that no GPU gets.
struct RehearsalMemory;

// SAFETY: the memory is zeroed and never freed. Only `rehearse` uses it, which gives no packet to a GPU.
unsafe impl GpuMemory for RehearsalMemory {
    fn allocate(&self, bytes: usize) -> Option<*mut c_void> {
        Some(vec![0u64; bytes.div_ceil(8)].leak().as_mut_ptr().cast())
    }
}

impl CounterSet {
    /// Makes packets and reads their values once, with no GPU. The library builds its state on first use, and destroys it
    /// at exit. An exit handler that is registered after this call runs while that state is still there.
    pub fn rehearse(&self) -> Option<()> {
        self.clone().sampler(&RehearsalMemory)?.values().map(drop)
    }

    pub fn sampler<Memory: GpuMemory>(self, memory: &Memory) -> Option<Sampler> {
        unsafe extern "C" fn allocate<Memory: GpuMemory>(
            address: *mut *mut c_void,
            bytes: u64,
            _: u32,
            memory: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: the library passes a place for the address, and the memory that `sampler` gave it.
            unsafe {
                *address = (*memory.cast::<Memory>())
                    .allocate(bytes as usize)
                    .unwrap_or(null_mut());
                if (*address).is_null() {
                    FAILURE
                } else {
                    HSA_STATUS_SUCCESS
                }
            }
        }
        /// The library frees its buffers as it is unloaded, by when HSA may be gone.
        unsafe extern "C" fn keep(_: *mut c_void, _: *mut c_void) {}
        unsafe extern "C" fn copy(
            to: *mut c_void,
            from: *const c_void,
            bytes: usize,
            _: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: the library passes two buffers of this size, and both are in the host's memory.
            unsafe { libc::memcpy(to, from, bytes) };
            HSA_STATUS_SUCCESS
        }

        let mut handle = 0;
        let mut packets = Packets::default();
        let profile = self.gpu.profile(&self.events);
        let memory = std::ptr::from_ref(memory).cast_mut().cast();
        // SAFETY: the callbacks have the library's signatures, and it allocates only within this call.
        let status = unsafe {
            (self.gpu.library.create_packets)(
                &mut handle,
                &mut packets,
                profile,
                allocate::<Memory>,
                keep,
                copy,
                memory,
            )
        };
        (status == HSA_STATUS_SUCCESS).then_some(Sampler {
            set: self,
            handle,
            packets,
        })
    }
}

impl Sampler {
    /// What the read packet last fetched, for each counter of the set. `None` if the library fails.
    pub fn values(&self) -> Option<Vec<UnitValues>> {
        type Totals = Vec<(Event, UnitValues)>;

        unsafe extern "C" fn add(
            event: Event,
            _: u64,
            value: u64,
            totals: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: `values` passes its list.
            let totals = unsafe { &mut *totals.cast::<Totals>() };
            let identity = |event: &Event| [event.block, event.number, event.accumulation];
            if let Some((_, total)) = totals
                .iter_mut()
                .find(|(first, _)| identity(first) == identity(&event))
            {
                total.units += 1;
                total.sum = total.sum.saturating_add(value);
                total.least = total.least.min(value);
                total.greatest = total.greatest.max(value);
            }
            HSA_STATUS_SUCCESS
        }

        let none = UnitValues {
            units: 0,
            sum: 0,
            least: u64::MAX,
            greatest: 0,
        };
        let mut totals: Totals = self
            .set
            .first_events
            .iter()
            .map(|event| (*event, none))
            .collect();
        // SAFETY: the handle is this sampler's, and `add` is given its list.
        let status = unsafe {
            (self.set.gpu.library.iterate_data)(self.handle, add, (&raw mut totals).cast())
        };
        (status == HSA_STATUS_SUCCESS).then(|| totals.into_iter().map(|(_, total)| total).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::{HardwareCounter, check_fit};

    #[test]
    fn an_accumulation_takes_a_second_register_unless_its_level_is_counted() {
        let counter = |name: &str, block: &str, event, accumulation| HardwareCounter {
            name: name.into(),
            block: block.into(),
            event,
            accumulation,
        };
        let mut set = vec![counter("SUM", "SQ", 5, 2), counter("OTHER", "TCC", 1, 0)];
        assert_eq!(check_fit(&set, "SQ", 2), Ok(()));
        set.push(counter("LEVEL", "SQ", 5, 0));
        assert_eq!(check_fit(&set, "SQ", 2), Ok(()));
        set[2].event = 6;
        let refusal = check_fit(&set, "SQ", 2).unwrap_err();
        assert!(
            refusal.contains("2 events at once, and 3 are needed for SUM, LEVEL"),
            "{refusal}"
        );
    }
}

//! The records. A kind's number and the meaning of its fields never change; fields may be added at the end.
//!
//! Times are nanoseconds of `CLOCK_BOOTTIME`. A `node` is an agent's number in the driver. An id of zero means none.

use super::raw::{field_or_zero, opening_records, records};
use bytemuck::{Pod, Zeroable};

#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct TextId(pub u32);

/// The site of what is done while a runtime, a device or an image starts.
pub const SITE_STARTUP: u32 = u32::MAX;
/// A number that is not known, such as a rank outside a job.
pub const UNKNOWN: u32 = u32::MAX;
/// What stands for the hash of any number of bytes that are all zero.
pub const HASH_OF_ZEROS: u64 = 0;

records! {
    /// What events refer to, and what is known of the process.
    enum Definition;

    /// `length` bytes follow. A long text is several of these with one id.
    1 => Text { id: TextId, length: u32, }
    2 => Process {
        time: u64,
        /// `time` as nanoseconds since 1970.
        wall_time: u64,
        pid: u32,
        parent_pid: u32,
        rank: u32,
        host: TextId,
        release: TextId,
        version: TextId,
        machine_id: TextId,
        /// Each argument ends with a zero byte.
        command: TextId,
    }
    /// The process is exiting normally.
    3 => Exit { time: u64, }
    4 => ThreadName { tid: u32, name: TextId, }
    /// Something that the reader of the report must know.
    5 => Note { text: TextId, unused: u32, }
    /// GPUs come in the order in which the runtime shows them.
    6 => Agent {
        node: u32,
        is_gpu: u32,
        name: TextId,
        product: TextId,
        vendor: TextId,
        uuid: TextId,
        pci_domain: u32,
        pci_location: u32,
        pci_device: u32,
        compute_units: u32,
        wave_size: u32,
        /// Lines of a name and a number, as the driver lists a node's.
        properties: TextId,
    }
    7 => Queue { id: u32, node: u32, }
    8 => CodeObject { load_base: u64, load_size: u64, load_delta: i64, node: u32, uri: TextId, }
    /// A kernel of the code object that was defined last at its address. It holds until `object` is defined again.
    9 => Kernel {
        time: u64,
        object: u64,
        name: TextId,
        kernarg_bytes: u32,
        kernarg_alignment: u32,
        lds_bytes: u32,
        scratch_bytes: u32,
        has_descriptor: u32,
        descriptor: [u32; 16],
    }
    /// An executable or a shared library, with what tells whether it has been rebuilt.
    10 => Module { file_bytes: u64, modified_ns: u64, id: u32, path: TextId, }
    /// A tick of a GPU's clock, its time, and the clock's rate.
    15 => Clock { tick: u64, time: u64, ns_per_tick: f64, node: u32, unused: u32, }
    16 => Settings {
        /// The bits of the agent's plan.
        layers: u64,
        switches: u64,
        /// Each `NAME=value` ends with a zero byte.
        environment: TextId,
        unused: u32,
    }
    /// Some GPU work was not recorded. A note or a pause says why.
    17 => Partial { unused: u64, }
    /// How many devices OpenMP had, when a target region ran on the host.
    18 => OpenMpDevices { count: u32, unused: u32, }
    /// The file name of a runtime library.
    19 => Runtime { name: TextId, unused: u32, }
    /// A GPU touched an address that it may not. `reasons` are the runtime's bits.
    20 => Fault { address: u64, node: u32, reasons: u32, }
    /// Something about the process or its node. `kind` is one of [`fact`].
    21 => Fact { kind: u32, text: TextId, }
    /// `hsaprof attach` turned recording on or off.
    22 => Window { time: u64, id: u32, is_open: u32, }
    /// The program turned recording off or on, or began with it off.
    27 => Pause { time: u64, is_paused: u32, unused: u32, }
    /// One of the periods of `--collection-period`. They follow each other from the process's start.
    28 => Period { delay_ns: u64, duration_ns: u64, repeats: u64, }
}

records! {
    /// The definitions that describe a site: a place in the program from which a construct is called.
    enum SiteDefinition;

    11 => Site {
        /// In the module's own addresses, like `region`.
        return_address: u64,
        /// The symbol that names a target region.
        region: u64,
        id: u32,
        module: u32,
        /// The compiler's string with the file, function, line and column.
        location: TextId,
        /// One of [`construct`], with its flags.
        construct: u32,
    }
    /// An item that a site maps, with its name as the compiler passed it. For a routine, only the bytes of its first call.
    12 => SiteItem {
        site: u32,
        name: TextId,
        /// In the first call.
        address: u64,
        bytes: u64,
        base: u64,
        /// From [`map_type`](super::map_type).
        map_type: u64,
        /// Its place in the construct's list, from 1. Zero in journals that lack the two fields above, and that list
        /// only the items that have names.
        position: u32,
        /// If the base is a static variable, the module that holds it and that module's load bias.
        module: u32,
        bias: u64,
    }
    /// A kernel that was launched from a site.
    13 => SiteKernel { time: u64, object: u64, site: u32, unused: u32, }
    /// Two sites that are the start and the end of one `target data` region.
    14 => SitePair { enter: u32, exit: u32, }
    /// A return address on the way to a site, in its module's own addresses. The nearest comes first.
    23 => SiteCaller { address: u64, site: u32, module: u32, }
    /// An address in the function of a library that a site calls.
    24 => SiteCallee { address: u64, site: u32, module: u32, }
    /// The Kokkos kernel that a site serves.
    25 => SiteName { site: u32, name: TextId, }
    /// The kernel that a site launches, perhaps from another thread.
    26 => SiteSymbol { site: u32, name: TextId, }
}

records! {
    /// What says whose events a stream holds.
    enum StreamChange;

    /// The stream's later events are this thread's.
    32 => Thread { time: u64, tid: u32, unused: u32, }
}

records! {
    /// A record that ends the event with its `id`, or adds to it. Each starts with its time.
    enum Closer;

    /// Ends a range.
    35 => End [Id] {
        time: u64,
        id: u64,
        /// For a construct, its nanoseconds of start-up. For an allocation, the address. For a submit, the teams.
        value: u64,
        /// A construct's OpenMP device, or the number of a collective's ranks.
        device: i32,
        /// From [`end`].
        flags: u32,
    }
    /// How much longer a `nowait` construct held helper threads, after its end.
    36 => Held { time: u64, id: u64, ns: u64, }
    /// All that will be known of an operation's times. It had finished by `time`, unless it is untimed.
    39 => Done [Stamps] {
        time: u64,
        id: u64,
        start: u64,
        end: u64,
        /// The node whose ticks these are, or one of [`clock`].
        clock: u32,
        unused: u32,
    }
    /// The hash of what the data operation `id` copied. It follows an end that continues.
    43 => Contents { time: u64, id: u64, hash: u64, }
    /// An item of the construct whose kernel `id` is counted. A pointer has no bytes.
    51 => CountedItem { time: u64, id: u64, address: u64, bytes: u64, }
    /// A hardware counter of the kernel `id`, over all its units. `counter` is an index into the set.
    52 => CounterValue { time: u64, id: u64, sum: u64, least: u64, greatest: u64, counter: u32, units: u32, }
    /// The kernel `id` was counted with the set of this index. If no values came before this, they were discarded.
    53 => CountersEnd { time: u64, id: u64, set: u32, unused: u32, }
}

opening_records! {
    /// The first record of an event. Each starts with its time. Ranges and GPU operations share one series of ids, and
    /// `parent` is the range that the thread was in.
    enum Opening;

    /// Begins a range.
    33 => Begin [Parent] {
        time: u64,
        id: u64,
        parent: u64,
        site: u32,
        /// One of [`range`].
        kind: u32,
        /// Of a target region's loop, or zero.
        trip_count: u64,
    }
    awaits closer if |_| true;
    /// Begins the range of an OpenMP data operation.
    34 => DataOp [Parent] {
        time: u64,
        id: u64,
        parent: u64,
        source: u64,
        destination: u64,
        bytes: u64,
        site: u32,
        variable: TextId,
        source_device: i32,
        destination_device: i32,
        /// OMPT's number for the kind of operation.
        operation: u32,
        /// One of [`role`].
        role: u32,
    }
    awaits closer if |_| true;
    /// A kernel was submitted, perhaps by another thread than the stream's.
    37 => Dispatch [Parent] {
        time: u64,
        id: u64,
        parent: u64,
        object: u64,
        site: u32,
        tid: u32,
        queue: u32,
        lds_bytes: u32,
        scratch_bytes: u32,
        grid: [u32; 3],
        workgroup: [u16; 3],
        /// Whether a [`CountersEnd`] closes the event as well as a [`Done`], in either order.
        is_counted: u16,
    }
    awaits closer if |_| true;
    /// A copy or a fill was submitted.
    38 => Transfer [Parent] {
        time: u64,
        id: u64,
        parent: u64,
        source: u64,
        destination: u64,
        bytes: u64,
        site: u32,
        variable: TextId,
        /// [`UNKNOWN`] for a fill.
        source_node: u32,
        destination_node: u32,
        role: u32,
        /// Where there is no data operation, the position of the construct's item that is copied. Else zero.
        item: u32,
    }
    awaits closer if |_| true;
    /// An allocation or a free in HSA.
    40 => Memory {
        time: u64,
        end: u64,
        id: u64,
        parent: u64,
        /// For virtual memory, the handle.
        address: u64,
        bytes: u64,
        site: u32,
        node: u32,
        /// From [`memory`].
        flags: u32,
        variable: TextId,
        queue: u32,
        /// ROCr's flags for a scratch event.
        scratch_flags: u32,
    }
    /// An OMPT callback other than those of constructs: an instant, or the beginning of a range. A text follows.
    41 => Ompt {
        time: u64,
        id: u64,
        parent: u64,
        /// What these values and `kind` mean depends on the callback. For a parallel region, its implicit tasks and
        /// a lock, the upper half of the second value is a site.
        values: [u64; 2],
        /// OMPT's number for the callback.
        callback: u32,
        kind: u32,
        is_range: u32,
        length: u32,
    }
    awaits closer if |callback| callback.is_range != 0;
    /// A ROCTx mark, or the beginning of a range. Its message follows.
    42 => Marker {
        time: u64,
        id: u64,
        parent: u64,
        /// One of [`marker`].
        kind: u32,
        length: u32,
    }
    awaits closer if |record| ![marker::MARK, marker::PAUSE, marker::RESUME].contains(&record.kind);
    /// The program was given the device address of what is mapped from this host address.
    44 => AddressTaken {
        time: u64,
        id: u64,
        parent: u64,
        address: u64,
        site: u32,
        /// A construct that returns any address has this record for each of its items, with the item's position. The
        /// reader keeps those that are a part of what was returned. Zero for a routine.
        position: u32,
    }
    /// A construct names this host memory, which is not copied.
    45 => HostItem {
        time: u64,
        id: u64,
        parent: u64,
        address: u64,
        bytes: u64,
        site: u32,
        variable: TextId,
        /// If no kernel was given these pages before, the site that allocated them.
        allocation: u32,
        /// The item's place in the construct's list, or zero.
        position: u32,
    }
    /// The driver served a GPU's page fault, or moved pages between two nodes.
    46 => Paging {
        time: u64,
        end: u64,
        id: u64,
        address: u64,
        bytes: u64,
        from: u32,
        to: u32,
        /// One of [`paging`].
        kind: u32,
        unused: u32,
    }
    /// A thread was found at this site, and had used `ns` of CPU time since its last sample. `kind` is one of [`sample`].
    47 => Sample { time: u64, id: u64, ns: u64, site: u32, kind: u32, }
    /// The [`MapItem`]s that follow are those of the thread's calls at this site, until its next list for the site.
    48 => MapList { time: u64, site: u32, unused: u32, }
    /// An item of a construct, as the compiler passed it. Scalars that are passed by value are left out.
    49 => MapItem {
        time: u64,
        base: u64,
        address: u64,
        bytes: u64,
        /// From [`map_type`](super::map_type).
        map_type: u64,
        site: u32,
        /// Its place in the construct's list, from 1. Zero for a part that a `declare mapper` function added.
        position: u32,
        name: TextId,
        has_mapper: u32,
    }
    /// The dispatch `id`, which follows, is of a kernel with which HIP copies. The nodes own its first two arguments.
    54 => CopyingKernel { time: u64, id: u64, arguments: [u64; 6], source_node: u32, destination_node: u32, }

    /// What a GPU's sensors said. A value that they did not give is all ones.
    50 => Reading {
        time: u64,
        id: u64,
        /// A counter of 2^-16 joules.
        energy: u64,
        /// Any bit is a reason for which the GPU was throttled.
        throttle_status: u64,
        node: u32,
        milliwatts: u32,
        hotspot_celsius: u32,
        memory_celsius: u32,
        compute_mhz: u32,
        memory_mhz: u32,
        /// How often the firmware has looked for throttling, and how often it found each of five reasons.
        throttle_checks: u32,
        throttled_checks: [u32; 5],
    }
}

impl End {
    /// An end with nothing to tell but its time. The writer fills in the id.
    #[inline]
    pub fn at(time: u64) -> Self {
        Self {
            time,
            ..Self::default()
        }
    }

    /// The end of a range whose own end never came.
    pub fn forced_at(time: u64) -> Self {
        Self {
            device: -1,
            flags: end::FORCED,
            ..Self::at(time)
        }
    }
}

impl Closer {
    /// The id of the event that it belongs to.
    #[inline]
    pub fn id(&self) -> u64 {
        match self {
            Self::End(end) => end.id,
            Self::Held(held) => held.id,
            Self::Done(done) => done.id,
            Self::Contents(contents) => contents.id,
            Self::CountedItem(item) => item.id,
            Self::CounterValue(value) => value.id,
            Self::CountersEnd(ending) => ending.id,
        }
    }

    /// Whether this is one of the records that its event awaits.
    #[inline]
    pub fn is_last(&self) -> bool {
        match self {
            Self::End(ending) => ending.flags & end::CONTINUES == 0,
            Self::CountedItem(_) | Self::CounterValue(_) => false,
            _ => true,
        }
    }
}

impl Opening {
    /// How many closers that are [`Closer::is_last`] the event awaits.
    #[inline(always)]
    pub fn awaited_closers(&self) -> u8 {
        match self {
            Self::Dispatch(dispatch) if dispatch.is_counted != 0 => 2,
            _ => self.awaits_closer().into(),
        }
    }
}

pub mod sample {
    pub const WORKING: u32 = 1;
    /// The thread spun in a runtime or in MPI.
    pub const WAITING: u32 = 2;
}

pub mod paging {
    pub const FAULT: u32 = 1;
    pub const MIGRATION: u32 = 2;
}

pub mod fact {
    /// The number of ranks.
    pub const JOB_SIZE: u32 = 1;
    /// The cores that the process may use, as in `0-3,8`.
    pub const CORES: u32 = 2;
    /// The cores that are attached to each GPU, a line for each GPU.
    pub const NEAR_CORES: u32 = 3;
    /// How many GPUs the process could use, before `ROCR_VISIBLE_DEVICES`.
    pub const USABLE_GPUS: u32 = 4;
    /// The only GPUs that are recorded.
    pub const DEVICES: u32 = 5;
    /// `copy`, `zero-copy` or `unified`. The last one holds.
    pub const MEMORY_MODE: u32 = 6;
    /// `on` or `off`.
    pub const XNACK: u32 = 7;
    /// `always`, `madvise` or `never`.
    pub const HUGE_PAGES: u32 = 8;
    /// The CPU time between a thread's samples.
    pub const SAMPLING_NS: u32 = 9;
    /// The program has explicit tasks, which are not recorded.
    pub const UNTRACED_TASKS: u32 = 10;
    /// The program wrote packets to a GPU queue that was not intercepted.
    pub const UNSEEN_PACKETS: u32 = 11;
    /// How many functions ROCr's tables have beyond those that the agent knows.
    pub const UNKNOWN_HSA_FUNCTIONS: u32 = 12;
    /// ROCr's tables have a layout that the agent does not know, so nothing was hooked.
    pub const UNKNOWN_HSA_LAYOUT: u32 = 13;
    /// The nanoseconds that the agent was measured to take for each event of a construct.
    pub const OWN_NS: u32 = 14;
    /// The plan for hardware counters, as JSON.
    pub const COUNTING: u32 = 15;
    /// The name or glob of the only marker ranges that are recorded.
    pub const RECORDED_RANGE: u32 = 16;
    /// The name of a range that was not one of those.
    pub const OTHER_RANGE: u32 = 17;
    /// The name or glob of the marker ranges that are the steps.
    pub const STEP_RANGE: u32 = 18;
}

pub mod marker {
    pub const MARK: u32 = 1;
    pub const THREAD_RANGE: u32 = 2;
    pub const PROCESS_RANGE: u32 = 3;
    pub const PAUSE: u32 = 4;
    pub const RESUME: u32 = 5;
    pub const KOKKOS_FOR: u32 = 6;
    pub const KOKKOS_REDUCE: u32 = 7;
    pub const KOKKOS_SCAN: u32 = 8;
    pub const KOKKOS_COPY: u32 = 9;
    pub const KOKKOS_REGION: u32 = 10;
}

pub mod construct {
    pub const TARGET: u32 = 1;
    pub const ENTER_DATA: u32 = 2;
    pub const EXIT_DATA: u32 = 3;
    pub const UPDATE: u32 = 4;
    // OpenMP's routines.
    pub const ALLOC: u32 = 5;
    pub const FREE: u32 = 6;
    pub const MEMCPY: u32 = 7;
    pub const MEMCPY_ASYNC: u32 = 8;
    pub const MEMCPY_RECT: u32 = 9;
    pub const MEMCPY_RECT_ASYNC: u32 = 10;
    pub const MEMSET: u32 = 11;
    pub const MEMSET_ASYNC: u32 = 12;
    pub const ASSOCIATE: u32 = 13;
    pub const DISASSOCIATE: u32 = 14;
    /// A call of a library that gives a GPU work.
    pub const LIBRARY: u32 = 15;
    /// Any other call, as of MPI or an allocator.
    pub const CALL: u32 = 16;
    /// Where a sample fell. Its return address is one past that.
    pub const CODE: u32 = 17;
    pub const PARALLEL: u32 = 18;
    /// OpenACC's `wait`.
    pub const WAIT: u32 = 19;
    pub const KIND_MASK: u32 = 0xff;
    pub const TEAMS: u32 = 1 << 8;
    pub const NOWAIT: u32 = 1 << 9;
    /// The construct is OpenACC's counterpart of its kind.
    pub const OPENACC: u32 = 1 << 10;
    /// The construct is libgomp's, so its region is the address of its host version.
    pub const GCC: u32 = 1 << 11;
}

pub mod range {
    pub const CONSTRUCT: u32 = 1;
    pub const SUBMIT: u32 = 2;
    pub const START_RUNTIME: u32 = 3;
    pub const START_QUEUE: u32 = 4;
    pub const START_IMAGE: u32 = 5;
    /// The agent hashes data.
    pub const CHECK: u32 = 6;
    /// A call of MPI has this plus its function's number.
    pub const FIRST_MPI_FUNCTION: u32 = 1 << 12;
    /// A call of the HSA API has this plus its function's number.
    pub const FIRST_HSA_FUNCTION: u32 = 1 << 16;
    /// A call of HIP or RCCL has this plus its function's number.
    pub const FIRST_HIP_FUNCTION: u32 = 1 << 20;
}

pub mod end {
    /// The runtime never ended the range, so the agent did.
    pub const FORCED: u32 = 1;
    /// What began as a construct was spent starting a device or loading an image. The construct begins anew.
    pub const WAS_STARTUP: u32 = 2;
    /// The target region is about to run on the host.
    pub const ON_HOST: u32 = 4;
    /// A [`Held`](super::Held) or a [`Contents`](super::Contents) follows.
    pub const CONTINUES: u32 = 8;
    /// OMPT announced the construct.
    pub const ANNOUNCED: u32 = 16;
    /// The value of a call of HIP or RCCL is its bytes.
    pub const HAS_BYTES: u32 = 32;
}

pub mod role {
    pub const UNKNOWN: u32 = 0;
    pub const VARIABLE: u32 = 1;
    pub const ATTACHMENT: u32 = 2;
    pub const DESCRIPTOR: u32 = 3;
    pub const RUNTIME: u32 = 4;
    /// The reader works out the role and the variable, from the construct's [`MapList`](super::MapList).
    pub const BY_ITEMS: u32 = 5;
    /// The construct's items could not be read.
    pub const UNRECOGNIZED: u32 = 6;
}

pub mod clock {
    pub const HOST: u32 = u32::MAX;
    pub const UNTIMED: u32 = u32::MAX - 1;
}

pub mod memory {
    pub const FREE: u32 = 1;
    pub const VIRTUAL: u32 = 2;
    pub const SCRATCH: u32 = 4;
    /// Scratch is taken back while its queue runs.
    pub const RECLAIM: u32 = 8;
}

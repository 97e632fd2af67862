//! The runtime's agents, CPUs and GPUs, and their memory pools.

use super::clocks::AgentClock;
use crate::{
    agent::{
        core::session::Session,
        interpose::hsa_tables::{Attributes, next, push_handle},
    },
    journal::{
        record::{self, UNKNOWN, fact},
        writer::Journal,
    },
    sys::{
        bindings::{self as hsa, hsa_agent_t, hsa_amd_memory_pool_t, hsa_isa_t},
        topology::{self, GpuLayout, PciAddress},
    },
};
use std::{ops::RangeInclusive, sync::atomic::AtomicBool};

/// The most bytes of an agent's name, product, vendor or UUID.
const NAME_BYTES: u32 = 64;

pub struct Device {
    pub agent: hsa_agent_t,
    pub node: u32,
    pub is_gpu: bool,
    /// False for a GPU that `--devices` leaves out.
    pub is_recorded: bool,
    /// Whether the program has made a queue on the GPU.
    pub has_queue: AtomicBool,
    pub pci: PciAddress,
    pub has_xnack: bool,
    pub is_apu: bool,
    /// What the driver calls its `gpu_id`.
    pub driver_id: u32,
    pub layout: Option<GpuLayout>,
    /// The cores that are attached to a GPU, as in `0-3,8`.
    near_cores: String,
    /// In packets.
    pub queue_sizes: RangeInclusive<u32>,
    pub clock: AgentClock,
    pools: Vec<hsa_amd_memory_pool_t>,
}

/// Whether a GPU shares its memory with the CPU.
///
/// # Safety
/// The runtime has listed the agent.
unsafe fn is_apu(agent: &Attributes<hsa_agent_t>) -> bool {
    /// `HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES`, from ROCr 6.1.
    const MEMORY_PROPERTIES: u32 = 0xA114;
    /// The runtime's constant for this is 1, which it uses as the bit's position.
    const AGENT_IS_APU: u8 = 1 << 1;
    const MI300A_CHIP_IDS: [u32; 2] = [0x74A0, 0x74B4];

    // SAFETY: these are the attributes' types.
    unsafe {
        let properties: [u8; 8] = agent.value(MEMORY_PROPERTIES);
        let chip_id: u32 = agent.value(hsa::HSA_AMD_AGENT_INFO_CHIP_ID);
        properties[0] & AGENT_IS_APU != 0 || MI300A_CHIP_IDS.contains(&chip_id)
    }
}

/// The family as /proc/cpuinfo has it.
fn cpu_family() -> u32 {
    #[allow(unused_unsafe, reason = "older compilers have this as unsafe")]
    // SAFETY: every x86-64 CPU has this leaf.
    let signature = unsafe { std::arch::x86_64::__cpuid(1) }.eax;
    match signature >> 8 & 0xf {
        0xf => 0xf + (signature >> 20 & 0xff),
        family => family,
    }
}

/// The largest workgroup and grid, as lines like those of the driver's properties.
///
/// # Safety
/// The runtime has listed the agent.
unsafe fn launch_limits(agent: &Attributes<hsa_agent_t>) -> String {
    // SAFETY: these are the attributes' types.
    unsafe {
        let workgroup_size: u32 = agent.value(hsa::HSA_AGENT_INFO_WORKGROUP_MAX_SIZE);
        let [workgroup_x, workgroup_y, workgroup_z]: [u16; 3] =
            agent.value(hsa::HSA_AGENT_INFO_WORKGROUP_MAX_DIM);
        let grid_size: u32 = agent.value(hsa::HSA_AGENT_INFO_GRID_MAX_SIZE);
        let [grid_x, grid_y, grid_z]: [u32; 3] = agent.value(hsa::HSA_AGENT_INFO_GRID_MAX_DIM);
        format!(
            "workgroup_max_size {workgroup_size}\n\
             workgroup_max_dim_x {workgroup_x}\n\
             workgroup_max_dim_y {workgroup_y}\n\
             workgroup_max_dim_z {workgroup_z}\n\
             grid_max_size {grid_size}\n\
             grid_max_dim_x {grid_x}\n\
             grid_max_dim_y {grid_y}\n\
             grid_max_dim_z {grid_z}\n"
        )
    }
}

/// The name of an agent's first instruction set, with its features, such as `amdgcn-amd-amdhsa--gfx90a:xnack+`.
///
/// # Safety
/// The runtime has listed the agent.
unsafe fn instruction_set(agent: hsa_agent_t) -> Option<String> {
    let mut isas = Vec::<hsa_isa_t>::new();
    // SAFETY: `push_handle` is given its list, and the name is asked for with the length that the runtime gave.
    let name = unsafe {
        next!(hsa_agent_iterate_isas_fn)(agent, Some(push_handle), (&raw mut isas).cast());
        let isa = Attributes::new(next!(hsa_isa_get_info_alt_fn), *isas.first()?);
        isa.text(
            hsa::HSA_ISA_INFO_NAME,
            isa.value(hsa::HSA_ISA_INFO_NAME_LENGTH),
        )
    };
    Some(String::from_utf8_lossy(&name).into())
}

impl Device {
    /// Asks the runtime and the driver about an agent, and journals what they say.
    ///
    /// # Safety
    /// The runtime has listed `agent`.
    unsafe fn describe(agent: hsa_agent_t, journal: &Journal) -> Self {
        // SAFETY: the agent is the runtime's. `number` and `text` are asked only for attributes of their types, and
        // `push_handle` is given its list.
        unsafe {
            let attributes = Attributes::new(next!(hsa_agent_get_info_fn), agent);
            let number = |attribute| attributes.value::<u32>(attribute);
            let text = |attribute| journal.define_text(&attributes.text(attribute, NAME_BYTES));

            let node = number(hsa::HSA_AMD_AGENT_INFO_DRIVER_NODE_ID);
            let is_gpu = number(hsa::HSA_AGENT_INFO_DEVICE) == hsa::HSA_DEVICE_TYPE_GPU;
            let pci = PciAddress {
                domain: number(hsa::HSA_AMD_AGENT_INFO_DOMAIN),
                location: number(hsa::HSA_AMD_AGENT_INFO_BDFID),
            };
            let gpu_address = is_gpu.then_some(pci);
            let mut properties = topology::properties(node, gpu_address).unwrap_or_default()
                + &launch_limits(&attributes);
            if !is_gpu {
                properties += &format!("\nfamily_id {}\n", cpu_family());
            }
            journal.define(&record::Agent {
                node,
                is_gpu: is_gpu.into(),
                name: text(hsa::HSA_AGENT_INFO_NAME),
                product: text(hsa::HSA_AMD_AGENT_INFO_PRODUCT_NAME),
                vendor: text(hsa::HSA_AGENT_INFO_VENDOR_NAME),
                uuid: text(hsa::HSA_AMD_AGENT_INFO_UUID),
                pci_domain: pci.domain,
                pci_location: pci.location,
                pci_device: number(hsa::HSA_AMD_AGENT_INFO_CHIP_ID),
                compute_units: number(hsa::HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
                wave_size: number(hsa::HSA_AGENT_INFO_WAVEFRONT_SIZE),
                properties: journal.define_text(properties.as_bytes()),
            });

            let mut pools = Vec::new();
            next!(hsa_amd_agent_iterate_memory_pools_fn)(
                agent,
                Some(push_handle),
                (&raw mut pools).cast(),
            );
            Self {
                agent,
                node,
                is_gpu,
                is_recorded: true,
                has_queue: AtomicBool::new(false),
                pci,
                has_xnack: instruction_set(agent).is_some_and(|name| name.contains("xnack+")),
                is_apu: is_gpu && is_apu(&attributes),
                driver_id: topology::property(&properties, "gpu_id").unwrap_or(0),
                layout: GpuLayout::of(&properties),
                near_cores: gpu_address.map(PciAddress::near_cores).unwrap_or_default(),
                queue_sizes: number(hsa::HSA_AGENT_INFO_QUEUE_MIN_SIZE)
                    ..=number(hsa::HSA_AGENT_INFO_QUEUE_MAX_SIZE),
                clock: AgentClock::new(agent, node),
                pools,
            }
        }
    }

    #[cfg(test)]
    pub fn gpu_for_test(node: u32) -> Self {
        Self {
            agent: hsa_agent_t::default(),
            node,
            is_gpu: true,
            is_recorded: true,
            has_queue: AtomicBool::new(false),
            pci: PciAddress::default(),
            has_xnack: false,
            is_apu: false,
            driver_id: 0,
            layout: None,
            near_cores: String::new(),
            queue_sizes: 64..=64,
            clock: AgentClock::calibrated(node),
            pools: Vec::new(),
        }
    }
}

/// In the runtime's order, which has the CPUs first.
pub struct Devices(Vec<Device>);

impl Devices {
    pub fn discover(session: &Session) -> Self {
        let mut agents = Vec::new();
        // SAFETY: `push_handle` is given its list, and each agent in that is the runtime's.
        let mut devices: Vec<_> = unsafe {
            next!(hsa_iterate_agents_fn)(Some(push_handle), (&raw mut agents).cast());
            agents
                .into_iter()
                .map(|agent| Device::describe(agent, &session.journal))
                .collect()
        };
        for (number, gpu) in (0..).zip(devices.iter_mut().filter(|device| device.is_gpu)) {
            gpu.is_recorded = session.plan.records_device(number);
        }
        let devices = Self(devices);

        let near_cores: String = devices
            .gpus()
            .map(|gpu| format!("{}\n", gpu.near_cores))
            .collect();
        session.define_fact(fact::NEAR_CORES, &near_cores);
        if let Some(gpu) = devices.gpus().next() {
            session.define_fact(fact::XNACK, if gpu.has_xnack { "on" } else { "off" });
        }
        session.define_fact(fact::USABLE_GPUS, &topology::usable_gpu_count().to_string());
        devices
    }

    #[inline]
    pub fn all(&self) -> impl Iterator<Item = &Device> {
        self.0.iter()
    }

    #[inline]
    pub fn gpus(&self) -> impl Iterator<Item = &Device> {
        self.all().filter(|device| device.is_gpu)
    }

    /// Whether work that involves these nodes is recorded: it is on a chosen GPU, or on no GPU.
    #[inline]
    pub fn records_work_on(&self, nodes: &[u32]) -> bool {
        let mut gpus = self
            .gpus()
            .filter(|gpu| nodes.contains(&gpu.node))
            .peekable();
        gpus.peek().is_none() || gpus.any(|gpu| gpu.is_recorded)
    }

    #[inline]
    pub fn get(&self, agent: hsa_agent_t) -> Option<&Device> {
        self.all()
            .find(|device| device.agent.handle == agent.handle)
    }

    /// [`UNKNOWN`] for an agent that the runtime has not listed.
    pub fn node_of_agent(&self, agent: hsa_agent_t) -> u32 {
        self.get(agent).map_or(UNKNOWN, |device| device.node)
    }

    /// The owner of memory that no agent claims.
    pub fn host_node(&self) -> u32 {
        self.0.first().map_or(0, |cpu| cpu.node)
    }

    /// The pool of host memory that holds kernels' arguments. The host and the GPUs see each other's writes to it.
    pub fn kernarg_pool(&self) -> Option<hsa_amd_memory_pool_t> {
        let holds_arguments = |pool: &hsa_amd_memory_pool_t| {
            // SAFETY: the runtime has listed the pool, and the flags are 32 bits.
            let flags: u32 = unsafe {
                Attributes::new(next!(hsa_amd_memory_pool_get_info_fn), *pool)
                    .value(hsa::HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)
            };
            flags & hsa::HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT != 0
        };
        let cpus = self.all().filter(|device| !device.is_gpu);
        cpus.flat_map(|cpu| &cpu.pools)
            .copied()
            .find(holds_arguments)
    }

    /// A region and a pool are the same object in the runtime, with one handle.
    pub fn node_of_pool(&self, pool: u64) -> u32 {
        let has_pool = |device: &&Device| device.pools.iter().any(|known| known.handle == pool);
        self.all()
            .find(has_pool)
            .map_or(self.host_node(), |device| device.node)
    }
}

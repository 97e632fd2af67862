//! The runtime's agents, CPUs and GPUs, and their memory pools.

use super::{
    clocks::Clock,
    table::{answer, collect, next, text_answer},
};
use crate::{
    agent::session::Session,
    journal::{
        record::{self, fact},
        writer::Journal,
    },
    sys::bindings::*,
};
use std::fs;

pub struct Device {
    pub agent: hsa_agent_t,
    pub node: u32,
    pub is_gpu: bool,
    /// False for a GPU that `--devices` leaves out.
    pub is_recorded: bool,
    pub has_xnack: bool,
    pub is_apu: bool,
    /// What the driver calls its `gpu_id`.
    pub driver_id: u32,
    /// Those that are attached to it, as the kernel lists them.
    near_cores: String,
    pub queue_sizes: std::ops::RangeInclusive<u32>,
    pub clock: Clock,
    pools: Vec<hsa_amd_memory_pool_t>,
}

fn folder(node: u32) -> String {
    format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}")
}

/// The properties of a GPU that cgroups hide cannot be read. Without cgroups, only Slurm knows what is the job's.
fn usable_gpus() -> usize {
    let is_gpu = |listed: &String| {
        listed.lines().any(|line| {
            line.strip_prefix("simd_count ")
                .is_some_and(|count| count != "0")
        })
    };
    let nodes = (0..).take_while(|&node| fs::read_dir(folder(node)).is_ok());
    let readable = nodes
        .filter_map(|node| fs::read_to_string(folder(node) + "/properties").ok())
        .filter(is_gpu)
        .count();
    readable.min(
        std::env::var("SLURM_GPUS_ON_NODE")
            .ok()
            .and_then(|count| count.parse().ok())
            .unwrap_or(usize::MAX),
    )
}

/// The partitions of one GPU differ in the function's bits of their location, and are one PCI device.
fn near_cores(domain: u32, location: u32) -> String {
    let path = format!(
        "/sys/bus/pci/devices/{domain:04x}:{:02x}:{:02x}.0/local_cpulist",
        location >> 8 & 0xff,
        location >> 3 & 0x1f
    );
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// What the driver lists for a node. The runtime's number leaves out the nodes that cgroups hide, so the driver's is the
/// first from there on that has the `wanted` properties.
fn driver_properties(node: u32, wanted: &[(&str, u32)]) -> Option<String> {
    (node..)
        .take_while(|&node| fs::read_dir(folder(node)).is_ok())
        .find_map(|node| {
            let read = |file: &str| fs::read_to_string(format!("{}/{file}", folder(node))).ok();
            let listed = read("properties")?;
            let is_it = wanted
                .iter()
                .all(|(name, value)| listed.lines().any(|line| line == format!("{name} {value}")));
            is_it.then(|| {
                format!(
                    "{listed}node_id {node}\ngpu_id {}\n",
                    read("gpu_id").unwrap_or_default().trim()
                )
            })
        })
}

/// Whether the GPU shares its memory with the CPU.
fn is_apu(agent: hsa_agent_t, chip_id: u32) -> bool {
    /// `HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES`, from ROCr 6.1.
    const MEMORY_PROPERTIES: u32 = 0xA114;
    /// The runtime's constant for this is 1, which it uses as the bit's position.
    const AGENT_IS_APU: u8 = 1 << 1;
    const MI300A_CHIP_IDS: [u32; 2] = [0x74A0, 0x74B4];

    let mut properties = [0u8; 8];
    // SAFETY: the attribute has 8 bytes.
    let status = unsafe {
        next!(hsa_agent_get_info_fn)(agent, MEMORY_PROPERTIES, properties.as_mut_ptr().cast())
    };
    (status == HSA_STATUS_SUCCESS && properties[0] & AGENT_IS_APU != 0)
        || MI300A_CHIP_IDS.contains(&chip_id)
}

impl Device {
    fn describe(agent: hsa_agent_t, journal: &Journal) -> Self {
        let ask = |attribute: u32| {
            // SAFETY: each attribute is asked for with room for its type: 64 characters, three sizes, or a `u32`.
            move |answer| unsafe { next!(hsa_agent_get_info_fn)(agent, attribute, answer) }
        };
        let number = |attribute| answer::<u32>(ask(attribute));
        let text = |attribute| journal.define_text(&text_answer(64, ask(attribute)));
        let node = number(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID);
        let is_gpu = number(HSA_AGENT_INFO_DEVICE) == HSA_DEVICE_TYPE_GPU;
        let ([x, y, z], grid) = (
            answer::<[u16; 3]>(ask(HSA_AGENT_INFO_WORKGROUP_MAX_DIM)),
            answer::<[u32; 3]>(ask(HSA_AGENT_INFO_GRID_MAX_DIM)),
        );
        let limits = format!(
            "workgroup_max_size {}\nworkgroup_max_dim_x {x}\nworkgroup_max_dim_y {y}\nworkgroup_max_dim_z {z}\n\
             grid_max_size {}\ngrid_max_dim_x {}\ngrid_max_dim_y {}\ngrid_max_dim_z {}\n",
            number(HSA_AGENT_INFO_WORKGROUP_MAX_SIZE),
            number(HSA_AGENT_INFO_GRID_MAX_SIZE),
            grid[0],
            grid[1],
            grid[2]
        );
        let pci = [
            ("domain", number(HSA_AMD_AGENT_INFO_DOMAIN)),
            ("location_id", number(HSA_AMD_AGENT_INFO_BDFID)),
        ];
        let properties =
            driver_properties(node, if is_gpu { &pci } else { &[] }).unwrap_or_default() + &limits;
        journal.define(&record::Agent {
            node,
            is_gpu: is_gpu.into(),
            name: text(HSA_AGENT_INFO_NAME),
            product: text(HSA_AMD_AGENT_INFO_PRODUCT_NAME),
            vendor: text(HSA_AGENT_INFO_VENDOR_NAME),
            uuid: text(HSA_AMD_AGENT_INFO_UUID),
            pci_domain: pci[0].1,
            pci_location: pci[1].1,
            pci_device: number(HSA_AMD_AGENT_INFO_CHIP_ID),
            compute_units: number(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
            wave_size: number(HSA_AGENT_INFO_WAVEFRONT_SIZE),
            properties: journal.define_text(properties.as_bytes()),
        });
        let mut pools = Vec::new();
        // SAFETY: `collect` is given its list.
        unsafe {
            next!(hsa_amd_agent_iterate_memory_pools_fn)(
                agent,
                Some(collect),
                (&raw mut pools).cast(),
            )
        };
        let queue_sizes =
            number(HSA_AGENT_INFO_QUEUE_MIN_SIZE)..=number(HSA_AGENT_INFO_QUEUE_MAX_SIZE);
        let near_cores = if is_gpu {
            near_cores(pci[0].1, pci[1].1)
        } else {
            String::new()
        };
        let mut isas = Vec::<hsa_isa_t>::new();
        // SAFETY: `collect` is given its list, and a name is asked for with the length that the runtime gave.
        let isa = unsafe {
            next!(hsa_agent_iterate_isas_fn)(agent, Some(collect), (&raw mut isas).cast());
            let ask = |isa, attribute| {
                move |answer| next!(hsa_isa_get_info_alt_fn)(isa, attribute, answer)
            };
            isas.first().map(|isa| {
                text_answer(
                    answer(ask(*isa, HSA_ISA_INFO_NAME_LENGTH)),
                    ask(*isa, HSA_ISA_INFO_NAME),
                )
            })
        };
        let isa = String::from_utf8_lossy(isa.as_deref().unwrap_or_default());
        let is_apu = is_gpu && is_apu(agent, number(HSA_AMD_AGENT_INFO_CHIP_ID));
        let driver_id = properties
            .lines()
            .find_map(|line| line.strip_prefix("gpu_id ")?.parse().ok())
            .unwrap_or(0);
        Self {
            agent,
            node,
            is_gpu,
            is_recorded: true,
            has_xnack: isa.contains("xnack+"),
            is_apu,
            driver_id,
            near_cores,
            queue_sizes,
            clock: Clock::default(),
            pools,
        }
    }
}

pub struct Devices(pub Vec<Device>);

impl Devices {
    pub fn discover(session: &Session) -> Self {
        let mut agents = Vec::new();
        // SAFETY: `collect` is given its list.
        unsafe { next!(hsa_iterate_agents_fn)(Some(collect), (&raw mut agents).cast()) };
        let mut devices: Vec<_> = agents
            .into_iter()
            .map(|agent| Device::describe(agent, &session.journal))
            .collect();
        let mut near = String::new();
        for (number, gpu) in (0..).zip(devices.iter_mut().filter(|device| device.is_gpu)) {
            gpu.is_recorded = session.gate.plan.records_device(number);
            near += &format!("{}\n", gpu.near_cores);
        }
        session.define_fact(fact::NEAR_CORES, &near);
        if let Some(gpu) = devices.iter().find(|device| device.is_gpu) {
            session.define_fact(fact::XNACK, if gpu.has_xnack { "on" } else { "off" });
        }
        session.define_fact(fact::USABLE_GPUS, &usable_gpus().to_string());
        Self(devices)
    }

    /// Whether work that involves these nodes is recorded: it is on a chosen GPU, or on none.
    #[inline]
    pub fn record_any(&self, nodes: &[u32]) -> bool {
        let mut gpus = self
            .0
            .iter()
            .filter(|device| device.is_gpu && nodes.contains(&device.node))
            .peekable();
        gpus.peek().is_none() || gpus.any(|gpu| gpu.is_recorded)
    }

    #[inline]
    pub fn get(&self, agent: hsa_agent_t) -> Option<&Device> {
        self.0
            .iter()
            .find(|device| device.agent.handle == agent.handle)
    }

    /// The owner of memory that no agent claims. The runtime lists CPUs first.
    pub fn host_node(&self) -> u32 {
        self.0.first().map_or(0, |cpu| cpu.node)
    }

    /// A region and a pool are the same object in the runtime, with one handle.
    pub fn node_of_pool(&self, pool: u64) -> u32 {
        let owner = self
            .0
            .iter()
            .find(|device| device.pools.iter().any(|known| known.handle == pool));
        owner.map_or(self.host_node(), |device| device.node)
    }
}

//! What the kernel driver lists in sysfs about the node's CPUs and GPUs.

use std::{env, fs, io, path::PathBuf};

fn node_folder(node: u32) -> PathBuf {
    format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}").into()
}

fn nodes_from(first: u32) -> impl Iterator<Item = u32> {
    (first..).take_while(|&node| fs::read_dir(node_folder(node)).is_ok())
}

/// `None` for a GPU that cgroups hide.
fn read(node: u32, file: &str) -> Option<String> {
    fs::read_to_string(node_folder(node).join(file)).ok()
}

/// One value from lines of a name and a number.
pub fn property(properties: &str, name: &str) -> Option<u32> {
    let value_of = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
    properties.lines().find_map(value_of)
}

/// The properties of each GPU that cgroups leave to the process.
pub fn usable_gpus() -> impl Iterator<Item = String> {
    let readable = nodes_from(0).filter_map(|node| read(node, "properties"));
    readable.filter(|properties| property(properties, "simd_count").is_some_and(|count| count > 0))
}

/// How many processes have a queue on the GPU with this `gpu_id`. `None` if the driver does not tell.
pub fn processes_on(gpu_id: u32) -> Option<usize> {
    let is_on_gpu = |queue: fs::DirEntry| {
        let text = fs::read_to_string(queue.path().join("gpuid"));
        text.is_ok_and(|text| text.trim().parse() == Ok(gpu_id))
    };
    let has_queue = |process: &fs::DirEntry| {
        let queues = fs::read_dir(process.path().join("queues"));
        queues.is_ok_and(|queues| queues.flatten().any(is_on_gpu))
    };
    let processes = fs::read_dir("/sys/class/kfd/kfd/proc").ok()?;
    Some(processes.flatten().filter(has_queue).count())
}

/// The parts of a GPU, or of one partition of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuLayout {
    /// Such as `gfx90a`.
    pub arch: String,
    pub xccs: u32,
    pub shader_engines: u32,
    pub compute_units: u32,
    pub arrays_per_engine: u32,
}

impl GpuLayout {
    /// `None` for a CPU's properties.
    pub fn of(properties: &str) -> Option<Self> {
        let number = |name| property(properties, name).filter(|number| *number > 0);
        let version = number("gfx_target_version")?;
        let arrays_per_engine = number("simd_arrays_per_engine")?;
        Some(Self {
            arch: format!(
                "gfx{}{:x}{:x}",
                version / 10_000,
                version / 100 % 100,
                version % 100
            ),
            xccs: number("num_xcc").unwrap_or(1),
            shader_engines: number("array_count")? / arrays_per_engine,
            compute_units: number("simd_count")? / number("simd_per_cu")?,
            arrays_per_engine,
        })
    }
}

/// How many GPUs the process may use. Without cgroups, only Slurm knows which are the job's.
pub fn usable_gpu_count() -> usize {
    let granted = env::var("SLURM_GPUS_ON_NODE")
        .ok()
        .and_then(|count| count.parse().ok());
    usable_gpus().count().min(granted.unwrap_or(usize::MAX))
}

#[derive(Clone, Copy, Default)]
pub struct PciAddress {
    pub domain: u32,
    /// The bus, the device and the function.
    pub location: u32,
}

impl PciAddress {
    /// The partitions of one GPU differ in the function's bits of their location, and are one PCI device.
    pub fn sysfs_folder(self) -> PathBuf {
        let domain = self.domain;
        let bus = self.location >> 8 & 0xff;
        let device = self.location >> 3 & 0x1f;
        format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.0").into()
    }

    /// The cores that are attached to the GPU, as in `0-3,8`.
    pub fn near_cores(self) -> String {
        let path = self.sysfs_folder().join("local_cpulist");
        fs::read_to_string(path).unwrap_or_default().trim().into()
    }

    fn is_in(self, properties: &str) -> bool {
        property(properties, "domain") == Some(self.domain)
            && property(properties, "location_id") == Some(self.location)
    }
}

/// The driver's properties of an agent, with its `node_id` and `gpu_id`. The runtime's number for a node leaves out
/// those that cgroups hide, so the driver's is the first from there on that has the GPU's address.
pub fn properties(runtime_node: u32, gpu: Option<PciAddress>) -> Option<String> {
    nodes_from(runtime_node).find_map(|node| {
        let listed = read(node, "properties")?;
        if gpu.is_some_and(|address| !address.is_in(&listed)) {
            return None;
        }
        let gpu_id = read(node, "gpu_id").unwrap_or_default();
        Some(format!(
            "{listed}node_id {node}\ngpu_id {}\n",
            gpu_id.trim()
        ))
    })
}

/// Whether this user may use the GPUs. Opening the driver's device would tie the process to the driver for good.
pub fn check_access() -> io::Result<()> {
    // SAFETY: the path is a C string.
    match unsafe { libc::access(c"/dev/kfd".as_ptr(), libc::R_OK | libc::W_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

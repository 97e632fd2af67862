//! The sysfs tree from which ROCr learns the node: one CPU, and GPUs that are all linked to each other.

use crate::FIRST_GPU_ID;
use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::{Path, PathBuf},
    str::FromStr,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arch {
    name: &'static str,
    target_version: u64,
    device_id: u64,
    compute_units: u64,
    xccs: u64,
}

impl Arch {
    pub const GFX90A: Self = Self::new("gfx90a", 90010, 0x740f, 104, 1);
    pub const MI250X: Self = Self::new("mi250x", 90010, 0x7408, 110, 1);
    const ALL: [Self; 8] = [
        Self::new("gfx906", 90006, 0x66a1, 60, 1),
        Self::new("gfx908", 90008, 0x738c, 120, 1),
        Self::GFX90A,
        Self::MI250X,
        Self::new("mi300a", 90402, 0x74a0, 228, 6),
        Self::new("gfx942", 90402, 0x74a1, 304, 8),
        // A discrete gfx942 whose device id is even, like an MI300A's.
        Self::new("mi308x", 90402, 0x74a2, 80, 4),
        Self::new("gfx950", 90500, 0x75a0, 256, 8),
    ];

    const fn new(
        name: &'static str,
        target_version: u64,
        device_id: u64,
        compute_units: u64,
        xccs: u64,
    ) -> Self {
        Self {
            name,
            target_version,
            device_id,
            compute_units,
            xccs,
        }
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || {
            format!(
                "the simulator knows {}",
                Self::ALL.map(|arch| arch.name).join(", ")
            )
        };
        Self::ALL
            .into_iter()
            .find(|arch| arch.name == name)
            .ok_or_else(known)
    }
}

/// The tree for this node, under `cache`. It appears by a rename, so parallel runs never see half of it.
pub fn cached(cache: &Path, gpus: u32, arch: Arch) -> io::Result<PathBuf> {
    // A tree that an older version of this file wrote is not taken.
    let version =
        BuildHasherDefault::<DefaultHasher>::default().hash_one(include_str!("topology.rs"));
    let root = cache.join(format!("{}x{gpus}-{version:x}", arch.name));
    if !root.exists() {
        let draft = cache.join(format!("draft-{:x}", fastrand::u64(..)));
        write_tree(&draft, gpus.into(), arch)?;
        if fs::rename(&draft, &root).is_err() {
            fs::remove_dir_all(&draft)?;
        }
    }
    Ok(root)
}

fn write(path: PathBuf, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("the path is inside the tree"))?;
    fs::write(path, text)
}

fn lines(properties: &[(&str, u64)]) -> String {
    properties
        .iter()
        .map(|(key, value)| format!("{key} {value}\n"))
        .collect()
}

fn write_tree(root: &Path, gpus: u64, arch: Arch) -> io::Result<()> {
    let top = root.join("topology");
    write(root.join("initstate"), "live\n")?;
    write(root.join("hwmon/hwmon0/name"), "amdgpu\n")?;
    write(top.join("generation_id"), "1\n")?;
    write(
        top.join("system_properties"),
        &lines(&[("platform_oem", 1), ("platform_id", 1), ("platform_rev", 1)]),
    )?;
    for node in 0..=gpus {
        let folder = top.join(format!("nodes/{node}"));
        if node == 0 {
            write_cpu(&folder, gpus, arch)?;
        } else {
            write_gpu(&folder, node, gpus, arch)?;
        }
        for (link, peer) in (0..=gpus).filter(|&peer| peer != node).enumerate() {
            write(
                folder.join(format!("io_links/{link}/properties")),
                &link_properties(node, peer),
            )?;
        }
    }
    Ok(())
}

fn write_cpu(folder: &Path, gpus: u64, arch: Arch) -> io::Result<()> {
    // SAFETY: sysconf has no preconditions.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as u64;
    let no_gpu: Vec<_> = gpu_properties(0, gpus, arch)
        .into_iter()
        .map(|(key, _)| (key, 0))
        .collect();
    write(
        folder.join("properties"),
        &(node_properties(cores, 0, gpus) + &lines(&no_gpu)),
    )?;
    write(folder.join("gpu_id"), "0\n")?;
    write(folder.join("name"), "\n")?;
    write(
        folder.join("mem_banks/0/properties"),
        &memory_properties(0, 16, 64),
    )
}

fn write_gpu(folder: &Path, node: u64, gpus: u64, arch: Arch) -> io::Result<()> {
    write(
        folder.join("properties"),
        &(node_properties(0, 2, gpus) + &lines(&gpu_properties(node, gpus, arch))),
    )?;
    write(
        folder.join("gpu_id"),
        &format!("{}\n", u64::from(FIRST_GPU_ID) + node - 1),
    )?;
    write(folder.join("name"), "simulated\n")?;
    for (level, kilobytes) in [(1, 16), (2, 8192)] {
        let cache = lines(&[
            ("processor_id_low", first_simd(node)),
            ("level", level),
            ("size", kilobytes),
            ("cache_line_size", 64),
            ("cache_lines_per_tag", 1),
            ("association", 4),
            ("latency", 0),
            ("type", 9),
        ]);
        write(
            folder.join(format!("caches/{}/properties", level - 1)),
            &(cache + "sibling_map 1,0,0,0\n"),
        )?;
    }
    write(
        folder.join("mem_banks/0/properties"),
        &memory_properties(1, 64, 4096),
    )
}

fn first_simd(node: u64) -> u64 {
    0x8000_1000 + node * 1024
}

fn node_properties(cores: u64, caches: u64, links: u64) -> String {
    lines(&[
        ("cpu_cores_count", cores),
        ("mem_banks_count", 1),
        ("caches_count", caches),
        ("io_links_count", links),
        ("cpu_core_id_base", 0),
        ("max_engine_clk_ccompute", 3000),
        ("gds_size_in_kb", 0),
        ("num_gws", 0),
        ("domain", 0),
        ("local_mem_size", 0),
    ])
}

fn gpu_properties(node: u64, gpus: u64, arch: Arch) -> Vec<(&'static str, u64)> {
    vec![
        ("simd_count", arch.compute_units * 4),
        ("simd_id_base", first_simd(node)),
        ("max_waves_per_simd", 8),
        (
            "lds_size_in_kb",
            if arch.name == "gfx950" { 160 } else { 64 },
        ),
        ("wave_front_size", 64),
        ("array_count", 4 * arch.xccs),
        ("simd_arrays_per_engine", 1),
        (
            "cu_per_simd_array",
            arch.compute_units.div_ceil(4 * arch.xccs),
        ),
        ("simd_per_cu", 4),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", arch.target_version),
        ("vendor_id", 0x1002),
        ("device_id", arch.device_id),
        ("location_id", (0xc0 + node) << 8),
        ("drm_render_minor", 127 + node),
        ("hive_id", if gpus > 1 { 77 } else { 0 }),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 3),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", 1700),
        ("fw_version", 78),
        ("capability", 0x2280),
        ("debug_prop", 0),
        ("sdma_fw_version", 8),
        ("unique_id", 0xabcd_0000_0000_0000 + node),
        ("num_xcc", arch.xccs),
    ]
}

fn memory_properties(heap_type: u64, gibibytes: u64, width: u64) -> String {
    let size = gibibytes << 30;
    lines(&[
        ("heap_type", heap_type),
        ("size_in_bytes", size),
        ("flags", 0),
        ("width", width),
        ("mem_clk_max", 1600),
    ])
}

fn link_properties(from: u64, to: u64) -> String {
    let pcie = (2, 20, 32000);
    let xgmi = (11, 15, 50000);
    let (kind, weight, bandwidth) = if from == 0 || to == 0 { pcie } else { xgmi };
    lines(&[
        ("type", kind),
        ("version_major", 0),
        ("version_minor", 0),
        ("node_from", from),
        ("node_to", to),
        ("weight", weight),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", 312),
        ("max_bandwidth", bandwidth),
        ("flags", 1),
    ])
}

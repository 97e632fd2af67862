//! Starts the HSA runtime in this process, to ask it about the node.

use crate::sys::{
    bindings::{
        HSA_AGENT_INFO_DEVICE, HSA_AGENT_INFO_NAME, HSA_AMD_AGENT_INFO_PRODUCT_NAME,
        HSA_AMD_AGENT_INFO_UUID, HSA_DEVICE_TYPE_GPU, HSA_STATUS_SUCCESS,
        HSA_SYSTEM_INFO_TIMESTAMP, HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, hsa_agent_get_info_fn,
        hsa_agent_t, hsa_iterate_agents_fn, hsa_status_t, hsa_system_get_info_fn,
    },
    libraries::rocm_folders,
    os,
};
use anyhow::{Context, Result, ensure};
use libloading::Library;
use procfs::process::{MMapPath, Process};
use std::{
    ffi::c_void,
    path::{Path, PathBuf},
    time::Duration,
};

const LIBRARY: &str = "libhsa-runtime64.so.1";

pub struct VisibleGpu {
    pub arch: String,
    pub model: String,
    pub uuid: String,
}

pub struct Runtime {
    pub path: PathBuf,
    /// The GPUs, in the order in which the runtime shows them.
    pub gpus: Vec<VisibleGpu>,
    /// How far its system clock is ahead of `CLOCK_BOOTTIME`, and how much faster it runs.
    pub offset_ns: i64,
    pub drift_ppm: f64,
}

/// How far the runtime's clock was ahead of `CLOCK_BOOTTIME` at one time.
struct ClockReading {
    time: u64,
    offset_ns: i64,
}

/// The file from which this process has loaded the runtime.
fn loaded_path() -> Option<PathBuf> {
    let maps = Process::myself().ok()?.maps().ok()?;
    let mut paths = maps.into_iter().filter_map(|map| match map.pathname {
        MMapPath::Path(path) => Some(path),
        _ => None,
    });
    paths.find(|path| path.to_string_lossy().contains("libhsa-runtime64"))
}

unsafe extern "C" fn collect(agent: hsa_agent_t, agents: *mut c_void) -> hsa_status_t {
    // SAFETY: `probe` passes its list.
    unsafe { (*agents.cast::<Vec<hsa_agent_t>>()).push(agent) };
    HSA_STATUS_SUCCESS
}

/// Loads a runtime, and asks it for its GPUs and its clock. `preferred` is the runtime that a program is linked with.
pub fn probe(preferred: Option<&Path>) -> Result<Runtime> {
    let rocm = rocm_folders().map(|folder| folder.join("lib").join(LIBRARY));
    let mut candidates = preferred
        .map(PathBuf::from)
        .into_iter()
        .chain([LIBRARY.into()])
        .chain(rocm);
    // SAFETY: these are the runtime's signatures, each answer has room for its type, and the library is never closed.
    unsafe {
        let library = candidates.find_map(|path| Library::new(path).ok());
        let library = Box::leak(Box::new(library.with_context(|| {
            format!("{LIBRARY} was not found. Load ROCm's module, or set ROCM_PATH")
        })?));
        let start = *library.get::<unsafe extern "C" fn() -> hsa_status_t>(b"hsa_init")?;
        let status = start();
        ensure!(
            status == HSA_STATUS_SUCCESS,
            "it does not start (status {status:#x}). It needs the driver, and a GPU that it knows"
        );
        let iterate = library
            .get::<hsa_iterate_agents_fn>(b"hsa_iterate_agents")?
            .context("it cannot list its agents")?;
        let ask = library
            .get::<hsa_agent_get_info_fn>(b"hsa_agent_get_info")?
            .context("it cannot describe its agents")?;
        let ask_system = library
            .get::<hsa_system_get_info_fn>(b"hsa_system_get_info")?
            .context("it has no clock")?;

        let mut agents: Vec<hsa_agent_t> = Vec::new();
        iterate(Some(collect), (&raw mut agents).cast());
        let answer = |agent, what| {
            let mut words = [0u32; 16];
            ask(agent, what, words.as_mut_ptr().cast());
            words
        };
        let text = |agent, what| {
            String::from_utf8_lossy(os::until_nul(bytemuck::cast_slice(&answer(agent, what))))
                .trim()
                .to_owned()
        };
        let gpus = agents
            .into_iter()
            .filter(|agent| answer(*agent, HSA_AGENT_INFO_DEVICE)[0] == HSA_DEVICE_TYPE_GPU);
        let gpus = gpus.map(|gpu| VisibleGpu {
            arch: text(gpu, HSA_AGENT_INFO_NAME),
            model: text(gpu, HSA_AMD_AGENT_INFO_PRODUCT_NAME),
            uuid: text(gpu, HSA_AMD_AGENT_INFO_UUID),
        });

        let system = |what| {
            let mut value = 0u64;
            ask_system(what, (&raw mut value).cast());
            value
        };
        let frequency = i128::from(system(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY).max(1));
        // Takes a few readings of both clocks, and keeps the one that took least time.
        let reading = || {
            let read = |_| (os::now(), system(HSA_SYSTEM_INFO_TIMESTAMP), os::now());
            let (before, ticks, after) = (0..20)
                .map(read)
                .min_by_key(|(before, _, after)| after - before)
                .unwrap_or_default();
            let runtime_ns = i128::from(ticks) * 1_000_000_000 / frequency;
            ClockReading {
                time: before,
                offset_ns: (runtime_ns - i128::from(before.midpoint(after))) as i64,
            }
        };
        let first = reading();
        std::thread::sleep(Duration::from_millis(50));
        let last = reading();
        Ok(Runtime {
            path: loaded_path().unwrap_or(LIBRARY.into()),
            gpus: gpus.collect(),
            offset_ns: last.offset_ns,
            drift_ppm: (last.offset_ns - first.offset_ns) as f64 / (last.time - first.time) as f64
                * 1e6,
        })
    }
}

//! The `KFDSIM_*` variables, which docs/simulator.md explains.

use std::{env, path::PathBuf, str::FromStr};

/// Which packets a compute queue takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Fetch {
    /// All that had been reserved when it noticed a doorbell.
    Reserved,
    /// Only those up to the doorbell's value.
    Rung,
    /// Each as soon as it is valid, with no doorbell.
    Eager,
}

pub struct Settings {
    pub gpus: u32,
    gpu_properties: String,
    kernel_ns: u64,
    item_ps: u64,
    copy_ns: u64,
    byte_ps: u64,
    /// The arguments through which each kernel changes a word, and its offset.
    pub writes: Vec<(u64, u64)>,
    /// The arguments behind which each kernel touches host memory, and how many bytes.
    pub touches: Vec<(u64, u64)>,
    pub page_fault_ns: u64,
    /// Which of a queue's kernels has a memory fault, through which argument and at what offset.
    pub fault: Option<[u64; 3]>,
    pub backlog: u64,
    pub fetch: Fetch,
    /// Whether a queue stays mapped while others come and go, as under the scheduler of gfx11 and later.
    pub never_remaps: bool,
    pub drift_ppm: i64,
    pub skew_ns: i64,
    pub system_offset_ns: i64,
    pub late_stamp_ns: u64,
    pub omits_stamps: bool,
    /// Whether an operation ends when the model says, however late the engine's thread gets to it.
    has_exact_times: bool,
    pub is_apu: bool,
    /// The version of `gpu_metrics`. `None` for GPUs that show no sensors.
    pub metrics_version: Option<[u8; 2]>,
    pub sensors_file: Option<PathBuf>,
    /// The counter of energy as the driver is first opened.
    pub first_energy: u64,
    /// Whether pairs of GPUs are the dies of one package.
    pub has_two_dies: bool,
    pub throttle_percent: u64,
    pub rough_seed: Option<u64>,
    pub ledger_folder: Option<PathBuf>,
    pub ledger_entries: u64,
}

fn number<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("kfdsim: {name} must be a whole number, not {text:?}")),
    )
}

fn pairs(name: &str) -> Vec<(u64, u64)> {
    let text = env::var(name).unwrap_or_default();
    let parse = |entry: &str| {
        let (argument, offset) = entry.split_once('+').unwrap_or((entry, "0"));
        let parsed = argument.parse().ok().zip(offset.parse().ok());
        parsed
            .unwrap_or_else(|| panic!("kfdsim: {name} must be a list such as 1,3+64, not {text:?}"))
    };
    text.split(',')
        .filter(|entry| !entry.is_empty())
        .map(parse)
        .collect()
}

fn metrics_version() -> Option<[u8; 2]> {
    let text = env::var("KFDSIM_METRICS").unwrap_or("1.3".into());
    let parse = || {
        let (major, minor) = text.split_once('.')?;
        Some([major.parse().ok()?, minor.parse().ok()?])
    };
    let refuse = || panic!("kfdsim: KFDSIM_METRICS must be such as 1.6, or none, not {text:?}");
    (text != "none").then(|| parse().unwrap_or_else(refuse))
}

impl Settings {
    pub fn from_environment() -> Self {
        Self {
            gpus: number("KFDSIM_GPUS").unwrap_or(1),
            gpu_properties: std::fs::read_to_string(
                "/sys/class/kfd/kfd/topology/nodes/1/properties",
            )
            .unwrap_or_default(),
            kernel_ns: number("KFDSIM_KERNEL_NS").unwrap_or(20_000),
            item_ps: number("KFDSIM_ITEM_PS").unwrap_or(100),
            copy_ns: number("KFDSIM_COPY_NS").unwrap_or(5_000),
            byte_ps: number("KFDSIM_BYTE_PS").unwrap_or(40),
            writes: pairs("KFDSIM_WRITES"),
            touches: pairs("KFDSIM_TOUCHES"),
            page_fault_ns: number("KFDSIM_PAGE_FAULT_NS").unwrap_or(200_000),
            fault: env::var("KFDSIM_FAULT").ok().map(|text| {
                let numbers: Option<Vec<u64>> = text
                    .split([':', '+'])
                    .map(|number| number.parse().ok())
                    .collect();
                numbers
                    .and_then(|numbers| numbers.try_into().ok())
                    .unwrap_or_else(|| {
                        panic!("kfdsim: KFDSIM_FAULT must be such as 3:1+64, not {text:?}")
                    })
            }),
            backlog: number("KFDSIM_BACKLOG").unwrap_or(0),
            fetch: match env::var("KFDSIM_FETCH").as_deref() {
                Err(_) => Fetch::Reserved,
                Ok("rung") => Fetch::Rung,
                Ok("eager") => Fetch::Eager,
                Ok(other) => panic!("kfdsim: KFDSIM_FETCH must be rung or eager, not {other:?}"),
            },
            never_remaps: number::<u8>("KFDSIM_NO_REMAP") == Some(1),
            drift_ppm: number("KFDSIM_DRIFT_PPM").unwrap_or(20),
            skew_ns: number("KFDSIM_SKEW_NS").unwrap_or(0),
            system_offset_ns: number("KFDSIM_SYSTEM_OFFSET_NS").unwrap_or(0),
            late_stamp_ns: number("KFDSIM_LATE_STAMP_NS").unwrap_or(0),
            omits_stamps: number::<u8>("KFDSIM_NO_STAMPS") == Some(1),
            has_exact_times: number::<u8>("KFDSIM_EXACT_TIMES") == Some(1),
            is_apu: number::<u8>("KFDSIM_APU") == Some(1),
            metrics_version: metrics_version(),
            sensors_file: env::var_os("KFDSIM_SENSORS").map(PathBuf::from),
            first_energy: number("KFDSIM_FIRST_ENERGY").unwrap_or(1 << 40),
            has_two_dies: number::<u8>("KFDSIM_TWO_DIES") == Some(1),
            throttle_percent: number("KFDSIM_THROTTLE_PERCENT").unwrap_or(0).min(99),
            rough_seed: number("KFDSIM_ROUGH"),
            ledger_folder: env::var_os("KFDSIM_LEDGER").map(PathBuf::from),
            ledger_entries: number("KFDSIM_LEDGER_ENTRIES").unwrap_or(1 << 22),
        }
    }

    /// A number from the GPUs' properties in sysfs, or zero.
    pub fn gpu_property(&self, name: &str) -> u64 {
        let value_of = |line: &str| line.strip_prefix(name)?.trim().parse().ok();
        self.gpu_properties.lines().find_map(value_of).unwrap_or(0)
    }

    pub fn kernel_time(&self, items: u64) -> u64 {
        (self.kernel_ns + items * self.item_ps / 1000) * 100 / (100 - self.throttle_percent)
    }

    /// The end of an operation that was due at `due_ns`, and that the engine found finished at `now_ns`.
    pub fn end_time(&self, due_ns: u64, now_ns: u64) -> u64 {
        if self.has_exact_times { due_ns } else { now_ns }
    }

    pub fn copy_time(&self, bytes: u64) -> u64 {
        self.copy_ns + bytes * self.byte_ps / 1000
    }
}

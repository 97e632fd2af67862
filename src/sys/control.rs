//! How the executable instructs the agent: through the environment, and later through a file.

use super::numbers::Numbers;
use std::path::{Path, PathBuf};

/// The folder for journals. Without it the agent does nothing.
pub const JOURNAL_FOLDER: &str = "HSAPROF_AGENT_JOURNALS";
/// Set when the agent is preloaded and the user named OMPT tools of their own, which must be asked first.
pub const OMPT_LAST: &str = "HSAPROF_AGENT_OMPT_LAST";
/// The most bytes of a journal.
pub const MOST_BYTES: &str = "HSAPROF_AGENT_MOST_BYTES";
/// An encoded [`Plan`].
pub const PLAN: &str = "HSAPROF_AGENT_PLAN";

/// For users: `mapped` or `buffered`, in place of the choice by file system.
pub const JOURNAL_MODE: &str = "HSAPROF_JOURNAL_MODE";
/// For users: `runtime` asks ROCr for each copy's times, in place of reading them off the signal.
pub const COPY_TIMES: &str = "HSAPROF_COPY_TIMES";

/// The note on a run with pauses, which does not hold for one window of it.
pub const PARTLY_RECORDED: &str =
    "Only parts of the run were recorded. Shares of time are still of the whole run.";

bitflags::bitflags! {
    /// What is traced. Constructs always are. Journals hold these bits and those of [`Switches`].
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Layers: u64 {
        const KERNELS = 1;
        const COPIES = 1 << 1;
        const ALLOCATIONS = 1 << 2;
        const SCRATCH = 1 << 3;
        const MARKERS = 1 << 4;
        const HSA_CORE = 1 << 5;
        const HSA_AMD = 1 << 6;
        const MPI = 1 << 7;
        const THREAD = 1 << 8;
        const PARALLEL = 1 << 9;
        const TASK = 1 << 10;
        const SYNC = 1 << 11;
        const MUTEX = 1 << 12;
        const ERROR = 1 << 13;
        const TARGET = 1 << 14;
        const DEVICE = 1 << 15;
        const OMPT = 0xff << 8;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Switches: u64 {
        const PRELOADED = 1;
        /// An option named OMPT, so a runtime that gives none must be told of.
        const WANTS_OMPT = 1 << 1;
        /// Recording waits for `roctxProfilerResume`.
        const STARTS_PAUSED = 1 << 2;
        /// It takes as many pauses as there were resumes.
        const COUNTS_RESUMES = 1 << 3;
        /// What OpenMP copies is hashed.
        const CHECKS_DATA = 1 << 4;
        /// Recording waits for `hsaprof attach`.
        const AWAITS_ATTACH = 1 << 5;
        const NO_CALLERS = 1 << 6;
        /// Page faults and migrations are recorded.
        const TRACES_PAGES = 1 << 7;
        /// hsaprof frees the journal's chunks as it reads them.
        const SUMMARY_ONLY = 1 << 8;
    }
}

/// Waits, then records, so many times over. Zero repeats mean for ever.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub delay_ns: u64,
    pub duration_ns: u64,
    pub repeats: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub layers: Layers,
    pub switches: Switches,
    /// The CPU time between two samples of a thread, or zero for none.
    pub sampling_ns: u64,
    /// One after the other. With none, the whole run is recorded.
    pub periods: Vec<Period>,
    /// By OpenMP's numbers. With none, every GPU is recorded.
    pub devices: Numbers,
}

impl Plan {
    pub fn encode(&self) -> String {
        let head = [
            self.layers.bits(),
            self.switches.bits(),
            self.sampling_ns,
            self.periods.len() as u64,
        ];
        let periods = self
            .periods
            .iter()
            .flat_map(|period| [period.delay_ns, period.duration_ns, period.repeats]);
        let devices = self
            .devices
            .ranges()
            .iter()
            .flat_map(|range| [*range.start(), *range.end()].map(u64::from));
        head.into_iter()
            .chain(periods)
            .chain(devices)
            .map(|number| number.to_string())
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn from_environment() -> Option<Self> {
        Self::decode(&std::env::var(PLAN).ok()?)
    }

    fn decode(text: &str) -> Option<Self> {
        let numbers: Vec<u64> = text
            .split(',')
            .map(|number| number.parse().ok())
            .collect::<Option<_>>()?;
        let (&[layers, switches, sampling_ns, periods], rest) = numbers.split_first_chunk()?;
        let (periods, devices) = rest.split_at_checked((periods as usize).checked_mul(3)?)?;
        let period = |&[delay_ns, duration_ns, repeats]: &[u64; 3]| Period {
            delay_ns,
            duration_ns,
            repeats,
        };
        Some(Self {
            layers: Layers::from_bits(layers)?,
            switches: Switches::from_bits(switches)?,
            sampling_ns,
            periods: periods.as_chunks().0.iter().map(period).collect(),
            devices: Numbers::of_ranges(
                devices
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&[first, last]| first as u32..=last as u32),
            ),
        })
    }

    #[inline]
    pub fn records_device(&self, number: u32) -> bool {
        self.devices.is_empty() || self.devices.contains(number)
    }

    pub fn is_in_period(&self, mut elapsed_ns: u64) -> bool {
        for period in &self.periods {
            let cycle = period.delay_ns.saturating_add(period.duration_ns).max(1);
            if period.repeats == 0 || elapsed_ns / cycle < period.repeats {
                return elapsed_ns % cycle >= period.delay_ns;
            }
            elapsed_ns -= cycle * period.repeats;
        }
        self.periods.is_empty()
    }
}

/// What `hsaprof attach` asks of a process. The same id with another duration ends the window early.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Request {
    pub id: u32,
    pub duration_ns: u64,
}

impl Request {
    /// A hidden file beside the journal.
    pub fn path(journal: &Path) -> PathBuf {
        journal.with_file_name(format!(
            ".{}.window",
            journal.file_name().unwrap_or_default().display()
        ))
    }

    pub fn encode(self) -> String {
        format!("{} {}\n", self.id, self.duration_ns)
    }

    /// Nothing for one that is still being written.
    pub fn decode(text: &str) -> Option<Self> {
        let (id, duration) = text.strip_suffix('\n')?.split_once(' ')?;
        Some(Self {
            id: id.parse().ok()?,
            duration_ns: duration.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_each_other_and_survive_the_environment() {
        let periods = [(1, 2, 2), (3, 1, 0)].map(|(delay_ns, duration_ns, repeats)| Period {
            delay_ns,
            duration_ns,
            repeats,
        });
        let plan = Plan {
            layers: Layers::OMPT,
            switches: Switches::PRELOADED,
            sampling_ns: 4,
            periods: periods.into(),
            devices: "0-3,8".parse().unwrap(),
        };
        assert_eq!(Plan::decode(&plan.encode()).as_ref(), Some(&plan));
        let recorded: String = (0..14)
            .map(|ns| if plan.is_in_period(ns) { '#' } else { '.' })
            .collect();
        assert_eq!(recorded, ".##.##...#...#");
        assert!(
            !Plan {
                periods: periods[..1].into(),
                ..plan
            }
            .is_in_period(7)
        );
    }
}

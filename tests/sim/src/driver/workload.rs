//! What a kernel is taken to do, since none is run. The counters count this, and the ledger has it.

use crate::ledger::Work;
use std::{env, sync::Mutex};

pub struct Workloads {
    /// From `KFDSIM_WORK`: a grid's size, and the figures of each work-item in a kernel of that size.
    given: Vec<(u64, Vec<(String, u64)>)>,
    /// The kernels' addresses, in the order of their first launches.
    kernels: Mutex<Vec<u64>>,
}

fn parse_entry(entry: &str) -> Option<(u64, Vec<(String, u64)>)> {
    let mut parts = entry.split(':');
    let items = parts.next()?.parse().ok()?;
    let figure = |part: &str| {
        let (name, value) = part.split_once('=')?;
        Some((name.into(), value.parse().ok()?))
    };
    Some((items, parts.map(figure).collect::<Option<_>>()?))
}

impl Workloads {
    pub fn from_environment() -> Self {
        let text = env::var("KFDSIM_WORK").unwrap_or_default();
        let given: Option<_> = text.split_terminator(',').map(parse_entry).collect();
        Self {
            given: given.unwrap_or_else(|| {
                panic!("kfdsim: KFDSIM_WORK must be such as 4096:read=8:fma=2, not {text:?}")
            }),
            kernels: Mutex::default(),
        }
    }

    /// The number of a kernel, from 1.
    fn number(&self, kernel: u64) -> u64 {
        let mut kernels = self.kernels.lock().unwrap();
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
        kernels.iter().take_while(|known| **known != kernel).count() as u64 + 1
    }

    /// Unless its figures are given, each kernel does more than the one before it.
    pub fn of_launch(&self, kernel: u64, items: u64, workgroup: u64) -> Work {
        let given = self.given.iter().find(|(size, _)| *size == items);
        let figure = |name: &str| {
            given
                .and_then(|(_, figures)| figures.iter().find(|(known, _)| known == name))
                .map(|(_, value)| *value)
        };
        let number = self.number(kernel);
        let or_usual =
            |name, usual| figure(name).unwrap_or(if given.is_some() { 0 } else { usual });
        let workgroup = workgroup.max(1);
        let waves = items / workgroup * workgroup.div_ceil(64) + (items % workgroup).div_ceil(64);
        Work {
            waves: waves + or_usual("stray_waves", 0),
            read_bytes: (items * or_usual("read", 8 * number)).next_multiple_of(32),
            written_bytes: (items * or_usual("write", 8)).next_multiple_of(32),
            fp64_additions: waves * or_usual("add", 1),
            fp64_fmas: waves * or_usual("fma", number),
            fp32_fmas: waves * or_usual("fma32", 2),
            active_lanes: figure("lanes").unwrap_or(64),
            lds_accesses: waves * or_usual("lds", 0),
            lds_conflicts: waves * or_usual("conflicts", 0),
        }
    }
}

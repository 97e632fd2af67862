//! The stretches in which a GPU has no invocation, and what the host does in them.

use crate::{
    analysis::union::Union,
    model::{Argument, Domain, KernelId, Label, Origin, SiteId, SmallMap},
};
use std::{collections::BTreeMap, ops::Range};

/// A shorter gap is the cost of launching.
pub const SHORTEST_IDLE_NS: u64 = 100_000;
const MOST_NAMES: usize = 32;

/// What an invocation is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Site(SiteId),
    Kernel(KernelId),
    Copy,
}

/// What the host is doing while a GPU is idle.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occupation<Name = String> {
    Marker(Name),
    Parallel,
    Call(Name),
    Mpi(Name, Origin),
    OtherGpu(u32),
}

/// A stretch that has ended, with the work before and after it.
pub struct Idle {
    pub gpu: u32,
    pub before: Work,
    pub after: Work,
    pub ns: u64,
    pub host: Vec<(Occupation, u64)>,
    /// The CPU time that was sampled at each site.
    pub code: Vec<(SiteId, u64)>,
}

struct Stretch {
    since: u64,
    before: Work,
    /// The thread that made the invocation before the stretch.
    thread: u32,
    host: Vec<Occupied>,
    code: BTreeMap<SiteId, u64>,
}

/// The ranges of one kind that began in a stretch.
struct Occupied {
    occupation: Occupation,
    time: Union,
    last_end: u64,
}

/// The current stretch of each idle GPU.
#[derive(Default)]
pub struct Stretches(SmallMap<u32, Stretch>);

impl Occupation {
    fn borrowed(&self) -> Occupation<&str> {
        match self {
            Self::Marker(name) => Occupation::Marker(name),
            Self::Parallel => Occupation::Parallel,
            Self::Call(name) => Occupation::Call(name),
            Self::Mpi(name, origin) => Occupation::Mpi(name, *origin),
            Self::OtherGpu(gpu) => Occupation::OtherGpu(*gpu),
        }
    }
}

impl Stretches {
    /// Drops the current stretches, since the host is busy with start-up, or with hsaprof's own work.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    pub fn sample(&mut self, site: SiteId, ns: u64) {
        for sum in self
            .0
            .values_mut()
            .map(|stretch| stretch.code.entry(site).or_default())
        {
            *sum = sum.saturating_add(ns);
        }
    }

    pub fn host_range(&mut self, label: &Label, origin: Origin, time: Range<u64>) {
        if self.0.is_empty() {
            return;
        }
        // A worker's task lasts until the next region, so only the first thread's tells.
        let is_primary = || {
            let has = |name: &str, value: Argument| {
                label
                    .arguments
                    .iter()
                    .any(|(own_name, own_value)| own_name == name && *own_value == value)
            };
            has("index", Argument::Number(0)) && has("flags", Argument::Text("implicit".into()))
        };
        match (Domain::of_category(&label.category), &label.message) {
            (Domain::Marker, Some(name)) => {
                self.occupy(None, Occupation::Marker(name), time, || {
                    Occupation::Marker(name.clone())
                })
            }
            (Domain::Mpi, _) => {
                self.occupy(None, Occupation::Mpi(&label.name, origin), time, || {
                    Occupation::Mpi(label.name.to_string(), origin)
                })
            }
            (Domain::Ompt, _) if is_primary() => {
                self.occupy(None, Occupation::Parallel, time, || Occupation::Parallel)
            }
            (Domain::Ompt | Domain::Offload | Domain::Marker, _) => {}
            _ => self.occupy(None, Occupation::Call(&label.name), time, || {
                Occupation::Call(label.name.to_string())
            }),
        }
    }

    /// Adds a range to the stretches that `thread` began, or to all. `owned` makes an occupation that can be kept.
    fn occupy(
        &mut self,
        thread: Option<u32>,
        occupation: Occupation<&str>,
        time: Range<u64>,
        owned: impl Fn() -> Occupation,
    ) {
        for stretch in self.0.values_mut() {
            if thread.is_some_and(|thread| thread != stretch.thread) {
                continue;
            }
            let host = &mut stretch.host;
            let known = host
                .iter()
                .position(|known| known.occupation.borrowed() == occupation);
            if known.is_none() && host.len() < MOST_NAMES {
                host.push(Occupied {
                    occupation: owned(),
                    time: Union::default(),
                    last_end: 0,
                });
            } else if known.is_none() {
                continue;
            }
            let index = known.unwrap_or(host.len() - 1);
            let occupied = &mut host[index];
            occupied
                .time
                .add(time.start.max(stretch.since), time.end, time.start);
            occupied.last_end = occupied.last_end.max(time.end);
        }
    }

    /// Work for one GPU keeps another idle only if the same thread serves both.
    #[inline]
    pub fn other_gpus_work(&mut self, gpu: u32, thread: u32, time: Range<u64>) {
        if !self.0.is_empty() {
            self.occupy(Some(thread), Occupation::OtherGpu(gpu), time, || {
                Occupation::OtherGpu(gpu)
            });
        }
    }

    #[inline]
    pub fn begin(&mut self, gpu: u32, thread: u32, since: u64, before: Work) {
        self.0.insert(
            gpu,
            Stretch {
                since,
                before,
                thread,
                host: Vec::new(),
                code: BTreeMap::new(),
            },
        );
    }

    /// Ends the GPU's stretch, and returns it unless it was too short to matter.
    #[inline]
    pub fn end(&mut self, gpu: u32, time: u64, after: Work) -> Option<Idle> {
        let stretch = self.0.remove(&gpu)?;
        let ns = time.saturating_sub(stretch.since);
        if ns < SHORTEST_IDLE_NS {
            return None;
        }
        let within_stretch = |occupied: Occupied| {
            let overhang_ns = occupied.last_end.saturating_sub(time);
            (
                occupied.occupation,
                occupied.time.total().saturating_sub(overhang_ns),
            )
        };
        Some(Idle {
            gpu,
            before: stretch.before,
            after,
            ns,
            host: stretch.host.into_iter().map(within_stretch).collect(),
            code: stretch.code.into_iter().collect(),
        })
    }
}

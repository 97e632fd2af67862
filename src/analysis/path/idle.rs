//! The stretches in which a GPU has no visit, and what the host does in them.

use crate::{analysis::union::Union, trace::*};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, ops::Range};

/// A shorter gap is the cost of launching.
pub const SHORTEST_NS: u64 = 100_000;
const MOST_NAMES: usize = 32;

/// What a visit is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Site(SiteId),
    Kernel(KernelId),
    Copy,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occupation<Name = String> {
    Marker(Name),
    Parallel,
    Call(Name),
    Mpi(Name, Origin),
    OtherGpu(u32),
}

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
    /// That made the visit before it.
    thread: u32,
    /// The ranges that began in it, and when the last of each kind ends.
    host: Vec<(Occupation, Union, u64)>,
    code: BTreeMap<SiteId, u64>,
}

/// By GPU.
#[derive(Default)]
pub struct Stretches(FxHashMap<u32, Stretch>);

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
    /// The host is busy with start-up, or with hsaprof's own work.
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

    pub fn host_range(&mut self, label: &Label, origin: Origin, start: u64, end: u64) {
        if self.0.is_empty() {
            return;
        }
        // A worker's task lasts until the next region, so only the first thread's tells.
        let is_primary = || {
            let has = |name: &str, value: Argument| {
                label
                    .arguments
                    .iter()
                    .any(|argument| argument.0 == name && argument.1 == value)
            };
            has("index", Argument::Number(0)) && has("flags", Argument::Text("implicit".into()))
        };
        match (Domain::of_category(&label.category), &label.message) {
            (Domain::Marker, Some(name)) => {
                self.occupy(None, Occupation::Marker(name), start..end, || {
                    Occupation::Marker(name.clone())
                })
            }
            (Domain::Mpi, _) => self.occupy(
                None,
                Occupation::Mpi(&label.name, origin),
                start..end,
                || Occupation::Mpi(label.name.to_string(), origin),
            ),
            (Domain::Ompt, _) if is_primary() => {
                self.occupy(None, Occupation::Parallel, start..end, || {
                    Occupation::Parallel
                })
            }
            (Domain::Ompt | Domain::Offload | Domain::Marker, _) => {}
            _ => self.occupy(None, Occupation::Call(&label.name), start..end, || {
                Occupation::Call(label.name.to_string())
            }),
        }
    }

    fn occupy(
        &mut self,
        thread: Option<u32>,
        what: Occupation<&str>,
        time: Range<u64>,
        owned: impl Fn() -> Occupation,
    ) {
        for Stretch { since, host, .. } in self
            .0
            .values_mut()
            .filter(|stretch| thread.is_none_or(|thread| thread == stretch.thread))
        {
            let mut known = host.iter().position(|(other, ..)| other.borrowed() == what);
            if known.is_none() && host.len() < MOST_NAMES {
                known = Some(host.len());
                host.push((owned(), Union::default(), 0));
            }
            if let Some((_, union, last_end)) = known.map(|index| &mut host[index]) {
                union.add(time.start.max(*since), time.end, time.start);
                *last_end = time.end.max(*last_end);
            }
        }
    }

    pub fn visit_ended(
        &mut self,
        gpu: u32,
        thread: u32,
        time: Range<u64>,
        work: Work,
        leaves_idle: bool,
    ) {
        let since = time.end;
        // Work for another GPU keeps this one idle only if one thread serves both.
        if !self.0.is_empty() {
            self.occupy(Some(thread), Occupation::OtherGpu(gpu), time, || {
                Occupation::OtherGpu(gpu)
            });
        }
        if leaves_idle {
            self.0.insert(
                gpu,
                Stretch {
                    since,
                    before: work,
                    thread,
                    host: Vec::new(),
                    code: BTreeMap::new(),
                },
            );
        }
    }

    pub fn end(&mut self, gpu: u32, time: u64, after: Work) -> Option<Idle> {
        let Stretch {
            since,
            before,
            host,
            code,
            ..
        } = self.0.remove(&gpu)?;
        let ns = Some(time.saturating_sub(since)).filter(|ns| *ns >= SHORTEST_NS)?;
        let within = |(what, union, last_end): (Occupation, Union, u64)| {
            (
                what,
                union.total().saturating_sub(last_end.saturating_sub(time)),
            )
        };
        Some(Idle {
            gpu,
            before,
            after,
            ns,
            host: host.into_iter().map(within).collect(),
            code: code.into_iter().collect(),
        })
    }
}

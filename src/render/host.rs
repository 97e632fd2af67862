//! The tables of the text that are about the CPUs.

use super::text::{Page, row};
use crate::{
    analysis::host::{Heat, HotFunction, Lock},
    units,
};
use std::cmp::Reverse;

impl Page<'_> {
    pub fn hotspots(&self) -> String {
        let (host, functions) = (&self.summary.host, self.summary.host.functions());
        let total = functions.iter().fold(host.waiting.ns, |sum, function| {
            sum.saturating_add(function.heat.ns)
        });
        let cells = |heat: Heat| {
            row![
                units::percent(heat.ns, total),
                units::time(heat.ns),
                units::time(heat.gpu_idle_ns)
            ]
        };
        let rows = functions.iter().map(|HotFunction { hottest, heat }| {
            let name = hottest
                .function
                .as_ref()
                .or(hottest.library.as_ref())
                .map_or("?".into(), |name| self.name(name));
            let inlined = hottest
                .callers
                .last()
                .and_then(|frame| frame.function.as_ref())
                .filter(|owner| Some(*owner) != hottest.function.as_ref());
            [
                cells(*heat),
                row![
                    name,
                    self.name(&hottest.place()),
                    inlined.map(|owner| self.name(owner)).unwrap_or_default()
                ],
            ]
            .concat()
        });
        let waiting = (host.waiting.samples > 0).then(|| {
            [
                cells(host.waiting),
                row!["(waiting in a runtime or in MPI)"],
            ]
            .concat()
        });
        let rows: Vec<_> = waiting.iter().cloned().chain(rows).collect();
        self.table(
            row![
                "CPU%",
                "CPU time",
                "GPU idle",
                "<Hotspot",
                "<Hottest line",
                "<Inlined in"
            ],
            rows.into_iter(),
            self.top.saturating_add(waiting.iter().len()),
        )
    }

    pub fn regions(&self) -> String {
        let mut regions: Vec<_> = self.summary.host.regions.iter().collect();
        regions.sort_by_key(|(_, region)| Reverse(region.ns));
        let knows_waits = self
            .summary
            .processes
            .iter()
            .all(|process| process.setup.traces_barriers);
        let rows = regions.into_iter().map(|(site, region)| {
            let parts = [
                region.total(|share| share.work_ns),
                region.total(|share| share.barrier_ns),
                region.total(|share| share.lock_ns),
            ];
            let whole = parts.into_iter().fold(0, u64::saturating_add);
            let works = || region.threads.iter().map(|share| share.work_ns);
            let range = works()
                .min()
                .zip(works().max())
                .map(|(least, most)| format!("{} to {}", units::time(least), units::time(most)));
            let shares = parts.map(|ns| {
                if ns == 0 {
                    String::new()
                } else {
                    units::percent(ns, whole)
                }
            });
            let waits = if knows_waits {
                [shares.into(), row![range.unwrap_or_default()]].concat()
            } else {
                Vec::new()
            };
            [
                row![
                    self.name(&site.place()),
                    units::count(region.calls),
                    units::time(region.ns),
                    units::count(region.threads.len() as u64)
                ],
                waits,
            ]
            .concat()
        });
        self.table(
            row![
                "<Parallel region",
                "Calls",
                "Time",
                "Threads",
                "Work",
                "Barriers",
                "Locks",
                "Work of a thread"
            ],
            rows,
            self.top,
        )
    }

    pub fn locks(&self) -> String {
        let mut locks: Vec<_> = self.summary.host.locks.iter().collect();
        locks.sort_by_key(|(_, lock)| Reverse(lock.wait_ns));
        let rows = locks.into_iter().map(
            |(
                site,
                Lock {
                    count,
                    wait_ns,
                    threads,
                },
            )| {
                row![
                    self.name(&site.place()),
                    units::count(*count),
                    units::count(*threads),
                    units::time(*wait_ns)
                ]
            },
        );
        self.table(
            row!["<Lock", "Taken", "Threads", "Waiting"],
            rows,
            self.top.div_ceil(2),
        )
    }
}

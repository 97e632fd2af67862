//! The parts of the text that are about how memory is mapped, and what that costs where nothing is copied.

use super::text::{Page, activity_name, row};
use crate::{trace::*, units};
use std::{cmp::Reverse, collections::BTreeSet};

impl Page<'_> {
    pub fn memory_mode(&self) -> String {
        let describe = |setup: &Setup| {
            let mode = match setup.memory_mode? {
                MemoryMode::Copy => "copied",
                MemoryMode::ZeroCopy => "zero-copy",
                MemoryMode::Unified => "unified shared memory",
            };
            let xnack = setup
                .has_xnack
                .map(|is_on| format!(", XNACK {}", if is_on { "on" } else { "off" }));
            let pages = setup
                .huge_pages
                .as_ref()
                .map(|setting| format!(", huge pages {}", super::table::printable(setting)));
            Some(format!(
                "{mode}{}{}",
                xnack.unwrap_or_default(),
                pages.unwrap_or_default()
            ))
        };
        let modes: BTreeSet<_> = self
            .summary
            .processes
            .iter()
            .filter_map(|process| describe(&process.setup))
            .collect();
        if modes.is_empty() {
            String::new()
        } else {
            format!("Memory: {}\n", Vec::from_iter(modes).join("; "))
        }
    }

    /// The first call takes the page faults.
    pub fn first_calls(&self) -> String {
        let is_shared = self
            .summary
            .processes
            .iter()
            .any(|process| process.setup.shares_memory());
        let mut kernels = self.summary.ranked_activities();
        kernels.retain(|(_, activity)| is_shared && activity.first.count > 0);
        let rows = kernels.iter().map(|(kind, activity)| {
            let [first, steady] = [activity.first_ns(), activity.steady_ns()]
                .map(|ns| ns.map_or("-".into(), units::time));
            let each = activity.ns_per_iteration().map(|ns| {
                if ns < 999.5 {
                    format!(
                        "{:.*} ns",
                        (2.0 - ns.max(1e-3).log10().floor()) as usize,
                        ns
                    )
                } else {
                    units::time(ns as u64)
                }
            });
            row![
                first,
                steady,
                each.unwrap_or_default(),
                self.name(&activity_name(kind))
            ]
        });
        self.table(
            row!["First call", "Later calls", "For each iteration", "<Kernel"],
            rows,
            self.top.div_ceil(2),
        )
    }

    pub fn paging(&self) -> String {
        let mut rows: Vec<_> = self.summary.paging.iter().collect();
        rows.sort_by_key(|(_, paging)| Reverse((paging.faults.ns, paging.to_host.ns)));
        let rows = rows.into_iter().map(|((site, kernel, variable), paging)| {
            let place = site
                .as_ref()
                .map(|site| self.label(site))
                .or(kernel.as_ref().map(|name| self.name(name)));
            let [to_device, to_host] = [paging.to_device, paging.to_host].map(|moved| {
                if moved.count == 0 {
                    String::new()
                } else {
                    units::bytes(moved.bytes)
                }
            });
            let variable = variable.as_ref().map_or("?".into(), |name| self.name(name));
            row![
                place.unwrap_or("(no kernel)".into()),
                variable,
                units::count(paging.faults.count),
                units::time(paging.faults.ns),
                to_device,
                to_host
            ]
        });
        self.table(
            row![
                "<Page faults",
                "<Variable",
                "Faults",
                "Time",
                "Moved to GPU",
                "to host"
            ],
            rows,
            self.top,
        )
    }
}

//! The tables of the text that are about processes: their spread, their GPUs, and where they were last.

use super::text::{Page, row};
use crate::{
    analysis::{last_state::Whereabouts, *},
    trace::*,
    units,
};
use std::{cmp::Reverse, collections::BTreeMap};

impl Page<'_> {
    pub fn spreads(&self) -> String {
        let mut sites = self.summary.ranked_sites();
        sites.retain(|(_, costs)| costs.spread.processes > 1 && self.summary.is_job());
        let rows = sites.iter().map(|(site, Costs { spread, .. })| {
            let times = [spread.min, spread.mean(), spread.max].map(units::time);
            [
                row![self.label(site), units::count(spread.processes)],
                times.into(),
                row![self.summary.processes[spread.slowest].name()],
            ]
            .concat()
        });
        self.table(
            row!["<Across ranks", "Ranks", "Min", "Mean", "Max", "<Slowest"],
            rows,
            self.top,
        )
    }

    fn identity(&self, agent: &Agent) -> Vec<String> {
        let [uuid, pci] =
            [&agent.uuid, &agent.pci_address].map(|text| text.clone().unwrap_or_default());
        row![
            self.name(format!("{} {}", agent.name, agent.product).trim()),
            uuid,
            pci
        ]
    }

    pub fn devices(&self) -> String {
        let Summary {
            devices,
            processes,
            activities,
            ..
        } = self.summary;
        let physical = |agent: &Agent| {
            agent
                .physical_index()
                .map(|index| index.to_string())
                .unwrap_or_default()
        };
        let bytes = |bytes: Option<u64>| bytes.map(units::bytes).unwrap_or_default();
        let identity = row!["<Model", "<UUID", "<PCI"];
        if activities.is_empty() {
            return String::new();
        }
        if let [process] = &processes[..] {
            let rows = devices.iter().map(
                |DeviceUse {
                     agent,
                     busy_ns,
                     kernel_busy_ns,
                     peak_bytes,
                     peak_mapped_bytes,
                     ..
                 }| {
                    let number = agent.visible_index.map_or_else(
                        || format!("agent {}", agent.logical_index),
                        |index| index.to_string(),
                    );
                    let [busy, in_kernels] =
                        [busy_ns, kernel_busy_ns].map(|ns| units::percent(*ns, process.run_ns()));
                    [
                        row![
                            number,
                            physical(agent),
                            busy,
                            units::time(*busy_ns),
                            in_kernels,
                            bytes(*peak_bytes),
                            bytes(*peak_mapped_bytes)
                        ],
                        self.identity(agent),
                    ]
                    .concat()
                },
            );
            return self.table(
                [
                    row![
                        "GPU",
                        "Physical",
                        "Busy",
                        "Time",
                        "In kernels",
                        "Peak memory",
                        "mapped"
                    ],
                    identity,
                ]
                .concat(),
                rows,
                self.top,
            );
        }
        let rows = self.summary.physical_gpus().into_iter().map(|gpu| {
            let numbers: crate::sys::numbers::Numbers = gpu.numbers.into_iter().collect();
            let users = if gpu.launchers.is_empty() {
                &gpu.users
            } else {
                &gpu.launchers
            };
            let users = if users.is_empty() {
                "none".into()
            } else {
                self.summary.name_processes(users)
            };
            [
                row![
                    self.name(gpu.host),
                    physical(gpu.agent),
                    users,
                    numbers.to_string(),
                    units::time(gpu.busy_ns),
                    bytes(gpu.peak_bytes)
                ],
                self.identity(gpu.agent),
            ]
            .concat()
        });
        self.table(
            [
                row![
                    "<Node",
                    "Physical",
                    "<Used by",
                    "As GPU",
                    "Busy, summed",
                    "Memory"
                ],
                identity,
            ]
            .concat(),
            rows,
            self.top,
        )
    }

    fn since(&self, process: usize, time: u64) -> u64 {
        self.summary.processes[process].end.saturating_sub(time)
    }

    fn is_live(&self) -> bool {
        self.summary
            .processes
            .iter()
            .any(|process| process.ending.is_running)
    }

    /// The same operation in many processes is one row.
    pub fn running(&self) -> String {
        let is_many = self.summary.processes.len() > 1;
        let mut groups = BTreeMap::<_, (Vec<usize>, u64, u64)>::new();
        for running in &self.summary.running {
            let lane = if is_many {
                None
            } else {
                Some((running.gpu, running.queue))
            };
            let (processes, ns, behind) = groups
                .entry((lane, &running.name, &running.variable, &running.site))
                .or_default();
            processes
                .extend((processes.last() != Some(&running.process)).then_some(running.process));
            (*ns, *behind) = (
                self.since(running.process, running.submitted).max(*ns),
                running.behind.max(*behind),
            );
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, (_, ns, _))| Reverse(*ns));
        let rows = groups
            .iter()
            .map(|((lane, name, variable, site), (processes, ns, behind))| {
                let lane = lane.map(|(gpu, queue)| {
                    format!(
                        "GPU {gpu}, {}",
                        queue.map_or("copies".into(), |queue| format!("queue {queue}"))
                    )
                });
                row![
                    lane.unwrap_or_else(|| self.summary.name_processes(processes)),
                    units::time(*ns),
                    units::count(*behind),
                    self.name(name),
                    variable
                        .as_ref()
                        .map(|name| self.name(name))
                        .unwrap_or_default(),
                    site.as_ref()
                        .map(|site| self.name(&site.place()))
                        .unwrap_or_default(),
                ]
            });
        let title = if self.is_live() {
            "<Running now"
        } else {
            "<Running at the end"
        };
        self.table(
            row![title, "For", "Behind it", "<Operation", "<Variable", "<At"],
            rows,
            self.top,
        )
    }

    fn place(
        &self,
        Whereabouts {
            site,
            is_inside,
            range,
            ..
        }: &Whereabouts,
    ) -> String {
        let construct = site.as_ref().map(|site| {
            format!(
                "{} {}",
                if *is_inside { "in" } else { "after" },
                self.label(site)
            )
        });
        let parts: Vec<_> = range
            .iter()
            .map(|name| format!("in `{}`", self.name(name)))
            .chain(construct)
            .collect();
        if parts.is_empty() {
            "nothing recorded yet".into()
        } else {
            parts.join(", ")
        }
    }

    /// The smallest groups come first, since the odd one out is what holds a job up.
    pub fn whereabouts(&self) -> String {
        let mut groups = BTreeMap::<_, (Vec<usize>, u64)>::new();
        for at in &self.summary.whereabouts {
            let (processes, ns) = groups.entry(self.place(at)).or_default();
            processes.push(at.process);
            *ns = self.since(at.process, at.since).max(*ns);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, (processes, _))| processes.len());
        let rows = groups.into_iter().map(|(place, (processes, ns))| {
            row![
                place,
                units::time(ns),
                units::count(processes.len() as u64),
                self.summary.name_processes(&processes)
            ]
        });
        self.table(
            row![
                if self.is_live() {
                    "<Where it is now"
                } else {
                    "<Where it ended"
                },
                "For",
                "Processes",
                "<Which"
            ],
            rows,
            self.top,
        )
    }
}

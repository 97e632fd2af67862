//! The summary as text that fits a screen.

use super::{
    findings,
    table::{printable, shortened, table},
};
use crate::{
    analysis::{
        grouping::{Callers, GroupBy},
        *,
    },
    symbols::kernel_name,
    trace::*,
    units::{self, counted},
};
use std::collections::BTreeMap;

const NAME_WIDTH: usize = 44;

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$(String::from($cell)),*] };
}

pub(super) use row;

#[derive(Clone, Copy)]
pub struct Layout {
    /// The most rows of a table. Zero means all of them, with names in full.
    pub top: usize,
    pub group_by: GroupBy,
}

pub fn render(summary: &Summary, Layout { top, group_by }: Layout) -> String {
    let page = Page {
        summary,
        top: if top == 0 { usize::MAX } else { top },
        callers: summary.callers(),
    };
    let roofline = super::roofline::command(summary).map(|command| {
        format!(
            "For the costliest kernel's roofline: {}\n",
            printable(&command)
        )
    });
    let sections = [
        warnings(summary)
            .iter()
            .map(|warning| format!("Warning: {}\n", printable(warning)))
            .collect(),
        page.heading() + &page.memory_mode(),
        if group_by == GroupBy::Site {
            page.constructs()
        } else {
            page.groups(group_by)
        },
        page.spreads(),
        page.breakdowns(),
        page.activities(),
        page.first_calls(),
        page.paging(),
        page.devices(),
        page.variables(),
        page.hotspots(),
        page.regions(),
        page.locks(),
        page.mpi_calls(),
        page.host_events(),
        page.whereabouts(),
        page.running(),
        page.notes(),
        findings::render(
            &summary.findings.ranked(),
            summary.processes.len(),
            top == 0,
        ),
        roofline.unwrap_or_default(),
    ];
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Of the ranked sites, in full.
pub fn labels(summary: &Summary) -> Vec<String> {
    let page = Page {
        summary,
        top: usize::MAX,
        callers: summary.callers(),
    };
    summary
        .ranked_sites()
        .iter()
        .map(|(site, _)| page.label(site))
        .collect()
}

pub struct Page<'a> {
    pub summary: &'a Summary,
    pub top: usize,
    callers: BTreeMap<&'a Site, Callers<'a>>,
}

/// A tally's time and bytes, as two cells.
fn copied(tally: Tally) -> [String; 2] {
    if tally.count == 0 {
        Default::default()
    } else {
        [
            units::time(tally.ns),
            if tally.bytes == 0 {
                "-".into()
            } else {
                units::bytes(tally.bytes)
            },
        ]
    }
}

fn copy_cells(copies: &Copies) -> Vec<String> {
    [copies.to_device, copies.from_device, copies.between_devices]
        .map(copied)
        .concat()
}

fn copy_headings() -> Vec<String> {
    row![
        "To GPU",
        "bytes",
        "From GPU",
        "bytes",
        "GPU to GPU",
        "bytes"
    ]
}

fn cost_row(label: String, costs: &Costs) -> Vec<String> {
    let unless_zero = |count: u64, text: String| if count == 0 { String::new() } else { text };
    let calls = unless_zero(costs.calls, units::count(costs.calls));
    let host = unless_zero(costs.host_ns, units::time(costs.host_ns));
    [
        row![
            label,
            calls,
            host,
            unless_zero(costs.kernels.count, units::time(costs.kernels.ns))
        ],
        copy_cells(&costs.copies),
    ]
    .concat()
}

pub fn activity_name(kind: &ActivityKind) -> String {
    match kind {
        ActivityKind::Kernel(symbol) => kernel_name::readable(symbol),
        ActivityKind::Transfer(Direction::HostToDevice) => "[copy to GPU]".into(),
        ActivityKind::Transfer(Direction::DeviceToHost) => "[copy from GPU]".into(),
        ActivityKind::Transfer(Direction::DeviceToDevice) => "[copy GPU to GPU]".into(),
        ActivityKind::Transfer(Direction::HostToHost) => "[copy host to host]".into(),
        ActivityKind::Transfer(Direction::Fill) => "[fill]".into(),
    }
}

pub fn more(total: usize, shown: usize) -> String {
    if total > shown {
        format!(
            "... and {} more (--top 0 shows all)\n",
            units::count((total - shown) as u64)
        )
    } else {
        String::new()
    }
}

impl Page<'_> {
    /// Nothing if there are no rows.
    pub fn table(
        &self,
        heading: Vec<String>,
        rows: impl ExactSizeIterator<Item = Vec<String>>,
        shown: usize,
    ) -> String {
        let count = rows.len();
        let rows: Vec<_> = [heading].into_iter().chain(rows.take(shown)).collect();
        if count == 0 {
            String::new()
        } else {
            table(&rows) + &more(count, shown)
        }
    }

    pub fn name(&self, name: &str) -> String {
        if self.top == usize::MAX {
            name.into()
        } else {
            shortened(name, NAME_WIDTH)
        }
    }

    fn heading(&self) -> String {
        let processes = &self.summary.processes;
        let Some(longest) = processes.iter().max_by_key(|process| process.run_ns()) else {
            return String::new();
        };
        let (command, time) = (
            shortened(&longest.command, 60),
            units::time(longest.run_ns()),
        );
        // Other tools' files may not tell these.
        let place = [
            (longest.pid != 0).then(|| longest.name()),
            (!longest.host.is_empty()).then(|| format!("on {}", longest.host)),
        ];
        let place = Some(place.into_iter().flatten().collect::<Vec<_>>().join(" "))
            .filter(|place| !place.is_empty());
        let who = format!(
            "{}{}",
            if command.is_empty() {
                "a trace"
            } else {
                &command
            },
            place.map(|place| format!(" ({place})")).unwrap_or_default()
        );
        let many = if processes.len() > 1 {
            format!("{} processes added up; the longest is ", processes.len())
        } else {
            String::new()
        };
        format!("hsaprof: {many}{}, {time}\n", printable(&who))
    }

    /// Nothing unless its line has several.
    fn shared_callers(&self, site: &Site) -> &[(&Frame, Costs)] {
        self.callers
            .get(site)
            .filter(|callers| callers.is_shared)
            .map_or(&[], |callers| &callers.rows)
    }

    /// Instances of a template share a line, and files may share a name. The caller or the function tells them apart.
    pub fn label(&self, site: &Site) -> String {
        let (place, directive) = (site.place(), self.name(&site.directive()));
        if let [(caller, _)] = self.shared_callers(site) {
            return format!(
                "{} {directive} from {}",
                self.name(&place),
                self.name(&caller.place())
            );
        }
        let is_namesake = |other: &&Site| {
            other.line == site.line && other.function != site.function && other.place() == place
        };
        match site
            .function
            .as_ref()
            .filter(|_| self.summary.sites.keys().any(|other| is_namesake(&other)))
        {
            Some(function) => format!(
                "{} {directive} in {}",
                self.name(&place),
                self.name(function)
            ),
            None => format!("{} {directive}", self.name(&place)),
        }
    }

    fn constructs(&self) -> String {
        let sites = self.summary.ranked_sites();
        let mut rows = vec![
            [
                row!["<Construct", "Calls", "Host", "Kernels"],
                copy_headings(),
            ]
            .concat(),
        ];
        for (rank, (site, costs)) in sites.iter().enumerate().take(self.top) {
            rows.push(cost_row(self.label(site), costs));
            let (callers, shown) = (
                Some(self.shared_callers(site))
                    .filter(|callers| callers.len() > 1 && rank < self.top.div_ceil(2))
                    .unwrap_or_default(),
                self.top.div_ceil(3),
            );
            let shown = if callers.len() == shown + 1 {
                callers.len()
            } else {
                shown
            };
            rows.extend(callers.iter().take(shown).map(|(caller, costs)| {
                cost_row(format!("  from {}", self.name(&caller.place())), costs)
            }));
            if let Some(rest) = callers.get(shown..).filter(|rest| !rest.is_empty()) {
                let mut sum = Costs::default();
                rest.iter().for_each(|(_, costs)| sum.merge(costs.clone()));
                rows.push(cost_row(format!("  from {} more", rest.len()), &sum));
            }
        }
        for (label, costs) in [
            ("(start-up)", &self.summary.startup),
            ("(outside any construct)", &self.summary.outside),
        ] {
            if *costs != Costs::default() {
                rows.push(cost_row(label.into(), costs));
            }
        }
        if rows.len() == 1 {
            String::new()
        } else {
            table(&rows) + &more(sites.len(), self.top)
        }
    }

    fn groups(&self, by: GroupBy) -> String {
        let groups = self.summary.groups(by);
        let rows = groups.iter().map(|group| {
            let function = group
                .site
                .as_ref()
                .and_then(|site| site.function.as_ref())
                .map(|name| format!(" in {}", self.name(name)));
            cost_row(
                self.name(&group.name) + &function.unwrap_or_default(),
                &group.costs,
            )
        });
        let title = format!("<{}{}", by.name()[..1].to_uppercase(), &by.name()[1..]);
        self.table(
            [row![title, "Calls", "Host", "Kernels"], copy_headings()].concat(),
            rows,
            self.top,
        )
    }

    /// A template's kernel is named after its one caller, since the name of a lambda says nothing.
    fn activity_label(&self, kind: &ActivityKind) -> String {
        let is_its = |site: &&&Site| matches!(kind, ActivityKind::Kernel(symbol) if site.kernel_symbol.as_ref() == Some(symbol));
        match self
            .callers
            .keys()
            .find(is_its)
            .map(|site| self.shared_callers(site))
        {
            Some([(caller, _)]) if self.top != usize::MAX => {
                format!(
                    "{} from {}",
                    shortened(&activity_name(kind), 24),
                    self.name(&caller.place())
                )
            }
            _ => self.name(&activity_name(kind)),
        }
    }

    fn mpi_calls(&self) -> String {
        let mut calls: Vec<_> = self.summary.mpi_calls.iter().collect();
        calls.sort_by_key(|(_, moments)| std::cmp::Reverse(moments.total));
        let rows = calls.into_iter().map(|((name, site), moments)| {
            let [total, mean, max] =
                [moments.total, moments.mean() as u64, moments.max].map(units::time);
            row![
                total,
                units::count(moments.count),
                mean,
                max,
                self.name(name),
                site.as_ref()
                    .map(|site| self.name(&site.place()))
                    .unwrap_or_default()
            ]
        });
        self.table(
            row!["Time", "Calls", "Avg", "Max", "<Waiting in", "<At"],
            rows,
            self.top.div_ceil(2),
        )
    }

    fn breakdowns(&self) -> String {
        let total = |costs: &Costs| {
            costs
                .breakdown
                .parts()
                .into_iter()
                .fold(0, u64::saturating_add)
        };
        let mut sites = self.summary.ranked_sites();
        sites.retain(|(_, costs)| total(costs) > 0 && !self.summary.activities.is_empty());
        let shown = self.top.div_ceil(2);
        let mut rows = vec![row![
            "<Where its time went",
            "Time",
            "Allocation",
            "Copies",
            "In queue",
            "Kernel",
            "Runtime",
            "Not timed"
        ]];
        for (site, costs) in sites.iter().take(shown) {
            let shares = costs.breakdown.parts().map(|ns| {
                if ns == 0 {
                    String::new()
                } else {
                    units::percent(ns, total(costs))
                }
            });
            rows.push(
                [
                    row![self.label(site), units::time(total(costs))],
                    shares.into(),
                ]
                .concat(),
            );
        }
        if sites.is_empty() {
            String::new()
        } else {
            table(&rows) + &more(sites.len(), shown)
        }
    }

    fn activities(&self) -> String {
        let activities = self.summary.ranked_activities();
        if activities.is_empty() {
            return "The trace has no kernel and no copy.\n".into();
        }
        let total = activities.iter().fold(0u64, |sum, (_, activity)| {
            sum.saturating_add(activity.tally.ns)
        });
        let mut rows = vec![row![
            "Time%",
            "Time",
            "Calls",
            "Avg",
            "Min",
            "Max",
            "p50",
            "p99",
            "Bandwidth",
            "<GPU activity"
        ]];
        for (kind, activity) in activities.iter().take(self.top) {
            let (Tally { count, ns, .. }, durations) = (activity.tally, &activity.durations);
            let times = [
                activity.mean_ns(),
                durations.min(),
                durations.max(),
                durations.quantile(0.5),
                durations.quantile(0.99),
            ];
            rows.push(
                [
                    row![
                        units::percent(ns, total),
                        units::time(ns),
                        units::count(count)
                    ],
                    times.map(|ns| ns.map_or("-".into(), units::time)).to_vec(),
                    row![
                        activity
                            .bytes_per_second()
                            .map(units::rate)
                            .unwrap_or_default(),
                        self.activity_label(kind)
                    ],
                ]
                .concat(),
            );
        }
        table(&rows) + &more(activities.len(), self.top)
    }

    fn variables(&self) -> String {
        let (variables, shown) = (self.summary.ranked_variables(), self.top.div_ceil(2));
        let mut rows = vec![
            [
                row!["<Variable", "Copies"],
                copy_headings(),
                row!["<Copied at"],
            ]
            .concat(),
        ];
        for VariableUse {
            name,
            copies,
            sites,
        } in variables.iter().take(shown)
        {
            let most = if self.top == usize::MAX {
                usize::MAX
            } else {
                2
            };
            let mut seen = std::collections::BTreeSet::new();
            let mut places: Vec<_> = sites
                .iter()
                .map(|site| site.map_or("(outside)".into(), |site| self.name(&site.place())))
                .filter(|place| seen.insert(place.clone()))
                .collect();
            let rest = places.split_off(most.min(places.len())).len();
            places.extend((rest > 0).then(|| format!("{rest} more")));
            rows.push(
                [
                    row![self.name(name), units::count(copies.total().count)],
                    copy_cells(copies),
                    row![places.join(", ")],
                ]
                .concat(),
            );
        }
        if variables.is_empty() {
            String::new()
        } else {
            table(&rows) + &more(variables.len(), shown)
        }
    }

    fn host_events(&self) -> String {
        let mut events = self.summary.host_events();
        let has_regions = !self.summary.host.regions.is_empty() && self.top != usize::MAX;
        events.retain(|row| !(has_regions && row.domain == Domain::Ompt));
        // Allocations are recorded by default, and are a part of the constructs' host time.
        events.retain(|row| {
            row.domain != Domain::Mpi
                && (row.domain != Domain::Allocation || self.summary.activities.is_empty())
        });
        let mut rows = vec![row![
            "Time",
            "Calls",
            "Avg",
            "Min",
            "Max",
            "<Domain",
            "<Host event"
        ]];
        for statistics::Row {
            domain,
            name,
            moments,
        } in events.iter().take(self.top)
        {
            let [total, mean, min, max] = [
                moments.total,
                moments.mean() as u64,
                moments.min,
                moments.max,
            ]
            .map(|ns| {
                if moments.total == 0 {
                    "-".into()
                } else {
                    units::time(ns)
                }
            });
            rows.push(row![
                total,
                units::count(moments.count),
                mean,
                min,
                max,
                domain.name(),
                self.name(name)
            ]);
        }
        if events.is_empty() {
            String::new()
        } else {
            table(&rows) + &more(events.len(), self.top)
        }
    }

    fn notes(&self) -> String {
        let notes = notes(self.summary);
        let shown = self.top.max(10);
        let lines: String = notes
            .iter()
            .take(shown)
            .map(|note| format!("Note: {}\n", printable(note)))
            .collect();
        lines + &more(notes.len(), shown)
    }
}

/// What a report must say before any figure.
pub fn warnings(summary: &Summary) -> Vec<String> {
    let about = |(silence, processes): (&String, &Vec<usize>)| match summary.processes.len() {
        1 => silence.clone(),
        _ => format!(
            "{silence} This is about {}.",
            summary.name_processes(processes)
        ),
    };
    summary.silences.iter().map(about).collect()
}

/// All that a reader must know to trust the figures.
pub fn notes(summary: &Summary) -> Vec<String> {
    let mut notes = Vec::new();
    let mut tell = |count: u64, noun: &str, what: &str| {
        notes.extend((count > 0).then(|| format!("{} {what}", counted(count, noun))))
    };
    let on_host = summary.sites.values().map(|costs| costs.host_calls).sum();
    tell(on_host, "target region", "ran on the host, not on a GPU.");
    tell(summary.lost(), "record", "could not be written or read.");
    tell(
        summary.untimed,
        "GPU operation",
        "could not be timed. Counts and bytes include those, and times do not.",
    );
    tell(
        summary.unfinished,
        "GPU operation",
        "had not been seen to finish when the trace ended.",
    );
    let largest = units::time(summary.largest_shift_ns);
    tell(
        summary.shifted,
        "GPU operation",
        &format!(
            "had clock skew, corrected by a shift of up to {largest}. Durations are unchanged."
        ),
    );
    notes.extend(remarks(summary));
    notes
}

/// What the traces themselves say.
pub fn remarks(summary: &Summary) -> impl Iterator<Item = String> {
    let about = |(remark, processes): (&String, &Vec<usize>)| match processes[..] {
        [one] => {
            let process = &summary.processes[one];
            format!(
                "Process {}{} {remark}",
                process.pid,
                process
                    .rank
                    .map(|rank| format!(" (rank {rank})"))
                    .unwrap_or_default()
            )
        }
        _ => format!("Each of {} {remark}", summary.name_processes(processes)),
    };
    summary
        .notes
        .iter()
        .cloned()
        .chain(summary.remarks.iter().map(about))
}

//! What a run cost. A summary refers to no catalogue, so that any number of processes add up in it.
//!
//! Summaries are stored under their fields' names. A field may be added, and none may be renamed.

use super::{
    acceptance::{AcceptingComment, Criteria},
    activities::{Activities, Activity, ActivityKind},
    collectives::Collectives,
    costs::{Copies, Costs},
    counters::CounterMeter,
    devices::Devices,
    energy::EnergyMeter,
    finding::Findings,
    fold::{Analysis, Merge},
    host::HostCosts,
    last_state::{LastPlace, UnfinishedWork},
    marker_ranges::MarkerRanges,
    paging::PageFaults,
    pc_samples::PcSamples,
    proof::Obstacles,
    rank_times::RankTime,
    silence::Silence,
    statistics::{DomainStatistics, NamedMoments},
    steps::StepProfile,
    waits::{ForGpus, ForRanks, Waits},
};
use crate::model::{Catalogue, Domain, Event, Naming, Process, RangeNames, SharedSite, Site};
use serde::{Deserialize, Serialize};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

/// Declares [`Summary`] with a field for the output of each analysis, and [`Analyses`], which runs them all.
macro_rules! summary {
    (
        analyses { $($(#[$analysis_doc:meta])* $output:ident: $analysis:ty,)* }
        assembled { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }
    ) => {
        #[derive(Clone, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Summary {
            $($(#[$analysis_doc])* pub $output: <$analysis as Analysis>::Output,)*
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Summary {
            fn take_outputs_of(&mut self, other: &mut Self) {
                let offset = self.processes.len();
                $(merge_behind(&mut self.$output, std::mem::take(&mut other.$output), offset);)*
            }
        }

        #[derive(Default)]
        pub struct Analyses {
            $($output: $analysis,)*
        }

        impl Analysis for Analyses {
            type Output = Summary;

            fn use_naming(&mut self, naming: &Naming) {
                $(self.$output.use_naming(naming);)*
            }

            #[inline]
            fn event(&mut self, catalogue: &Catalogue, event: &Event) {
                $(self.$output.event(catalogue, event);)*
            }

            fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
                $(self.$output.event_outside_part(catalogue, event);)*
            }

            fn finish(self, catalogue: &Catalogue) -> Summary {
                Summary {
                    $($output: self.$output.finish(catalogue),)*
                    ..Summary::default()
                }
            }
        }
    };
}

summary! {
    // A new analysis needs only a line here.
    analyses {
        devices: Devices,
        energy: EnergyMeter,
        activities: Activities,
        counters: CounterMeter,
        /// The costs, by the marker range around them.
        ranges: MarkerRanges,
        mpi_calls: Waits<ForRanks>,
        hip_waits: Waits<ForGpus>,
        collectives: Collectives,
        paging: PageFaults,
        statistics: DomainStatistics,
        running: UnfinishedWork,
        /// Where each process that did not shut down was last.
        whereabouts: LastPlace,
        /// Why a trace has no kernels. A report starts with these.
        silences: Silence,
    }
    // The summarizer fills these, from analyses that feed each other or that give several fields.
    assembled {
        processes: Vec<Process>,
        /// For each process, the weight of all its sites.
        loads: Vec<u64>,
        sites: BTreeMap<SharedSite, Costs>,
        startup: Costs,
        outside: Costs,
        host: HostCosts,
        steps: Option<StepProfile>,
        rank_times: Vec<RankTime>,
        /// These come from files of their own, which have no process.
        pc_samples: PcSamples,
        findings: Findings,
        obstacles: Obstacles,
        comments: BTreeSet<AcceptingComment>,
        /// Which findings the user wants.
        #[serde(skip)]
        criteria: Criteria,
        untimed: u64,
        unfinished: u64,
        /// How many operations were moved to remove skew.
        shifted: u64,
        largest_shift_ns: u64,
        notes: Vec<String>,
        /// Each sentence that is said of single processes, without its subject, and the indices of those processes.
        remarks: BTreeMap<String, Vec<usize>>,
    }
}

/// Merges the result of further processes behind that of the first `offset`.
fn merge_behind<Output: Merge>(output: &mut Output, mut further: Output, offset: usize) {
    further.renumber_processes(offset);
    output.merge(further);
}

/// The copies of one variable, wherever they were made.
#[derive(Default)]
pub struct VariableUse<'a> {
    pub name: &'a str,
    pub copies: Copies,
    /// The costliest first. `None` is outside any construct.
    pub sites: Vec<Option<&'a Site>>,
}

impl Summary {
    /// Adds the processes of another summary. Of a further pass over the same launches, only the counters are taken.
    pub fn merge(&mut self, mut other: Self) {
        if !self.counters.are_repeated_by(&other.counters) {
            return self.add(other);
        }
        // A pass may have been cut short.
        if self.processes.len() == other.processes.len()
            && other.launch_count() > self.launch_count()
        {
            std::mem::swap(self, &mut other);
            self.criteria = std::mem::take(&mut other.criteria);
            self.pc_samples.merge(std::mem::take(&mut other.pc_samples));
        }
        self.counters
            .join(other.counters, other.processes.len() as u64);
        for note in other.notes {
            self.note(note);
        }
    }

    fn launch_count(&self) -> u64 {
        let kernels = self
            .activities
            .iter()
            .filter(|(kind, _)| matches!(kind, ActivityKind::Kernel(_)));
        kernels.map(|(_, activity)| activity.tally.count).sum()
    }

    fn add(&mut self, mut other: Self) {
        self.take_outputs_of(&mut other);
        let offset = self.processes.len();
        merge_behind(&mut self.sites, other.sites, offset);
        merge_behind(&mut self.remarks, other.remarks, offset);
        merge_behind(&mut self.steps, other.steps, offset);
        merge_behind(&mut self.rank_times, other.rank_times, offset);
        merge_behind(&mut self.findings, other.findings, offset);
        self.processes.extend(other.processes);
        self.loads.extend(other.loads);
        self.startup.merge(other.startup);
        self.outside.merge(other.outside);
        self.host.merge(other.host);
        self.pc_samples.merge(other.pc_samples);
        self.obstacles.merge(other.obstacles);
        self.comments.extend(other.comments);
        self.untimed += other.untimed;
        self.unfinished += other.unfinished;
        self.shifted += other.shifted;
        self.largest_shift_ns = self.largest_shift_ns.max(other.largest_shift_ns);
        for note in other.notes {
            self.note(note);
        }
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Why nothing was recorded, if no process entered a range of `record --range`.
    pub fn lack_of_recorded_range(&self) -> Option<String> {
        let mut names = RangeNames::default();
        for process in &self.processes {
            if process.recorded_ns() > 0 {
                return None;
            }
            names.extend(&process.setup.other_ranges);
        }
        let pattern = self.processes.first()?.setup.recorded_range.as_ref()?;
        Some(names.lack_of(pattern))
    }

    pub fn is_complete(&self) -> bool {
        self.processes.iter().all(|process| process.complete)
    }

    pub fn lost(&self) -> u64 {
        self.processes
            .iter()
            .fold(0, |sum, process| sum.saturating_add(process.lost))
    }

    pub fn site_costs(&self) -> impl Iterator<Item = (&Site, &Costs)> {
        self.sites.iter().map(|(site, costs)| (&**site, costs))
    }

    /// The sites, with the costliest first.
    pub fn ranked_sites(&self) -> Vec<(&Site, &Costs)> {
        let mut sites: Vec<_> = self.site_costs().collect();
        sites.sort_by_key(|(_, costs)| Reverse(costs.weight()));
        sites
    }

    /// The variables, with the one whose copies took longest first.
    pub fn ranked_variables(&self) -> Vec<VariableUse<'_>> {
        let of_sites = self.site_costs().map(|(site, costs)| (Some(site), costs));
        let mut uses = BTreeMap::<&str, Vec<(Option<&Site>, Copies)>>::new();
        for (site, costs) in of_sites.chain([(None, &self.outside)]) {
            for (name, copies) in &costs.variables {
                uses.entry(name).or_default().push((site, *copies));
            }
        }
        let mut variables = Vec::new();
        for (name, mut sites) in uses {
            sites.sort_by_key(|(_, copies)| Reverse(copies.total().ns));
            let mut variable = VariableUse {
                name,
                ..VariableUse::default()
            };
            for (site, copies) in sites {
                variable.copies += copies;
                variable.sites.push(site);
            }
            variables.push(variable);
        }
        variables.sort_by_key(|variable| Reverse(variable.copies.total().ns));
        variables
    }

    /// API calls, markers, OMPT's host side and operations on memory: what is neither GPU work nor a construct.
    pub fn host_events(&self) -> Vec<NamedMoments<'_>> {
        let mut rows = self.statistics.rows(|domain| {
            !matches!(
                domain,
                Domain::Kernel | Domain::Copy | Domain::Paging | Domain::Sample
            )
        });
        let is_offload = |row: &NamedMoments| {
            row.domain == Domain::Ompt
                && ["omp_target", "omp_device"]
                    .iter()
                    .any(|start| row.name.starts_with(start))
        };
        // Another tool's file has no sites, so there the callbacks are all that tells of constructs.
        let has_constructs = self.sites.values().any(|costs| costs.host_ns > 0);
        rows.retain(|row| !(has_constructs && is_offload(row)));
        rows
    }

    pub fn ranked_activities(&self) -> Vec<(&ActivityKind, &Activity)> {
        let mut activities: Vec<_> = self.activities.iter().collect();
        activities.sort_by_key(|(_, activity)| Reverse(activity.tally.ns));
        activities
    }
}

//! Runs every analysis over each trace, and adds up their results in a [`Summary`].

use super::{
    acceptance::AcceptingComment,
    activities::ActivityKind,
    attribution::{Attribution, CostedEvent},
    faults::MemoryFault,
    finding::{Finding, FindingKind},
    findings::{self, Observer, RunTimes},
    fold::Analysis,
    host::HostActivity,
    job::name_ranks,
    rank_times::RankTimes,
    rare_names::{self, RARE_NAMES},
    site_costs::SiteCosts,
    steps::Steps,
    summary::{Analyses, Summary},
    timing_quality::TimingQuality,
    union::Union,
    working_time::WorkingTime,
};
use crate::{
    model::{Catalogue, Event, Naming, Place, RangeKind, Sink},
    symbols::kernel_name,
    units,
};
use anyhow::Result;

const CRAY_NOTE: &str = "Kernels from Cray's compilers and classic Flang are named by procedure and line. These do not \
    tell files, variables or callers, and without OMPT nor a construct's host time and copies.";

pub struct Summarizer {
    /// The summary of the traces that have ended.
    pub total: Summary,
    naming: Naming,
    /// Whether findings and breakdowns are wanted.
    advises: bool,
    process: ProcessFolds,
}

/// All that follows the current trace.
struct ProcessFolds {
    analyses: Analyses,
    site_costs: SiteCosts,
    timing: TimingQuality,
    fault: MemoryFault,
    advice: Option<Advice>,
}

/// The analyses that findings and breakdowns need.
#[derive(Default)]
struct Advice {
    host: HostActivity,
    attribution: Attribution,
    observer: Observer,
    /// The time in which the agent hashed data, which is not the program's.
    checking: Union,
    working: WorkingTime,
    steps: Steps,
    rank_times: RankTimes,
}

impl Advice {
    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event, site_costs: &mut SiteCosts) {
        if let Some(RangeKind::DataCheck) = event.range_kind() {
            self.checking.add(event.time, event.end(), event.time);
        }
        self.working.event(&catalogue.process.gaps, event);
        self.host.event(catalogue, event);
        self.steps.event(catalogue, event);
        self.rank_times.event(catalogue, event);
        self.attribution.event(catalogue, event);
        self.pass_costed(catalogue, site_costs);
    }

    fn pass_costed(&mut self, catalogue: &Catalogue, site_costs: &mut SiteCosts) {
        self.attribution.take_costed(|costed| {
            if let CostedEvent::Call(call) = costed {
                site_costs.add_breakdown(call.site, call.breakdown);
            }
            self.observer.observe(catalogue, costed);
        });
    }

    fn finish(self, catalogue: &Catalogue, summary: &mut Summary) {
        let checking_ns = self.checking.total();
        let times = RunTimes {
            run_ns: catalogue.process.recorded_ns().saturating_sub(checking_ns),
            startup_ns: summary.startup.host_ns,
            working_ns: self.working.total().saturating_sub(checking_ns),
        };
        let host = self.host.finish(catalogue);
        summary
            .findings
            .add(findings::of_host(catalogue, &host, times.run_ns));
        summary.host = host.costs;
        let (of_offload, obstacles) = findings::of_offload(self.observer, catalogue, times);
        summary.findings.add(of_offload);
        summary.findings.found_in_first_process();
        summary.obstacles = obstacles;
        summary.steps = self.steps.finish(catalogue);
        summary.rank_times = self.rank_times.finish(catalogue);
        summary.comments = AcceptingComment::all_in(&catalogue.source);
    }
}

impl ProcessFolds {
    fn new(naming: &Naming, advises: bool) -> Self {
        let mut analyses = Analyses::default();
        analyses.use_naming(naming);
        Self {
            analyses,
            site_costs: SiteCosts::default(),
            timing: TimingQuality::default(),
            fault: MemoryFault::default(),
            advice: advises.then(Advice::default),
        }
    }

    fn finish(mut self, catalogue: &Catalogue) -> Summary {
        let mut summary = self.analyses.finish(catalogue);
        summary.processes.push(catalogue.process.clone());

        if let Some(advice) = &mut self.advice {
            advice.attribution.finish();
            advice.pass_costed(catalogue, &mut self.site_costs);
        }
        let charged = self.site_costs.finish(catalogue);
        summary.loads.push(charged.load());
        summary.sites = charged.sites;
        summary.startup = charged.startup;
        summary.outside = charged.outside;
        if let Some(advice) = self.advice {
            advice.finish(catalogue, &mut summary);
        }

        let timing = self.timing.finish(catalogue);
        summary.untimed = timing.untimed;
        summary.unfinished = timing.unfinished;
        summary.shifted = timing.shifted;
        summary.largest_shift_ns = timing.largest_shift_ns;

        let is_crays = |kind: &ActivityKind| matches!(kind, ActivityKind::Kernel(symbol) if kernel_name::is_crays_or_classic_flangs(symbol));
        if summary.activities.keys().any(is_crays) {
            summary.note(CRAY_NOTE.into());
        }
        if summary.statistics.has_folded_names()
            || summary.ranges.contains_key(&Some(RARE_NAMES.into()))
        {
            summary.note(rare_names::note());
        }
        summary.notes.extend(self.fault.finish(catalogue));
        add_readers_notes(catalogue, &mut summary);
        summary
    }
}

/// A note about one process may hold for a thousand ranks. It becomes a remark, which is said once of them all.
fn add_readers_notes(catalogue: &Catalogue, summary: &mut Summary) {
    let subject = format!("Process {} ", catalogue.process.pid);
    for note in &catalogue.notes {
        match note.strip_prefix(&subject) {
            Some(remark) => {
                summary.remarks.insert(remark.into(), vec![0]);
            }
            None => summary.note(note.clone()),
        }
    }
}

impl Summarizer {
    pub fn new(naming: Naming, advises: bool) -> Self {
        Self {
            total: Summary::default(),
            process: ProcessFolds::new(&naming, advises),
            naming,
            advises,
        }
    }
}

impl Sink for Summarizer {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let process = &mut self.process;
        process.analyses.event(catalogue, event);
        process.site_costs.event(catalogue, event);
        process.timing.event(catalogue, event);
        process.fault.event(catalogue, event);
        if let Some(advice) = &mut process.advice {
            advice.event(catalogue, event, &mut process.site_costs);
        }
        Ok(())
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        let process = &mut self.process;
        process.analyses.event_outside_part(catalogue, event);
        if let Some(advice) = &mut process.advice {
            advice.steps.event_outside_part(catalogue, event);
            advice.attribution.work_outside_part(event);
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let next = ProcessFolds::new(&self.naming, self.advises);
        let ended = std::mem::replace(&mut self.process, next);
        self.total.merge(ended.finish(catalogue));
        Ok(())
    }
}

impl Summary {
    /// Adds what only the whole job shows, once every process is in the summary.
    pub fn conclude_job(&mut self) {
        if let Some(missing) = self.missing_ranks().filter(|missing| !missing.is_empty()) {
            let names = name_ranks(&missing);
            let size = units::count(missing.count() + self.ranks().count());
            self.note(format!(
                "There is no trace of {names}, of {size} in the job. A rank leaves none if it uses no GPU, does not get \
                 hsaprof's environment, or cannot write to the output folder."
            ));
        }
        self.conclude_excerpt();
    }

    /// Like [`Self::conclude_job`], for a summary that is not meant to have every rank.
    pub fn conclude_excerpt(&mut self) {
        self.findings.add(findings::of_job(self));
        self.conclude_counters();
    }

    /// Renews the findings that counters give, as is needed once further passes have been merged.
    pub fn conclude_counters(&mut self) {
        self.findings
            .retain(|finding| !finding.kind.needs_counters());
        let found = findings::of_counters(self);
        // More waves or teams cannot help a kernel that is at its roof.
        let is_disproved = |finding: &Finding| {
            let place = finding.place.site().map_or(finding.place.clone(), |site| {
                Place::Site(site.without_callers())
            });
            matches!(
                finding.kind,
                FindingKind::LowOccupancy | FindingKind::LowParallelism
            ) && found
                .iter()
                .any(|praise| praise.kind == FindingKind::NearRoof && praise.place == place)
        };
        self.findings.retain(|finding| !is_disproved(finding));
        self.findings.add(found);
    }
}

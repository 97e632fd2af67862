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
    threads, units,
};
use anyhow::Result;
use std::slice;

const CRAY_NOTE: &str = "Kernels from Cray's compilers and classic Flang are named by procedure and line. These do not \
    tell files, variables or callers, and without OMPT nor a construct's host time and copies.";

/// Fewer events than this are not worth starting a thread for.
const FEWEST_SHARED_EVENTS: usize = 2048;

pub struct Summarizer {
    /// The summary of the traces that have ended.
    pub total: Summary,
    naming: Naming,
    /// Whether findings and breakdowns are wanted.
    advises: bool,
    process: ProcessFolds,
}

/// All that follows the current trace. The two parts know nothing of each other, and take about equally long.
struct ProcessFolds {
    tallies: Tallies,
    charges: Charges,
}

/// The analyses that need only the events.
struct Tallies {
    analyses: Analyses,
    timing: TimingQuality,
    fault: MemoryFault,
    /// `None` unless findings are wanted.
    course: Option<Course>,
}

/// How a run's time passed, which findings are held against.
#[derive(Default)]
struct Course {
    host: HostActivity,
    /// The time in which the agent hashed data, which is not the program's.
    checking: Union,
    working: WorkingTime,
    steps: Steps,
    rank_times: RankTimes,
}

/// The analyses that need what each operation cost.
struct Charges {
    site_costs: SiteCosts,
    /// `None` unless findings and breakdowns are wanted.
    advice: Option<Advice>,
}

#[derive(Default)]
struct Advice {
    attribution: Attribution,
    observer: Observer,
}

impl Tallies {
    fn events(&mut self, catalogue: &Catalogue, events: &[Event]) {
        for event in events {
            self.analyses.event(catalogue, event);
            self.timing.event(catalogue, event);
            self.fault.event(catalogue, event);
            if let Some(course) = &mut self.course {
                course.event(catalogue, event);
            }
        }
    }
}

impl Charges {
    fn events(&mut self, catalogue: &Catalogue, events: &[Event]) {
        for event in events {
            self.site_costs.event(catalogue, event);
            if let Some(advice) = &mut self.advice {
                advice.attribution.event(catalogue, event);
                advice.pass_costed(catalogue, &mut self.site_costs);
            }
        }
    }
}

impl Advice {
    fn pass_costed(&mut self, catalogue: &Catalogue, site_costs: &mut SiteCosts) {
        self.attribution.take_costed(|costed| {
            if let CostedEvent::Call(call) = costed {
                site_costs.add_breakdown(call.site, call.breakdown);
            }
            self.observer.observe(catalogue, costed);
        });
    }
}

impl Course {
    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if let Some(RangeKind::DataCheck) = event.range_kind() {
            self.checking.add(event.time, event.end(), event.time);
        }
        self.working.event(&catalogue.process.gaps, event);
        self.host.event(catalogue, event);
        self.steps.event(catalogue, event);
        self.rank_times.event(catalogue, event);
    }

    fn finish(self, catalogue: &Catalogue, observer: Observer, summary: &mut Summary) {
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
        let (of_offload, obstacles) = findings::of_offload(observer, catalogue, times);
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
            tallies: Tallies {
                analyses,
                timing: TimingQuality::default(),
                fault: MemoryFault::default(),
                course: advises.then(Course::default),
            },
            charges: Charges {
                site_costs: SiteCosts::default(),
                advice: advises.then(Advice::default),
            },
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Summary {
        let Self {
            tallies,
            mut charges,
        } = self;
        let mut summary = tallies.analyses.finish(catalogue);
        summary.processes.push(catalogue.process.clone());

        if let Some(advice) = &mut charges.advice {
            advice.attribution.finish();
            advice.pass_costed(catalogue, &mut charges.site_costs);
        }
        let charged = charges.site_costs.finish(catalogue);
        summary.loads.push(charged.load());
        summary.sites = charged.sites;
        summary.startup = charged.startup;
        summary.outside = charged.outside;
        if let Some((course, advice)) = tallies.course.zip(charges.advice) {
            course.finish(catalogue, advice.observer, &mut summary);
        }

        let timing = tallies.timing.finish(catalogue);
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
        summary.notes.extend(tallies.fault.finish(catalogue));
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
        self.events(catalogue, slice::from_ref(event))
    }

    fn events(&mut self, catalogue: &Catalogue, events: &[Event]) -> Result<()> {
        let ProcessFolds { tallies, charges } = &mut self.process;
        if events.len() < FEWEST_SHARED_EVENTS {
            tallies.events(catalogue, events);
            charges.events(catalogue, events);
            return Ok(());
        }
        threads::join(
            || charges.events(catalogue, events),
            || tallies.events(catalogue, events),
        );
        Ok(())
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        let ProcessFolds { tallies, charges } = &mut self.process;
        tallies.analyses.event_outside_part(catalogue, event);
        if let Some(course) = &mut tallies.course {
            course.steps.event_outside_part(catalogue, event);
        }
        if let Some(advice) = &mut charges.advice {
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
                Place::at(site.without_callers())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        formats::summary,
        model::{Call, Detail, HostRange, Origin, Phase, Site, SiteId},
    };

    #[test]
    fn a_batch_on_two_threads_gives_what_its_events_give_one_by_one() {
        let catalogue = Catalogue {
            sites: vec![Site::default()],
            ..Catalogue::default()
        };
        let call = |index: u64| Event {
            time: 1000 * index,
            thread: 1,
            id: index + 1,
            parent: None,
            origin: Origin::Site(SiteId(0)),
            detail: Detail::Range(HostRange {
                end: 1000 * index + 700,
                was_ended: true,
                kind: RangeKind::Construct(Call {
                    phase: Phase::Target,
                    host_ns: 700,
                    device: None,
                    is_announced: true,
                    trip_count: None,
                }),
            }),
        };
        let events = Vec::from_iter((0..FEWEST_SHARED_EVENTS as u64).map(call));
        let [whole, single] = [events.len(), 1].map(|batch_length| {
            let mut summarizer = Summarizer::new(Naming::default(), true);
            for batch in events.chunks(batch_length) {
                summarizer.events(&catalogue, batch).unwrap();
            }
            summarizer.end(&catalogue).unwrap();
            summarizer.total
        });
        assert_eq!(whole.sites[&Site::default()].calls, events.len() as u64);
        assert_eq!(whole.ranges[&None].calls, events.len() as u64);
        assert!(summary::encode(&whole) == summary::encode(&single));
    }
}

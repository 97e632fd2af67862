//! Turns the tally of one process's steps into its profile: what was different in slow steps, and what grows.

use super::{
    finder::Loop,
    log::{Subject, SubjectId, WorkCosts, WorkLog},
    profile::{
        Cause, CauseKind, MemoryGrowth, OccasionalWork, SlowStep, Slowdown, StepProfile, StepWork,
        TypicalStep, WorkKind,
    },
    tally::{Makeup, StepTally},
};
use crate::{
    model::{Catalogue, Frame, Origin, SharedSite, Site, true_callers_of},
    symbols::kernel_name,
};
use std::{cmp::Reverse, collections::BTreeSet};

const MOST_CAUSES: usize = 3;
/// A trend needs this many steps in each quarter of the run.
const FEWEST_IN_A_QUARTER: usize = 5;

struct Explainer<'a> {
    catalogue: &'a Catalogue,
    log: &'a WorkLog,
    callers: Vec<Option<&'a Frame>>,
    tally: &'a StepTally,
}

fn cause_kind(subject: &Subject, costs: &WorkCosts, usual: &WorkCosts) -> CauseKind {
    let excess_ns = costs.ns().saturating_sub(usual.ns());
    let is_most = |own: u64, usual: u64| own.saturating_sub(usual) >= excess_ns / 2;
    // What the further calls would have taken at their usual time.
    let further_calls = costs.calls.saturating_sub(usual.calls);
    let of_further_calls = further_calls.saturating_mul(usual.ns()) / usual.calls.max(1);
    match subject {
        Subject::Mpi(..) => CauseKind::Mpi,
        Subject::Startup => CauseKind::Runtime,
        _ if costs.calls >= 2 * usual.calls || of_further_calls >= excess_ns / 2 => {
            CauseKind::Calls
        }
        _ if is_most(costs.kernel_ns, usual.kernel_ns) => CauseKind::Kernel,
        _ if is_most(costs.copy_ns, usual.copy_ns) => CauseKind::Copies,
        _ => CauseKind::Runtime,
    }
}

fn quantile(steps: &[Makeup], quarters: usize, figure: impl Fn(&Makeup) -> u64) -> u64 {
    let mut figures: Vec<u64> = steps.iter().map(figure).collect();
    figures.sort_unstable();
    figures[(figures.len() - 1) * quarters / 4]
}

/// A step with the median of each figure of these.
fn median_makeup(steps: &[Makeup]) -> Makeup {
    let subjects: BTreeSet<_> = steps.iter().flat_map(|step| step.costs.keys()).collect();
    let median_costs = |subject: &SubjectId| {
        let median = |figure: fn(&WorkCosts) -> u64| {
            quantile(steps, 2, |step| step.costs.get(subject).map_or(0, figure))
        };
        WorkCosts {
            calls: median(|costs| costs.calls),
            host_ns: median(|costs| costs.host_ns),
            kernel_ns: median(|costs| costs.kernel_ns),
            copy_ns: median(|costs| costs.copy_ns),
            copy_bytes: median(|costs| costs.copy_bytes),
            host_after_ns: median(|costs| costs.host_after_ns),
            mapped_bytes: 0,
        }
    };
    Makeup {
        index: 0,
        ns: quantile(steps, 2, |step| step.ns),
        costs: subjects
            .into_iter()
            .map(|subject| (*subject, median_costs(subject)))
            .collect(),
    }
}

impl Explainer<'_> {
    fn site(&self, origin: Origin) -> Option<Site> {
        match origin {
            Origin::Site(site) => Some(self.catalogue[site].at_caller(self.callers[site.0])),
            Origin::Startup | Origin::Outside => None,
        }
    }

    fn work(&self, subject: SubjectId) -> StepWork {
        let work = |kind, name: &str, origin| StepWork {
            kind,
            name: name.into(),
            site: self.site(origin).map(SharedSite::from),
        };
        match self.log.subject(subject) {
            Subject::Construct(site) => {
                let directive = self.catalogue[*site].directive();
                work(WorkKind::Construct, &directive, Origin::Site(*site))
            }
            Subject::Kernel(kernel, origin) => {
                let name = kernel_name::readable(&self.catalogue[*kernel].symbol);
                work(WorkKind::Kernel, &name, *origin)
            }
            Subject::Copy(direction, origin) => work(WorkKind::Copy, direction.words(), *origin),
            Subject::Mpi(function, origin) => work(WorkKind::Mpi, function, *origin),
            Subject::Range(name) => work(WorkKind::Range, name, Origin::Outside),
            Subject::Startup => work(WorkKind::Startup, "start-up", Origin::Outside),
        }
    }

    /// A step's time without that in MPI.
    fn own_ns(&self, step: &Makeup) -> u64 {
        let is_mpi = |subject: &SubjectId| matches!(self.log.subject(*subject), Subject::Mpi(..));
        let in_mpi = step.costs.iter().filter(|(subject, _)| is_mpi(subject));
        in_mpi.fold(step.ns, |ns, (_, costs)| ns.saturating_sub(costs.ns()))
    }

    /// The differences that make up a tenth or more of a step's excess.
    fn causes(&self, step: &Makeup, usual_step: &Makeup) -> Vec<Cause> {
        let step_excess_ns = step.ns.saturating_sub(usual_step.ns);
        let mut causes = Vec::new();
        for (subject, costs) in step.costs.iter().filter(|_| step_excess_ns > 0) {
            let usual = usual_step.costs.get(subject).copied().unwrap_or_default();
            let own_kind = cause_kind(self.log.subject(*subject), costs, &usual);
            let differences = [
                (own_kind, costs.ns().saturating_sub(usual.ns())),
                (
                    CauseKind::Host,
                    costs.host_after_ns.saturating_sub(usual.host_after_ns),
                ),
            ];
            for (kind, excess_ns) in differences {
                if excess_ns > step_excess_ns / 10 {
                    causes.push(Cause {
                        kind,
                        work: self.work(*subject),
                        excess_ns,
                        costs: *costs,
                        usual,
                    });
                }
            }
        }
        causes.sort_by_key(|cause| Reverse(cause.excess_ns));
        causes.truncate(MOST_CAUSES);
        causes
    }

    fn slow_step(&self, step: &Makeup, typical: &Makeup) -> SlowStep {
        SlowStep {
            index: step.index,
            process: 0,
            ns: step.ns,
            excess_ns: step.ns.saturating_sub(typical.ns),
            own_excess_ns: self.own_ns(step).saturating_sub(self.own_ns(typical)),
            causes: self.causes(step, typical),
        }
    }

    /// The work that at most half of the steps have, and more than one. The costliest comes first.
    fn occasional(&self) -> Vec<OccasionalWork> {
        let some_steps = 2..=self.tally.durations.count() / 2;
        let mut occasional = Vec::new();
        for (subject, total) in (0..).map(SubjectId).zip(&self.tally.totals) {
            let is_range = matches!(self.log.subject(subject), Subject::Range(_));
            if some_steps.contains(&total.step_count) && !is_range {
                occasional.push(OccasionalWork {
                    work: self.work(subject),
                    step_count: total.step_count,
                    ns: total.costs.ns().saturating_add(total.costs.host_after_ns),
                });
            }
        }
        occasional.sort_by_key(|work| Reverse(work.ns));
        occasional
    }

    /// Each quarter of the steps must be slower than the one before. The last must be a fifth slower than the first, and
    /// three in four of its steps slower than three in four of the first's.
    fn slowdown(&self) -> Option<Slowdown> {
        let samples = &self.tally.samples;
        let size = Some(samples.len() / 4).filter(|size| *size >= FEWEST_IN_A_QUARTER)?;
        let quarters: Vec<_> = samples.rchunks_exact(size).take(4).rev().collect();
        let time = |quarter: usize, quartile| quantile(quarters[quarter], quartile, |step| step.ns);
        let early_ns = time(0, 2);
        let late_ns = time(3, 2);
        let is_rising = (1..4).all(|quarter| time(quarter, 2) > time(quarter - 1, 2));
        let is_clear = late_ns.saturating_sub(early_ns) >= early_ns / 5 && time(3, 1) > time(0, 3);
        (is_rising && is_clear).then(|| Slowdown {
            process: 0,
            early_ns,
            late_ns,
            cause: self
                .causes(&median_makeup(quarters[3]), &median_makeup(quarters[0]))
                .into_iter()
                .next(),
        })
    }

    fn memory_growth(&self) -> Option<MemoryGrowth> {
        let tally = self.tally;
        let by_subject = (0..).map(SubjectId).zip(&tally.totals);
        let (subject, _) = by_subject.max_by_key(|(_, total)| total.costs.mapped_bytes)?;
        let changes = tally.totals.iter().map(|total| total.costs.mapped_bytes);
        let bytes = u64::try_from(changes.fold(0, i64::saturating_add)).ok()?;
        // The first step and the last are not in the totals of what is mapped.
        let is_steady = 4 * (tally.growing_count + 2) >= 3 * tally.durations.count();
        let variable = self.log.mapped_variables.get(&subject);
        (is_steady && tally.growing_count >= 3 && bytes > 0).then(|| MemoryGrowth {
            process: 0,
            bytes_per_step: bytes / tally.growing_count,
            work: self.work(subject),
            variable: variable.map(|variable| self.catalogue[*variable].clone()),
        })
    }
}

/// `None` if no step began in the part of the run that was chosen.
pub fn profile(
    catalogue: &Catalogue,
    steps: &Loop<StepTally>,
    log: &WorkLog,
) -> Option<StepProfile> {
    let tally = &steps.fold;
    let typical = tally.typical()?;
    let explainer = Explainer {
        catalogue,
        log,
        callers: true_callers_of(&catalogue.sites),
        tally,
    };
    let slow_step = |step| explainer.slow_step(step, typical);
    let slowest: Vec<_> = tally.slowest.iter().map(slow_step).collect();
    let typical_costs = typical.costs.iter();
    Some(StepProfile {
        count: tally.durations.count(),
        lowest_index: tally.lowest_index?,
        processes: 1,
        opener: explainer.work(steps.opener),
        durations: tally.durations.clone(),
        first: tally.first.as_ref().map(slow_step),
        typical: TypicalStep {
            index: typical.index,
            process: 0,
            ns: typical.ns,
            own_ns: explainer.own_ns(typical),
            work: typical_costs
                .map(|(subject, costs)| (explainer.work(*subject), *costs))
                .collect(),
        },
        occasional: explainer.occasional(),
        delays: slowest.clone(),
        slowest,
        slowdown: explainer.slowdown(),
        memory_growth: explainer.memory_growth(),
    })
}

//! What a reader must know to trust the figures that come from hardware counters.

use crate::{
    analysis::{
        ActivityKind, Summary,
        counters::{Launches, PlacedKernel, Roofs},
    },
    model::Roof,
    sys::counting::NOTHING_COUNTED,
    units,
};
use std::collections::BTreeSet;

const MOST_NAMES: usize = 5;

/// Such as `a.c:5, a.c:9 and 3 more`. `None` if there are no kernels.
fn names<'a>(kernels: impl Iterator<Item = &'a PlacedKernel>) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut names: Vec<_> = kernels
        .map(|kernel| kernel.place.name())
        .filter(|name| seen.insert(name.clone()))
        .collect();
    if names.len() > MOST_NAMES + 1 {
        let more = names.split_off(MOST_NAMES).len();
        names.push(format!("{more} more"));
    }
    (!names.is_empty()).then(|| units::listed(&names))
}

fn names_if(
    summary: &Summary,
    is_wanted: impl Fn(&PlacedKernel, &Launches) -> bool,
) -> Option<String> {
    let kernels = summary.counters.ranked().into_iter();
    names(
        kernels
            .filter(|(kernel, counts)| is_wanted(kernel, &counts.launches()))
            .map(|(kernel, _)| kernel),
    )
}

/// The kernels that failed their check.
pub fn warning(summary: &Summary) -> Option<String> {
    let kernels = summary.counters.ranked();
    let wrong = kernels
        .iter()
        .find_map(|(_, counts)| counts.launches().wrong_waves())?;
    Some(format!(
        "The metrics of {} are withheld. SQ_WAVES was {} in a launch whose grid has {} waves, so other work was counted too, or \
         the counters are not right on this GPU.",
        names_if(summary, |_, launches| launches.wrong_waves().is_some())?,
        units::count(wrong.counted),
        units::count(wrong.expected)
    ))
}

fn describe_roofs(roofs: &Roofs) -> String {
    let rate = |roof| roofs.rates.get(&roof).copied();
    let bandwidth = rate(Roof::Memory).map(units::rate);
    let arithmetic =
        rate(Roof::VectorFp64).map(|rate| format!("{} of FP64", units::flop_rate(rate)));
    let rates = units::listed(&Vec::from_iter(bandwidth.into_iter().chain(arithmetic)));
    match roofs.product.as_ref().filter(|_| !roofs.are_measured) {
        Some(product) => format!(
            "The roofs are the published peaks of an {product}, which no kernel quite reaches: {rates}."
        ),
        None => format!("The roofs are measured ones: {rates}."),
    }
}

fn roofs_notes(summary: &Summary) -> BTreeSet<String> {
    const UNKNOWN: &str = "The GPU's roofs are not known, so its kernels have no bound. `hsaprof report --roofs` takes measured ones.";

    let kernels = summary
        .counters
        .ranked()
        .into_iter()
        .map(|(_, counts)| counts.launches());
    let has_rate = |launches: &Launches| {
        let metrics = launches.metrics();
        metrics
            .bytes_per_second
            .or(metrics.flops_per_second)
            .is_some()
    };
    kernels
        .filter(has_rate)
        .map(|launches| launches.roofs().map_or(UNKNOWN.into(), describe_roofs))
        .collect()
}

/// Under `--roofline`, the kernels whose turns did not suffice.
fn turns_notes(summary: &Summary) -> impl Iterator<Item = String> {
    let seldom = names(summary.counters.lacking_a_set().map(|(kernel, _)| kernel));
    let is_partly_described = |kernel: &PlacedKernel, _: &Launches| {
        let activity = summary
            .activities
            .get(&ActivityKind::Kernel(kernel.name.clone()));
        activity.is_some_and(|activity| {
            summary.counters.of_kernel(&kernel.name).described() < activity.tally.count
        })
    };
    let seldom = seldom.map(|names| {
        format!("Some figures of {names} are missing or of only some launches: too few had the same grid and trip count for every set of counters. --passes runs the command again for those.")
    });
    let partly = names_if(summary, is_partly_described)
        .map(|names| format!("The figures of {names} leave out launches of grids and trip counts that were not counted."));
    seldom.into_iter().chain(partly)
}

pub fn notes(summary: &Summary) -> Vec<String> {
    let counters = &summary.counters;
    let setups = || summary.processes.iter().map(|process| &process.setup);
    let mut notes = Vec::new();
    let ran_alone: u64 = counters
        .kernels
        .values()
        .map(|counts| counts.ran_alone)
        .sum();
    let was_asked = setups().any(|setup| !setup.counters.is_empty());
    let is_explained = summary
        .notes
        .iter()
        .any(|note| note.starts_with(NOTHING_COUNTED));
    if ran_alone > 0 {
        notes.push(format!(
            "{} of the launches ran alone to be counted. The times include those, and what was held up for them.",
            units::count(ran_alone)
        ));
    } else if counters.kernels.is_empty() && was_asked && !is_explained {
        notes.push("No kernel was counted. Check the filters against the kernels' names.".into());
    }
    if counters.joined > 0 {
        notes.push(format!(
            "Only the counters are taken from {} over the same launches.",
            units::counted(counters.joined, "further run")
        ));
    }
    notes.extend(roofs_notes(summary));
    if setups().any(|setup| setup.counts_in_turns) {
        notes.extend(turns_notes(summary));
    }
    if names_if(summary, |_, launches| launches.may_halve_reads()).is_some() {
        notes.push("The bytes read are FETCH_SIZE's, and the file does not name its GPU. On gfx950 that may be half of the truth.".into());
    }
    if names_if(summary, |_, launches| launches.lacks_wide_reads()).is_some() {
        notes.push("The bytes read are not known without the count of 128-byte reads, which is TCC_BUBBLE on gfx942 and TCC_EA0_RDREQ_128B on gfx950.".into());
    }
    let is_ours = setups().any(|setup| setup.traces_kernels.is_some());
    if is_ours && names_if(summary, |_, launches| launches.unchecked() > 0).is_some() {
        notes.push("Some counts are not checked against their grids, since their pass had no room for SQ_WAVES.".into());
    }
    notes
}

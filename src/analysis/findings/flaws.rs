//! The findings of kernels' machine code. A line that several kernels share has one.

use super::flaw_wording::{Setting, describe, kind_of};
use crate::{
    analysis::finding::Finding,
    model::{BuiltKernel, Defect, Flaw, Place, Site, SourceFacts},
    symbols::kernel_name,
    sys::libraries::is_vendors_kernel,
    units,
};
use std::collections::{BTreeMap, BTreeSet};

/// A kernel, and what it did in a run.
pub struct Suspect<'a> {
    pub setting: Setting<'a>,
    /// The place of a flaw that has no line.
    pub place: &'a Place,
    pub launches: u64,
    /// `None` where there was no run.
    pub ns: Option<u64>,
}

fn place_of(flaw: &Flaw, suspect: &Suspect) -> Place {
    match (&flaw.at, suspect.place) {
        (Some(at), _) => Place::at(Site::of_line(at)),
        (None, Place::Site(site)) => Place::at(site.without_callers()),
        (None, place) => place.clone(),
    }
}

fn finding(place: Place, flaw: &Flaw, suspects: &[&Suspect]) -> Option<Finding> {
    let costliest = suspects.iter().rev().max_by_key(|suspect| suspect.ns)?;
    let (mut fact, advice) = describe(flaw, costliest.setting);
    let symbols: BTreeSet<_> = suspects
        .iter()
        .map(|suspect| &suspect.setting.kernel.symbol)
        .collect();
    if symbols.len() > 1 {
        fact += &format!(
            ". It is in {}",
            units::counted(symbols.len() as u64, "kernel")
        );
    }
    let place = match place {
        Place::Site(site) => Place::at(Site {
            kernel_symbol: Some(
                kernel_name::without_suffix(&costliest.setting.kernel.symbol).into(),
            ),
            ..site.to_site()
        }),
        other => other,
    };
    let ns = suspects
        .iter()
        .filter_map(|suspect| suspect.ns)
        .reduce(u64::saturating_add);
    let launches = suspects
        .iter()
        .map(|suspect| suspect.launches)
        .fold(0, u64::saturating_add);
    let count = if ns.is_some() {
        launches
    } else {
        symbols.len() as u64
    };
    Some(Finding {
        affected_ns: ns,
        detail: format!("{:?}", flaw.defect),
        ..advice.finding(kind_of(&flaw.defect), place, count, &fact)
    })
}

pub fn of_suspects(suspects: &[Suspect]) -> Vec<Finding> {
    let mut by_line = BTreeMap::<(Place, &Defect), (&Flaw, Vec<&Suspect>)>::new();
    for suspect in suspects {
        for flaw in &suspect.setting.kernel.flaws {
            let mut place = place_of(flaw, suspect);
            // The instances of a template share their lines.
            if let (Some(_), Place::Site(site)) = (&flaw.at, &place) {
                place = Place::at(Site {
                    function: None,
                    ..site.to_site()
                });
            }
            by_line
                .entry((place, &flaw.defect))
                .or_insert((flaw, Vec::new()))
                .1
                .push(suspect);
        }
    }
    let of_line = |(flaw, suspects): &(&Flaw, Vec<&Suspect>)| {
        finding(place_of(flaw, suspects[0]), flaw, suspects)
    };
    by_line.values().filter_map(of_line).collect()
}

/// The findings of a program that has not run. Its author cannot change the kernels of ROCm's libraries.
pub fn of_built(kernels: &[BuiltKernel], source: &SourceFacts) -> Vec<Finding> {
    let mut suspects = Vec::new();
    let is_own =
        |built: &&BuiltKernel| !is_vendors_kernel(&kernel_name::display_name(&built.kernel.symbol));
    for built in kernels.iter().filter(is_own) {
        let directive = built
            .place
            .site()
            .and_then(|site| source.directive(site.location()));
        suspects.push(Suspect {
            setting: Setting {
                kernel: &built.kernel,
                arch: built.arch(),
                has_thread_limit: directive.is_some_and(|directive| directive.has("thread_limit")),
                shares_memory: false,
            },
            place: &built.place,
            launches: 0,
            ns: None,
        });
    }
    of_suspects(&suspects)
}

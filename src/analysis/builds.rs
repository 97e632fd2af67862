//! A program's kernels with no run, and what changed since another build.

use super::{
    acceptance::{AcceptingComment, Criteria},
    align,
    finding::{Finding, FindingKind},
    findings,
    resources::Resources,
    summary::Summary,
};
use crate::{
    model::{BuiltKernel, Named, Place, Site, SourceFacts},
    units,
};
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub struct SizedKernel<'a> {
    pub built: &'a BuiltKernel,
    pub resources: Resources,
}

/// One kernel in two builds. It lacks a side if it is new or gone, or if nothing tells which of several it is.
#[derive(Clone, Copy)]
pub struct KernelPair<'a> {
    pub old: Option<SizedKernel<'a>>,
    pub new: Option<SizedKernel<'a>>,
}

pub fn sized(kernels: &[BuiltKernel], workgroup: Option<u32>) -> Vec<SizedKernel<'_>> {
    let of_kernel = |built| SizedKernel {
        built,
        resources: Resources::of_built(built, workgroup),
    };
    kernels.iter().map(of_kernel).collect()
}

/// Pairs the kernels of each architecture.
pub fn pairs<'a>(old: &[SizedKernel<'a>], new: &[SizedKernel<'a>]) -> Vec<KernelPair<'a>> {
    let targets: BTreeSet<_> = old
        .iter()
        .chain(new)
        .map(|kernel| &kernel.built.target)
        .collect();
    let mut pairs = Vec::new();
    for target in targets {
        let [old, new] = [old, new].map(|side| {
            Vec::from_iter(
                side.iter()
                    .filter(|kernel| kernel.built.target == *target)
                    .copied(),
            )
        });
        let [old_places, new_places] =
            [&old, &new].map(|side| Vec::from_iter(side.iter().map(|kernel| &kernel.built.place)));
        let mut unpaired: Vec<_> = old.iter().copied().map(Some).collect();
        for (kernel, partner) in new.iter().zip(align::partners(&new_places, &old_places)) {
            pairs.push(KernelPair {
                old: partner.and_then(|partner| unpaired[partner].take()),
                new: Some(*kernel),
            });
        }
        pairs.extend(unpaired.into_iter().flatten().map(|gone| KernelPair {
            old: Some(gone),
            new: None,
        }));
    }
    pairs
}

impl SizedKernel<'_> {
    fn vgpr_spills(&self) -> u32 {
        self.resources
            .compiled
            .map_or(0, |compiled| compiled.vgpr_spills)
    }

    fn finding(&self, kind: FindingKind, message: String, condition: &str) -> Finding {
        let built = self.built;
        let place = built.start.as_ref().map_or(built.place.clone(), |start| {
            Place::at(Site {
                kernel_symbol: Some(built.kernel.symbol.clone()),
                ..Site::of_line(start)
            })
        });
        Finding {
            detail: built.target.clone(),
            ..Finding::new(kind, place, 1, message, condition)
        }
    }
}

impl KernelPair<'_> {
    fn occupancy_loss(&self) -> Option<Finding> {
        let new = self.new?;
        let before = self.old?.resources.occupancy?;
        let after = new
            .resources
            .occupancy
            .filter(|after| after.waves < before.waves)?;
        let mut message = format!(
            "On {}, a SIMD held {} of this kernel, and now holds {}. The limit is `{}`.",
            new.built.target,
            units::counted(before.waves.into(), "wave"),
            after.waves,
            after.limit.name()
        );
        message.extend(after.excess_vgprs.map(|excess| {
            format!(
                " With {excess} fewer of its {} vector registers, another wave fits.",
                after.vgprs
            )
        }));
        Some(new.finding(
            FindingKind::OccupancyLoss,
            message,
            "the kernel waits for memory, which more waves would hide",
        ))
    }

    /// A kernel with no partner that spills is taken to have begun, so that no edit can hide that.
    fn new_spill(&self) -> Option<Finding> {
        let new = self
            .new
            .filter(|new| new.vgpr_spills() > 0 && new.resources.scratch_bytes > 0)?;
        let before = match self.old {
            Some(old) if old.vgpr_spills() > 0 && old.resources.scratch_bytes > 0 => return None,
            Some(_) => "It spilled none there before",
            None => "The old program has no kernel that is known to be this one",
        };
        let spills = units::counted(new.vgpr_spills().into(), "vector register");
        let message = format!(
            "On {}, this kernel spills {spills} to scratch memory. {before}.",
            new.built.target
        );
        Some(new.finding(
            FindingKind::NewSpill,
            message,
            "the spilled values are used often",
        ))
    }
}

/// A summary that has only findings: those of a program's machine code, and of its changes if there are `pairs`.
pub fn judge(
    kernels: &[BuiltKernel],
    source: &SourceFacts,
    pairs: Option<&[KernelPair]>,
    mut criteria: Criteria,
) -> Summary {
    // What accepts a finding of a run is not stale for lack of one here.
    let can_be_found = |kind: FindingKind| {
        kind.is_of_machine_code() || (kind.is_of_two_builds() && pairs.is_some())
    };
    criteria.accepted.retain(|entry| can_be_found(entry.kind));
    let mut comments = AcceptingComment::all_in(source);
    comments.retain(|comment| {
        FindingKind::from_name(&comment.acceptance.kind).is_none_or(can_be_found)
    });
    let mut summary = Summary {
        criteria,
        comments,
        ..Summary::default()
    };
    summary.findings.add(findings::of_built(kernels, source));
    for pair in pairs.unwrap_or_default() {
        summary
            .findings
            .add(pair.occupancy_loss().into_iter().chain(pair.new_spill()));
    }
    summary
}
